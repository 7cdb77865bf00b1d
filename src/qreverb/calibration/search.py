"""Weighted least squares on a reservoir's own simulation."""

import functools
import itertools

import numpy as np
from scipy import optimize, special

from qreverb.calibration.record import Record
from qreverb.calibration.unknowns import Unknowns
from qreverb.calibration.weights import weights_of
from qreverb.core import Array, DivergenceError, InputError, seeds
from qreverb.core.progress import Progress

BAD_FIT = 1e-3
"""The p-value below which a model is rejected."""

_PARTS = 1, 2, 4, 12, 40  # steps
_RESTARTS, _RESTART_SPREAD = 30, 0.25
_CONFIRMATIONS, _SAME_VALLEY = 5, 1.02
_TETHER = 0.3  # A short part leaves some unknowns open. This far from their start costs one unit.
# The forward and the central difference, in units of a parameter's size. An adaptive solver's
# features jump by up to 1e-7.
_SEARCH_STEP, _FINAL_STEP = 3e-5, 2e-4
_EXACT = 1e-3  # No side valley comes this close to the features, as a share of their size.
_MOST_EVALUATIONS, _USUAL_ITERATIONS = 50, 4


class Problem:
    """A weighted sum of squares. Its weights are the model's noise ``near`` some values.

    Those of the data's own noise would bias the fit. Each step simulated counts as ``progress``.
    """

    def __init__(self, unknowns: Unknowns, record: Record, near: Array, progress: Progress) -> None:
        self.unknowns, self.record, self.progress = unknowns, record, progress
        self.weights = weights_of(unknowns.reservoir(near), record)
        self.signal = self.weights.whiten(record.measured)
        self._simulate = functools.lru_cache(maxsize=2)(self._residuals)

    def residuals(self, vector: Array) -> Array:
        """They are infinite where the reservoir cannot be built or run, which turns SciPy back."""
        return self._simulate(tuple(vector))

    def jacobian(self, vector: Array, central: bool = False) -> Array:
        """Take differences, on whichever sides the reservoir exists."""
        here, size = self.residuals(vector), _FINAL_STEP if central else _SEARCH_STEP
        columns = np.zeros((len(vector), len(here)))
        for column, step in zip(columns, size * np.eye(len(vector)), strict=True):
            changes = (sign * (self.residuals(vector + sign * step) - here) for sign in (1, -1))
            finite = (change for change in changes if np.isfinite(change).all())
            if sides := list(itertools.islice(finite, 1 + central)):
                column[:] = np.mean(sides, axis=0) / size
        return columns.T

    def solve(self, start: Array, anchor: Array | None = None) -> Array:
        """Return the best values near a start, tethered to an ``anchor`` if one is given."""
        pull = np.eye(len(start)) / _TETHER * (anchor is not None)
        held = start if anchor is None else anchor
        found = optimize.least_squares(
            lambda vector: np.append(self.residuals(vector), pull @ (vector - held)),
            start,
            lambda vector: np.vstack([self.jacobian(vector), pull]),
            bounds=(self.unknowns.low, self.unknowns.high),
            ftol=1e-6 if anchor is None else 1e-3,
            xtol=1e-7,
            max_nfev=_MOST_EVALUATIONS,
        )
        return found.x

    def goodness(self, vector: Array) -> tuple[float, float]:
        """Return χ² over its mean, and its p-value under the χ² law with that mean and variance."""
        mean, variance = self.weights.chance()
        left = max(mean - len(vector), mean / 2)
        ratio, freedom = self.cost(vector) / left, 2 * left * mean / variance
        return float(ratio), float(special.chdtrc(freedom, ratio * freedom))

    def cost(self, vector: Array) -> float:
        return float(np.sum(self.residuals(vector) ** 2))

    def explains(self, vector: Array) -> bool:
        """Tell whether no other values could do significantly better."""
        is_exact = self.cost(vector) < _EXACT**2 * np.sum(self.signal**2)
        return bool(is_exact or self.goodness(vector)[1] >= BAD_FIT)

    def _residuals(self, vector: tuple[float, ...]) -> Array:
        self.progress.advance(len(self.record.measured))
        try:
            expected = self.record.expected(self.unknowns.reservoir(np.array(vector)))
        except (InputError, DivergenceError):
            return np.full_like(self.signal, np.inf)
        return self.weights.whiten(expected - self.record.measured)


def search(unknowns: Unknowns, record: Record, progress: Progress) -> tuple[Problem, Array]:
    """Return the best values, and the problem with the weights that they give.

    The first steps from rest depend on the parameters almost linearly. So fits of a growing part
    of the record find their way where a fit of the whole would settle in a side valley. If the
    longest part is not explained, other starts are tried, until several have ended at the best.
    """
    best = guess = np.zeros(len(unknowns.labels))
    parts = [Problem(unknowns, record.beginning(steps), guess, progress) for steps in _PARTS]
    others = seeds.generator(0, "starts").normal(0, _RESTART_SPREAD, (_RESTARTS, len(guess)))
    simulations = _USUAL_ITERATIONS * (len(guess) + 1)
    progress.total = 2 * simulations * len(record.measured)
    found: list[tuple[float, Array]] = []
    for start in np.vstack([guess, others]).clip(unknowns.low, unknowns.high):
        progress.total += simulations * sum(len(part.record.measured) for part in parts)
        if parts[-1].cost(vector := start) == np.inf:
            continue
        for part in parts:
            vector = part.solve(vector, anchor=start)
        found.append((parts[-1].cost(vector), vector))
        least, best = min(found, key=lambda each: each[0])
        is_confirmed = sum(cost < least * _SAME_VALLEY for cost, _ in found) >= _CONFIRMATIONS
        if is_confirmed or Problem(unknowns, parts[-1].record, best, progress).explains(best):
            break
    for _ in range(2):  # The second has the weights of the first one's result.
        best = (problem := Problem(unknowns, record, best, progress)).solve(best)
    return problem, best
