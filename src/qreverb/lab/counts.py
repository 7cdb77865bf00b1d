"""Photon counts, shot by shot, reduced to the probabilities that simulated oscillators give."""

from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.files.arrays import open_record
from qreverb.lab import moments
from qreverb.lab.shots import AXES, by_step, for_kernel

_UNTHINKABLE = 50  # the logarithm of the odds against a silence
_MIN_SHOTS = 30  # before it. Fewer say too little about how often photons come.


def photon_probabilities(
    record: Any, levels: int, *, axes: str = AXES, shots: int | None = None
) -> Array:
    """Return each step's share of shots with n_1, n_2, ... photons, as the oscillators give it.

    Args:
        record: The photons counted in each mode, laid out as for ``homodyne_covariances``.
        levels: How many photon numbers of each mode are kept, from 0 on.
        axes: The order of the record's axes. A single mode needs only steps and shots.
        shots: The shots in a step, for a record with a row a shot and one step after another.

    Returns:
        Shape (steps, levels ** modes), last mode fastest. Shots with more photons count in the
        total, so a row may sum to less than 1.

    >>> qr.files.photon_probabilities([[[0, 0], [0, 1], [0, 1], [5, 0]]], levels=2)
    array([[0.25, 0.5 , 0.  , 0.  ]])
    """
    levels = checks.integer("levels", levels, 1)
    with open_record(record) as opened:
        counts = by_step(opened, axes, shots)
        n_outcomes = levels**counts.n_modes
        hint = "Lower levels, or check the order of the axes"
        checks.memory("the probabilities", min(2 * counts.n_steps * n_outcomes, 1e300), hint)
        tallies = np.zeros((counts.n_steps, n_outcomes))
        totals, silent = np.zeros((2, counts.n_steps))
        for block in counts.blocks(0):
            if block.values.dtype.kind == "c":
                raise InputError(f"{block.source} holds complex numbers, and no counts of photons")
            sums = tallies[block.steps], totals[block.steps], silent[block.steps]
            if (step := moments.tally(for_kernel(block.values), levels, *sums)) >= 0:
                values = block.values[step]
                whole = (values >= 0) & (values == np.floor(values)) & np.isfinite(values)
                shot, mode = map(int, np.unravel_index(whole.argmin(), whole.shape))
                place = block.place(step, shot, mode)
                raise InputError(f"{place}: {values[shot, mode]} is not a count of photons")
    if not totals.all():
        raise InputError(f"{counts.source}, step {totals.argmin()} (from 0) has no shots")
    # A step is padded with zeros if its earlier shots make so long a silence unthinkable.
    dark_share = (tallies[:, 0] - silent + 1) / (totals - silent + 1)
    padding = np.where(silent * np.log(dark_share) < -_UNTHINKABLE, silent, 0)
    padding *= totals - silent >= _MIN_SHOTS
    tallies[:, 0] -= padding
    tallies /= (totals - padding)[:, None]
    return tallies
