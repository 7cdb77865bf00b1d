"""The stage that finds the posterior of the recent inputs, and the misfit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks
from qreverb.core.description import added
from qreverb.gaussian.layout import Layout
from qreverb.learning.misfit import LIMIT, Marks
from qreverb.smoothing import kalman
from qreverb.smoothing.adaptation import RunPrior
from qreverb.smoothing.audit import Audit, Doubts, Leverage
from qreverb.smoothing.gains import Gains, GainState, steps_to_renewal
from qreverb.smoothing.posterior import UNKNOWN
from qreverb.smoothing.prior import Prior
from qreverb.smoothing.response import Noise, Response, Whitening

_FLOATS_AT_ONCE = 2**16  # so that the work arrays stay in the processor's cache
# The disturbances of a series' first steps come from one noisy example, and must not be held to it.
_OPENING_DOUBT = 25
# For each variable of a window. Each fit shrinks the bias by about their number over the shots.
_FEW_SHOTS = 100


class KalmanState(NamedTuple):
    """What is known of the recent inputs, and what else a series has shown so far.

    Attributes:
        information: The I that ``kalman.smooth`` carries.
        summaries: Those of the recent measurements.
        step: How many steps the series has had.
        inflation: See ``kalman.smooth``.
        learned: The prior, unless the filter has a fixed one.
        gains: Their state, if any are tracked.
        audit: Its running statistics, from the first step on.
        earlier: The last rows of features, if windows of them are taken.
    """

    information: Array
    summaries: Array
    step: int
    inflation: float = 1.0
    learned: RunPrior | None = None
    gains: GainState | None = None
    audit: Audit | None = None
    earlier: Array | None = None


@dataclass(frozen=True, eq=False)
class KalmanFilter(Reservoir):
    """Turns measured moments into the posterior of each of the last K inputs.

    A row of output holds, for each lag, the d × (d + 1) matrix of the covariance of the input's
    coordinates and, as its last column, their mean. Two columns follow: the share of those
    covariances that is noise and not doubt, and the misfit.

    Args:
        whitening: Of the moments of a window of features. See ``Layout``.
        response: See its class.
        noise: See its class.
        prior: A fixed one. By default each series learns its own.
        leverage: The matrix of a ``Leverage``. By default the response counts as exact.
        gains: The changes of gain to track, if any.
        lags: Those of the features.
    """

    whitening: Whitening
    response: Response
    noise: Noise
    prior: Prior | None = None
    leverage: Array | None = added(None)
    gains: Gains | None = added(None)
    lags: int = added(0)

    def __post_init__(self) -> None:
        length, size, n_features = self.response.window.shape
        checks.shaped("the mean", self.whitening.mean, n_features)
        checks.shaped("the whitener", self.whitening.matrix, n_features, n_features)
        checks.shaped("the denoiser", self.noise.denoiser, *[0 if self.lags else n_features] * 2)
        checks.shaped("the windows", self.whitening.mean, self.layout.n_moments)
        for square in self.prior or ():
            checks.shaped("the prior", square, length * size, length * size)

    @cached_property
    def layout(self) -> Layout:
        """That of the features."""
        return Layout.of_windows(len(self.whitening.mean), self.lags)

    def start(self, series: int = 0) -> KalmanState:
        length, size, _ = self.response.window.shape
        summaries = np.zeros((self.response.reach, self.response.summarizer.shape[1]))
        if self.prior:
            return KalmanState(kalman.before_measuring(self.prior, size), summaries, 0)
        information = np.zeros((self._n_carried, self._n_carried))
        first_and_mean = np.r_[:size, (length - 1) * size : length * size]
        deviation = np.kron([[1, -1], [-1, 1]], np.eye(size))
        information[np.ix_(first_and_mean, first_and_mean)] = deviation
        gains = self.gains.start() if self.gains else None
        return KalmanState(information, summaries, 0, 1.0, RunPrior.unlearned(size, length), gains)

    def run(self, inputs: ArrayLike, state: KalmanState | None = None) -> tuple[Array, KalmanState]:
        features, state = checks.table("features", inputs), self._resume(state, KalmanState)
        (length, size, n_moments), n_features = self.response.window.shape, self.layout.n_features
        if len(features) and features.shape[1] != n_features:
            raise InputError(f"features must have {n_features} columns, got {features.shape[1]}")
        width = length * size * (size + 1) + 2
        checks.memory("the posterior", len(features) * width, "Run it in chunks")
        rows, first = np.empty((len(features), width)), state.step
        state = self._checked_copy(state)
        while (done := state.step - first) < len(features):
            ends = self.lags, self.opening, state.step + _FLOATS_AT_ONCE // n_moments + 1
            count = next(end for end in ends if end > state.step) - state.step
            count = min(count, steps_to_renewal(state.step)) if self.gains else count
            steps = slice(done, done + count)
            with np.errstate(all="ignore"):  # An overflow is named below.
                state = self._advance(*self._windows(features[steps], state), rows[steps])
        if (where := checks.first_nonfinite(rows)) is not None:
            raise DivergenceError(f"the smoother overflowed at step {first + where[0]}")
        return rows, state

    def _checked_copy(self, state: KalmanState) -> KalmanState:
        """Return a state that the kernel can write to. It trusts the shapes."""
        length, size, _ = self.response.window.shape
        if bool(state.learned) == bool(self.prior) or bool(state.gains) != bool(self.gains):
            raise InputError("the state comes from another kind of filter")
        checks.shaped("the state's information", state.information, *[self._n_carried] * 2)
        if state.gains:
            checks.shaped("the state's drift", state.gains.drift, self._n_gains)
        learned = state.learned and state.learned.checked_copy(size, length)
        return state._replace(information=state.information.copy(), learned=learned)

    def _windows(self, features: Array, state: KalmanState) -> tuple[Array, KalmanState]:
        """Return the moments of each step's window. One that is not yet full gets no weight."""
        if not self.lags:
            return features, state
        joined = features if state.earlier is None else np.concatenate([state.earlier, features])
        after = state._replace(earlier=joined[-self.lags :].copy())
        if state.step < self.lags:
            return np.tile(self.whitening.mean, (len(features), 1)), after
        return self.layout.windows(joined), after

    def _advance(self, features: Array, state: KalmanState, rows: Array) -> KalmanState:
        """Write the ``rows`` of steps that share their patterns. The state's arrays change."""
        response, gains, summaries = self.response, state.gains, state.summaries
        audit = state.audit or Audit.start(response, self.layout.n_features)
        if self.gains and gains:
            gains = self.gains.renewed(gains, state.step, audit.typical_input(response))
            earlier, features, gains = self.gains.corrected(gains, features, response.reach)
            if len(earlier):
                latest = self.whitening.apply(earlier) @ response.summarizer
                summaries = np.concatenate([summaries[: -len(latest)], latest])
        whitened = self.whitening.apply(features)
        summaries = np.concatenate([summaries, whitened @ response.summarizer])
        echoing = response.echoing(summaries)
        seen = self._measurements(whitened, echoing, gains, state.step)
        shape = *response.window.shape[:2], self.layout.n_features
        found = kalman.Findings.empty(len(rows), shape, self._n_gains)
        beliefs = kalman.Beliefs.of(state.learned or self.prior, gains.drift if gains else None)
        inflation = kalman.smooth(seen, beliefs, state.information, found, state.inflation)

        strayed = self.gains.misfit(gains) if self.gains and gains else 0.0
        level = (seen.levels @ self._identity + self.layout.means) / self.layout.size
        doubts, audit = audit.follow(found, level, echoing, self._leverage, strayed)
        if state.step < self.opening:
            # These steps have no past to be judged by, and lean on the calibration's range.
            widening = _OPENING_DOUBT * doubts.widening
            doubts = doubts._replace(misfit=np.ones(len(rows)), widening=widening)
            audit = audit._replace(marks=Marks(state.step + len(rows)))
        gains = self._write(found, doubts, gains, rows)
        summaries, step = summaries[len(rows) :].copy(), state.step + len(rows)
        return state._replace(
            summaries=summaries, step=step, inflation=inflation, gains=gains, audit=audit
        )

    def _write(
        self, found: kalman.Findings, doubts: Doubts, gains: GainState | None, rows: Array
    ) -> GainState | None:
        """Fill the ``rows`` with the posteriors, widened by the doubts."""
        posterior, size = found.posterior, self.response.window.shape[1]
        undoubted = np.einsum("tii->t", posterior[:, -1, :, :size])
        if self.gains and gains:
            posterior, gains = self.gains.settle(gains, found, doubts)
        flat, width = posterior.reshape(len(rows), -1), size * (size + 1)
        np.multiply(flat, doubts.widening[:, None], out=rows[:, :-2])
        rows[:, size : -2 : size + 1] = flat[:, size :: size + 1]  # Means are not widened.
        rows[:, -2] = undoubted / (
            doubts.widening * np.einsum("tii->t", posterior[:, -1, :, :size])
        )
        rows[doubts.misfit > LIMIT, :-2:width], rows[:, -1] = UNKNOWN, doubts.misfit
        return gains

    def _measurements(
        self, whitened: Array, echoing: Array, gains: GainState | None, step: int
    ) -> kalman.Measurements:
        """Return what the unknowns have to explain."""
        layout, opening = self.layout, step < self.opening
        rest = whitened - echoing @ self._echo_weights
        patterns = self._patterns[opening]
        if gains:
            rest += gains.applied @ gains.slopes
            patterns = np.concatenate([patterns, layout.matrices(gains.slopes)])
        shots = self.noise.shots / (_OPENING_DOUBT if opening else 1) * (step >= self.lags)
        if self.lags:
            level, n_fits = whitened, 2 + (self.noise.shots < _FEW_SHOTS * layout.size)
        else:
            level, n_fits = whitened @ self.noise.denoiser, 1
        rows = layout.n_past, int(layout.means)
        return kalman.Measurements(patterns, rest, level + self._identity, shots, *rows, n_fits)

    @property
    def opening(self) -> int:
        """The steps at the start of a series whose echo cannot be predicted."""
        return self.response.reach + self.lags

    @property
    def _n_gains(self) -> int:
        return len(self.gains.directions) if self.gains else 0

    @property
    def _n_carried(self) -> int:
        length, size, _ = self.response.window.shape
        return (length - bool(self.prior)) * size + self._n_gains + 1

    @cached_property
    def _leverage(self) -> Leverage | None:
        return None if self.leverage is None else Leverage.of(self.leverage, self.response)

    @cached_property
    def _echo_weights(self) -> Array:
        return np.vstack([self.response.weights, self.response.offset])

    @cached_property
    def _identity(self) -> Array:
        return self.layout.identity

    @cached_property
    def _patterns(self) -> list[Array]:
        """Those of later steps, and those of a series' opening. The inputs' mean has none."""
        window = np.concatenate(self.response.window)
        mean = np.zeros_like(self.response.window[0, : 0 if self.prior else None])
        kinds = self.noise.disturbances, self.noise.opening
        return [self.layout.matrices(np.concatenate([extra, window, mean])) for extra in kinds]
