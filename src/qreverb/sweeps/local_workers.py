"""This machine's workers: a thread of this process, and further processes if the work lasts.

A process takes seconds to start, which is longer than many sweeps, so the thread begins at once.
"""

import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from queue import SimpleQueue
from typing import Any, Self

from qreverb.sweeps.jobs import Job, Outcome, run_slice
from qreverb.sweeps.processes import new_process, spare

_SECONDS_BEFORE_PROCESSES = 0.2
# Each worker runs every probe, so they may add this share to the time of a sweep.
_PROBED_SHARE = 0.25
# Any one process may die before it joins. If more do, so will all.
_SPARE_STARTS = 2
_DIFFERS = (
    "your code gave another result in another process. It may read a variable that was set after "
    "its module's import, or draw unseeded numbers"
)


class LocalWorkers:
    """The workers of one list of ``jobs``.

    Another process imports the user's modules afresh, and so misses whatever the program has
    changed in them. It therefore joins only when it has repeated the ``probes`` as the thread
    computed them. If it does not, ``obstacle`` says why.
    """

    def __init__(self, count: int, jobs: list[Job], seed: int) -> None:
        self.count, self.seed, self.began = count, seed, time.monotonic()
        self.probes = _choose_probes(jobs, int(_PROBED_SHARE * len(jobs) / count))
        self.expected: dict[tuple[int, int], Outcome | None] = {
            job.address: None for job in self.probes
        }
        self.jobs = self.probes + [job for job in jobs if job.address not in self.expected]
        self.runs_user_code = any(job.point.user_code for job in jobs)
        self.probing: dict[Any, Future[list[Outcome]]] = {}
        self.joined: list[Any] = []
        self.obstacle, self.failed_starts = "", 0
        self.thread = _Thread()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        self.thread.calls.put(None)
        for process in (*self.probing, *self.joined):
            if failure or self.runs_user_code:
                process.shutdown(wait=False, kill_workers=True)
            else:
                spare.append(process)

    def size(self) -> int:
        return 1 + len(self.joined) if self.obstacle else self.count

    def ready(self) -> list[Executor]:
        """Start what processes are missing, and return the workers that can take jobs."""
        if time.monotonic() > self.began + _SECONDS_BEFORE_PROCESSES:
            for _ in range(self.size() - 1 - len(self.probing) - len(self.joined)):
                process = spare.pop() if spare and not self.runs_user_code else new_process()
                self.probing[process] = submit(process, self.probes, self.seed, True)
        if None not in self.expected.values():
            for process in [each for each, probed in self.probing.items() if probed.done()]:
                self._judge(process, self.probing.pop(process))
        return [self.thread, *self.joined]

    def takes_suspects(self, worker: Executor) -> bool:
        """A job that may have killed a process is kept from this one, while there is another."""
        return worker is not self.thread or self.size() == 1

    def observe(self, finished: list[tuple[Job, Outcome]]) -> None:
        """Keep the outcomes of the probes."""
        self.expected |= {
            job.address: each for job, each in finished if job.address in self.expected
        }

    def replaces(self, worker: Executor, error: BaseException) -> bool:
        """Have a process that died replaced."""
        if died := isinstance(error, BrokenExecutor) and worker in self.joined:
            self.joined.remove(worker)
        return died

    def _judge(self, process: Any, probed: Future[list[Outcome]]) -> None:
        if probed.exception():
            self.failed_starts += 1
            if self.failed_starts >= self.count + _SPARE_STARTS:
                self.obstacle = f"other processes failed with {probed.exception()!r}"
        elif difference := self._difference(probed.result()):
            self.obstacle = difference
        else:
            self.joined.append(process)
            return
        process.shutdown(wait=False, kill_workers=True)

    def _difference(self, outcomes: list[Outcome]) -> str:
        for expected, found in zip(self.expected.values(), outcomes, strict=True):
            if expected and not expected.agrees(found):
                return f"another process failed with {found.failure}" if found.failure else _DIFFERS
        return ""


def _choose_probes(jobs: list[Job], budget: int) -> list[Job]:
    """Return a job of each point that is built anew or, past the ``budget``, of a sample of them.

    The sample always has the first and the last point with each combination of the user's code.
    """
    firsts = {job.point.number: job for job in reversed(jobs) if job.point.builder}
    numbers = sorted(firsts)
    chosen = set(random.Random(0).sample(numbers, min(budget, len(numbers))))
    for order in (numbers, numbers[::-1]):
        chosen.update({firsts[number].point.user_code: number for number in order}.values())
    return [job for job in jobs if job.point.number in chosen and job is firsts[job.point.number]]


def submit(worker: Executor, *arguments: Any) -> Future[list[Outcome]]:
    """Start a slice. A pool that broke while idle fails the future, as one that breaks at work."""
    try:
        return worker.submit(run_slice, *arguments)
    except BrokenExecutor as error:
        failed: Future[list[Outcome]] = Future()
        failed.set_exception(error)
        return failed


class _Thread(Executor):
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
