"""How well a fit fixes its unknowns, and which of them it cannot tell apart."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from qreverb.calibration import drift
from qreverb.calibration.problem import Goodness, Problem
from qreverb.core import Array

_NO_DIFFERENCE = 2e-4  # The slopes are good to this share.
# Effects that differ by less than the first share are confounded, if the record then leaves the
# unknowns open by more than the second share of their size.
_ALIKE, _OPEN = 0.05, 0.25
_INVOLVED = 0.02  # An unknown's least part in such a combination.


class Precision(NamedTuple):
    """How well each unknown is known.

    Attributes:
        deviations: Its standard error.
        correlation: With the others.
        confounded: The groups that cannot be told apart.
    """

    deviations: Array
    correlation: Array
    confounded: list[list[int]]


def of(problem: Problem, vector: Array, goodness: Goodness) -> Precision:
    """Return that of a fit, widened for the noise and the drift that its residuals show."""
    jacobian, rows = problem.jacobian(vector, central=True), problem.rows(vector)
    excess = np.fmax(goodness.chi_squared, 1)
    scatter = excess * problem.weights.scatter(jacobian, rows.ravel())

    effects = np.linalg.norm(jacobian, axis=0)
    effects = np.where(effects > 0, effects, np.inf)
    squares, directions = np.linalg.eigh((jacobian / effects).T @ (jacobian / effects))
    is_seen, moves = squares > _NO_DIFFERENCE**2, directions / effects[:, None]
    is_free = np.linalg.norm(directions[:, ~is_seen], axis=1) > _INVOLVED
    inverse = moves[:, is_seen] / squares[is_seen] @ moves[:, is_seen].T

    # All features together show a drift of each more surely, and an unknown's own a common one.
    slow = drift.own_waves(jacobian, jacobian @ inverse, rows, problem.weights)
    factors = drift.widening(np.fmax(slow, goodness.drift) / excess)
    covariance = inverse @ scatter @ inverse
    deviations = np.sqrt(covariance.diagonal().clip(0))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = covariance / np.outer(deviations, deviations)
        along = np.sqrt(np.einsum("ij,ik,kj->j", moves, scatter, moves)) / squares
        is_open = along * np.abs(moves).max(axis=0) > _OPEN
    correlation[is_free] = correlation[:, is_free] = np.nan

    # The change of all unknowns that takes each one two errors away, and fits best.
    ends = 2 * covariance / np.where(is_free | (deviations == 0), np.inf, deviations)[:, None]
    factors *= problem.flattening(vector, jacobian, factors[:, None] * ends)
    weak = directions[:, ~is_seen | ((squares < _ALIKE**2) & is_open)]
    return Precision(np.where(is_free, np.inf, factors * deviations), correlation, _groups(weak))


def _groups(directions: Array) -> list[list[int]]:
    """Return the groups of unknowns that these directions tie together."""
    is_tied = np.abs(directions @ directions.T) > _INVOLVED
    labels = csgraph.connected_components(is_tied)[1]
    return [np.flatnonzero(labels == each).tolist() for each in np.unique(labels[is_tied.any(1)])]
