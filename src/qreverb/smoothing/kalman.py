"""A fixed-lag Kalman smoother for measurements with Wishart noise, in information form.

The unknowns are a window of inputs u, oldest first. What is known of them is one symmetric matrix
I, for which [u; -1]ᵀ I [u; -1] is -2 log(posterior) and has its minimum at 0.

A measurement is a matrix Y = Σ_j u_j X_j + noise. If the noise is that of a sample covariance of
Σ, the measurement adds tr(Σ⁻¹ X_i Σ⁻¹ X_j) / 2 per shot to I_ij, with Y as the last X. That takes
products of N × N matrices only, where the noise's own covariance has N⁴ / 4 elements.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.smoothing.prior import Prior

# Variances are relative to the training record's. No step is trusted as if they were smaller.
_LEAST_VARIANCE = 1e-3
# The misfit over its expected value. One glitch must not pass for a lasting change.
_USUAL_EXCESS, _MAX_EXCESS, _ADAPTING_STEPS = 1.05, 4.0, 32


class Measurements(NamedTuple):
    """A series of measurements, and what they are made of.

    Attributes:
        patterns: The X_j, shape (r + K d, N, N). The first r are of disturbances, which are
            standard normal and new at each step. The rest are of the window.
        measured: Y at each step.
        levels: Σ at each step.
        shots: The number of shots.
    """

    patterns: Array
    measured: Array
    levels: Array
    shots: float


def before_measuring(prior: Prior, size: int) -> Array:
    """Return I for the inputs that precede a series, each of ``size`` coordinates."""
    return np.pad((prior.window - prior.transition)[:-size, :-size], (0, 1))


@kernel
def smooth(
    measurements: Measurements, prior: Prior, carried: Array, posterior: Array, inflation: float
) -> float:
    """Take in each measurement, and write the window's ``posterior`` after it.

    Args:
        measurements: See their class.
        prior: See its class.
        carried: I for the K - 1 inputs that stay in the window. It is updated.
        posterior: Shape (T, K, d, d + 1): by lag, the covariance and then the mean as a column.
        inflation: How many times noisier the recent steps were than ``shots`` would make them.
            It follows the misfit, never falls below 1, and is returned.
    """
    patterns, measured, levels, shots = measurements
    size, n_modes, n_inputs = len(patterns) + 1, measured.shape[1], posterior.shape[2]
    first = size - 1 - len(prior.window)
    stack = np.empty((size, n_modes, n_modes))
    _copy(patterns.ravel(), stack.ravel())
    evidence, work = np.empty((size, size)), np.zeros((size, _padded(size)))
    scratch = np.empty((2, size, n_modes * n_modes))
    precision, before = np.empty((n_modes, n_modes)), carried.copy()
    n_features = n_modes * (n_modes + 1) / 2
    # A chi-squared of so many degrees passes this less than once in a million steps.
    surprising = n_features + 6 * math.sqrt(2 * n_features) + 20
    for t in range(len(measured)):
        _copy(measured[t].ravel(), stack[-1].ravel())
        _copy(carried.ravel(), before.ravel())
        _invert_level(levels[t], precision)
        _weigh(stack, precision, scratch, evidence)
        trust, excess = 1.0, 0.0
        while True:
            _combine(evidence, shots / (2 * inflation), before, prior, trust, work)
            _sweep(work, 0, first + n_inputs)
            _extract(work, carried)
            _sweep(work, first + n_inputs, size - 1)
            misfit = work[size - 1, size - 1]
            if trust == 1:
                excess = min(misfit / n_features, _MAX_EXCESS) - _USUAL_EXCESS
            if trust < 1 or not misfit > surprising:
                break
            # The model has failed here, so all that was measured counts for less.
            trust = n_features / misfit
        carried[-1, -1] -= misfit
        _report(work, posterior[t])
        inflation = max(inflation * math.exp(excess / _ADAPTING_STEPS), 1.0)
    return inflation


@kernel
def _padded(size: int) -> int:
    """Rows of whole vectors need no loop for a remainder."""
    return (size + 7) // 8 * 8


@kernel
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _sweep(matrix: Array, begin: int, end: int) -> bool:
    """Eliminate unknowns in place (Gauss-Jordan), and tell whether no pivot was small.

    [[A, B], [Bᵀ, C]] becomes [[A⁻¹, A⁻¹ B], [-Bᵀ A⁻¹, C - Bᵀ A⁻¹ B]].
    """
    regular = True
    row = np.empty(matrix.shape[1])
    for k in range(begin, end):
        regular &= matrix[k, k] > _LEAST_VARIANCE
        inverse = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(len(row)):
            row[j] = matrix[k, j] * inverse
        for i in range(len(matrix)):
            factor = matrix[i, k]
            for j in range(len(row)):
                matrix[i, j] -= factor * row[j]
            matrix[i, k] = -factor * inverse
        for j in range(len(row)):
            matrix[k, j] = row[j]
    return regular


@kernel
def _invert_level(level: Array, precision: Array) -> None:
    """Invert an estimate of Σ, raised as far as it takes to be safely positive."""
    lift = 0.0
    while True:
        _copy(level.ravel(), precision.ravel())
        for i in range(len(level)):
            precision[i, i] += lift
        if _sweep(precision, 0, len(level)) or lift == math.inf:
            return
        lift = max(4 * lift, 64 * _LEAST_VARIANCE)


@kernel
def _weigh(stack: Array, precision: Array, scratch: Array, evidence: Array) -> None:
    """Find tr(Σ⁻¹ X_i Σ⁻¹ X_j) for all pairs."""
    size, n_modes, _ = stack.shape
    products, turned = scratch[0], scratch[1].reshape(n_modes * n_modes, size)
    rows = size * n_modes
    np.dot(stack.reshape(rows, n_modes), precision, products.reshape(rows, n_modes))
    for a in range(n_modes):
        for b in range(n_modes):
            column, row = np.uint64(b * n_modes + a), np.uint64(a * n_modes + b)
            for j in range(size):
                turned[row, j] = products[j, column]
    np.dot(products, turned, evidence)


@kernel
def _combine(
    evidence: Array, weight: float, carried: Array, prior: Prior, trust: float, work: Array
) -> None:
    """Add up the information. Less than full ``trust`` moves it toward the prior."""
    transition, window = prior
    last, kept = len(evidence) - 1, len(carried) - 1
    first = last - len(window)
    for i in range(last + 1):
        for j in range(last + 1):
            work[i, j] = trust * weight * evidence[i, j]
    for i in range(first):
        work[i, i] += 1
    for i in range(len(window)):
        row = work[first + i, first:]
        for j in range(len(window)):
            row[j] += trust * transition[i, j] + (1 - trust) * window[i, j]
    for i in range(kept + 1):
        row = work[first + i if i < kept else last, first:]
        for j in range(kept):
            row[j] += trust * carried[i, j]
        row[len(window)] += trust * carried[i, kept]


@kernel
def _extract(work: Array, carried: Array) -> None:
    """Copy the corner that is not yet eliminated. Rounding must not leave it asymmetric."""
    first = len(work) - len(carried)
    corner = work[first:, first:]
    for i in range(len(carried)):
        for j in range(i + 1):
            carried[i, j] = carried[j, i] = (corner[i, j] + corner[j, i]) / 2


@kernel
def _report(work: Array, posterior: Array) -> None:
    last, n_inputs = len(work) - 1, posterior.shape[1]
    for lag in range(len(posterior)):
        begin = last - (lag + 1) * n_inputs
        for i in range(n_inputs):
            for j in range(n_inputs):
                posterior[lag, i, j] = work[begin + i, begin + j]
            posterior[lag, i, n_inputs] = work[begin + i, last]
