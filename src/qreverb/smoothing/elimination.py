"""Gauss-Jordan elimination on the small matrices of the smoother's kernels."""

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import subroutine


@subroutine
def sweep(matrix: Array, begin: int, end: int) -> float:
    """Eliminate unknowns in place, and return the least pivot.

    [[A, B], [Bᵀ, C]] becomes [[A⁻¹, A⁻¹ B], [-Bᵀ A⁻¹, C - Bᵀ A⁻¹ B]].
    """
    least = np.inf
    row = np.empty(matrix.shape[1])
    for k in range(begin, end):
        least = matrix[k, k] if not matrix[k, k] >= least else least
        inverse = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(len(row)):
            row[j] = matrix[k, j] * inverse
        for i in range(len(matrix)):
            factor = matrix[i, k]
            for j in range(len(row)):
                matrix[i, j] -= factor * row[j]
            matrix[i, k] = -factor * inverse
        for j in range(len(row)):
            matrix[k, j] = row[j]
    return least


@subroutine
def copy_corner(work: Array, corner: Array) -> None:
    """Copy the last unknowns, which are not yet eliminated. Rounding must not skew them."""
    first = len(work) - len(corner)
    for i in range(len(corner)):
        for j in range(i + 1):
            corner[i, j] = corner[j, i] = (
                work[first + i, first + j] + work[first + j, first + i]
            ) / 2


@subroutine
def copy(source: Array, target: Array) -> None:
    """Copy a flat array. A loop compiles much faster than an assignment to a slice."""
    for i in range(len(source)):
        target[i] = source[i]


@subroutine
def diffuse(information: Array, index: int, variance: float) -> None:
    """Let one unknown take a random step of this variance."""
    column = np.empty(len(information))
    copy(information[index], column)
    share = variance / (1 + variance * column[index])
    for i in range(len(column)):
        factor = share * column[i]
        for j in range(len(column)):
            information[i, j] -= factor * column[j]
