"""A measurement and its patterns, in the frame where its noise is white.

A ``stack`` holds the matrices side by side, with the measurement last: ``stack[:, j]`` is X_j.
"""

import math

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import subroutine
from qreverb.smoothing.elimination import copy

# Variances are relative to the training record's. No step is trusted as if they were smaller.
_LEAST_VARIANCE = 1e-3


@subroutine
def place(matrix: Array, stack: Array, index: int) -> None:
    """Put a matrix into the stack."""
    for i in range(len(matrix)):
        copy(matrix[i], stack[i, index])


@subroutine
def standardize(stack: Array, level: Array, n_past: int, scratch: Array, white: Array) -> None:
    """Write the new elements of each U X Uᵀ as a column, scaled to a shot's noise of 1."""
    size, count, _ = stack.shape
    n_new, root = size - n_past, _inverse_root(level)
    half, whole = scratch[0], scratch[1]
    np.dot(root[n_past:], stack.reshape(size, count * size), half.reshape(n_new, count * size))
    np.dot(root, half.reshape(n_new * count, size).T, whole.reshape(size, n_new * count))
    turned, row = whole.reshape(size, n_new, count), 0
    for i in range(size):
        for j in range(max(i - n_past, 0), n_new):
            scale = math.sqrt(0.5) if i == n_past + j else 1.0
            for k in range(count):
                white[row, k] = scale * turned[i, j, k]
            row += 1


@subroutine
def refit(stack: Array, solved: Array, count: int, level: Array) -> None:
    """Take what the unknowns leave unexplained out of the last ``count`` rows of ``level``."""
    size, last = len(level), stack.shape[1] - 1
    for i in range(size - count, size):
        row = level[i, size - count :]
        for k in range(last + 1):
            value, pattern = solved[k, last] if k < last else -1.0, stack[i, k, size - count :]
            for j in range(count):
                row[j] += value * pattern[j]


@subroutine
def _inverse_root(level: Array) -> Array:
    """Return U, after raising an estimate of Σ as far as it takes to be safely positive."""
    size, lift = len(level), 0.0
    work, root = np.empty((size, size)), np.empty((size, size))
    while True:
        for i in range(size):
            for j in range(size):
                work[i, j], root[i, j] = level[i, j] + lift * (i == j), i == j
        if _eliminate(work, root) or lift == math.inf:
            return root
        lift = max(4 * lift, 64 * _LEAST_VARIANCE)


@subroutine
def _eliminate(work: Array, root: Array) -> bool:
    """Do to ``root`` the row operations that turn ``work`` into its upper Cholesky root."""
    size = len(work)
    for k in range(size):
        if not work[k, k] > _LEAST_VARIANCE:
            return False
        scale, above, done = 1 / math.sqrt(work[k, k]), work[k], root[k]
        for j in range(size):
            above[j] *= scale
            done[j] *= scale
        for i in range(k + 1, size):
            factor, row, other = above[i], work[i], root[i]
            for j in range(size):
                row[j] -= factor * above[j]
                other[j] -= factor * done[j]
    return True
