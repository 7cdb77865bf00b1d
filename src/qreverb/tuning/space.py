"""The values that a search may try, and the cases that they make."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from qreverb.core import InputError, checks
from qreverb.core.description import is_described, replace, value_at
from qreverb.tasks.task import Task

_TASK = "task__"


class Space:
    """Optuna's ``distributions`` for some names, and how to ``build`` a case from their values."""

    def __init__(self, model: Any, task: Task, ranges: Any) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise InputError(
                'space must map names to ranges, such as {"reservoir__kerr": (-2.0, 0.0)}, '
                f"got {ranges!r}"
            )
        self.model, self.task = model, task
        self.choices = {name: each for name, each in ranges.items() if isinstance(each, list)}
        self.distributions = {name: self._distribution(name, each) for name, each in ranges.items()}

    def values(self, drawn: dict[str, Any]) -> dict[str, Any]:
        """Return the values of a draw. Optuna knows a choice by its place in the list."""
        return {n: self.choices[n][v] if n in self.choices else v for n, v in drawn.items()}

    def build(self, values: dict[str, Any], task: Task) -> tuple[Any, Task]:
        """Return the model, or the reservoir, and the task at some values."""
        changes = {n.removeprefix(_TASK): v for n, v in values.items() if n.startswith(_TASK)}
        own = {name: value for name, value in values.items() if not name.startswith(_TASK)}
        model = replace(self.model, **own) if is_described(self.model) else self.model(**own)
        return model, task.replace(**changes) if changes else task

    def _distribution(self, name: Any, given: Any) -> Any:
        from optuna import distributions

        checks.instance("each name in space", name, str, "text")
        if name.rpartition("__")[2] == "seed":
            raise InputError(f"{name} cannot be tuned, since each realization draws its own seeds")
        present = self._present(name)
        if isinstance(given, list) and given:
            return distributions.CategoricalDistribution(range(len(given)))
        if not (isinstance(given, tuple) and len(given) > 1 and given[2:] in ((), ("log",))):
            raise InputError(
                f'space[{name!r}] must be (low, high), (low, high, "log") or a list of choices, '
                f"got {given!r}"
            )
        (low, high), log = checks.interval(f"space[{name!r}]", given[:2]), len(given) > 2
        if log and low <= 0:
            raise InputError(f"space[{name!r}] is logarithmic, so it must be positive, got {given}")
        # A parameter's own type decides, so that (-2, 0) is a range of reals for a Kerr term.
        typed = [present] if isinstance(present, numbers.Number) else given[:2]
        if not all(isinstance(each, numbers.Integral) for each in typed) or low % 1 or high % 1:
            return distributions.FloatDistribution(low, high, log=log)
        return distributions.IntDistribution(int(low), int(high), log=log)

    def _present(self, name: str) -> Any:
        """Refuse an unknown name. Return its value now, or the first if it has several."""
        owner = self.task if name.startswith(_TASK) else self.model
        value = value_at(owner, name.removeprefix(_TASK)) if is_described(owner) else None
        return np.ravel(value)[0] if isinstance(value, tuple | np.ndarray) and len(value) else value
