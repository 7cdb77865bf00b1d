"""How a quantum system moves, on average over the outcomes of whatever measures it."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import Array, Description, InputError
from qreverb.quantum.fock import Cutoffs
from qreverb.quantum.solvers.bands import Complex, Operator


class Holds(NamedTuple):
    """Rows of inputs, each felt for ``duration``, in which it is read ``samples`` times."""

    inputs: Array
    duration: float
    samples: int


class QuantumState(NamedTuple):
    """Where a system stands. At rest, all of it is empty.

    Attributes:
        values: Coherent amplitudes, those and their covariances, or a density matrix.
        cutoffs: Its Fock space, if it has one.
        kept: What the instrument keeps from step to step, such as the ket of each copy.
        frame: Under the automatic cutoff, the fields of ``growth.Placed`` from ``center`` on.
    """

    values: Complex
    cutoffs: Cutoffs = ()
    kept: tuple[NDArray[Any], ...] = ()
    frame: tuple[NDArray[Any], ...] = ()


REST = QuantumState(np.empty(0, complex))


class Terms(NamedTuple):
    """The sparse operators of a Lindblad equation: H, the H_j that inputs multiply, and the C."""

    hamiltonian: Operator
    drives: list[Operator]
    jumps: list[Operator]

    def for_width(self, width: int) -> Terms:
        """Return the terms for inputs of this many columns. A single one moves every drive."""
        return self._replace(drives=[sum(self.drives)]) if width == 1 else self

    def drifts(self) -> list[Operator]:
        """Return the A of dρ/dt = A ρ + ρ A† + Σ C ρ C† at no input, and each input's part."""
        free = -1j * self.hamiltonian - self.loss() / 2
        return [free, *(-1j * drive for drive in self.drives)]

    def loss(self) -> Operator:
        """Return Σ C† C."""
        stack = sparse.vstack(self.jumps or [0 * self.hamiltonian], "csr")
        return stack.T.conj().tocsr() @ stack

    def hamiltonian_at(self, inputs: Array) -> Operator:
        """Return H + Σ u_j H_j."""
        pairs = zip(inputs, self.for_width(len(inputs)).drives, strict=True)
        return sum((u * drive for u, drive in pairs), self.hamiltonian)


class Evolution(Description, abc.ABC):
    """An equation of motion, and the operators whose means it reports."""

    @property
    @abc.abstractmethod
    def n_means(self) -> int:
        """How many operators those are."""

    @abc.abstractmethod
    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        """Return the means, of shape (T, samples, n_means), and the state after the last hold."""

    @abc.abstractmethod
    def density_matrix(self, state: QuantumState, cutoff: Cutoffs | None) -> Complex:
        """Return a state in the usual basis. Modes get ``cutoff`` levels, or all they need."""

    @abc.abstractmethod
    def count_populated(self, holds: Holds, threshold: float) -> int:
        """Count the basis states whose probability passes ``threshold`` in a run from rest."""

    @abc.abstractmethod
    def memory_time(self, bias: Holds) -> float:
        """Return the inverse of the slowest decay rate, under the input of one hold."""


def check_state(fits: bool) -> None:
    """Refuse a state that does not fit the evolution which it was given to."""
    if not fits:
        raise InputError("state must come from this reservoir, but it is another system's")
