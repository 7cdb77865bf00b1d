"""Experiment files: a sweep written in TOML.

A table with a ``type`` stands for that class or preset, and its other keys are the arguments. Only
qreverb's own types can be named, so a file can run nothing else.
"""

from __future__ import annotations  # so that help() works before xarray is loaded

import copy
import difflib
import functools
import inspect
import math
import os
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qreverb
from qreverb.core import Description, InputError, SizeError, checks
from qreverb.learning.model import Model
from qreverb.learning.readout_model import ReadoutModel
from qreverb.sweeps.sweep import sweep
from qreverb.tasks.task import Task

if TYPE_CHECKING:
    import xarray as xr

MAX_FILE_BYTES = 2**22

_OPTIONS = ("realizations", "seed", "checkpoint")
_MAX_DEPTH = 20

type Table = dict[str, Any]
type Key = tuple[str, ...]


def run_experiment(path: str | os.PathLike[str], **options: Any) -> xr.Dataset:
    """Run the sweep that a TOML file describes.

    Args:
        path: The file, with the tables ``task``, ``model`` and, for several points, ``grid``.
        **options: Those of ``sweep``. They override the file's.

    Returns:
        The result of ``sweep``.

    >>> with open("memory.toml", "w") as file:
    ...     print('task = {type = "DelayedRecall", train = 300, test = 100}', file=file)
    ...     print('model = {type = "EchoStateNetwork", n_units = 10}', file=file)
    ...     print("grid.task.delay = [1, 2, 3]", file=file)
    >>> dict(qr.run_experiment("memory.toml", realizations=2, workers=1)["error"].sizes)
    {'delay': 3, 'realization': 2}
    """
    file = checks.path("path", path)
    document = _read(file)
    _check_keys("an experiment file", document, ("task", "model", "grid", *_OPTIONS))
    settings = {name: document[name] for name in _OPTIONS if name in document}
    if "checkpoint" in settings:
        settings["checkpoint"] = file.parent / Path(str(settings["checkpoint"])).expanduser()
    axes = dict(_axes(document.get("grid", {}), ()))
    names = _name_axes(axes)

    def case(**point: Any) -> Any:
        chosen = copy.deepcopy({part: document.get(part, {}) for part in ("task", "model")})
        # Shorter keys first, so that an axis of whole models does not undo one of their settings.
        for key in sorted(axes, key=len):
            _assign(chosen, key, copy.deepcopy(point[names[key]]))
        task = _build("task", chosen["task"], None)
        return _build("model", chosen["model"], task), task

    grid = {names[key]: _label(key, values) for key, values in axes.items()}
    return sweep(case, grid, **settings | options)


def _read(file: Path) -> Table:
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise SizeError(f"{file} is over {MAX_FILE_BYTES >> 20} MiB, the limit for an experiment")
    try:
        parsed = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}") from error
    return _normalize(parsed, 0)


def _normalize(value: Any, depth: int) -> Any:
    """Put keys in lower case, and read infinity as None, which TOML lacks."""
    if depth > _MAX_DEPTH:
        raise InputError(f"an experiment file can nest at most {_MAX_DEPTH} deep")
    if isinstance(value, list):
        return [_normalize(part, depth + 1) for part in value]
    if not isinstance(value, dict):
        return None if value == math.inf else value
    for key, count in Counter(map(str.lower, value)).items():
        if count > 1:
            raise InputError(f"the key {key!r} is given twice, in different letter case")
    return {key.lower(): _normalize(part, depth + 1) for key, part in value.items()}


def _axes(table: Any, above: Key) -> Iterator[tuple[Key, list[Any]]]:
    if isinstance(table, dict):
        for name, part in table.items():
            yield from _axes(part, (*above, *name.split(".")))
    elif isinstance(table, list) and above and above[0] in ("task", "model"):
        yield above, table
    else:
        raise InputError(
            f"{'.'.join(('grid', *above))} must be a setting of the task or the model with a "
            "list of values, such as task.delay = [0, 1, 2]"
        )


def _name_axes(keys: Collection[Key]) -> dict[Key, str]:
    """Name an axis by its last part (a type, by what has it), or in full if that is taken."""
    short = {key: key[-2] if key[-1] == "type" else key[-1] for key in keys}
    counts = Counter(short.values())
    return {key: name if counts[name] == 1 else "_".join(key) for key, name in short.items()}


def _label(key: Key, values: list[Any]) -> Any:
    if not any(isinstance(value, dict) for value in values):
        return values
    tables = [value if isinstance(value, dict) else {} for value in values]
    labeled = {str(table.pop("label", table.get("type", ""))): table for table in tables}
    if len(labeled) < len(values) or "" in labeled:
        raise InputError(f"grid.{'.'.join(key)} needs a different type or label for each table")
    return labeled


def _assign(table: Any, key: Key, value: Any) -> None:
    for name in key[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise InputError(f"grid.{'.'.join(key)} reaches into {name}, which is not a table")
    table[key[-1]] = value


def _build(where: str, table: Any, task: Task | None) -> Any:
    """Return the object that a table describes. A preset is also given the task."""
    if not isinstance(table, dict) or "type" not in table:
        raise InputError(f'{where} must be a table with a type, such as type = "{_example(where)}"')
    kind = _find_type(where, str(table["type"]))
    arguments = {
        name: _argument(f"{where}.{name}", value, task)
        for name, value in table.items()
        if name != "type"
    }
    if isinstance(kind, type):
        signature = inspect.signature(kind).parameters
        _check_keys(f"{where} ({kind.__name__})", arguments, signature)
        needed = [name for name, each in signature.items() if each.default is each.empty]
        if missing := [name for name in needed if name not in arguments]:
            raise InputError(f"{where} ({kind.__name__}) needs {', '.join(missing)}")
    try:
        return kind(**arguments) if isinstance(kind, type) else kind(task, **arguments)
    except (InputError, TypeError) as error:
        raise InputError(f"{where}: {error}") from error


def _argument(where: str, value: Any, task: Task | None) -> Any:
    if isinstance(value, list):
        return [_argument(where, part, task) for part in value]
    return _build(where, value, task) if isinstance(value, dict) else value


def _find_type(where: str, name: str) -> Any:
    for public, kind in _types().items():
        if public.lower() == name.lower():
            return kind
    raise InputError(f"{where} has the unknown type {name!r}. {_suggest(name, _types())}")


@functools.cache
def _types() -> dict[str, Any]:
    """Return the public classes that their arguments describe, and the presets that give one."""
    found = {}
    for module in (qreverb.presets, qreverb.tasks, qreverb):
        for name in dir(module):
            kind = getattr(module, name)
            made = kind.__annotations__.get("return") if inspect.isfunction(kind) else kind
            described = isinstance(made, type) and issubclass(made, Description)
            own = inspect.isfunction(kind) == (module is qreverb.presets)
            is_base = inspect.isabstract(kind) or kind in (Description, Model, ReadoutModel)
            if described and own and not is_base and not name.startswith("_"):
                found[name] = kind
    return found


def _check_keys(what: str, given: Collection[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"{what} has no key {key!r}. {_suggest(key, known)}")


def _suggest(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}"


def _example(where: str) -> str:
    return {"task": "Recall", "model": "hybrid"}.get(where, "EchoStateNetwork")
