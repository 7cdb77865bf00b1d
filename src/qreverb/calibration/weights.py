"""What is known of a record's noise: how to weigh residuals, and how far they stray by chance."""

import abc
import functools
from typing import Any

import numpy as np
from scipy import linalg

from qreverb.analysis.sources import with_shots
from qreverb.calibration.record import Record, stated_shots
from qreverb.core import Array, Reservoir, checks
from qreverb.quantum.system import DrivenSystem

_REPLICAS = 200  # They fix a standard error to 5%.
_FEW_COPIES = 16  # The noise of more is that of these, scaled down.
# An outcome that is expected less often than this gets the weight of one that is expected so often.
_FEW_COUNTS = 4
_ASSUMED_NOISE = 0.01  # of the largest feature. It only guides the search.
# A direction with less than the first share of a shot's variance has no noise, such as a sum of 1.
# The record may miss it by the second, as one that is written with three digits does.
_ROUNDING, _FEW_DIGITS = 1e-12, 2e-3


class Weights(abc.ABC):
    """The noise of one record, under a model that is near the truth."""

    @abc.abstractmethod
    def whiten(self, residuals: Array) -> Array:
        """Return a row for each step, whose entries have variances of 1 or less."""

    @abc.abstractmethod
    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        """Return the covariance of Jᵀ r, for the ``whitened`` residuals r of the fit."""

    @abc.abstractmethod
    def chance(self, length: int) -> tuple[float, float]:
        """Return the mean and the variance of their ``summed_squares``, for a true model."""


def summed_squares(whitened: Array, length: int) -> Array:
    """Sum the residuals over stretches of so many steps, and then their squares. At 1, it is χ²."""
    return (_by_stretch(whitened, length) ** 2).sum(axis=(-2, -1))


def n_stretches(n_unknowns: int) -> int:
    """Return how many stretches the errors of a record with no stated shots are taken from."""
    return max(20, 3 * n_unknowns)


def _by_stretch(rows: Array, length: int) -> Array:
    return np.add.reduceat(rows, np.arange(0, rows.shape[-2], length), axis=-2)


def weights_of(reservoir: Reservoir, record: Record) -> Weights:
    """Return the best that the reservoir's ``shots`` allow."""
    if (shots := stated_shots(reservoir)) is None:
        return Unstated(record.measured)
    noise: Any = getattr(reservoir, "noise", lambda inputs: None)
    if (blocks := [noise(run) for run in record.inputs])[0] is None:
        return Simulated(reservoir, record)
    return Independent(record.joined(blocks), shots)


class Independent(Weights):
    """Each sample has noise of its own, with a known covariance: multinomial, Wishart, normal."""

    def __init__(self, covariances: Array, shots: int) -> None:
        variances, vectors = np.linalg.eigh(covariances)
        shot = max(variances.max() * shots, 1)  # One count, unless the features are larger.
        is_noisy = variances * shots > _ROUNDING * shot
        assumed = variances + _FEW_COUNTS * shot / shots**2 + ~is_noisy * _FEW_DIGITS**2 * shot
        # The symmetric root keeps each feature in its place, so that steps can be summed.
        self.roots = vectors / np.sqrt(assumed)[..., None, :] @ vectors.mT
        self.variances = variances.clip(0) / assumed
        self.spreads = vectors.mT * np.sqrt(self.variances)[..., None]

    def whiten(self, residuals: Array) -> Array:
        return (self.roots @ residuals.reshape(*self.roots.shape[:-1], 1)).reshape(residuals.shape)

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        pulls = self.spreads @ jacobian.reshape(*self.variances.shape, -1)
        return np.tensordot(pulls, pulls, ([0, 1, 2], [0, 1, 2]))

    def chance(self, length: int) -> tuple[float, float]:
        """Rare counts scatter more than normal noise does, by the second term."""
        variances = self.variances
        return variances.sum(), (2 * length * variances**2 + variances * (1 - variances)).sum()


class Simulated(Weights):
    """Noise that is tied from step to step, or has no formula, is learned from simulated records.

    Each step gets the same weights. The errors and the chance cover all correlations in time.
    """

    def __init__(self, reservoir: Reservoir, record: Record) -> None:
        expected, self.scale = record.simulated(with_shots(reservoir, None)), 1.0
        if isinstance(reservoir, DrivenSystem) and (shots := reservoir.shots or 1) > _FEW_COPIES:
            reservoir = reservoir.replace(shots=_FEW_COPIES)
            self.scale = (_FEW_COPIES / shots) ** 0.5
        self.reservoir, self.record, self.expected = reservoir, record, expected
        count = -(-20 * expected.shape[1] // len(expected))
        sample = np.concatenate([self._noise(_REPLICAS + index) for index in range(count)])
        variances, vectors = linalg.eigh(sample.T @ sample / len(sample))
        is_noisy = variances > 100 * _ROUNDING * variances[-1]
        self.root = vectors[:, is_noisy] / np.sqrt(variances[is_noisy])

    def whiten(self, residuals: Array) -> Array:
        return residuals @ self.root

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        pulls = self._replicas.reshape(_REPLICAS, -1) @ jacobian
        return pulls.T @ pulls / _REPLICAS

    def chance(self, length: int) -> tuple[float, float]:
        sums = summed_squares(self._replicas, length)
        return sums.mean(), sums.var()

    @functools.cached_property
    def _replicas(self) -> Array:
        checks.memory(
            "The simulated records", 2 * _REPLICAS * self.expected.size, "Use fewer steps"
        )
        return np.array([self.whiten(self._noise(index)) for index in range(_REPLICAS)])

    def _noise(self, replica: int) -> Array:
        """Series far down the line, so that none has the noise of a simulated record."""
        first = 2**32 + replica * len(self.record.inputs)
        starts = (self.reservoir.start(first + run) for run in range(len(self.record.inputs)))
        runs = [run[0] for run in map(self.reservoir.run, self.record.inputs, starts, strict=True)]
        return self.scale * (self.record.joined(runs) - self.expected)


class Unstated(Weights):
    """With no shots stated, all features weigh alike, and the residuals show the noise."""

    def __init__(self, measured: Array) -> None:
        self.n_steps, self.size = len(measured), _ASSUMED_NOISE * (np.abs(measured).max() or 1.0)

    def whiten(self, residuals: Array) -> Array:
        return residuals / self.size

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        """Sum over stretches of steps, so that noise which is tied over a few counts whole."""
        pulls = (jacobian * whitened[:, None]).reshape(self.n_steps, -1, jacobian.shape[1]).sum(1)
        sums = _by_stretch(pulls, self.n_steps // n_stretches(jacobian.shape[1]))
        return sums.T @ sums * len(sums) / (len(sums) - jacobian.shape[1])

    def chance(self, length: int) -> tuple[float, float]:
        return np.nan, np.nan
