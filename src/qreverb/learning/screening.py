"""Choosing ridge strengths from the normal equations, where their rounding does not matter.

This is a second way to what ``regression`` does, kept because a fit of 300 to 1,000 features takes
several times as long without it. It cannot see directions below the rounding of the Gram
matrix, so it declines if there are any, unless the fit is next to perfect without them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from qreverb.core import Array
from qreverb.learning.regression import Summary

_MIN_FEATURES, _MAX_TARGETS = 200, 32  # With fewer features or more targets, it saves little.
_MIN_EARLY_SHARE = 1e-3  # of the variance. With less, the strengths tried would have no scale.
_CANDIDATES = np.logspace(-15, 0.5, 32)  # over the Gram matrix's trace
_GOOD_ENOUGH = 1e-8  # a held-out NMSE that is not worth lowering


def screen(
    features: Array, targets: Array, late: NDArray[np.bool_]
) -> tuple[Summary, Array] | None:
    """Return the summary of all rows and the strengths that best fit the ``late`` ones, or None."""
    size, n_targets = features.shape[1], targets.shape[1]
    if size < _MIN_FEATURES or n_targets > _MAX_TARGETS or late.all() or not late.any():
        return None
    rows, held_out = (np.hstack([features[part], targets[part]]) for part in (~late, late))
    means = rows.mean(axis=0)
    rows -= means
    held_out -= means
    gram, whole = rows.T @ rows, held_out.T @ held_out
    spreads = whole.diagonal()[size:].copy()
    whole += gram
    if (
        not (total := gram.diagonal()[:size].sum())
        > _MIN_EARLY_SHARE * whole.diagonal()[:size].sum()
    ):
        return None
    candidates = _CANDIDATES * total
    weights, sees_all = _ridge_path(gram[:size, :size], gram[:size, size:], candidates)
    estimates = (held_out[:, :size] @ weights).reshape(len(held_out), len(candidates), n_targets)
    errors = np.square(estimates - held_out[:, None, size:]).sum(axis=0)
    best = errors.argmin(axis=0)
    if not (sees_all or (errors.min(axis=0) <= _GOOD_ENOUGH * spreads).all()):
        return None

    shift = held_out.sum(axis=0) / len(late)
    whole -= np.outer(shift, len(late) * shift)
    rounding = np.append(np.full(size, candidates[0] / 2), 1e-12 * whole.diagonal()[size:])
    whole[np.diag_indices_from(whole)] += rounding
    triangle, failed = lapack.dpotrf(whole.T, overwrite_a=True)
    return None if failed else (Summary(means + shift, triangle, len(late)), candidates[best])


def _ridge_path(gram: Array, right: Array, strengths: Array) -> tuple[Array, bool]:
    """Return (gram + strength I)⁻¹ right for each strength, side by side, by tridiagonalizing.

    Also tell whether every eigenvalue is well above the first strength.
    """
    packed, diagonal, beside, factors, _ = lapack.dsytrd(gram, lower=True, lwork=64 * len(gram))

    def rotated(columns: Array, transposed: str) -> Array:
        room = 64 * (columns.shape[1] + 65)
        rest = lapack.dormqr("L", transposed, packed[1:, :-1], factors, columns[1:], room)[0]
        return np.vstack([columns[:1], rest])

    right = rotated(right, "T")
    solved = [lapack.dgtsv(beside, diagonal + each, beside, right)[3] for each in strengths]
    is_indefinite = lapack.dpttrf(diagonal - 10 * strengths[0], beside)[2]
    return rotated(np.hstack(solved), "N"), not is_indefinite
