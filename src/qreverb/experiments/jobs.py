"""One job is one realization of one point of a grid. This is the part that runs on workers."""

import contextlib
import math
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy

import qreverb
from qreverb import checks, seeds
from qreverb.description import reseed
from qreverb.errors import QreverbError
from qreverb.experiments import job_warnings
from qreverb.experiments.points import Builder, Case, Point, check_case
from qreverb.machine import one_thread
from qreverb.models.model import Model
from qreverb.sharing import Memo, sharing
from qreverb.tasks.task import Task, Trial

SLICE_SECONDS = 0.5
"""A worker reports back after the first job that ends this late, so that little can be lost."""

# A slow build is done once a slice, which then lasts at least this many times as long.
_BUILDS_A_SLICE = 10
# Two runs that are this close differ by rounding, as a readout amplifies it.
_SAME = 1e-8


class Job(NamedTuple):
    """A point, and the realization of it to draw."""

    point: Point
    realization: int

    @property
    def address(self) -> tuple[int, int]:
        """What tells it from the other jobs of its sweep."""
        return self.point.number, self.realization


class Outcome(NamedTuple):
    """What a job leaves.

    Attributes:
        scores: By name. Empty if it failed.
        failure: The reason, if it failed.
        warnings: Those that it raised, one a line.
        versions: Of the libraries that computed it.
        fingerprint: For the user's code, a number that all the estimates enter. Scores such as
            an accuracy are too coarse to tell two programs apart.
        final: False for a failure that may not recur.
    """

    scores: dict[str, Any]
    failure: str = ""
    warnings: str = ""
    versions: str = ""
    fingerprint: float = 0.0
    final: bool = True

    def agrees(self, other: "Outcome") -> bool:
        """Tell whether two runs of a job came out the same."""
        if (self.failure, self.scores.keys()) != (other.failure, other.scores.keys()):
            return False
        mine, theirs = (
            np.hstack([each.fingerprint, *(np.ravel(each.scores[name]) for name in self.scores)])
            for each in (self, other)
        )
        return mine.shape == theirs.shape and np.allclose(mine, theirs, rtol=_SAME, atol=0)


def trial(model: Model, task: Task, *, seed: int, realization: int = 0) -> Trial:
    """Run one realization exactly as ``evaluate`` does, and return its model and series too."""
    check_case(model, task)
    address = checks.integer("seed", seed), checks.integer("realization", realization)
    return task.trial(reseed(model, *address), seeds.derive(*address, "task"))


def run_slice(jobs: Sequence[Job], seed: int, to_the_end: bool = False) -> list[Outcome]:
    """Run jobs in order, until they are done or, unless ``to_the_end``, the time is over."""
    builder = next((job.point.source for job in jobs if job.point.user_code), None)
    turn = builder.turn() if isinstance(builder, Builder) else contextlib.nullcontext()
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (qreverb, np, scipy, numba))
    outcomes = []
    with turn, one_thread(), job_warnings.redirected:
        work = _Slice(seed, math.inf if to_the_end else SLICE_SECONDS)
        for job in jobs:
            outcomes.append(work.run(job)._replace(versions=versions))
            if time.monotonic() > work.deadline:
                break
    if len(outcomes) == len(jobs):
        _kept.release()
    return outcomes


class _Slice:
    """Successive jobs on one worker."""

    def __init__(self, seed: int, seconds: float) -> None:
        self.seed, self.deadline = seed, time.monotonic() + seconds
        self.built: tuple[Point, Case, list[str]] | None = None

    def run(self, job: Job) -> Outcome:
        with job_warnings.collected() as raised:
            try:
                case = self._case(job.point, raised)
                memo = _kept.memo_for(self.seed, job.realization)
                with sharing(memo, raised, guarded=bool(job.point.user_code)):
                    found = trial(*case, seed=self.seed, realization=job.realization)
                outcome = _scored(found, bool(job.point.user_code))
            except Exception as error:
                # Our own errors would recur. Others, such as a lack of memory, may not.
                reason = f"{type(error).__name__}: {error}"
                outcome = Outcome({}, reason, final=isinstance(error, QreverbError))
        return outcome._replace(warnings=job_warnings.joined(raised))

    def _case(self, point: Point, raised: list[str]) -> Case:
        if self.built and self.built[0] is point:
            raised += self.built[2]
            return self.built[1]
        self.built, began = None, time.monotonic()
        case = point.case()
        if point.builds_slowly:
            self.built = point, case, raised.copy()
            self.deadline = max(self.deadline, began + _BUILDS_A_SLICE * (time.monotonic() - began))
        return case


def _scored(found: Trial, with_fingerprint: bool) -> Outcome:
    for name, value in found.scores.items():
        if not np.isfinite(value).all():
            return Outcome({}, f"the score {name!r} is not finite")
    scores = {name: np.asarray(value, float).tolist() for name, value in found.scores.items()}
    return Outcome(scores, fingerprint=_fingerprint(found.estimate) if with_fingerprint else 0.0)


def _fingerprint(estimate: Any) -> float:
    """Weigh each step differently, so that a change of their order shows too."""
    if not (isinstance(estimate, np.ndarray) and estimate.dtype.kind in "biuf"):
        return 0.0
    sizes = np.abs(estimate, dtype=float).ravel()
    return float(np.sum(sizes * np.linspace(1, 2, len(sizes)), where=np.isfinite(sizes)))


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
