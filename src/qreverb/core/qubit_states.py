"""States of qubits, as density matrices and as Bloch vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import checks
from qreverb.core.checks import Array
from qreverb.errors import InputError

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

_ROUNDING = 1e-6  # A state that was kept in single precision is physical to within this.
_PURE = 1e-14  # A smaller impurity is rounding, which a root would magnify.


def qubit(vectors: ArrayLike) -> NDArray[np.complex128]:
    """Return the density matrices of Bloch vectors (⟨X⟩, ⟨Y⟩, ⟨Z⟩), on any leading axes.

    A vector longer than 1, such as a noisy estimate, gives the nearest state, which is pure.

    >>> qr.states.qubit([0, 0, -2]).real
    array([[0., 0.],
           [0., 1.]])
    """
    values = checks.array("vectors", vectors)
    if values.shape[-1:] != (3,):
        raise InputError(f"vectors must have shape (..., 3), got {values.shape}")
    return (np.eye(2) + np.tensordot(within_ball(values), PAULI, 1)) / 2


def bloch(states: ArrayLike) -> Array:
    """Return the Bloch vectors (⟨X⟩, ⟨Y⟩, ⟨Z⟩) of qubits' ``states``, of shape (..., 2, 2).

    >>> qr.states.bloch([[0.5, 0.5], [0.5, 0.5]])
    array([1., 0., 0.])
    """
    return _vectors("states", states)


def within_ball(vectors: Array) -> Array:
    """Shorten the vectors that are longer than 1."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1)


def fidelity(first: Array, second: Array) -> Array:
    """Return the squared Uhlmann fidelity of states that are given as Bloch vectors."""
    impurities = [1 - (each**2).sum(axis=-1) for each in (first, second)]
    both = np.prod([np.where(each > _PURE, each, 0) for each in impurities], axis=0)
    return (1 + (first * second).sum(axis=-1) + np.sqrt(both)) / 2


def as_real(inputs: Any) -> Any:
    """Return complex density matrices as Bloch vectors, shape (T, n_qubits, 3). Leave all else.

    Whatever takes inputs for any reservoir does this first, since features and models are real.
    """
    if checks.is_several(inputs):
        return list(map(as_real, inputs))
    if type(inputs) is list and inputs and all(hasattr(each, "full") for each in inputs):
        return as_real(checks.as_numpy("inputs", [each.full() for each in inputs]))  # QuTiP's
    values = checks.as_numpy("inputs", inputs) if type(inputs) is list else inputs
    is_complex = isinstance(values, np.ndarray) and values.dtype.kind == "c"
    return _series(values) if is_complex and _has_matrices(values) else inputs


def to_encode(inputs: ArrayLike, mixed: bool) -> Array:
    """Return the Bloch vectors, shape (T, n_qubits, 3), of a series of states or of numbers.

    A number u stands for √(1 − u) |0⟩ + √u |1⟩, or for the ``mixed`` state with its populations.
    """
    if checks.complex_array("inputs", given := as_real(inputs)).dtype.kind == "c":
        raise InputError(
            "complex inputs must be density matrices, of shape (T, 2, 2), and not kets"
        )
    series = checks.series("inputs", given)
    if _has_matrices(series):
        return _series(series)
    if series.ndim == 3 and series.shape[2] == 3:
        return _physical("inputs", series)
    if series.ndim > 2:
        raise InputError(
            "inputs must be numbers, or density matrices of shape (T, 2, 2) or "
            f"(T, n_qubits, 2, 2), got shape {series.shape}"
        )
    numbers = within_unit(checks.table("inputs", series))
    coherence = 2 * np.sqrt(numbers * (1 - numbers)) * (not mixed)
    return np.stack([coherence, 0 * numbers, 1 - 2 * numbers], axis=-1)


def within_unit(numbers: Array) -> Array:
    """Return a table of the numbers that a qubit can encode."""
    if (outside := np.abs(numbers - 0.5) > 0.5 + _ROUNDING).any():
        raise InputError(
            "inputs must be from 0 to 1, since each is a qubit's chance of being 1, but row "
            f"{outside.any(axis=1).argmax()} holds {numbers[outside][0]:g}. Scale them, or let a "
            "model do so"
        )
    return numbers.clip(0, 1)


def _has_matrices(series: NDArray[Any]) -> bool:
    return series.ndim in (3, 4) and series.shape[-2:] == (2, 2)


def _series(matrices: NDArray[Any]) -> Array:
    return _vectors("inputs", matrices[:, None] if matrices.ndim == 3 else matrices)


def _vectors(name: str, states: ArrayLike) -> Array:
    matrices = checks.complex_array(name, states)
    if matrices.shape[-2:] != (2, 2):
        raise InputError(f"{name} must have shape (..., 2, 2), got {matrices.shape}")
    asymmetry = np.abs(matrices - matrices.conj().swapaxes(-1, -2)).max(axis=(-1, -2))
    _require(name, asymmetry, "is not Hermitian")
    _require(name, np.abs(np.einsum("...ii", matrices) - 1), "has a trace other than 1")
    return _physical(name, np.einsum("...ij,pji->...p", matrices, PAULI).real.copy())


def _physical(name: str, vectors: Array) -> Array:
    _require(name, np.linalg.norm(vectors, axis=-1) - 1, "has a negative eigenvalue")
    return within_ball(vectors)


def _require(name: str, misses: Array, problem: str) -> None:
    if (wrong := np.atleast_1d(misses) > _ROUNDING).any():
        row = np.argwhere(wrong)[0, 0]
        raise InputError(f"{name} must be density matrices of qubits, but row {row} {problem}")
