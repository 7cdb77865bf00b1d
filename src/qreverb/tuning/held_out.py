"""The score of a tuned case, and its standard error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from qreverb.core import Array
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.sweeps.sweep import evaluate
from qreverb.tasks.task import Task, Trial
from qreverb.tuning.search import Objective, value_of

_PARTS = 12  # of a fixed test set. Each must be longer than the errors' correlations.
_FEW_REALIZATIONS = 8  # They suffice to tell how the score depends on those parts.


def across_realizations(objective: Objective, result: xr.Dataset) -> float:
    """Return the variance of the objective from the luck of the realizations."""
    count = result.sizes["realization"]
    if count < 2 or (result["failure"] != "").any():
        return math.nan
    return _jackknife([value_of(objective, result.drop_isel(realization=n)) for n in range(count)])


def across_data(objective: Objective, model: Any, task: Task, options: dict[str, Any]) -> float:
    """Return its variance from the luck of a test set that all realizations share."""
    few = min(options["realizations"], _FEW_REALIZATIONS)
    result = evaluate(model, LeavingOut(task), **options | {"realizations": few})
    parts = (result.isel(left_out=part, drop=True) for part in range(_PARTS))
    return _jackknife([value_of(objective, part) for part in parts])


def _jackknife(without_each: list[float]) -> float:
    """For a mean, this is the square of the usual standard error."""
    with np.errstate(invalid="ignore"):
        return float(np.var(without_each) * (len(without_each) - 1))


@dataclass(frozen=True, eq=False)
class LeavingOut(Task):
    """A task that is scored again without each stretch of its test data."""

    task: Task

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {"left_out": list(range(_PARTS)), **self.task.columns}

    def data(self, seed: int | None = None) -> Data:
        return self.task.data(seed)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        stretches = np.array_split(np.arange(len(truth)), _PARTS)
        kept = ((np.delete(each, gone, 0) for each in (truth, estimate)) for gone in stretches)
        scores = [self.task.score(*pair) for pair in kept]
        return {name: np.array([each[name] for each in scores]) for name in scores[0]}

    def trial(self, model: Model, seed: int | None = None) -> Trial:
        found = self.task.trial(model, seed)
        scored = slice(found.data.gap, None)
        return found._replace(scores=self.score(found.data.y_test[scored], found.estimate[scored]))
