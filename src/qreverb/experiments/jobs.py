"""One job is one realization of one point of a grid. This is the part that runs on workers."""

import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qreverb import checks, seeds
from qreverb.description import reseed
from qreverb.errors import InputError, QreverbError
from qreverb.machine import one_thread
from qreverb.models.model import Model
from qreverb.sharing import Memo, sharing
from qreverb.tasks.task import Task, Trial

SLICE_SECONDS = 0.5
"""A worker reports back after the first job that ends this late, so that little can be lost."""


class Case(NamedTuple):
    """A point of the grid, and the hash of its description."""

    model: Model
    task: Task
    key: str


class Job(NamedTuple):
    """A case, and the realization of it to draw."""

    case: Case
    realization: int


class Outcome(NamedTuple):
    """A job's scores or, if it failed, the reason, and whether running it again could help."""

    scores: dict[str, Any]
    failure: str = ""
    final: bool = True


def trial(model: Model, task: Task, *, seed: int, realization: int = 0) -> Trial:
    """Run one realization exactly as ``evaluate`` does, and return its model and series too."""
    check_case(model, task)
    address = checks.integer("seed", seed), checks.integer("realization", realization)
    return task.trial(reseed(model, *address), seeds.derive(*address, "task"))


def check_case(model: Any, task: Any) -> None:
    """Refuse a pair that is not a model and a task."""
    if not isinstance(model, Model) or not isinstance(task, Task):
        raise InputError(
            "expected a model and a task, such as presets.hybrid(task) and tasks.Recall(...), "
            f"got {type(model).__name__} and {type(task).__name__}"
        )


def run_slice(jobs: Sequence[Job], seed: int) -> list[Outcome]:
    """Run jobs in order, until they are done or the slice of time is over."""
    outcomes = []
    with one_thread():
        deadline = time.monotonic() + SLICE_SECONDS
        for job in jobs:
            with sharing(_kept.memo_for(seed, job.realization)):
                outcomes.append(_run(job, seed))
            if time.monotonic() > deadline:
                break
    if len(outcomes) == len(jobs):
        _kept.release()
    return outcomes


def _run(job: Job, seed: int) -> Outcome:
    try:
        scores = trial(job.case.model, job.case.task, seed=seed, realization=job.realization).scores
        for name, value in scores.items():
            if not np.isfinite(value).all():
                return Outcome({}, f"the score {name!r} is not finite")
        return Outcome({name: np.asarray(value, float).tolist() for name, value in scores.items()})
    except Exception as error:
        # Our own errors would recur. Others, such as a lack of memory, may not.
        return Outcome({}, f"{type(error).__name__}: {error}", isinstance(error, QreverbError))


class _Kept(threading.local):
    """A worker's shared results. They outlive a slice, since the rest of it may come back."""

    address: tuple[int, int] | None = None

    def memo_for(self, *address: int) -> Memo:
        if address != self.address:
            self.address, self.memo = (address[0], address[1]), Memo()
        return self.memo

    def release(self) -> None:
        vars(self).clear()


_kept = _Kept()
