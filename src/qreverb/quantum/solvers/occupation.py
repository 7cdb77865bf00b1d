"""How many photons modes will hold, so that a run too large for memory is refused at once."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from qreverb.core import Array, DivergenceError
from qreverb.core.progress import Progress
from qreverb.quantum import fock
from qreverb.quantum.evolution import Holds
from qreverb.quantum.fock import Cutoffs
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import coherent, cumulants, lindblad, moving_frame

_MAX_GAIN = 30.0  # An amplitude that grows by so many factors of e fits in no space.


type CheckSize = Callable[[float, str], None]
"""Refuses a number of basis states, with a hint."""


def check_room(
    modes: Modes,
    cutoff: Cutoffs | None,
    holds: Holds,
    tail: float,
    check: CheckSize,
    may_move: bool = False,
) -> str:
    """Refuse now what would outgrow the memory. Return the hint to give if it still does.

    A space without a fixed ``cutoff`` must hold all but ``tail`` of the population. If the frame
    ``may_move``, it is enough that the fluctuations about the mean field fit.
    """
    time, fixed_size = holds.duration * len(holds.inputs), min(math.prod(cutoff or ()), 1e100)
    if lindblad.fits(fixed_size) and (cutoff or not time):
        return ""
    photons = _coherent_photons(modes, holds)
    warm = np.array(modes.thermal) * -np.expm1(-np.array(modes.decay) * time)
    amplified, ceiling = _amplified_vacuum(modes, time), _kerr_ceiling(modes)
    noise = warm + np.minimum(amplified, ceiling)
    hint = f"The modes would hold about {(photons + noise).sum():.3g} photons. "
    hint += "The squeezing amplifies them. " * bool((noise - warm).max() > 1) + lindblad.UNITS_HINT
    hint += ". If the photons are meant, try approximation='cumulants'"
    check(fixed_size, hint)
    noisy = np.minimum(
        _thermal_levels(warm + amplified, tail), _thermal_levels(warm, tail) + ceiling
    )
    levels = np.maximum(coherent.levels_needed(np.append(photons, photons.sum()), tail), noisy)
    size = fock.dimension(tuple(map(int, np.minimum(levels, 1e9))))
    if not cutoff and not (may_move and not lindblad.fits(size) and _is_narrow(modes, holds, tail)):
        check(size, hint)
    return hint


def _thermal_levels(photons: Array, tail: float) -> Array:
    """Return the cutoffs that hold all but ``tail`` of noise with these mean photon numbers."""
    with np.errstate(divide="ignore"):
        return math.log(tail) / -np.log1p(1 / np.append(photons, photons.max()))


def _is_narrow(modes: Modes, holds: Holds, tail: float) -> bool:
    """Tell whether the fluctuations fit in memory, if they were Gaussian."""
    start, noise = cumulants.at_rest(modes.n_modes), np.zeros(modes.n_modes)
    with contextlib.suppress(DivergenceError), Progress("", 0, shown=False):
        for states in cumulants.sampled(modes, start, holds._replace(samples=3)):
            _, numbers, pairs = cumulants.moments_in(states, modes.n_modes)
            widest = np.einsum("tjj->tj", np.abs(numbers) + np.abs(pairs)).max(axis=0)
            noise = np.maximum(noise, widest)
            levels = np.clip(_thermal_levels(noise, tail), moving_frame.FIRST_CUTOFF, 1e9)
            if not moving_frame.fits(fock.dimension(tuple(map(int, levels)))):
                return False
        return True
    return False


def _coherent_photons(modes: Modes, holds: Holds) -> Array:
    """Estimate the peak number of coherent photons in each mode, rather too low than too high."""
    photons = linear_peak(modes, holds)
    if modes.has_kerr and photons.sum() > 1:
        # A Kerr mode stops filling once it has detuned itself: (K n)² n = f².
        kerr = np.copysign(np.abs(modes.kerr) + np.abs(modes.cross_kerr).sum(axis=1), modes.kerr)
        force = np.linalg.norm(modes.forces()) * np.abs(holds.inputs).max()
        filled = np.divide(force, abs(kerr), out=np.full(len(kerr), np.inf), where=kerr != 0)
        photons = np.minimum(photons, filled ** (2 / 3))
        if not kerr.all():
            shifted = modes._replace(frequencies=tuple(modes.frequencies + kerr * photons))
            photons = np.minimum(photons, linear_peak(shifted, holds))
    return photons


def linear_peak(modes: Modes, holds: Holds) -> Array:
    """Return the most photons that each mode would hold, if it were linear and cold."""
    amplitudes = coherent.evolve(modes, np.zeros(modes.n_modes, complex), holds._replace(samples=3))
    return np.fmin(np.abs(amplitudes).max(axis=0, initial=0), coherent.MAX_AMPLITUDE) ** 2


def _kerr_ceiling(modes: Modes) -> float:
    """Estimate, rather too low, the photons at which Kerr terms detune an amplifier."""
    if not (modes.has_kerr and modes.has_squeezing):
        return math.inf
    gain = max(np.linalg.eigvals(modes.squeezed_drift()).real.max(), 0)
    return gain / np.abs(modes.interactions()).sum(axis=1).max() / 2


def _amplified_vacuum(modes: Modes, time: float) -> Array:
    """Return the photons that squeezing makes of the first vacuum, if no Kerr term stops it."""
    if not modes.has_squeezing:
        return np.zeros(modes.n_modes)
    drift = modes.squeezed_drift()
    time /= max(1, np.linalg.eigvals(drift).real.max() * time / _MAX_GAIN)
    from_conjugates = linalg.expm(drift * time)[: modes.n_modes, modes.n_modes :]
    return (np.abs(from_conjugates) ** 2).sum(axis=1)
