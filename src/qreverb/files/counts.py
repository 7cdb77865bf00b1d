"""Photon counts, shot by shot, reduced to the probabilities that simulated oscillators give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb import checks
from qreverb.checks import Array
from qreverb.files.arrays import open_record
from qreverb.files.shots import AXES, blocks, by_step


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
            whole = block.values >= 0
            if block.values.dtype.kind == "f":
                whole &= (block.values == np.floor(block.values)) & np.isfinite(block.values)
            block.require(whole, "a count of photons")
            tallies[block.steps] += _tally(block.values, levels)
    tallies /= n_shots
    return tallies


def _tally(photons: NDArray[Any], levels: int) -> NDArray[np.intp]:
    """Count the outcomes of all steps at once, by numbering them on from step to step."""
    n_steps, n_shots, n_modes = photons.shape
    places = np.arange(n_steps).repeat(n_shots).reshape(n_steps, n_shots)
    kept = np.ones(places.shape, bool)
    for mode in np.moveaxis(photons, -1, 0):
        kept &= mode < levels
        places *= levels
        np.add(places, mode, out=places, where=kept, casting="unsafe")
    return np.bincount(places[kept], minlength=n_steps * levels**n_modes).reshape(n_steps, -1)
