"""A reservoir from any Hamiltonian, drives and jump operators."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from qreverb.core import InputError, checks
from qreverb.core.description import added
from qreverb.quantum import operators, paulis
from qreverb.quantum.evolution import Terms
from qreverb.quantum.finite import FiniteSystem, Parts
from qreverb.quantum.protocols import Weak
from qreverb.quantum.sites import Reset

_OPERATORS = ("hamiltonian", "drives", "jumps", "observables", "initial")


@dataclass(frozen=True, kw_only=True, eq=False)
class OpenSystem(FiniteSystem):
    """Any Lindblad equation whose Hamiltonian is linear in the inputs::

        dρ/dt = −i [H + Σ u_j H_j, ρ] + Σ (C ρ C† − {C† C, ρ} / 2)

    Operators are NumPy, SciPy or QuTiP matrices, alone or in lists. Inputs u have shape
    (T, n_drives), or (T,) for one drive.

    Args:
        hamiltonian: H, with ħ = 1.
        drives: The H_j. There need be none if a ``reset`` takes the inputs.
        jumps: The C.
        observables: Hermitian operators whose means are the features. For qubits they can be
            named, as in ``IsingSpins``. None gives the probability of each basis state, or with a
            ``reset`` of each basis state of its sites.
        initial: The ket or density matrix at rest. None is the first basis state.
        dims: The size of each site, for a ``reset``. By default those of QuTiP's operators, or
            else all sites are qubits.
        reset: A ``Reset``.
        hold: How long each input lasts.
        samples: How many times a hold the system is read, evenly and last at its end.
        monitor: ``Homodyne``, ``Heterodyne`` or ``PhotonCounting`` watch the jump operators, and
            their records are the features. Or ``Weak``, for qubits, or ``Rewind``.
        shots: The repetitions behind each sample. None gives exact values. Observables that
            commute are read from the same shots.
        seed: Fixes the shot noise.

    >>> flip = np.array([[0, 1], [1, 0]])
    >>> qubit = qr.OpenSystem(hamiltonian=np.zeros((2, 2)), drives=flip, hold=np.pi / 4)
    >>> qubit.transform([1, 1]).round(6)
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    hamiltonian: Any
    drives: Any = ()
    jumps: Any = ()
    observables: Any = None
    initial: Any = None
    dims: Any = added(None, serves=("reset", "monitor"))
    reset: Reset | None = added(None)
    hold: float
    samples: int = 1
    monitor: Any = added(None)
    shots: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._store_timing()
        if self.reset is not None:
            checks.instance("reset", self.reset, Reset, "None or a Reset")
        layout = operators.check_one_space(**{name: getattr(self, name) for name in _OPERATORS})
        self._store(hamiltonian=operators.hamiltonian(self.hamiltonian))
        size, is_fed = len(self.hamiltonian), self.reset and self.reset.to == "input"
        self._store(
            drives=operators.hermitian_stack("drives", self.drives, size, optional=bool(is_fed)),
            jumps=operators.stack("jumps", self.jumps, size),
        )
        if paulis.are_names(self.observables):
            self._store(observables=paulis.check_names(self.observables))
        elif self.observables is not None:
            self._store(
                observables=operators.hermitian_stack("observables", self.observables, size)
            )
        if self.initial is not None:
            self._store(initial=operators.density("initial", self.initial, size))
        self._store_dims(layout)
        self._check_measurement()

    def _store_dims(self, layout: tuple[int, ...] | None) -> None:
        """QuTiP's are kept even if nothing needs them, since a copy with a reset would."""
        dims = None if self.dims is None else checks.integers("dims", self.dims, 2)
        dims, size = (dims,) if isinstance(dims, int) else dims, len(self.hamiltonian)
        self._store(dims=layout or dims)
        if not (self.reset or isinstance(self.monitor, Weak) or paulis.are_names(self.observables)):
            return
        if layout and dims and layout != dims:
            raise InputError(
                f"dims is {dims}, but the QuTiP operators have the subsystems {layout}"
            )
        if math.prod(self._parts.dims) != size:
            given = (
                f"dims is {self.dims}" if self.dims else "that is no number of qubits. Give dims"
            )
            raise InputError(f"the hamiltonian has {size} basis states, but {given}")

    @cached_property
    def _parts(self) -> Parts:
        dims = self.dims or (2,) * (len(self.hamiltonian).bit_length() - 1)
        return Parts(dims, np.ones(len(self.jumps)), self.observables, self.initial, self.reset)

    @cached_property
    def _terms(self) -> Terms:
        drives, jumps = (list(map(sparse.csr_array, one)) for one in (self.drives, self.jumps))
        return Terms(sparse.csr_array(self.hamiltonian), drives, jumps)

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return (len(self.drives),)
