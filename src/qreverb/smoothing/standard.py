"""A measurement and its patterns, in the frame where its noise is white."""

import math
from typing import NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import subroutine, uncounted
from qreverb.core.products import ROWS, multiply
from qreverb.smoothing.elimination import dot, eliminate, padded

# Variances are relative to the training record's. No step is trusted as if they were smaller.
_LEAST_VARIANCE = 1e-3


class Frame(NamedTuple):
    """The work arrays. Three have a column for each unknown, and a last one for Y.

    Attributes:
        stack: A column has the elements of an X_j, row by row.
        level: Σ, in its lower triangle.
        eliminated: Σ on its way to U.
        root: U.
        half: A column has the new rows of a U X.
        white: A column has the new elements of the lower triangle of a U X Uᵀ, row by row. They
            are scaled to a shot's noise of 1.
    """

    stack: Array
    level: Array
    eliminated: Array
    root: Array
    half: Array
    white: Array


@subroutine
def new_frame(patterns: Array, n_past: int, n_features: int) -> Frame:
    """Return a frame that holds these patterns."""
    count, size, _ = patterns.shape
    stack = padded(size * size, count + 1)
    for i in range(size * size):
        row, column = i // size, i % size
        for j in range(count):
            stack[i, j] = patterns[j, row, column]
    half = padded((size - n_past) * size, count + 1)
    white, root = padded(n_features, count + 1), padded(size, size)
    return Frame(stack, padded(size, size), padded(size, size), root, half, white)


@uncounted
def place(measured: Array, level: Array, n_border: int, frame: Frame, last: int) -> None:
    """Put a step's Y and Σ into the frame. See ``Layout.levels`` for the border."""
    size, index = len(frame.level), 0
    frame.level[0, 0] = 1.0
    for i in range(size):
        for j in range(max(i, n_border), size):
            frame.stack[i * size + j, last] = frame.stack[j * size + i, last] = measured[index]
            frame.level[j, i] = 0.0 if i < n_border else level[index]
            index += 1


@uncounted
def refit(frame: Frame, solution: Array, n_border: int) -> None:
    """Take what the ``solution`` leaves unexplained out of Σ, but for its border."""
    size = len(frame.level)
    for i in range(n_border, size):
        for j in range(n_border, i + 1):
            frame.level[i, j] -= dot(frame.stack, i * size + j, solution)


@uncounted
def find_root(level: Array, work: Array, root: Array) -> None:
    """Write U, after raising an estimate of Σ as far as it takes to be safely positive."""
    size, lift, k = len(level), 0.0, 0
    while k < size:
        if k == 0:
            for i in range(size):
                for j in range(i + 1):
                    work[i, j] = work[j, i] = level[i, j]
                work[i, i] += lift
        if not work[k, k] > _LEAST_VARIANCE and lift < math.inf:
            lift, k = 4 * lift if lift else 64 * _LEAST_VARIANCE, 0
            continue
        deviation = math.sqrt(work[k, k])
        eliminate(work, k, k, size)
        for j in range(k + 1):
            root[k, j] = work[k, j] * deviation
        k += 1


@uncounted
def standardize(frame: Frame, n_past: int, evidence: Array) -> None:
    """Fill ``white``, and write the products of its columns as the ``evidence``.

    U is lower triangular, so a few of its rows at a time need only the first rows of their factor.
    """
    stack, _, _, root, half, white = frame
    size, width, row = len(root), white.shape[1], 0
    rows, halves = stack.reshape(size, -1), half.reshape(size - n_past, -1)
    for i in range(n_past, size, ROWS):
        multiply(root[i:], rows[: i + ROWS], halves[i - n_past : i - n_past + ROWS])
    for i in range(n_past, size):
        own = half[(i - n_past) * size :]
        for j in range(0, i + 1, ROWS):
            end = min(j + ROWS, i + 1)
            multiply(root[j:], own[:end], white[row + j : row + end])
        row += i + 1
        for k in range(width):
            white[row - 1, k] *= math.sqrt(0.5)
    multiply(white.T, white[:row], evidence)


@uncounted
def write_residuals(
    frame: Frame, solution: Array, n_past: int, scale: float, residuals: Array
) -> None:
    """Write Y - Σ x_j X_j in units of its noise, column by column."""
    size, index = len(frame.root), 0
    for j in range(size):
        for i in range(max(j, n_past), size):
            row = (i - n_past) * (i + n_past + 1) // 2 + j
            residuals[index] = scale * dot(frame.white, row, solution)
            index += 1
