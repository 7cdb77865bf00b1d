"""What the held-out steps of a calibration show: a model's error bars, and how well they hold."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from qreverb.core import Array, checks
from qreverb.gaussian.quantities import physical_range
from qreverb.lab.estimates import SHARES, Estimates, error_range
from qreverb.learning.alignment import whitened
from qreverb.learning.monitor import Monitor, lagged
from qreverb.smoothing.smoother import Smoother
from qreverb.tasks.task import Trial

_LEVEL = 0.95
_SETTLED = 0.5  # of the errors' deviation: what a wrong start may still add to them
_ROUNDING = 1e-9  # of the largest value. A truth that varies less is constant.
_MAX_STEPS = 20_000  # More take time, and tell little more.
_MAX_LAGS, _MAX_INPUTS, _STEPS_A_WEIGHT = 12, 21, 5  # of the response that is shown


def error_bars(trial: Trial, record: Array, inputs: Array, quantity: object) -> dict[str, Any]:
    """Return the notes from which ``Estimates`` makes intervals. A smoother needs none."""
    model, data, estimate, _ = trial
    if isinstance(model, Smoother):
        return {}
    errors = _errors(trial)
    deviations = np.maximum(errors.std(axis=0), np.finfo(float).tiny)

    def moved(outputs: Array) -> Array:
        return (outputs - estimate[: len(outputs)]).reshape(len(outputs), -1) / deviations

    def exposure(noise: Array) -> float:
        steps = data.x_test[: len(noise)]
        noisier = model.predict(steps + noise[: len(steps)].reshape(steps.shape))
        return float(np.square(moved(noisier)).mean(axis=0).max())

    (restarted,) = model.predict([data.x_test[: data.washout]])
    unsettled = np.flatnonzero(np.abs(moved(restarted)).max(axis=1) > _SETTLED)
    monitor = Monitor.learn(record, inputs, exposure, int(unsettled.max(initial=-1)) + 1)
    bounds = physical_range(quantity, inputs.shape[1:])
    return {
        "errors": _quantiles(errors),
        "bounds": tuple(np.resize(bound, errors.shape[1]) for bound in bounds),
        "monitor": monitor,
    }


def report(trial: Trial, delays: tuple[int, ...]) -> xr.Dataset:
    """Return the held-out steps as ``Estimates`` gives them for a new run, and their coverage."""
    model, data, _, _ = trial
    table, truth = Estimates(model, _LEVEL), data.y_test.reshape(len(data.y_test), -1)
    rows = table.rows(data.x_test)
    table.check()
    estimate, low, high = np.moveaxis(rows[:, :-1].reshape(*truth.shape, 3), -1, 0)
    slack = _ROUNDING * np.abs(truth).max()
    inside = (low - slack <= truth) & (truth <= high + slack)
    if not isinstance(model, Smoother):
        # These steps made the intervals, so each half is judged by the errors of the other.
        halves = np.array_split(_errors(trial), 2)
        ranges = (error_range(_quantiles(h), _LEVEL, np.ones(1)) for h in halves[::-1])
        pairs = zip(halves, ranges, strict=True)
        inside = np.concatenate([(a - slack <= h) & (h <= b + slack) for h, (a, b) in pairs])
    # An element that never varies is always covered, and would flatter the rest.
    varies = np.broadcast_to(_varies(truth) | ~_varies(truth).any(), truth.shape)
    by_delay = (each.reshape(len(truth), len(delays), -1) for each in (inside & varies, varies))
    covered, counted = (each.sum(axis=(0, 2)) for each in by_delay)
    columns = {"truth": truth, "estimate": estimate, "low": low, "high": high}
    first = len(data.x_train)
    return xr.Dataset(
        {name: (("step", "output"), values) for name, values in columns.items()}
        | {
            "misfit": ("step", rows[:, -1]),
            "coverage": ("delay", covered / np.maximum(counted, 1)),
        },
        {
            "delay": list(delays),
            "step": first + np.arange(len(truth)),
            "output": table.names[:-1:3],
        },
        {"training_steps": first, "held_out_steps": len(truth)},
    )


def response(record: Array, inputs: Array) -> xr.DataArray:
    """Return how far a usual input moves each feature some steps later, over its spread."""
    features, inputs = (checks.table("the record", each[:_MAX_STEPS]) for each in (record, inputs))
    drive = whitened(inputs, _MAX_INPUTS)
    count = min(max(len(drive) // (_STEPS_A_WEIGHT * max(drive.shape[1], 1)), 1), _MAX_LAGS)
    weights = np.linalg.lstsq(lagged(drive, range(count)), features[count - 1 :])[0][:-1]
    sizes = np.linalg.norm(weights.reshape(count, -1, features.shape[1]), axis=1)
    spread = np.where(_varies(features), features.std(axis=0), np.inf)
    return xr.DataArray(sizes / spread, {"lag": np.arange(count)}, ("lag", "feature"))


def _quantiles(errors: Array) -> Array:
    """Return those that a further error keeps to. Past the few that were seen, tails are normal."""
    quantiles, least = np.quantile(errors, SHARES, axis=0, method="weibull"), 1 / (len(errors) + 2)
    deviates = np.abs(special.ndtri(SHARES.clip(SHARES[1] / 2, 1 - SHARES[1] / 2)))
    beyond, median = np.maximum(deviates / -special.ndtri(least), 1), np.median(errors, axis=0)
    return median + beyond[:, None] * (quantiles - median)


def _errors(trial: Trial) -> Array:
    truth = trial.data.y_test.reshape(len(trial.estimate), -1)
    errors = truth - trial.estimate.reshape(truth.shape)
    if trial.estimate.ndim == 4:
        # An element that never varied is known no better than the rest of the state.
        errors[:, ~_varies(truth)] = errors[:, errors.var(axis=0).argmax(), None]
    return errors


def _varies(columns: Array) -> Any:
    return np.ptp(columns, axis=0) > _ROUNDING * np.abs(columns).max()
