"""What a job computes, as text that changes whenever its result could."""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import json
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from qreverb.description import is_described, parameters
from qreverb.errors import InputError


def identify(model: Any, task: Any) -> tuple[str, str]:
    """Return the JSON description of a case, and its hash."""
    text = json.dumps({"model": _describe(model, ()), "task": _describe(task, ())})
    return text, _digest(text.encode())


def _describe(value: Any, within: tuple[int, ...], redrawn: bool = True) -> Any:
    """Leave out the seeds that each realization replaces. ``within`` stops recursion."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in within:
        return "itself"
    within = (*within, id(value))
    if isinstance(value, list | tuple):
        return [_describe(part, within, redrawn) for part in value]
    if is_described(value):
        redrawn = redrawn and not getattr(value, "keeps_seeds", False)
        return {"type": _describe(type(value), within)} | {
            name: _describe(part, within, redrawn)
            for name, part in parameters(value).items()
            if not (redrawn and name == "seed")
        }
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"{value.dtype}{list(value.shape)} {_digest(value.tobytes())}"
    if isinstance(value, types.FunctionType | type) and _is_installed(value.__module__):
        return value.__name__ if value.__module__.startswith("qreverb.") else _path(value)
    content = json.dumps(_describe(list(_ingredients(value)), within, redrawn=False))
    return f"{getattr(value, '__name__', type(value).__name__)} {_digest(content.encode())}"


def _ingredients(value: Any) -> Iterator[Any]:
    """Yield what decides how the user's own function, class or other object behaves."""
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__, cells)
        names = list(dict.fromkeys(_names(value.__code__)))
        yield list(_reached(value.__globals__, names, set()))
        for module in (*_imported(value.__code__), *cells):
            if _is_own_module(module):
                yield list(_reached(vars(module), names, set()))
    elif isinstance(value, types.CodeType):
        yield from (value.co_code.hex(), value.co_consts, value.co_names)
    elif isinstance(value, type):
        yield value.__bases__
        yield from ((name, part) for name, part in vars(value).items() if _is_own(name, part))
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, types.ModuleType):
        yield value.__name__
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif wrapped := [getattr(value, name) for name in _WRAPPED if hasattr(value, name)]:
        yield from wrapped
    else:
        yield _pickled(value)


def _reached(scope: dict[str, Any], names: list[str], seen: set[int]) -> Iterator[Any]:
    """Yield what code with these names can reach, through the user's own modules too."""
    for found in (scope[name] for name in names if name in scope):
        yield found
        if _is_own_module(found) and id(found) not in seen:
            seen.add(id(found))
            yield from _reached(vars(found), names, seen)


def _imported(code: types.CodeType) -> Iterator[types.ModuleType]:
    """Yield the user's modules that a function imports in its body."""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(step.argval)
                if spec and not _is_library(spec.name, spec.origin):
                    yield importlib.import_module(spec.name)


def _is_own_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not _is_installed(value.__name__)


# Where methods, properties and decorators keep the function that they stand for.
_WRAPPED = ("__func__", "__self__", "fget", "func", "__wrapped__")


def _pickled(value: Any) -> str:
    try:
        return _digest(pickle.dumps(value, protocol=4))
    except (TypeError, AttributeError, pickle.PicklingError) as error:
        raise InputError(
            f"a model or task depends on a {type(value).__name__}, which cannot be sent to a "
            f"worker or recorded: {error}"
        ) from error


def _is_own(name: str, part: Any) -> bool:
    """Tell what a class's author wrote from what Python and dataclasses add."""
    if isinstance(part, types.FunctionType):
        return part.__code__.co_filename != "<string>" or not name.startswith("__")
    return not name.startswith(("__", "_abc_")) and not isinstance(part, types.MemberDescriptorType)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


@functools.cache
def _is_installed(module: str) -> bool:
    """Libraries are known by name. The user's own code may be edited between two runs."""
    return _is_library(module, getattr(sys.modules.get(module), "__file__", None))


def _is_library(module: str, file: str | None) -> bool:
    top = module.partition(".")[0]
    return top == "qreverb" or top in sys.stdlib_module_names or "-packages" in (file or "")


def _path(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
