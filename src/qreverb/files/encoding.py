"""Models as JSON and arrays, from a closed set of types. Nothing that a file names is imported."""

import inspect
from typing import Any

import numpy as np

from qreverb.core import Description, InputError
from qreverb.core.description import parameters
from qreverb.files.tags import TAGS
from qreverb.learning.estimators import Predictor

_MAX_INLINE = 16  # So few numbers are quicker to write as JSON than as a member of the zip.

_registered: dict[str, Any] = {}


def register[Thing](thing: Thing) -> Thing:
    """Let ``save`` and ``load`` take your own class or function. It works as a decorator.

    A class is saved as its constructor's arguments and what its ``export_state`` gives: by default
    the attributes whose names end in an underscore. A function is saved as its name. The program
    that loads them must register them under the same name.

    Args:
        thing: The class or function, which is returned as it is.

    >>> @qr.register
    ... def x_variance(states):
    ...     return states[:, 0, 0]
    >>> qr.save(qr.Smoother(qr.GaussianLoop(seed=0), x_variance), "mine.qrv")
    >>> qr.load("mine.qrv").quantity is x_variance
    True
    """
    name = getattr(thing, "__name__", "")
    if not name.isidentifier() or not callable(thing):
        raise InputError(f"only a class or a named function can be registered, got {thing!r}")
    _registered[f"user.{name}"] = thing
    return thing


class Encoder:
    """Turns values into JSON, and collects their ``arrays``."""

    def __init__(self) -> None:
        self.names = {id(kind): name for name, kind in (_registered | TAGS).items()}
        self.arrays: list[np.ndarray] = []
        self.places: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if value.dtype == np.float64 and value.size <= _MAX_INLINE:
                return {"numbers": value.ravel().tolist(), "shape": list(value.shape)}
            if id(value) not in self.places:
                self.places[id(value)] = len(self.arrays)
                self.arrays.append(value)
            return {"array": self.places[id(value)]}
        if type(value) is list:
            return [self.encode(part) for part in value]
        if type(value) in (tuple, range):
            return {"tuple": self.encode(list(value))}
        if type(value) is dict:
            return {"dict": self.encode([list(item) for item in value.items()])}
        if id(value) in self.names:
            return {"function": self.names[id(value)]}
        return self._encode_object(value)

    def _encode_object(self, value: Any) -> dict[str, Any]:
        if id(type(value)) not in self.names:
            raise InputError(_unsavable(value))
        parts = {"arguments": parameters(value), "state": _method(value, "export_state")(value)}
        return {"type": self.names[id(type(value))]} | {
            group: {name: self.encode(part) for name, part in members.items()}
            for group, members in parts.items()
            if members
        }


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    """Undo ``Encoder.encode``. Each object passes through its constructor's checks."""
    match node:
        case list():
            return [decode(part, arrays) for part in node]
        case {"array": int(place)}:
            return arrays[place]
        case {"numbers": list(numbers), "shape": list(shape)}:
            return np.array(numbers, float).reshape(shape)
        case {"complex": [real, imag]}:
            return complex(real, imag)
        case {"tuple": list(parts)}:
            return tuple(decode(parts, arrays))
        case {"dict": list(items)}:
            return dict(decode(items, arrays))
        case {"function": str(name)}:
            return _find(name)
        case {"type": str(name)} if isinstance(_find(name), type):
            arguments, state = (
                {key: decode(part, arrays) for key, part in node.get(group, {}).items()}
                for group in ("arguments", "state")
            )
            thing = _find(name)(**arguments)
            if state:
                _method(thing, "import_state")(thing, state)
            return thing
        case dict():
            raise ValueError(f"an entry has the keys {list(node)[:5]}")
    return node


def _method(thing: Any, name: str) -> Any:
    """A registered class need not be one of ours, and then gets what ours do by default."""
    return getattr(type(thing), name, getattr(Description, name))


def _find(name: str) -> Any:
    if (found := TAGS.get(name) or _registered.get(name)) is None:
        raise InputError(
            f"it holds a {name.removeprefix('user.')[:80]!r}, which is not one of qreverb's types. "
            "If it is yours, pass it to qreverb.register first"
        )
    return found


def _unsavable(value: Any) -> str:
    if isinstance(value, Predictor):
        return (
            f"a nonlinear scikit-learn readout ({type(value.estimator).__name__}) cannot be saved "
            "without pickle. Use a linear readout"
        )
    name = value.__name__ if inspect.isroutine(value) else type(value).__name__
    return f"{name} cannot be saved until you pass it to qreverb.register"
