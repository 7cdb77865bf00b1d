"""What a learned response leaves unexplained: shot noise, and disturbances that stand out of it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from qreverb.core import Array
from qreverb.gaussian.layout import Layout

MAX_SHOTS = 1e11
"""Exact features count as this many shots. Past it, rounding would swamp the prior."""


@dataclass(frozen=True, eq=False)
class Residual:
    """A covariance of whitened features, as ``variance`` × ``unit`` + Σ of outer products.

    Attributes:
        found: The covariance as it was estimated.
        unit: The shot noise of a single shot.
        variance: 1 / shots.
        n_outside: The number of those products.
        log_size: The mean logarithm of the covariance's eigenvalues, relative to ``unit``.
    """

    found: Array
    unit: Array
    variance: float
    n_outside: int
    log_size: float

    @classmethod
    def split(cls, covariance: Array, unit: Array, freedom: int) -> Residual:
        """Split a covariance that was estimated with so many degrees of freedom.

        Shot noise alone gives eigenvalues up to the edge of the Marchenko-Pastur law. Noise that
        changes from step to step widens that law, as half as many steps would.
        """
        values = eigh(covariance, unit, eigvals_only=True, check_finite=False, driver="gv")
        edge = (1 + math.sqrt(2 * len(values) / freedom)) ** 2
        means = np.maximum(np.cumsum(values) / np.arange(1, len(values) + 1), 1 / MAX_SHOTS)
        inside = np.flatnonzero(values <= edge * means)[-1] + 1
        variance = float(means[inside - 1])
        log_size = (inside * math.log(variance) + np.log(values[inside:]).sum()) / len(values)
        return cls(covariance, unit, variance, int(len(values) - inside), log_size)

    @property
    def excess(self) -> float:
        """What the disturbances add to ``log_size``."""
        return self.log_size - math.log(self.variance)

    @cached_property
    def disturbances(self) -> Array:
        """The rows of those products."""
        if not self.n_outside:
            return self.unit[:0].copy()
        largest = len(self.unit) - self.n_outside, len(self.unit) - 1
        values, vectors = eigh(self.found, self.unit, subset_by_index=largest, check_finite=False)
        return (self.unit @ vectors * np.sqrt(np.maximum(values - self.variance, 0))).T.copy()

    @property
    def covariance(self) -> Array:
        return self.variance * self.unit + self.disturbances.T @ self.disturbances

    def denoiser(self, layout: Layout, spread: Array, trust: float) -> Array:
        """Return the Wiener filter from features of covariance ``spread`` to their exact values.

        A step's noise grows with its brightness. But weighting a measurement by its own noisy
        value would favor those that came out low. ``trust`` scales the filter's gains.
        """
        mean = np.append(1, layout.identity)
        unit = layout.noise(np.pad(spread, (1, 0)) + np.outer(mean, mean))
        shares, vectors = eigh(spread, unit, check_finite=False, driver="gvd")
        gains = (1 - self.variance / np.maximum(shares, self.variance)) * trust
        return (vectors * gains) @ (unit @ vectors).T
