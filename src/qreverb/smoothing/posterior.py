"""From the posterior of a state to the estimate of a quantity, and its interval."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, checks
from qreverb.core.memoryless import Memoryless
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import flatten
from qreverb.gaussian.quantities import StateFunction, evaluate, physical_range, resolve
from qreverb.smoothing.ranges import over_ellipsoids

UNKNOWN = 1e100
"""As the first variance of a posterior, this says that the input may be any state."""

_FLOATS_AT_ONCE = 2**17  # so that the work arrays stay in the processor's cache
_WORTH_CORRECTING = 0.95  # of the squared error
_FAMILIAR = 0.5  # of the range of the estimates in training, on either side of it
_ROUNDING = 1e-6  # of the largest element's deviation. An element that varies less never varied.


@dataclass(frozen=True, eq=False)
class PosteriorMean(Memoryless):
    """Turns rows of posteriors, from ``AtDelays``, into the posterior means of a quantity.

    Args:
        mean: The state at coordinates 0.
        basis: What each of the d coordinates adds to it.
        quantity: A name, or a function of a stack of states.
        level: If given, a row holds the estimates, then the lower and then the upper ends of
            intervals of this probability, and then the misfit.
        correction: If given, rows with a value for each output: an offset and a gain for the
            estimates, the range that this must not take them out of and, optionally, the range of
            estimates beyond which they are pulled back no further.
    """

    mean: Array
    basis: Array
    quantity: str | StateFunction
    level: float | None = None
    correction: Array | None = None

    def corrected(self, posteriors: Array, truth: Array) -> PosteriorMean:
        """Return a copy that shrinks its estimates toward the truth's mean, where that is better.

        A wide Gaussian posterior reaches far outside the physical states, and its projection onto
        them is biased. Uncorrected, it can be worse than a constant.
        """
        estimate = self.apply(posteriors)
        deviation, spread = estimate - estimate.mean(axis=0), estimate.var(axis=0)
        gain = np.clip((deviation * truth).mean(axis=0) / np.where(spread > 0, spread, 1), 0, 1)
        offset = (truth - gain * estimate).mean(axis=0)
        before, after = (
            np.square(each - truth).sum(0) for each in (estimate, offset + gain * estimate)
        )
        better = after < _WORTH_CORRECTING * before
        ends = truth.min(axis=0), truth.max(axis=0)
        reach = _FAMILIAR * np.ptp(estimate, axis=0)
        familiar = estimate.min(axis=0) - reach, estimate.max(axis=0) + reach
        rows = np.array([np.where(better, offset, 0), np.where(better, gain, 1), *ends, *familiar])
        return self.replace(correction=rows) if better.any() else self

    def apply(self, inputs: ArrayLike) -> Array:
        rows, size = checks.table("inputs", inputs), len(self.basis)
        picked = rows[:, :-1].reshape(-1, size * (size + 1) + 1)
        n_delays, repeats = (rows.shape[1] - 1) // picked.shape[1], slice(None)
        if n_delays > 1:  # An input that has left the window is the same at all longer delays.
            picked, repeats = _distinct(picked)
        posteriors, shares = picked[:, :-1].reshape(-1, size, size + 1), picked[:, -1]
        unknown = posteriors[:, :1, :1] >= UNKNOWN
        covariances = np.where(unknown, _ROUNDING**2 * np.eye(size), posteriors[..., :-1])
        width, parts = self._width, 1 if self.level is None else 3
        checks.memory("the estimates", parts * len(rows) * n_delays * width, "Run it in chunks")
        results = np.empty((parts, len(posteriors), width))
        at_once = _FLOATS_AT_ONCE // (2 * self.mean.size * (size + width)) + 1
        for begin in range(0, len(posteriors), at_once):
            block = slice(begin, begin + at_once)
            results[:, block] = self._estimate(
                posteriors[block, :, -1], covariances[block], shares[block]
            )
        if self.level is not None:
            least, most = physical_range(self.quantity, self.mean.shape)
            results[1:, unknown.ravel()] = np.reshape([-np.inf, np.inf], (2, 1, 1))
            results[1:] = results[1:].clip(least, most)
        estimate, *ends = results[:, repeats].reshape(parts, len(rows), n_delays * width)
        if self.correction is not None:
            offset, gain, least, most, *familiar = self.correction
            bounds = np.minimum(least, estimate), np.maximum(most, estimate)
            near = np.clip(estimate, *familiar) if familiar else estimate
            estimate = np.clip(offset + gain * near + (estimate - near), *bounds)
        widened = (
            widen(end, estimate) for widen, end in zip((np.minimum, np.maximum), ends, strict=False)
        )
        return np.hstack([estimate, *widened, rows[:, -1:]]) if ends else estimate

    @cached_property
    def _width(self) -> int:
        """The number of values that the quantity has."""
        return self._values(np.zeros((1, len(self.basis)))).size

    def _estimate(self, centers: Array, covariances: Array, shares: Array) -> list[Array]:
        if not resolve(self.quantity, algebra.has_means(self.mean)).linear:
            return self._estimate_nonlinear(centers, principal_axes(covariances), shares)
        estimate = self._values(centers)
        if self.level is None:
            return [estimate]
        function = resolve(self.quantity).function
        slopes = np.reshape(function(self.basis), (len(self.basis), -1))
        middle = np.ravel(function(self.mean[None])) + centers @ slopes
        axes = self._ellipsoids(centers, principal_axes(covariances))
        elements = algebra.elements(self.basis)
        reach = np.linalg.norm(axes @ slopes, axis=1)
        # What the calibration never varied is known no better than the rest of the state.
        if (fixed := np.abs(slopes).max(axis=0) < _ROUNDING * np.abs(elements).max()).any():
            reach[:, fixed] = np.linalg.norm(axes @ elements, axis=1).max(axis=1, keepdims=True)
        return [estimate, middle - reach, middle + reach]

    def _estimate_nonlinear(self, centers: Array, axes: Array, shares: Array) -> list[Array]:
        """Average over 2d points that have the posterior's first three moments.

        The interval is the quantity's range over the posterior's ellipsoid, so it follows skew and
        kinks. Doubts widen only that, since they would bias the estimate.
        """
        size, both_ways = axes.shape[1], np.concatenate([axes, -axes], axis=1)
        values = self._values(centers[:, None] + np.sqrt(size * shares)[:, None, None] * both_ways)
        least = resolve(self.quantity).least
        estimate = np.maximum(values, least).mean(axis=1)
        if self.level is None:
            return [estimate]
        slopes = (values[:, :size] - values[:, size:]).mT
        ends = over_ellipsoids(self._values, centers, self._ellipsoids(centers, axes), slopes)
        return [estimate, *np.maximum(ends, least)]

    def _ellipsoids(self, centers: Array, axes: Array) -> Array:
        """Return axes that span the intervals.

        A posterior that lies far outside the physical states is wrong by at least so much, and its
        ellipsoid grows until it reaches well into them.
        """
        states = self._states(centers)
        gaps = (algebra.project(states) - states).reshape(len(states), -1)
        slopes = gaps @ self.basis.reshape(len(self.basis), -1).T
        spread = np.linalg.norm(axes @ slopes[..., None], axis=(1, 2))
        deviations = np.square(gaps).sum(axis=1) / np.maximum(spread, np.finfo(float).tiny)
        radius = NormalDist().inv_cdf((1 + (self.level or 0)) / 2)
        return radius * np.maximum(deviations - 1, 1)[:, None, None] * axes

    def _values(self, points: Array) -> Array:
        """Return the quantity, flattened, of the physical state at each point (..., d)."""
        physical = algebra.project(self._states(points))
        return evaluate(self.quantity, physical).reshape(*points.shape[:-1], -1)

    def _states(self, points: Array) -> Array:
        size = len(self.basis)
        states = points.reshape(-1, size) @ self.basis.reshape(size, -1) + self.mean.ravel()
        return flatten(states.reshape(-1, *self.mean.shape))


def _distinct(rows: Array) -> tuple[Array, Any]:
    """Return the distinct rows, and where each given one is among them."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    distinct, places = np.unique(whole, return_inverse=True)
    return distinct.view(float).reshape(-1, rows.shape[1]), places


def principal_axes(covariances: Array) -> Array:
    """Return rows whose outer products add up to each covariance, raised above its rounding."""
    rounding = 1e-13 * np.einsum("tii->t", covariances)[:, None, None]
    try:
        return np.linalg.cholesky(covariances + rounding * np.eye(covariances.shape[1])).mT
    except np.linalg.LinAlgError:
        # Beside a direction that the device hides, an exactly known one is all rounding.
        variances, axes = np.linalg.eigh(covariances + covariances.mT)
        return np.sqrt(np.abs(variances) / 2)[..., None] * axes.mT
