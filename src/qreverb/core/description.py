"""One description for each object: the arguments of its constructor.

An object keeps each argument in an attribute of the same name, as dataclasses and scikit-learn's
estimators do. Copies with changes, new realizations and job identity all follow from that.
"""

import dataclasses
import functools
import inspect
import itertools
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from qreverb.core import seeds
from qreverb.errors import InputError

PLAIN = frozenset({type(None), bool, int, float, complex, str, np.int64, np.float64})
"""The types of most arguments. They have no parts, so a walk over a description stops there."""

_SEQUENCES = tuple, list, np.ndarray


class Description:
    """Base of the objects that their constructor's arguments describe in full.

    Reservoirs, models and tasks are all such objects, so all can be copied, reseeded and saved.
    """

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some arguments changed.

        ``a__b`` reaches argument ``b`` of ``a``, and ``a__0`` the first element of a sequence.

        >>> model = qr.ReservoirComputer(qr.GaussianLoop(n_modes=9))
        >>> model.replace(reservoir__n_modes=4).reservoir.n_modes
        4
        """
        return replace(self, **changes)

    def export_state(self) -> dict[str, Any]:
        """Return what ``save`` keeps besides the arguments, such as learned or drawn matrices.

        By default these are the attributes whose names end in an underscore.
        """
        attributes = getattr(self, "__dict__", {})
        return {name: value for name, value in attributes.items() if _is_learned(name)}

    def import_state(self, values: dict[str, Any]) -> None:
        """Take back what ``export_state`` gave. ``load`` calls this on a newly built object."""
        vars(self).update({name: values[name] for name in values if _is_learned(name)})

    def _store(self, **values: Any) -> None:
        """Keep validated arguments on a frozen dataclass."""
        vars(self).update(values)


def parameters(thing: Any) -> dict[str, Any]:
    """Return the arguments that would build ``thing`` again."""
    try:
        return {name: getattr(thing, name) for name in argument_names(thing.__class__)}
    except AttributeError as error:
        raise InputError(
            f"{type(thing).__name__} must keep its argument {error.name!r} in an attribute of "
            "that name, so that it can be copied and reseeded. A dataclass does"
        ) from error


def added(default: Any, serves: tuple[str, ...] = ()) -> Any:
    """Declare an argument that is newer than its type. At its default, nothing has changed.

    A case's description then leaves it out, so that stored checkpoints still know the case. If it
    only ``serves`` other added arguments, it is left out whenever they all are.
    """
    return dataclasses.field(default=default, metadata={"added": serves})


def is_added(field: dataclasses.Field[Any]) -> bool:
    """Tell whether an argument was declared with ``added``."""
    return "added" in field.metadata


def stated_parameters(thing: Any) -> dict[str, Any]:
    """Return the ``parameters``, without those that were ``added`` and change nothing."""
    arguments = parameters(thing)
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    new = {field.name: field for field in fields if is_added(field)}
    idle = {name for name, field in new.items() if _is_default(arguments[name], field.default)}
    idle |= {name for name, field in new.items() if idle >= set(field.metadata["added"] or [name])}
    return {name: value for name, value in arguments.items() if name not in idle}


def _is_default(value: Any, default: Any) -> bool:
    return not isinstance(value, np.ndarray) and value == default


def is_described(thing: Any) -> bool:
    """Tell reservoirs, models, tasks and estimators, users' own included, from plain values."""
    return isinstance(thing, Description) or is_estimator(thing)


def is_estimator(thing: Any) -> bool:
    """Tell what follows scikit-learn's conventions, as models do too."""
    return hasattr(type(thing), "get_params")


def is_own(thing: Any) -> bool:
    """Tell qreverb's classes and functions from all others, their subclasses and wrappers too."""
    module = str(getattr(thing, "__module__", ""))
    found = getattr(sys.modules.get(module), str(getattr(thing, "__name__", "")), None)
    return found is thing and module.startswith("qreverb.")


def replace[Described](thing: Described, **changes: Any) -> Described:
    """Build ``thing`` again with some arguments changed."""
    parts = _parts(thing)
    nested: dict[str, dict[str, Any]] = {}
    for path, value in changes.items():
        name, _, rest = path.partition("__")
        _check_part(thing, parts, name)
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            parts[name] = value
    for name, inner in nested.items():
        parts[name] = replace(parts[name], **inner)
    kind: Any = np.array if isinstance(thing, np.ndarray) else type(thing)
    return kind(list(parts.values())) if isinstance(thing, _SEQUENCES) else kind(**parts)


def value_at(thing: Any, path: str) -> Any:
    """Return what ``replace`` would change."""
    for name in path.split("__"):
        _check_part(thing, parts := _parts(thing), name)
        thing = parts[name]
    return thing


def _parts(thing: Any) -> dict[str, Any]:
    if isinstance(thing, _SEQUENCES):
        return {str(place): part for place, part in enumerate(thing)}
    return {} if type(thing) in PLAIN else parameters(thing)


def _check_part(thing: Any, parts: dict[str, Any], name: str) -> None:
    if not parts and type(thing) in PLAIN:
        raise InputError(f"{thing!r} is one value, with no part {name!r}")
    if name not in parts:
        raise InputError(
            f"{type(thing).__name__} has no parameter {name!r}. It has: {', '.join(parts)}"
        )


def reseed[Described](thing: Described, seed: int, *address: int | str) -> Described:
    """Return a new realization of ``thing``: its n-th seed becomes the one at (*address, n).

    Models that start with the same reservoir get the same draw of it, so comparisons are paired.
    """
    stages = itertools.count()
    return _redrawn(thing, lambda: seeds.derive(seed, *address, next(stages)))


def seeds_in(thing: Any) -> Iterator[int]:
    """Yield every seed in ``thing`` and its parts."""
    if hasattr(thing, "seed"):
        yield thing.seed
    kept = vars(thing) if isinstance(thing, Description) else {}
    parts = [v for name, v in kept.items() if type(v) not in PLAIN and not _is_learned(name)]
    for part in thing if isinstance(thing, tuple) else parts:
        if isinstance(part, tuple) or is_described(part):
            yield from seeds_in(part)


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _redrawn(thing: Any, next_seed: Callable[[], int]) -> Any:
    def redraw(name: str, value: Any) -> Any:
        if name == "seed":
            return next_seed()
        if name == "random_state" and value is None:
            return next_seed() % seeds.RANDOM_STATES
        if type(value) in PLAIN:
            return value
        if type(value) in (tuple, list):
            return type(value)(redraw("", part) for part in value)
        return _redrawn(value, next_seed) if _has_seeds_to_redraw(value) else value

    return type(thing)(**{name: redraw(name, value) for name, value in parameters(thing).items()})


def _has_seeds_to_redraw(part: Any) -> bool:
    """A part that has been trained is kept, since building it again would lose its training."""
    if is_estimator(part):
        return not any(name.endswith("_") for name in vars(part).keys() - parameters(part).keys())
    return isinstance(part, Description) and not getattr(part, "keeps_seeds", False)


@functools.cache
def argument_names(kind: type) -> tuple[str, ...]:
    """Return the names of the arguments of a constructor."""
    return tuple(signature(kind).parameters)


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Leave the annotations as text, since they may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.STRING)
