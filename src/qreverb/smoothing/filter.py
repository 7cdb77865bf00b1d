"""A fitted smoother's reservoirs: one finds the posterior of recent inputs, one picks delays."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks
from qreverb.gaussian.algebra import from_elements
from qreverb.smoothing import kalman

_FLOATS_AT_ONCE = 2**15
# The disturbances of a series' first steps come from one noisy example, and must not be held to it.
_OPENING_DOUBT = 25


class KalmanState(NamedTuple):
    """What is known of the recent inputs, and the summaries of the recent measurements."""

    information: Array
    summaries: Array
    step: int
    inflation: float = 1.0


@dataclass(frozen=True, eq=False)
class Kalman(Reservoir):
    """Turns measured covariances into the posterior of each of the last K inputs.

    With y a step's features, whitened as ``(features - mean) @ whitener``, u the inputs' d
    coordinates and z = y @ ``summarizer``, the model is::

        y(t) = offset + Σ_{k<K} u(t - k) H_k + Σ_{j<p} z(t - K - j) F_j + disturbance + noise

    The F_j predict the echo of inputs that have left the window. A row of output holds, for each
    lag, the d × (d + 1) matrix of the covariance of u and, as its last column, the mean.

    Args:
        mean: The mean features in training, m of them.
        whitener: The congruence that takes their matrix to the identity.
        offset: See above.
        response: H, oldest first, shape (K, d, m).
        summarizer: See above.
        echo: F, oldest first, shape (p, len(z), m).
        disturbances: Rows whose sum with standard normal weights is the disturbance.
        opening: The same for the first steps of a series, whose echo cannot be predicted.
        denoiser: The noise is that of a sample covariance of I + y @ ``denoiser``.
        shots: That sample's size, as learned from the record.
        transition: What older inputs say of the newest, as an inverse covariance of the window.
        prior: The window's inverse covariance before any measurement.
    """

    mean: Array
    whitener: Array
    offset: Array
    response: Array
    summarizer: Array
    echo: Array
    disturbances: Array
    opening: Array
    denoiser: Array
    shots: float
    transition: Array
    prior: Array

    def __post_init__(self) -> None:
        length, size, n_features = self.response.shape
        checks.shaped("the mean", self.mean, n_features)
        for square in (self.whitener, self.denoiser):
            checks.shaped("the whitener and the denoiser", square, n_features, n_features)
        for square in (self.transition, self.prior):
            checks.shaped("the prior", square, length * size, length * size)

    def start(self, series: int = 0) -> KalmanState:
        information = kalman.before_measuring(self.transition, self.prior, self.response.shape[1])
        return KalmanState(information, np.zeros((self.reach, self.summarizer.shape[1])), 0)

    def run(self, inputs: ArrayLike, state: KalmanState | None = None) -> tuple[Array, KalmanState]:
        features = checks.table("features", inputs)
        information, summaries, step, inflation = self._resume(state, KalmanState)
        length, size, n_features = self.response.shape
        if len(features) and features.shape[1] != n_features:
            raise InputError(f"features must have {n_features} columns, got {features.shape[1]}")
        checks.shaped("the state's information", information, *[(length - 1) * size + 1] * 2)
        width = length * size * (size + 1)
        checks.memory("the posterior", len(features) * width, "Run it in chunks")
        posterior = np.empty((len(features), length, size, size + 1))
        information, done = information.copy(), 0
        while done < len(features):
            unsettled = max(self.reach - step - done, 0)
            steps = slice(done, done + (unsettled or _FLOATS_AT_ONCE // n_features + 1))
            measured, levels, summaries = self._prepare(features[steps], summaries)
            shots = self.shots / (_OPENING_DOUBT if unsettled else 1)
            noise = self._patterns[unsettled > 0], measured, levels, shots
            window = self.transition, self.prior, information, posterior[steps]
            inflation = kalman.smooth(*noise, *window, inflation)
            done = steps.stop
        if (where := checks.first_nonfinite(posterior)) is not None:
            raise DivergenceError(f"the smoother overflowed at step {step + where[0]}")
        after = KalmanState(information, summaries, step + len(features), inflation)
        return posterior.reshape(len(features), width), after

    def _prepare(self, features: Array, summaries: Array) -> tuple[Array, Array, Array]:
        """Return what the window has to explain, the noise levels, and the latest summaries."""
        whitened = (features - self.mean) @ self.whitener
        summaries = np.concatenate([summaries, whitened @ self.summarizer])
        rest = whitened - self.offset
        for index, weights in enumerate(self.echo):
            rest -= summaries[index : index + len(rest)] @ weights
        levels = from_elements(whitened @ self.denoiser) + np.eye(math.isqrt(2 * len(self.mean)))
        return from_elements(rest), levels, summaries[len(rest) :].copy()

    @property
    def reach(self) -> int:
        """How many steps back the oldest summary in use lies."""
        return len(self.response) + len(self.echo) - 1

    @cached_property
    def _patterns(self) -> list[Array]:
        window = self.response.reshape(-1, len(self.mean))
        kinds = self.disturbances, self.opening
        return [from_elements(np.concatenate([extra, window])) for extra in kinds]


class DelayState(NamedTuple):
    """The posteriors of the inputs that have left the window, oldest first."""

    waiting: Array


@dataclass(frozen=True, eq=False)
class AtDelays(Reservoir):
    """Picks from ``Kalman``'s output. An input that has left the window keeps its last posterior.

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
