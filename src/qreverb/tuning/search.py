"""One search: Optuna proposes values, and sweeps score them."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from qreverb.core import InputError, checks, seeds
from qreverb.core.progress import Progress
from qreverb.sweeps.sweep import refuse_a_mistake, run_sweep
from qreverb.tasks.task import Task
from qreverb.tuning.space import Space

type Objective = Callable[[xr.Dataset], Any]
type Build = Callable[[dict[str, Any], Task], tuple[Any, Task]]


class Search(NamedTuple):
    """What all searches of one call share, so that their budgets and their data are the same.

    Attributes:
        task: What they are scored on.
        trials: How many sets of values each tries.
        batch: How many of those are proposed at once.
        objective: What is minimized.
        options: Those of ``sweep``. The seed is the same for all trials, which pairs them.
    """

    task: Task
    trials: int
    batch: int
    objective: Objective
    options: dict[str, Any]

    def run(self, space: Space, build: Build, title: str) -> tuple[dict[str, Any], xr.Dataset]:
        """Return the best values, and the history of all.

        The proposals depend on the seed and the scores alone. So a search that is run again takes
        the same way, and finds its jobs in the checkpoint.
        """
        tried: list[dict[str, Any]] = []
        scored: list[tuple[float, str]] = []
        shown = Progress(title, self.trials, bool(self.options["progress"]))
        with _study(self.options["seed"]) as study, shown:
            while len(tried) < self.trials:
                shown.reach(len(tried))
                count = min(self.batch, self.trials - len(tried))
                asked = [study.ask(space.distributions) for _ in range(count)]
                tried += [space.values(trial.params) for trial in asked]
                scored += self._score(build, dict(list(enumerate(tried))[-count:]))
                for trial in asked:
                    study.tell(trial, scored[trial.number][0])
        objectives, failures = map(list, zip(*scored, strict=True))
        if min(objectives) == math.inf:
            refuse_a_mistake(failures)
            raise InputError(f"no trial had a finite score. The first failed with {failures[0]}")
        history = {name: ("trial", _column([each[name] for each in tried])) for name in tried[0]}
        history |= {
            "objective": ("trial", np.array(objectives)),
            "failure": ("trial", _column(failures)),
        }
        return tried[np.argmin(objectives)], xr.Dataset(history, {"trial": range(self.trials)})

    def _score(self, build: Build, trials: dict[int, dict[str, Any]]) -> list[tuple[float, str]]:
        """Return each trial's objective and failure. One that fails at all scores infinity."""
        scores, task = {}, self.task
        for number, values in trials.items():
            try:
                build(values, task)
            except InputError as error:
                scores[number] = math.inf, f"{type(error).__name__}: {error}"
        if grid := {number: each for number, each in trials.items() if number not in scores}:
            plain, _ = run_sweep(lambda trial: build(trial, task), {"trial": grid}, **self.options)
            result = plain.dataset()
            for number in grid:
                own = result.sel(trial=number, drop=True)
                failure = next(filter(None, own["failure"].values), "")
                value = math.inf if failure else value_of(self.objective, own)
                scores[number] = (
                    (math.inf, "an undefined objective") if math.isnan(value) else (value, failure)
                )
        return [scores[number] for number in trials]


def value_of(objective: Objective, result: xr.Dataset) -> float:
    """Apply an objective."""
    if (value := checks.array("the objective", objective(result), finite=False)).size != 1:
        raise InputError(f"objective must return one number, got shape {value.shape}")
    return value.item()


def require_optuna() -> None:
    """Name the extra that a search needs."""
    try:
        import optuna  # noqa: F401
    except ImportError as error:
        raise InputError('tune needs Optuna: pip install "qreverb[tune]"') from error


@contextlib.contextmanager
def _study(seed: int) -> Iterator[Any]:
    """Yield a study that does not log each trial."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=seed % seeds.RANDOM_STATES)
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _column(values: list[Any]) -> np.ndarray:
    """Return what NetCDF can hold: numbers, or else text."""
    if all(isinstance(value, int | float) for value in values):
        return np.array(values)
    return np.array(list(map(str, values)), object)
