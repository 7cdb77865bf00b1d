"""Running many small matrix operations without the machine getting in their way."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users = 0
_limits: Any = None


@contextlib.contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS to one thread in the block.

    On small matrices its threads mostly wait for each other, and on a busy machine they are up to
    a hundred times slower than one. The limit is per process, so the last thread out lifts it.
    """
    global _users, _limits
    if not wanted:
        yield
        return
    with _lock:
        if not _users:
            _limits = _prepare().limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.restore_original_limits()


@functools.cache
def _prepare() -> Any:
    # glibc hands freed memory back to the system, to be faulted in again by the next realization,
    # until it has once seen a larger block freed. This one is never touched, so it costs nothing.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController()
