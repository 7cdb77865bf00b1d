"""Systems on a fixed space of sites: how their resets, observables and monitors fit together."""

import abc
import functools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qreverb.core import InputError, qubit_states
from qreverb.quantum import fock, laws, paulis
from qreverb.quantum.copies import Copies, FollowedSites, WeaklyRead
from qreverb.quantum.evolution import REST, Evolution, Holds, Terms
from qreverb.quantum.instruments import FreshCopies, Instrument
from qreverb.quantum.monitors import ContinuousMonitor, Ports
from qreverb.quantum.observables import Measurement, Observed
from qreverb.quantum.paulis import Paulis
from qreverb.quantum.protocols import Weak
from qreverb.quantum.sites import Replacement, Reset
from qreverb.quantum.solvers import tabulated
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.closed import Closed
from qreverb.quantum.solvers.fixed_space import FixedSpace
from qreverb.quantum.solvers.interrupted import Interrupted, SeparateRuns
from qreverb.quantum.system import DrivenSystem

_UNBOUNDED = -np.inf, np.inf


class Parts(NamedTuple):
    """A system, apart from its equation.

    Attributes:
        dims: The size of each site.
        reaching: For each jump operator that a monitor can watch, the share that reaches it.
        observables: A stack of matrices, the names of Pauli operators, or None for probabilities.
        initial: The density matrix at rest, if it is not the first basis state.
        reset: What is reset, if anything.
    """

    dims: tuple[int, ...]
    reaching: Any
    observables: Any = None
    initial: Complex | None = None
    reset: Reset | None = None


class FiniteSystem(DrivenSystem):
    """Its constructor gives ``_parts`` and ``_terms``, and calls ``_check_measurement``."""

    @property
    @abc.abstractmethod
    def _parts(self) -> Parts: ...

    @property
    @abc.abstractmethod
    def _terms(self) -> Terms:
        """The equation. It may be costly to build."""

    @property
    def takes_qubits(self) -> bool:
        return bool(self._sites and self._sites.takes_inputs)

    @cached_property
    def evolution(self) -> Evolution:
        if isinstance(self.monitor, Weak):
            places = self._paulis.by_axis()
            runs = tuple(self._weak_run(axis, self.monitor.strength) for axis in places)
            return SeparateRuns(runs, tuple(places), tuple(places.values()))
        free = FixedSpace(self._terms, self._parts.initial, *self._readout())
        return _interrupted(free, self._sites) if self._sites else free

    def _instrument(self, shots: int) -> Instrument:
        evolution: Any = self.evolution
        if isinstance(self.monitor, Weak):
            return WeaklyRead(shots, evolution, self._paulis)
        if self._is_online:
            run = evolution if self._sites else Interrupted(evolution, None)
            return FollowedSites(shots, Copies(run, self._ports))
        is_symmetric = self._sites or paulis.are_names(self._parts.observables)
        is_small = self._terms.hamiltonian.shape[0] <= tabulated.MAX_STATES  # Two solvers serve it.
        law = laws.Frequencies(rounded=bool(is_symmetric or is_small))
        if self._parts.observables is None:
            return FreshCopies(shots, law)
        return FreshCopies(shots, Observed(self._measurement.settings, law))

    @property
    def _is_online(self) -> bool:
        """With no observables, the reset's own outcomes are the one sample of a hold."""
        by_reset = self._sites and self._parts.observables is None and self.samples == 1
        return super()._is_online or bool(by_reset and self.monitor is None)

    @property
    def _n_settings(self) -> int:
        if self._ports or self._parts.observables is None:
            return 1
        if paulis.are_names(self._parts.observables):
            return len(self._paulis.by_axis())
        return len(self._measurement.settings)

    def _check_measurement(self) -> None:
        """Refuse a reset, observables and a monitor that do not go together."""
        observables, is_weak = self._parts.observables, isinstance(self.monitor, Weak)
        if self._parts.reset:
            Replacement.of(self._parts.reset, self._parts.dims)
        if self._ports and observables is not None:
            raise InputError(
                f"the features of a {type(self.monitor).__name__} monitor are its records, so "
                "there can be no observables"
            )
        if not (is_weak or paulis.are_names(observables)):
            return
        if observables is not None and not paulis.are_names(observables):
            raise InputError('Weak reads each qubit, so name its observables, such as ("z", "zz")')
        if set(self._parts.dims) != {2}:
            raise InputError(f"Pauli operators need qubits, but dims is {self._parts.dims}")
        if max(map(len, self._paulis.names)) > len(self._parts.dims):
            raise InputError(f"one qubit has no pairs, but observables is {observables}")
        if (is_weak or self.shots) and any(len(set(name)) > 1 for name in self._paulis.names):
            raise InputError(
                "a shot reads all qubits along one axis, so with shots or Weak the letters of an "
                f"observable must be the same, got {observables}"
            )
        if isinstance(self.monitor, Weak) and self.shots and not self.monitor.strength:
            raise InputError("shots of a measurement with strength 0 hold nothing but noise")

    def _holds(self, inputs: ArrayLike) -> Holds:
        reset, sites = self._parts.reset, self._sites
        if not (reset and sites and sites.takes_inputs):
            return super()._holds(inputs)
        vectors, count = qubit_states.to_encode(inputs, reset.mixed), len(sites.sites)
        if len(vectors) and vectors.shape[1] not in (1, count):
            each = f", or one for each of the {count} sites" * (count > 1)
            raise InputError(
                f"inputs must have one number or density matrix a step{each}, "
                f"got {vectors.shape[1]}"
            )
        table = np.empty((0, 3 * count))
        if len(vectors):
            table = np.broadcast_to(vectors, (len(vectors), count, 3)).reshape(len(vectors), -1)
        if any(self._n_channels):
            if np.ndim(inputs) > 2:
                raise InputError("the drives of this system need numbers as inputs, got states")
            table = np.hstack([super()._holds(inputs).inputs, table])
        return Holds(np.ascontiguousarray(table), self.hold, self.samples)

    @cached_property
    def _sites(self) -> Replacement | None:
        return Replacement.of(self._parts.reset, self._parts.dims) if self._parts.reset else None

    @cached_property
    def _ports(self) -> Ports | None:
        if not isinstance(self.monitor, ContinuousMonitor):
            return None
        return self.monitor.ports(self._parts.reaching, self.hold / self.samples)

    @property
    def _paulis(self) -> Paulis:
        return Paulis(self._parts.observables or ("z",), len(self._parts.dims))

    @cached_property
    def _measurement(self) -> Measurement:
        if paulis.are_names(observables := self._parts.observables):
            return self._paulis.measurement()
        return Measurement.of(observables)

    def _readout(self) -> tuple[Any, ...]:
        """Return the last arguments of ``FixedSpace``."""
        observables, sites = self._parts.observables, self._sites
        if ports := self._ports:
            return ports.readout(self._terms.jumps), (0 if ports.counts else -np.inf, np.inf), True
        if observables is None:
            return (_site_populations(sites),) if sites else ()
        if self.shots is not None:
            return self._measurement.readout(), _UNBOUNDED
        if paulis.are_names(observables):
            return self._paulis.readout(), (-1.0, 1.0)
        # The mean of a diagonal operator, such as a projector, is no less than its least element.
        diagonals = np.einsum("kii->ki", observables).real
        n_elements = np.count_nonzero(observables, axis=(1, 2))
        least = np.where(n_elements == (diagonals != 0).sum(axis=1), diagonals.min(axis=1), -np.inf)
        return fock.operator_readout(observables), (least, np.inf)

    def _weak_run(self, axis: str, strength: float) -> Interrupted:
        terms, initial = self._terms, self._parts.initial
        if axis != "z":
            turned = functools.partial(paulis.turned, turn=paulis.TURNS[axis])
            initial = turned(FixedSpace(terms, initial).density_matrix(REST, None))
            drives, jumps = (list(map(turned, each)) for each in terms[1:])
            terms = Terms(turned(terms.hamiltonian), drives, jumps)
        free = FixedSpace(terms, initial, self._paulis.along_z(axis).readout(), (-1.0, 1.0))
        return _interrupted(free, self._sites and self._sites._replace(axis=axis), strength)


def _interrupted(free: FixedSpace, sites: Replacement | None, strength: float = 0.0) -> Interrupted:
    _, drives, jumps = free.terms
    if sites and not (drives or free.averaged or any(jump.count_nonzero() for jump in jumps)):
        return Closed(free, sites, strength)
    return Interrupted(free, sites, strength)


def _site_populations(sites: Replacement) -> Operator:
    places = sites.places
    outcomes = np.indices(places.shape)[1].ravel()
    return fock.diagonal_readout(
        sparse.coo_array((np.ones(places.size), (outcomes, places.ravel())))
    )
