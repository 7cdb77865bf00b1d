"""Handing jobs to workers, and collecting what they finish."""

import contextlib
import math
import pickle
from collections import deque
from collections.abc import Callable
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from typing import Any

import loky

from qreverb.core import InputError, QreverbError
from qreverb.core.threads import one_thread
from qreverb.sweeps import job_warnings
from qreverb.sweeps.jobs import Job, Outcome, builder_of, run_slice
from qreverb.sweeps.local_workers import LocalWorkers, submit

type Report = Callable[[list[tuple[Job, Outcome]]], None]

_MAX_BATCH = 512
_RESUME = "With a checkpoint, the same call resumes"
_DIED = Outcome({}, "the job killed its worker, perhaps for lack of memory", final=False)


def run_jobs(jobs: list[Job], seed: int, workers: int | None, executor: Any, report: Report) -> str:
    """Run all jobs, and ``report`` each batch in this thread as it ends.

    Neighbors in ``jobs`` tend to reach one worker, which does what they have in common once.
    Returns the reason, if this machine's other cores could not be used.
    """
    count = min(workers or loky.cpu_count(), len(jobs))
    obstacle = _unsendable(jobs) if executor is None and count > 1 else ""
    with one_thread(), job_warnings.redirected:
        if executor is not None:
            _dispatch(_Queue(jobs), seed, _GivenWorkers(executor, workers), report)
        elif count > 1 and not obstacle:
            with LocalWorkers(count, jobs, seed) as local:
                _dispatch(_Queue(local.jobs), seed, local, report)
            obstacle = local.obstacle
        else:
            queue = _Queue(jobs)
            while batch := queue.take(1):
                report(queue.settle(batch, run_slice(batch, seed)))
    return obstacle


def _unsendable(jobs: list[Job]) -> str:
    """Pickle ``case`` before a thread's jobs can change it, or say why it cannot be."""
    try:
        pickle.dumps(builder_of(jobs))
    except InputError as error:
        return str(error)
    return ""


class _Queue:
    """The jobs that no worker has at present.

    When a worker dies, the jobs of its batch become ``suspects``, and are handed out one at a time.
    """

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = deque(jobs)
        self.suspects: deque[Job] = deque()
        self.suspected: set[tuple[int, int]] = set()

    def take(self, n_workers: int, takes_suspects: bool = True) -> list[Job]:
        """Take at most one worker's share, in whole realizations where that is possible."""
        if self.suspects and takes_suspects:
            return [self.suspects.popleft()]
        share = math.ceil(len(self.jobs) / n_workers)
        batch: list[Job] = []
        while len(batch) < min(share, _MAX_BATCH):
            if 2 * len(batch) >= share and self.jobs[0].realization != batch[-1].realization:
                break
            batch.append(self.jobs.popleft())
        return batch

    def settle(self, batch: list[Job], outcomes: list[Outcome]) -> list[tuple[Job, Outcome]]:
        """Take back what a worker had no time for, and return what it finished.

        The rest goes to the front, so it is likely to reach the same worker and its results.
        """
        self.jobs.extendleft(reversed(batch[len(outcomes) :]))
        return list(zip(batch, outcomes, strict=False))

    def lose(self, batch: list[Job]) -> list[tuple[Job, Outcome]]:
        """Take back the batch of a worker that died, or fail the suspect that it ran alone."""
        if batch[0].address in self.suspected:
            return [(batch[0], _DIED)]
        self.suspects += batch
        self.suspected.update(job.address for job in batch)
        return []


class _GivenWorkers:
    """The workers of the user's executor."""

    def __init__(self, executor: Any, count: int | None) -> None:
        self.client, self.count = executor, count
        is_dask = hasattr(executor, "get_executor")
        self.executor = executor.get_executor(pure=False) if is_dask else executor
        if not hasattr(self.executor, "submit"):
            raise InputError(
                "executor must be a Dask client or a concurrent.futures executor, "
                f"got {type(executor).__name__}"
            )

    def size(self) -> int:
        if self.count is None and hasattr(self.client, "nthreads"):
            # A cluster grows and shrinks as its batch jobs start and end.
            return max(sum(self.client.nthreads().values()), 1)
        return self.count or getattr(self.executor, "_max_workers", loky.cpu_count())

    def ready(self) -> list[Executor]:
        return [self.executor] * self.size()

    def takes_suspects(self, worker: Executor) -> bool:
        return True

    def observe(self, finished: list[tuple[Job, Outcome]]) -> None:
        pass

    def replaces(self, worker: Executor, error: BaseException) -> bool:
        """Dask replaces its own workers, and any other executor is broken for good."""
        return type(error).__name__ == "KilledWorker"


def _dispatch(
    queue: _Queue, seed: int, workers: _GivenWorkers | LocalWorkers, report: Report
) -> None:
    running: dict[Future[list[Outcome]], tuple[Executor, list[Job]]] = {}
    try:
        while queue.jobs or queue.suspects or running:
            idle, size = workers.ready(), workers.size()
            for worker, _ in running.values():
                with contextlib.suppress(ValueError):
                    idle.remove(worker)
            for worker in reversed(idle):
                if batch := queue.take(size, workers.takes_suspects(worker)):
                    running[submit(worker, batch, seed)] = worker, batch
            # A future that never ends stands in while the only workers left are still starting.
            wait(running or [Future()], timeout=0.1, return_when=FIRST_COMPLETED)
            for future in [each for each in running if each.done()]:
                worker, batch = running.pop(future)
                error = CancelledError() if future.cancelled() else future.exception()
                if error is None:
                    finished = queue.settle(batch, future.result())
                elif workers.replaces(worker, error):
                    finished = queue.lose(batch)
                else:
                    raise _explained(error)
                workers.observe(finished)
                report(finished)
    finally:
        for future in running:
            future.cancel()


def _explained(error: BaseException) -> BaseException:
    if isinstance(error, BrokenExecutor):
        return QreverbError(f"a worker process died, perhaps for lack of memory. {_RESUME}")
    if isinstance(error, CancelledError):
        return QreverbError(f"the executor was restarted or closed during the sweep. {_RESUME}")
    return error
