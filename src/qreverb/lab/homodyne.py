"""Homodyne samples, shot by shot, reduced to the covariances that the simulated loop gives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, InputError, checks
from qreverb.files.arrays import open_record
from qreverb.gaussian.algebra import triangle
from qreverb.gaussian.layout import MAX_LAGS
from qreverb.lab.sampling import Sampled, Sampler
from qreverb.lab.shots import AXES
from qreverb.lab.vacuum import vacuum_moments
from qreverb.learning.measured import Displaced
from qreverb.learning.misfit import surprising

MAX_CLIPPED = 1e-4

_DISPLACED = 0.02  # a channel's squared mean over the vacuum's variance: 1 / 200 of a photon


def homodyne_covariances(
    record: Any,
    *,
    vacuum: Any = None,
    dark: Any = None,
    hbar: float | None = None,
    axes: str = AXES,
    shots: int | None = None,
    temporal_mode: Any = None,
    means: bool | None = None,
    lags: int = 0,
    max_clipped: float = MAX_CLIPPED,
) -> Array:
    """Return each step's covariance over its shots, as ``GaussianLoop`` gives it.

    The result has shape (steps, N (N + 1) / 2): upper triangles, row by row, in units of the
    vacuum's variance. With C the unbiased sample covariance and v the vacuum's variances, they
    hold C_ij / √(v_i v_j). Files are read in blocks, and may be larger than memory.

    Args:
        record: A file as for ``read_array``, an array, or a list with an array a step, of one
            quadrature of N modes. A complex mode counts as two, I and then Q. Zeros or NaN at
            the end of a step are padding.
        vacuum: A record of the same detectors with the signal blocked, laid out like ``record``
            or of shape (shots, modes). It fixes each channel's gain and its zero.
        dark: A record with the local oscillator blocked too. Its variances are taken off v. The
            electronic noise stays in the result, as in ``GaussianLoop(electronic_noise=...)``.
        hbar: In place of ``vacuum``, for calibrated samples: their vacuum has variance ħ / 2.
        axes: The order of the record's axes. A single mode needs only steps and shots.
        shots: The shots in a step, for a record with a row a shot and one step after another.
        temporal_mode: For raw traces, the weights f that make a shot of one: Σ f*(t) x(t) / ‖f‖.
            An array or a file. Traces lie along the axis "time" or, if there is none, follow one
            another along that of shots.
        means: Whether each row begins with the N means, over √v. By default it does not, and the
            result remembers if the light was displaced, so that no model takes its energy from it.
            False says that any mean is the detectors' offset.
        lags: L. Each row goes on with the covariances of x_i(t) with x_j(t - k), row by row, for k
            from 1 to L. Shots are paired by their place in the step. Before the first step there
            is nothing to pair with, which gives zeros.
        max_clipped: The share of samples that may be at the ends of the converter's range.

    >>> samples = [[[0, 5], [2, 5], [4, 8]]]  # one step, three shots, two modes
    >>> qr.files.homodyne_covariances(samples, hbar=2)
    array([[4., 3., 3.]])
    """
    if (vacuum is None) == (hbar is None) or (vacuum is None and dark is not None):
        raise InputError(
            "homodyne samples need one scale: give either vacuum, a record with the signal "
            "blocked, or hbar, if they are calibrated so that the vacuum has variance ħ / 2"
        )
    means = None if means is None else checks.flag("means", means)
    lags = checks.integer("lags", lags, 0, MAX_LAGS)
    weights = None if temporal_mode is None else _normalized(temporal_mode)
    sampler = Sampler(axes, shots, weights, checks.number("max_clipped", max_clipped, 0, 1))
    with open_record(record) as opened:
        if vacuum is None:
            zero, units = np.zeros(1), np.full(1, checks.positive("hbar", hbar) / 2)
        else:
            zero, units = vacuum_moments(vacuum, dark, opened, sampler)
        found = sampler.reduce(opened, lags)
    n_channels = found.means.shape[1]
    if not found.variances.all():
        step, mode = np.argwhere(found.variances == 0)[0]
        raise InputError(
            f"{opened.source}, step {step}, mode {mode} (from 0): all shots are equal, so nothing "
            "was measured. Was the record left unfinished?"
        )
    (rows, columns), scales = triangle(n_channels), np.resize(np.sqrt(units), n_channels)
    covariances = found.covariances / (scales[rows] * scales[columns])
    found = found._replace(means=(found.means - zero) / scales, covariances=covariances)
    if found.lagged is not None:
        lagged = found.lagged / np.outer(scales, scales)
        covariances = np.hstack([covariances, lagged.reshape(len(lagged), -1)])
    if means:
        return np.hstack([found.means, covariances])
    return covariances.view(Displaced) if means is None and _is_displaced(found) else covariances


def _normalized(given: Any) -> NDArray[Any]:
    with open_record(given, "temporal_mode", time=False) as record:
        weights = record.read((slice(None),) * len(record.shape)).squeeze()
    size = np.abs(weights).max(initial=0) if weights.ndim == 1 else 0
    if not 0 < size < np.inf:
        raise InputError(
            f"{record.source} must be one series of finite weights, not all 0, to be a temporal "
            f"mode. It has shape {record.shape}"
        )
    return weights / size / np.linalg.norm(weights / size)


def _is_displaced(found: Sampled) -> bool:
    """Tell whether any step's means, in units of the vacuum, are neither small nor chance."""
    n_channels = found.means.shape[1]
    chance = surprising(n_channels) * found.variances.max(axis=1) / found.shots
    return bool((np.square(found.means).sum(axis=1) > _DISPLACED * n_channels + chance).any())
