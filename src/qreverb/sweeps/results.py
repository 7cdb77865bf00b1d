"""The results of a sweep, gathered from the outcomes of its jobs."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from qreverb.core import InputError
from qreverb.sweeps.grid import Grid
from qreverb.sweeps.jobs import Outcome
from qreverb.sweeps.plain import Plain
from qreverb.tasks.task import Task

_TEXTS = {"failure": "failure", "warning": "warnings", "versions": "versions"}
"""The variables of text for each job, and the fields of its outcome that they hold."""
_VARIABLES = (*_TEXTS, "description", "realization")
_NO_AXES = (*_VARIABLES, "error", "mean", "standard_error", "succeeded", "failed")


class Results:
    """The Dataset to be. What it could not hold or save is refused as soon as that is known."""

    def __init__(self, grid: Grid, task: Task) -> None:
        self.grid, self.columns = grid, (columns := copy.deepcopy(task.columns))
        self.overall, self.headline = task.overall, task.headline
        self.widths = tuple(map(len, columns.values()))
        self.scores = {"error"}
        for name in grid.labels:
            _check_name("a grid axis", name, (*_NO_AXES, *columns))
        for name in columns:
            _check_name("a task's columns", name, _NO_AXES)

    def admit(self, outcomes: Iterable[Outcome]) -> None:
        """Check the scores of finished jobs, which are the first to show what scores there are."""
        for scores in (outcome.scores for outcome in outcomes if not outcome.failure):
            if "error" not in scores:
                raise InputError(f'a task\'s scores must include "error", got {list(scores)}')
            for name, value in scores.items():
                if name not in self.scores:
                    if name in self.grid.labels:
                        raise InputError(f"a grid axis cannot be named {name!r}, as a score is")
                    self.scores.add(_check_name("a score", name, (*_VARIABLES, *self.columns)))
                if isinstance(value, list) and np.shape(value) not in ((1,), self.widths):
                    raise InputError(
                        f"the score {name!r} must be one number, or have the shape {self.widths} "
                        f"of the task's columns, got shape {np.shape(value)}"
                    )

    def assemble(self, outcomes: list[Outcome], descriptions: list[str], seed: int) -> Plain:
        """Build the result from the outcomes of each realization of each point in turn.

        A failed realization scores infinity. xarray would skip a NaN, and its means would then
        cover only the survivors without saying so.
        """
        grid = self.grid
        axes, shape = (*grid.labels, "realization"), (*grid.shape, len(outcomes) // grid.size)
        variables: dict[str, Any] = {}
        for name in sorted(self.scores):
            own = {} if name in self.overall else self.columns
            values = np.empty((len(outcomes), *map(len, own.values())))
            for row, outcome in enumerate(outcomes):
                values[row : row + 1] = (
                    np.inf if outcome.failure else outcome.scores.get(name, np.nan)
                )
            variables[name] = (*axes, *own), values.reshape(shape + values.shape[1:])
        for name, field in _TEXTS.items():
            texts = np.array([getattr(outcome, field) for outcome in outcomes], object)
            variables[name] = axes, texts.reshape(shape)
        variables["description"] = axes[:-1], np.array(descriptions, object).reshape(grid.shape)
        headline = {} if self.headline == "error" else {"score": self.headline}
        labels = {**grid.labels, "realization": np.arange(shape[-1]), **self.columns}
        return Plain(variables, labels, {"seed": seed, **headline, **_versions(outcomes)})


def _check_name(what: str, name: Any, taken: tuple[str, ...]) -> str:
    if name in taken:
        raise InputError(f"{what} cannot be named {name!r}, which the result uses itself")
    if not (isinstance(name, str) and name.strip(". ") and name.isprintable()) or "/" in name:
        raise InputError(
            f"{what} cannot be named {name!r}, since the result could not be saved as NetCDF. "
            "Use text with no slash, such as 'kappa_over_g'"
        )
    return name


def _versions(outcomes: list[Outcome]) -> dict[str, str]:
    """Return for each library every version that computed a job."""
    found: dict[str, list[str]] = {}
    texts = {outcome.versions for outcome in outcomes if outcome.versions}
    for pair in sorted({pair for text in texts for pair in text.split(", ")}):
        library, _, version = pair.partition(" ")
        found.setdefault(f"{library}_version", []).append(version)
    return {name: ", ".join(versions) for name, versions in found.items()}
