"""Evaluating models over many random realizations, at one point or over a grid."""

from __future__ import annotations  # so that help() works before xarray is loaded

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from qreverb.core import DivergenceError, InputError, QreverbError, Reservoir, checks, seeds
from qreverb.core.progress import Progress
from qreverb.errors import SweepWarning
from qreverb.learning.model import Model
from qreverb.sweeps import job_warnings
from qreverb.sweeps.grid import Grid
from qreverb.sweeps.jobs import Job, Outcome
from qreverb.sweeps.journal import open_journal
from qreverb.sweeps.ledger import Ledger
from qreverb.sweeps.plain import Plain
from qreverb.sweeps.points import Point, survey
from qreverb.sweeps.results import Results
from qreverb.sweeps.workers import run_jobs
from qreverb.tasks.task import Task

if TYPE_CHECKING:
    import xarray as xr


def evaluate(model: Model | Reservoir, task: Task, **options: Any) -> xr.Dataset:
    """Score a model on a task over many realizations: a ``sweep`` of one point.

    Args:
        model: A model, or a reservoir, which gets the default readout. It is left unchanged.
        task: Any task.
        **options: Those of ``sweep``, such as ``realizations``, ``seed`` and ``checkpoint``.

    Returns:
        The "error" and the task's other scores along "realization", as from ``sweep``.

    >>> task = qr.tasks.Recall("trace", delay=2)
    >>> result = qr.evaluate(qr.presets.hybrid(task), task, realizations=5, seed=0, workers=1)
    >>> bool(result["error"].mean("realization") < 0.02)
    True
    """
    return sweep(lambda: (model, task), {}, **options)


def sweep(
    case: Callable[..., tuple[Model | Reservoir, Task]],
    grid: Mapping[str, Any],
    *,
    realizations: int = 100,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | str = True,
) -> xr.Dataset:
    """Score ``case(**point)``, a model and a task, at every point of a grid.

    Each realization redraws the task's data and replaces every seed in the model. The draws
    depend on ``seed`` and the realization alone, so all points are paired. A reservoir in place of
    a model gets the default readout.

    Args:
        case: Returns (model, task) for one value of each axis. It is called for each point in this
            process and, if what it returns holds your own code, again for each job, where it runs.
        grid: For each axis, a list of values or a dict of label: value.
        realizations: How many to run at each point.
        seed: If omitted, one is drawn and recorded, in the checkpoint too.
        workers: How many jobs run at once. By default all the cores, or all of the executor.
        executor: A Dask client or a ``concurrent.futures`` executor.
        checkpoint: A folder that keeps finished jobs. The same call then resumes.
        progress: Whether a sweep of over a few seconds shows the time left, or a title for that.

    Returns:
        The "error" and other scores of every realization, the reason for each "failure" (whose
        scores are infinite), each job's "warning" and library "versions", and the "description"
        of each point.

    >>> def case(taps):
    ...     return qr.DelayLine(taps, degree=1), qr.tasks.DelayedRecall(2, train=300, test=100)
    >>> result = qr.sweep(case, {"taps": [2, 3]}, realizations=4, seed=0, workers=1)
    >>> dict(result["error"].sizes)
    {'taps': 2, 'realization': 4}
    >>> result["error"].mean("realization").values.round()  # Two taps do not reach two steps back.
    array([1., 0.])
    """
    options: dict[str, Any] = {"workers": workers, "executor": executor, "checkpoint": checkpoint}
    options |= {"realizations": realizations, "seed": seed, "progress": progress}
    return announced(*run_sweep(case, grid, **options)).dataset()


def announced(result: Plain, obstacle: str) -> Plain:
    """Return the result of ``run_sweep``, once its mistake or its warnings are raised."""
    refuse_a_mistake(result.values("failure").ravel().tolist())
    if obstacle:
        checks.warn(f"the sweep could not use every core, since {obstacle}", SweepWarning)
    if "," in (versions := result.attrs.get("qreverb_version", "")):
        message = f"the checkpoint mixes jobs of qreverb {versions}. Their results may differ"
        checks.warn(message, SweepWarning)
    job_warnings.raise_again(result.values("warning").ravel())
    return result


def run_sweep(
    case: Callable[..., Any],
    grid: Mapping[str, Any],
    *,
    realizations: int,
    seed: int | None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | str = True,
) -> tuple[Plain, str]:
    """Do ``sweep``, but leave failures and warnings in the result. Also say why cores idled."""
    checks.instance("case", case, Callable, "a function that returns (model, task)")
    realizations = checks.integer("realizations", realizations, 1)
    workers = None if workers is None else checks.integer("workers", workers, 1)
    root = checks.integer("seed", seeds.resolve(seed), 0, 2**63 - 1)
    axes = Grid(grid, realizations)
    points, first_task = survey(case, axes)
    results = Results(axes, first_task)
    title = progress if isinstance(progress, str) else "Realizations"

    with (
        open_journal(checkpoint) as journal,
        Progress(title, axes.size * realizations, bool(progress)) as shown,
    ):
        root = journal.drawn_seed(root) if seed is None else root
        ledger = Ledger(journal, points, root, realizations)
        replayed: list[tuple[Job, Outcome]] = []
        run_jobs(ledger.replays(), root, workers, executor, replayed.extend)
        changed = ledger.resume({job.address: outcome for job, outcome in replayed})
        _tell_of_changes(changed, axes, journal.upgraded and any(p.user_code for p in points))
        results.admit(outcome for point in ledger.outcomes for outcome in point.values())

        def report(finished: list[tuple[Job, Outcome]]) -> None:
            ledger.record(finished)
            results.admit(outcome for _, outcome in finished)
            shown.reach(ledger.n_done)

        shown.reach(ledger.n_done)
        obstacle = run_jobs(ledger.missing(), root, workers, executor, report)

    outcomes = [point[index] for point in ledger.outcomes for index in range(realizations)]
    return results.assemble(outcomes, [point.description for point in points], root), obstacle


def _tell_of_changes(changed: list[Point], axes: Grid, from_format_1: bool) -> None:
    if changed:
        where = f" at {len(changed)} points, first {axes.labels_at(changed[0].number)}"
        reason = f"your code no longer gives the stored results{where if axes.labels else ''}"
    elif from_format_1:
        reason = "its format, 1, has nothing to check your own code against"
    else:
        return
    checks.warn(f"jobs of the checkpoint are computed again, since {reason}", SweepWarning)


def refuse_a_mistake(failures: list[str]) -> None:
    """If nothing ran at all, and not because it diverged, the call itself is wrong."""
    if all(failure and not failure.startswith(DivergenceError.__name__) for failure in failures):
        kind, _, reason = failures[0].partition(": ")
        if kind == InputError.__name__:
            raise InputError(reason)
        raise QreverbError(f"every realization failed, the first with {failures[0]}")
