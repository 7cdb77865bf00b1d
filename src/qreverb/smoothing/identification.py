"""Learning a device's response and noise from a record of known inputs.

1. The states become coordinates of variance 1, and the features the whitened moments of windows.
2. Each step's features are regressed on a window of inputs, and on summaries of the measurements
   before that window. See ``Response``. Bright steps are noisier, and weigh less. The window grows
   while that lowers the noise.
3. The residual is split into shot noise and disturbances.
4. What noise alone could have put into the response is dropped.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from qreverb.core import Array, InputError
from qreverb.gaussian.layout import Layout
from qreverb.smoothing.adaptation import RunPrior
from qreverb.smoothing.calibration import Calibration
from qreverb.smoothing.filter import KalmanFilter
from qreverb.smoothing.gains import Gains
from qreverb.smoothing.prior import Coordinates
from qreverb.smoothing.residuals import Residual
from qreverb.smoothing.response import Noise, Response

_FIRST_LENGTH, _GROWTH = 6, 1.5  # of the windows tried. The paper's loop needs no more than 6.
_LEAST_LENGTH = 2  # The prior is about an input and the one before.
_WORTHWHILE = 0.02  # the share of the noise that a longer window must remove
_UNEXPLAINED = 0.1  # the share of the noise for which even the longest window is tried
_MAX_UNKNOWNS = 200  # in a window. The filter's time grows with their cube.
_STEPS_AN_UNKNOWN = 4  # so that the regression does not overfit
_RIDGE = 1e-13  # It keeps normal equations solvable, and is below the least noise assumed.
_VISIBLE = 1.5  # times the largest variance that chance gives a direction of the response
_OPENING_SPREAD = 3  # One series shows how a device starts, and another may differ so many times.
_INVISIBLE = 1e-9  # A direction this much weaker than the strongest mimics no input.


class _Regression(NamedTuple):
    """The features, regressed on a window of ``length`` inputs, the summaries and a constant.

    Attributes:
        length: K.
        gram: The sums of products of those regressors, in that order.
        moments: Their sums of products with the features.
        freedom: The number of steps, less that of regressors.
        residual: The covariance of the errors that new data would have.
    """

    length: int
    gram: Array
    moments: Array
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
    record = Calibration(layout, states, features, washouts)
    least = _LEAST_LENGTH + layout.lags
    fit = _choose_length(record, least) if length is None else _regress(record, max(length, least))
    (response, leverage), residual = _visible_response(record, fit), fit.residual
    opening = _opening(record, response, residual.variance)
    # The errors of the weights are as large at quiet steps as at others.
    trust = fit.freedom / (fit.freedom + 2 * len(fit.gram))
    denoiser = np.empty((0, 0)) if layout.lags else residual.denoiser(layout, record.spread, trust)
    noise = Noise(
        shots=1 / residual.variance,
        denoiser=denoiser,
        disturbances=residual.disturbances,
        opening=np.concatenate([residual.disturbances, opening]),
    )
    whitening = record.whitening
    tracked = Gains.revealed(layout, whitening, response, residual.covariance) if gains else None
    kalman = KalmanFilter(whitening, response, noise, None, leverage, tracked, layout.lags)
    return Identified(record.coordinates, kalman, RunPrior.shown_by(record.inputs[-1], fit.length))


def _choose_length(record: Calibration, least: int) -> _Regression:
    """Lengthen the window for as long as that lowers the noise on new data."""
    size, affordable = len(record.coordinates.basis), record.steps // _STEPS_AN_UNKNOWN
    within_a_series = max(map(len, record.inputs)) // _STEPS_AN_UNKNOWN
    limits = _MAX_UNKNOWNS // size, affordable // (size + record.mean_picker.shape[1])
    longest = max(min(*limits, within_a_series), least)
    regress = functools.cache(functools.partial(_regress, record))
    best, goal = regress(min(_FIRST_LENGTH + record.layout.lags, longest)), math.inf
    while best.length < longest:
        longer = regress(min(math.ceil(_GROWTH * best.length), longest))
        if longer.residual.log_size > best.residual.log_size - _WORTHWHILE:
            # A response can set in late, as behind a delay line. Then much is still unexplained.
            if best.residual.excess > _UNEXPLAINED:
                goal = regress(longest).residual.log_size
            if best.residual.log_size < goal + _UNEXPLAINED:
                break
        best = longer
    return best


def _regress(record: Calibration, length: int) -> _Regression:
    products, own, steps = record.products(length)
    count = len(products)
    if (freedom := steps - count) < count:
        raise InputError(
            f"a response of {length} steps needs at least {2 * count} training steps after the "
            f"washout and the first {length + record.depth - 1} of each series, got {steps}"
        )
    gram, moments = products[:, :count], products[:, count:]
    explained = solve_triangular(_root(gram), moments, trans="T", check_finite=False)
    squares = own - explained.T @ explained
    # New data also suffer from the errors of the weights, by another factor steps / freedom.
    residual = Residual.split(squares * steps / freedom**2, record.unit_noise, freedom)
    return _Regression(length, gram, moments, freedom, residual)


def _root(gram: Array) -> Array:
    ridge = _RIDGE * np.trace(gram) * np.eye(len(gram)) / math.sqrt(len(gram))
    return cholesky(gram + ridge, check_finite=False)


def _visible_response(record: Calibration, fit: _Regression) -> tuple[Response, Array]:
    """Return the response, and the matrix of its ``Leverage``."""
    n_features, unknowns = len(record.spread), fit.length * len(record.coordinates.basis)
    weights, leverages, parts = np.zeros(fit.moments.shape), [], record.parts(fit.length)
    for rows, columns in parts:
        gram, moments = fit.gram[np.ix_(rows, rows)], fit.moments[np.ix_(rows, columns)]
        noise = fit.residual.covariance[np.ix_(columns, columns)]
        leverages.append(np.zeros((len(weights), len(rows))))
        weights[np.ix_(rows, columns)], leverages[-1][rows] = _visible_weights(
            gram, moments, noise, int(rows.searchsorted(unknowns))
        )
    n_old, n_means = record.depth * record.summarizer.shape[1], record.mean_picker.shape[1]
    window, echo, recent, (offset,) = np.split(weights, [unknowns, unknowns + n_old, -1])
    response = Response(
        offset=offset,
        window=window.reshape(fit.length, -1, n_features),
        summarizer=np.hstack([record.summarizer, record.mean_picker]),
        echo=echo.reshape(record.depth, -1, n_features),
        recent=recent.reshape(-1, n_means, n_features) if n_means else None,
    )
    return response, np.hstack(leverages) * (record.brightness / math.sqrt(len(parts)))


def _visible_weights(
    gram: Array, moments: Array, noise: Array, unknowns: int
) -> tuple[Array, Array]:
    """Drop what noise alone could have produced, or the filter would see what the device hides.

    In units of their own errors, the weights of the first ``unknowns`` are a signal plus a matrix
    of standard normals. The singular values of such a matrix end at √rows + √columns.

    Also return the matrix that, times rows of covariance ``noise``, gives the weights' errors.
    """
    root = _root(gram)
    errors = solve_triangular(root, np.eye(len(gram)), check_finite=False)
    weights = cho_solve((root, False), moments, check_finite=False)
    left, right = np.linalg.qr(errors[:unknowns].T).R.T, np.linalg.cholesky(noise)
    standard = np.linalg.solve(left, np.linalg.solve(right, weights[:unknowns].T).T)
    values, axes = np.linalg.eigh(standard @ standard.T)
    seen = axes[:, values > _VISIBLE * (math.sqrt(unknowns) + math.sqrt(len(noise))) ** 2]
    window = left @ seen @ seen.T @ standard @ right.T
    # The echo and the offset are fitted again, to what this window leaves.
    left_over = moments[unknowns:] - gram[unknowns:, :unknowns] @ window
    rest = cho_solve((_root(gram[unknowns:, unknowns:]), False), left_over, check_finite=False)
    return np.vstack([window, rest]), errors


def _opening(record: Calibration, response: Response, variance: float) -> Array:
    """Return disturbances for the first steps of a series, when its past is unknown.

    They cover any echo, and the start of the first training series. In a device at rest the vacuum
    passes for a part of the first inputs, and the rest of the record never shows that.
    """
    unexplained = record.features[0][: response.reach].copy()
    for lag, weights in enumerate(response.window[::-1][: len(unexplained)]):
        unexplained[lag:] -= record.inputs[0][: len(unexplained) - lag] @ weights
    window = np.concatenate(response.window)
    mimicked = unexplained @ np.linalg.pinv(window, _INVISIBLE) @ window
    rows = _OPENING_SPREAD * np.concatenate([mimicked, response.weights])
    variances, mixtures = np.linalg.eigh(rows @ rows.T)
    return mixtures[:, variances > variance].T @ rows
