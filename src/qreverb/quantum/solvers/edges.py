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
# a population. So the limit falls with the cutoff and the "swings": the rate at which photons are
# pushed, over the rate at which they leave. The numbers are empirical: see ``benchmarks.cutoff``.
PROBABILITY_LIMIT, _MOMENT_LIMIT, _LEAST_LIMIT = 5e-8, 1e-8, 1e-14
_HARMLESS_CUTOFF, _HARMLESS_SWINGS = 7.5, 4.0
# Below this cutoff, what is lost lies so near the rest of the state that they interfere anyhow.
_FAR_CUTOFF, _NEARNESS_POWER = 14, 5
_HEADROOM = 5  # With it, inputs of any scale are as accurate as those up to 1.
# Each decade of excess on an edge adds (base + cutoff) / stride levels. That is fewer than the tail
# of a Poisson law needs, since too large a space costs more than one more attempt.
_STRIDE_BASE, _STRIDE = 12, 28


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


def pushes(modes: Modes, inputs: Array, strongest: float) -> Array:
    """Return for each input the strongest drive to expect. ``strongest`` is that before the first.

    What is lost under a weak input comes to light under the next strong one. A model's inputs reach
    1 and no more. Larger ones have no known bound, so some times the largest so far are expected.
    """
    sizes = np.maximum(np.abs(inputs), 1)
    own = (sizes * np.minimum(sizes, _HEADROOM) * np.abs(modes.forces())).max(axis=1)
    return np.maximum(np.maximum.accumulate(own), strongest)


def limits(modes: Modes, detector: Detector | Ports, cutoffs: Cutoffs, drives: Array) -> Array:
    """Return the population that an edge may hold, under each of the ``pushes``."""
    (squeezing, decay), total = _rates(modes), cutoffs[-1]
    swings = np.minimum((drives + squeezing) / decay / _HARMLESS_SWINGS, 1e50)
    if detector.measure == "probabilities":
        most, growth = PROBABILITY_LIMIT, swings**2
    else:  # A moment weighs the edge by its photons, however strong the damping.
        most, growth = _MOMENT_LIMIT, np.maximum(swings, 1) ** 3
    most *= min(total / _FAR_CUTOFF, 1) ** _NEARNESS_POWER
    return np.maximum(most / (1 + (total / _HARMLESS_CUTOFF) ** 2 * growth), _LEAST_LIMIT)


def grown(cutoffs: Cutoffs, excess: Array) -> Cutoffs:
    """Take long strides while an edge is far too full, and single levels near the end."""
    strides = np.log10(np.maximum(excess, 1)) * np.add(cutoffs, _STRIDE_BASE) / _STRIDE
    return tuple(map(int, cutoffs + np.maximum(strides.round(), excess > 1)))


@functools.lru_cache(maxsize=32)
def _rates(modes: Modes) -> tuple[float, float]:
    """Return the rates of the squeezing and of the slowest decay."""
    return np.abs(modes.squeezing).max(), max(modes.slowest_decay(), 1e-100)
