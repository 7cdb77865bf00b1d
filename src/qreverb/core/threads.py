"""The number of BLAS threads."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

_limiting = threading.Lock()


@contextlib.contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS to one thread in a ``with`` block or, as a decorator, in a function.

    On small matrices its threads mostly wait for each other, and on a busy machine they are up to
    a hundred times slower than one.
    """
    # The limit is the whole process's. Whoever finds it set must not later restore it to 1.
    with _limiting:
        limit = _blas().limit(limits=1) if wanted and n_threads() > 1 else contextlib.nullcontext()
    with limit:
        yield


def n_threads() -> int:
    """Return the limit on BLAS threads, which is how sweeps and users ask for fewer cores."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
