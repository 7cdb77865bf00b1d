"""Nonlinear modes in a Fock space that is fixed, or grows with the photons.

A truncated model differs from the true one only through the states on the edge of its space. So
their population is watched throughout each hold. When it passes ``EDGE_LIMIT``, the hold is taken
back and run again in a larger space. The decision rests on the state and one input alone, so
chunks equal a whole run.
"""

import functools
import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.errors import AccuracyWarning
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import coherent, lindblad
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.fixed_space import FixedSpace

ACCURACY = 1e-6
"""What is promised of the features."""
EDGE_LIMIT = 1e-10  # An error in an amplitude is the root of one in a population.

_FIRST_CUTOFF = 3
# Each decade of excess on an edge adds (base + cutoff) / stride levels. That is fewer than the tail
# of a Poisson law needs, since too large a space costs more than one more attempt.
_STRIDE_BASE, _STRIDE = 12, 40
_SETTLING_TIMES = 5  # After so many decay times, a state needs as much room as it ever will.


@dataclass(frozen=True)
class Truncated(Evolution):
    """The modes' state is a density matrix on ``cutoff`` levels each, or on all that it needs."""

    modes: Modes
    detector: Detector
    cutoff: int | None = None

    @property
    def n_means(self) -> int:
        return self.detector.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        hint = self._check_size(holds)
        density, cutoffs = self._density(state)
        if not len(holds.inputs):
            return np.empty((0, holds.samples, self.n_means)), state
        limit, parts = math.inf if self.cutoff else EDGE_LIMIT, []
        while True:
            equation = _equation(self.modes, self.detector, cutoffs, holds.inputs.shape[1])
            means, edges, density = equation.evolve(density, holds, limit)
            parts.append(means)
            holds = holds._replace(inputs=holds.inputs[len(means) :])
            if not len(holds.inputs):
                break
            larger = tuple(map(_grown, cutoffs, edges))
            _check_space(larger, hint)
            density, cutoffs = _space(larger).embed(density, _space(cutoffs)), larger
        self._warn_if_truncated(edges.max())
        least = -np.inf if self.detector.measure == "quadratures" else 0
        return np.maximum(np.concatenate(parts), least), QuantumState(density, cutoffs)

    def density_matrix(self, state: QuantumState, cutoff: int | None) -> Complex:
        density, cutoffs = self._density(state)
        return _space(cutoffs).in_box(density, cutoff or max(cutoffs[:-1]))

    def count_populated(self, holds: Holds, threshold: float) -> int:
        return FixedSpace(self.modes.terms(self._reached(holds))).count_populated(holds, threshold)

    def memory_time(self, bias: Holds) -> float:
        modes = self.modes
        time = coherent.Coherent(modes, self.detector).memory_time(bias)
        if self.cutoff or any(modes.kerr):
            settling = bias.duration if math.isinf(time) else _SETTLING_TIMES * time
            space = self._reached(Holds(bias.inputs, settling, 1))
            return FixedSpace(modes.terms(space)).memory_time(bias)
        if not any(modes.dephasing):
            return time
        # The moments obey closed equations that neither the drive nor the bath's heat alters.
        cold = modes._replace(thermal=(0.0,) * modes.n_modes)
        one_photon = _space((2,) * (modes.n_modes + 1))
        return FixedSpace(cold.terms(one_photon)).memory_time(bias._replace(inputs=0 * bias.inputs))

    def _reached(self, holds: Holds) -> FockSpace:
        """Return the space that a run from rest ends in."""
        counter = Detector("photons", 0, (1.0,) * self.modes.n_modes)
        state = Truncated(self.modes, counter, self.cutoff).advance(holds, REST)[1]
        return _space(self._density(state)[1])

    def _density(self, state: QuantumState) -> tuple[Complex, Cutoffs]:
        """Return the density matrix, less any last rows and columns of zeros, and its space."""
        first = (_FIRST_CUTOFF,) * (self.modes.n_modes + 1)
        fixed = fock.box(self.modes.n_modes, self.cutoff) if self.cutoff else None
        if not state.values.size:
            return np.ones((1, 1), complex), fixed or first
        check_state(len(state.cutoffs) == len(first) and fixed in (None, state.cutoffs))
        check_state(state.values.shape == (_space(state.cutoffs).size,) * 2)
        return state

    def _check_size(self, holds: Holds) -> str:
        """Refuse now what would outgrow the memory. Return the hint to give if it still does."""
        modes, time = self.modes, holds.duration * len(holds.inputs)
        fixed_size = min((self.cutoff or 0) ** modes.n_modes, 1e100)
        if lindblad.fits(fixed_size) and (self.cutoff or not time):
            return ""
        photons = _expected_photons(modes, holds)
        warm = np.array(modes.thermal) * -np.expm1(-np.array(modes.decay) * time)
        hint = f"The modes would hold about {(photons + warm).sum():.3g} photons. "
        hint += lindblad.UNITS_HINT
        lindblad.check_dimension(fixed_size, hint)
        with np.errstate(divide="ignore"):
            thermal_levels = math.log(EDGE_LIMIT) / -np.log1p(1 / np.append(warm, warm.max()))
        levels = coherent.levels_needed(np.append(photons, photons.sum()), EDGE_LIMIT)
        _check_space(tuple(map(int, np.maximum(levels, np.minimum(thermal_levels, 1e9)))), hint)
        return hint

    def _warn_if_truncated(self, edge: float) -> None:
        """A probability is off by about the edge's population, and a moment by cutoff times it."""
        scale = 1 if self.detector.measure == "probabilities" else self.cutoff or 1
        if (error := scale * min(edge, 1.0)) > ACCURACY:
            # One digit, so that Python shows the warning of a stream once and not at each step.
            warnings.warn(
                f"cutoff={self.cutoff} gives an estimated error of {error:.0e} in the features, "
                f"because the top level holds up to {edge:.0e} of the population. "
                "Raise it, or use cutoff='auto'",
                AccuracyWarning,
                stacklevel=7,
            )


_space = functools.lru_cache(maxsize=32)(FockSpace)


@functools.lru_cache(maxsize=32)
def _equation(modes: Modes, detector: Detector, cutoffs: Cutoffs, width: int) -> lindblad.Lindblad:
    space = _space(cutoffs)
    readout = sparse.vstack([space.edges(), space.readout(detector)])
    return lindblad.Lindblad(modes.terms(space).for_width(width), readout, len(cutoffs))


def _grown(cutoff: int, edge: float) -> int:
    """Take long strides while the edge is far too full, and single levels near the end."""
    if edge <= EDGE_LIMIT:
        return cutoff
    return cutoff + max(1, round(math.log10(edge / EDGE_LIMIT) * (_STRIDE_BASE + cutoff) / _STRIDE))


def _check_space(cutoffs: Cutoffs, hint: str) -> None:
    size = fock.dimension(cutoffs) if max(cutoffs[:-1]) < 10**4 else max(cutoffs[:-1])
    lindblad.check_dimension(size, hint)


def _expected_photons(modes: Modes, holds: Holds) -> Array:
    """Estimate the peak number of coherent photons in each mode, rather too low than too high."""
    photons = _linear_peak(modes, holds)
    if any(modes.kerr) and photons.sum() > 1:
        # A Kerr mode stops filling once it has detuned itself: (K n)² n = f².
        kerr = np.array(modes.kerr)
        force = np.linalg.norm(modes.forces()) * np.abs(holds.inputs).max()
        filled = np.divide(force, abs(kerr), out=np.full(len(kerr), np.inf), where=kerr != 0)
        photons = np.minimum(photons, filled ** (2 / 3))
        if not kerr.all():
            shifted = modes._replace(frequencies=tuple(modes.frequencies + kerr * photons))
            photons = np.minimum(photons, _linear_peak(shifted, holds))
    return photons


def _linear_peak(modes: Modes, holds: Holds) -> Array:
    amplitudes = coherent.evolve(modes, np.zeros(modes.n_modes, complex), holds._replace(samples=3))
    return np.fmin(np.abs(amplitudes).max(axis=0, initial=0), coherent.MAX_AMPLITUDE) ** 2
