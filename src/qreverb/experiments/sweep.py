"""Evaluating models over many random realizations, at one point or over a grid."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import xarray as xr
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from qreverb import checks, seeds
from qreverb.errors import DivergenceError, InputError, QreverbError
from qreverb.experiments.grid import Grid
from qreverb.experiments.identity import identify
from qreverb.experiments.jobs import Case, Job, Outcome, check_case
from qreverb.experiments.journal import open_journal
from qreverb.experiments.results import assemble
from qreverb.experiments.workers import run_jobs
from qreverb.models.model import Model
from qreverb.tasks.task import Task


def evaluate(model: Model, task: Task, **options: Any) -> xr.Dataset:
    """Score a model on a task over many realizations: a ``sweep`` of one point, with its options.

    >>> import qreverb as qr
    >>> task = qr.tasks.Recall("trace", delay=2)
    >>> result = evaluate(qr.presets.hybrid(task), task, realizations=5, seed=0, workers=1)
    >>> bool(result["error"].mean("realization") < 0.02)
    True
    """
    return sweep(lambda: (model, task), {}, **options)


def sweep(
    case: Callable[..., tuple[Model, Task]],
    grid: Mapping[str, Any],
    *,
    realizations: int = 100,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | str = False,
) -> xr.Dataset:
    """Score ``case(**point)``, a model and a task, at every point of a grid.

    Each realization redraws the task's data and replaces every seed in the model. The draws
    depend on ``seed`` and the realization alone, so all points are paired.

    Args:
        case: Returns (model, task) for one value of each axis. It runs in this process.
        grid: For each axis, a list of values or a dict of label: value.
        realizations: How many to run at each point.
        seed: If omitted, one is drawn and recorded, in the checkpoint too.
        workers: How many jobs run at once. By default all the cores, or all of the executor.
        executor: A Dask client or a ``concurrent.futures`` executor.
        checkpoint: A folder that keeps finished jobs. The same call then resumes.
        progress: True or a title, to show a progress bar on a terminal.

    Returns:
        The "error" and other scores of every realization, the reason for each "failure" (whose
        scores are infinite), and the "description" of each point.
    """
    checks.instance("case", case, Callable, "a function that returns (model, task)")
    realizations = checks.integer("realizations", realizations, 1)
    workers = None if workers is None else checks.integer("workers", workers, 1)
    root = checks.integer("seed", seeds.resolve(seed), 0, 2**63 - 1)
    axes = Grid(grid, realizations)
    described = [_build(case, point) for point in axes.points()]
    cases = [each for each, _ in described]
    columns = _common_columns(cases, axes)

    with open_journal(checkpoint) as journal:
        root = journal.drawn_seed(root) if seed is None else root
        journal.describe({each.key: text for each, text in described})
        done = journal.finished(root)
        # In the order of their descriptions, cases that begin alike are neighbors.
        distinct = {each.key: each for each, _ in sorted(described, key=lambda pair: pair[1])}
        jobs = [
            Job(each, index)
            for index in range(realizations)
            for each in distinct.values()
            if (each.key, index) not in done
        ]
        with _progress_bar(progress, len(distinct) * realizations, len(jobs)) as advance:

            def report(batch: list[Job], outcomes: list[Outcome]) -> None:
                journal.record(root, batch, outcomes)
                done.update(
                    zip(((job.case.key, job.realization) for job in batch), outcomes, strict=True)
                )
                advance(len(batch))

            run_jobs(jobs, root, workers, executor, report)

    outcomes = [[done[each.key, index] for index in range(realizations)] for each in cases]
    _refuse_a_mistake(outcomes)
    return assemble(axes, columns, outcomes, [text for _, text in described], root)


def _build(case: Callable[..., Any], point: dict[str, Any]) -> tuple[Case, str]:
    built = case(**point)
    if not isinstance(built, tuple | list) or len(built) != 2:
        raise InputError(f"case must return (model, task), got {type(built).__name__}")
    model, task = built
    check_case(model, task)
    text, key = identify(model, task)
    # A copy, since the next call may change the same model, and workers need none of its training.
    return Case(model.replace(), task, key), text


def _common_columns(cases: list[Case], axes: Grid) -> dict[str, list[Any]]:
    columns = cases[0].task.columns
    if any(each.task.columns != columns for each in cases):
        raise InputError(
            f"every task of a sweep must score the same columns as the first: {columns}"
        )
    if clash := set(columns) & set(axes.labels):
        raise InputError(f"{clash.pop()!r} names both a grid axis and the task's own columns")
    return columns


def _refuse_a_mistake(outcomes: list[list[Outcome]]) -> None:
    """If nothing ran at all, and not because it diverged, the call itself is wrong."""
    failures = [outcome.failure for point in outcomes for outcome in point]
    if all(failure and not failure.startswith(DivergenceError.__name__) for failure in failures):
        kind, _, reason = failures[0].partition(": ")
        if kind == InputError.__name__:
            raise InputError(reason)
        raise QreverbError(f"every realization failed, the first with {failures[0]}")


@contextlib.contextmanager
def _progress_bar(title: bool | str, total: int, left: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    hidden = not (title and (console.is_terminal or console.is_jupyter))
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        name = escape(title) if isinstance(title, str) else "realizations"
        row = bar.add_task(name, total=total, completed=total - left)
        yield lambda count: bar.advance(row, count)
