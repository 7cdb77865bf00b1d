"""A record of known inputs, made ready for the regression that learns a device's response."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrmm

from qreverb.core import Array, checks
from qreverb.gaussian.layout import Layout
from qreverb.smoothing.prior import Coordinates, principal_axes_apart
from qreverb.smoothing.residuals import MAX_SHOTS
from qreverb.smoothing.response import Whitening

_STEPS_A_SUMMARY = 20  # so that the regression does not overfit
# Numbers that predict the echo: one step of 9 modes, or up to 8 steps of a smaller device.
_MAX_SUMMARIES, _MAX_DEPTH = 45, 8
_STEPS_AT_ONCE = 1024  # so that the regressors stay in the processor's cache
_DIMMEST = 0.3  # of the mean brightness. A dimmer step weighs no more, as other noise takes over.


class _Regressors(NamedTuple):
    """Some regressors of each series, with time as the last axis, and which are of means."""

    series: list[Array]
    is_mean: NDArray[np.bool_]


class Calibration:
    """The training series, as coordinates of the ``inputs`` and whitened ``features``.

    Here a feature is a moment of a window. See ``Layout``. Bright steps are noisier, so each step
    is multiplied by a weight. The weights' mean square is 1.

    Attributes:
        steps: How many there are after the washouts.
        spread: The covariance of the features.
        brightness: That of a step of weight 1, over the mean.
        unit_noise: The covariance of a weighted step's noise at one shot.
        summarizer: The features' first principal axes, scaled to variance 1.
        depth: How many steps of summaries predict the echo.
        mean_picker: It picks a window's newest means, and has no columns if there are none.
    """

    def __init__(
        self, layout: Layout, states: list[Array], features: list[Array], washouts: list[int]
    ) -> None:
        width, hint = layout.n_moments, "Use fewer lags, modes or steps"
        checks.memory("the smoother", width * (16 * width + 4 * sum(map(len, states))), hint)
        states = [one[layout.lags :] for one in states]
        features = [layout.windows(one) for one in features]
        self.layout, self.washouts = layout, [max(each - layout.lags, 0) for each in washouts]
        self.coordinates = Coordinates.spanning(np.concatenate(self._settled(states)))
        self.inputs = [self.coordinates.of(one) for one in states]
        self.steps = sum(map(len, self._settled(states)))
        total = np.sum([one.sum(axis=0) for one in self._settled(features)], axis=0)
        self.whitening = _whitening(layout, total / self.steps)
        # The whitener is triangular, which halves the work of ``Whitening.apply``.
        mean, matrix = self.whitening
        self.features = [
            dtrmm(1.0, matrix.T, (one - mean).T, lower=True, overwrite_b=True).T for one in features
        ]
        self.spread = _products(self.features, self.washouts) / self.steps

        identity = layout.identity
        traces = (1 + one @ identity[:, None] / identity.sum() for one in self.features)
        inverses = [1 / np.maximum(trace, _DIMMEST) for trace in traces]
        self.brightness = (_products(inverses, self.washouts).item() / self.steps) ** -0.5
        self._weighted = [np.empty((len(one), 1 + width)) for one in self.features]
        for weighted, inverse, one in zip(self._weighted, inverses, self.features, strict=True):
            weighted[:, :1] = self.brightness * inverse
            np.multiply(one, self.brightness * inverse, out=weighted[:, 1:])
        self._settled_products = _products(self._weighted, self.washouts)
        levels = self._settled_products / self.steps  # of (1, features), then of (1, moments)
        levels[1:] += np.outer(identity, levels[0])
        levels[:, 1:] += np.outer(levels[:, 0], identity)
        self.unit_noise = layout.noise(levels)

        count = min(_MAX_SUMMARIES, self.steps // _STEPS_A_SUMMARY + 1)
        variances, axes, is_mean = principal_axes_apart(self.spread, layout.is_mean, count)
        self.summarizer = (axes / np.sqrt(np.maximum(variances, 1 / MAX_SHOTS)))[:, ::-1].copy()
        self.depth = min(max(count // width, 1), _MAX_DEPTH)
        n_means = layout.n_channels * layout.means
        self.mean_picker = np.eye(width, n_means, -layout.lags * n_means)
        self._inputs = _Regressors([one.T.copy() for one in self.inputs], self.coordinates.is_mean)
        self._summaries = self._mapped(self.summarizer, is_mean[::-1])
        self._means = self._mapped(self.mean_picker, np.ones(n_means, bool))

    def products(self, length: int) -> tuple[Array, Array, int]:
        """Return weighted sums of products, and the number of steps.

        The first are those of the regressors, with themselves and then with the features. The
        second are the features' own. The regressors are a window of inputs, what predicts its
        echo, and a constant.
        """
        terms = self._terms(length)
        count, width = sum(len(part.is_mean) for part, _ in terms), len(self._settled_products)
        checks.memory("the smoother", 8 * (count + width) ** 2, "Lower its length")
        gram, mixed, steps = np.zeros((count, count)), np.zeros((count, width)), 0
        firsts = [max(washout, length + self.depth - 1) for washout in self.washouts]
        for index, (weighted, first) in enumerate(zip(self._weighted, firsts, strict=True)):
            for begin in range(first, len(weighted), _STEPS_AT_ONCE):
                end = min(begin + _STEPS_AT_ONCE, len(weighted))
                lagged = [part.series[index][:, begin - lag : end - lag] for part, lag in terms]
                regressors = np.concatenate(lagged)
                regressors *= weighted[begin:end, 0].copy()
                gram += regressors @ regressors.T
                mixed += regressors @ weighted[begin:end]
                steps += end - begin
        is_settled = firsts == self.washouts
        own = self._settled_products if is_settled else _products(self._weighted, firsts)
        return np.block([[gram, mixed], [mixed[:, :1].T, own[:1]]]), own[1:, 1:], steps

    def parts(self, length: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Return which regressors go with which features. Means and covariances never mix."""
        is_mean = np.concatenate([part.is_mean for part, _ in self._terms(length)])
        kinds = [False, True][: 1 + self.layout.means]
        regressors = (np.append(is_mean == kind, True) for kind in kinds)  # with the constant
        features = (self.layout.is_mean == kind for kind in kinds)
        return list(
            zip(map(np.flatnonzero, regressors), map(np.flatnonzero, features), strict=True)
        )

    def _terms(self, length: int) -> list[tuple[_Regressors, int]]:
        """Return the regressors but the constant, each with its lag."""
        terms = [(self._inputs, lag) for lag in reversed(range(length))]
        terms += [(self._summaries, length + lag) for lag in reversed(range(self.depth))]
        # The features' own window holds the newest means.
        return terms + [(self._means, lag) for lag in range(length - 1, self.layout.lags, -1)]

    def _mapped(self, matrix: Array, is_mean: NDArray[np.bool_]) -> _Regressors:
        return _Regressors([matrix.T @ one.T for one in self.features], is_mean)

    def _settled(self, series: list[Array]) -> list[Array]:
        return [one[skipped:] for one, skipped in zip(series, self.washouts, strict=True)]


def _products(series: list[Array], firsts: list[int]) -> Array:
    """Return the sums of products of the columns, from these rows on."""
    parts = (one[first:] for one, first in zip(series, firsts, strict=True))
    return functools.reduce(np.add, (part.T @ part for part in parts))


def _whitening(layout: Layout, mean: Array) -> Whitening:
    """Return the congruence Σ → W Σ Wᵀ that takes the ``mean`` covariance to the identity.

    W is triangular, so that a window's past stays its past.
    """
    try:
        inverse = np.tril(np.linalg.inv(np.linalg.cholesky(layout.levels(mean))))
    except np.linalg.LinAlgError as error:
        reason = "their mean is not positive definite"
        raise Layout.mistaken(layout.n_features, layout.lags, reason) from error
    return Whitening(mean, layout.moments(inverse @ layout.matrices(np.eye(len(mean))) @ inverse.T))
