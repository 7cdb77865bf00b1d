"""Work that several jobs have in common, done once.

Inside ``with sharing(memo, ...):`` a function marked ``@shared`` returns its earlier result when it
is called with the same arguments again. Outside, it is an ordinary function. Shared functions are
pure, so results are the same to the last bit either way.

The user's code need not be pure, and may write into any array that it gives or gets. So a job with
such code is guarded: a call that involves it is never shared, arrays are known by their content,
and the memo takes and gives copies.
"""

import contextlib
import copy
import functools
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from qreverb.core.description import is_described, is_own, parameters

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_KEPT_BYTES = 2**27
_SMALL_ARRAY, _ENTRY_BYTES = 2048, 4096
# Inputs are smaller. Features are larger, and take as long to hash as to work on.
_MAX_HASHED_BYTES = 2**20


class _Entry(NamedTuple):
    result: Any
    warnings: list[str]
    arguments: tuple[Any, ...]
    """While they live, no other object can take their address."""
    n_bytes: int


class Memo:
    """Results by key. Past the limit, the least recently used ones go."""

    def __init__(self) -> None:
        self.entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self.n_bytes = 0
        self.numbers: dict[Hashable, int] = {}

    def add(self, key: Hashable, entry: _Entry) -> None:
        self.entries[key] = entry
        self.n_bytes += entry.n_bytes
        while self.n_bytes > MAX_KEPT_BYTES:
            self.n_bytes -= self.entries.popitem(last=False)[1].n_bytes


class _UnsharableError(Exception):
    """A value of a guarded job that cannot be known by its content."""


class _Access:
    """One job's use of a memo."""

    def __init__(self, memo: Memo, warnings: list[str], guarded: bool) -> None:
        self.memo, self.warnings, self.guarded = memo, warnings, guarded
        self.seen: dict[int, tuple[Hashable, Any]] = {}

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            key: Hashable = function, self._key(arguments)
        except _UnsharableError:
            key = None
        if key is None:
            return function(*arguments)
        if entry := self.memo.entries.get(key):
            self.memo.entries.move_to_end(key)
            self.warnings += entry.warnings
            return self._guard(entry.result)
        n_earlier = len(self.warnings)
        result = function(*arguments)
        size = _n_bytes(result) + _ENTRY_BYTES
        self.memo.add(key, _Entry(self._guard(result), self.warnings[n_earlier:], arguments, size))
        return result

    def _guard(self, result: Any) -> Any:
        return copy.deepcopy(result) if self.guarded else result

    def _key(self, value: Any) -> Hashable:
        """Know descriptions and small arrays by their content, and the rest by their address."""
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, self._elements(value)
        if isinstance(value, (tuple, list)):
            return tuple(map(self._key, value))
        if id(value) not in self.seen:
            if self.guarded and not (is_own(value) or is_own(type(value))):
                raise _UnsharableError
            if not is_described(value):
                return object, id(value)
            # Descriptions are frozen, so each is read once and then goes by a number.
            content = type(value), *map(self._key, parameters(value).values())
            number = self.memo.numbers.setdefault(content, len(self.memo.numbers))
            self.seen[id(value)] = (Memo, number), value
        return self.seen[id(value)][0]

    def _elements(self, array: np.ndarray) -> Hashable:
        if array.size <= _SMALL_ARRAY:
            return array.tobytes()
        if not self.guarded:
            return array.strides, array.ctypes.data
        if array.nbytes > _MAX_HASHED_BYTES:
            raise _UnsharableError
        return hashlib.sha256(np.ascontiguousarray(array).data).digest()


_access: ContextVar[_Access | None] = ContextVar("access", default=None)


@contextlib.contextmanager
def sharing(memo: Memo, warnings: list[str], guarded: bool) -> Iterator[None]:
    """Keep the results of shared functions in ``memo`` while the block runs.

    ``warnings`` is the list that the job's warnings go to. A result that is used again adds those
    that were raised while it was computed.
    """
    token = _access.set(_Access(memo, warnings, guarded))
    try:
        yield
    finally:
        _access.reset(token)


def shared(function: Function) -> Function:
    """Mark a pure function of positional arguments, whose result no caller changes."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        access = _access.get()
        return function(*arguments) if access is None else access.call(function, arguments)

    return cast(Function, call)


def _n_bytes(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_n_bytes, value))
    return getattr(value, "nbytes", 0)
