"""Homodyne samples, shot by shot, reduced to the covariances that the simulated loop gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, InputError, checks
from qreverb.core.threads import one_thread
from qreverb.files.arrays import open_record
from qreverb.files.record import Record
from qreverb.gaussian.algebra import triangle
from qreverb.lab import moments
from qreverb.lab.shots import AXES, axis_names, blocks, by_step, for_kernel, wrong_axes

MAX_CLIPPED = 1e-4

_CHANCE_EXTREMES = 10


def homodyne_covariances(
    record: Any,
    *,
    vacuum: Any = None,
    dark: Any = None,
    hbar: float | None = None,
    axes: str = AXES,
    shots: int | None = None,
    max_clipped: float = MAX_CLIPPED,
) -> Array:
    """Return each step's covariance over its shots, as ``GaussianLoop`` gives it.

    The result has shape (steps, N (N + 1) / 2): upper triangles, row by row, in units of the
    vacuum's variance. With C the unbiased sample covariance and v the vacuum's variances, they
    hold C_ij / √(v_i v_j). Files are read in blocks, and may be larger than memory.

    Args:
        record: A file as for ``read_array``, or an array, of one quadrature of N modes.
        vacuum: A record of the same detectors with the signal blocked, laid out like ``record``
            or of shape (shots, modes). It fixes each channel's gain.
        dark: A record with the local oscillator blocked too. Its variances are taken off v. The
            electronic noise stays in the result, as in ``GaussianLoop(electronic_noise=...)``.
        hbar: In place of ``vacuum``, for calibrated samples: their vacuum has variance ħ / 2.
        axes: The order of the record's axes. A single mode needs only steps and shots.
        shots: The shots in a step, for a record with a row a shot and one step after another.
        max_clipped: The share of samples that may be at the ends of the converter's range.

    >>> samples = [[[0, 5], [2, 5], [4, 8]]]  # one step, three shots, two modes
    >>> homodyne_covariances(samples, hbar=2)
    array([[4., 3., 3.]])
    """
    with open_record(record) as opened:
        samples = by_step(opened, axes, shots)
        units = vacuum_variances(samples.shape[2], vacuum, dark, hbar, axes, max_clipped)
        return calibrated_covariances(samples, units, max_clipped)


def vacuum_variances(
    n_modes: int, vacuum: Any, dark: Any, hbar: float | None, axes: str, max_clipped: float
) -> Array:
    """Return the variance of the vacuum in each channel's own units."""
    if (vacuum is None) == (hbar is None) or (vacuum is None and dark is not None):
        raise InputError(
            "homodyne samples need one scale: give either vacuum, a record with the signal "
            "blocked, or hbar, if they are calibrated so that the vacuum has variance ħ / 2"
        )
    if vacuum is None:
        return np.full(n_modes, checks.positive("hbar", hbar) / 2)
    variances = _variances("vacuum", vacuum, axes, n_modes, max_clipped)
    if dark is not None:
        variances -= _variances("dark", dark, axes, n_modes, max_clipped)
    if variances.min() <= 0:
        problem = "no noise" if dark is None else "no more noise than the dark record"
        raise InputError(f"mode {variances.argmin()} (from 0) of the vacuum record has {problem}")
    return variances


def calibrated_covariances(samples: Record, units: Array, max_clipped: float) -> Array:
    """Return the covariances of a record (steps, shots, modes), in ``units`` of variance."""
    covariances = _covariances(samples, max_clipped)
    rows, columns = triangle(len(units))
    if not (variances := covariances[:, rows == columns]).all():
        step, mode = np.argwhere(variances == 0)[0]
        raise InputError(
            f"{samples.source}, step {step}, mode {mode} (from 0): all shots are equal, so nothing "
            "was measured. Was the record left unfinished?"
        )
    covariances /= np.sqrt(units[rows]) * np.sqrt(units[columns])
    return covariances


def _variances(name: str, given: Any, axes: str, n_modes: int, max_clipped: float) -> Array:
    with open_record(given, name) as record:
        if record.shape[1:] == (n_modes,) or len(record.shape) == 1:
            samples = by_step(record, AXES, record.shots or max(record.shape[0], 1))
        elif len(record.shape) == len(axis_names(axes)):
            samples = by_step(record, axes, None)
        else:
            raise InputError(
                f"{record.source} must have shape (shots, {n_modes}), got {record.shape}"
            )
        if samples.shape[2] != n_modes:
            raise InputError(f"{record.source} has {samples.shape[2]} modes, the record {n_modes}")
        return _covariances(samples, max_clipped).mean(axis=0)[np.equal(*triangle(n_modes))]


@one_thread()
def _covariances(record: Record, max_clipped: float) -> Array:
    max_clipped = checks.number("max_clipped", max_clipped, 0, 1)
    n_steps, n_shots, n_modes = record.shape
    if n_shots <= n_modes:
        raise wrong_axes(record)
    rows, columns = triangle(n_modes)
    checks.memory("the covariances", 4 * n_steps * len(rows))
    origin, sums = np.zeros((2, n_steps, n_modes))
    products, n_clipped, rails = np.zeros((n_steps, len(rows))), 0, None
    for block in blocks(record):
        steps, values = block.steps, for_kernel(block.values)
        if block.first_shot == 0:
            origin[steps] = values[:, 0]
        rails = rails or _rails(block.values)
        n_clipped += moments.accumulate(values, origin[steps], *rails, sums[steps], products[steps])
        if not np.isfinite(sums[steps]).all():
            block.require(np.isfinite(values), "a finite number")
    if n_clipped > max(max_clipped * math.prod(record.shape), _CHANCE_EXTREMES):
        raise InputError(
            f"{record.source} is clipped: {n_clipped / math.prod(record.shape):.3%} of its samples "
            "are at the ends of the converter's range, which lowers the variances. Lower the gain, "
            "or raise max_clipped"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        products -= sums[:, rows] * sums[:, columns] / n_shots
    products /= n_shots - 1
    return checks.array(f"the covariances of {record.source}", products)


def _rails(first: NDArray[Any]) -> tuple[float, float]:
    """Return the ends of the converter's range: where samples pile up, or those of their type."""
    limits = np.iinfo(first.dtype) if first.dtype.kind in "iu" else None
    rails = [float(limits.min), float(limits.max)] if limits else [math.nan, math.nan]
    for side, pick in enumerate((np.min, np.max)):
        at_end = first == (end := pick(first))
        if _CHANCE_EXTREMES < (count := np.count_nonzero(at_end)) < first.size / 2:
            beside = np.count_nonzero(first == pick(first[~at_end]))
            if count > 2 * beside + _CHANCE_EXTREMES:
                rails[side] = float(end)
    return rails[0], rails[1]
