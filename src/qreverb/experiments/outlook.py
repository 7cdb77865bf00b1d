"""A forecast of a series, with what its own held-out past says about it."""

from typing import Any

import numpy as np
import xarray as xr

from qreverb import checks
from qreverb.description import reseed
from qreverb.errors import InputError
from qreverb.experiments.jobs import trial
from qreverb.models.model import Model
from qreverb.tasks.comparison import compare
from qreverb.tasks.forecast import Forecast, ahead


def outlook(model: Model, series: Any, horizon: int, *, seed: int = 0) -> xr.Dataset:
    """Forecast the ``horizon`` values after a series, and score the model beside the baselines.

    There is a readout for each step ahead, so nothing is fed back and nothing can diverge. The
    scores come from the last fifth of the series, and the forecast from a fit to all of it.

    Returns:
        What ``compare`` does and, along "horizon", the ``forecast`` between ``low`` and ``high``.
        Four in five of the held-out errors were within that band.
    """
    values = checks.table("series", series)
    if values.shape[1] != 1:
        raise InputError(f"series must have one column, got {values.shape[1]}")
    horizons = range(1, checks.integer("horizon", horizon, 1, max(len(values), 1)) + 1)
    task = Forecast(values[:, 0], horizon=horizons)
    scores = compare(model, task, seed=seed)
    _, data, estimate, _ = trial(model, task, seed=seed)
    band = np.quantile(np.abs(data.y_test - estimate)[data.gap :], 0.8, axis=0)

    inputs, targets = ahead(task.series, horizons)
    whole = data._replace(x_train=inputs, y_train=targets, link_train=inputs)
    forecast = task.trained(reseed(model, seed, 0), whole).predict(task.series[len(inputs) :])[-1]
    found = {"forecast": forecast, "low": forecast - band, "high": forecast + band}
    return scores.assign({name: ("horizon", each) for name, each in found.items()})
