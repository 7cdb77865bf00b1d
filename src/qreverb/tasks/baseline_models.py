"""The simple alternatives that a model has to beat."""

import itertools
import math
from typing import Any

import numpy as np

from qreverb.classical.delay_line import DelayLine
from qreverb.classical.echo_state import MAX_UNITS, EchoStateNetwork
from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks, qubit_states, seeds
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.learning.readout_model import ReadoutModel
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.tasks.classify import Classify
from qreverb.tasks.forecast import Forecast, Forecasting
from qreverb.tasks.series import Series
from qreverb.tasks.task import Task

NAMES = ("constant", "polynomial", "delay_line", "esn")


def baselines(task: Task, n_features: int, *, seed: int = 0) -> dict[str, ReservoirComputer]:
    """Return the four baselines for ``task.data(seed)``, with up to ``n_features`` features.

    So that none is a straw man, each is the best of a few settings on the last fifth of the
    training data: the polynomial's degree; the delay line's degree, stride and size; the network's
    input gain and leak rate. The test data play no part.

    Args:
        task: Any task with targets.
        n_features: The most that a readout may see.
        seed: That of the task's data. It fixes the network's weights too.

    Returns:
        The models "constant", "polynomial", "delay_line" and "esn", not yet fitted.

    >>> task = qr.tasks.DelayedRecall(3, train=300, test=100)
    >>> models = qr.tasks.baselines(task, n_features=10)
    >>> print(task.trial(models["delay_line"], seed=0).scores["error"].round(6))
    0.0
    """
    checks.instance("task", task, Task, "a task, such as tasks.Forecast(...)")
    seed = checks.integer("seed", seed)
    size = checks.integer("n_features", n_features, 1, MAX_UNITS)
    return {name: baseline(name, task, size, seed) for name in NAMES}


def baseline(name: str, task: Task, size: int, seed: int) -> ReservoirComputer:
    """Return one of the ``baselines``."""
    data = task.data(seed)
    reservoirs = _candidates(name, size, _first_step(data.x_train).size, seeds.derive(seed, "esn"))
    models = [ReservoirComputer(reservoir) for reservoir in reservoirs]
    return _best(models, task, data) if len(models) > 1 else models[0]


def _candidates(name: str, size: int, width: int, seed: int) -> list[Reservoir]:
    if name == "constant":
        return [DelayLine(1, 0)]
    if name == "polynomial":
        return [DelayLine(1, degree, max_features=size) for degree in (1, 2, 3, 5, 8)]
    if name == "delay_line":
        counts = sorted({max(size // part, 1) for part in (1, 3, 9)}, reverse=True)
        return [_delay_line(width, *each) for each in itertools.product(counts, (1, 2, 3), (1, 4))]
    network = EchoStateNetwork(n_units=size, seed=seed)
    gains = itertools.product((0.3, 0.1, 1.0), (1.0, 0.3))
    return [network.replace(input_gain=gain, leak_rate=leak) for gain, leak in gains]


def _delay_line(width: int, size: int, degree: int, stride: int) -> DelayLine:
    taps = next(n for n in itertools.count(1) if math.comb(n * width + degree, degree) > size)
    return DelayLine(taps, degree, stride, size)


def _best(models: list[ReservoirComputer], task: Task, data: Data) -> ReservoirComputer:
    try:
        if isinstance(task, Forecasting) and task.closed_loop:
            inner: Task = Forecast(data.x_train, horizon=task.horizon, closed_loop=True)
        elif isinstance(task, Classify):
            inner = Classify(data.x_train, data.y_train, test=0.2)
        else:
            inner = Series(data.x_train, data.y_train, washout=data.washout)
        scores = [_error(model, inner) for model in models]
    except InputError:
        # The training data are too short, or too even, to judge settings on.
        return models[0]
    # Errors at different horizons differ by orders of magnitude, and each should count.
    return models[np.argmin([np.log(np.maximum(each, 1e-20)).mean() for each in scores])]


def _error(model: Model, task: Task) -> Any:
    try:
        return task.trial(model, 0).scores["error"]
    except DivergenceError:
        return math.inf


def readout_size(model: Model, task: Task, data: Data) -> int:
    """Return the number of features that the model's readout sees."""
    if not isinstance(trained := task.trained(model, data), ReadoutModel):
        raise InputError(f"a {type(model).__name__} has no readout to match: give n_features")
    return trained.features(_first_step(data.x_test)).shape[1]


def _first_step(inputs: Any) -> Array:
    """Return a series of one step, from a series or a list of them, as a model sees it."""
    return qubit_states.as_real((inputs[0] if checks.is_several(inputs) else inputs)[:1])
