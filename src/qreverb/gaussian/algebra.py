"""The algebra of Gaussian states.

Arrays of states have shape (count, 2k, 2k), or (count, 2k, 2k + 1) with their means as the last
column.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.compiled import kernel

_EPSILON = np.finfo(float).eps


def symplectic_form(n_modes: int) -> Array:
    """Return J, the direct sum of [[0, 1], [-1, 0]] over the modes."""
    above = np.diag(1.0 - np.arange(2 * n_modes - 1) % 2, 1)
    return above - above.T


def has_means(states: Array) -> bool:
    """Tell whether states have a column of means."""
    return states.shape[-1] > states.shape[-2]


def covariances(states: Array) -> Array:
    """Return σ."""
    return np.ascontiguousarray(states[..., : states.shape[-2]])


def means(states: Array) -> Array:
    """Return μ, which is 0 for states that have no such column."""
    return states[..., states.shape[-2] :].sum(axis=-1)


@functools.cache
def triangle(size: int, width: int | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of a symmetric matrix's independent elements, row by row."""
    rows, columns = np.triu_indices(size, 0, width)
    return rows, columns


def elements(matrices: Array) -> Array:
    """Return the independent elements of symmetric matrices, or of states with means."""
    size, width = matrices.shape[-2:]
    rows, columns = triangle(size, width)
    flat = matrices.reshape(*matrices.shape[:-2], size * width)
    return flat.take(rows * width + columns, axis=-1)


def from_elements(values: Array, shape: tuple[int, ...] | None = None) -> Array:
    """Undo ``elements``. By default the matrices are square."""
    size, width = shape or [math.isqrt(2 * values.shape[-1])] * 2
    rows, columns = triangle(size, width)
    places = np.empty((width, width), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return values.take(places[:size], axis=-1)


@kernel
def are_physical(states: Array, tolerance: float) -> NDArray[np.bool_]:
    """Test σ = σᵀ and σ + iJ ≥ 0, with a tolerance relative to the diagonal, by elimination."""
    size = states.shape[1]
    physical = np.empty(len(states), np.bool_)
    work = np.empty((size, size), np.complex128)
    for index in range(len(states)):
        holds = True
        for i in range(size):
            work[i, i] = states[index, i, i] * (1 + tolerance)
            for j in range(i):
                gap = states[index, i, j] - states[index, j, i]
                holds &= gap * gap <= tolerance**2 * states[index, i, i] * states[index, j, j]
                work[i, j] = complex(states[index, i, j], -1.0 if i == j + 1 and i % 2 else 0.0)
        for k in range(size):
            holds &= work[k, k].real > 0
            for i in range(k + 1, size):
                ratio = work[i, k] * (1 / work[k, k].real)
                for j in range(k + 1, i + 1):
                    work[i, j] -= ratio * work[j, k].conjugate()
        physical[index] = holds
    return physical


def project(states: Array) -> Array:
    """Return physical states near the given matrices. Means stay as they are.

    Every physical state lies in the half-space tr(N (σ + iJ)) ≥ 0, where -N is the negative part
    of the present σ + iJ. Projecting on such half-spaces in turn therefore never moves away from
    any physical state, and it converges like Newton's method.
    """
    if has_means(states):
        return np.concatenate([project(covariances(states)), states[..., -1:]], axis=-1)
    result = (states + states.mT) / 2
    form = 1j * symplectic_form(states.shape[1] // 2)
    unphysical = active = np.flatnonzero(~are_physical(result, 64 * _EPSILON))
    for _ in range(30):
        if not active.size:
            break
        values, vectors = np.linalg.eigh(result[active] + form)
        deficit = np.maximum(-values, 0)
        direction = ((vectors * deficit[:, None]) @ vectors.conj().mT).real
        length = (deficit**2).sum(1) / np.maximum((direction**2).sum((1, 2)), 1e-300)
        result[active] += length[:, None, None] / 2 * (direction + direction.mT)
        active = active[deficit[:, 0] > 1e-6 * np.abs(values[:, -1])]
    if unphysical.size:
        values = np.linalg.eigvalsh(result[unphysical] + form)
        lift = np.maximum(16 * _EPSILON * values[:, -1] - values[:, 0], 0)
        result[unphysical] += lift[:, None, None] * np.eye(states.shape[1])
    return result


def trace(states: Array) -> Array:
    """Return tr σ."""
    return np.einsum("...ii->...", covariances(states))


def energy(states: Array) -> Array:
    """Return Σ (⟨n⟩ + 1/2) = (tr σ + μᵀμ) / 4."""
    return (trace(states) + np.square(states[..., states.shape[-2] :]).sum(axis=(-2, -1))) / 4


def determinant(states: Array) -> Array:
    """Return det σ."""
    if states.shape[1] == 2:
        return states[:, 0, 0] * states[:, 1, 1] - states[:, 0, 1] * states[:, 1, 0]
    return np.linalg.det(covariances(states))


def symplectic_eigenvalues(states: Array) -> Array:
    """Return the k symplectic eigenvalues of positive definite matrices, smallest first.

    They are the singular values of the antisymmetric Lᵀ J L, where σ = L Lᵀ.
    """
    states, n_modes = covariances(states), states.shape[1] // 2
    if n_modes == 1:
        return np.sqrt(determinant(states))[:, None]
    if n_modes == 2:
        return _two_mode_eigenvalues(states)
    factor = np.linalg.cholesky(states)
    return np.linalg.svdvals(factor.mT @ symplectic_form(n_modes) @ factor)[:, ::-2]


@kernel
def _two_mode_eigenvalues(states: Array) -> Array:
    """Split Lᵀ J L into its self-dual halves, which stays accurate for equal eigenvalues."""
    eigenvalues = np.empty((len(states), 2))
    f = np.zeros((4, 4))
    for index in range(len(states)):
        for i in range(4):
            for j in range(i + 1):
                rest = states[index, i, j]
                for k in range(j):
                    rest -= f[i, k] * f[j, k]
                f[i, j] = math.sqrt(rest) if i == j else rest / f[j, j]
        a01 = f[0, 0] * f[1, 1] + f[2, 0] * f[3, 1] - f[3, 0] * f[2, 1]
        a02, a03 = f[2, 0] * f[3, 2] - f[3, 0] * f[2, 2], f[2, 0] * f[3, 3]
        a12, a13 = f[2, 1] * f[3, 2] - f[3, 1] * f[2, 2], f[2, 1] * f[3, 3]
        a23 = f[2, 2] * f[3, 3]
        total = math.sqrt((a01 + a23) ** 2 + (a02 - a13) ** 2 + (a03 + a12) ** 2)
        gap = math.sqrt((a01 - a23) ** 2 + (a02 + a13) ** 2 + (a03 - a12) ** 2)
        eigenvalues[index, 1] = (total + gap) / 2
        eigenvalues[index, 0] = f[0, 0] * f[1, 1] * a23 / eigenvalues[index, 1]
    return eigenvalues


def signed_log_negativity(states: Array, modes: list[int] | None = None) -> Array:
    """Return the logarithmic negativity in bits or, where that is 0, -log₂ ν̃₋ ≤ 0.

    ν̃ are the symplectic eigenvalues after transposing ``modes``, by default the first half.
    """
    signs = np.ones(states.shape[1])
    signs[2 * np.array(modes or range(states.shape[1] // 4)) + 1] = -1
    bits = -np.log2(symplectic_eigenvalues(covariances(states) * np.outer(signs, signs)))
    return bits[:, 0] + np.maximum(bits[:, 1:], 0).sum(1)


def fidelity(first: Array, second: Array) -> Array:
    """Return the squared fidelity (Banchi, Braunstein and Pirandola, 2015).

    It has a square-root singularity at pure states, so an impurity no larger than rounding is
    taken as none. One-mode matrices need not be physical; the result may then be NaN.
    """
    if has_means(first) or has_means(second):
        gap = means(first) - means(second)
        first, second = covariances(first), covariances(second)
        distance = np.vecdot(gap, np.linalg.solve(first + second, gap[..., None])[..., 0])
        with np.errstate(over="ignore", invalid="ignore"):
            return fidelity(first, second) * np.exp(-distance / 2)
    total = first + second
    if first.shape[1] == 2:
        mixing, spread = _impurity(first) * _impurity(second), determinant(total)
        with np.errstate(invalid="ignore", divide="ignore"):
            return 2 * (np.sqrt(spread + mixing) + np.sqrt(mixing)) / spread
    form = symplectic_form(first.shape[1] // 2)
    auxiliary = np.linalg.solve(total, form + second @ form @ first)
    excess = np.abs(np.linalg.eigvals(auxiliary)) - 1
    rounding = 4 * _EPSILON * (auxiliary**2).sum((1, 2))[:, None]
    excess = np.where(excess > rounding, excess, 0)
    # The eigenvalues come in pairs, and each pair counts once.
    logarithm = np.log1p(excess + np.sqrt(excess * (2 + excess))).sum(1) / 2
    return np.exp(logarithm - np.linalg.slogdet(total / 2)[1] / 2)


def _impurity(states: Array) -> Array:
    excess = determinant(states) - 1
    rounding = 16 * _EPSILON * np.abs(states[:, 0, 0] * states[:, 1, 1])
    return np.where(np.abs(excess) > rounding, excess, 0)
