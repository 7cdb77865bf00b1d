"""Work that the jobs of one realization have in common, done once.

A result is known by the function that computed it and the descriptions of its arguments. An array
that came from here is described by the call that made it, and any other by a hash of its content.
The functions are pure, so results are the same to the last bit with the cache or without it.

The user's code has no description and need not be pure. So it runs each time, and works on copies.
"""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy
import xxhash

from qreverb.core import Array, Description, Reservoir
from qreverb.core.cache import Cache, Staged
from qreverb.core.description import PLAIN, is_own, parameters

MAX_KEPT_BYTES = 2**27
_ENTRY_BYTES = 4096  # for all that is no array


class _Entry(NamedTuple):
    result: Any
    warnings: list[str]
    arrays: list[np.ndarray]
    """Those that this call made."""

    @property
    def n_bytes(self) -> int:
        return _ENTRY_BYTES + sum(array.nbytes for array in self.arrays)


class _NoDescriptionError(Exception):
    """An argument holds the user's code."""


class SweepCache(Cache):
    """Past its size limit, it forgets what was least recently used.

    ``warnings`` is the list that the present job's go to. A result that is used again adds those
    that were raised while it was computed.
    """

    def __init__(self) -> None:
        self.entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self.n_bytes = 0
        self.numbers: dict[int, int] = {}  # for each array that an entry holds, by its ``id``
        self.counter = itertools.count()
        self.warnings: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a model does not take the cache along."""
        return Cache, ()

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            key: Hashable = function, self._describe(arguments)
        except _NoDescriptionError:
            key = None
        if key is None:
            return function(*arguments)
        if entry := self.entries.get(key):
            self.entries.move_to_end(key)
            self.warnings += entry.warnings
            return entry.result
        n_earlier = len(self.warnings)
        result = function(*arguments)
        self._keep(key, result, self.warnings[n_earlier:])
        return result

    def run(self, reservoir: Reservoir, inputs: Any, state: Any) -> tuple[Array, Any]:
        if not is_own(type(reservoir)):
            features, state = reservoir.run(np.array(inputs), state)
            return self.adopt(features), state
        if isinstance(reservoir, Staged):
            return self.call(type(reservoir).run_with, reservoir, self, self.adopt(inputs), state)
        return self.call(type(reservoir).run, reservoir, self.adopt(inputs), state)

    def adopt(self, array: Array) -> Array:
        if type(array) is not np.ndarray or id(_whole(array)) in self.numbers:
            return array
        return self.call(np.copy, array)

    def _keep(self, key: Hashable, result: Any, warnings: list[str]) -> None:
        new = {id(array): array for array in _arrays(result) if id(array) not in self.numbers}
        self.numbers.update(zip(new, self.counter, strict=False))
        self.entries[key] = entry = _Entry(result, warnings, list(new.values()))
        self.n_bytes += entry.n_bytes
        while self.n_bytes > MAX_KEPT_BYTES:
            _, oldest = self.entries.popitem(last=False)
            self.n_bytes -= oldest.n_bytes
            for array in oldest.arrays:
                del self.numbers[id(array)]

    def _describe(self, value: Any) -> Hashable:
        if type(value) in PLAIN:
            return value
        if isinstance(value, (tuple, list)):
            return tuple([part if type(part) in PLAIN else self._describe(part) for part in value])
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.dtype, value.shape, value.strides, self._elements(value)
        if isinstance(value, Description) and is_own(type(value)):
            kind: Any = type(value)
            return kind, self._describe([*parameters(value).values()])
        if is_own(value):
            return value
        if value is self:
            return None
        if scipy.sparse.issparse(value):
            return self._describe((value.shape, (entries := value.tocoo()).coords, entries.data))
        raise _NoDescriptionError

    def _elements(self, array: np.ndarray) -> Hashable:
        if (number := self.numbers.get(id(whole := _whole(array)))) is None:
            return xxhash.xxh3_128_digest(np.ascontiguousarray(array).data)
        return number, 0 if array is whole else array.ctypes.data - whole.ctypes.data


def _whole(array: np.ndarray) -> np.ndarray:
    """Return the array that this one is a view of, or else itself."""
    return array.base if isinstance(array.base, np.ndarray) else array


def _arrays(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield _whole(value)
    elif isinstance(value, (tuple, list, Description)):
        for part in parameters(value).values() if isinstance(value, Description) else value:
            yield from _arrays(part)
