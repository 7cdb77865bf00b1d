"""Handing jobs to workers, and collecting what they finish."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    wait,
)
from queue import SimpleQueue
from typing import Any

import loky

from qreverb.errors import InputError, QreverbError
from qreverb.experiments.jobs import Job, Outcome, run_slice
from qreverb.machine import one_thread

Report = Callable[[list[Job], list[Outcome]], None]

_MAX_BATCH = 512
_SECONDS_BEFORE_PROCESSES = 0.2
_MAX_RESTARTS = 3
# loky would take a large job for a leak, and restart its process with a warning.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


@one_thread()
def run_jobs(
    jobs: list[Job], seed: int, workers: int | None, executor: Any, report: Report
) -> None:
    """Run all jobs, and ``report`` each batch in this thread as it ends.

    The jobs of one realization must be adjacent: a worker that gets several of them does what
    they have in common once.
    """
    queue = _Queue(jobs)
    if executor is not None:
        _dispatch(queue, seed, _Given(executor, workers), report)
    elif (count := min(workers or loky.cpu_count(), len(jobs))) > 1:
        with _local_workers(count) as crew:
            _dispatch(queue, seed, crew, report)
    else:
        while batch := queue.take(1):
            report(*queue.settle(batch, run_slice(batch, seed)))


class _Queue:
    """The jobs that no worker has at present."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = deque(jobs)

    def __bool__(self) -> bool:
        return bool(self.jobs)

    def take(self, n_workers: int) -> list[Job]:
        """Take at most one worker's share, in whole realizations where that is possible."""
        share = math.ceil(len(self.jobs) / n_workers)
        batch: list[Job] = []
        while len(batch) < min(share, _MAX_BATCH):
            if 2 * len(batch) >= share and self.jobs[0].realization != batch[-1].realization:
                break
            batch.append(self.jobs.popleft())
        return batch

    def settle(self, batch: list[Job], outcomes: list[Outcome]) -> tuple[list[Job], list[Outcome]]:
        """Take back what a worker had no time for, and return what it finished.

        The rest goes to the front, so it is likely to reach the same worker and its results.
        """
        self.jobs.extendleft(reversed(batch[len(outcomes) :]))
        return batch[: len(outcomes)], outcomes


class _Given:
    """The workers of the user's executor."""

    def __init__(self, executor: Any, workers: int | None) -> None:
        self.client, self.workers = executor, workers
        is_dask = hasattr(executor, "get_executor")
        self.executor = executor.get_executor(pure=False) if is_dask else executor
        if not hasattr(self.executor, "submit"):
            raise InputError(
                "executor must be a Dask client or a concurrent.futures executor, "
                f"got {type(executor).__name__}"
            )

    def size(self) -> int:
        if self.workers is None and hasattr(self.client, "nthreads"):
            # A cluster grows and shrinks as its batch jobs start and end.
            return max(sum(self.client.nthreads().values()), 1)
        return self.workers or getattr(self.executor, "_max_workers", loky.cpu_count())

    def lanes(self) -> list[Executor]:
        return [self.executor] * self.size()

    def recover(self, lane: Executor) -> bool:
        """Dask replaces its own workers, and any other executor is broken for good."""
        return False


class _Background(Executor):
    """One thread that, unlike those of a pool, Python does not wait for after Ctrl-C."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        self.calls.put((future, function, arguments))
        return future

    def _serve(self) -> None:
        for future, function, arguments in iter(self.calls.get, None):
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)


class _Local:
    """A thread of this process, which starts at once, and further processes if the work lasts.

    Processes take a second to start, which is longer than many evaluations.
    """

    def __init__(self, count: int) -> None:
        self.count, self.began = count, time.monotonic()
        self.thread = _Background()
        self.pool: Any = None
        self.greetings: list[Future[None]] = []
        self.restarts = 0

    def size(self) -> int:
        return self.count

    def lanes(self) -> list[Executor]:
        if self.pool is None and time.monotonic() > self.began + _SECONDS_BEFORE_PROCESSES:
            self.pool = loky.get_reusable_executor(
                self.count - 1, timeout=60, initializer=_prepare_process, env=_ENVIRONMENT
            )
            self.greetings = [self.pool.submit(_greet) for _ in range(self.count - 1)]
        return [self.thread] + [self.pool for greeting in self.greetings if greeting.done()]

    def recover(self, lane: Executor) -> bool:
        """Have a pool that lost a process replaced, unless that keeps happening."""
        if lane is self.pool:
            self.pool, self.greetings, self.restarts = None, [], self.restarts + 1
        return self.restarts <= _MAX_RESTARTS


@contextlib.contextmanager
def _local_workers(count: int) -> Iterator[_Local]:
    crew = _Local(count)
    try:
        yield crew
    except BaseException:
        if crew.pool is not None:
            crew.pool.shutdown(wait=False, kill_workers=True)
        raise
    finally:
        crew.thread.calls.put(None)


def _prepare_process() -> None:
    # The parent handles Ctrl-C, and has already said that it is compiling.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("qreverb").setLevel(logging.ERROR)


def _greet() -> None:
    """Do nothing. A process that answers has finished importing."""


def _dispatch(queue: _Queue, seed: int, crew: _Given | _Local, report: Report) -> None:
    running: dict[Future[list[Outcome]], tuple[Executor, list[Job]]] = {}
    try:
        while queue or running:
            idle = crew.lanes()
            for lane, _ in running.values():
                with contextlib.suppress(ValueError):
                    idle.remove(lane)
            size = crew.size()
            while idle and queue:
                lane, batch = idle.pop(), queue.take(size)
                running[_submit(lane, batch, seed)] = lane, batch
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                lane, batch = running.pop(future)
                if not isinstance(error := future.exception(), BrokenExecutor):
                    report(*queue.settle(batch, future.result()))
                elif crew.recover(lane):
                    queue.settle(batch, [])
                else:
                    raise QreverbError(
                        "a worker process died, perhaps for lack of memory. "
                        "With a checkpoint, the same call resumes"
                    ) from error
    finally:
        for future in running:
            future.cancel()


def _submit(lane: Executor, batch: list[Job], seed: int) -> Future[list[Outcome]]:
    """A pool that broke while idle fails here, and one that broke at work fails the future."""
    try:
        return lane.submit(run_slice, batch, seed)
    except BrokenExecutor as error:
        failed: Future[list[Outcome]] = Future()
        failed.set_exception(error)
        return failed
