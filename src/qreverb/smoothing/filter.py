"""A fitted smoother's reservoirs: one finds the posterior of recent inputs, one picks delays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks
from qreverb.gaussian.algebra import from_elements
from qreverb.smoothing import kalman
from qreverb.smoothing.prior import Prior

_FLOATS_AT_ONCE = 2**15  # so that the work arrays stay in the processor's cache
# The disturbances of a series' first steps come from one noisy example, and must not be held to it.
_OPENING_DOUBT = 25


class Whitening(NamedTuple):
    """y = (features - ``mean``) @ ``matrix``, which takes the mean covariance to the identity."""

    mean: Array
    matrix: Array

    def apply(self, features: Array) -> Array:
        return (features - self.mean) @ self.matrix


class Response(NamedTuple):
    """How m whitened features y depend on the inputs' d coordinates u::

        y(t) = offset + Σ_{k<K} u(t - k) H_k + Σ_{j<p} z(t - K - j) F_j + disturbance + noise

    Inputs that have left the window still echo in the device. Measurements from their time show
    how, so the echo is predicted from summaries z = y @ ``summarizer`` of those.

    Attributes:
        offset: Shape (m,).
        window: H, oldest first, shape (K, d, m).
        summarizer: Shape (m, len(z)).
        echo: F, oldest first, shape (p, len(z), m).
    """

    offset: Array
    window: Array
    summarizer: Array
    echo: Array

    @property
    def reach(self) -> int:
        """How many steps back the oldest summary in use lies."""
        return len(self.window) + len(self.echo) - 1


class Noise(NamedTuple):
    """What the response leaves unexplained.

    Attributes:
        shots: The noise is that of a sample covariance of this size.
        denoiser: The covariance that is sampled is I + y @ ``denoiser``.
        disturbances: Rows whose sum with standard normal weights is the disturbance.
        opening: The same for the first steps of a series, whose echo cannot be predicted.
    """

    shots: float
    denoiser: Array
    disturbances: Array
    opening: Array


class KalmanState(NamedTuple):
    """What is known of the recent inputs, and the summaries of the recent measurements."""

    information: Array
    summaries: Array
    step: int
    inflation: float = 1.0


@dataclass(frozen=True, eq=False)
class KalmanFilter(Reservoir):
    """Turns measured covariances into the posterior of each of the last K inputs.

    A row of output holds, for each lag, the d × (d + 1) matrix of the covariance of the input's
    coordinates and, as its last column, their mean.
    """

    whitening: Whitening
    response: Response
    noise: Noise
    prior: Prior

    def __post_init__(self) -> None:
        length, size, n_features = self.response.window.shape
        checks.shaped("the mean", self.whitening.mean, n_features)
        for square in (self.whitening.matrix, self.noise.denoiser):
            checks.shaped("the whitener and the denoiser", square, n_features, n_features)
        for square in self.prior:
            checks.shaped("the prior", square, length * size, length * size)

    def start(self, series: int = 0) -> KalmanState:
        response = self.response
        information = kalman.before_measuring(self.prior, response.window.shape[1])
        return KalmanState(information, np.zeros((response.reach, response.summarizer.shape[1])), 0)

    def run(self, inputs: ArrayLike, state: KalmanState | None = None) -> tuple[Array, KalmanState]:
        features = checks.table("features", inputs)
        information, summaries, step, inflation = self._resume(state, KalmanState)
        length, size, n_features = self.response.window.shape
        if len(features) and features.shape[1] != n_features:
            raise InputError(f"features must have {n_features} columns, got {features.shape[1]}")
        checks.shaped("the state's information", information, *[(length - 1) * size + 1] * 2)
        width = length * size * (size + 1)
        checks.memory("the posterior", len(features) * width, "Run it in chunks")
        posterior = np.empty((len(features), length, size, size + 1))
        information, done = information.copy(), 0
        while done < len(features):
            n_opening = max(self.response.reach - step - done, 0)
            steps = slice(done, done + (n_opening or _FLOATS_AT_ONCE // n_features + 1))
            seen, summaries = self._measurements(features[steps], summaries, n_opening > 0)
            inflation = kalman.smooth(seen, self.prior, information, posterior[steps], inflation)
            done = steps.stop
        if (where := checks.first_nonfinite(posterior)) is not None:
            raise DivergenceError(f"the smoother overflowed at step {step + where[0]}")
        after = KalmanState(information, summaries, step + len(features), inflation)
        return posterior.reshape(len(features), width), after

    def _measurements(
        self, features: Array, summaries: Array, opening: bool
    ) -> tuple[kalman.Measurements, Array]:
        """Return what the window has to explain, and the latest summaries."""
        whitened = self.whitening.apply(features)
        summaries = np.concatenate([summaries, whitened @ self.response.summarizer])
        rest = whitened - self.response.offset
        for index, weights in enumerate(self.response.echo):
            rest -= summaries[index : index + len(rest)] @ weights
        levels = from_elements(whitened @ self.noise.denoiser)
        levels += np.eye(levels.shape[1])
        shots = self.noise.shots / (_OPENING_DOUBT if opening else 1)
        seen = kalman.Measurements(self._patterns[opening], from_elements(rest), levels, shots)
        return seen, summaries[len(rest) :].copy()

    @cached_property
    def _patterns(self) -> list[Array]:
        """Those of later steps, and those of a series' opening."""
        window = np.concatenate(self.response.window)
        kinds = self.noise.disturbances, self.noise.opening
        return [from_elements(np.concatenate([extra, window])) for extra in kinds]


class DelayState(NamedTuple):
    """The posteriors of the inputs that have left the window, oldest first."""

    waiting: Array


@dataclass(frozen=True, eq=False)
class AtDelays(Reservoir):
    """Picks from the filter's output. An input that has left the window keeps its last posterior.

    Args:
        delays: The delays to pick.
        length: K.
        size: d.
    """

    delays: tuple[int, ...]
    length: int
    size: int

    def start(self, series: int = 0) -> DelayState:
        prior = np.eye(self.size, self.size + 1).ravel()
        return DelayState(np.tile(prior, (max(max(self.delays) + 1 - self.length, 0), 1)))

    def run(self, inputs: ArrayLike, state: DelayState | None = None) -> tuple[Array, DelayState]:
        (waiting,) = self._resume(state, DelayState)
        rows, width = checks.table("inputs", inputs), waiting.shape[1]
        checks.memory("the posterior", len(rows) * len(self.delays) * width, "Run it in chunks")
        by_lag = rows.reshape(len(rows), self.length, width)
        oldest = np.concatenate([waiting, by_lag[:, -1]])
        picked = [
            by_lag[:, delay]
            if delay < self.length
            else oldest[len(waiting) + self.length - 1 - delay :][: len(rows)]
            for delay in self.delays
        ]
        return np.concatenate(picked, axis=1), DelayState(oldest[len(rows) :].copy())
