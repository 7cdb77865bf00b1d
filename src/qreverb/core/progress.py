"""How far a long run has come, and how long it will yet take."""

import logging
import math
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from datetime import timedelta
from time import monotonic
from typing import Any, ClassVar, Self

PATIENCE = 3.0
"""The seconds after which a run shows itself."""

_BATCH_SECONDS = 0.1  # Compiled code returns this often, so that Ctrl-C gets through.
_is_watched: ContextVar[bool] = ContextVar("is_watched", default=False)


class Progress:
    """A block that reports its way to a ``total``. One inside another shows nothing.

    A terminal or a notebook gets a bar. Anywhere else, a line goes to the logger "qreverb" each
    time the run has doubled its age. Setting that logger's level to ERROR stops both.
    """

    compiled_at: ClassVar[float] = -math.inf

    def __init__(self, title: str, total: float, shown: bool = True) -> None:
        self.title, self.total, self.done = title, total, 0.0
        self.due = PATIENCE if shown and not _is_watched.get() else math.inf
        self.first: tuple[float, float] | None = None
        self.bar: Any = None

    def __enter__(self) -> Self:
        self.token = _is_watched.set(True)
        return self

    def __exit__(self, *error: object) -> None:
        _is_watched.reset(self.token)
        if self.bar is not None:
            self.bar.stop()

    def reach(self, done: float) -> None:
        """Say how much of the total is done. The clock starts here, and again after compiling."""
        if self.first is None or self.first[0] < Progress.compiled_at:
            self.first = monotonic(), done
        began, done_then = self.first
        if (age := monotonic() - began) < self.due or not done_then < done < self.total:
            return
        left = timedelta(seconds=round(age * (self.total - done) / (done - done_then)))
        text = f"{self.title}: {done / self.total:.0%} done, about {left} left"
        logger = logging.getLogger("qreverb")
        if self.bar is None and logger.isEnabledFor(logging.WARNING):
            self.bar = _started_bar()
        if self.bar is None:
            logger.warning("qreverb: %s", text)
            self.due = 2 * age
        else:
            self.bar.update(self.bar.task_ids[0], description=text, completed=done / self.total)

    def advance(self, amount: float) -> None:
        """Say how much more is done."""
        self.done += amount
        self.reach(self.done)

    def batches(self, first: int = 0, most: int = 2**14) -> Iterator[slice]:
        """Cut the steps from ``first`` on into slices that each take a moment, and report them."""
        size = 1
        while first < self.total:
            began = monotonic()
            yield slice(first, first + size)
            self.reach(first := first + size)
            fitting = size * _BATCH_SECONDS / max(monotonic() - began, 1e-6)
            size = max(1, int(min(fitting, 32 * size, most)))


def counted[Step](title: str, steps: Collection[Step]) -> Iterator[Step]:
    """Yield the steps of a loop, and show its progress."""
    with Progress(title, len(steps)) as progress:
        for done, step in enumerate(steps):
            progress.reach(done)
            yield step


def _started_bar() -> Any:
    """Return a bar on the screen, or None if there is no screen."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    if not (screen.is_terminal or screen.is_jupyter):
        return None
    columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
    bar = progress.Progress(*columns, console=screen, transient=True)
    bar.add_task("", total=1)
    bar.start()
    return bar
