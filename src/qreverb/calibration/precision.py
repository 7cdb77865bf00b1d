"""How well a fit fixes its unknowns, and which of them it cannot tell apart."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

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
        ends: The change of all unknowns that takes it two of those away, and fits best.
        correlation: With the others.
        confounded: The groups that cannot be told apart.
    """

    deviations: Array
    ends: Array
    correlation: Array
    confounded: list[list[int]]


def of(jacobian: Array, scatter: Array) -> Precision:
    """Return that of a fit whose Jᵀ r has the covariance ``scatter``."""
    effects = np.linalg.norm(jacobian, axis=0)
    effects = np.where(effects > 0, effects, np.inf)
    squares, directions = np.linalg.eigh((jacobian / effects).T @ (jacobian / effects))
    is_seen = squares > _NO_DIFFERENCE**2
    moves = directions / effects[:, None]
    inverse = moves[:, is_seen] / squares[is_seen] @ moves[:, is_seen].T
    covariance = inverse @ scatter @ inverse
    deviations = np.sqrt(covariance.diagonal().clip(0))
    is_free = np.linalg.norm(directions[:, ~is_seen], axis=1) > _INVOLVED
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = covariance / np.outer(deviations, deviations)
        along = np.sqrt(np.einsum("ij,ik,kj->j", moves, scatter, moves)) / squares
        is_open = along * np.abs(moves).max(axis=0) > _OPEN
    correlation[is_free] = correlation[:, is_free] = np.nan
    weak = directions[:, ~is_seen | ((squares < _ALIKE**2) & is_open)]
    is_tied = np.abs(weak @ weak.T) > _INVOLVED
    labels = csgraph.connected_components(is_tied)[1]
    groups = [np.flatnonzero(labels == each).tolist() for each in np.unique(labels[is_tied.any(1)])]
    ends = 2 * covariance / np.where(is_free | (deviations == 0), np.inf, deviations)[:, None]
    return Precision(np.where(is_free, np.inf, deviations), ends, correlation, groups)
