"""Measuring observables shot by shot. Those that commute are read from the same shots."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.quantum import fock, laws
from qreverb.quantum.evolution import QuantumState
from qreverb.quantum.solvers.bands import Complex, Operator

# Gaps and commutators below this share of the operators' size are rounding. So are such elements.
_ROUNDING = 1e-10
_NO_ELEMENT = 1e-13
# A row of ±1 that is no sum of others misses their span by far more than this.
_INDEPENDENT = 1e-4

type Mask = NDArray[np.bool_]
_Space = tuple[tuple[float, ...], Complex]
"""An eigenvalue of each observable, and the orthonormal columns that have them."""


class Setting(NamedTuple):
    """Commuting observables, whose every shot gives one outcome for them all.

    Attributes:
        members: Their places among all the observables.
        values: For each outcome, the value of each.
        probes: The readout of operators whose means fix the chances of the outcomes.
        to_chances: The matrix that takes those means to the chances.
    """

    members: list[int]
    values: Array
    probes: Operator
    to_chances: Array


class Measurement(NamedTuple):
    """Observables, sorted into settings."""

    settings: list[Setting]

    @classmethod
    def of(cls, observables: Complex) -> Measurement:
        """Sort any matrices. One that would fit two settings is read in the larger alone."""
        return cls([_setting(observables, group) for group in _commuting_groups(observables)])

    def readout(self) -> Operator:
        """Return the readout of all the probes."""
        return sparse.vstack([setting.probes for setting in self.settings], "csr")


@dataclass(frozen=True, eq=False)
class Observed(laws.Law):
    """The means are those of a measurement's probes, and the readings those of its observables."""

    settings: list[Setting]
    outcomes: laws.Frequencies

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        frequencies = self.outcomes.draw(self._chances(means), state, shots, rng)
        read = np.empty((*means.shape[:-1], self._n_observables))
        for index, (members, values, _, _) in enumerate(self.settings):
            read[..., members] = frequencies[..., index, : len(values)] @ values
        return read

    def covariance(self, means: Array, state: QuantumState) -> Array:
        chances = self._chances(means)
        whole = np.zeros((*means.shape[:-1], self._n_observables, self._n_observables))
        for index, (members, values, _, _) in enumerate(self.settings):
            own = laws.of_outcomes(chances[..., index, : len(values)], values)
            whole[..., np.array(members)[:, None], members] = own
        return whole

    @property
    def _n_observables(self) -> int:
        return sum(len(setting.members) for setting in self.settings)

    def _chances(self, means: Array) -> Array:
        """Return a row for each setting, padded with zeros."""
        counts = [len(setting.values) for setting in self.settings]
        chances = np.zeros((*means.shape[:-1], len(counts), max(counts)))
        for index, part in enumerate(np.split(means, np.cumsum(counts[:-1], dtype=int), axis=-1)):
            chances[..., index, : counts[index]] = part @ self.settings[index].to_chances
        return chances.clip(0, 1)


def _setting(observables: Complex, members: list[int]) -> Setting:
    """Probe with products of the members' reflections, as many as there are outcomes.

    The outcomes' own projectors would do, but for spins along x they are dense, while these
    products are Pauli strings. Each probe is 1 or −1 at each outcome, as ``signs`` records.
    """
    values = np.array([each for each, _ in _joint_eigenspaces(observables[members])])
    count = len(values)
    probes, signs = [sparse.eye_array(observables.shape[1], format="csr")], [np.ones(count)]
    span, n_elements = np.zeros((count, count)), 0
    span[0] = count**-0.5
    for observable, column in zip(observables[members], values.T, strict=True):
        factors = _reflections(observable, column) if len(probes) < count else []
        for earlier, (reflection, flips) in itertools.product(range(len(probes)), factors):
            row, known = signs[earlier] * flips, span[: len(probes)]
            beyond = row - known @ row @ known
            if (length := np.linalg.norm(beyond)) > _INDEPENDENT:
                span[len(probes)] = beyond / length
                probes.append(probes[earlier] @ reflection)
                signs.append(row)
                _check_size(n_elements := n_elements + probes[-1].nnz)
    return Setting(
        members, values, fock.operator_readout(probes), np.linalg.inv(np.transpose(signs))
    )


def _reflections(observable: Complex, column: Array) -> list[tuple[Operator, Array]]:
    """Return 2 P − 1 for each eigenspace but the last, and its signs at the values ``column``."""
    spaces = _joint_eigenspaces(observable[None])
    _check_size(sum(int(vectors.any(axis=1).sum()) ** 2 for _, vectors in spaces[:-1]))
    nearest = np.abs(column - np.array([values for values, _ in spaces])).argmin(axis=0)
    reflections = []
    for index, (_, vectors) in enumerate(spaces[:-1]):
        basis = sparse.csr_array(vectors)
        reflection = 2 * basis @ basis.conj().T - sparse.eye_array(len(observable))
        reflection.data[np.abs(reflection.data) < _NO_ELEMENT] = 0
        reflection.eliminate_zeros()
        reflections.append((reflection, np.where(nearest == index, 1.0, -1.0)))
    return reflections


def _check_size(n_elements: float) -> None:
    checks.memory("The observables' projectors", 16 * n_elements, "Use shots=None")


def _commuting_groups(observables: Complex) -> list[list[int]]:
    """Cover the observables with groups, keep the largest, and go on with the rest."""
    commute, left, groups = _commute(observables), np.ones(len(observables), bool), []
    while left.any():
        uncovered, found = left.copy(), []
        while uncovered.any():
            found.append(_grow(int(uncovered.argmax()), left, commute))
            uncovered[found[-1]] = False
        groups.append(max(found, key=len))
        left[groups[-1]] = False
    return groups


def _commute(observables: Complex) -> Mask:
    """Tell for each pair. A commutator is zero if it is so between two vectors with no pattern."""
    checks.memory("The observables' commutators", 6 * len(observables) ** 2, "Use shots=None")
    bra, ket = np.cos(np.arange(1, 2 * observables.shape[1] + 1) ** 2.0).reshape(2, -1)
    products = (bra @ observables) @ (observables @ ket).T
    sizes = np.linalg.norm(observables, axis=(1, 2))
    return np.abs(products - products.T) <= _ROUNDING * np.outer(sizes, sizes)


def _grow(first: int, allowed: Mask, commute: Mask) -> list[int]:
    """Return ``first`` with each allowed observable in turn that commutes with all so far."""
    group, fitting = [first], allowed.copy()
    while True:
        fitting &= commute[group[-1]]
        fitting[group[-1]] = False
        if not fitting.any():
            return sorted(group)
        group.append(int(fitting.argmax()))


def _joint_eigenspaces(commuting: Complex) -> list[_Space]:
    """Split the eigenspaces of the first observable by each further one."""
    spaces: list[_Space] = [((), np.eye(commuting.shape[1], dtype=complex))]
    for observable in commuting:
        gap = _ROUNDING * np.abs(observable).max()
        spaces = [part for space in spaces for part in _split(space, observable, gap)]
    return spaces


def _split(space: _Space, observable: Complex, gap: float) -> list[_Space]:
    known, basis = space
    values, vectors = np.linalg.eigh(basis.conj().T @ observable @ basis)
    starts = np.flatnonzero(np.diff(values) > gap) + 1
    parts = zip(values[[0, *starts]], np.hsplit(basis @ vectors, starts), strict=True)
    return [((*known, value), columns) for value, columns in parts]
