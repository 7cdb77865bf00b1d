"""Linear modes at zero temperature, which stay in a product of coherent states |α_1, α_2, ...⟩.

The amplitudes obey dα/dt = M α − f u, and each photon number follows a Poisson law of mean |α|².
"""

import functools
import math

import numpy as np
from scipy import linalg, special

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers.bands import Complex

# Past this mean, exp(−n) underflows.
_MAX_MEAN = 700.0


def evolve(modes: Modes, start: Complex, inputs: Array, hold: float, samples: int) -> Complex:
    """Return the amplitudes at each sample, shape (T × samples, n_modes)."""
    transition, gain = _propagator(modes, hold / samples, inputs.shape[1])
    amplitudes = np.empty((len(inputs) * samples, len(start)), complex)
    _recur(transition, gain, start, inputs, samples, amplitudes)
    return amplitudes


def read(amplitudes: Complex, measure: str, levels: int, efficiency: Array) -> Array:
    """Return probabilities, photon numbers or quadratures behind a loss, a row a state."""
    if measure == "quadratures":
        return (2 * np.sqrt(efficiency) * amplitudes).view(float)
    photons = efficiency * (amplitudes.real**2 + amplitudes.imag**2)
    if measure == "photons":
        return photons
    probabilities = np.empty((len(photons), levels ** photons.shape[1]))
    _poisson_products(photons, np.empty(levels), probabilities)
    return probabilities


def ket(amplitudes: Complex, cutoff: int) -> Complex:
    """Return the state's components on the product basis, last mode fastest."""
    counts = np.arange(cutoff, dtype=float)
    factors = [
        np.sqrt(_poisson(counts, abs(alpha) ** 2)) * np.exp(1j * np.angle(alpha) * counts)
        for alpha in amplitudes
    ]
    return functools.reduce(np.kron, factors)


def levels_needed(mean: Array | float, tail: float) -> Array:
    """Return how many levels hold all but ``tail`` of a Poisson law."""
    return np.ceil(special.pdtrik(1 - tail, np.clip(mean, tail, 1e9))) + 1


def count_populated(photons: Array, threshold: float) -> int:
    """Count the basis states whose probability passes ``threshold`` in some row of mean photons."""
    # Each entry is a row and a state of the first modes. The remaining modes can only lower its
    # probability, so at most 1 / threshold entries a row survive.
    rows, states = np.arange(len(photons)), np.zeros(len(photons), int)
    chances = np.ones(len(photons))
    for means in photons.T:
        n_levels = float(levels_needed(means.max(initial=0), threshold))
        checks.memory("Counting the populated states", 4 * len(rows) * n_levels)
        counts = np.arange(n_levels)
        longer = chances[:, None] * _poisson(counts, means[:, None])[rows]
        entry, count = np.nonzero(longer > threshold)
        rows, chances = rows[entry], longer[entry, count]
        states = np.unique(states[entry] * len(counts) + count, return_inverse=True)[1]
    return int(states.max(initial=-1)) + 1


def _poisson(counts: Array, mean: Array | float) -> Array:
    return np.exp(special.xlogy(counts, mean) - mean - special.gammaln(counts + 1))


@functools.lru_cache(maxsize=64)
def _propagator(modes: Modes, time: float, n_channels: int) -> tuple[Complex, Complex]:
    """Return exp(M t) and the gain from the inputs. M may be singular or defective."""
    size = len(modes.frequencies)
    block = np.zeros((2 * size, 2 * size), complex)
    block[:size] = np.hstack([modes.drift() * time, np.eye(size)])
    with np.errstate(over="ignore", invalid="ignore"):  # The amplitudes will show it.
        transition, mean = np.hsplit(linalg.expm(block)[:size], 2)
        gain = -time * mean * modes.forces()
    return transition.copy(), gain.sum(axis=1, keepdims=True) if n_channels == 1 else gain


@kernel
def _recur(
    transition: Complex, gain: Complex, start: Complex, inputs: Array, samples: int, out: Complex
) -> None:
    for step in range(len(inputs)):
        for row in range(step * samples, (step + 1) * samples):
            for mode in range(len(start)):
                value = 0j
                for channel in range(inputs.shape[1]):
                    value += gain[mode, channel] * inputs[step, channel]
                for other in range(len(start)):
                    value += transition[mode, other] * (
                        out[row - 1, other] if row else start[other]
                    )
                out[row, mode] = value


@kernel
def _poisson_products(photons: Array, law: Array, out: Array) -> None:
    for row in range(len(photons)):
        out[row, 0], filled = 1.0, 1
        for mode in range(photons.shape[1] - 1, -1, -1):
            mean = photons[row, mode]
            law[0] = math.exp(-mean)
            for count in range(1, len(law)):
                if mean < _MAX_MEAN:
                    law[count] = law[count - 1] * (mean / count)
                else:
                    law[count] = math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
            for count in range(len(law) - 1, -1, -1):
                for index in range(filled):
                    out[row, count * filled + index] = law[count] * out[row, index]
            filled *= len(law)
