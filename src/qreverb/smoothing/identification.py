"""Learning a device's response and noise from a record of known inputs.

1. The states become coordinates of variance 1, and the features the whitened moments of windows.
2. Each step's features are regressed on a window of inputs, and on summaries of the measurements
   before that window. See ``Response``. Bright steps are noisier, and weigh less. The window grows
   while that lowers the noise.
3. The residual is split into shot noise and disturbances.
4. What noise alone could have put into the response is dropped.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from qreverb.core import Array, InputError, checks
from qreverb.gaussian.layout import Layout
from qreverb.smoothing.adaptation import RunPrior
from qreverb.smoothing.filter import KalmanFilter
from qreverb.smoothing.gains import Gains
from qreverb.smoothing.prior import Coordinates
from qreverb.smoothing.residuals import MAX_SHOTS, Residual
from qreverb.smoothing.response import Noise, Response, Whitening

_FIRST_LENGTH, _GROWTH = 6, 1.5  # of the windows tried. The paper's loop needs no more than 6.
_LEAST_LENGTH = 2  # The prior is about an input and the one before.
_WORTHWHILE = 0.02  # the share of the noise that a longer window must remove
_UNEXPLAINED = 0.1  # the share of the noise for which even the longest window is tried
_MAX_UNKNOWNS = 200  # in a window. The filter's time grows with their cube.
_STEPS_AN_UNKNOWN, _STEPS_A_SUMMARY = 4, 20  # so that the regression does not overfit
# Numbers that predict the echo: one step of 9 modes, or up to 8 steps of a smaller device.
_MAX_SUMMARIES, _MAX_DEPTH = 45, 8
_ROWS_AT_ONCE = 512  # so that the regression's columns stay in the processor's cache
_RIDGE = 1e-13  # It keeps normal equations solvable, and is below the least noise assumed.
_VISIBLE = 1.5  # times the largest variance that chance gives a direction of the response
_OPENING_SPREAD = 3  # One series shows how a device starts, and another may differ so many times.
_IGNORED = 100  # times its spread: a disturbance that leaves nothing of a measurement
_DIMMEST = 0.3  # of the mean brightness. A dimmer step weighs no more, as other noise takes over.
_INVISIBLE = 1e-9  # A direction this much weaker than the strongest mimics no input.


class _Record:
    """The training series, as coordinates of the ``inputs`` and whitened ``features``.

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
        self.coordinates = Coordinates.spanning(np.concatenate(self.settled(states)))
        self.inputs = [self.coordinates.of(one) for one in states]
        self.steps = sum(map(len, self.settled(states)))
        total = np.sum([one.sum(axis=0) for one in self.settled(features)], axis=0)
        self.whitening = _whitening(layout, total / self.steps)
        self.features = [self.whitening.apply(one) for one in features]
        self.spread = self._mean_products(self.features)

        identity = layout.identity
        traces = (1 + one @ identity[:, None] / identity.sum() for one in self.features)
        inverses = [1 / np.maximum(trace, _DIMMEST) for trace in traces]
        self.brightness = self._mean_products(inverses).item() ** -0.5
        self.weights = [self.brightness * inverse for inverse in inverses]
        pairs = zip(self.weights, self.features, strict=True)
        levels = [weights * (one + identity) for weights, one in pairs]
        weighted = [np.hstack(pair) for pair in zip(self.weights, levels, strict=True)]
        self.unit_noise = layout.noise(self._mean_products(weighted))

        count = min(_MAX_SUMMARIES, self.steps // _STEPS_A_SUMMARY + 1)
        variances, axes = np.linalg.eigh(self.spread)
        scaled = axes / np.sqrt(np.maximum(variances, 1 / MAX_SHOTS))
        self.summarizer = scaled[:, ::-1][:, :count].copy()
        self.summaries = [one @ self.summarizer for one in self.features]
        self.depth = min(max(count // len(self.spread), 1), _MAX_DEPTH)
        n_means = layout.n_channels * layout.means
        self.mean_picker = np.eye(len(axes), n_means, -layout.lags * n_means)
        self.means = [one @ self.mean_picker for one in self.features]

    def recent(self, length: int) -> range:
        """Return the lags of the means that predict the echo, beyond the features' own window."""
        return range(length - 1, self.layout.lags, -1) if self.layout.means else range(0)

    def settled(self, series: list[Array]) -> list[Array]:
        return [one[skipped:] for one, skipped in zip(series, self.washouts, strict=True)]

    def _mean_products(self, series: list[Array]) -> Array:
        products = [one.T @ one for one in self.settled(series)]
        return sum(products[1:], products[0]) / self.steps


class _Regression(NamedTuple):
    """The features, regressed on a window of ``length`` inputs, the summaries and a constant.

    Attributes:
        length: K.
        gram: The sums of products of those regressors, in that order.
        moments: Their sums of products with the features.
        weights: The solution.
        freedom: The number of steps, less that of regressors.
        residual: The covariance of the errors that new data would have.
    """

    length: int
    gram: Array
    moments: Array
    weights: Array
    freedom: int
    residual: Residual


class Identified(NamedTuple):
    """The inputs' coordinates, their filter, and what the last series has shown of its inputs."""

    coordinates: Coordinates
    filter: KalmanFilter
    prior: RunPrior


def identify(
    layout: Layout,
    states: list[Array],
    features: list[Array],
    washouts: list[int],
    length: int | None,
    gains: bool,
) -> Identified:
    """Learn a filter, which tracks the ``gains`` if asked to. A ``length`` of None is chosen."""
    record = _Record(layout, states, features, washouts)
    least = _LEAST_LENGTH + layout.lags
    fit = _choose_length(record, least) if length is None else _regress(record, max(length, least))
    # The weights' errors are this matrix times rows that have the residuals' covariance.
    errors = solve_triangular(_root(fit.gram), np.eye(len(fit.gram)), check_finite=False)
    response, residual = _visible_response(record, fit, errors), fit.residual
    opening = _opening(record, response, residual.variance)
    # The errors of the weights are as large at quiet steps as at others.
    trust = fit.freedom / (fit.freedom + 2 * len(fit.weights))
    noise = Noise(
        shots=1 / residual.variance,
        denoiser=np.empty((0, 0))
        if layout.lags
        else residual.denoiser(layout, record.spread, trust),
        disturbances=residual.disturbances,
        opening=np.concatenate([residual.disturbances, opening]),
    )
    whitening, leverage = record.whitening, record.brightness * errors
    tracked = Gains.revealed(layout, whitening, response, residual.covariance) if gains else None
    kalman = KalmanFilter(whitening, response, noise, None, leverage, tracked, layout.lags)
    return Identified(record.coordinates, kalman, RunPrior.shown_by(record.inputs[-1], fit.length))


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


def _choose_length(record: _Record, least: int) -> _Regression:
    """Lengthen the window for as long as that lowers the noise on new data."""
    size, affordable = len(record.coordinates.basis), record.steps // _STEPS_AN_UNKNOWN
    within_a_series = max(map(len, record.inputs)) // _STEPS_AN_UNKNOWN
    limits = _MAX_UNKNOWNS // size, affordable // (size + record.mean_picker.shape[1])
    longest = max(min(*limits, within_a_series), least)
    best = _regress(record, min(_FIRST_LENGTH + record.layout.lags, longest))
    goal = math.inf
    while best.length < longest:
        longer = _regress(record, min(math.ceil(_GROWTH * best.length), longest))
        if longer.residual.log_size > best.residual.log_size - _WORTHWHILE:
            # A response can set in late, as behind a delay line. Then much is still unexplained.
            if goal == math.inf and best.residual.excess > _UNEXPLAINED:
                goal = _regress(record, longest).residual.log_size
            if best.residual.log_size < goal + _UNEXPLAINED:
                break
        best = longer
    return best


def _regress(record: _Record, length: int) -> _Regression:
    products, steps = _products(record, length)
    count = len(products) - len(record.spread)
    if (freedom := steps - count) < count:
        raise InputError(
            f"a response of {length} steps needs at least {2 * count} training steps after the "
            f"washout and the first {length + record.depth - 1} of each series, got {steps}"
        )
    gram, moments = products[:count, :count], products[:count, count:]
    weights = _solve(gram, moments)
    squares = products[count:, count:] - products[count:, :count] @ weights
    # New data also suffer from the errors of the weights, by another factor steps / freedom.
    residual = Residual.split(squares * steps / freedom**2, record.unit_noise, freedom)
    return _Regression(length, gram, moments, weights, freedom, residual)


def _products(record: _Record, length: int) -> tuple[Array, int]:
    """Return the sums of products of the regressors and the features, and the number of steps."""
    n_summaries = record.depth * record.summarizer.shape[1]
    n_summaries += len(record.recent(length)) * record.mean_picker.shape[1]
    width = length * len(record.coordinates.basis) + n_summaries + 1 + len(record.spread)
    checks.memory("the smoother", 8 * width**2, "Lower its length")
    products, steps = np.zeros((width, width)), 0
    series = record.inputs, record.summaries, record.means, record.features, record.weights
    for inputs, summaries, means, features, weights, washout in zip(
        *series, record.washouts, strict=True
    ):
        lagged = [(inputs, lag) for lag in reversed(range(length))]
        lagged += [(summaries, length + lag) for lag in reversed(range(record.depth))]
        lagged += [(means, lag) for lag in record.recent(length)]
        lagged += [(np.ones((len(inputs), 1)), 0), (features, 0)]
        for begin in range(max(washout, length + record.depth - 1), len(inputs), _ROWS_AT_ONCE):
            end = min(begin + _ROWS_AT_ONCE, len(inputs))
            rows = np.hstack([part[begin - lag : end - lag] for part, lag in lagged])
            rows *= weights[begin:end]
            products += rows.T @ rows
            steps += len(rows)
    return products, steps


def _solve(gram: Array, right: Array) -> Array:
    return cho_solve((_root(gram), False), right, check_finite=False)


def _root(gram: Array) -> Array:
    ridge = _RIDGE * np.trace(gram) * np.eye(len(gram)) / math.sqrt(len(gram))
    return cholesky(gram + ridge, check_finite=False)


def _visible_response(record: _Record, fit: _Regression, errors: Array) -> Response:
    """Drop what noise alone could have produced, or the filter would see what the device hides.

    In units of their own errors, the window's weights are a signal plus a matrix of standard
    normals. The singular values of such a matrix end at √rows + √columns.
    """
    n_features, unknowns = len(record.spread), fit.length * len(record.coordinates.basis)
    left = np.linalg.qr(errors[:unknowns].T).R.T
    right = np.linalg.cholesky(fit.residual.covariance)
    standard = np.linalg.solve(left, np.linalg.solve(right, fit.weights[:unknowns].T).T)
    values, axes = np.linalg.eigh(standard @ standard.T)
    seen = axes[:, values > _VISIBLE * (math.sqrt(unknowns) + math.sqrt(n_features)) ** 2]
    window = left @ seen @ seen.T @ standard @ right.T
    # The echo and the offset are fitted again, to what this window leaves.
    left_over = fit.moments[unknowns:] - fit.gram[unknowns:, :unknowns] @ window
    rest = _solve(fit.gram[unknowns:, unknowns:], left_over)
    echo, recent = np.split(
        np.ascontiguousarray(rest[:-1]), [record.depth * record.summarizer.shape[1]]
    )
    shape = len(record.recent(fit.length)), *record.mean_picker.T.shape
    return Response(
        offset=rest[-1].copy(),
        window=window.reshape(fit.length, -1, n_features),
        summarizer=np.hstack([record.summarizer, record.mean_picker]),
        echo=echo.reshape(record.depth, -1, n_features),
        recent=recent.reshape(shape) if record.layout.means else None,
    )


def _opening(record: _Record, response: Response, variance: float) -> Array:
    """Return disturbances for the first steps of a series, when its past is unknown.

    They cover any echo, and the start of the first training series. In a device at rest the vacuum
    passes for a part of the first inputs, and the rest of the record never shows that.

    The means of those steps are ignored. Their echo lasts, and would pass for inputs for long.
    """
    unexplained = record.features[0][: response.reach].copy()
    for lag, weights in enumerate(response.window[::-1][: len(unexplained)]):
        unexplained[lag:] -= record.inputs[0][: len(unexplained) - lag] @ weights
    window = np.concatenate(response.window)
    mimicked = unexplained @ np.linalg.pinv(window, _INVISIBLE) @ window
    rows = _OPENING_SPREAD * np.concatenate([mimicked, response.weights])
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    means = np.eye((record.layout.size - 1) * record.layout.means, len(record.spread))
    unknown = _IGNORED * math.sqrt(1 + np.trace(means @ record.spread @ means.T)) * means
    return np.concatenate([(values[:, None] * axes)[values**2 > variance], unknown])
