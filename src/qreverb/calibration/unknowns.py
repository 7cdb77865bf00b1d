"""The parameters that are fitted, as one vector of numbers of order 1."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qreverb.analysis.sources import with_shots
from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.description import replace, value_at

MAX_UNKNOWNS = 200


class _Unknown(NamedTuple):
    """One parameter, whose value is ``start + steps @ x`` for its part x of the vector.

    Attributes:
        start: The guess.
        steps: Along the last axis, what each of its unknowns adds.
        labels: Of those.
        low: Their least values.
        high: Their greatest.
    """

    start: Any
    steps: Any
    labels: list[str]
    low: Array
    high: Array


class Unknowns:
    """Zero is the guess, and 1 is a change as large as the parameter."""

    def __init__(self, guess: Reservoir, vary: Any) -> None:
        checks.instance("vary", vary, str | list | tuple, 'names, such as ("kerr", "coupling")')
        names = [vary] if isinstance(vary, str) else list(vary)
        for name in names:
            checks.instance("each of vary", name, str, "the name of a parameter")
        if not names or any(sum(f"{b}__".startswith(f"{a}__") for b in names) > 1 for a in names):
            raise InputError(f"vary must name one or more parameters, each once, got {vary!r}")
        self.guess, self.parts = guess, {name: _unknown(guess, name) for name in names}
        self.exact_guess = with_shots(guess, None)
        self.labels = [label for part in self.parts.values() for label in part.labels]
        checks.integer("the number of unknowns", len(self.labels), 1, MAX_UNKNOWNS)
        self.low = np.concatenate([part.low for part in self.parts.values()])
        self.high = np.concatenate([part.high for part in self.parts.values()])

    def values(self, vector: Array) -> dict[str, Any]:
        """Return each parameter, in the shape that it was given in."""
        return {name: _plain(part.start + part.steps @ x) for name, part, x in self._split(vector)}

    def errors(self, deviations: Array) -> dict[str, Any]:
        """Return standard errors in those shapes. A complex one holds those of the two parts."""
        errors = {}
        for name, part, own in self._split(deviations):
            sizes = (np.abs(each) for each in (part.steps.real, part.steps.imag))
            real, imag = ((each * np.where(each > 0, own, 0)).sum(axis=-1) for each in sizes)
            both = np.stack([real, imag], axis=-1).view(complex)[..., 0]
            errors[name] = _plain(both if np.iscomplexobj(part.steps) else real)
        return errors

    def reservoir(self, vector: Array) -> Reservoir:
        """Return the guess with these values."""
        return replace(self.guess, **self.values(vector))

    def exact(self, vector: Array) -> Reservoir:
        """Return that with no shot noise."""
        return replace(self.exact_guess, **self.values(vector))

    def _split(self, vector: Array) -> Any:
        ends = np.cumsum([len(part.labels) for part in self.parts.values()])
        return zip(self.parts, self.parts.values(), np.split(vector, ends[:-1]), strict=True)


def _unknown(guess: Reservoir, name: str) -> _Unknown:
    given = value_at(guess, name)
    start = np.asarray(given if isinstance(given, float | complex | tuple | np.ndarray) else None)
    if start.ndim > 2:
        raise InputError(f"{name} is a list of matrices. Name one, as in {name}__0")
    if start.dtype.kind not in "fc":
        raise InputError(f"vary must name real or complex parameters, but {name} is {given!r}")
    # Physical limits are 0 and 1. The reservoir's own checks tell where they apply.
    size, is_plain = float(np.abs(start).max()), start.dtype.kind == "f" and start.ndim < 2
    is_share = is_plain and size <= 1 and _refuses(guess, name, np.full(start.shape, 1 + 1e-9))
    is_positive = (
        is_plain and start.min() >= 0 and _refuses(guess, name, np.full(start.shape, -1e-9))
    )
    if not (size := 1.0 if is_share else size):
        raise InputError(f"the guess of {name} is 0, which gives no scale. Guess its rough size")
    steps = dict(_steps(name, start))
    low = -start.ravel() / size if is_positive else np.full(len(steps), -np.inf)
    high = (1 - start.ravel()) / size if is_share else np.full(len(steps), np.inf)
    return _Unknown(start, size * np.stack(list(steps.values()), axis=-1), list(steps), low, high)


def _steps(name: str, start: Any) -> Iterator[tuple[str, Any]]:
    """Yield the label and the unit change of each unknown.

    A matrix keeps its zeros, and stays symmetric or Hermitian if it is.
    """
    is_square = start.ndim == 2 and start.shape == start.T.shape
    mirrors = (np.conj, np.asarray) if is_square else ()
    mirror = next((each for each in mirrors if np.array_equal(start, each(start.T))), None)
    parts = {"": 1.0} if start.dtype.kind == "f" else {".real": 1.0, ".imag": 1j}
    for place in np.ndindex(start.shape):
        if start.ndim == 2 and (not start[place] or (mirror and place[0] > place[1])):
            continue
        for part, unit in parts.items():
            step = np.zeros_like(start)
            step[place] = unit
            if mirror:
                step = (step + mirror(step.T)) / (1 + (place[0] == place[1]))
            if step.any():
                yield name + (str(list(place)) if place else "") + part, step


def _refuses(guess: Reservoir, name: str, value: Array) -> bool:
    try:
        replace(guess, **{name: _plain(value)})
    except InputError:
        return True
    return False


def _plain(values: Any) -> Any:
    return values if values.ndim else values.item()
