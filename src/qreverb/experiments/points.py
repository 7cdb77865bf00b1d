"""The points of a sweep: what is known of each case before it runs, and how a worker gets it.

A case made of qreverb's own types is a value. Its description says all about it, and a private copy
stands for it anywhere and at any later time. The user's code can depend on anything, such as a
setting that ``case`` changes from point to point, so such a case is built again where it runs.
"""

import copy
import functools
import hashlib
import json
import secrets
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from qreverb.description import is_described, is_own, parameters
from qreverb.errors import InputError
from qreverb.experiments.grid import Grid
from qreverb.models.model import Model
from qreverb.tasks.task import Task

Case = tuple[Model, Task]

# A few times a usual job. A case that takes longer is not built anew for each realization.
_SLOW_BUILD_SECONDS = 0.02

_turns: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_finding_a_turn = threading.Lock()


class Builder:
    """The user's ``case`` and grid. They travel in one pickle, so what they share stays shared."""

    def __init__(self, case: Callable[..., Any], grid: Grid) -> None:
        self.parts, self.token = (case, grid), secrets.token_hex()

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled, "token": self.token}

    @functools.cached_property
    def pickled(self) -> bytes:
        try:
            return cloudpickle.dumps(self.parts)
        except Exception as error:
            raise InputError(f"case cannot be sent to another process: {error}") from error

    @functools.cached_property
    def parts(self) -> tuple[Callable[..., Any], Grid]:
        """A worker unpickles them within a job, so that a missing module is the job's failure."""
        return cloudpickle.loads(self.pickled)

    def turn(self) -> Any:
        """Return the lock that keeps one thread from building a case while another runs one."""
        with _finding_a_turn:
            return _turns.setdefault(self.token, threading.Lock())

    def build(self, number: int) -> Case:
        """Call ``case`` at one point of the grid."""
        case, grid = self.parts
        built = case(**grid.values_at(number))
        if not isinstance(built, tuple | list) or len(built) != 2:
            raise InputError(f"case must return (model, task), got {type(built).__name__}")
        return check_case(*built)


class Point(NamedTuple):
    """A point of the grid.

    Attributes:
        number: Its place in the grid.
        source: The case itself or, if it holds the user's code, what builds it.
        description: The case as JSON.
        key: What a checkpoint knows it by.
        user_code: The names of the classes and functions in it that are not qreverb's.
        builds_slowly: Whether successive realizations should share one build.
    """

    number: int
    source: Case | Builder
    description: str
    key: str
    user_code: frozenset[str]
    builds_slowly: bool

    def case(self) -> Case:
        """Return the model and the task, ready to run now."""
        return self.source.build(self.number) if isinstance(self.source, Builder) else self.source


def check_case(model: Any, task: Any) -> Case:
    """Refuse a pair that is not a model and a task."""
    if not isinstance(model, Model) or not isinstance(task, Task):
        raise InputError(
            "expected a model and a task, such as presets.hybrid(task) and tasks.Recall(...), "
            f"got {type(model).__name__} and {type(task).__name__}"
        )
    return model, task


def survey(case: Callable[..., Any], grid: Grid) -> tuple[list[Point], dict[str, list[Any]]]:
    """Build each case once, so that a mistake shows at once. Also return the tasks' columns."""
    builder = Builder(case, grid)
    points: list[Point] = []
    arrays: dict[str, np.ndarray] = {}
    for number in range(grid.size):
        began = time.monotonic()
        model, task = builder.build(number)
        slow = time.monotonic() - began > _SLOW_BUILD_SECONDS
        if not number:
            columns = copy.deepcopy(task.columns)
        elif task.columns != columns:
            raise InputError(
                f"every task of a sweep must score the same columns as the first: {columns}"
            )
        reader = _Reader()
        text = json.dumps({"model": reader.read(model, redrawn=True), "task": reader.read(task)})
        if code := frozenset(reader.user_code):
            # Two such cases may read alike and differ, so the labels tell them apart.
            key = key_of(text + json.dumps(grid.labels_at(number), sort_keys=True))
            points.append(Point(number, builder, text, key, code, slow))
        else:
            kept = reader.snapshot((model.replace(), task), arrays)
            points.append(Point(number, kept, text, key_of(text), code, False))
    return points, columns


def key_of(description: str) -> str:
    """Return the hash of a description."""
    return _digest(description.encode())


class _Reader:
    """Reads one case from the arguments of its parts, and notes what is not qreverb's own."""

    def __init__(self) -> None:
        self.user_code: set[str] = set()
        self.array_names: dict[int, str] = {}

    def read(self, value: Any, redrawn: bool = False) -> Any:
        """Return a value as JSON, without its seeds if they are ``redrawn`` for each job."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple | range):
            return [self.read(part, redrawn) for part in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = f"{value.dtype}{list(value.shape)} {_digest(value.tobytes())}"
            self.array_names[id(value)] = name
            return name
        if not is_described(value):
            # A function, of which only the name is read, or an object, of which only its type's.
            return self._name(value) if hasattr(value, "__name__") else self._note(type(value))
        redrawn = redrawn and not getattr(value, "keeps_seeds", False)
        return {"type": self._name(type(value))} | {
            name: self.read(part, redrawn)
            for name, part in parameters(value).items()
            if not (redrawn and name == "seed")
        }

    def snapshot(self, value: Any, arrays: dict[str, np.ndarray]) -> Any:
        """Copy what was read, beyond the user's reach. Equal ``arrays`` are kept once."""
        if isinstance(value, np.ndarray):
            if (name := self.array_names[id(value)]) not in arrays:
                arrays[name] = value.copy("K")
            return arrays[name]
        if type(value) in (list, tuple):
            return type(value)(self.snapshot(part, arrays) for part in value)
        if not is_described(value):
            return value
        kept = copy.copy(value)
        vars(kept).update((k, self.snapshot(v, arrays)) for k, v in parameters(value).items())
        return kept

    def _name(self, thing: Any) -> str:
        return thing.__name__ if is_own(thing) else self._note(thing)

    def _note(self, thing: Any) -> str:
        name = f"{getattr(thing, '__module__', '')}.{thing.__name__}"
        self.user_code.add(name)
        return name


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
