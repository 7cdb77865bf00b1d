"""Detector samples reduced in one pass: to sums of products, or to tallies of outcomes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.compiled import kernel

_TILE = 256
_MAX_LOOPED_MODES = 16


@kernel
def accumulate(
    samples: NDArray[Any], origin: Array, low: float, high: float, sums: Array, products: Array
) -> int:
    """Add a block (steps, shots, modes) to each step's moments about its ``origin``.

    ``products`` holds upper triangles, row by row. An origin among the samples keeps a large
    offset from costing digits. Returns how many samples are at ``low`` or ``high``.
    """
    n_steps, n_shots, n_modes = samples.shape
    tile, n_clipped = np.zeros((n_modes, _TILE)), 0
    for step in range(n_steps):
        for begin in range(0, n_shots, _TILE):
            count = min(_TILE, n_shots - begin)
            for mode in range(n_modes):
                channel, row = samples[step, begin : begin + count, mode], tile[mode]
                for shot in range(count):
                    row[shot] = channel[shot]
                total, zero = 0.0, origin[step, mode]
                for shot in range(count):
                    n_clipped += (row[shot] == low) | (row[shot] == high)
                    row[shot] -= zero
                    total += row[shot]
                sums[step, mode] += total
            _add_products(tile, count, products[step])
    return n_clipped


@kernel
def tally(photons: NDArray[Any], levels: int, tallies: Array) -> bool:
    """Add a block (steps, shots, modes) to each step's tallies. Tell whether all are counts."""
    n_steps, n_shots, n_modes = photons.shape
    sound = True
    for step in range(n_steps):
        for shot in range(n_shots):
            place, kept = 0, True
            for mode in range(n_modes):
                count = photons[step, shot, mode]
                whole = (count >= 0) & (count - np.floor(count) == 0)
                sound &= whole
                kept &= whole & (count < levels)
                place = place * levels + int(count)
            tallies[step, np.uint64(place * kept)] += kept
    return sound


@kernel
def _add_products(tile: Array, count: int, triangle: Array) -> None:
    n_modes, place = len(tile), 0
    if n_modes > _MAX_LOOPED_MODES:
        tile[:, count:] = 0
        square = np.dot(tile, tile.T)
        for first in range(n_modes):
            for second in range(first, n_modes):
                triangle[place] += square[first, second]
                place += 1
        return
    for first in range(n_modes):
        for second in range(first, n_modes):
            total = 0.0
            for shot in range(count):
                total += tile[first, shot] * tile[second, shot]
            triangle[place] += total
            place += 1
