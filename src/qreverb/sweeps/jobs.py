"""One job is one realization of one point of a grid. This is the part that runs on workers."""

import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy

import qreverb
from qreverb.core import QreverbError, Reservoir, checks, seeds
from qreverb.core.cache import NO_CACHE, Cache
from qreverb.core.description import reseed
from qreverb.core.progress import Progress
from qreverb.core.threads import one_thread
from qreverb.learning.model import Model
from qreverb.sweeps import job_warnings
from qreverb.sweeps.builder import Builder, check_case
from qreverb.sweeps.cache import SweepCache
from qreverb.sweeps.points import Point
from qreverb.tasks.task import Task, Trial

SLICE_SECONDS = 0.5
"""A worker reports back after the first job that ends this late, so that little can be lost."""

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

    def agrees(self, other: Outcome) -> bool:
        """Tell whether two runs of a job came out the same."""
        if (self.failure, self.scores.keys()) != (other.failure, other.scores.keys()):
            return False
        mine, theirs = (
            np.hstack([each.fingerprint, *(np.ravel(each.scores[name]) for name in self.scores)])
            for each in (self, other)
        )
        return mine.shape == theirs.shape and np.allclose(mine, theirs, _SAME, 0, equal_nan=True)


def trial(model: Model | Reservoir, task: Task, *, seed: int, realization: int = 0) -> Trial:
    """Run one realization exactly as ``evaluate`` does, and return its model and series too.

    Args:
        model: A model, or a reservoir, which gets the default readout. It is left unchanged.
        task: Any task.
        seed: That of the sweep, which its result keeps in ``attrs["seed"]``.
        realization: Which one to run, counted from 0.

    Returns:
        The fitted ``model``, the ``data``, the ``estimate`` of the test targets and the ``scores``.

    >>> network, task = qr.EchoStateNetwork(n_units=20), qr.tasks.Narma(2, train=300, test=100)
    >>> errors = qr.evaluate(network, task, realizations=3, seed=0, workers=1)["error"].values
    >>> worst = qr.trial(network, task, seed=0, realization=errors.argmax())
    >>> worst.estimate.shape, bool(np.isclose(worst.scores["error"], errors.max()))
    ((100,), True)
    """
    address = checks.integer("seed", seed), checks.integer("realization", realization)
    return _trial(*check_case(model, task), *address, NO_CACHE)


def _trial(model: Model, task: Task, seed: int, realization: int, cache: Cache) -> Trial:
    drawn = reseed(model, seed, realization).using(cache)
    return task.trial(drawn, seeds.for_task(seed, realization))


def builder_of(jobs: Sequence[Job]) -> Builder | None:
    """Return their sweep's builder, if any of these jobs needs it."""
    return next((job.point.builder for job in jobs if job.point.builder), None)


def run_slice(jobs: Sequence[Job], seed: int, to_the_end: bool = False) -> list[Outcome]:
    """Run jobs in order, until they are done or, unless ``to_the_end``, the time is over."""
    builder = builder_of(jobs)
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (qreverb, np, scipy, numba))
    outcomes = []
    lock, quiet = builder.lock() if builder else nullcontext(), Progress("", 0, shown=False)
    with lock, quiet, one_thread(), job_warnings.redirected:
        deadline = time.monotonic() + SLICE_SECONDS
        for job in jobs:
            with job_warnings.collected() as raised:
                outcome = _run(job, seed, raised)._replace(versions=versions)
            outcomes.append(outcome._replace(warnings=job_warnings.joined(raised)))
            if time.monotonic() > deadline and not to_the_end:
                break
    if len(outcomes) == len(jobs):
        _kept.release()
    return outcomes


def _run(job: Job, seed: int, raised: list[str]) -> Outcome:
    try:
        cache = _kept.cache_for(seed, job.realization)
        cache.warnings = raised
        found = _trial(*job.point.case(), seed, job.realization, cache)
        return _scored(found, with_fingerprint=bool(job.point.user_code))
    except Exception as error:
        # Our own errors would recur. Others, such as a lack of memory, may not.
        reason = f"{type(error).__name__}: {error}"
        return Outcome({}, reason, final=isinstance(error, QreverbError))


def _scored(found: Trial, with_fingerprint: bool) -> Outcome:
    if not np.isfinite(found.scores.get("error", 0)).all():
        return Outcome({}, "the score 'error' is not finite")
    scores = {name: np.asarray(value, float).tolist() for name, value in found.scores.items()}
    return Outcome(scores, fingerprint=_fingerprint(found.estimate) if with_fingerprint else 0.0)


def _fingerprint(estimate: Any) -> float:
    """Weigh each step differently, so that a change of their order shows too."""
    if not (isinstance(estimate, np.ndarray) and estimate.dtype.kind in "biuf"):
        return 0.0
    sizes = np.abs(estimate, dtype=float).ravel()
    return float(np.sum(sizes * np.linspace(1, 2, len(sizes)), where=np.isfinite(sizes)))


class _Kept(threading.local):
    """A worker's cache. It outlives a slice, since the rest of it may come back."""

    address: tuple[int, int] | None = None

    def cache_for(self, *address: int) -> SweepCache:
        if address != self.address:
            self.address, self.cache = (address[0], address[1]), SweepCache()
        return self.cache

    def release(self) -> None:
        vars(self).clear()


_kept = _Kept()
