"""A reservoir from any Hamiltonian, drives and jump operators."""

import abc
import functools
import hashlib
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.core.sharing import shared
from qreverb.quantum import fock, operators
from qreverb.quantum.observables import Measurement
from qreverb.quantum.solvers import relaxation
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.lindblad import Lindblad
from qreverb.quantum.system import DrivenState, DrivenSystem

_OPERATORS = ("hamiltonian", "drives", "jumps", "observables", "initial")


class Terms(NamedTuple):
    """The sparse operators of a Lindblad equation."""

    hamiltonian: Operator
    drives: list[Operator]
    jumps: list[Operator]


class FiniteSystem(DrivenSystem):
    """A driven system on a fixed Hilbert space, read by default in its basis."""

    def density_matrix(self, state: DrivenState) -> Complex:
        """Return the density matrix of a state that ``run`` gave."""
        density = self._density(self._resume(state, DrivenState))
        return np.pad(density, (0, self._dimension - len(density)))

    @property
    @abc.abstractmethod
    def _dimension(self) -> int: ...

    @abc.abstractmethod
    def _terms(self, n_channels: int) -> Terms: ...

    @property
    def _n_values(self) -> int:
        return self._dimension

    def _readout(self) -> Operator:
        return fock.diagonal_readout(sparse.eye_array(self._dimension))

    def _initial(self) -> Complex:
        """Return the density matrix at rest, less any last rows and columns of zeros."""
        return np.ones((1, 1), complex)

    def _density(self, state: DrivenState) -> Complex:
        self._check_state(state.quantum.shape in ((0,), (self._dimension,) * 2))
        return state.quantum if state.quantum.size else self._initial()

    @functools.cached_property
    def _equations(self) -> dict[int, Lindblad]:
        """The prepared equation for each width of input met so far."""
        return {}

    def _evolve(self, inputs: Array, state: DrivenState) -> tuple[Array, Complex, tuple[int, ...]]:
        if (width := inputs.shape[1]) not in self._equations:
            self._equations[width] = _prepare(self._terms(width), self._readout())
        equation, density = self._equations[width], self._density(state)
        values, _, density = _evolve(equation, density, inputs, self.hold, self.samples)
        return self._physical(values), density, ()

    def _physical(self, values: Array) -> Array:
        """Remove what rounding leaves outside the values' range."""
        return np.clip(values, 0, 1)

    def _count_populated(self, inputs: Array, threshold: float) -> int:
        equation = _prepare(self._terms(inputs.shape[1]), FiniteSystem._readout(self))
        checks.memory("The populations", len(inputs) * self.samples * self._dimension)
        populations = equation.evolve(self._initial(), inputs, self.hold, self.samples)[0]
        return int((populations > threshold).any(axis=(0, 1)).sum())

    def _memory_time(self, bias: Array) -> float:
        hamiltonian, drives, jumps = self._terms(len(bias))
        driven = sum((u * drive for u, drive in zip(bias, drives, strict=True)), hamiltonian)
        return relaxation.memory_time(driven, jumps)


@dataclass(frozen=True, kw_only=True, eq=False)
class OpenSystem(FiniteSystem):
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
        size = self._dimension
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

    @property
    def _dimension(self) -> int:
        return len(self.hamiltonian)

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return (len(self.drives),)

    @property
    def _n_values(self) -> int:
        if self.observables is None:
            return self._dimension
        return len(self.observables) if self.shots is None else len(self._measurement.probes)

    def _terms(self, n_channels: int) -> Terms:
        drives, jumps = (list(map(sparse.csr_array, one)) for one in (self.drives, self.jumps))
        return Terms(sparse.csr_array(self.hamiltonian), drives, jumps)

    def _initial(self) -> Complex:
        return super()._initial() if self.initial is None else self.initial

    @functools.cached_property
    def _measurement(self) -> Measurement:
        return Measurement(self.observables)

    def _readout(self) -> Operator:
        if self.observables is None:
            return super()._readout()
        exact = self.shots is None
        return fock.operator_readout(self.observables if exact else self._measurement.probes)

    def _physical(self, values: Array) -> Array:
        if self.observables is None:
            return super()._physical(values)
        if self.shots is not None:
            return values
        # A projector's mean is a probability too.
        diagonals = np.einsum("kii->ki", self.observables).real
        is_diagonal = np.count_nonzero(self.observables, axis=(1, 2)) == (diagonals != 0).sum(
            axis=1
        )
        return np.maximum(values, np.where(is_diagonal, diagonals.min(axis=1), -np.inf))

    def _estimate(self, exact: Array, shots: int, stream: np.random.Generator) -> Array:
        if self.observables is None:
            return super()._estimate(exact, shots, stream)
        chances = self._measurement.chances(exact)
        return self._measurement.means(super()._estimate(chances, shots, stream))


_evolve = shared(Lindblad.evolve)
_prepared: weakref.WeakValueDictionary[bytes, Lindblad] = weakref.WeakValueDictionary()


def _prepare(terms: Terms, readout: Operator) -> Lindblad:
    """Return one object for equal equations, so that copies of a reservoir share trajectories."""
    digest = hashlib.sha256(repr((len(terms.drives), len(terms.jumps))).encode())
    for matrix in (terms.hamiltonian, *terms.drives, *terms.jumps, readout):
        entries = sparse.coo_array(matrix, dtype=complex)
        for part in (np.array([*entries.shape, entries.nnz]), *entries.coords, entries.data):
            digest.update(part.tobytes())
    key = digest.digest()
    return _prepared.get(key) or _prepared.setdefault(key, Lindblad(*terms, readout))
