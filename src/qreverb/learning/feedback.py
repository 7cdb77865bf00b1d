"""A reservoir whose measured features act on its next input."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks, qubit_states, seeds
from qreverb.core.description import seeds_in
from qreverb.core.noise import fill_normal
from qreverb.core.progress import counted
from qreverb.core.reservoir import check_is_reservoir
from qreverb.gaussian.encoding import Encoded

# Feedback that is this many times the input, and its unit, has run away.
_RUNAWAY = 1e9


@dataclass(frozen=True, eq=False)
class Feedback(Reservoir):
    """Feeds a reservoir u(t) + ``gain`` × f(t − 1) @ ``weights``, where f are its own features.

    These are the features as measured, so their shot noise goes round the loop too. With one shot
    of a monitor, that is feedback on a single record. A qubit takes only numbers from 0 to 1, so
    for spins the sum stops at those ends. A loop is fed through ``Encoded``.

    Args:
        reservoir: Any reservoir.
        gain: The strength of the feedback, of either sign.
        weights: Shape (n_features,), for all columns of the inputs, or (n_features, n_columns).
            By default they are normal with the variance 1 / n_features, and the reservoir's seed
            fixes them.

    >>> qr.Feedback(qr.DelayLine(taps=1, degree=1), gain=0.5, weights=[1]).transform([8, 0, 0])
    array([[8.],
           [4.],
           [2.]])
    """

    reservoir: Reservoir
    gain: float = 0.3
    _: KW_ONLY
    weights: Any = None

    def __post_init__(self) -> None:
        check_is_reservoir("reservoir", self.reservoir)
        self._store(gain=checks.number("gain", self.gain))
        if self.weights is not None:
            self._store(weights=checks.array("weights", self.weights).copy())

    @property
    def takes_qubits(self) -> bool:
        return self.reservoir.takes_qubits

    @property
    def input_range(self) -> tuple[float, float] | None:
        return self._fed.input_range

    def start(self, series: int = 0) -> tuple[Any, Array]:
        """Return the reservoir's state at rest, and no features yet."""
        return self._fed.start(series), np.empty(0)

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, tuple[Any, Array]]:
        state, series = self._resume(state, tuple), self._numbers(inputs)
        if len(state) != 2 or not isinstance(state[1], np.ndarray):
            raise InputError("state must come from this Feedback's run")
        (inner, last), width = state, math.prod(series.shape[1:])
        n_features = self._fed.run(series[:0], inner)[0].shape[1]
        checks.memory("The features", len(series) * n_features, "Run the inputs in chunks")
        features, weights = np.empty((len(series), n_features)), self._gains(n_features, width)
        sizes = np.abs(series).reshape(len(series), width).max(axis=1, initial=1)
        limits = np.minimum(_RUNAWAY * sizes, checks.MAX_VALUE)
        for step, given in enumerate(counted("Feedback", series[:, None])):
            fed = given + (last @ weights).reshape(given.shape) if last.size else given
            if not np.abs(fed).max(initial=0) < limits[step]:
                raise DivergenceError(f"the feedback ran away at step {step}. Lower the gain")
            (last,), inner = self._fed.run(fed.clip(0, 1) if self.takes_qubits else fed, inner)
            features[step] = last
        return features, (inner, last)

    @cached_property
    def _fed(self) -> Reservoir:
        return Encoded(self.reservoir) if self.reservoir.takes_states else self.reservoir

    def _numbers(self, inputs: ArrayLike) -> Array:
        series = checks.series("inputs", qubit_states.as_real(inputs))
        if series.ndim > 2:
            raise InputError(
                "feedback is added to numbers, so inputs must have shape (T,) or (T, n_columns), "
                f"and cannot be states, got {series.shape}"
            )
        if self.takes_qubits:
            qubit_states.within_unit(checks.table("inputs", series))
        return series

    def _gains(self, n_features: int, width: int) -> Array:
        """Return the gain times the weights, with a column for each of the inputs'."""
        if self.weights is None:
            key = seeds.derive(0, "feedback", *map(str, seeds_in(self.reservoir)))
            fill_normal(key, 0, drawn := np.empty(width * n_features), np.empty_like(drawn))
            return self.gain / math.sqrt(n_features) * drawn.reshape(width, n_features).T
        if self.weights.shape not in ((n_features,), (n_features, 1), (n_features, width)):
            raise InputError(
                f"weights must have shape ({n_features},) or ({n_features}, {width}), a row for "
                f"each feature, got {self.weights.shape}"
            )
        return self.gain * self.weights.reshape(n_features, -1) * np.ones(width)
