"""Running many small matrix operations without the machine getting in their way."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, overload

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController


class ProcessWide(contextlib.ContextDecorator):
    """A setting of the whole process. The first thread in makes it, and the last out lifts it."""

    def __init__(self, setting: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self.setting = setting
        self.lock = threading.Lock()
        self.users = 0
        self.made = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.made.enter_context(self.setting())
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.made.close()


@contextlib.contextmanager
def _single_threaded() -> Iterator[None]:
    before = [library.get_num_threads() for library in _libraries()]
    _limit([1] * len(before))
    yield
    _limit(before)


def _limit(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
        # From threadpoolctl 3.8, other threads' limits are ignored until this one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


_ONE_THREAD = ProcessWide(_single_threaded)


@overload
def one_thread() -> ProcessWide: ...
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
