"""Scoring products of past inputs against features, and telling their scores from luck."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import svd
from scipy.special import chdtri

from qreverb.analysis import polynomials, sources
from qreverb.core import Array, checks
from qreverb.errors import AccuracyWarning

# A search of one degree tries the first number of targets whatever it finds. It then goes on
# until _PATIENCE delays in a row hold nothing, but gives up past the second number.
SEARCH_TARGETS, _PATIENCE = (2000, 200_000), 3


@dataclass(frozen=True)
class Scorer:
    """Scores targets against the features, each with this ``risk`` of a score by luck."""

    table: Array
    basis: Array
    risk: float

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("tj,tj->t", self.basis, self.basis)

    @cached_property
    def threshold(self) -> float:
        """By luck, T R² follows χ². Twice its quantile allows for targets that share factors."""
        steps, rank = self.basis.shape
        return min(2 * chdtri(max(rank, 1), self.risk) / steps, 0.9)

    def exhaust(self, degree: int, reach: int) -> Array:
        """Return the capacity at each delay up to ``reach``."""
        found = self._score(degree, range(reach + 1))
        return self._with_faint_tail(found) if degree == 1 else found

    def search(self, degree: int, reach: int) -> Array:
        """Return the capacity at each delay, as far as there is any."""
        counts = [count_targets(degree, delay, len(self.table)) for delay in range(reach + 1)]
        first, last = (sum(count <= limit for count in counts) for limit in SEARCH_TARGETS)
        found = list(self._score(degree, range(max(first, 1))))
        while any(found[-_PATIENCE:]) and len(found) < last:
            found.extend(self._score(degree, range(len(found), len(found) + 1)))
        row = self._with_faint_tail(np.array(found)) if degree == 1 else np.array(found)
        if row[-1]:
            checks.warn(
                f"degree {degree} still has capacity at delay {len(found) - 1}, where the search "
                "ends, so its total is too low. Give a larger max_delay",
                AccuracyWarning,
            )
        return row

    def first(self, degree: int, reach: int, n_batches: int) -> Array:
        """Return the capacity at each delay among the first targets of a degree."""
        return self._score(degree, range(reach + 1), n_batches)

    def shares(self, batch: polynomials.Indices) -> tuple[Array, Any]:
        """Return each target's R² beyond chance, and whether it is too large for luck."""
        steps, rank = self.basis.shape
        share, chance = polynomials.overlaps(batch, self.table, self.basis, self.leverage)
        beyond_chance = 1 - (1 - share) / (1 - chance).clip(0.01)
        # A target that is large just where the features are has more luck than the usual one.
        luck = np.maximum(chance * steps / max(rank, 1), 1)
        return beyond_chance, share > np.minimum(self.threshold * luck, 0.99)

    def _score(self, degree: int, delays: range, n_batches: int | None = None) -> Array:
        found = np.zeros(delays.stop)
        batches = polynomials.products(degree, delays, len(self.table))
        for batch in itertools.islice(batches, n_batches):
            share, is_sure = self.shares(batch)
            np.add.at(found, batch[is_sure, 0] // len(self.table), share[is_sure].clip(0, 1))
        return found[delays.start :]

    def _with_faint_tail(self, found: Array) -> Array:
        """Add the linear memory that is too thin for the threshold at each delay, but not in sum.

        A long memory is mostly that. It is followed to twice the last delay that counts, and on to
        twice as far again, while the sum stands out of its luck, which grows as a square root.
        """
        begin, end, width = 1, int(np.flatnonzero(found).max(initial=0)) + 1, len(self.table)
        while end > 1 and begin < len(found):
            end = min(2 * end, len(found))
            scored = map(self.shares, polynomials.products(1, range(begin, end), width))
            share, is_sure = map(np.concatenate, zip(*scored, strict=True))
            faint = (share * ~is_sure).reshape(-1, width).sum(axis=1)
            if faint.sum() <= self.threshold * np.sqrt(np.sum(~is_sure)) / 2:
                break
            found[begin:end] += faint.clip(0) * faint.sum() / faint.clip(0).sum()
            begin = end
        return found


def count_targets(degree: int, reach: int, width: int) -> int:
    """Return the number of targets of one degree up to a delay."""
    return math.comb((reach + 1) * width + degree - 1, degree)


def orthonormal_basis(features: Array) -> Array:
    """Return orthonormal columns that span what, in the features, is not constant or rounding."""
    scaled = np.divide(features, sources.magnitudes(features), order="F")
    negligible = np.finfo(float).eps * math.sqrt(len(scaled)) * np.linalg.norm(scaled)
    scaled -= scaled.mean(axis=0)
    left, values, _ = svd(scaled, full_matrices=False, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(left[:, : np.count_nonzero(values > negligible)])
