"""Benchmarks that turn random classical inputs into targets."""

import abc
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from qreverb.core import Array, DivergenceError, InputError, checks, qubit_states, seeds
from qreverb.learning.data import Data
from qreverb.metrics import nmse
from qreverb.tasks import signals
from qreverb.tasks.task import Task, as_tuple, check_steps

_MAX_DRAWS = 100
# The channel's response to the symbols d(t + 2), d(t + 1), ..., d(t - 7).
_CHANNEL = (0.08, -0.12, 1.0, 0.18, -0.1, 0.09, -0.05, 0.04, 0.03, 0.01)


@dataclass(frozen=True, eq=False, kw_only=True)
class Generated(Task):
    """Base of these tasks. A cascade's link learns the present input, unless one says otherwise.

    Args:
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.
    """

    washout: int = 200
    train: int = 3000
    test: int = 1000

    def __post_init__(self) -> None:
        self._store(
            washout=checks.integer("washout", self.washout),
            train=checks.integer("train", self.train, 1),
            test=checks.integer("test", self.test, 2),
        )
        checks.memory("the task's data", 8 * (self.washout + self.train + self.test))

    @abc.abstractmethod
    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        """Return inputs and targets of any length."""

    def data(self, seed: int | None = None) -> Data:
        split = self.washout + self.train
        x, y = self.draw(split + self.test, seeds.resolve(seed))
        return Data(x[:split], y[:split], x[split:], y[split:], self._link(x[:split]), self.washout)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        return {"error": nmse(truth, estimate)}

    def _link(self, inputs: Array) -> Array:
        return inputs

    def _require_washout(self, reach: int) -> None:
        if reach > self.washout:
            raise InputError(
                f"targets that reach {reach} steps back need a washout as long, got {self.washout}"
            )


class _Binary(Generated):
    """Its targets are 0 and 1. The error is the share of estimates on the wrong side of 1/2."""

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        wrong = np.mean((estimate > 0.5) != truth)
        return {"error": wrong, "accuracy": 1 - wrong}


@dataclass(frozen=True, eq=False)
class DelayedRecall(Generated):
    """Output u(t - ``delay``), for u uniform in [-1, 1]. The error is the NMSE.

    A cascade's link learns half the delay, rounded up.

    Args:
        delay: One, or a list that gives a column of targets and an error for each.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> data = qr.tasks.DelayedRecall(2).data(seed=0)
    >>> np.array_equal(data.y_test[2:], data.x_test[:-2])
    True
    """

    delay: int | Sequence[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(delay=check_steps("delay", self.delay))
        self._require_washout(max(as_tuple(self.delay)))

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {} if isinstance(self.delay, int) else {"delay": list(self.delay)}

    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        inputs = seeds.generator(seed, "inputs").uniform(-1, 1, steps)
        return inputs, _delayed(inputs, self.delay)

    def _link(self, inputs: Array) -> Array:
        return _delayed(inputs, sorted({math.ceil(delay / 2) for delay in as_tuple(self.delay)}))


@dataclass(frozen=True, eq=False)
class QubitRecall(DelayedRecall):
    """Given random qubit states, output the one of ``delay`` steps ago. The error is 1 − fidelity.

    Inputs are density matrices, and targets their Bloch vectors: see ``states.qubit``. An estimate
    is scored as the nearest state. The fidelity is the squared one, so a guess of a pure state
    scores 1/2 on average.

    Args:
        delay: One, or a list that gives an error for each.
        mixed: Whether states are uniform in the Bloch ball, and not pure and uniform on it.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> spins = qr.IsingSpins(n_spins=3, observables=("x", "y", "z"), seed=0)
    >>> task = qr.tasks.QubitRecall(0, train=300, test=100)
    >>> print(qr.trial(spins, task, seed=0).scores["fidelity"] > 0.99)
    True
    """

    _: KW_ONLY
    mixed: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(mixed=checks.flag("mixed", self.mixed))

    def draw(self, steps: int, seed: int) -> tuple[Any, Array]:
        # Three coordinates of a point on the sphere in five dimensions are uniform in the ball.
        points = seeds.generator(seed, "inputs").standard_normal((steps, 5 if self.mixed else 3))
        vectors = points[:, :3] / np.linalg.norm(points, axis=1, keepdims=True)
        return qubit_states.qubit(vectors), _delayed(vectors, self.delay)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        fidelity = qubit_states.fidelity(truth, qubit_states.within_ball(estimate)).mean(axis=0)
        return {"error": 1 - fidelity, "fidelity": fidelity}

    def _link(self, inputs: Array) -> Array:
        return super()._link(qubit_states.bloch(inputs)).reshape(len(inputs), -1)


@dataclass(frozen=True, eq=False)
class Parity(_Binary):
    """Output the sum modulo 2 of ``order`` successive random bits, the last ``delay`` steps ago.

    The error is the share of estimates on the wrong side of 1/2, and the "accuracy" is the rest.

    Args:
        order: How many bits are summed.
        delay: The age of the newest of them.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> bits, parity = qr.tasks.Parity(order=2).draw(6, seed=0)
    >>> np.array_equal(parity[1:], bits[1:] != bits[:-1])
    True
    """

    order: int = 3
    delay: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(
            order=checks.integer("order", self.order, 1), delay=checks.integer("delay", self.delay)
        )
        self._require_washout(self.delay + self.order - 1)

    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        bits = (seeds.generator(seed, "inputs").random(steps) < 0.5).astype(float)
        sums = bits.cumsum()
        return bits, (_delayed(sums, self.delay) - _delayed(sums, self.delay + self.order)) % 2


@dataclass(frozen=True, eq=False)
class Narma(Generated):
    """NARMA of order n: given u(t), uniform in [0, 0.5], output::

        y(t + 1) = a y(t) + b y(t) (y(t) + ... + y(t - n + 1)) + c u(t - n + 1) u(t) + d

    The error is the NMSE. Inputs on which the recurrence runs away are drawn again.

    By default each order is the benchmark of that name. Orders between those in print take the
    next one's coefficients, and above 30, b shrinks so that the sum keeps its weight::

        order 2     y(t + 1) = 0.4 y(t) + 0.4 y(t) y(t - 1) + 0.6 u(t)³ + 0.1
        up to 10    (0.3, 0.05, 1.5, 0.1)
        up to 20    (0.3, 0.05, 1.5, 0.01), with tanh
        up to 30    (0.2, 0.04, 1.5, 0.001)
        above 30    (0.2, 1.2 / n, 1.5, 0.001)

    Args:
        order: n.
        coefficients: Your own (a, b, c, d), for the general recurrence at any order.
        saturate: Whether tanh is applied to the right side. By default as listed or, with your own
            coefficients, above order 10.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> task = qr.tasks.Narma(2, train=500, test=200)
    >>> print(qr.trial(qr.DelayLine(taps=4, degree=3), task, seed=0).scores["error"] < 0.1)
    True
    """

    order: int = 10
    _: KW_ONLY
    coefficients: Sequence[float] | None = None
    saturate: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(order=checks.integer("order", self.order, 1))
        if self.coefficients is not None:
            if (values := checks.array("coefficients", self.coefficients)).shape != (4,):
                raise InputError(f"coefficients must be four numbers, got {self.coefficients!r}")
            self._store(coefficients=tuple(values.tolist()))
        if self.saturate is not None:
            self._store(saturate=checks.flag("saturate", self.saturate))
        self._require_washout(self.order - 1)

    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        coefficients, usually_saturated = self._recurrence()
        saturate = usually_saturated if self.saturate is None else self.saturate
        terms = np.array(coefficients, float)
        for attempt in range(_MAX_DRAWS):
            inputs = seeds.generator(seed, "inputs", attempt).uniform(0, 0.5, steps)
            # A runaway takes a while to show, so look past the end, under the mean input.
            padded = np.concatenate([inputs, np.full(200, 0.25)])
            outputs = signals.narma(padded, self.order, terms, saturate)
            if np.isfinite(outputs).all():
                return inputs, outputs[:steps]
        raise DivergenceError(
            f"NARMA-{self.order} ran away in {_MAX_DRAWS} draws of {steps} steps. "
            "Set saturate=True, or use fewer steps"
        )

    def _recurrence(self) -> tuple[Sequence[float], bool]:
        """Return the coefficients of ``signals.narma``, and whether tanh is usual with them."""
        if self.coefficients is not None:
            return (*self.coefficients, 0, 0), self.order > 10
        if self.order == 2:
            return (0.4, 0, 0, 0.1, 0.4, 0.6), False
        if self.order <= 10:
            return (0.3, 0.05, 1.5, 0.1, 0, 0), False
        if self.order <= 20:
            return (0.3, 0.05, 1.5, 0.01, 0, 0), True
        return (0.2, 0.04 * min(30 / self.order, 1), 1.5, 0.001, 0, 0), False


@dataclass(frozen=True, eq=False)
class SineSquare(_Binary):
    """Tell at each sample whether it is from a sine (0) or a square wave (1).

    The input is a random sequence of whole periods of either. The error is the share of estimates
    on the wrong side of 1/2, and the "accuracy" is the rest.

    Args:
        period: The samples in one.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> data = qr.tasks.SineSquare(period=4).data(seed=0)
    >>> np.unique(data.x_test.reshape(-1, 4).round().astype(int), axis=0)
    array([[ 0,  1,  0, -1],
           [ 1,  1, -1, -1]])
    """

    period: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(period=checks.integer("period", self.period, 2, 10**9))

    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        cycle, sample = np.divmod(np.arange(steps), self.period)
        is_square = (seeds.generator(seed, "inputs").random(steps // self.period + 1) < 0.5)[cycle]
        square = np.where(2 * sample < self.period, 1.0, -1.0)
        sine = np.sin(2 * np.pi * sample / self.period)
        return np.where(is_square, square, sine), is_square.astype(float)


@dataclass(frozen=True, eq=False)
class ChannelEqualization(Generated):
    """Recover the symbol d(t - 2), one of ±1 and ±3, from a noisy channel with echoes::

        q(t) = 0.08 d(t + 2) - 0.12 d(t + 1) + d(t) + 0.18 d(t - 1) - 0.1 d(t - 2) + 0.09 d(t - 3)
               - 0.05 d(t - 4) + 0.04 d(t - 5) + 0.03 d(t - 6) + 0.01 d(t - 7)
        u(t) = q + 0.036 q² - 0.011 q³ + Gaussian noise

    The error is the share of wrong symbols.

    Args:
        snr: How many decibels the noise is below the power of the rest.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> task = qr.tasks.ChannelEqualization(snr=30)
    >>> print(qr.trial(qr.DelayLine(taps=8, degree=1), task, seed=0).scores["error"] < 0.05)
    True
    """

    snr: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(snr=checks.number("snr", self.snr, -100, 400))

    def draw(self, steps: int, seed: int) -> tuple[Array, Array]:
        symbols = 2.0 * seeds.generator(seed, "inputs").integers(4, size=steps + 9) - 3
        mixed = np.convolve(symbols, _CHANNEL, mode="valid")
        clean = mixed + 0.036 * mixed**2 - 0.011 * mixed**3
        spread = np.sqrt(np.mean(clean**2)) * 10 ** (-self.snr / 20)
        return clean + seeds.generator(seed, "noise").normal(0, spread, steps), symbols[5:-4]

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        return {"error": np.mean(2 * np.digitize(estimate, [-2, 0, 2]) - 3 != truth)}


def _delayed(values: Array, delays: int | Sequence[int]) -> Array:
    """Return the values some steps ago, with zeros before the first."""
    checks.memory("the task's data", 3 * values.size * np.size(delays))
    rows = np.subtract.outer(np.arange(len(values)), delays)
    delayed = values[rows.clip(0)]
    delayed[rows < 0] = 0.0
    return delayed
