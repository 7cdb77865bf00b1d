"""Conversion from and to the conventions of other libraries."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, checks
from qreverb.gaussian.physicality import check_matrices


def from_convention(states: ArrayLike, *, order: str = "xpxp", hbar: float = 2.0) -> Array:
    """Convert states whose vacuum is (ħ / 2) I, in "xpxp" or "xxpp" order, to qreverb's.

    thewalrus has ``order="xxpp"``, and QuTiP has ``hbar=1``.

    >>> qr.states.from_convention(np.diag([1, 2, 3, 4]), order="xxpp", hbar=1).diagonal()
    array([2., 6., 4., 8.])
    """
    matrices = check_matrices("states", states)
    places = _places(order, matrices.shape[-2])
    return _converted(matrices, places, 2 / checks.positive("hbar", hbar))


def to_convention(states: ArrayLike, *, order: str = "xpxp", hbar: float = 2.0) -> Array:
    """Convert qreverb's ``states`` to another ``order`` and ``hbar``: see ``from_convention``.

    >>> qr.states.to_convention(np.diag([2, 6, 4, 8]), order="xxpp", hbar=1).diagonal()
    array([1., 2., 3., 4.])
    """
    matrices = check_matrices("states", states)
    places = _places(order, matrices.shape[-2]).argsort()
    return _converted(matrices, places, checks.positive("hbar", hbar) / 2)


def _converted(states: Array, places: NDArray[np.intp], factor: float) -> Array:
    """Reorder the quadratures, and multiply their variances by ``factor``."""
    rows = states.take(places, -2)
    means = rows[..., len(places) :] * factor**0.5
    return np.concatenate([rows.take(places, -1) * factor, means], axis=-1)


def _places(order: str, size: int) -> NDArray[np.intp]:
    """Return where x1, p1, x2, p2, ... stand in the other order."""
    interleaved = checks.choice("order", order, ("xpxp", "xxpp")) == "xpxp"
    return np.arange(size) if interleaved else np.arange(size).reshape(2, -1).T.ravel()
