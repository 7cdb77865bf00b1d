"""The axes of a sweep, and their labels in the result."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qreverb.core import InputError, SizeError

MAX_JOBS = 10**7


class Grid:
    """Every combination of the values along some named axes, numbered with the last axis fastest.

    An axis is a list of values, or a mapping from labels to values.
    """

    def __init__(self, axes: Any, realizations: int) -> None:
        if not isinstance(axes, Mapping):
            raise InputError(f"grid must map names to lists of values, got {type(axes).__name__}")
        self.values = {name: _values(name, axis) for name, axis in axes.items()}
        self.shape = tuple(map(len, self.values.values()))
        self.size = math.prod(self.shape)
        if self.size * realizations > MAX_JOBS:
            raise SizeError(f"grid points times realizations must be at most {MAX_JOBS:,}")
        self.labels = {
            name: _labels(name, list(axis) if isinstance(axis, Mapping) else self.values[name])
            for name, axis in axes.items()
        }

    def values_at(self, number: int) -> dict[str, Any]:
        """Return the arguments of ``case`` at a point."""
        return {name: self.values[name][place] for name, place in self._places(number)}

    def labels_at(self, number: int) -> dict[str, Any]:
        """Return the labels of a point."""
        return {name: self.labels[name][place].item() for name, place in self._places(number)}

    def _places(self, number: int) -> Iterable[tuple[str, Any]]:
        return zip(self.values, np.unravel_index(number, self.shape), strict=True)


def _values(name: Any, axis: Any) -> list[Any]:
    if not isinstance(name, str):
        raise InputError(f"a grid axis cannot be named {name!r}, which is not text")
    if isinstance(axis, str) or not isinstance(axis, Iterable):
        raise InputError(f"grid[{name!r}] must be a list of values, got {axis!r}")
    values = list(
        itertools.islice(axis.values() if isinstance(axis, Mapping) else axis, MAX_JOBS + 1)
    )
    if not values:
        raise InputError(f"grid[{name!r}] has no values")
    return values


def _labels(name: str, values: list[Any]) -> np.ndarray:
    """Label with what NetCDF can hold: numbers, where None is infinity as for shots, or text."""
    if all(value is None or isinstance(value, numbers.Real) for value in values):
        labels = np.array([math.inf if value is None else value for value in values])
        labels = labels.astype(float) if labels.dtype.hasobject else labels
    else:
        labels = np.array([getattr(value, "__name__", None) or str(value) for value in values])
    if len(np.unique(labels)) < len(labels):
        raise InputError(
            f"grid[{name!r}] repeats a label. Remove the repeat, or give a dict of label: value"
        )
    return labels
