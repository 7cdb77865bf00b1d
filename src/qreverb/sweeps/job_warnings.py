"""The warnings of jobs: kept as text wherever a job runs, and raised again for the caller."""

import contextlib
import inspect
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from qreverb.core import checks

# A job that warns at each step must not flood the checkpoint, nor a sweep the terminal.
_MAX_KEPT, _MAX_RAISED = 20, 3
# Python hides these by default. They are about programs, not about results.
_FOR_DEVELOPERS = DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextlib.contextmanager
def _redirect() -> Iterator[None]:
    """Send every warning to the job of the thread that raises it, whatever the filters say."""
    show = warnings.showwarning

    def collect(message: Any, category: type[Warning], *place: Any) -> None:
        if (raised := _collected.get()) is None:
            show(message, category, *place)
        else:
            raised.append(" ".join([f"{category.__name__}:", *str(message).split()]))

    with warnings.catch_warnings(action="always"):
        for category in _FOR_DEVELOPERS:
            warnings.simplefilter("ignore", category)
        warnings.showwarning = collect  # type: ignore[assignment]
        yield


class _Redirection:
    """Filters are the whole process's. The first thread in sets them, and the last out resets."""

    def __init__(self) -> None:
        self.lock, self.n_users, self.made = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_users:
                self.made.enter_context(_redirect())
            self.n_users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self.made.close()


redirected = _Redirection()


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """Yield a list that gains this thread's warnings, while they are ``redirected``."""
    raised: list[str] = []
    token = _collected.set(raised)
    try:
        yield raised
    finally:
        _collected.reset(token)


def joined(raised: list[str]) -> str:
    """Return the different warnings, one a line."""
    return "\n".join(list(dict.fromkeys(raised))[:_MAX_KEPT])


def raise_again(texts: Iterable[str]) -> None:
    """Warn of the commonest few of each category, given what each job's were ``joined`` to."""
    counts = Counter(line for text in texts for line in text.splitlines())
    raised: Counter[str] = Counter()
    for line, count in counts.most_common():
        name, _, message = line.partition(": ")
        raised[name] += 1
        if raised[name] <= _MAX_RAISED:
            category = next((c for c in _categories(Warning) if c.__name__ == name), None)
            text = f"{message if category else line} (in {count} of the jobs)"
            checks.warn(text, category or UserWarning)


def _categories(base: type[Warning]) -> Iterator[type[Warning]]:
    """Yield the loaded categories that a message alone makes. A stored name is never imported."""
    if not inspect.isfunction(base.__init__):
        yield base
    for category in base.__subclasses__():
        yield from _categories(category)
