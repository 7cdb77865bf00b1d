"""A measurement and its patterns, in the frame where its noise is white."""

import math
from typing import NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import uncounted
from qreverb.smoothing.elimination import BAND, dot, eliminate, multiply, padded

# Variances are relative to the training record's. No step is trusted as if they were smaller.
_LEAST_VARIANCE = 1e-3


class Frame(NamedTuple):
    """The work arrays. Where one has a place for each unknown, the measurement Y comes last.

    Attributes:
        stack: ``stack[..., j]`` is X_j.
        stack_rows: The same memory, with its last two axes as one.
        level: Σ, in its lower triangle.
        eliminated: Σ on its way to U.
        root: Uᵀ.
        half: The new rows of each U X.
        half_rows: The same memory, with its last two axes as one.
        white: A column has the new elements of a U X Uᵀ, scaled to a shot's noise of 1. They are
            those of the lower triangle, row by row.
    """

    stack: Array
    stack_rows: Array
    level: Array
    eliminated: Array
    root: Array
    half: Array
    half_rows: Array
    white: Array

    @classmethod
    def of(cls, patterns: Array, n_past: int) -> "Frame":
        count, size, _ = patterns.shape
        stack, half = padded(size, size, count + 1), padded(size - n_past + BAND, size, count + 1)
        stack[..., :count] = patterns.transpose(1, 2, 0)
        white = padded((size - n_past) * (size + n_past + 1) // 2 + BAND, count + 1)
        level, eliminated, root = padded(size, size), padded(size, size), padded(size, size + BAND)
        flat = stack.reshape(size, -1), half.reshape(len(half), -1)
        return cls(stack, flat[0], level, eliminated, root, half, flat[1], white)


@uncounted
def place(measured: Array, level: Array, frame: Frame, last: int) -> None:
    """Put a step's Y and Σ into the frame."""
    for i in range(len(level)):
        for j in range(len(level)):
            frame.stack[i, j, last], frame.level[i, j] = measured[i, j], level[i, j]


@uncounted
def refit(frame: Frame, solution: Array, n_border: int) -> None:
    """Take what the ``solution`` leaves unexplained out of Σ, but for its border."""
    size = len(frame.level)
    for i in range(n_border, size):
        for j in range(n_border, i + 1):
            frame.level[i, j] -= dot(frame.stack_rows, i * size + j, solution)


@uncounted
def find_root(level: Array, work: Array, root: Array) -> None:
    """Write Uᵀ, after raising an estimate of Σ as far as it takes to be safely positive."""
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
            root[j, k] = work[k, j] * deviation
        k += 1


@uncounted
def standardize(frame: Frame, n_past: int) -> None:
    """Fill ``white``. What a band has too many rows for, the next one overwrites."""
    root, white, size, row = frame.root, frame.white, len(frame.root), 0
    for i in range(n_past, size, BAND):
        multiply(root, i, frame.stack_rows, min(i + BAND, size), frame.half_rows, i - n_past)
    for i in range(n_past, size):
        for j in range(0, i + 1, BAND):
            multiply(root, j, frame.half[i - n_past], min(j + BAND, i + 1), white, row + j)
        row += i + 1
        for k in range(white.shape[1]):
            white[row - 1, k] *= math.sqrt(0.5)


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
