"""A Lindblad equation on a Hilbert space that is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qreverb.core import Array, checks
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, Terms, check_state
from qreverb.quantum.solvers import relaxation, tabulated
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.lindblad import Lindblad


@dataclass(frozen=True, eq=False)
class FixedSpace(Evolution):
    """By default it starts in the first basis state, and reports the probability of each.

    Args:
        terms: The equation.
        initial: The density matrix at rest.
        readout: The operators to report, as ``Lindblad`` takes them.
        bounds: The least and the most that the means can be. Only rounding takes them farther.
        averaged: Whether a sample is the mean since the last one.
    """

    terms: Terms
    initial: Complex | None = None
    readout: Operator = None
    bounds: tuple[Array | float, float] = (0.0, 1.0)
    averaged: bool = False

    @property
    def n_means(self) -> int:
        return self.dimension if self.readout is None else self.readout.shape[0]

    @cached_property
    def operators(self) -> Operator:
        """The readout, spelled out."""
        return fock.populations(self.dimension) if self.readout is None else self.readout

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        if n_nodes := self._may_tabulate(holds) and self._table.n_nodes(holds):
            means, density = self._table.run(self.density_matrix(state, None), holds, n_nodes)
            return np.clip(means, *self.bounds), QuantumState(density)
        if (width := holds.inputs.shape[1]) not in self._equations:
            terms = self.terms.for_width(width)
            self._equations[width] = Lindblad(terms, self.operators, averaged=self.averaged)
        means, _, density = self._equations[width].run(self._density(state), holds)
        return np.clip(means, *self.bounds), QuantumState(density)

    def density_matrix(self, state: QuantumState, cutoff: fock.Cutoffs | None) -> Complex:
        density = self._density(state)
        return np.pad(density, (0, self.dimension - len(density)))

    def count_populated(self, holds: Holds, threshold: float) -> int:
        checks.memory("The populations", len(holds.inputs) * holds.samples * self.dimension)
        populations = FixedSpace(self.terms, self.initial).advance(holds, REST)[0]
        return int((populations > threshold).any(axis=(0, 1)).sum())

    def memory_time(self, bias: Holds) -> float:
        return relaxation.memory_time(self.terms.hamiltonian_at(bias.inputs[0]), self.terms.jumps)

    @property
    def dimension(self) -> int:
        """The number of basis states."""
        return self.terms.hamiltonian.shape[0]

    def _may_tabulate(self, holds: Holds) -> bool:
        steps, width = holds.inputs.shape
        is_small = self.dimension <= tabulated.MAX_STATES and steps >= tabulated.MIN_STEPS
        return is_small and width == 1 and not self.averaged

    @cached_property
    def _table(self) -> tabulated.Tabulated:
        return tabulated.Tabulated(self.terms.for_width(1), self.operators)

    @cached_property
    def _equations(self) -> dict[int, Lindblad]:
        """The prepared equation for each width of input met so far."""
        return {}

    def _density(self, state: QuantumState) -> Complex:
        """Return the density matrix, less any last rows and columns of zeros."""
        check_state(state.values.shape in ((0,), (self.dimension,) * 2))
        if state.values.size:
            return state.values
        return np.ones((1, 1), complex) if self.initial is None else self.initial
