"""Weighted least squares on a reservoir's own simulation."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from qreverb.calibration.record import Record
from qreverb.calibration.unknowns import Unknowns
from qreverb.calibration.weights import Weights, weights_of
from qreverb.core import Array, DivergenceError, InputError, seeds
from qreverb.core.progress import Progress

BAD_FIT = 1e-3
"""The p-value below which a model is rejected."""

_PARTS = 1, 2, 4, 12, 40  # steps
_RESTARTS, _RESTART_SPREAD = 30, 0.25
_TETHER = 0.3  # A short part leaves some unknowns open. This far from their start costs one unit.
# The forward and the central difference, in units of a parameter's size. An adaptive solver's
# features jump by up to 1e-7.
_SEARCH_STEP, _FINAL_STEP = 3e-5, 2e-4
_EXACT = 1e-5  # Residuals below this share of the features are a solver's own.
_MOST_EVALUATIONS = 50


class Problem(NamedTuple):
    """A weighted sum of squares."""

    unknowns: Unknowns
    record: Record
    weights: Weights

    @classmethod
    def near(cls, unknowns: Unknowns, record: Record, vector: Array) -> "Problem":
        """Weigh by the model's noise at these values. The data's own would bias the fit."""
        return cls(unknowns, record, weights_of(unknowns.reservoir(vector), record))

    @property
    def signal(self) -> Array:
        return self.weights.whiten(self.record.measured)

    def residuals(self, vector: Array) -> Array:
        """They are infinite where the reservoir cannot be built or run, which turns SciPy back."""
        try:
            expected = self.record.expected(self.unknowns.reservoir(vector))
        except (InputError, DivergenceError):
            return np.full_like(self.signal, np.inf)
        return self.weights.whiten(expected - self.record.measured)

    def jacobian(self, vector: Array, central: bool = False) -> Array:
        """Take differences, on whichever sides the reservoir exists."""
        here, columns = self.residuals(vector), []
        for step in np.eye(len(vector)) * (_FINAL_STEP if central else _SEARCH_STEP):
            slopes = (sign * (self.residuals(vector + sign * step) - here) for sign in (1, -1))
            finite = (slope / step.max() for slope in slopes if np.isfinite(slope).all())
            columns.append(
                np.mean(list(finite) or [0 * here], axis=0) if central else next(finite, 0 * here)
            )
        return np.column_stack(columns)

    def solve(self, start: Array, anchor: Array | None = None) -> Array:
        """Return the best values near a start, tethered to an ``anchor`` if one is given."""
        pull = np.eye(len(start)) / _TETHER * (anchor is not None)
        held = start if anchor is None else anchor
        found = optimize.least_squares(
            lambda vector: np.append(self.residuals(vector), pull @ (vector - held)),
            start,
            lambda vector: np.vstack([self.jacobian(vector), pull]),
            bounds=(self.unknowns.low, self.unknowns.high),
            ftol=1e-6,
            xtol=1e-7,
            max_nfev=_MOST_EVALUATIONS,
        )
        return found.x

    def goodness(self, residuals: Array) -> tuple[float, float]:
        """Return χ² over its mean, and its p-value under the χ² law with that mean and variance."""
        mean, variance = self.weights.chance()
        left = max(mean - len(self.unknowns.labels), mean / 2)
        ratio, freedom = residuals @ residuals / left, 2 * left * mean / variance
        return float(ratio), float(special.chdtrc(freedom, ratio * freedom))

    def cost(self, vector: Array) -> float:
        return float(np.sum(self.residuals(vector) ** 2))

    def explains(self, vector: Array) -> bool:
        """Tell whether no other values could do significantly better."""
        residuals = self.residuals(vector)
        is_exact = np.linalg.norm(residuals) < _EXACT * np.linalg.norm(self.signal)
        return bool(is_exact or self.goodness(residuals)[1] >= BAD_FIT)


def search(unknowns: Unknowns, record: Record, progress: Progress) -> tuple[Problem, Array]:
    """Return the best values, and the problem with the weights that they give.

    The first steps from rest depend on the parameters almost linearly. So fits of a growing part
    of the record find their way where a fit of the whole would settle in a side valley. If the
    longest part is not explained, other starts are tried.
    """
    guess, rng = np.zeros(len(unknowns.labels)), seeds.generator(0, "calibration")
    parts = [Problem.near(unknowns, record.beginning(steps), guess) for steps in _PARTS]
    others = rng.normal(0, _RESTART_SPREAD, (_RESTARTS, len(guess)))
    best = guess
    for attempt, start in enumerate(itertools.chain([guess], others)):
        progress.reach(attempt / (2 * _RESTARTS))
        vector = start = start.clip(unknowns.low, unknowns.high)
        if parts[-1].cost(start) == np.inf:
            continue
        for part in parts[:-1]:
            vector = part.solve(vector, anchor=start)
        best = min(best, parts[-1].solve(vector, anchor=start), key=parts[-1].cost)
        if Problem.near(unknowns, parts[-1].record, best).explains(best):
            break
    for done in (0.5, 0.75):
        progress.reach(done)
        best = (problem := Problem.near(unknowns, record, best)).solve(best)
    return problem, best
