"""Weighted least squares on a reservoir's own simulation."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from qreverb.calibration.record import Record
from qreverb.calibration.unknowns import Unknowns
from qreverb.calibration.weights import summed_squares, weights_of
from qreverb.core import Array, DivergenceError, InputError
from qreverb.core.progress import Progress

BAD_FIT = 1e-3
"""The p-value below which a model is rejected."""

_TETHER = 0.3  # A short part leaves some unknowns open. This far from their start costs one unit.
# A difference should change the features by this share. An adaptive solver's jump by up to 1e-7, so
# an unknown that cannot reach the second has no effect. Its step is at most the third of its size.
_CHANGE, _NO_CHANGE, _LONGEST_STEP = 2e-4, 1e-7, 0.05
_EXACT = 1e-3  # No side valley comes this close to the features, as a share of their size.
_MOST_EVALUATIONS = 50
_SLOW_STRETCHES = 8  # A drift shows in the sums over so many.
_FLATTEST = 20  # An error that must be stretched by more than this is infinite.


class Goodness(NamedTuple):
    """The squared residuals of single steps, and of long stretches, over what chance gives."""

    chi_squared: float
    drift: float
    p_value: float


class Problem:
    """A weighted sum of squares. Its weights are the model's noise ``near`` some values.

    Those of the data's own noise would bias the fit. Each step simulated counts as ``progress``.
    """

    def __init__(self, unknowns: Unknowns, record: Record, near: Array, progress: Progress) -> None:
        self.unknowns, self.record, self.progress = unknowns, record, progress
        self.weights = weights_of(unknowns.reservoir(near), record)
        self.signal = self.weights.whiten(record.measured).ravel()
        self.steps = np.full(len(near), _CHANGE)
        self._simulate = functools.lru_cache(maxsize=3)(self._residuals)

    def residuals(self, vector: Array) -> Array:
        """They are infinite where the reservoir cannot be built or run, which turns SciPy back."""
        return self._simulate(tuple(vector))

    def rows(self, vector: Array) -> Array:
        """Return the residuals with a row for each step."""
        return self.residuals(vector).reshape(len(self.record.measured), -1)

    def cost(self, vector: Array) -> float:
        return float(np.sum(self.residuals(vector) ** 2))

    def jacobian(self, vector: Array, central: bool = False) -> Array:
        """Take differences, with steps that suit the effect of each unknown."""
        here = self.residuals(vector)
        size = np.linalg.norm(here + self.signal) + np.finfo(float).tiny
        columns = np.zeros((len(vector), len(here)))
        for unknown, direction in enumerate(np.eye(len(vector))):
            longest = _LONGEST_STEP * (1 + abs(vector[unknown]))
            for _ in range(4):
                step = self.steps[unknown]
                change = self._difference(vector, here, step * direction, central)
                share = np.linalg.norm(change) / size
                self.steps[unknown] = min(step * _CHANGE / max(share, _NO_CHANGE), longest)
                if 0.1 < self.steps[unknown] / step < 10:
                    break
            columns[unknown] = change / step * (share > _NO_CHANGE)
        return columns.T

    def solve(self, start: Array, anchor: Array | None = None) -> Array:
        """Return the best values near a start, tethered to an ``anchor`` if one is given."""
        pull = np.eye(len(start)) / _TETHER * (anchor is not None)
        held = start if anchor is None else anchor
        with np.errstate(invalid="ignore", divide="ignore"):  # SciPy's, where nothing has a slope
            return optimize.least_squares(
                lambda vector: np.append(self.residuals(vector), pull @ (vector - held)),
                start,
                lambda vector: np.vstack([self.jacobian(vector), pull]),
                bounds=(self.unknowns.low, self.unknowns.high),
                ftol=1e-6 if anchor is None else 1e-3,
                xtol=1e-9,
                max_nfev=_MOST_EVALUATIONS,
            ).x

    def goodness(self, vector: Array) -> Goodness:
        """Judge each sum of squares by the χ² law that has its mean and its variance."""
        rows, ratios, chances = self.rows(vector), [], []
        for length, fitted in (1, len(vector)), (-(-len(rows) // _SLOW_STRETCHES), 0):
            mean, variance = self.weights.chance(length)
            left = max(mean - fitted, mean / 2) or np.nan
            ratios.append(float(summed_squares(rows, length) / left))
            freedom = 2 * left * mean / (variance or np.nan)
            chances.append(special.chdtrc(freedom, ratios[-1] * freedom))
        return Goodness(ratios[0], ratios[1], float(1 - (1 - min(chances)) ** 2))

    def explains(self, vector: Array) -> bool:
        """Tell whether no other values could do significantly better."""
        is_exact = self.cost(vector) < _EXACT**2 * np.sum(self.signal**2)
        return bool(is_exact or self.goodness(vector).p_value >= BAD_FIT)

    def flattening(self, vector: Array, jacobian: Array, ends: Array) -> Array:
        """Return how much farther than each of the ``ends`` the features take to change as much.

        That is 1 for a linear model. It is more on the side where an effect levels off, as that of
        a Kerr term does once it blocks the next photon. What the others can undo does not count.
        """
        here, factors = self.residuals(vector), np.ones(len(ends))
        for (unknown, end), sign in itertools.product(enumerate(ends), (1, -1)):
            others = np.delete(jacobian, unknown, axis=1)
            linear, factor = _beyond(others, jacobian @ end), 1.0
            while linear > _CHANGE * np.linalg.norm(self.signal) and factor < _FLATTEST:
                change = _beyond(others, self.residuals(vector + sign * factor * end) - here)
                if change > 0.97 * linear:
                    break
                factor *= max(linear / max(change, linear / 2), 1.1)
            factors[unknown] = max(factors[unknown], factor if factor < _FLATTEST else np.inf)
        return factors

    def _difference(self, vector: Array, here: Array, step: Array, central: bool) -> Array:
        """Return the change over a step, on whichever sides the reservoir exists."""
        changes = (sign * (self.residuals(vector + sign * step) - here) for sign in (1, -1))
        finite = (change for change in changes if np.isfinite(change).all())
        return np.mean(list(itertools.islice(finite, 1 + central)) or [0 * here], axis=0)

    def _residuals(self, vector: tuple[float, ...]) -> Array:
        self.progress.advance(len(self.record.measured))
        try:
            expected = self.record.simulated(self.unknowns.exact(np.array(vector)))
        except InputError, DivergenceError:
            return np.full_like(self.signal, np.inf)
        return self.weights.whiten(expected - self.record.measured).ravel()


def _beyond(columns: Array, change: Array) -> float:
    """Return the length of what no combination of the columns makes."""
    if not np.isfinite(change).all():
        return np.inf
    return float(np.linalg.norm(change - columns @ np.linalg.lstsq(columns, change)[0]))
