"""Running many small matrix operations without the machine getting in their way."""

import contextlib
import functools
import threading
from typing import Any, overload

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController


class _OneThread(contextlib.ContextDecorator):
    """The limit is per process, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.get_num_threads() for library in _libraries()]
                _limit([1] * len(self.before))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _limit(self.before)


def _limit(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # From threadpoolctl 3.8, other threads' limits are ignored until this one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


_ONE_THREAD = _OneThread()


@overload
def one_thread() -> _OneThread: ...
@overload
def one_thread(wanted: bool) -> contextlib.AbstractContextManager[None]: ...
def one_thread(wanted: bool = True) -> contextlib.AbstractContextManager[None]:
    """Keep BLAS to one thread in a ``with`` block or, as a decorator, in a function.

    On small matrices its threads mostly wait for each other, and on a busy machine they are up to
    a hundred times slower than one.
    """
    return _ONE_THREAD if wanted else contextlib.nullcontext()


@functools.cache
def _libraries() -> list[Any]:
    # glibc hands freed memory back to the system, to be faulted in again by the next realization,
    # until it has once seen a larger block freed. This one is never touched, so it costs nothing.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController().select(user_api="blas").lib_controllers
