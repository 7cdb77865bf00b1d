"""Users' operators and states, from NumPy, SciPy or QuTiP, as checked arrays of our own."""

from typing import Any

import numpy as np
from scipy import sparse

from qreverb import checks
from qreverb.checks import Array
from qreverb.errors import InputError
from qreverb.physics import lindblad
from qreverb.physics.bands import Complex, Operator


def hamiltonian(value: Any) -> Complex:
    """Return a Hermitian matrix of any size that fits in memory."""
    matrix = _dense("hamiltonian", value)
    if matrix.ndim != 2 or not 2 <= len(matrix) == matrix.shape[1]:
        raise InputError(f"hamiltonian must be a square matrix, got shape {matrix.shape}")
    return _hermitian("hamiltonian", matrix)


def stack(name: str, value: Any, size: int) -> Complex:
    """Return one operator or a list of them, with shape (n_operators, size, size)."""
    if isinstance(value, list | tuple) and all(len(_shape(one)) == 2 for one in value):
        checks.memory(name, 4 * len(value) * size**2)
        matrices = [_dense(name, one) for one in value]
    else:
        whole = _dense(name, value)
        matrices = list(whole) if whole.ndim == 3 else [whole]
    for index, matrix in enumerate(matrices):
        if matrix.shape != (size, size):
            raise InputError(
                f"{name}[{index}] must be {size} × {size} like the hamiltonian, "
                f"got shape {matrix.shape}"
            )
    return np.array(matrices, complex).reshape(-1, size, size)


def hermitian_stack(name: str, value: Any, size: int) -> Complex:
    """Return at least one Hermitian operator, with shape (n_operators, size, size)."""
    matrices = stack(name, value, size)
    if not len(matrices):
        raise InputError(f"{name} must hold at least one operator, got none")
    for index, matrix in enumerate(matrices):
        matrix[:] = _hermitian(f"{name}[{index}]", matrix)
    return matrices


def density(name: str, value: Any, size: int) -> Complex:
    """Return a ket or a density matrix as a density matrix."""
    matrix = _dense(name, value)
    if matrix.shape in ((size,), (size, 1)):
        matrix = np.outer(matrix, matrix.conj())
    if matrix.shape != (size, size):
        raise InputError(
            f"{name} must be a ket or a density matrix of dimension {size}, "
            f"got shape {matrix.shape}"
        )
    matrix = _hermitian(name, matrix)
    if abs((trace := matrix.trace().real) - 1) > 1e-7:
        raise InputError(f"{name} must be normalized, but its probabilities sum to {trace:.9g}")
    if (lowest := np.linalg.eigvalsh(matrix)[0]) < -1e-7:
        raise InputError(f"{name} must have no negative eigenvalue, got {lowest:.3g}")
    return matrix


def outcomes(observables: Complex) -> tuple[Array, list[Operator]]:
    """Return each observable's distinct eigenvalues in a row, and all their projectors in order.

    Outcomes that never occur fill the rows to one length.
    """
    spectra = [_eigenspaces(observable) for observable in observables]
    eigenvalues = np.zeros((len(spectra), max(map(len, spectra))))
    filled = sum(np.count_nonzero(v.any(axis=1)) ** 2 for one in spectra for _, v in one)
    checks.memory("The observables' projectors", 16 * int(filled), "Use shots=None")
    projectors = []
    for row, spectrum in zip(eigenvalues, spectra, strict=True):
        row[: len(spectrum)] = [value for value, _ in spectrum]
        bases = [sparse.csr_array(vectors) for _, vectors in spectrum]
        projectors += [basis @ basis.conj().T for basis in bases]
        projectors += [sparse.csr_array(observables.shape[1:])] * (len(row) - len(spectrum))
    return eigenvalues, projectors


def _eigenspaces(observable: Complex) -> list[tuple[float, Complex]]:
    values, vectors = np.linalg.eigh(observable)
    (last,) = np.nonzero(np.diff(values) > 1e-10 * np.abs(values).max())
    return list(zip(values[[0, *last + 1]], np.hsplit(vectors, last + 1), strict=True))


def _shape(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def _dense(name: str, value: Any) -> Complex:
    """Return a finite complex copy. A QuTiP object is known by its method ``full``."""
    lindblad.check_dimension(max(_shape(value), default=0))
    if hasattr(value, "full") or sparse.issparse(value):
        value = value.full() if hasattr(value, "full") else value.toarray()
    try:
        matrix = np.array(checks.as_numpy(name, value), complex, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be made of constant NumPy, SciPy or QuTiP matrices of one size, "
            f"got {type(value).__name__}"
        ) from error
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} must be made of finite numbers")
    return matrix


def _hermitian(name: str, matrix: Complex) -> Complex:
    adjoint = matrix.conj().T
    if np.abs(matrix - adjoint).max() > 1e-10 * np.abs(matrix).max():
        raise InputError(f"{name} must be Hermitian. For an operator A, use A + A† or i (A − A†)")
    return (matrix + adjoint) / 2
