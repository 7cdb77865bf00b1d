"""A reservoir from any Hamiltonian, drives and jump operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from qreverb.quantum import fock, operators
from qreverb.quantum.evolution import Terms
from qreverb.quantum.instruments import FreshCopies
from qreverb.quantum.observables import Measurement
from qreverb.quantum.solvers.fixed_space import FixedSpace
from qreverb.quantum.system import DrivenSystem

_OPERATORS = ("hamiltonian", "drives", "jumps", "observables", "initial")


@dataclass(frozen=True, kw_only=True, eq=False)
class OpenSystem(DrivenSystem):
    """Any Lindblad equation whose Hamiltonian is linear in the inputs::

        dρ/dt = −i [H + Σ u_j H_j, ρ] + Σ (C ρ C† − {C† C, ρ} / 2)

    Operators are NumPy, SciPy or QuTiP matrices, alone or in lists. Inputs u have shape
    (T, n_drives), or (T,) for one drive.

    Args:
        hamiltonian: H, with ħ = 1.
        drives: The H_j.
        jumps: The C.
        observables: Hermitian operators whose means are the features. None gives the
            probability of each basis state.
        initial: The ket or density matrix at rest. None is the first basis state.
        hold: How long each input lasts.
        samples: How many times a hold the system is read, evenly and last at its end.
        shots: The repetitions behind each sample. None gives exact values. Observables that
            commute are read from the same shots.
        seed: Fixes the shot noise.

    >>> flip = np.array([[0, 1], [1, 0]])
    >>> qubit = OpenSystem(hamiltonian=np.zeros((2, 2)), drives=flip, hold=np.pi / 4)
    >>> qubit.transform([1, 1]).round(6)
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    hamiltonian: Any
    drives: Any
    jumps: Any = ()
    observables: Any = None
    initial: Any = None
    hold: float
    samples: int = 1
    shots: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._store_timing()
        operators.check_one_space(**{name: getattr(self, name) for name in _OPERATORS})
        self._store(hamiltonian=operators.hamiltonian(self.hamiltonian))
        size = len(self.hamiltonian)
        self._store(
            drives=operators.hermitian_stack("drives", self.drives, size),
            jumps=operators.stack("jumps", self.jumps, size),
        )
        if self.observables is not None:
            self._store(
                observables=operators.hermitian_stack("observables", self.observables, size)
            )
        if self.initial is not None:
            self._store(initial=operators.density("initial", self.initial, size))

    @cached_property
    def evolution(self) -> FixedSpace:
        drives, jumps = (list(map(sparse.csr_array, one)) for one in (self.drives, self.jumps))
        terms = Terms(sparse.csr_array(self.hamiltonian), drives, jumps)
        if self.observables is None:
            return FixedSpace(terms, self.initial)
        if measurement := self.instrument.measurement:
            probes = fock.operator_readout(measurement.probes)
            return FixedSpace(terms, self.initial, probes, (-np.inf, np.inf))
        # The mean of a diagonal operator, such as a projector, is no less than its least element.
        diagonals = np.einsum("kii->ki", self.observables).real
        n_elements = np.count_nonzero(self.observables, axis=(1, 2))
        least = np.where(n_elements == (diagonals != 0).sum(axis=1), diagonals.min(axis=1), -np.inf)
        readout = fock.operator_readout(self.observables)
        return FixedSpace(terms, self.initial, readout, (least, np.inf))

    @cached_property
    def instrument(self) -> FreshCopies:
        if self.shots is None or self.observables is None:
            return FreshCopies(self.shots)
        return FreshCopies(self.shots, Measurement(self.observables))

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return (len(self.drives),)
