"""Properties of states. Matrices that are not physical are refused."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks
from qreverb.gaussian import algebra
from qreverb.gaussian.families import check_broadcast, displaced
from qreverb.gaussian.physicality import check_matrices, check_states, flatten


def fidelity(first: ArrayLike, second: ArrayLike) -> Array:
    """Return the squared fidelity (tr √(√ρ ρ′ √ρ))² of the states ``first`` and ``second``.

    Their leading axes broadcast, so one state can be compared with a whole series.

    >>> qr.states.fidelity(qr.states.vacuum(), qr.states.squeezed_thermal(photons=[0, 1]))
    array([1. , 0.5])
    """
    given = {"first": check_states("first", first), "second": check_states("second", second)}
    a, b = given.values()
    if algebra.has_means(a) != algebra.has_means(b):
        given = {name: displaced(each, 0) for name, each in given.items()}
    a, b = check_broadcast(given)
    values = algebra.fidelity(_exactly_physical(a), _exactly_physical(b))
    return np.minimum(values, 1).reshape(a.shape[:-2])[()]


def purity(states: ArrayLike) -> Array:
    """Return tr ρ² = 1 / √det σ for each of the ``states``.

    >>> qr.states.purity(qr.states.squeezed_thermal(photons=[0, 0.5], squeezing=1))
    array([1. , 0.5])
    """
    matrices = check_states("states", states)
    values = np.maximum(algebra.determinant(flatten(matrices)), 1) ** -0.5
    return values.reshape(matrices.shape[:-2])[()]


def energy(states: ArrayLike) -> Array:
    """Return Σ (⟨n⟩ + 1/2) = (tr σ + μᵀμ) / 4 for each of the ``states``, in units of ħω.

    >>> qr.states.energy(qr.states.squeezed_thermal(photons=[0, 2]))
    array([0.5, 2.5])
    """
    return algebra.energy(check_states("states", states))


def covariance(states: ArrayLike) -> Array:
    """Return σ, of shape (..., 2k, 2k), whether or not the ``states`` have means.

    >>> qr.states.covariance(qr.states.displaced(qr.states.vacuum(), [3, 0]))
    array([[1., 0.],
           [0., 1.]])
    """
    return algebra.covariances(check_matrices("states", states)).copy()


def means(states: ArrayLike) -> Array:
    """Return μ = (⟨x1⟩, ⟨p1⟩, ...), of shape (..., 2k). Plain covariance ``states`` have 0.

    >>> qr.states.means(qr.states.displaced(qr.states.vacuum(), [3, 0]))
    array([3., 0.])
    """
    return algebra.means(check_matrices("states", states))


def symplectic_eigenvalues(states: ArrayLike) -> Array:
    """Return the k symplectic eigenvalues of each of the ``states``, smallest first.

    They are 1 + 2n for the thermal photons n, so a pure state's are all 1.

    >>> qr.states.symplectic_eigenvalues(qr.states.two_mode_squeezed_thermal(1, 0.5))
    array([3., 3.])
    """
    matrices = check_states("states", states)
    values = algebra.symplectic_eigenvalues(_exactly_physical(matrices))
    return values.reshape(*matrices.shape[:-2], matrices.shape[-2] // 2)


def log_negativity(states: ArrayLike, modes: int | Sequence[int] | None = None) -> Array:
    """Return the logarithmic negativity, in bits, between ``modes`` and the other modes.

    Args:
        states: Of two or more modes.
        modes: Those on one side, counted from 0. By default the first ⌊k / 2⌋.

    >>> qr.states.log_negativity(qr.states.two_mode_squeezed_thermal(squeezing=[0, 0.5])).round(3)
    array([0.   , 1.443])
    """
    matrices = check_states("states", states)
    n_modes = matrices.shape[-2] // 2
    chosen = range(n_modes // 2) if modes is None else modes
    side = sorted(set(np.ravel(checks.integers("modes", chosen, 0, n_modes - 1)).tolist()))
    if not 0 < len(side) < n_modes:
        raise InputError(
            f"entanglement needs modes on both sides, got modes {side} of a {n_modes}-mode state"
        )
    values = algebra.signed_log_negativity(_exactly_physical(matrices), side)
    return np.maximum(values, 0).reshape(matrices.shape[:-2])[()]


def _exactly_physical(matrices: Array) -> Array:
    """Remove the violations that validation lets pass, whose square roots would be NaN."""
    return algebra.project(flatten(matrices))
