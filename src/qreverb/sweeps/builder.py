"""The user's ``case`` and grid, in a form that builds the same cases in any thread or process."""

import contextlib
import functools
import importlib
import inspect
import io
import secrets
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np

from qreverb.core import InputError, Reservoir
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.sweeps.grid import Grid
from qreverb.tasks.task import Task

type Case = tuple[Model, Task]

_locks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_finding_a_lock = threading.Lock()


class Builder:
    """Calls ``case``. It travels in one pickle with the grid, so what they share stays shared."""

    def __init__(self, case: Callable[..., Any], grid: Grid) -> None:
        self.parts, self.token = (case, grid), secrets.token_hex()

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled, "token": self.token}

    def build(self, number: int) -> Case:
        """Call ``case`` at one point of the grid."""
        case, grid = self.parts
        built = case(**grid.values_at(number))
        if not isinstance(built, tuple | list) or len(built) != 2:
            raise InputError(f"case must return (model, task), got {type(built).__name__}")
        return check_case(*built)

    def lock(self) -> Any:
        """Return what keeps one thread from building a case while another is running one."""
        with _finding_a_lock:
            return _locks.setdefault(self.token, threading.Lock())

    @functools.cached_property
    def pickled(self) -> bytes:
        """The parts, and the variables of modules that they hold copies of.

        After ``from lab import settings``, a script's ``case`` is pickled with a copy of
        ``settings``. The functions of ``lab`` must go on seeing what ``case`` writes there.
        """
        try:
            (pickler := cloudpickle.Pickler(io.BytesIO())).dump(self.parts)
            return cloudpickle.dumps((self.parts, list(_variables_among(pickler.memo.copy()))))
        except Exception as error:
            raise InputError(f"case cannot be sent to another process: {error}") from error

    @functools.cached_property
    def parts(self) -> tuple[Callable[..., Any], Grid]:
        """A worker unpickles them within a job, so that a missing module is the job's failure."""
        parts, variables = cloudpickle.loads(self.pickled)
        for module, name, value in variables:
            with contextlib.suppress(ImportError):  # Then no code here reads it.
                setattr(importlib.import_module(module), name, value)
        return parts


def check_case(model: Any, task: Any) -> Case:
    """Refuse a pair that is not a model and a task. A reservoir gets the default readout."""
    model = ReservoirComputer(model) if isinstance(model, Reservoir) else model
    if not isinstance(model, Model) or not isinstance(task, Task):
        raise InputError(
            "expected a model and a task, such as presets.hybrid(task) and tasks.Recall(...), "
            f"got {type(model).__name__} and {type(task).__name__}"
        )
    return model, task


def _variables_among(pickled: dict[int, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield the module, the name and the value of each variable whose ``id`` was pickled."""
    for module_name, module in sys.modules.copy().items():
        package = module_name.partition(".")[0]
        if not (package in sys.stdlib_module_names or package.startswith("__")):
            for name, value in dict(getattr(module, "__dict__", {})).items():
                if id(value) in pickled and not name.startswith("__") and _can_change(value):
                    yield module_name, name, value


def _can_change(value: Any) -> bool:
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    is_container = isinstance(value, dict | list | set | np.ndarray)
    return is_container or (hasattr(value, "__dict__") and not is_code)
