"""Work that several jobs have in common, done once.

Inside ``with sharing(memo):`` a function marked ``@shared`` returns its earlier result when it is
called with the same arguments again. Outside, it is an ordinary function. Shared functions are
pure, so results are the same to the last bit either way.
"""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from qreverb.description import is_described, parameters

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_KEPT_BYTES = 2**27
_SMALL_ARRAY, _ENTRY_BYTES = 2048, 4096


class Memo:
    """Results by key. Past the limit, the least recently used ones go."""

    def __init__(self) -> None:
        self.entries: OrderedDict[Hashable, tuple[Any, Any, int]] = OrderedDict()
        self.n_bytes = 0
        self.numbers: dict[Hashable, int] = {}
        self.seen: dict[int, tuple[Hashable, Any]] = {}

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        key = (function, self._key(arguments))
        if key in self.entries:
            self.entries.move_to_end(key)
            return self.entries[key][0]
        result = function(*arguments)
        size = _n_bytes(result) + _ENTRY_BYTES
        # The arguments are kept too: while they live, no other object can take their address.
        self.entries[key] = (result, arguments, size)
        self.n_bytes += size
        while self.n_bytes > MAX_KEPT_BYTES:
            self.n_bytes -= self.entries.popitem(last=False)[1][2]
        return result

    def _key(self, value: Any) -> Hashable:
        """Know descriptions and small arrays by their content, and the rest by their address."""
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, np.ndarray):
            if value.size <= _SMALL_ARRAY:
                return value.dtype, value.shape, value.tobytes()
            return value.dtype, value.shape, value.strides, value.ctypes.data
        if isinstance(value, (tuple, list)):
            return tuple(map(self._key, value))
        if id(value) not in self.seen:
            if not is_described(value):
                return object, id(value)
            # Descriptions are frozen, so each is read once and then goes by a number.
            content = type(value), *map(self._key, parameters(value).values())
            number = self.numbers.setdefault(content, len(self.numbers))
            self.seen[id(value)] = (Memo, number), value
        return self.seen[id(value)][0]


_memo: ContextVar[Memo | None] = ContextVar("memo", default=None)


@contextlib.contextmanager
def sharing(memo: Memo) -> Iterator[None]:
    """Keep the results of shared functions in ``memo`` while the block runs."""
    token = _memo.set(memo)
    try:
        yield
    finally:
        _memo.reset(token)
        memo.seen.clear()


def shared(function: Function) -> Function:
    """Mark a pure function of positional arguments, whose result no caller changes."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        memo = _memo.get()
        return function(*arguments) if memo is None else memo.call(function, arguments)

    return cast(Function, call)


def _n_bytes(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_n_bytes, value))
    return getattr(value, "nbytes", 0)
