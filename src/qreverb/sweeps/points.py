"""The points of a sweep: what is known of each case before it runs, and how a worker gets it.

A case made of qreverb's own types is a value. Its description says all about it, and a private copy
stands for it anywhere and at any later time. A copy stands for a scikit-learn estimator too, though
no description tells what it has learned. The user's own code can depend on anything, such as a
setting that ``case`` changes from point to point, so such a case is built again for each job.
"""

import copy
import hashlib
import json
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import InputError
from qreverb.core.description import (
    is_described,
    is_estimator,
    is_own,
    parameters,
    stated_parameters,
)
from qreverb.sweeps.builder import Builder, Case
from qreverb.sweeps.grid import Grid
from qreverb.tasks.task import Task

_arrays: weakref.WeakValueDictionary[str, np.ndarray] = weakref.WeakValueDictionary()
"""Our copies by their content. An array that many points hold is kept once."""


class Point(NamedTuple):
    """A point of the grid.

    Attributes:
        number: Its place in the grid.
        source: A copy of the case, or what builds it.
        description: The case as JSON.
        key: What a checkpoint knows it by.
        user_code: The names of the classes and functions in it that are not qreverb's.
        outline: What each build of the case must agree in.
    """

    number: int
    source: Case | Builder
    description: str
    key: str
    user_code: frozenset[str]
    outline: str = ""

    @property
    def builder(self) -> Builder | None:
        """What builds the case, unless a copy stands for it."""
        return self.source if isinstance(self.source, Builder) else None

    def case(self) -> Case:
        """Return the model and the task, ready to run now."""
        if not isinstance(self.source, Builder):
            return self.source
        model, task = self.source.build(self.number)
        if _outline((model, task)) != self.outline:
            raise InputError(
                "case returned another model or task when it was called again for the same point. "
                "Give what it draws a seed, and let it make every setting that it reads"
            )
        return model, task


def survey(case: Callable[..., Any], grid: Grid) -> tuple[list[Point], Task]:
    """Build each case once, so that a mistake shows at once. Also return the first task."""
    builder = Builder(case, grid)
    points: list[Point] = []
    for number in range(grid.size):
        model, task = builder.build(number)
        if not number:
            first, columns = task, copy.deepcopy(task.columns)
        elif task.columns != columns:
            raise InputError(
                f"every task of a sweep must score the same columns as the first: {columns}"
            )
        reading = _Reading((model, task))
        text, code = reading.description, frozenset(reading.user_code)
        # Cases with the user's code may read alike and differ, so their labels tell them apart.
        key = key_of(text + json.dumps(grid.labels_at(number), sort_keys=True) if code else text)
        if reading.is_value:
            kept = reading.copy((model.replace(), task))
            points.append(Point(number, kept, text, key, code))
        else:
            points.append(Point(number, builder, text, key, code, _outline((model, task))))
    return points, first


def key_of(description: str) -> str:
    """Return the hash of a description."""
    return _digest(description.encode())


def _outline(case: Case) -> str:
    """Leave out the lists and arrays of the user's own types, which may be logs or work space."""
    return key_of(_Reading(case, skipped=(list, np.ndarray)).description)


class _Reading:
    """What the arguments of a case's parts say about it."""

    def __init__(self, case: Case, skipped: tuple[type, ...] = ()) -> None:
        self.skipped = skipped
        self.user_code: set[str] = set()
        self.is_value = True
        self.array_names: dict[int, str] = {}
        parts = {"model": self._read(case[0], redrawn=True), "task": self._read(case[1])}
        self.description = json.dumps(parts)

    def copy(self, value: Any) -> Any:
        """Copy what was read, beyond the user's reach."""
        if isinstance(value, np.ndarray):
            kept = _arrays.get(name := self.array_names[id(value)])
            return _arrays.setdefault(name, value.copy("K")) if kept is None else kept
        if type(value) in (list, tuple):
            return type(value)(self.copy(part) for part in value)
        if not (is_described(value) and is_own(type(value))):
            return copy.deepcopy(value) if is_estimator(value) else value
        twin = copy.copy(value)
        vars(twin).update((k, self.copy(v)) for k, v in parameters(value).items())
        return twin

    def _read(self, value: Any, redrawn: bool = False) -> Any:
        """Return a value as JSON, without its seeds if they are ``redrawn`` for each job."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, complex):
            return repr(value)
        if isinstance(value, list | tuple | range):
            return [self._read(part, redrawn) for part in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"{value.dtype}{list(value.shape)} {_digest(value.tobytes())}"
            self.array_names[id(value)] = name
            return name
        if not is_described(value):
            if is_own(value):
                return value.__name__
            # Of a function only the name is read, and of any other object that of its type.
            self.is_value = False
            return self._read_user_code(value if hasattr(value, "__name__") else type(value))
        own = is_own(kind := type(value))
        self.is_value &= own or kind.__module__.startswith("sklearn.")
        redrawn = redrawn and not getattr(value, "keeps_seeds", False)
        return {"type": kind.__name__ if own else self._read_user_code(kind)} | {
            name: self._read(part, redrawn)
            for name, part in stated_parameters(value).items()
            if not (redrawn and name == "seed") and (own or not isinstance(part, self.skipped))
        }

    def _read_user_code(self, code: Any) -> str:
        name = f"{getattr(code, '__module__', '')}.{code.__name__}"
        self.user_code.add(name)
        return name


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
