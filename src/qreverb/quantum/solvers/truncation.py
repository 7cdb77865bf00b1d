"""Nonlinear modes in a Fock space that is fixed, or grows with the photons.

A truncated model differs from the true one only through the states on the edge of its space. So
their population is watched throughout each hold. When it passes a limit, the hold is taken back
and run again in a larger space. The decision rests on the state and one input alone, so chunks
equal a whole run.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.errors import AccuracyWarning
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import lindblad, occupation, relaxation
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


class Solver(NamedTuple):
    """How one kind of state, a density matrix or kets, is run in a space and moved to another.

    Attributes:
        attempt: Takes the cutoffs, the state, the first hold to run and the edges' limit. Returns
            the values of the holds that kept to it, the edges' peaks and the state after those.
        embed: A method of ``FockSpace``.
        grow: Takes a cutoff, and how many times its edge has passed the limit. Returns the next.
        check: Refuses a space that is too large.
        edge_limit: The population on an edge at which a space grows.
        accuracy: The error in the features above which a fixed space is warned of.
    """

    attempt: Callable[[Cutoffs, Complex, int, float], tuple[Array, Array, Complex]]
    embed: Callable[[FockSpace, Complex, FockSpace], Complex]
    grow: Callable[[int, float], int]
    check: occupation.CheckSize
    edge_limit: float
    accuracy: float


@dataclass(frozen=True)
class Truncated(Evolution):
    """The modes' state is a density matrix on ``cutoff`` levels, or on all that it needs."""

    modes: Modes
    detector: Detector | Ports
    cutoff: Cutoffs | None = None

    @property
    def n_means(self) -> int:
        return self.detector.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        def attempt(cutoffs: Cutoffs, density: Complex, first: int, limit: float) -> Any:
            equation = _equation(self.modes, self.detector, cutoffs, holds.inputs.shape[1])
            return equation.evolve(density, holds._replace(inputs=holds.inputs[first:]), limit)

        solver = Solver(
            attempt, FockSpace.embed, _grown, lindblad.check_dimension, EDGE_LIMIT, ACCURACY
        )
        means, density, cutoffs = self.solve(solver, holds, *self._density(state))
        if isinstance(self.detector, Ports):
            signed = not self.detector.counts
        else:
            signed = self.detector.measure in ("quadratures", "moments")
        after = QuantumState(density, cutoffs) if len(means) else state
        return means if signed else np.maximum(means, 0), after

    def solve(
        self, solver: Solver, holds: Holds, values: Complex, cutoffs: Cutoffs
    ) -> tuple[Array, Complex, Cutoffs]:
        """Run all the holds. Return what is read, and the last state with its space."""
        hint = occupation.check_room(
            self.modes, self.cutoff, holds, solver.edge_limit, solver.check
        )
        limit = math.inf if self.cutoff else solver.edge_limit
        means, edges = np.empty((0, holds.samples, self.n_means)), np.zeros(len(cutoffs))
        while len(means) < len(holds.inputs):
            pairs = zip(cutoffs, edges / limit, strict=True)
            larger = tuple(
                solver.grow(size, excess) if excess > 1 else size for size, excess in pairs
            )
            if larger != cutoffs:
                solver.check(occupation.size_of(larger), hint)
                old, new = fock.space(cutoffs), fock.space(larger)
                values, cutoffs = solver.embed(new, values, old), larger
                if self._measure == "distribution":
                    n_values = len(holds.inputs) * holds.samples * new.size
                    checks.memory("The photon numbers' chances", 4 * n_values, "Run in chunks")
                    means = new.embed_rows(means, old)
            later, edges, values = solver.attempt(cutoffs, values, len(means), limit)
            means = np.concatenate([means, later]) if len(means) else later
        self._warn_if_truncated(edges.max(), solver.accuracy)
        return means, values, cutoffs

    @property
    def first_cutoffs(self) -> Cutoffs:
        """The space that a run from rest begins in."""
        return fock.box(self.cutoff) if self.cutoff else (_FIRST_CUTOFF,) * (self.modes.n_modes + 1)

    def check_cutoffs(self, cutoffs: Cutoffs) -> None:
        """Refuse the space of another system's state."""
        first = self.first_cutoffs
        check_state(cutoffs == first if self.cutoff else len(cutoffs) == len(first))

    def density_matrix(self, state: QuantumState, cutoff: Cutoffs | None) -> Complex:
        density, cutoffs = self._density(state)
        sizes = cutoff or self.cutoff or (max(cutoffs[:-1]),) * self.modes.n_modes
        return fock.space(cutoffs).in_box(density, sizes)

    def count_populated(self, holds: Holds, threshold: float) -> int:
        return FixedSpace(self.modes.terms(self._reached(holds))).count_populated(holds, threshold)

    def memory_time(self, bias: Holds) -> float:
        modes = self.modes
        time = relaxation.slowest_time(np.linalg.eigvals(modes.squeezed_drift()).astype(complex))
        dephases = any(modes.dephasing)
        if self.cutoff or modes.has_kerr or (dephases and modes.has_squeezing and time < math.inf):
            return FixedSpace(modes.terms(self._settled(bias))).memory_time(bias)
        if not dephases or modes.has_squeezing:
            return time
        # The moments obey closed equations that neither the drive nor the bath's heat alters.
        cold = modes._replace(thermal=(0.0,) * modes.n_modes)
        one_photon = fock.space((2,) * (modes.n_modes + 1))
        return FixedSpace(cold.terms(one_photon)).memory_time(bias._replace(inputs=0 * bias.inputs))

    @property
    def _measure(self) -> str:
        return "records" if isinstance(self.detector, Ports) else self.detector.measure

    def _settled(self, bias: Holds) -> FockSpace:
        """Return the space that a constant input fills."""
        time = relaxation.slowest_time(np.linalg.eigvals(self.modes.drift()).astype(complex))
        settling = bias.duration if math.isinf(time) else _SETTLING_TIMES * time
        return self._reached(Holds(bias.inputs, settling, 1))

    def _reached(self, holds: Holds) -> FockSpace:
        """Return the space that a run from rest ends in."""
        counted = self.replace(detector=fock.counter(self.modes.n_modes))
        return fock.space(self._density(counted.advance(holds, REST)[1])[1])

    def _density(self, state: QuantumState) -> tuple[Complex, Cutoffs]:
        """Return the density matrix, less any last rows and columns of zeros, and its space."""
        if not state.values.size:
            return np.ones((1, 1), complex), self.first_cutoffs
        self.check_cutoffs(state.cutoffs)
        check_state(state.values.shape == (fock.space(state.cutoffs).size,) * 2)
        return state.values, state.cutoffs

    def _warn_if_truncated(self, edge: float, accuracy: float) -> None:
        """A probability is off by about the edge's population, and a moment by cutoff times it."""
        if not self.cutoff:
            return
        scale = 1 if self._measure == "probabilities" else max(self.cutoff)
        if (error := scale * min(edge, 1.0)) > accuracy:
            given = self.cutoff if len(set(self.cutoff)) > 1 else self.cutoff[0]
            # One digit, so that Python shows the warning of a stream once and not at each step.
            checks.warn(
                f"cutoff={given} gives an estimated error of {error:.0e} in the features, "
                f"because the top level holds up to {edge:.0e} of the population. "
                "Raise it, or use cutoff='auto'",
                AccuracyWarning,
            )


def edges_of(modes: Modes, space: FockSpace) -> Array:
    """Tell for each cutoff which states can be pushed past it. Squeezing adds two photons."""
    alone = (1 + bool(row[mode]) for mode, row in enumerate(modes.squeezing))
    return space.edges((*alone, 1 + modes.has_squeezing))


@functools.lru_cache(maxsize=32)
def _equation(
    modes: Modes, detector: Detector | Ports, cutoffs: Cutoffs, width: int
) -> lindblad.Lindblad:
    terms = modes.terms(space := fock.space(cutoffs)).for_width(width)
    seen = detector.readout(terms.jumps) if isinstance(detector, Ports) else space.readout(detector)
    readout = sparse.vstack([fock.diagonal_readout(edges_of(modes, space)), seen])
    return lindblad.Lindblad(terms, readout, len(cutoffs), averaged=isinstance(detector, Ports))


def _grown(cutoff: int, excess: float) -> int:
    """Take long strides while the edge is far too full, and single levels near the end."""
    return cutoff + max(1, round(math.log10(excess) * (_STRIDE_BASE + cutoff) / _STRIDE))
