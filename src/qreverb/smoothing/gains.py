"""Following each detector's gain through a run.

A gain multiplies the vacuum that loss lets in too, which no change of the inputs does. The filter
takes the gains' logarithms as further unknowns. They enter nonlinearly, so every few steps the
readings are divided by the latest estimate, and the filter is left with a small, linear rest.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, Description
from qreverb.core.description import added
from qreverb.gaussian.layout import Layout
from qreverb.learning.misfit import LIMIT
from qreverb.smoothing.audit import Doubts
from qreverb.smoothing.kalman import Findings
from qreverb.smoothing.response import Response, Whitening

_RENEWAL, _FIRST_RENEWAL = 16, 4  # steps: later, and in the first two periods
_LEAST_DRIFT = 3e-4  # a step: a random walk of 1% in 1,000 steps
_USUAL_CHANGE = 0.04  # of the logarithm of one gain, and again of all together
_ODDS = 1.5  # that a gain has changed, before any measurement
_NOTICED = 0.004  # a change of one gain that doubles those odds for the others
_CLEAR = 3  # times its variance: the square of an estimate that is no chance
# Beyond this noise, the errors of the learned response show as much of a gain as the device does.
_MAX_NOISE = 0.3
_MAX_CHANGE = 0.16  # of the logarithm of a gain: there, a step is marked
_WIDE_INPUTS = 1e-3  # the inverse variance of a coordinate of which nothing is assumed
# A change of efficiency or of electronic noise can pass for a gain of this variance, over that
# from one step, before it shows in the residuals.
_MIMICKED = 50


class GainState(NamedTuple):
    """The gains along the tracked directions. The first three change only at a renewal.

    Attributes:
        applied: The gains that the readings are divided by.
        slopes: What each adds to what the unknowns have to explain.
        drift: The variance of their random steps.
        free: Their estimate after the last step.
        settled: The same, weighted by the odds that they have changed.
        trailing: A running mean of ``free``.
        readings: The last features, uncorrected, from which the echo is predicted.
    """

    applied: Array
    slopes: Array
    drift: Array
    free: Array
    settled: Array
    trailing: Array
    readings: Array


def steps_to_renewal(step: int) -> int:
    """Return how many steps from this one on share their gains and slopes."""
    period = _RENEWAL if step >= 2 * _RENEWAL else _FIRST_RENEWAL
    return period - step % period


@dataclass(frozen=True, eq=False)
class Gains(Description):
    """How a device's features depend on its detectors' gains.

    Args:
        directions: Orthonormal rows, with a column a detector: the changes that are tracked.
        noise: For each, the variance that it would have from one step of a steady input.
        steady: The features while one input is held: at coordinates 0, and then what each adds.
        passed: What a lasting change of the features adds to what the unknowns have to explain.
        lags: Those of the features. Here a feature is a moment of their windows.
    """

    directions: Array
    noise: Array
    steady: Array
    passed: Array
    lags: int = added(0)

    @classmethod
    def revealed(
        cls, layout: Layout, whitening: Whitening, response: Response, noise: Array
    ) -> Gains | None:
        """Return the changes that no steady input mimics, given the residuals' covariance."""
        passed: Array = whitening.matrix - whitening.matrix @ response.feedback
        held = response.window.sum(axis=0)
        solved = np.linalg.lstsq(passed.T, np.vstack([response.offset, held]).T)[0]
        steady = np.ascontiguousarray(solved.T, float)
        steady[0] += whitening.mean
        count, size = layout.n_channels, len(held)
        each = cls(np.eye(count), np.ones(count), steady, passed, layout.lags)
        # In the triangular root, the gains' corner is what the inputs leave of their information.
        patterns = np.vstack([held, each._slopes(np.zeros(size))])
        standard = np.linalg.solve(np.linalg.cholesky(noise), patterns.T)
        prior = math.sqrt(_WIDE_INPUTS) * np.eye(size + count)[:size]
        root = np.linalg.qr(np.vstack([standard, prior])).R[size:, size:]
        _, strengths, directions = np.linalg.svd(root)
        seen = strengths**2 > 1 / _MAX_NOISE
        # One direction is left to show a misfit.
        seen[max(layout.n_features - size - 1, 0) :] = False
        found = each.replace(directions=directions[seen], noise=strengths[seen] ** -2)
        return found if seen.any() else None

    def start(self) -> GainState:
        zeros, none = np.zeros(len(self.directions)), self.steady[:0]
        return GainState(zeros, none, zeros, zeros, zeros, zeros, none)

    def renewed(self, state: GainState, step: int, typical: Array) -> GainState:
        """Move on to the latest estimate, if it is time. ``typical`` is the recent mean input."""
        if step and steps_to_renewal(step - 1) > 1:
            return state
        trend = state.free - state.trailing  # A gain that keeps moving gets more freedom.
        return state._replace(
            applied=state.settled.clip(-1, 1),
            slopes=self._slopes(typical),
            drift=_LEAST_DRIFT**2 + trend**2 / _RENEWAL,
            trailing=state.trailing + trend / 2,
        )

    def corrected(
        self, state: GainState, features: Array, reach: int
    ) -> tuple[Array, Array, GainState]:
        """Return up to ``reach`` earlier features and these, as at the calibration's gains."""
        factors = np.exp(-state.applied @ self._exponents)
        after = state._replace(readings=np.concatenate([state.readings, features])[-reach:])
        return state.readings * factors, features * factors, after

    def settle(self, state: GainState, found: Findings, doubts: Doubts) -> tuple[Array, GainState]:
        """Return the inputs' posterior, with each gain weighted by the odds that it has changed.

        So a healthy run pays next to nothing for the gains' freedom. An error of the response
        passes for a gain too, and never averages out.
        """
        size, posterior = found.posterior.shape[2], found.posterior
        free, spread, slopes = found.gains[..., -1], found.gains[..., :-1], posterior[..., size:-1]
        expected, shown = (each[:, None] * self.noise for each in (doubts.lasting, doubts.shown))
        own, false = spread.diagonal(axis1=1, axis2=2), expected + shown
        changed, change = self._chances(free, own + false)
        believed = change / (change + false)
        settled = changed * believed * free
        unsure = changed * believed * (changed * false + (1 - changed) * believed * free**2)
        # What chance does not explain may be a gain that is not yet believed, or no gain at all.
        excess = np.maximum(free**2 - own - expected, 0)
        unsure += excess / (1 + excess / (_MIMICKED * self.noise))
        spread = spread * changed[:, None] * changed[..., None]
        spread += unsure[:, None] * np.eye(len(self.noise))
        covariance = posterior[..., :size] + slopes @ spread[:, None] @ slopes.mT
        mean = posterior[..., -1:] - slopes @ settled[:, None, :, None]
        after = state._replace(free=free[-1].copy(), settled=settled[-1].copy())
        return np.concatenate([covariance, mean], axis=-1), after

    def _chances(self, free: Array, variance: Array) -> tuple[Array, Array]:
        """Return the probability that each gain has changed, and the variance of such a change."""
        usual = _USUAL_CHANGE**2 * (1 + self.directions.sum(axis=1) ** 2)
        change = np.maximum(free**2 - _CLEAR * variance, usual)
        against = np.exp(-(free**2) * change / (2 * variance * (variance + change)))
        against *= np.sqrt(1 + change / variance) / _ODDS
        # A change between the detectors shows at once, and makes one of all of them likelier.
        seen = free**2 / (1 + against)
        against /= 1 + (seen.sum(axis=1, keepdims=True) - seen) / _NOTICED**2
        return 1 / (1 + against), change

    def misfit(self, state: GainState) -> float:
        """Return what the gains add to the misfit. A large change is more likely something else."""
        largest = np.abs(state.applied @ self.directions).max()
        return LIMIT * float(max(2 * largest / _MAX_CHANGE - 1, 0)) ** 2

    def _slopes(self, typical: Array) -> Array:
        """They come from the model. A reading's would share its noise, and bias the gains."""
        return (self._exponents * (self.steady[0] + typical @ self.steady[1:])) @ self.passed

    @cached_property
    def _exponents(self) -> Array:
        return Layout.of_windows(len(self.passed), self.lags).by_channel(self.directions)
