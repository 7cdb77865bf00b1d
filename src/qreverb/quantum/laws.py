"""The laws of shot noise on fresh copies.

They draw in the order of time and with one kind of draw each, so that chunks equal a whole run.
"""

import abc
from dataclasses import dataclass

import numpy as np

from qreverb.core import Array
from qreverb.quantum import fock
from qreverb.quantum.evolution import QuantumState

_MOST_COUNTS = 1e10  # NumPy's Poisson draws lose their digits far above this, where all is normal.


class Law(abc.ABC):
    """How readings scatter, given an evolution's means along the last axis and its last state."""

    @abc.abstractmethod
    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        """Return the readings, each the mean of so many shots."""

    @abc.abstractmethod
    def covariance(self, means: Array, state: QuantumState) -> Array:
        """Return that of each sample's readings in one shot, along the last two axes."""


@dataclass(frozen=True)
class Frequencies(Law):
    """The means are the chances of outcomes. What they leave over is an unlisted one.

    A symmetry can make chances zero or equal. NumPy's draws branch on just that, so the last bit of
    a chance would change all later noise, unless it is ``rounded`` off.
    """

    rounded: bool = False

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        chances = means.round(12) if self.rounded else means
        unlisted = np.maximum(1 - chances.sum(axis=-1, keepdims=True), 0)
        chances = np.concatenate([chances, unlisted], axis=-1)
        counts = rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))
        return counts[..., :-1] / shots

    def covariance(self, means: Array, state: QuantumState) -> Array:
        return _diagonal(means) - _outer(means)


class PhotonNumbers(Law):
    """The means are a Fock space's "distribution", and the readings each mode's photons."""

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        if not len(means):
            return means
        return Frequencies().draw(means, state, shots, rng) @ fock.space(state.cutoffs).photons

    def covariance(self, means: Array, state: QuantumState) -> Array:
        return of_outcomes(means, fock.space(state.cutoffs).photons.astype(float))


class Quadratures(Law):
    """Normal noise with the covariance that "moments" give. All x are one run, and all p."""

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        runs, covariances = self._runs(means)
        noise = np.linalg.cholesky(covariances / shots) @ rng.standard_normal((*runs.shape, 1))
        by_mode = (runs + noise[..., 0]).swapaxes(-1, -2)
        return by_mode.reshape(*means.shape[:-1], 2 * runs.shape[-1])

    def covariance(self, means: Array, state: QuantumState) -> Array:
        both = np.einsum("...qjk,qr->...jqkr", self._runs(means)[1], np.eye(2))
        return both.reshape(*means.shape[:-1], 2 * both.shape[-2], -1)

    def _runs(self, moments: Array) -> tuple[Array, Array]:
        leading, n_modes = moments.shape[:-1], int(np.sqrt(moments.shape[-1] / 2))
        means = moments[..., : 2 * n_modes].reshape(*leading, n_modes, 2).swapaxes(-1, -2)
        products = moments[..., 2 * n_modes :].reshape(*leading, 2, n_modes, n_modes)
        return means, np.eye(n_modes) + products - _outer(means)


class Fluctuations(Law):
    """Normal photon numbers, with the means and the covariance that "fluctuations" give."""

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        values, vectors = np.linalg.eigh(self.covariance(means, state))
        roots = vectors * np.sqrt(values.clip(0) / shots)[..., None, :] @ vectors.swapaxes(-1, -2)
        noise = roots @ rng.standard_normal((*values.shape, 1))
        return means[..., : values.shape[-1]] + noise[..., 0]

    def covariance(self, means: Array, state: QuantumState) -> Array:
        n_modes = int(np.sqrt(means.shape[-1]))
        return means[..., n_modes:].reshape(*means.shape[:-1], n_modes, n_modes)


class Poisson(Law):
    """The photons of coherent light."""

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        expected = shots * means
        counts = rng.poisson(np.minimum(expected, _MOST_COUNTS))
        scaled = expected + (counts - _MOST_COUNTS) * np.sqrt(expected / _MOST_COUNTS)
        return np.where(expected > _MOST_COUNTS, scaled, counts) / shots

    def covariance(self, means: Array, state: QuantumState) -> Array:
        return _diagonal(means)


@dataclass(frozen=True)
class White(Law):
    """The quadratures of coherent light, which have this ``variance`` in one shot."""

    variance: float

    def draw(
        self, means: Array, state: QuantumState, shots: int, rng: np.random.Generator
    ) -> Array:
        return means + rng.normal(0, np.sqrt(self.variance / shots), means.shape)

    def covariance(self, means: Array, state: QuantumState) -> Array:
        return _diagonal(np.full(means.shape, self.variance))


def of_outcomes(chances: Array, values: Array) -> Array:
    """Return the covariance of the ``values``, a row for each outcome, under these chances."""
    return np.tensordot(chances, _outer(values), 1) - _outer(chances @ values)


def _outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def _diagonal(vectors: Array) -> Array:
    return vectors[..., None] * np.eye(vectors.shape[-1])
