"""Products of Pauli operators. The first qubit is the most significant, and Z|0⟩ = |0⟩."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from qreverb.core import InputError
from qreverb.quantum import fock
from qreverb.quantum.observables import Measurement, Setting
from qreverb.quantum.solvers.bands import Complex, Indices, Operator

_CYCLE = np.array([[1, 1], [1j, -1j]]) / np.sqrt(2)  # It turns X into Z, Y into X and Z into Y.
TURNS = {"x": _CYCLE, "y": _CYCLE @ _CYCLE, "z": np.eye(2)}
"""For each axis, the rotation of a qubit that takes it to z."""

_NAMES = [*"xyz", *map("".join, itertools.product("xyz", repeat=2))]
_ROUNDING = 1e-14  # of an operator's largest element


class Paulis(NamedTuple):
    """Observables by name: a letter stands for each qubit, and two letters for each pair i < j."""

    names: tuple[str, ...]
    n_qubits: int

    @property
    def strings(self) -> list[tuple[str, tuple[int, ...]]]:
        """The letters and the qubits of each, in the order of the features."""
        qubits = range(self.n_qubits)
        return [(n, on) for n in self.names for on in itertools.combinations(qubits, len(n))]

    def by_axis(self) -> dict[str, list[int]]:
        """Return the places of the strings that each axis of measurement gives."""
        places: dict[str, list[int]] = {}
        for place, (name, _) in enumerate(self.strings):
            places.setdefault(name[0], []).append(place)
        return places

    def along_z(self, axis: str) -> Paulis:
        """Return those on one axis, as they are in its ``turned`` frame."""
        return self._replace(names=tuple("z" * len(n) for n in self.names if n[0] == axis))

    def total(self, weights: Any) -> Operator:
        """Return the weighted sum of the strings."""
        rows, columns, values = _elements(*self._masks(), self.n_qubits)
        entries = (values.T * weights).T.ravel(), (rows.ravel(), columns.ravel())
        summed = sparse.csr_array(entries, shape=(2**self.n_qubits,) * 2)
        summed.eliminate_zeros()
        return summed

    def readout(self) -> Operator:
        """Return the readout of their means."""
        return _readout(*self._masks(), self.n_qubits)

    def measurement(self) -> Measurement:
        """Return their measurement, with all qubits read along one axis in each setting."""
        states, settings = np.arange(2**self.n_qubits), []
        for axis, members in self.by_axis().items():
            values = _signs(states[:, None] & self.along_z(axis)._masks()[1])
            if axis == "z":
                probes, to_chances = fock.populations(len(states)), np.eye(len(states))
            else:
                probes = _readout(states, states * (axis == "y"), self.n_qubits)
                to_chances = linalg.hadamard(len(states)) / len(states)
            settings.append(Setting(members, values, probes, to_chances))
        return Measurement(settings)

    def _masks(self) -> tuple[Indices, Indices]:
        """Return for each string the bits that it flips, and those that give it a sign."""
        masks = np.zeros((2, len(strings := self.strings)), np.int64)
        for place, (name, qubits) in enumerate(strings):
            for letter, qubit in zip(name, qubits, strict=True):
                bit = 1 << (self.n_qubits - 1 - qubit)
                masks[0, place] += bit * (letter != "z")
                masks[1, place] += bit * (letter != "x")
        return masks[0], masks[1]


def are_names(value: Any) -> bool:
    """Tell observables given by name from matrices."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str)


def check_names(value: Any) -> tuple[str, ...]:
    """Return one name or a list of them as a tuple, in lower case."""
    given = value if isinstance(value, list | tuple) else [value]
    names = tuple(name.lower() if isinstance(name, str) else "" for name in given)
    if not names or not set(names) <= set(_NAMES) or len(set(names)) < len(names):
        raise InputError(
            'observables must be different names of one or two letters, such as "z", "zz" or '
            f'"xy", got {value!r:.80}'
        )
    return names


def turned(operator: Operator, turn: Complex) -> Operator:
    """Return an operator, sparse or not, after the same rotation of every qubit."""
    size, least = operator.shape[0], _ROUNDING * abs(operator).max()
    for before in 2 ** np.arange(size.bit_length() - 1):
        one = sparse.kron(sparse.eye_array(before), turn)
        one = sparse.kron(one, sparse.eye_array(size // before // 2), "csr")
        operator = one @ operator @ one.conj().T
        if sparse.issparse(operator):
            parts = operator.data.view(float)
            parts[np.abs(parts) < least] = 0
            operator.eliminate_zeros()
    return operator


def _signs(bits: Indices) -> Any:
    return 1.0 - 2 * (np.bitwise_count(bits) % 2)


def _elements(flips: Indices, signs: Indices, n_qubits: int) -> tuple[Indices, Indices, Complex]:
    """Return the rows, columns and values of the elements, with a row of them for each string."""
    columns = np.tile(np.arange(2**n_qubits), (len(flips), 1))
    phases = np.array([1, 1j, -1, -1j])[np.bitwise_count(flips & signs) % 4]
    return columns ^ flips[:, None], columns, phases[:, None] * _signs(columns & signs[:, None])


def _readout(flips: Indices, signs: Indices, n_qubits: int) -> Operator:
    rows, columns, values = _elements(flips, signs, n_qubits)
    size = 2**n_qubits
    entries = values.ravel(), (columns * size + rows).ravel(), np.arange(len(flips) + 1) * size
    return sparse.csr_array(entries, shape=(len(flips), size**2))
