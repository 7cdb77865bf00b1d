"""The processes that work for local sweeps. They can be started before the library is loaded."""

import gc
import importlib
import logging
import os
import signal
import threading
import time
from typing import Any

import loky

_IDLE_SECONDS = 60
# loky would take a large job for a leak, and restart its process with a warning.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

spare: list[Any] = []
"""Processes that have run none of the user's code, and so can serve a later sweep."""


def new_process() -> Any:
    """Return a pool of one, so that a death is that of one batch alone."""
    return loky.ProcessPoolExecutor(
        1, timeout=_IDLE_SECONDS, initializer=_prepare, initargs=[os.getpid()], env=_ENVIRONMENT
    )


def start_spares(workers: int | None, most: int, module: str) -> None:
    """Have the processes of a coming sweep load a ``module`` while this one does."""
    for _ in range(min(workers or loky.cpu_count(), loky.cpu_count(), most) - 1 - len(spare)):
        spare.append(new_process())
        spare[-1].submit(_load, module)


def _load(module: str) -> None:
    gc.disable()  # Loading leaves no garbage, and the search for it would take a fifth of the time.
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _prepare(parent: int) -> None:
    # The parent handles Ctrl-C, and has already said that it is compiling.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("qreverb").setLevel(logging.ERROR)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot tell its workers. They see it by being adopted."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
