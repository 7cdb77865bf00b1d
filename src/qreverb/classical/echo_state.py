"""The echo state network: the hybrid paper's, and the usual kind."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.classical import recurrence, weights
from qreverb.core import Array, DivergenceError, InputError, checks, seeds
from qreverb.core.cache import NO_CACHE, Cache, Staged
from qreverb.core.memoryless import Linear, Scaler

MAX_UNITS = 100_000


class NetworkState(NamedTuple):
    """The activations, and what the checks on later inputs need to know of earlier ones."""

    units: Array
    step: int
    n_inputs: int
    peak_drive: float


@dataclass(frozen=True, kw_only=True, eq=False)
class EchoStateNetwork(Staged):
    """A random recurrent network: x ← (1 - a) x + a f(ρ W x + ι C u + b), from x = 0.

    Inputs have shape (T,) or (T, ...), and the features are the activations x. The entries of W,
    C and b are uniform in [-1, 1] before scaling.

    Args:
        n_units: The number of neurons.
        feedback_gain: ρ.
        input_gain: ι.
        activation: f, "tanh" or "softplus".
        scaling: "radius" scales W to unit spectral radius and leaves C as drawn. "norm" scales
            both to a largest singular value of 1, which the hybrid paper's settings need.
        leak_rate: a, above 0 and at most 1.
        bias: The scale of b. By default 0.3 for tanh, which has no even terms without it, and
            0 for softplus.
        density: The share of the units that feed each unit. By default all of them with
            ``scaling="norm"``, and 10 of them otherwise.
        seed: Fixes the weights. If omitted, one is drawn and recorded.

    >>> qr.EchoStateNetwork(n_units=200, seed=0).transform([0.1, 0.5, -0.2]).shape
    (3, 200)
    """

    n_units: int = 100
    feedback_gain: float = 0.85
    input_gain: float = 0.35
    activation: str = "tanh"
    scaling: str = "radius"
    leak_rate: float = 1.0
    bias: float | None = None
    density: float | None = None
    seed: int = None  # type: ignore[assignment]

    input_range = -1.0, 1.0

    def __post_init__(self) -> None:
        self._store(
            n_units=checks.integer("n_units", self.n_units, 1, MAX_UNITS),
            feedback_gain=checks.number("feedback_gain", self.feedback_gain, 0),
            input_gain=checks.number("input_gain", self.input_gain, 0),
            activation=checks.choice("activation", self.activation, ("tanh", "softplus")),
            scaling=checks.choice("scaling", self.scaling, ("radius", "norm")),
            leak_rate=checks.positive("leak_rate", self.leak_rate, 1),
            bias=None if self.bias is None else checks.number("bias", self.bias, 0),
            density=None if self.density is None else checks.positive("density", self.density, 1),
            seed=seeds.resolve(self.seed),
        )
        checks.memory("the weights", 3 * self.n_units * self._n_sources, "Lower the density")

    @property
    def n_features(self) -> int:
        """The number of features a step."""
        return self.n_units

    @property
    def expects_vacuum_units(self) -> bool:
        return self.scaling == "norm"

    def matrices(self, n_inputs: int) -> tuple[Array, Array, Array]:
        """Return ρ W, ι C and b, for inputs of ``n_inputs`` columns.

        >>> [each.shape for each in qr.EchoStateNetwork(n_units=20).matrices(3)]
        [(20, 20), (20, 3), (20,)]
        """
        checks.memory("the weight matrix", self.n_units**2)
        feedback = self.feedback_gain * weights.as_matrix(self._feedback(), self.n_units)
        coercion = self._input_weights(checks.integer("n_inputs", n_inputs, 1))
        return feedback, coercion.T.copy(), self._bias.copy()

    def start(self, series: int = 0) -> NetworkState:
        return NetworkState(np.zeros(self.n_units), 0, 0, self.n_units * (1.0 + (self.bias or 0)))

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, NetworkState]:
        columns = checks.table("inputs", inputs)
        state = self._resume(state, NetworkState)
        steps, width = columns.shape
        if len(state.units) != self.n_units:
            raise InputError(f"state has {len(state.units)} units, the network {self.n_units}")
        if not steps:
            return np.empty((0, self.n_units)), state
        if not width or state.n_inputs not in (0, width):
            raise InputError(f"inputs must have {state.n_inputs or 'some'} columns, got {width}")
        checks.memory("the features", (steps + width) * self.n_units, "Run it in chunks")
        series = np.dot(columns, self._input_weights(width, cache))
        done, peak = recurrence.recur(self._neurons(cache), series, state.units, state.peak_drive)
        if done < steps:
            raise DivergenceError(
                f"the echo state network diverged at step {state.step + done}. "
                f"Lower feedback_gain from {self.feedback_gain:g}"
                + (', or use scaling="norm"' if self.scaling == "radius" else "")
            )
        return series, NetworkState(series[-1].copy(), state.step + steps, width, peak)

    def run_closed(
        self, scaler: Scaler, readout: Linear, state: NetworkState, outputs: Array, bounds: Array
    ) -> None:
        # What ``learning.forecasting`` does step by step, with no return to Python in between.
        coercion = self._input_weights(outputs.shape[1])
        loop = recurrence.ClosedLoop(
            readout=readout.weights.T.copy(),
            intercept=readout.bias,
            origin=scaler.origin.flatten(),
            feed=scaler.gain.reshape(-1, 1) * coercion,
            offset=scaler.offset * coercion.sum(axis=0),
        )
        recurrence.recur_closed(
            self._neurons(), loop, outputs, bounds, state.units, state.peak_drive
        )

    def export_state(self) -> dict[str, Any]:
        drawn = {"feedback": self._feedback(), "bias": self._bias, "input": self._by_width}
        return super().export_state() | drawn

    def import_state(self, values: dict[str, Any]) -> None:
        super().import_state(values)
        if not weights.fits(values["feedback"], self.n_units):
            raise InputError(f"the weights are not those of {self.n_units} units")
        for width, matrix in values["input"].items():
            self._by_width[width] = checks.shaped("the input weights", matrix, width, self.n_units)
        bias = checks.shaped("the bias", values["bias"], self.n_units)
        self._store(_drawn_feedback=values["feedback"], _bias=bias)

    def _neurons(self, cache: Cache = NO_CACHE) -> recurrence.Neurons:
        if "_by_lanes" not in vars(self):
            self._store(_by_lanes=weights.by_lanes(self._feedback(cache), self.n_units))
        values, sources, scale = vars(self)["_by_lanes"]
        gain, softplus = self.feedback_gain * scale, self.activation == "softplus"
        return recurrence.Neurons(values, sources, gain, self._bias, self.leak_rate, softplus)

    @property
    def _n_sources(self) -> int:
        if self.density is None:
            return self.n_units if self.scaling == "norm" else min(self.n_units, 10)
        return max(1, round(self.density * self.n_units))

    def _feedback(self, cache: Cache = NO_CACHE) -> weights.Weights:
        """Return W, which is drawn on first use."""
        if "_drawn_feedback" not in vars(self):
            settings = self.seed, self.n_units, self._n_sources, self.scaling == "norm"
            self._store(_drawn_feedback=cache.call(_draw_feedback, *settings))
        return vars(self)["_drawn_feedback"]

    @cached_property
    def _bias(self) -> Array:
        scale = 0.3 * (self.activation == "tanh") if self.bias is None else self.bias
        if not scale:
            return np.zeros(self.n_units)
        return seeds.generator(self.seed, "bias").uniform(-scale, scale, self.n_units)

    @cached_property
    def _by_width(self) -> dict[int, Array]:
        return {}

    def _input_weights(self, width: int, cache: Cache = NO_CACHE) -> Array:
        """Return (ι C)ᵀ. Its shape is known only once inputs arrive."""
        if width not in self._by_width:
            drawn = cache.call(
                _draw_coercion, self.seed, self.n_units, width, self.scaling == "norm"
            )
            self._by_width[width] = self.input_gain * drawn
        return self._by_width[width]


def _draw_feedback(seed: int, n_units: int, n_sources: int, by_norm: bool) -> weights.Weights:
    return weights.draw_weights(seeds.generator(seed, "feedback"), n_units, n_sources, by_norm)


def _draw_coercion(seed: int, n_units: int, width: int, by_norm: bool) -> Array:
    drawn = seeds.generator(seed, "coercion").uniform(-1, 1, (width, n_units))
    return drawn / weights.largest_singular_value(drawn) if by_norm else drawn
