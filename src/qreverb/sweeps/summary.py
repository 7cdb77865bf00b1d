"""A score's average over the realizations, with its spread and its failures."""

import math
import warnings
from typing import Any

import xarray as xr

from qreverb.core import InputError, checks
from qreverb.sweeps.plain import mean_and_error

AVERAGES = "mean", "median"

_HUGE = 1e300  # It stands for infinity, between which and itself NumPy cannot interpolate.


def summarize(result: xr.Dataset, score: str | None = None, average: str = "mean") -> xr.Dataset:
    """Return the ``mean`` and ``standard_error`` of a score, and how many realizations ``failed``.

    The first two cover the realizations that ``succeeded``, so show the failures beside them.

    Args:
        result: From a sweep, or any Dataset with a "realization" axis.
        score: By default the task's main one, which is "error" for all but ``Capacity``.
        average: "median" gives the ``median``, ``lower_quartile`` and ``upper_quartile`` instead.

    Returns:
        Those variables along the result's other axes.

    >>> task = qr.tasks.DelayedRecall([1, 5], train=300, test=100)
    >>> result = qr.evaluate(qr.DelayLine(3, degree=1), task, realizations=4, seed=0, workers=1)
    >>> qr.summarize(result).to_dataframe().round()[["mean", "succeeded", "failed"]].values
    array([[0., 4., 0.],
           [1., 4., 0.]])
    """
    if not isinstance(result, xr.Dataset) or "realization" not in result.dims:
        raise InputError("result must be a Dataset from evaluate or sweep, with its realizations")
    values = result[score := chosen_score(result, score)]
    good = result["failure"] == "" if "failure" in result else xr.ones_like(values, bool)
    count = good.sum("realization")
    is_mean = checks.choice("average", average, AVERAGES) == "mean"
    averages = _mean(values, good) if is_mean else _quartiles(values, good)
    counts = {"succeeded": count, "failed": (~good).sum("realization")}
    return xr.Dataset(averages | counts, attrs=result.attrs | {"score": score})


def chosen_score(result: xr.Dataset, score: str | None) -> str:
    """Return the score that was named, or else the main or the only one."""
    names = [str(name) for name, values in result.items() if values.dtype.kind in "biuf"]
    if not names:
        raise InputError("result has no variable of real numbers")
    main = names[0] if len(names) == 1 else result.attrs.get("score", "error")
    return checks.choice("score", main if score is None else score, names)


def _mean(values: xr.DataArray, good: xr.DataArray) -> dict[str, Any]:
    axes: Any = {"input_core_dims": [["realization"]] * 2, "output_core_dims": [[], []]}
    mean, error = xr.apply_ufunc(mean_and_error, values.compute(), good.compute(), **axes)
    return {"mean": mean, "standard_error": error}


def _quartiles(values: xr.DataArray, good: xr.DataArray) -> dict[str, Any]:
    is_defined = ~(values.isnull() & good).any("realization")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # where all failed
        found = values.where(good).clip(-_HUGE, _HUGE).quantile([0.5, 0.25, 0.75], "realization")
    found = found.where(abs(found) < _HUGE**0.5, found * math.inf).where(is_defined)
    names = "median", "lower_quartile", "upper_quartile"
    return {name: found.isel(quantile=place, drop=True) for place, name in enumerate(names)}
