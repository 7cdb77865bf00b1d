"""Families of states. Parameters broadcast against each other."""

import math

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks, seeds
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import check_matrices

MAX_SQUEEZING = 8.0
"""About 70 dB. Past it, float64 keeps no digit of the squeezed variance of a rotated state."""


def vacuum(n_modes: int = 1) -> Array:
    """Return the vacuum of ``n_modes`` modes: the identity, of shape (2k, 2k).

    >>> qr.states.vacuum()
    array([[1., 0.],
           [0., 1.]])
    """
    size = 2 * checks.integer("n_modes", n_modes, 1)
    checks.memory("the state", size**2)
    return np.eye(size)


def squeezed_thermal(
    photons: ArrayLike = 0.0, squeezing: ArrayLike = 0.0, angle: ArrayLike = 0.0
) -> Array:
    """Return (1 + 2n) [[c + s cos φ, s sin φ], [s sin φ, c - s cos φ]].

    Here n is the number of thermal ``photons``, φ the ``angle``, and c = cosh 2r and s = sinh 2r
    for the ``squeezing`` r. At angle 0, p is the squeezed quadrature.

    >>> qr.states.squeezed_thermal(photons=1, squeezing=0.5).round(3)
    array([[8.155, 0.   ],
           [0.   , 1.104]])
    """
    cosh, sinh, phase = _hyperbolic(photons, squeezing, angle, size=2)
    # NumPy vectorizes the tangent, but not the sine and cosine.
    tangent = np.tan(phase / 2)
    scale = sinh / (1 + tangent**2)
    along = scale * (1 - tangent**2)
    states = np.empty((*cosh.shape, 2, 2))
    states[..., 0, 0], states[..., 1, 1] = cosh + along, cosh - along
    states[..., 0, 1] = states[..., 1, 0] = 2 * scale * tangent
    return states


def two_mode_squeezed_thermal(photons: ArrayLike = 0.0, squeezing: ArrayLike = 0.0) -> Array:
    """Return (1 + 2n) [[c I, s Z], [s Z, c I]], with Z = diag(1, -1).

    Here n is the number of thermal ``photons`` in each mode, and c = cosh 2r and s = sinh 2r for
    the ``squeezing`` r.

    >>> qr.states.two_mode_squeezed_thermal(photons=[0, 1, 2], squeezing=0.5).shape
    (3, 4, 4)
    """
    cosh, sinh, _ = _hyperbolic(photons, squeezing, 0.0, size=4)
    states = np.zeros((*cosh.shape, 4, 4))
    states[..., range(4), range(4)] = cosh[..., None]
    states[..., 0, 2] = states[..., 2, 0] = sinh
    states[..., 1, 3] = states[..., 3, 1] = -sinh
    return states


def displaced(states: ArrayLike, shift: ArrayLike) -> Array:
    """Return the states with ``shift`` added to their means, in shape (..., 2k, 2k + 1).

    The last column is (⟨x1⟩, ⟨p1⟩, ...). A coherent state α has (2 Re α, 2 Im α). The last axis
    of ``shift`` has 2k values, and its leading axes broadcast with those of the states.

    >>> qr.states.displaced(qr.states.vacuum(), [3, 0])
    array([[1., 0., 3.],
           [0., 1., 0.]])
    """
    matrices, moved = check_matrices("states", states), checks.array("shift", shift)
    size = matrices.shape[-2]
    if moved.shape[-1:] != (size,) and (moved.ndim or moved):
        raise InputError(f"shift must have shape (..., {size}), got {moved.shape}")
    means, moved = check_broadcast({"the means": algebra.means(matrices), "shift": moved}, size + 1)
    result = np.empty((*means.shape, size + 1))
    result[..., :size], result[..., size] = matrices[..., :size], means + moved
    return result


def random(
    count: int | tuple[int, ...] = (),
    n_modes: int = 1,
    *,
    max_photons: float = 1.25,
    max_squeezing: float = 0.75,
    seed: int | np.random.Generator | None = None,
) -> Array:
    """Draw general states: thermal modes, an interferometer, squeezers, and another one.

    Every zero-mean Gaussian state has that form. The interferometers are Haar random, and each
    mode's photons and squeezing are uniform from 0 to their maximum.

    Args:
        count: How many, or the shape of the leading axes. By default one state, with none.
        n_modes: k. Each state has shape (2k, 2k).
        max_photons: The most thermal photons in a mode.
        max_squeezing: The largest squeezing r of a mode.
        seed: A number or a NumPy generator.

    >>> qr.states.random(1000, n_modes=3, seed=0).shape
    (1000, 6, 6)
    """
    lengths = count if isinstance(count, tuple) else (count,)
    shape = (*(checks.integer("count", n) for n in lengths), checks.integer("n_modes", n_modes, 1))
    checks.memory("the states", 16 * math.prod(shape) * shape[-1])
    rng = np.random.default_rng(
        seed if isinstance(seed, np.random.Generator) else seeds.resolve(seed)
    )
    photons = rng.uniform(0, checks.number("max_photons", max_photons, 0), shape)
    squeezing = rng.uniform(
        0, checks.number("max_squeezing", max_squeezing, 0, MAX_SQUEEZING), shape
    )
    stretch = np.exp(squeezing[..., None] * [1, -1]).reshape(*shape[:-1], 2 * shape[-1], 1)
    factor = _interferometer(rng, shape) @ (stretch * _interferometer(rng, shape))
    factor *= np.sqrt(1 + 2 * photons).repeat(2, axis=-1)[..., None, :]
    return factor @ factor.mT


def _interferometer(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    real, imaginary = rng.standard_normal((2, *shape, shape[-1]))
    unitary, triangle = np.linalg.qr(real + 1j * imaginary)
    unitary *= np.sign(triangle.diagonal(axis1=-2, axis2=-1).real)[..., None, :]
    return np.kron(unitary.real, np.eye(2)) + np.kron(unitary.imag, [[0, -1], [1, 0]])


def _hyperbolic(
    photons: ArrayLike, squeezing: ArrayLike, angle: ArrayLike, size: int
) -> tuple[Array, Array, Array]:
    """Return (1 + 2n) cosh 2r, (1 + 2n) sinh 2r and the angle, validated and of one shape."""
    given = {"photons": photons, "squeezing": squeezing, "angle": angle}
    n, r, phase = check_broadcast(
        {name: checks.array(name, given[name]) for name in given}, size**2
    )
    if (n < 0).any():
        raise InputError(f"photons must be at least 0, got {n.min():g}")
    if (np.abs(r) > MAX_SQUEEZING).any():
        raise InputError(f"squeezing must be within ±{MAX_SQUEEZING:g}, got {np.abs(r).max():g}")
    return (1 + 2 * n) * np.cosh(2 * r), (1 + 2 * n) * np.sinh(2 * r), phase


def check_broadcast(arrays: dict[str, Array], floats_each: int = 1) -> tuple[Array, ...]:
    """Return the named arrays as views of one shape."""
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"shapes must broadcast, got {shapes}") from error
    checks.memory("the states", floats_each * math.prod(shape))
    return tuple(np.broadcast_to(array, shape) for array in arrays.values())
