"""Learning a device's response and noise from a record of known inputs."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from qreverb.core import Array, InputError, checks
from qreverb.core.sharing import shared
from qreverb.gaussian.algebra import elements, from_elements, triangle
from qreverb.smoothing.filter import Kalman
from qreverb.smoothing.prior import Coordinates, Dynamics

MAX_SHOTS = 1e11
"""Exact features count as this many shots. Past it, rounding would swamp the prior."""

_FIRST_LENGTH, _MAX_WINDOW = 6, 200
_N_SUMMARIES = 45
_WORTHWHILE = 0.02  # the share of the noise that a longer window must remove
_RIDGE = 1e-13


class _Record(NamedTuple):
    """Series of coordinates, whitened features and their summaries."""

    inputs: list[Array]
    features: list[Array]
    summaries: list[Array]
    washouts: list[int]
    depth: int  # how many steps of summaries predict the echo
    unit_noise: Array  # the mean covariance of the features' noise at one shot


class _Regression(NamedTuple):
    """The columns go: the window of inputs, the summaries, a constant, the features."""

    length: int
    products: Array
    weights: Array
    freedom: int
    variance: float  # of the shot noise: 1 / shots
    disturbances: Array
    cost: float  # the mean logarithm of the noise's variance on new data


@shared
def learn(
    states: list[Array], features: list[Array], washouts: list[int], length: int | None
) -> tuple[Coordinates, Kalman]:
    """Return the inputs' coordinates and their smoother. A ``length`` of None is chosen."""

    def settled(series: list[Array]) -> list[Array]:
        return [one[skipped:] for one, skipped in zip(series, washouts, strict=True)]

    coordinates = Coordinates.spanning(np.concatenate(settled(states)))
    inputs = [coordinates.of(one) for one in states]
    steps = sum(map(len, settled(inputs)))
    mean = np.sum([one.sum(axis=0) for one in settled(features)], axis=0) / steps
    whitener = _whitener(mean)
    whitened = [(one - mean) @ whitener for one in features]
    spread: Array = reduce(np.add, (one.T @ one for one in settled(whitened))) / steps
    summarizer, depth = _summarizer(spread, steps)
    summaries = [one @ summarizer for one in whitened]
    record = _Record(inputs, whitened, summaries, washouts, depth, _unit_noise(spread))

    fit = _choose(record) if length is None else _regress(record, length)
    response, echo, offset = _split(fit, record)
    denoiser = _denoiser(fit, record, spread)
    dynamics = Dynamics.learn(settled(inputs), fit.length - 1)
    return coordinates, Kalman(
        mean,
        whitener,
        offset,
        response,
        summarizer,
        echo,
        fit.disturbances,
        np.concatenate([fit.disturbances, _opening(record, response, echo, fit.variance)]),
        denoiser,
        1 / fit.variance,
        *dynamics.information(fit.length),
    )


def _whitener(mean: Array) -> Array:
    """Return the map of upper triangles that takes the mean covariance to the identity."""
    n_modes = math.isqrt(2 * len(mean))
    wanted = "the features must be upper triangles of covariance matrices, row by row"
    if n_modes * (n_modes + 1) != 2 * len(mean):
        raise InputError(f"{wanted}, but no triangle has {len(mean)} elements")
    checks.memory("the smoother", 16 * len(mean) ** 2)
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(from_elements(mean)))
    except np.linalg.LinAlgError as error:
        raise InputError(f"{wanted}, but their mean is not positive definite") from error
    return elements(inverse @ from_elements(np.eye(len(mean))) @ inverse.T)


def _summarizer(spread: Array, steps: int) -> tuple[Array, int]:
    """Return the features' principal axes, scaled to variance 1, and how many steps to use."""
    count = min(_N_SUMMARIES, steps // 20 + 1)
    variances, axes = np.linalg.eigh(spread)
    scaled = axes / np.sqrt(np.maximum(variances, 1 / MAX_SHOTS))
    return scaled[:, ::-1][:, :count].copy(), min(max(count // len(spread), 1), 8)


def _unit_noise(spread: Array) -> Array:
    """Return the mean of Σ_ik Σ_jl + Σ_il Σ_jk, for Σ of mean I and covariance ``spread``."""
    n_modes = math.isqrt(2 * len(spread))
    identity = elements(np.eye(n_modes))
    moments = spread + np.outer(identity, identity)
    place = from_elements(np.arange(len(spread), dtype=float)).astype(int)
    i, j = triangle(n_modes)
    ii, jj, ij = place[np.ix_(i, i)], place[np.ix_(j, j)], place[np.ix_(i, j)]
    return moments[ii, jj] + moments[ij, ij.T]


def _choose(record: _Record) -> _Regression:
    """Lengthen the window for as long as that lowers the noise on new data."""
    steps = sum(len(u) - w for u, w in zip(record.inputs, record.washouts, strict=True))
    size, longest_series = record.inputs[0].shape[1], max(map(len, record.inputs))
    longest = max(min(min(_MAX_WINDOW, steps // 4) // size, longest_series // 4), 1)
    best = _regress(record, min(_FIRST_LENGTH, longest))
    while best.length < longest:
        longer = _regress(record, min(math.ceil(1.5 * best.length), longest))
        if longer.cost > best.cost - _WORTHWHILE:
            break
        best = longer
    return best


def _regress(record: _Record, length: int) -> _Regression:
    products, steps = _products(record, length)
    count = len(products) - len(record.unit_noise)
    freedom = steps - count
    if freedom < count:
        raise InputError(
            f"a response of {length} steps needs at least {2 * count} training steps after the "
            f"washout and the first {length + record.depth - 1} of each series, got {steps}"
        )
    weights = _solve(products[:count, :count], products[:count, count:])
    residual = products[count:, count:] - products[count:, :count] @ weights
    # New data also suffer from the errors of the weights.
    noise = _separate(residual * steps / freedom**2, record.unit_noise, freedom)
    return _Regression(length, products, weights, freedom, *noise)


def _products(record: _Record, length: int) -> tuple[Array, int]:
    """Return the sums of products of the regression's columns, and the number of its rows."""
    shifts = [(0, lag) for lag in reversed(range(length))]
    shifts += [(1, length + lag) for lag in reversed(range(record.depth))] + [(2, 0), (3, 0)]
    width = length * record.inputs[0].shape[1] + record.depth * record.summaries[0].shape[1]
    width += 1 + len(record.unit_noise)
    checks.memory("the smoother", 8 * width**2, "Lower its length")
    products, steps = np.zeros((width, width)), 0
    for u, y, z, washout in zip(*record[:4], strict=True):
        sources = u, z, np.ones((len(u), 1)), y
        for begin in range(max(washout, length + record.depth - 1), len(u), 512):
            end = min(begin + 512, len(u))
            rows = np.hstack([sources[which][begin - lag : end - lag] for which, lag in shifts])
            products += rows.T @ rows
            steps += len(rows)
    return products, steps


def _solve(products: Array, right: Array) -> Array:
    """Solve normal equations. Their rounding is below the least noise that the smoother assumes."""
    ridge = _RIDGE * np.trace(products) * np.eye(len(products)) / math.sqrt(len(products))
    return cho_solve(cho_factor(products + ridge, check_finite=False), right, check_finite=False)


def _separate(residual: Array, unit_noise: Array, freedom: int) -> tuple[float, Array, float]:
    """Split a residual covariance into shot noise and the disturbances that stand out of it.

    Shot noise alone gives eigenvalues up to the edge of the Marchenko-Pastur law. Noise that
    changes from step to step widens that law, as half as many steps would.
    """
    values, vectors = eigh(residual, unit_noise, check_finite=False, driver="gvd")
    edge = (1 + math.sqrt(2 * len(values) / freedom)) ** 2
    means = np.maximum(np.cumsum(values) / np.arange(1, len(values) + 1), 1 / MAX_SHOTS)
    inside = np.flatnonzero(values <= edge * means)[-1] + 1
    variance = float(means[inside - 1])
    disturbances = (unit_noise @ vectors[:, inside:] * np.sqrt(values[inside:] - variance)).T
    cost = (inside * math.log(variance) + np.log(values[inside:]).sum()) / len(values)
    return variance, disturbances.copy(), cost


def _noise(fit: _Regression, record: _Record) -> Array:
    return fit.variance * record.unit_noise + fit.disturbances.T @ fit.disturbances


def _split(fit: _Regression, record: _Record) -> tuple[Array, Array, Array]:
    """Return the response, the echo and the offset.

    A part of the response that noise alone could have produced is dropped. The smoother would
    otherwise believe that it sees inputs which the device hides.
    """
    size, n_features = record.inputs[0].shape[1], len(record.unit_noise)
    window, count = fit.length * size, len(fit.weights)
    products = fit.products
    scatter = _solve(products[:count, :count], np.eye(count, window))[:window]
    left, right = np.linalg.cholesky(scatter), np.linalg.cholesky(_noise(fit, record))
    standard = np.linalg.solve(left, np.linalg.solve(right, fit.weights[:window].T).T)
    values, axes = np.linalg.eigh(standard @ standard.T)
    seen = axes[:, values > 1.5 * (math.sqrt(window) + math.sqrt(n_features)) ** 2]
    response = left @ seen @ seen.T @ standard @ right.T
    others = products[window:count]
    rest = _solve(others[:, window:count], others[:, count:] - others[:, :window] @ response)
    return (
        response.reshape(fit.length, size, n_features),
        np.ascontiguousarray(rest[:-1]).reshape(record.depth, -1, n_features),
        rest[-1].copy(),
    )


def _opening(record: _Record, response: Array, echo: Array, variance: float) -> Array:
    """Return disturbances for the first steps of a series, when its past is unknown.

    They cover any echo, and the start of the first training series. In a device at rest the vacuum
    passes for a part of the first inputs, and the rest of the record never shows that.
    """
    unexplained = record.features[0][: len(response) + len(echo) - 1].copy()
    for lag, weights in enumerate(response[::-1][: len(unexplained)]):
        unexplained[lag:] -= record.inputs[0][: len(unexplained) - lag] @ weights
    window = response.reshape(-1, response.shape[2])
    mimicked = unexplained @ np.linalg.pinv(window, 1e-9) @ window
    _, values, axes = np.linalg.svd(3 * np.concatenate([mimicked, *echo]), full_matrices=False)
    return (values[:, None] * axes)[values**2 > variance]


def _denoiser(fit: _Regression, record: _Record, spread: Array) -> Array:
    """Return the Wiener filter from a step's features to their noise-free value.

    Weighting a measurement by its own noisy value would favor those that came out low.
    """
    shares, vectors = eigh(spread, record.unit_noise, check_finite=False, driver="gvd")
    gains = 1 - fit.variance / np.maximum(shares, fit.variance)
    # The errors of the weights are as large at quiet steps as at others.
    gains *= fit.freedom / (fit.freedom + 2 * len(fit.weights))
    return (vectors * gains) @ (record.unit_noise @ vectors).T
