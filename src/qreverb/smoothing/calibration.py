"""A record of known inputs, made ready for the regression that learns a device's response."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, checks
from qreverb.gaussian.layout import Layout
from qreverb.smoothing.prior import Coordinates, principal_axes_apart
from qreverb.smoothing.residuals import MAX_SHOTS
from qreverb.smoothing.response import Whitening

_STEPS_A_SUMMARY = 20  # so that the regression does not overfit
# Numbers that predict the echo: one step of 9 modes, or up to 8 steps of a smaller device.
_MAX_SUMMARIES, _MAX_DEPTH = 45, 8
_ROWS_AT_ONCE = 512  # so that the regression's columns stay in the processor's cache
_DIMMEST = 0.3  # of the mean brightness. A dimmer step weighs no more, as other noise takes over.


class _Columns(NamedTuple):
    """Some columns of each series, and which of them belong to the means."""

    series: list[Array]
    is_mean: NDArray[np.bool_]


class Calibration:
    """The training series, as coordinates of the ``inputs`` and whitened ``features``.

    Here a feature is a moment of a window. See ``Layout``.

    Attributes:
        steps: How many there are after the washouts.
        spread: The covariance of the features.
        weights: Each step's, by which its row is multiplied. Their mean square is 1.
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
        self.features = [self.whitening.apply(one) for one in features]
        self.spread = self._mean_products(self.features)

        identity = layout.identity
        traces = (1 + one @ identity[:, None] / identity.sum() for one in self.features)
        inverses = [1 / np.maximum(trace, _DIMMEST) for trace in traces]
        self.brightness = self._mean_products(inverses).item() ** -0.5
        self.weights = [self.brightness * inverse for inverse in inverses]
        pairs = zip(self.weights, self.features, strict=True)
        levels = [np.hstack([weights, weights * (one + identity)]) for weights, one in pairs]
        self.unit_noise = layout.noise(self._mean_products(levels))

        count = min(_MAX_SUMMARIES, self.steps // _STEPS_A_SUMMARY + 1)
        variances, axes, is_mean = principal_axes_apart(self.spread, layout.is_mean)
        scaled = axes / np.sqrt(np.maximum(variances, 1 / MAX_SHOTS))
        self.summarizer = scaled[:, ::-1][:, :count].copy()
        self.depth = min(max(count // width, 1), _MAX_DEPTH)
        n_means = layout.n_channels * layout.means
        self.mean_picker = np.eye(width, n_means, -layout.lags * n_means)
        self._summaries = self._mapped(self.summarizer, is_mean[::-1][:count])
        self._means = self._mapped(self.mean_picker, np.ones(n_means, bool))

    def products(self, length: int) -> tuple[Array, int]:
        """Return the sums of products of regressors and features, and the number of steps.

        The regressors are a window of inputs, what predicts its echo, and a constant.
        """
        terms = self._terms(length)
        width = sum(len(columns.is_mean) for columns, _ in terms) + 1 + len(self.spread)
        checks.memory("the smoother", 8 * width**2, "Lower its length")
        products, steps = np.zeros((width, width)), 0
        for index, (features, weights) in enumerate(zip(self.features, self.weights, strict=True)):
            lagged = [(columns.series[index], lag) for columns, lag in terms]
            lagged += [(np.ones((len(features), 1)), 0), (features, 0)]
            first = max(self.washouts[index], length + self.depth - 1)
            for begin in range(first, len(features), _ROWS_AT_ONCE):
                end = min(begin + _ROWS_AT_ONCE, len(features))
                rows = np.hstack([part[begin - lag : end - lag] for part, lag in lagged])
                rows *= weights[begin:end]
                products += rows.T @ rows
                steps += len(rows)
        return products, steps

    def parts(self, length: int) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Return which regressors go with which features. Means and covariances never mix."""
        is_mean = np.concatenate([columns.is_mean for columns, _ in self._terms(length)])
        kinds = [False, True][: 1 + self.layout.means]
        regressors = (np.append(is_mean == kind, True) for kind in kinds)  # with the constant
        features = (self.layout.is_mean == kind for kind in kinds)
        return list(
            zip(map(np.flatnonzero, regressors), map(np.flatnonzero, features), strict=True)
        )

    def _terms(self, length: int) -> list[tuple[_Columns, int]]:
        """Return the regressors but the constant, each with its lag."""
        inputs = _Columns(self.inputs, self.coordinates.is_mean)
        terms = [(inputs, lag) for lag in reversed(range(length))]
        terms += [(self._summaries, length + lag) for lag in reversed(range(self.depth))]
        # The features' own window holds the newest means.
        return terms + [(self._means, lag) for lag in range(length - 1, self.layout.lags, -1)]

    def _mapped(self, matrix: Array, is_mean: NDArray[np.bool_]) -> _Columns:
        return _Columns([one @ matrix for one in self.features], is_mean)

    def _settled(self, series: list[Array]) -> list[Array]:
        return [one[skipped:] for one, skipped in zip(series, self.washouts, strict=True)]

    def _mean_products(self, series: list[Array]) -> Array:
        products = [one.T @ one for one in self._settled(series)]
        return sum(products[1:], products[0]) / self.steps


def _whitening(layout: Layout, mean: Array) -> Whitening:
    """Return the congruence Σ → W Σ Wᵀ that takes the ``mean`` covariance to the identity.

    W is triangular, so that a window's past stays its past.
    """
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(layout.levels(mean)))
    except np.linalg.LinAlgError as error:
        reason = "their mean is not positive definite"
        raise Layout.mistaken(layout.n_features, layout.lags, reason) from error
    return Whitening(mean, layout.moments(inverse @ layout.matrices(np.eye(len(mean))) @ inverse.T))
