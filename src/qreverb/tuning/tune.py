"""Tuning a model, and its baselines with the same budget."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import xarray as xr

from qreverb.classical.delay_line import DelayLine
from qreverb.classical.echo_state import MAX_UNITS, EchoStateNetwork
from qreverb.core import InputError, checks, seeds
from qreverb.core.description import is_described, is_own, reseed
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.sweeps.builder import check_case
from qreverb.sweeps.grid import MAX_JOBS
from qreverb.sweeps.sweep import evaluate
from qreverb.sweeps.twins import mean_field_twin
from qreverb.tasks.baseline_models import readout_size
from qreverb.tasks.task import Task
from qreverb.tuning.held_out import across_data, across_realizations
from qreverb.tuning.search import Build, Objective, Search, require_optuna, value_of
from qreverb.tuning.space import Space, split

BASELINES = "mean_field", "delay_line", "esn"

_NETWORK = {
    "reservoir__feedback_gain": (0.05, 2.0),
    "reservoir__input_gain": (0.01, 10.0, "log"),
    "reservoir__leak_rate": (0.03, 1.0, "log"),
    "reservoir__bias": (0.0, 1.5),
}


@dataclass(frozen=True, eq=False)
class Tuned:
    """What ``tune`` found.

    Attributes:
        model: With the best values, and not yet fitted.
        task: With the best values of its own parameters, if it had any to tune.
        parameters: Those values, by name.
        result: Its scores on the held-out realizations, as from ``evaluate``.
        score: The objective there: by default the mean error.
        standard_error: Of that score, from the luck of those realizations and their test data.
        history: Along "trial", the values tried, their ``objective`` and any ``failure``. The best
            objective here is too good, since it was chosen for its luck too.
        baselines: The same for each baseline.

    >>> task = qr.tasks.DelayedRecall(3, train=200, test=100)
    >>> options = {"trials": 8, "realizations": 2, "test_realizations": 5, "workers": 1}
    >>> tuned = qr.tune(qr.DelayLine(degree=1), task, {"taps": [2, 4]}, **options)
    >>> tuned.model.taps, round(tuned.score, 6), tuned.history["objective"].shape
    (4, 0.0, (8,))
    """

    model: Any
    task: Task = field(repr=False)
    parameters: dict[str, Any]
    result: xr.Dataset = field(repr=False)
    score: float
    standard_error: float
    history: xr.Dataset = field(repr=False)
    baselines: dict[str, Tuned] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        lines = []
        for name, one in ({"model": self} | self.baselines).items():
            values = (
                f"{k}={f'{v:.4g}' if isinstance(v, float) else v}"
                for k, v in one.parameters.items()
            )
            lines.append(
                f"{name}: {one.score:.4g} ± {one.standard_error:.2g} at {', '.join(values)}"
            )
            if failed := int((one.history["failure"] != "").sum()):
                lines[-1] += f" ({failed} trials failed)"
        return "\n".join(lines)

    @property
    def comparison(self) -> xr.Dataset:
        """The held-out results of the model and the baselines along "model", for ``summarize``."""
        results = [self.result, *(each.result for each in self.baselines.values())]
        names = xr.DataArray(["model", *self.baselines], dims="model", name="model")
        return xr.concat(results, names, data_vars="all", join="outer")


def tune(
    model: Any,
    task: Task,
    space: Mapping[str, Any],
    *,
    trials: int = 100,
    realizations: int = 8,
    test_realizations: int = 100,
    baselines: bool | Sequence[str] = False,
    objective: Objective | None = None,
    seed: int = 0,
    batch: int = 4,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Tuned:
    """Search for the best parameters with Optuna, and score them on data that it never saw.

    All trials get the same realizations, and the final score gets others. Of your own data, the
    search sees only the training part, and validates on the end of that.

    Args:
        model: A model or a reservoir. Or a function that returns one, given the space's values.
        task: Any task. One of your own says in ``split_for_tuning`` what the search may see.
        space: For each parameter, ``(low, high)``, ``(low, high, "log")`` or a list of choices.
            ``a__b`` is argument b of a, ``a__0`` its first element, and ``task__a`` the task's.
            A range has whole numbers if its parameter is one or, for a function, if its ends are.
        trials: How many sets of values to try.
        realizations: How many score each trial.
        test_realizations: How many score the best.
        baselines: True, or some of "mean_field", "delay_line" and "esn", to tune these with the
            same trials and data. The first searches ``space``. The others get as many features as
            the tuned model, and their own settings are searched.
        objective: Takes a result of ``evaluate``, and returns the number to minimize. By default
            the mean "error", over any columns too.
        seed: The root of every random draw. The same call gives the same result.
        batch: How many trials run together. Raise it if there are more workers than
            ``batch × realizations``.
        workers: See ``sweep``.
        executor: See ``sweep``.
        checkpoint: See ``sweep``. More ``trials`` continue the same search.
        progress: See ``sweep``.

    Returns:
        The best model, its parameters and its held-out score, and the same for each baseline.

    >>> model = qr.ReservoirComputer(qr.DelayLine(degree=1))
    >>> task, space = qr.tasks.DelayedRecall(3, train=200, test=100), {"reservoir__taps": [2, 4]}
    >>> qr.tune(model, task, space, trials=8, test_realizations=5, workers=1).parameters
    {'reservoir__taps': 4}
    """
    require_optuna()
    checks.instance("task", task, Task, "a task, such as tasks.Narma(10)")
    if is_described(model) or not isinstance(model, Callable):  # type: ignore[arg-type]
        check_case(model, task)
    names, seed = _baseline_names(baselines), checks.integer("seed", seed)
    objective = _mean_error if objective is None else objective
    checks.instance("objective", objective, Callable, "a function of a result")
    held_out = checks.integer("test_realizations", test_realizations, 1, MAX_JOBS)
    searched, tested = _split(task, seed)
    options: dict[str, Any] = {
        "workers": workers,
        "executor": executor,
        "checkpoint": checkpoint,
        "progress": progress,
    }
    search = Search(
        searched,
        checks.integer("trials", trials, 1, 10**6),
        checks.integer("batch", batch, 1),
        objective,
        options | {"seed": seeds.derive(seed, "search"), "realizations": realizations},
    )
    final: dict[str, Any] = options | {"seed": seed, "realizations": held_out}

    def tuned(name: str, space: Space, build: Build) -> Tuned:
        best, history = search.run(space, build, f"Tuning {name}")
        case = build(best, tested)
        result = evaluate(*case, **final)
        variance = across_realizations(objective, result)
        variance += 0 if searched is tested else across_data(objective, *case, final)
        score = value_of(objective, result)
        return Tuned(*case, space.parameters(best), result, score, variance**0.5, history)

    own = Space(model, task, space)
    changes = split(space)[1]
    if searched is not tested and (moving := [n for n in changes if not n.startswith("link")]):
        raise InputError(f"task__{moving[0]} cannot be tuned: it would change your test data")
    if set(names) - {"mean_field"}:
        searched.data(seed)  # A task with no targets says so now.
    found = tuned("model", own, own.build)
    changes = split(found.parameters)[1]
    for name in names:
        if name != "mean_field":
            other = _classical(name, found.model, searched.replace(**changes), seed)
            found.baselines[name] = tuned(name, other, partial(_on_task, other, changes))
        elif mean_field_twin(found.model) is not found.model:
            found.baselines[name] = tuned(name, own, lambda *at: mean_field_twin(own.build(*at)))
        elif baselines is not True:
            checks.warn("the model has no quantum oscillators, and so no twin", UserWarning)
    return found


def _split(task: Task, seed: int) -> tuple[Task, Task]:
    """Return the task to search on, and the one for the final score.

    No look at a few draws can show that they are new: fixed data may get fresh noise, another
    order or another window each time. So where the user's code makes them, the task must say.
    """
    kind = type(task)
    makers = [base for base in kind.__mro__ if {"data", "draw"} & vars(base).keys()]
    if kind.split_for_tuning is Task.split_for_tuning and not all(map(is_own, makers)):
        raise InputError(
            f"{kind.__name__} makes its own data, so it must say which of them a search may see. "
            "If each seed draws all of them anew, add the method "
            "`def split_for_tuning(self, seed): return self, self`. If it holds fixed data, even "
            "with new noise, return a task of its training part first, or use tasks.Series"
        )
    return task.split_for_tuning(seed)


def _on_task(space: Space, changes: dict[str, Any], values: Any, task: Task) -> tuple[Any, Task]:
    """Build a baseline on the task as it was tuned for the model."""
    return space.build(values, task.replace(**changes))


def _baseline_names(given: Any) -> Sequence[str]:
    if isinstance(given, bool):
        return BASELINES * given
    checks.instance("baselines", given, str | list | tuple, "True, False or a list of names")
    names = [given] if isinstance(given, str) else given
    return [checks.choice("each of baselines", name, BASELINES) for name in names]


def _classical(name: str, tuned: Any, task: Task, seed: int) -> Space:
    """Return the space of a baseline whose readout is as large as the tuned model's."""
    model = reseed(check_case(tuned, task)[0], seed, 0)
    size = min(readout_size(model, task, task.data(seed)), MAX_UNITS)
    if name == "esn":
        return Space(ReservoirComputer(EchoStateNetwork(n_units=size)), task, _NETWORK)
    line = {
        "reservoir__taps": (1, size, "log"),
        "reservoir__degree": (1, 4),
        "reservoir__stride": (1, 8, "log"),
    }
    return Space(ReservoirComputer(DelayLine(1, max_features=size)), task, line)


def _mean_error(result: xr.Dataset) -> float:
    return float(result["error"].values.mean())
