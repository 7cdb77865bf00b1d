"""What the training inputs say about later ones, before anything is measured."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from qreverb.core import Array, InputError
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import TOLERANCE

_FEW_AXES = 5  # Finding only some axes is faster if there are so many times more.
_STEPS_A_WEIGHT = 10  # With fewer, the correlations that are found are mostly chance.


def principal_axes_apart(
    covariance: Array, is_mean: NDArray[np.bool_], count: int
) -> tuple[Array, Array, NDArray[np.bool_]]:
    """Return the ``count`` largest variances in rising order, their axes, and which are means'.

    No axis mixes means with the rest.
    """
    variances, axes = np.full(len(covariance), -np.inf), np.zeros(covariance.shape)
    for kind in filter(len, map(np.flatnonzero, (is_mean, ~is_mean))):
        block = covariance[kind][:, kind]
        if len(kind) > _FEW_AXES * count:
            values, vectors = eigh(block, subset_by_index=(len(kind) - count, len(kind) - 1))
        else:
            values, vectors = np.linalg.eigh(block)
        found = kind[: len(values)]
        variances[found], axes[kind[:, None], found] = values, vectors
    order = variances.argsort(kind="stable")[-count:]
    return variances[order], axes[:, order], is_mean[order]


class Coordinates(NamedTuple):
    """States as ``mean + Σ u_j basis[j]``, where the u_j are uncorrelated and of variance 1.

    A family of states with few parameters has few coordinates. Means have coordinates of their
    own, which may be correlated with those of the covariances.
    """

    mean: Array
    basis: Array

    @classmethod
    def spanning(cls, states: Array) -> Coordinates:
        """Return the principal axes of the states."""
        values = algebra.elements(states).T.copy()
        mean = values.mean(axis=1)
        values -= mean[:, None]
        is_mean = algebra.triangle(*states.shape[1:])[1] == states.shape[1]
        products = values @ values.T / len(states)
        variances, axes, _ = principal_axes_apart(products, is_mean, len(mean))
        varies = variances > TOLERANCE**2 * (mean @ mean + variances[-1])
        if not varies.any():
            raise InputError("the known states must vary, but all of them are the same")
        basis = (axes[:, varies] * np.sqrt(variances[varies])).T
        return cls(*(algebra.from_elements(each, states.shape[1:]) for each in (mean, basis)))

    @property
    def is_mean(self) -> NDArray[np.bool_]:
        """Which coordinates move the means."""
        return np.abs(algebra.means(self.basis)).sum(axis=1) > 0

    def of(self, states: Array) -> Array:
        """Return u for each state."""
        axes = algebra.elements(self.basis)
        return algebra.elements(states - self.mean) @ (axes.T / (axes**2).sum(axis=1))


class Prior(NamedTuple):
    """What is known of a window of inputs before any measurement, as inverse covariances.

    Attributes:
        transition: What the older inputs say of the newest.
        window: The whole window's.
    """

    transition: Array
    window: Array


class Dynamics(NamedTuple):
    """A vector autoregression of the coordinates. Independent inputs have order 0.

    Attributes:
        moments: The covariance of order + 1 inputs in a row, oldest first.
        order: How many earlier inputs tell something about the next.
    """

    moments: Array
    order: int

    @classmethod
    def learn(cls, series: list[Array], max_order: int) -> Dynamics:
        """Solve the Yule-Walker equations, at the order that Schwarz's criterion prefers."""
        steps, size = sum(map(len, series)), series[0].shape[1]
        lags = np.arange(min(max_order, steps // (_STEPS_A_WEIGHT * size)) + 1)
        products = [sum(u[lag:].T @ u[: max(len(u) - lag, 0)] for u in series) for lag in lags]
        blocks = [[products[i - j] if i > j else products[j - i].T for j in lags] for i in lags]
        moments = np.block(blocks) / steps
        pivots = np.linalg.cholesky(moments).diagonal().reshape(-1, size)
        cost = 2 * steps * np.log(pivots).sum(axis=1) + lags * size**2 * np.log(steps)
        order = int(cost.argmin())
        return cls(moments[: (order + 1) * size, : (order + 1) * size], order)

    def prior(self, length: int) -> Prior:
        """Return the prior of a window of more than ``order`` inputs."""
        span, size = len(self.moments), len(self.moments) // (self.order + 1)
        whitener = np.linalg.inv(np.linalg.cholesky(self.moments))
        rows = np.zeros((length * size, length * size))
        rows[:span, :span] = whitener
        for end in range(span + size, len(rows) + 1, size):
            rows[end - size : end, end - span : end] = whitener[-size:]
        return Prior(rows[-size:].T @ rows[-size:], rows.T @ rows)
