"""Which matrices are states, and what to do with those that are not."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, checks
from qreverb.gaussian import algebra

TOLERANCE = 1e-6
"""Relative to the diagonal. Pure states that were stored as float32 pass."""

_OR_MEANS = "or have their means as a further column"


def is_physical(states: ArrayLike, tolerance: float = TOLERANCE) -> NDArray[np.bool_]:
    """Tell whether each matrix is symmetric and obeys the uncertainty relation σ + iJ ≥ 0.

    Args:
        states: Matrices of shape (..., 2k, 2k), or with means.
        tolerance: Relative to the diagonal. The default lets float32 rounding pass.

    >>> qr.states.is_physical([np.eye(2), np.eye(2) / 2])
    array([ True, False])
    """
    matrices = check_matrices("states", states)
    physical = _are_physical(matrices, checks.positive("tolerance", tolerance))
    return physical.reshape(matrices.shape[:-2])[()]


def make_physical(states: ArrayLike) -> Array:
    """Project noisy estimates onto the physical states. Physical ones come back unchanged.

    In the Frobenius norm, the result is no farther than the estimate from any physical state,
    the true one included. For a small violation it is the nearest physical state.

    >>> qr.states.make_physical(np.eye(2) / 2).round(12)
    array([[1., 0.],
           [0., 1.]])
    """
    matrices = check_matrices("states", states)
    return algebra.project(flatten(matrices)).reshape(matrices.shape)


def has_state_shape(shape: tuple[int, ...]) -> bool:
    """Tell whether a shape is (..., 2k, 2k), or has one more column for the means."""
    size, width = (0, 0, *shape)[-2:]
    return size > 0 and size % 2 == 0 and width in (size, size + 1)


def are_states(values: Array) -> bool:
    """Tell whether the steps of a series are physical states, or arrays of them."""
    return has_state_shape(values.shape[1:]) and bool(is_physical(values).all())


def flatten(matrices: Array) -> Array:
    """Merge the leading axes into one."""
    return matrices.reshape(-1, *matrices.shape[-2:])


def check_matrices(name: str, value: ArrayLike) -> Array:
    """Return finite matrices of shape (..., 2k, 2k)."""
    matrices = checks.array(name, value)
    if not has_state_shape(matrices.shape):
        raise InputError(
            f"{name} must be covariance matrices of shape (..., 2k, 2k), {_OR_MEANS}, "
            f"got {matrices.shape}"
        )
    return matrices


def check_states(name: str, value: ArrayLike) -> Array:
    """Return physical states of shape (..., 2k, 2k)."""
    matrices = check_matrices(name, value)
    _require_physical(name, matrices, "index")
    return matrices


def check_state_series(name: str, value: ArrayLike) -> Array:
    """Return one series of physical states, of shape (T, 2k, 2k)."""
    matrices = checks.series(name, value)
    if matrices.shape == (0,):
        return np.empty((0, 2, 2))
    if matrices.ndim != 3 or not has_state_shape(matrices.shape):
        hint = ". A single step is state[None], and np.stack joins steps into one series"
        raise InputError(
            f"{name} must be a series of covariance matrices of shape (T, 2k, 2k), {_OR_MEANS}, "
            f"got {matrices.shape}{hint if has_state_shape(matrices.shape[:2]) else ''}"
        )
    _require_physical(name, matrices, "step")
    return matrices


def _are_physical(matrices: Array, tolerance: float) -> NDArray[np.bool_]:
    return algebra.are_physical(algebra.covariances(flatten(matrices)), tolerance)


def _require_physical(name: str, matrices: Array, place: str) -> None:
    physical = _are_physical(matrices, TOLERANCE)
    if np.count_nonzero(physical) < len(physical):
        index = np.unravel_index(physical.argmin(), matrices.shape[:-2])
        where = f" at {place} {', '.join(map(str, index))}" if index else ""
        cause = _diagnose(algebra.covariances(matrices[index]))
        raise InputError(f"{name} is not a physical state{where}: {cause}")


def _diagnose(matrix: Array) -> str:
    convention = "Here the vacuum is the identity (ħ = 2) and the order is x1, p1, x2, p2"
    if np.abs(matrix - matrix.T).max() > TOLERANCE * np.abs(matrix.diagonal()).min():
        return f"it is not symmetric. {convention}, with real, symmetrized moments"
    from_xxpp = np.arange(len(matrix)).reshape(2, -1).T.ravel()
    reordered = matrix[np.ix_(from_xxpp, from_xxpp)]
    guesses = {
        'order="xxpp"': reordered,
        "hbar=1": 2 * matrix,
        'order="xxpp", hbar=1': 2 * reordered,
        "hbar=0.5": 4 * matrix,
    }
    problem = f"it breaks the uncertainty relation. {convention}"
    noise = "states.make_physical projects a noisy estimate"
    for arguments, converted in guesses.items():
        if is_physical(converted):
            return f"{problem}; states.from_convention(..., {arguments}) would fit, and {noise}"
    return f"{problem}; {noise}"
