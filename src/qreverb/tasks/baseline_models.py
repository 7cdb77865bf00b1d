"""A model beside the simple alternatives that it has to beat."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from qreverb.classical.delay_line import DelayLine
from qreverb.classical.echo_state import MAX_UNITS, EchoStateNetwork
from qreverb.core import DivergenceError, InputError, Reservoir, checks, seeds
from qreverb.core.description import reseed
from qreverb.learning.model import Model
from qreverb.learning.readout_model import ReadoutModel
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.tasks.forecast import Forecast, Forecasting
from qreverb.tasks.series import Series
from qreverb.tasks.task import Data, Task

if TYPE_CHECKING:
    import xarray as xr


def compare(
    model: Model,
    task: Task,
    *,
    realizations: int = 1,
    seed: int = 0,
    n_features: int | None = None,
) -> "xr.Dataset":
    """Score a model beside a constant, a memoryless polynomial, a delay line and an ESN.

    All get the same data, and the baselines a readout as large as the model's. See ``baselines``.
    Realizations are those of ``evaluate`` with the same ``seed``.

    Args:
        model: The model under test.
        task: Any task. ``tasks.Forecast`` and ``tasks.Series`` hold your own data.
        realizations: How many to run.
        seed: The root of every random draw.
        n_features: The baselines' readout size. By default the model's.

    Returns:
        The scores along "model" and "realization", as from a sweep. A run that diverged has
        infinite scores and its reason under "failure".

    >>> import qreverb as qr
    >>> model = qr.ReservoirComputer(qr.GaussianLoop(shots=None))
    >>> compare(model, qr.tasks.DelayedRecall(2))["model"].values.tolist()
    ['model', 'constant', 'polynomial', 'delay_line', 'esn']
    """
    if not isinstance(model, Model) or not isinstance(task, Task):
        raise InputError(
            "expected a model and a task, such as ReservoirComputer(...) and tasks.Forecast(...), "
            f"got {type(model).__name__} and {type(task).__name__}"
        )
    seed, runs = checks.integer("seed", seed), []
    for realization in range(checks.integer("realizations", realizations, 1, checks.MAX_LISTED)):
        drawn, data_seed = reseed(model, seed, realization), seeds.for_task(seed, realization)
        if n_features is None:
            n_features = readout_size(drawn, task, task.data(data_seed))
        models = {"model": drawn} | baselines(task, n_features, seed=data_seed)
        runs.append({name: _attempt(each, task, data_seed) for name, each in models.items()})
    return assemble(runs, task).assign_attrs(seed=seed, n_features=n_features)


def baselines(task: Task, n_features: int, *, seed: int = 0) -> dict[str, ReservoirComputer]:
    """Return the four baselines for ``task.data(seed)``, with up to ``n_features`` features.

    So that none is a straw man, each is the best of a few settings on the last fifth of the
    training data: the polynomial's degree; the delay line's degree, stride and size; the network's
    input gain and leak rate. The test data play no part.
    """
    checks.instance("task", task, Task, "a task, such as tasks.Forecast(...)")
    seed, size = (
        checks.integer("seed", seed),
        checks.integer("n_features", n_features, 1, MAX_UNITS),
    )
    data = task.data(seed)
    chosen = {}
    for name, reservoirs in _candidates(size, data.x_train[0].size, seeds.derive(seed, "esn")):
        models = [ReservoirComputer(reservoir) for reservoir in reservoirs]
        chosen[name] = _best(models, task, data) if len(models) > 1 else models[0]
    return chosen


def _candidates(size: int, width: int, seed: int) -> Iterator[tuple[str, list[Reservoir]]]:
    yield "constant", [DelayLine(1, 0)]
    yield "polynomial", [DelayLine(1, degree, max_features=size) for degree in (1, 2, 3, 5, 8)]
    counts = sorted({max(size // part, 1) for part in (1, 3, 9)}, reverse=True)
    settings = itertools.product(counts, (1, 2, 3), (1, 4))
    yield "delay_line", [_delay_line(width, *each) for each in settings]
    network = EchoStateNetwork(n_units=size, seed=seed)
    gains = itertools.product((0.3, 0.1, 1.0), (1.0, 0.3))
    yield "esn", [network.replace(input_gain=gain, leak_rate=leak) for gain, leak in gains]


def _delay_line(width: int, size: int, degree: int, stride: int) -> DelayLine:
    taps = next(n for n in itertools.count(1) if math.comb(n * width + degree, degree) > size)
    return DelayLine(taps, degree, stride, size)


def _best(models: list[ReservoirComputer], task: Task, data: Data) -> ReservoirComputer:
    try:
        if isinstance(task, Forecasting) and task.closed_loop:
            inner: Task = Forecast(data.x_train, horizon=task.horizon, closed_loop=True)
        else:
            inner = Series(data.x_train, data.y_train, washout=data.washout)
        scores = [_attempt(model, inner, 0)[0].get("error", math.inf) for model in models]
    except InputError:
        # The training data are too short, or too even, to judge settings on.
        return models[0]
    # Errors at different horizons differ by orders of magnitude, and each should count.
    return models[np.argmin([np.log(np.maximum(each, 1e-20)).mean() for each in scores])]


def _attempt(model: Model, task: Task, seed: int) -> tuple[dict[str, Any], str]:
    try:
        return task.trial(model, seed).scores, ""
    except DivergenceError as error:
        return {}, f"DivergenceError: {error}"


def readout_size(model: Model, task: Task, data: Data) -> int:
    """Return the number of features that the model's readout sees."""
    if not isinstance(trained := task.trained(model, data), ReadoutModel):
        raise InputError(f"a {type(model).__name__} has no readout to match: give n_features")
    return trained.features(data.x_test[:1]).shape[1]


def assemble(runs: list[dict[str, tuple[dict[str, Any], str]]], task: Task) -> "xr.Dataset":
    """Return each realization's scores and failures, by the name of the model, as a Dataset."""
    import xarray as xr

    outcomes = [[run[name] for run in runs] for name in runs[0]]
    names = {name: None for row in outcomes for scores, _ in row for name in scores}
    failed = np.full([len(labels) for labels in task.columns.values()], np.inf)
    axes = ("model", "realization")
    variables: dict[str, Any] = {
        name: (
            (*axes, *task.columns),
            [[each.get(name, failed) for each, _ in row] for row in outcomes],
        )
        for name in names
    }
    variables["failure"] = axes, [[reason for _, reason in row] for row in outcomes]
    labels = {"model": list(runs[0]), "realization": np.arange(len(runs)), **task.columns}
    return xr.Dataset(variables, labels)
