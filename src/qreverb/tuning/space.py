"""The values that a search may try, and the cases that they make."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import InputError, checks
from qreverb.core.description import is_described, replace, signature, value_at
from qreverb.tasks.task import Task

_TASK = "task__"


class _Axis(NamedTuple):
    """One of Optuna's distributions, and what turns its draws into values."""

    distribution: Any
    value: Callable[[Any], Any]


class Space:
    """Ranges for some parameters of a model, or of a function that builds one, and of a task."""

    def __init__(self, model: Any, task: Task, ranges: Any) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise InputError(
                'space must map names to ranges, such as {"reservoir__kerr": (-2.0, 0.0)}, '
                f"got {ranges!r}"
            )
        self.model, self.task = model, task
        self.axes: dict[str, _Axis] = {}
        self.groups: dict[str, list[str]] = {}
        for name, given in ranges.items():
            self._add(name, given)
        self.distributions = {name: axis.distribution for name, axis in self.axes.items()}
        if not is_described(model):
            try:
                signature(model).bind(**split(ranges)[0])
            except TypeError as error:
                raise InputError(f"space does not fit the model's function: {error}") from error

    def values(self, drawn: dict[str, Any]) -> dict[str, Any]:
        """Return the value on each axis, from one of Optuna's draws."""
        return {name: axis.value(drawn[name]) for name, axis in self.axes.items()}

    def parameters(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return those values by the names that were given."""
        return {
            name: values[name] if axes == [name] else tuple(values[axis] for axis in axes)
            for name, axes in self.groups.items()
        }

    def build(self, values: dict[str, Any], task: Task) -> tuple[Any, Task]:
        """Return the model, or the reservoir, and the task at some values."""
        own, changes = split(values)
        model = replace(self.model, **own) if is_described(self.model) else self.model(**own)
        return model, task.replace(**changes) if changes else task

    def _add(self, name: Any, given: Any) -> None:
        """A range for a parameter that has a value for each mode is a range for each."""
        checks.instance("each name in space", name, str, "text")
        if name.rpartition("__")[2] == "seed":
            raise InputError(f"{name} cannot be tuned, since each realization draws its own seeds")
        owner = self.task if name.startswith(_TASK) else self.model
        present = value_at(owner, name.removeprefix(_TASK)) if is_described(owner) else None
        self.groups[name] = [name]
        if isinstance(given, list | range | np.ndarray) and len(given):
            self.axes[name] = _choices(given)
        elif not isinstance(present, tuple | list | np.ndarray):
            self.axes[name] = _range(name, given, present)
        elif np.ndim(present) != 1:
            raise InputError(f"{name} is a matrix. Tune a function that builds the model instead")
        elif len(present) == 1:
            self.axes[name] = _range(name, given, present[0])
        else:
            self.groups[name] = [f"{name}__{place}" for place in range(len(present))]
            self.axes |= dict.fromkeys(self.groups[name], _range(name, given, present[0]))


def split(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the model's values, and the task's."""
    own = {name: value for name, value in values.items() if not name.startswith(_TASK)}
    return own, {name.removeprefix(_TASK): values[name] for name in values if name not in own}


def _choices(given: Any) -> _Axis:
    from optuna.distributions import CategoricalDistribution

    checks.integer("the number of choices", len(given), 1, checks.MAX_LISTED)
    choices = given.tolist() if isinstance(given, np.ndarray) else list(given)
    return _Axis(CategoricalDistribution(range(len(choices))), choices.__getitem__)


def _range(name: str, given: Any, present: Any) -> _Axis:
    from optuna.distributions import FloatDistribution, IntDistribution

    if not (isinstance(given, tuple) and len(given) > 1 and given[2:] in ((), ("log",))):
        raise InputError(
            f'space[{name!r}] must be (low, high), (low, high, "log") or a list of choices, '
            f"got {given!r}"
        )
    (low, high), log = checks.interval(f"space[{name!r}]", given[:2]), len(given) > 2
    if log and low <= 0 <= high:
        raise InputError(f"space[{name!r}] is logarithmic, so it cannot reach 0, got {given}")
    sign = -1 if log and high < 0 else 1
    low, high = sorted((sign * low, sign * high))
    # A parameter's own type decides, so that (-2, 0) is a range of reals for a Kerr term.
    typed = [present] if isinstance(present, numbers.Number) else given[:2]
    if all(isinstance(each, numbers.Integral) for each in typed) and not (low % 1 or high % 1):
        return _Axis(IntDistribution(int(low), int(high), log=log), lambda drawn: sign * drawn)
    return _Axis(FloatDistribution(low, high, log=log), lambda drawn: sign * drawn)
