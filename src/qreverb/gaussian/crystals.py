"""The χ⁽²⁾ crystals of the optical loop, as symplectic matrices."""

import math

import numpy as np
from scipy.linalg import expm

from qreverb.core import Array, DivergenceError
from qreverb.core.threads import one_thread
from qreverb.gaussian.algebra import triangle


def generator(frequencies: Array | float, coupling: Array, squeezing: Array) -> Array:
    """Return J Q, where Q has the blocks xx = pp = diag(ω) + g and xp = px = h.

    A crystal is the exponential of this times the time spent in it.
    """
    passive = coupling + frequencies * np.eye(len(coupling))
    result = np.empty((2 * len(coupling), 2 * len(coupling)))
    result[::2, ::2], result[::2, 1::2] = squeezing, passive
    result[1::2, ::2], result[1::2, 1::2] = -passive, -squeezing
    return result


def from_couplings(couplings: Array, squeezings: Array, frequency: float, time: float) -> Array:
    """Return a crystal for each of a stack of g and of h. It is not finite if they are huge."""
    exponents = [generator(frequency, g, h) for g, h in zip(couplings, squeezings, strict=True)]
    with np.errstate(over="ignore", invalid="ignore"):
        return expm(time * np.array(exponents))


def round_trip_gain(crystal: Array, reflectivity: float) -> float:
    """Return √R times the crystal's spectral radius. Memory fades if this is below 1."""
    if not np.isfinite(crystal).all():
        return math.inf
    return math.sqrt(reflectivity) * float(np.abs(np.linalg.eigvals(crystal)).max())


@one_thread()
def draw_crystal(
    rng: np.random.Generator,
    n_modes: int,
    reflectivity: float,
    density: float,
    ranges: tuple[tuple[float, float], tuple[float, float]],
    frequency: float,
    time: float,
) -> Array:
    """Draw g and h from their ``ranges`` until the crystal gives fading memory."""
    attempts = max(20, min(2000, 400_000 // n_modes**2))
    for _ in range(attempts):
        g, h = (_draw_symmetric(rng, n_modes, density, *ends)[None] for ends in ranges)
        (crystal,) = from_couplings(g, h, frequency, time)
        # A perfect mirror hides the loop.
        if round_trip_gain(crystal, reflectivity * (reflectivity < 1)) < 1:
            return np.ascontiguousarray(crystal)
    raise DivergenceError(
        f"none of {attempts} random crystals was stable at reflectivity {reflectivity:g}. "
        "Lower the reflectivity, density, squeezing or crystal_time"
    )


def _draw_symmetric(
    rng: np.random.Generator, size: int, density: float, low: float, high: float
) -> Array:
    rows, columns = triangle(size - 1)
    strength, chance = rng.random((2, len(rows)))
    above = np.zeros((size, size))
    above[rows, columns + 1] = (low + (high - low) * strength) * (chance < density)
    return above + above.T
