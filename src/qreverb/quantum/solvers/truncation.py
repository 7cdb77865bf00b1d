"""Nonlinear modes in a Fock space that is fixed, or grows with the photons.

A truncated model differs from the true one only through the states on the edge of its space. So
their population is watched throughout each hold. When it passes ``EDGE_LIMIT``, the hold is taken
back and run again in a larger space. The decision rests on the state and one input alone, so
chunks equal a whole run.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.quantum import fock
from qreverb.quantum.fock import Cutoffs, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import coherent, lindblad
from qreverb.quantum.solvers.bands import Complex

EDGE_LIMIT = 1e-10
FIRST_CUTOFF = 3


class Detector(NamedTuple):
    """What is read from the modes."""

    measure: str
    levels: int
    efficiency: tuple[float, ...]


class Trajectory(NamedTuple):
    """The values read, shape (T, samples, n_values), and where the run ended."""

    values: Array
    density: Complex
    cutoffs: Cutoffs
    edge: float
    """The largest population that an edge of the last space held."""


def evolve(
    modes: Modes,
    detector: Detector,
    density: Complex,
    cutoffs: Cutoffs,
    inputs: Array,
    hold: float,
    samples: int,
    grow: bool,
) -> Trajectory:
    """Run from a density matrix on the space with ``cutoffs``."""
    hint = ""
    if grow and len(inputs):
        hint = _check_expected_size(modes, inputs, hold)
    parts = []
    while True:
        prepared = _prepare(modes, detector, cutoffs, inputs.shape[1])
        limit = EDGE_LIMIT if grow else math.inf
        values, edges, density = prepared.evolve(density, inputs, hold, samples, limit)
        parts.append(values)
        inputs = inputs[len(values) :]
        if not len(inputs):
            return Trajectory(np.concatenate(parts), density, cutoffs, edges.max())
        larger = tuple(map(_grown, cutoffs, edges))
        check_size(larger, hint)
        density, cutoffs = space(larger).embed(density, space(cutoffs)), larger


def check_size(cutoffs: Cutoffs, hint: str) -> None:
    """Refuse a space whose density matrices would not fit in memory."""
    size = fock.dimension(cutoffs) if max(cutoffs[:-1]) < 10**4 else max(cutoffs[:-1])
    lindblad.check_dimension(size, hint)


def estimate_error(edge: float) -> float:
    """Estimate the error of a probability from the peak population of an edge."""
    return min(1.0, edge)


def size_hint(photons: Array) -> str:
    """Say how many photons are expected, and what usually causes too many."""
    return f"The modes would hold about {photons.sum():.3g} photons. {lindblad.UNITS_HINT}"


def expected_photons(modes: Modes, inputs: Array, hold: float) -> Array:
    """Estimate the peak number of coherent photons in each mode, rather too low than too high."""
    photons = _linear_peak(modes, inputs, hold)
    if any(modes.kerr) and photons.sum() > 1:
        # A Kerr mode stops filling once it has detuned itself: (K n)² n = f².
        kerr, force = np.array(modes.kerr), np.linalg.norm(modes.forces()) * np.abs(inputs).max()
        filled = np.divide(force, abs(kerr), out=np.full(len(kerr), np.inf), where=kerr != 0)
        photons = np.minimum(photons, filled ** (2 / 3))
        if not kerr.all():
            shifted = modes._replace(frequencies=tuple(modes.frequencies + kerr * photons))
            photons = np.minimum(photons, _linear_peak(shifted, inputs, hold))
    return photons


space = functools.lru_cache(maxsize=32)(FockSpace)


@functools.lru_cache(maxsize=32)
def _prepare(
    modes: Modes, detector: Detector, cutoffs: Cutoffs, n_channels: int
) -> lindblad.Lindblad:
    basis = space(cutoffs)
    features = basis.readout(detector.measure, detector.levels, np.array(detector.efficiency))
    operators = modes.hamiltonian(basis), modes.drives(basis, n_channels), modes.jumps(basis)
    return lindblad.Lindblad(*operators, sparse.vstack([basis.edges(), features]), len(cutoffs))


def _grown(cutoff: int, edge: float) -> int:
    """Take long strides while the edge is far too full, and single levels near the end."""
    if edge <= EDGE_LIMIT:
        return cutoff
    return cutoff + max(1, round(math.log10(edge / EDGE_LIMIT) * (12 + cutoff) / 40))


def _check_expected_size(modes: Modes, inputs: Array, hold: float) -> str:
    """Refuse now what would outgrow the memory later. Return the hint to give if it still does."""
    photons = expected_photons(modes, inputs, hold)
    warm = np.array(modes.thermal) * -np.expm1(-np.array(modes.decay) * hold * len(inputs))
    hint = size_hint(photons + warm)
    with np.errstate(divide="ignore"):
        thermal_levels = math.log(EDGE_LIMIT) / -np.log1p(1 / np.append(warm, warm.max()))
    levels = coherent.levels_needed(np.append(photons, photons.sum()), EDGE_LIMIT)
    check_size(tuple(map(int, np.maximum(levels, np.minimum(thermal_levels, 1e9)))), hint)
    return hint


def _linear_peak(modes: Modes, inputs: Array, hold: float) -> Array:
    rest = np.zeros(len(modes.frequencies), complex)
    amplitudes = coherent.evolve(modes, rest, inputs, hold, 3)
    return (
        np.minimum(np.nan_to_num(np.abs(amplitudes).max(axis=0, initial=0), nan=np.inf), 1e150) ** 2
    )
