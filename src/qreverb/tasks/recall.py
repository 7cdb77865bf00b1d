"""Recalling past quantum states, or a property of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from qreverb import states
from qreverb.core import Array, InputError, checks, seeds
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import are_states, check_state_series, flatten
from qreverb.gaussian.quantities import QUANTITIES, StateFunction, evaluate, resolve
from qreverb.learning.alignment import align
from qreverb.learning.data import Data
from qreverb.metrics import nmse
from qreverb.tasks.task import Task, as_tuple, check_steps

type Sampler = Callable[[int, np.random.Generator], Array]

_PAPER_LENGTHS = {"washout": 500, "train": 3000, "test": 1000}
_EXAMPLES, _ROUNDING = 200, 1e-9


def _squeezed_thermal(steps: int, rng: np.random.Generator) -> Array:
    return states.squeezed_thermal(*(rng.random((steps, 3)) * [5, 0.75, 2 * np.pi]).T)


def _two_mode_squeezed_thermal(steps: int, rng: np.random.Generator) -> Array:
    return states.two_mode_squeezed_thermal(*(rng.random((steps, 2)) * [1.25, 0.75]).T)


def _general_two_mode(steps: int, rng: np.random.Generator) -> Array:
    # With more thermal photons, hardly any of these states would be entangled.
    return states.random(steps, n_modes=2, max_photons=0.5, seed=rng)


INPUTS: dict[str, Sampler] = {
    "squeezed_thermal": _squeezed_thermal,
    "two_mode_squeezed_thermal": _two_mode_squeezed_thermal,
    "general_two_mode": _general_two_mode,
}


@dataclass(frozen=True, eq=False)
class Recall(Task):
    """Output a ``quantity`` of the state that came in ``delay`` steps ago.

    The error is the mean infidelity for "state". For "entanglement" it is the squared error over
    the summed squared truth, and for the rest the squared error over the truth's variance.

    For "state", the error covers every step. The paper leaves out the steps whose raw estimate has
    no fidelity in [0, 1]: that mean is the score "paper_error", and their share is "dropped".

    Args:
        quantity: "state", "trace", "determinant", "off_diagonal", "energy", "purity" or
            "entanglement". Or your own function from a stack of states to a value, or an array of
            them, for each. If those are states, as a channel's are, the error is the infidelity.
            Otherwise it is the mean over the values that vary.
        delay: τ. A list gives one column of targets, and one error, for each.
        link_delay: τ′, the delay that a cascade's link is trained for. By default ⌈τ / 2⌉.
        inputs: By default the paper's: "two_mode_squeezed_thermal" for entanglement, otherwise
            "squeezed_thermal". Or "general_two_mode", a function ``(steps, rng) -> states``, or
            a series of states, which every realization then uses.
        record: The features that a device measured on the given ``inputs``. Models are then fed
            these, and begin with ``Measured()``.
        offset: See ``align``. By default a record that is off by some steps is refused.
        washout: Steps before training. By default 500, or a ninth of a given series.
        train: Steps to train on. By default 3000, or the rest of a given series.
        test: Steps to score. By default 1000, or two ninths of a given series.

    >>> qr.tasks.Recall("entanglement", delay=[0, 1, 2]).data(seed=0).y_test.shape
    (1000, 3)
    """

    quantity: str | StateFunction
    delay: int | Sequence[int] = 0
    _: KW_ONLY
    link_delay: int | Sequence[int] | None = None
    inputs: Any = None
    record: Any = None
    offset: int | None = None
    washout: int | None = None
    train: int | None = None
    test: int | None = None

    def __post_init__(self) -> None:
        resolve(self.quantity)
        self._store(delay=check_steps("delay", self.delay))
        if self.link_delay is not None:
            self._store(link_delay=check_steps("link_delay", self.link_delay))
        if isinstance(self.inputs, str):
            checks.choice("inputs", self.inputs, INPUTS)
        elif self.inputs is not None and not callable(self.inputs):
            self._store(inputs=check_state_series("inputs", self.inputs))
        if self.record is not None:
            if not isinstance(self.inputs, np.ndarray):
                raise InputError("a record needs the series of states that it measured, as inputs")
            record, inputs = align(self.record, self.inputs, self.offset)
            self._store(record=record, inputs=inputs, offset=0)
        longest, washout = max(self.delays + self.link_delays), self.lengths[0]
        if longest > washout:
            raise InputError(f"a delay of {longest} needs a washout as long, got {washout}")
        if max(self.link_delays) > max(self.delays):
            raise InputError(
                f"link_delay must be at most the delay ({max(self.delays)}), got {self.link_delay}"
            )
        if self.quantity == "entanglement" and self.n_modes < 2:
            raise InputError("entanglement needs inputs of two or more modes, got one")

    @property
    def delays(self) -> tuple[int, ...]:
        """The delays, as a tuple even if there is one."""
        return as_tuple(self.delay)

    @property
    def link_delays(self) -> tuple[int, ...]:
        """The delays that a cascade's link is trained for."""
        if self.link_delay is None:
            return tuple(sorted({math.ceil(delay / 2) for delay in self.delays}))
        return as_tuple(self.link_delay)

    @cached_property
    def lengths(self) -> tuple[int, int, int]:
        """The numbers of washout, training and test steps."""
        given = len(self.inputs) if isinstance(self.inputs, np.ndarray) else None
        defaults = dict(_PAPER_LENGTHS)
        if given is not None:
            defaults.update(washout=given // 9, test=2 * given // 9)

        def length(name: str, least: int) -> int:
            value = getattr(self, name)
            return checks.integer(name, defaults[name] if value is None else value, least)

        washout, test = length("washout", 0), length("test", 2)
        if given is not None:
            defaults["train"] = max(given - washout - test, 1)
        train = length("train", 1)
        if given is not None and washout + train + test > given:
            raise InputError(
                f"washout, train and test need {washout} + {train} + {test} steps, "
                f"but inputs has {given}"
            )
        checks.memory("the task's data", (washout + train + test) * 16 * (1 + len(self.delays)))
        return washout, train, test

    @property
    def n_modes(self) -> int:
        """The number of modes of each input."""
        return self._state_shape[0] // 2

    @cached_property
    def _state_shape(self) -> tuple[int, ...]:
        if self.inputs is None:
            return (4, 4) if self.quantity == "entanglement" else (2, 2)
        return self._draw(2, 0)[0].shape[1:]

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {} if isinstance(self.delay, int) else {"delay": list(self.delay)}

    @property
    def output(self) -> str:
        if callable(self.quantity):
            return "physical" if are_states(self._examples[1]) else "raw"
        return QUANTITIES[self.quantity].output

    @cached_property
    def is_linear(self) -> bool:
        """Whether the quantity is linear in the elements of the inputs."""
        if not callable(self.quantity):
            size, width = self._state_shape
            return resolve(self.quantity, displaced=width > size).linear
        inputs, values = self._examples
        between = evaluate(self.quantity, (inputs[1:] + inputs[:-1]) / 2)
        bends = between - (values[1:] + values[:-1]) / 2
        return bool(np.abs(bends).max() <= _ROUNDING * np.abs(values).max())

    @cached_property
    def _examples(self) -> tuple[Array, Array]:
        """Some inputs, and their quantity."""
        (inputs,) = self._draw(_EXAMPLES, 0)
        return inputs, evaluate(self.quantity, inputs)

    def data(self, seed: int | None = None) -> Data:
        """Draw one realization. Before the first input, the past is the vacuum.

        Entanglement is trained as -log₂ ν̃₋, which is negative for separable states, and tested
        after clipping at 0.
        """
        washout, train, test = self.lengths
        split = washout + train
        is_number = self.is_linear and self.output == "raw"
        quantities = self.quantity, self.quantity if is_number else algebra.elements
        inputs, values, linked = self._draw(split + test, seeds.resolve(seed), *quantities)
        targets = _delayed(values, self.delay)
        link = _delayed(linked[: split + 1], self.link_delays).reshape(split, -1)
        truth = targets[split:].clip(0) if self.output == "nonnegative" else targets[split:]
        fed, known = (inputs, None) if self.record is None else (self.record, inputs[:split])
        early, late = fed[:split], fed[split : split + test]
        return Data(early, targets[:split], late, truth, link, washout, states_train=known)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        if self.output == "physical":
            return {"error": 1 - states.fidelity(truth, estimate).mean(axis=0)}
        if self.quantity == "entanglement":
            return {"error": nmse(truth, np.maximum(estimate, 0), normalization="power")}
        if not callable(self.quantity):
            return {"error": nmse(truth, estimate)}
        shape = len(truth), -1, self._examples[1][0].size
        by_delay = (np.reshape(each, shape).swapaxes(0, 1) for each in (truth, estimate))
        return {"error": np.squeeze(list(map(_mean_nmse, *by_delay, strict=True)))[()]}

    def score_raw(self, truth: Array, raw: Array) -> dict[str, Any]:
        if self.quantity != "state":
            return {}
        fidelity = _raw_fidelity(flatten(truth), flatten(raw)).reshape(truth.shape[:-2])
        kept = (fidelity >= 0) & (fidelity <= 1 + 1e-9)
        mean = np.sum(fidelity, axis=0, where=kept) / np.maximum(kept.sum(axis=0), 1)
        return {"paper_error": 1 - mean, "dropped": np.mean(~kept, axis=0)}

    def _draw(self, steps: int, seed: int, *quantities: Any) -> list[Array]:
        if not isinstance(self.inputs, str | None):
            return _draw(self.inputs, steps, seed, *quantities)
        paired = self.quantity == "entanglement"
        name = self.inputs or ("two_mode_squeezed_thermal" if paired else "squeezed_thermal")
        draw = _draw if callable(self.quantity) else _draw_remembered  # A user's need not be pure.
        inputs, *values = draw(INPUTS[name], steps, seed, *quantities)
        return [inputs.copy(), *values]


def _draw(source: Any, steps: int, seed: int, *quantities: Any) -> list[Array]:
    """Return the inputs and, for each quantity, its values on the vacuum and then on those."""
    if callable(source):
        inputs = check_state_series("inputs", source(steps, seeds.generator(seed, "inputs")))
        if len(inputs) != steps:
            raise InputError(f"inputs was asked for {steps} states and returned {len(inputs)}")
    else:
        inputs = source[:steps]
    padded = np.concatenate([np.eye(*inputs.shape[1:])[None], inputs])
    return [inputs, *(evaluate(each, padded) for each in quantities)]


# The points of a sweep ask for the same in turn, for each of a few quantities.
_draw_remembered = lru_cache(maxsize=4)(_draw)


def _delayed(values: Array, delays: int | Sequence[int]) -> Array:
    """Return the values some steps before each input, given that of the vacuum first."""
    return values.take(np.subtract.outer(np.arange(1, len(values)), delays), axis=0, mode="clip")


def _mean_nmse(truth: Array, estimate: Array) -> Any:
    """Average over the values that vary. If none does, ``nmse`` says so."""
    varies = np.ptp(truth, axis=0) > _ROUNDING * np.abs(truth).max(initial=0)
    kept = varies if varies.any() else ~varies
    return np.mean(nmse(truth[:, kept], estimate[:, kept]))


def _raw_fidelity(truth: Array, estimate: Array) -> Array:
    if truth.shape[1] == 2:
        return algebra.fidelity(truth, estimate)
    physical, fidelity = states.is_physical(estimate), np.full(len(truth), np.nan)
    fidelity[physical] = algebra.fidelity(truth[physical], estimate[physical])
    return fidelity
