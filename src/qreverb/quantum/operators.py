"""Users' operators and states, from NumPy, SciPy or QuTiP, as checked arrays of our own."""

from typing import Any

import numpy as np
from scipy import sparse

from qreverb.core import InputError, checks
from qreverb.quantum.solvers import lindblad
from qreverb.quantum.solvers.bands import Complex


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


def hermitian_stack(name: str, value: Any, size: int, optional: bool = False) -> Complex:
    """Return Hermitian operators, with shape (n_operators, size, size)."""
    matrices = stack(name, value, size)
    if not (len(matrices) or optional):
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


def check_one_space(**arguments: Any) -> tuple[int, ...] | None:
    """Return the subsystems of QuTiP objects, if they are operators or states and all agree.

    One with a single subsystem says no more than an array does, and goes with any of its size.
    """
    layouts: dict[tuple[int, ...], str] = {}
    for name, given in arguments.items():
        values = given if isinstance(given, list | tuple) else [given]
        for value in (each for each in values if hasattr(each, "issuper")):
            if not (value.isoper or (value.isket and name == "initial")):
                raise InputError(f"{name} must be made of operators, got a QuTiP {value.type}")
            sides = value.dims if value.isoper else value.dims[:1]
            layouts = {tuple(dims): name for dims in sides if len(dims) > 1} | layouts
    if len(layouts) > 1:
        found = " and ".join(f"{list(dims)} in {name}" for dims, name in layouts.items())
        raise InputError(f"QuTiP operators must have the same subsystems, in order, got {found}")
    return next((tuple(map(int, dims)) for dims in layouts), None)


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
