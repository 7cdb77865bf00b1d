"""The laws of shot noise on fresh copies. Each is an ``instruments.Law``.

They draw in the order of time and with one kind of draw each, so that chunks equal a whole run.
"""

import numpy as np

from qreverb.core import Array
from qreverb.quantum import fock
from qreverb.quantum.evolution import QuantumState

_MOST_COUNTS = 1e10  # NumPy's Poisson draws lose their digits far above this, where all is normal.


def frequencies(chances: Array, state: QuantumState, shots: int, rng: np.random.Generator) -> Array:
    """Draw outcomes along the last axis. What the chances leave over is an unlisted one."""
    unlisted = np.maximum(1 - chances.sum(axis=-1, keepdims=True), 0)
    chances = np.concatenate([chances, unlisted], axis=-1)
    counts = rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))
    return counts[..., :-1] / shots


def steady_frequencies(
    chances: Array, state: QuantumState, shots: int, rng: np.random.Generator
) -> Array:
    """Do the same where a symmetry makes chances zero or equal.

    NumPy's draws branch on just that, so the last bit of a chance would change all later noise.
    """
    return frequencies(chances.round(12), state, shots, rng)


def photon_numbers(
    chances: Array, state: QuantumState, shots: int, rng: np.random.Generator
) -> Array:
    """Draw from a Fock space's "distribution", and return each mode's mean."""
    if not len(chances):
        return chances
    return frequencies(chances, state, shots, rng) @ fock.space(state.cutoffs).photons


def quadratures(moments: Array, state: QuantumState, shots: int, rng: np.random.Generator) -> Array:
    """Draw normal noise with the covariance that "moments" give. All x are one run, and all p."""
    leading, n_modes = moments.shape[:-1], int(np.sqrt(moments.shape[-1] / 2))
    means = moments[..., : 2 * n_modes].reshape(*leading, n_modes, 2).swapaxes(-1, -2)
    products = moments[..., 2 * n_modes :].reshape(*leading, 2, n_modes, n_modes)
    covariances = np.eye(n_modes) + products - means[..., None] * means[..., None, :]
    noise = np.linalg.cholesky(covariances / shots) @ rng.standard_normal((*means.shape, 1))
    return (means + noise[..., 0]).swapaxes(-1, -2).reshape(*leading, 2 * n_modes)


def fluctuating(moments: Array, state: QuantumState, shots: int, rng: np.random.Generator) -> Array:
    """Draw normal photon numbers with the means and covariance that "fluctuations" give."""
    n_modes = int(np.sqrt(moments.shape[-1]))
    means = moments[..., :n_modes]
    values, vectors = np.linalg.eigh(moments[..., n_modes:].reshape(*means.shape, n_modes))
    roots = vectors * np.sqrt(values.clip(0) / shots)[..., None, :] @ vectors.swapaxes(-1, -2)
    return means + (roots @ rng.standard_normal((*means.shape, 1)))[..., 0]


def poisson(means: Array, state: QuantumState, shots: int, rng: np.random.Generator) -> Array:
    """Count photons of coherent light."""
    expected = shots * means
    counts = rng.poisson(np.minimum(expected, _MOST_COUNTS))
    scaled = expected + (counts - _MOST_COUNTS) * np.sqrt(expected / _MOST_COUNTS)
    return np.where(expected > _MOST_COUNTS, scaled, counts) / shots


def white(
    variance: float, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
) -> Array:
    """Add the noise of coherent light's quadratures, which has this ``variance`` in one shot."""
    return means + rng.normal(0, np.sqrt(variance / shots), means.shape)
