"""What is known of a record's noise: how to weigh residuals, and how far they stray by chance."""

import abc
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from qreverb.calibration.record import Record
from qreverb.core import Array, Reservoir, checks
from qreverb.core.description import parameters
from qreverb.quantum.system import DrivenSystem

_REPLICAS = 200  # They fix a standard error to 5%.
_FEW_COPIES = 16  # The noise of more is that of these, scaled down.
# An outcome that is expected less often than this gets the weight of one that is expected so often.
_FEW_COUNTS = 4
_STRETCHES = 40
_ASSUMED_NOISE = 0.01  # of the largest feature. It only guides the search.
_ROUNDING = 1e-10  # of the largest variance. A direction with less has none, such as a sum of 1.


class Weights(abc.ABC):
    """The noise of one record, under a model that is near the truth."""

    @abc.abstractmethod
    def whiten(self, residuals: Array) -> Array:
        """Return one vector, whose entries have variances of 1 or less."""

    @abc.abstractmethod
    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        """Return the covariance of Jᵀ r, for the ``whitened`` residuals r of the fit."""

    @abc.abstractmethod
    def chance(self) -> tuple[float, float]:
        """Return the mean and the variance of the sum of their squares, for a true model."""


def weights_of(reservoir: Reservoir, record: Record) -> Weights:
    """Return the best that the reservoir's ``shots`` allow."""
    if not any(_shots_in(reservoir)):
        return Unstated(record.measured)
    blocks: Any = (
        [reservoir.noise(run) for run in record.inputs] if hasattr(reservoir, "noise") else [None]
    )
    if blocks[0] is None:
        return Simulated(reservoir, record)
    return Independent(record.joined(blocks), next(filter(None, _shots_in(reservoir))))


def _shots_in(part: Any) -> Iterator[int | None]:
    """Yield the shots of a reservoir and of its members."""
    if isinstance(part, Reservoir):
        arguments = parameters(part)
        if "shots" in arguments:
            yield arguments["shots"]
        yield from _shots_in(list(arguments.values()))
    elif isinstance(part, list | tuple):
        for each in part:
            yield from _shots_in(each)


class Independent(Weights):
    """Each sample has noise of its own, with a known covariance: multinomial, Wishart, normal."""

    def __init__(self, covariances: Array, shots: int) -> None:
        variances, vectors = np.linalg.eigh(covariances)
        largest = variances[..., -1].mean()
        is_noisy = variances > _ROUNDING * largest
        assumed = np.where(is_noisy, variances + _FEW_COUNTS * largest / shots, np.inf)
        self.roots = np.ascontiguousarray(vectors.mT / np.sqrt(assumed)[..., None])
        self.variances = (variances / assumed).ravel()

    def whiten(self, residuals: Array) -> Array:
        return (self.roots @ residuals.reshape(*self.roots.shape[:-1], 1)).ravel()

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        return jacobian.T * self.variances @ jacobian

    def chance(self) -> tuple[float, float]:
        """Rare counts scatter more than normal noise does, by the second term."""
        variances = self.variances
        return variances.sum(), (2 * variances**2 + variances * (1 - variances)).sum()


class Simulated(Weights):
    """Noise that is tied from step to step, or has no formula, is learned from simulated records.

    Each step gets the same weights. The errors and the chance cover all correlations in time.
    """

    def __init__(self, reservoir: Reservoir, record: Record) -> None:
        expected, self.scale = record.expected(reservoir), 1.0
        if isinstance(reservoir, DrivenSystem) and (shots := reservoir.shots or 1) > _FEW_COPIES:
            reservoir, self.scale = (
                reservoir.replace(shots=_FEW_COPIES),
                (_FEW_COPIES / shots) ** 0.5,
            )
        self.reservoir, self.record, self.expected = reservoir, record, expected
        count = -(-20 * expected.shape[1] // len(expected))
        sample = np.concatenate([self._noise(_REPLICAS + index) for index in range(count)])
        variances, vectors = linalg.eigh(sample.T @ sample / len(sample))
        is_noisy = variances > _ROUNDING * variances[-1]
        self.root = vectors[:, is_noisy] / np.sqrt(variances[is_noisy])

    def whiten(self, residuals: Array) -> Array:
        return (residuals @ self.root).ravel()

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        pulls = self._replicas @ jacobian
        return pulls.T @ pulls / _REPLICAS

    def chance(self) -> tuple[float, float]:
        sums = (self._replicas**2).sum(axis=1)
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
        runs = [features for features, _ in map(self.reservoir.run, self.record.inputs, starts)]
        return self.scale * (self.record.joined(runs) - self.expected)


class Unstated(Weights):
    """With no shots stated, all features weigh alike, and the residuals show the noise."""

    def __init__(self, measured: Array) -> None:
        self.n_steps, self.size = len(measured), _ASSUMED_NOISE * (np.abs(measured).max() or 1.0)

    def whiten(self, residuals: Array) -> Array:
        return residuals.ravel() / self.size

    def scatter(self, jacobian: Array, whitened: Array) -> Array:
        """Sum over stretches of steps, so that noise which is tied over a few counts whole."""
        pulls = (jacobian * whitened[:, None]).reshape(self.n_steps, -1, jacobian.shape[1]).sum(1)
        firsts = np.arange(0, self.n_steps, max(1, self.n_steps // _STRETCHES))
        sums = np.add.reduceat(pulls, firsts)
        return sums.T @ sums * len(sums) / max(len(sums) - jacobian.shape[1], 1)

    def chance(self) -> tuple[float, float]:
        return np.nan, np.nan
