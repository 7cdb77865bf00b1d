"""The edges of a Fock space in the fixed frame: how full they may be, and how it then grows.

A truncated model differs from the true one only through the states on the edge of its space.
"""

import functools

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.quantum import fock
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers.lindblad import Lindblad

# Where damping is strong, a probability errs by about the edge's population, and a moment by some
# times more. Where it is weak, the amplitude lost there lives to interfere, and that is the root of
# a population. So the limit falls with the square of the "swings": the cutoff, times the rate at
# which photons are pushed, over the rate at which they leave. ``benchmarks.cutoff`` tests the rule.
PROBABILITY_LIMIT, _MOMENT_LIMIT, _LEAST_LIMIT = 5e-8, 1e-8, 1e-14
_HARMLESS_SWINGS = 40
# Each decade of excess on an edge adds (base + cutoff) / stride levels. That is fewer than the tail
# of a Poisson law needs, since too large a space costs more than one more attempt.
_STRIDE_BASE, _STRIDE = 12, 40


def of(modes: Modes, space: FockSpace) -> Array:
    """Tell for each cutoff which states can be pushed past it. Squeezing adds two photons."""
    alone = (1 + bool(row[mode]) for mode, row in enumerate(modes.squeezing))
    return space.edges((*alone, 1 + modes.has_squeezing))


@functools.lru_cache(maxsize=32)
def watching(modes: Modes, detector: Detector | Ports, cutoffs: Cutoffs, width: int) -> Lindblad:
    """Return the equation on a space, which watches the population of each edge."""
    terms = modes.terms(space := fock.space(cutoffs)).for_width(width)
    seen = detector.readout(terms.jumps) if isinstance(detector, Ports) else space.readout(detector)
    readout = sparse.vstack([fock.diagonal_readout(of(modes, space)), seen])
    return Lindblad(terms, readout, len(cutoffs), averaged=isinstance(detector, Ports))


def limits(modes: Modes, detector: Detector | Ports, cutoffs: Cutoffs, inputs: Array) -> Array:
    """Return the population that an edge may hold, for each input."""
    forces, steady, decay = _rates(modes)
    pushes = np.abs(inputs * forces).max(axis=1) + steady
    swings = np.minimum(cutoffs[-1] * pushes / decay / _HARMLESS_SWINGS, 1e100)
    most = PROBABILITY_LIMIT if detector.measure == "probabilities" else _MOMENT_LIMIT
    return np.maximum(most / (1 + swings**2), _LEAST_LIMIT)


def grown(cutoffs: Cutoffs, excess: Array) -> Cutoffs:
    """Take long strides while an edge is far too full, and single levels near the end."""
    strides = np.log10(np.maximum(excess, 1)) * np.add(cutoffs, _STRIDE_BASE) / _STRIDE
    return tuple(map(int, cutoffs + np.maximum(strides.round(), excess > 1)))


@functools.lru_cache(maxsize=32)
def _rates(modes: Modes) -> tuple[Array, float, float]:
    """Return the drives' rates, that of the other terms that move photons, and the least decay."""
    steady = G * np.abs(modes.coupling).max() + np.abs(modes.squeezing).max()
    return np.abs(modes.forces()), steady, max(modes.slowest_decay(), 1e-100)


G = 0
