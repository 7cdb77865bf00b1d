"""The average over the outcomes of resets and weak measurements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.progress import counted
from qreverb.quantum import paulis, protocols
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.fock import Cutoffs
from qreverb.quantum.sites import Replacement
from qreverb.quantum.solvers import relaxation
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.fixed_space import FixedSpace


@dataclass(frozen=True, eq=False)
class Interrupted(Evolution):
    """A system that is stopped to be reset, or to be measured weakly along z.

    Args:
        free: How it moves in between.
        replacement: What is reset once a hold, if anything.
        strength: Of the weak measurement of all qubits at each sample. 0 is none.
    """

    free: FixedSpace
    replacement: Replacement | None
    strength: float = 0.0

    @property
    def n_means(self) -> int:
        return self.free.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        density, sites = self.free.density_matrix(state, None), self.replacement
        inputs, roots = sites.split(holds.inputs) if sites else (holds.inputs, np.empty(0, complex))
        means = np.empty((len(inputs), holds.samples, self.n_means))
        for step, row in enumerate(counted("Lindblad equation", inputs)):
            if sites and sites.takes_inputs:
                density = sites.apply(density, roots[step])
            density = self._hold(holds._replace(inputs=row[None]), density, means[step])
            if sites and not sites.takes_inputs:
                density = sites.apply(density, roots[step])
        return means, QuantumState(density) if len(means) else state

    def density_matrix(self, state: QuantumState, cutoff: Cutoffs | None) -> Complex:
        return self.free.density_matrix(state, cutoff)

    def count_populated(self, holds: Holds, threshold: float) -> int:
        counted = self.replace(free=FixedSpace(self.free.terms, self.free.initial))
        checks.memory("The populations", len(holds.inputs) * holds.samples * counted.n_means)
        return int((counted.advance(holds, REST)[0] > threshold).any(axis=(0, 1)).sum())

    def memory_time(self, bias: Holds) -> float:
        bias = bias if self.strength else bias._replace(samples=1)

        def step(density: Complex) -> Complex:
            return self.advance(bias, QuantumState(density))[1].values

        return relaxation.repeated_memory(step, self.free.dimension, bias.duration)

    @cached_property
    def _coherence(self) -> Array:
        return protocols.coherence_kept(self.strength, self.free.dimension)

    def _hold(self, hold: Holds, density: Complex, out: Array) -> Complex:
        """Write the means of one hold, and return the density matrix after it."""
        if not self.strength:
            out[:], state = self.free.advance(hold, QuantumState(density))
            return state.values
        window = Holds(hold.inputs, hold.duration / hold.samples, 1)
        for sample in range(hold.samples):
            out[sample], state = self.free.advance(window, QuantumState(density))
            density = state.values * self._coherence
        return density


@dataclass(frozen=True, eq=False)
class SeparateRuns(Evolution):
    """One run for each axis of a weak measurement. The state is a stack of their density matrices.

    Args:
        runs: Each is in the frame where its axis is z.
        axes: Theirs.
        places: Where each one's means go among all.
    """

    runs: tuple[Interrupted, ...]
    axes: tuple[str, ...]
    places: tuple[list[int], ...]

    @property
    def n_means(self) -> int:
        return sum(map(len, self.places))

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        means, after = np.empty((len(holds.inputs), holds.samples, self.n_means)), []
        for run, places, own in zip(self.runs, self.places, self._states(state), strict=True):
            means[..., places], own = run.advance(holds, own)
            after.append(own.values)
        return means, QuantumState(np.stack(after)) if len(means) else state

    def density_matrix(self, state: QuantumState, cutoff: Cutoffs | None) -> Complex:
        densities = [
            paulis.turned(run.density_matrix(own, cutoff), paulis.TURNS[axis].conj().T)
            for run, axis, own in zip(self.runs, self.axes, self._states(state), strict=True)
        ]
        return np.stack(densities) if len(densities) > 1 else densities[0]

    def count_populated(self, holds: Holds, threshold: float) -> int:
        return max(run.count_populated(holds, threshold) for run in self.runs)

    def memory_time(self, bias: Holds) -> float:
        return max(run.memory_time(bias) for run in self.runs)

    def _states(self, state: QuantumState) -> list[QuantumState]:
        if not state.values.size:
            return [REST] * len(self.runs)
        check_state(state.values.ndim == 3 and len(state.values) == len(self.runs))
        return list(map(QuantumState, state.values))
