"""A forecast of a series, by the method that its own held-out past speaks for."""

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
from qreverb.forecasts.forecasters import Forecasters, Origins, fading_mean, learner
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.sweeps.grid import Grid
from qreverb.sweeps.jobs import Outcome
from qreverb.sweeps.results import Results
from qreverb.tasks.baseline_models import baselines, readout_size
from qreverb.tasks.forecast import Forecast

METHODS = (
    *("delay_line_changes", "esn_changes", "last_value", "last_season"),
    *("constant", "polynomial", "delay_line", "esn"),
)

_MAX_STEPS, _MAX_ORIGINS = 20_000, 2_000  # More change little for readouts of 100 features.
_REFITS = 4  # so that a short series is not judged by models that know only half of it
_ENOUGH = 8  # degrees of freedom, with which a band needs no widening
_MARGIN = 1.5  # Standard errors. On short series, the smallest error is often luck.


@one_thread()
def outlook(model: Model | str | None, series: Any, horizon: int, *, seed: int = 0) -> xr.Dataset:
    """Forecast the ``horizon`` values after a series, and score the method beside the others.

    Each method forecasts from every step of the later half of the series, having learned only
    from earlier ones. The best then learns from all. There is a readout for each step ahead, so
    nothing is fed back. Of a long series, the last 20,000 steps are used.

    Args:
        model: None chooses among all methods. A model is tried on the series, as "model", and on
            its changes, as "model_changes". So are "esn" and "delay_line". Other names force one
            method: "last_value", "last_season", "constant", "polynomial", "esn_changes" or
            "delay_line_changes".
        series: Shape (T,).
        horizon: The number of steps to forecast.
        seed: The root of every random draw.

    Returns:
        What ``compare`` does, with the mean absolute error "mae" too and, along "horizon", the
        ``forecast`` in an 80% band from ``low`` to ``high``. The attributes name the ``chosen``
        method, the ``season`` in steps or 1, and the numbers of ``steps`` and ``origins`` used.

    >>> result = outlook(None, [1, 5, 2, 0] * 20, 3)
    >>> result["forecast"].values.round(6), result.season
    (array([1., 5., 2.]), 4)
    """
    values = checks.table("series", series)
    if values.shape[1] != 1:
        raise InputError(f"series must have one column, got {values.shape[1]}")
    horizon = checks.integer("horizon", horizon, 1, max(len(values), 1))
    values, seed = values[-max(_MAX_STEPS, 4 * horizon) :, 0], checks.integer("seed", seed)
    n_held_out = max((len(values) + 1) // 2 - horizon, 2)
    task = Forecast(values, horizon=range(1, horizon + 1), test=n_held_out)
    last = len(values) - 1
    origins = np.unique(np.linspace(1 - n_held_out, 0, _MAX_ORIGINS).round().astype(int))
    origins += last - horizon
    truth = values[origins[:, None] + np.arange(1, horizon + 1)]

    forecasters = Forecasters(values, horizon)
    methods, eligible, n_features = _methods(model, forecasters, task, seed)
    n_folds = min(_REFITS, len(origins)) if len(origins) < _MAX_ORIGINS else 1
    folds = np.array_split(origins, n_folds)
    held_out, outcomes = {}, {}
    for name, method in methods.items():
        try:
            held_out[name] = np.concatenate([method(fold) for fold in folds])
            outcomes[name] = Outcome(_scores(task, truth, held_out[name]))
        except DivergenceError as error:
            if name == eligible[0]:
                raise
            outcomes[name] = Outcome({}, f"DivergenceError: {error}")
    chosen = _choose(
        {name: abs(held_out[name] - truth) for name in eligible if name in held_out}, n_held_out
    )

    forecasts = np.concatenate([held_out[chosen], methods[chosen](np.array([last]))])
    scale = _scale(forecasters, forecasts, np.append(origins, last))
    band = np.quantile(abs(truth - forecasts[:-1]) / scale[:-1], 0.8, axis=0) * scale[-1]
    band *= _widening(n_held_out / np.arange(1, horizon + 1))
    found = {"forecast": forecasts[-1], "low": forecasts[-1] - band, "high": forecasts[-1] + band}
    # Counts that have been down to zero go no lower, and nor does what changes by percentages.
    floor = 0 if values.min() == 0 or forecasters.is_relative else -np.inf
    results = Results(Grid({"model": list(outcomes)}, 1), task)
    results.admit(outcomes.values())
    return (
        results.assemble(list(outcomes.values()), list(outcomes), seed)
        .drop_vars(["warning", "versions", "description"])
        .assign({name: ("horizon", np.maximum(each, floor)) for name, each in found.items()})
        .assign_attrs(chosen=chosen, season=forecasters.season, steps=len(values))
        .assign_attrs(origins=len(origins), n_features=n_features)
    )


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
    for name, each in baselines(task, size, seed=seeds.for_task(seed, 0)).items():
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


def _widening(n_independent: Array) -> Array:
    """A band that rests on few independent errors is widened, as Student's interval is."""
    return stdtrit(np.clip(1.5 * n_independent, 1, _ENOUGH), 0.9) / stdtrit(_ENOUGH, 0.9)


def _choose(errors: dict[str, Array], span: int) -> str:
    """Return the first method, unless another's absolute errors are smaller beyond chance."""
    favorite = next(iter(errors.values()))
    n_origins, horizon = favorite.shape
    n_independent = np.clip(span / horizon, 1, n_origins)

    def bound(name: str) -> float:
        excess = (errors[name] - favorite).mean(axis=1)
        return excess.mean() + _MARGIN * excess.std() / np.sqrt(n_independent)

    return min(errors, key=bound)


def _scale(on: Forecasters, forecasts: Array, origins: Origins) -> Array:
    """Return what errors are in proportion to: the size of the latest changes at each origin."""
    unrest = fading_mean(abs(np.diff(on.scaled)), 0.03)
    scale = unrest[origins - 1, None] + (0.01 * unrest.mean() or 1)
    return scale * np.maximum(forecasts, on.values.min()) if on.is_relative else scale
