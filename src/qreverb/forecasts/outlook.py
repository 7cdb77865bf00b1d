"""A forecast of a series, by the method that its own held-out past speaks for."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, DivergenceError, InputError, checks, seeds
from qreverb.core.description import reseed
from qreverb.core.threads import one_thread
from qreverb.files.fills import refuse_fills
from qreverb.forecasts import METHODS
from qreverb.forecasts.forecasters import Forecasters, Origins, fading_mean, learner
from qreverb.learning.columns import check_time_order
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.sweeps.grid import Grid
from qreverb.sweeps.jobs import Outcome
from qreverb.sweeps.results import Results
from qreverb.tasks.baseline_models import baselines, readout_size
from qreverb.tasks.forecast import Forecast

_MAX_STEPS, _MAX_ORIGINS = 20_000, 2_000  # More change little for readouts of 100 features.
_MAX_TUNED = 24  # steps ahead that the baselines' settings are chosen on. More only take time.
_REFITS = 4  # so that a short series is not judged by models that know only half of it
_ENOUGH = 8  # degrees of freedom, with which a band needs no widening
_MARGIN = 1.5  # Standard errors. On short series, the smallest error is often luck.


@one_thread()
def outlook(
    model: Model | str | None,
    series: Any,
    horizon: int,
    *,
    seed: int = 0,
    keep_extremes: bool = False,
) -> xr.Dataset:
    """Forecast the ``horizon`` values after a series, and score the method beside the others.

    Each method forecasts from every step of the later half of the series, having learned only
    from earlier ones. The best then learns from all. There is a readout for each step ahead, so
    nothing is fed back. Of a long series, the last 20,000 steps are used.

    Args:
        model: None chooses among all methods. A model is tried on the series, as "model", and on
            its changes, as "model_changes". So are "esn" and "delay_line". Other names force one
            method: "last_value", "last_season", "constant", "polynomial", "esn_changes" or
            "delay_line_changes".
        series: Shape (T,), oldest first.
        horizon: The number of steps to forecast.
        seed: The root of every random draw.
        keep_extremes: Whether a value such as -99.99, far from all others, was measured. By
            default it is refused, as a stand-in for a missing one.

    Returns:
        What ``compare`` does, with the mean absolute error "mae" too and, along "horizon", the
        ``forecast`` in an 80% band from ``low`` to ``high``. The attributes name the ``chosen``
        method, the ``season`` in steps or 1, and the numbers of ``steps`` and ``origins`` used.

    >>> result = qr.outlook(None, [1, 5, 2, 0] * 20, 3)
    >>> result["forecast"].values.round(6), result.season
    (array([1., 5., 2.]), 4)
    """
    values = _checked(series, checks.flag("keep_extremes", keep_extremes))
    horizon = checks.integer("horizon", horizon, 1, max(len(values), 1))
    values, seed = values[-max(_MAX_STEPS, 4 * horizon) :], checks.integer("seed", seed)
    n_held_out = max((len(values) + 1) // 2 - horizon, 2)
    task = Forecast(values, horizon=range(1, horizon + 1), test=n_held_out)
    last = len(values) - 1
    scored = _spread(last - horizon - n_held_out + 1, last - horizon, _MAX_ORIGINS)
    # The future of later origins is known only in part, but they alone show a recent break.
    stride = math.ceil(n_held_out / len(scored))
    latest = np.arange(scored[-1] + stride, last, stride)
    folds = np.array_split(scored, min(_REFITS, len(scored)) if len(scored) < _MAX_ORIGINS else 1)
    folds[-1] = np.append(folds[-1], latest)
    steps = np.concatenate(folds)[:, None] + np.arange(1, horizon + 1)
    truth, whole = values.take(steps, mode="clip"), slice(len(scored))

    forecasters = Forecasters(values, horizon)
    methods, eligible, n_features = _methods(model, forecasters, task, seed)
    held_out, outcomes = {}, {}
    for name, method in methods.items():
        try:
            held_out[name] = np.concatenate([method(fold) for fold in folds])
            outcomes[name] = Outcome(_scores(task, truth[whole], held_out[name][whole]))
        except DivergenceError as error:
            if name == eligible[0]:
                raise
            outcomes[name] = Outcome({}, f"DivergenceError: {error}")
    tried = [name for name in eligible if name in held_out]
    errors = {name: (abs(held_out[name] - truth) * (steps <= last)).mean(axis=1) for name in tried}
    chosen = _choose(errors, np.clip(n_held_out / horizon, 1, len(scored)))

    forecasts = np.concatenate([held_out[chosen][whole], methods[chosen](np.array([last]))])
    found = _with_band(forecasters, forecasts, truth[whole], scored)
    results = Results(Grid({"model": list(outcomes)}, 1), task)
    results.admit(outcomes.values())
    return (
        results.assemble(list(outcomes.values()), list(outcomes), seed)
        .dataset()
        .drop_vars(["warning", "versions", "description"])
        .assign({name: ("horizon", each) for name, each in found.items()})
        .assign_attrs(chosen=chosen, season=forecasters.season, steps=len(values))
        .assign_attrs(origins=len(scored), n_features=n_features)
    )


def _checked(series: Any, keep_extremes: bool) -> Array:
    check_time_order("series", series)
    values = checks.table("series", series)
    if values.shape[1] != 1:
        raise InputError(f"series must have one column, got {values.shape[1]}")
    if not keep_extremes:
        refuse_fills(values[:, 0], lambda row: f"series[{row}]")
    return values[:, 0]


def _spread(first: int, last: int, most: int) -> Origins:
    """Return the whole numbers from the first to the last, or so many of them, evenly spaced."""
    return np.unique(np.linspace(first, last, most).round().astype(int))


def _methods(
    model: Model | str | None, on: Forecasters, task: Forecast, seed: int
) -> tuple[dict[str, Callable[[Origins], Array]], list[str], int]:
    """Return all methods, those to choose among with the favorite first, and the readouts' size."""
    network = reseed(ReservoirComputer(EchoStateNetwork()), seed, 0)
    methods, size = {}, EchoStateNetwork.n_units
    if model is None:
        eligible = list(METHODS)
    elif isinstance(model, str):
        name = checks.choice("the model", model, METHODS)
        eligible = [each for each in METHODS if each in (name, f"{name}_changes")]
    else:
        checks.instance("model", model, Model, "a model, the name of a method, or None")
        model, eligible = reseed(model, seed, 0), ["model", "model_changes"]
        size, learn = readout_size(model, task, task.data(seed)), learner(model, task)
        methods = {"model": partial(on.series, learn), "model_changes": partial(on.changes, learn)}
    tuned = task.replace(horizon=_spread(1, on.horizon, _MAX_TUNED))
    for name, each in baselines(tuned, size, seed=seeds.for_task(seed, 0)).items():
        methods[name] = partial(on.series, learner(each, task))
    methods["delay_line_changes"] = partial(on.changes, on.delay_line)
    methods["esn_changes"] = partial(on.changes, learner(network, task))
    return methods | {"last_value": on.last_value, "last_season": on.last_season}, eligible, size


def _scores(task: Forecast, truth: Array, estimate: Array) -> dict[str, Any]:
    """Errors relative to the truth's spread are NaN if it has none."""
    errors = abs(estimate - truth).mean(axis=0)
    if np.ptp(truth, axis=0).all():
        return task.score(truth, estimate) | {"mae": errors}
    return {"error": errors * np.nan, "nrmse": errors * np.nan, "mae": errors}


def _choose(errors: dict[str, Array], n_independent: float) -> str:
    """Return the first method, unless another's errors at the origins are smaller beyond chance."""
    favorite = next(iter(errors.values()))

    def bound(name: str) -> float:
        excess = errors[name] - favorite
        return excess.mean() + _MARGIN * excess.std() / np.sqrt(n_independent)

    return min(errors, key=bound)


def _with_band(
    on: Forecasters, forecasts: Array, truth: Array, origins: Origins
) -> dict[str, Array]:
    """Return the last forecast, in the band that held 80% of those from the ``origins``."""
    # Errors are in proportion to the size of the latest changes.
    unrest = fading_mean(abs(np.diff(on.scaled)), 0.03)
    scale = unrest[np.append(origins - 1, -1), None] + (0.01 * unrest.mean() or 1)
    if on.is_relative:
        scale = scale * np.maximum(forecasts, on.values.min())
    band = np.quantile(abs(truth - forecasts[:-1]) / scale[:-1], 0.8, axis=0) * scale[-1]
    # One that rests on few independent errors is widened, as Student's interval is.
    n_independent = (np.ptp(origins) + 1) / np.arange(1, on.horizon + 1)
    band *= stdtrit(np.clip(1.5 * n_independent, 1, _ENOUGH), 0.9) / stdtrit(_ENOUGH, 0.9)
    # Counts that keep stopping at zero go no lower, and nor does what changes by percentages.
    are_counts = on.values.min() == 0 and np.count_nonzero(on.values == 0) > 1
    floor = 0 if are_counts or on.is_relative else -np.inf
    sides = {"forecast": 0, "low": -1, "high": 1}
    return {name: np.maximum(forecasts[-1] + side * band, floor) for name, side in sides.items()}
