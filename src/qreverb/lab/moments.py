"""Detector samples reduced in one pass: to sums of products, or to tallies of outcomes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.compiled import kernel, subroutine

STUCK = 16
"""So many equal samples in a row are no noise, if the converter resolves the noise at all."""

_TILE = 256
_MAX_LOOPED_MODES = 16
# One zero can be chance. If more are, a step of so many shots does not miss them.
_MIN_PADDING, _MIN_PADDED = 2, 64


class Sums(NamedTuple):
    """Each step's moments about its ``origin``. ``products`` holds upper triangles, row by row.

    An origin among the samples keeps a large offset from costing digits.
    """

    shots: Array
    origin: Array
    totals: Array
    products: Array


@kernel
def accumulate(samples: NDArray[Any], low: float, high: float, sums: Sums) -> tuple[int, int]:
    """Add a block (steps, shots, modes) to the sums, without the padding that ends a step.

    Returns how many samples are at ``low`` or ``high``, and the flat index of one from which a
    channel is stuck, or -1.
    """
    n_steps, width, n_modes = samples.shape
    tile, n_clipped, stuck = np.zeros((n_modes, _TILE)), 0, -1
    for step in range(n_steps):
        n_shots = _before_missing(samples[step])
        silent = _silent_end(samples[step, :n_shots])
        if silent * n_modes >= _MIN_PADDING and width >= _MIN_PADDED:
            n_shots -= silent
        sums.shots[step] += n_shots
        for begin in range(0, n_shots, _TILE):
            count = min(_TILE, n_shots - begin)
            for mode in range(n_modes):
                channel, row = samples[step, begin : begin + count, mode], tile[mode]
                for shot in range(count):
                    row[shot] = channel[shot]
                first = _find_stuck(row, count)
                if stuck < 0 <= first:
                    stuck = (step * width + begin + first) * n_modes + mode
                total, zero = 0.0, sums.origin[step, mode]
                for shot in range(count):
                    n_clipped += (row[shot] == low) | (row[shot] == high)
                    row[shot] -= zero
                    total += row[shot]
                sums.totals[step, mode] += total
            _add_products(tile, count, sums.products[step])
    return n_clipped, stuck


@kernel
def tally(photons: NDArray[Any], levels: int, tallies: Array, shots: Array, silent: Array) -> int:
    """Add a block (steps, shots, modes) to each step's tallies, without the NaN that ends a step.

    ``silent`` is how many of a step's last shots had no photon. Returns the first step that holds
    something other than counts, or -1.
    """
    n_steps, _, n_modes = photons.shape
    for step in range(n_steps):
        n_shots, sound = _before_missing(photons[step]), True
        for shot in range(n_shots):
            place, kept = 0, True
            for mode in range(n_modes):
                count = photons[step, shot, mode]
                whole = (count >= 0) & (count - np.floor(count) == 0)
                sound &= whole
                kept &= whole & (count < levels)
                place = place * levels + int(count)
            tallies[step, np.uint64(place * kept)] += kept
        if not sound:
            return step
        ending = _silent_end(photons[step, :n_shots])
        silent[step] = ending + silent[step] * (ending == n_shots)
        shots[step] += n_shots
    return -1


@subroutine
def _before_missing(shots: NDArray[Any]) -> int:
    """Return how many shots come before the last ones that are NaN in every mode."""
    for shot in range(len(shots), 0, -1):
        for value in shots[shot - 1]:
            if value == value:
                return shot
    return 0


@subroutine
def _silent_end(shots: NDArray[Any]) -> int:
    """Return how many of the last shots are 0 in every mode."""
    for count in range(len(shots)):
        for value in shots[len(shots) - 1 - count]:
            if value != 0:
                return count
    return len(shots)


@subroutine
def _find_stuck(row: Array, count: int) -> int:
    """Return where a row is stuck, or -1. Only whole stretches are tried, which is nearly free."""
    for first in range(0, count - STUCK + 1, STUCK):
        shot = first + 1
        while shot < first + STUCK and row[shot] == row[first]:
            shot += 1
        if shot == first + STUCK:
            return first
    return -1


@subroutine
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
