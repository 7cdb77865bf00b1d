"""Photon counts, shot by shot, reduced to the probabilities that simulated oscillators give."""

from typing import Any

import numpy as np

from qreverb.core import Array, checks
from qreverb.files.arrays import open_record
from qreverb.lab import moments
from qreverb.lab.shots import AXES, blocks, by_step, for_kernel


def photon_probabilities(
    record: Any, levels: int, *, axes: str = AXES, shots: int | None = None
) -> Array:
    """Return each step's share of shots with n_1, n_2, ... photons, as the oscillators give it.

    The result has shape (steps, levels ** modes), for every n_j < ``levels``, last mode fastest.
    Shots with more photons count in the total, so a row may sum to less than 1. ``record`` holds
    the photons counted in each mode, and is laid out as for ``homodyne_covariances``.

    >>> photon_probabilities([[[0, 0], [0, 1], [0, 1], [5, 0]]], levels=2)
    array([[0.25, 0.5 , 0.  , 0.  ]])
    """
    levels = checks.integer("levels", levels, 1)
    with open_record(record) as opened:
        counts = by_step(opened, axes, shots)
        n_steps, n_shots, n_modes = counts.shape
        n_outcomes = levels**n_modes
        hint = "Lower levels, or check the order of the axes"
        checks.memory("the probabilities", min(2 * n_steps * n_outcomes, 1e300), hint)
        tallies = np.zeros((n_steps, n_outcomes))
        for block in blocks(counts):
            values = block.values
            if not moments.tally(for_kernel(values), levels, tallies[block.steps]):
                whole = (values >= 0) & (values == np.floor(values)) & np.isfinite(values)
                block.require(whole, "a count of photons")
    tallies /= n_shots
    return tallies
