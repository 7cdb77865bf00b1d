"""Gauss-Jordan elimination for the small matrices of the smoother's kernels.

A row is a whole number of lanes, so no loop has a remainder. Nothing checks bounds: matrices must
come from ``padded``.
"""

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import subroutine, uncounted
from qreverb.core.tiles import (
    WIDTH,
    in_lanes,
    load_lanes,
    pointer,
    store_lanes,
    sum_lanes,
)


@subroutine
def padded(rows: int, columns: int) -> Array:
    """Return zeros, with enough more columns for rows of whole vectors."""
    return np.zeros((rows, (columns + WIDTH - 1) // WIDTH * WIDTH))


@uncounted
def dot(rows: Array, index: int, vector: Array) -> float:
    """Return the product of one of the rows and a vector."""
    total, start = in_lanes(0.0), index * len(vector)
    for at in range(0, len(vector), WIDTH):
        total = total + load_lanes(pointer(rows), start + at) * load_lanes(pointer(vector), at)
    return sum_lanes(total)


@uncounted
def eliminate(matrix: Array, k: int, begin: int, end: int) -> None:
    """Eliminate unknown ``k`` from these rows, in place.

    Done to all rows for each unknown of A, that turns [[A, B], [Bᵀ, C]] into
    [[A⁻¹, A⁻¹ B], [-Bᵀ A⁻¹, C - Bᵀ A⁻¹ B]].
    """
    data, width = pointer(matrix), matrix.shape[1]
    pivot = k * width
    inverse = 1 / data[pivot + k]
    for at in range(pivot, pivot + width, WIDTH):
        store_lanes(data, at, load_lanes(data, at) * in_lanes(inverse))
    for i in range(begin, end):
        if i != k:
            row, factor = i * width, data[i * width + k]
            for at in range(0, width, WIDTH):
                change = in_lanes(factor) * load_lanes(data, pivot + at)
                store_lanes(data, row + at, load_lanes(data, row + at) - change)
            data[row + k] = -factor * inverse
    data[pivot + k] = inverse


@uncounted
def diffuse(information: Array, index: int, variance: float) -> None:
    """Let one unknown take a random step of this variance."""
    data, (size, width) = pointer(information), information.shape
    share = variance / (1 + variance * information[index, index])
    for turn in range(size):
        i = index - 1 - turn + size * (turn >= index)  # The others need its own row unchanged.
        factor = in_lanes(share * data[index * width + i])
        for at in range(0, width, WIDTH):
            change = factor * load_lanes(data, index * width + at)
            store_lanes(data, i * width + at, load_lanes(data, i * width + at) - change)
