"""Results as tables for the terminal, and as JSON."""

import math
import sys
from collections import Counter
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from qreverb.sweeps.plain import Plain, mean_and_error

_MAX_CLASSES = 20  # that fit side by side


def score_name(quantity: str) -> str:
    """Say what the error of a task is."""
    names = {"state": "Infidelity", "entanglement": "Squared error over squared truth"}
    return names.get(quantity, "Squared error over variance")


def records(result: Plain, score: str | None = None) -> list[dict[str, Any]]:
    """Return each point's labels and summary. What JSON cannot hold, NaN and infinity, is None."""
    axes, values = result.variables[score or result.headline]
    good, along = result.values("failure") == "", axes.index("realization")
    good = np.broadcast_to(
        good.reshape(good.shape + (1,) * (values.ndim - good.ndim)), values.shape
    )
    values, good = (np.moveaxis(each, along, -1) for each in (values, good))
    mean, error = mean_and_error(values, good)
    summary = {"mean": mean, "standard_error": error}
    summary |= {"succeeded": good.sum(axis=-1), "failed": (~good).sum(axis=-1)}
    labels = {axis: np.asarray(result.labels[axis]) for axis in axes if axis != "realization"}
    rows = (
        {axis: labels[axis].item(place) for axis, place in zip(labels, index, strict=True)}
        | {name: each[index].item() for name, each in summary.items()}
        for index in np.ndindex(mean.shape)
    )
    return [{name: _finite(value) for name, value in row.items()} for row in rows]


def print_table(
    result: Plain, title: str, across: str | None = None, score: str | None = None
) -> None:
    """Print mean ± standard error: a row a point, or ``across`` side by side if that fits."""
    score = score or result.headline
    down = [axis for axis in result.variables[score][0] if axis not in (across, "realization")]
    heads = result.labels[across] if across else [score]
    table = Table(*down, *map(str, heads), box=box.SIMPLE_HEAD)
    rows: dict[tuple[str, ...], list[str]] = {}
    for record in records(result, score):
        rows.setdefault(tuple(_label(record[name]) for name in down), []).append(_cell(record))
    for labels, cells in rows.items():
        table.add_row(*labels, *cells)
    console = _console()
    unbounded = console.options.update_width(sys.maxsize)
    if across and console.measure(table, options=unbounded).maximum > console.width:
        print_table(result, title, None, score)
        return
    console.print(title)
    console.print(table)
    reasons = Counter(str(reason) for reason in result.values("failure").ravel() if reason)
    for reason, count in reasons.most_common(3):
        console.print(f"{count} failed with {reason}")


def print_confusion(counts: Any) -> None:
    """Print how often each true class, a row, was given each label, a column."""
    names = list(map(str, counts["true"].values))
    table = Table("true \\ predicted", *names, box=box.SIMPLE_HEAD)
    for name, row in zip(names, counts.values, strict=True):
        table.add_row(name, *map(str, row))
    _console().print(table if len(names) <= _MAX_CLASSES else "--json has the confusion matrix")


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def _cell(record: dict[str, Any]) -> str:
    parts = [] if record["mean"] is None else [_digits(record["mean"], 3)]
    if record["standard_error"] is not None:
        parts.append(f"± {_digits(record['standard_error'], 2)}")
    if record["failed"]:
        parts.append(f"({record['failed']} of {record['failed'] + record['succeeded']} failed)")
    return " ".join(parts)


def _digits(value: float, count: int) -> str:
    """Show at least so many digits, and numbers up to a million in full."""
    return f"{value:.0f}" if 10 ** (count - 1) <= abs(value) < 1e6 else f"{value:#.{count}g}"


def _label(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str("inf" if value is None else value)


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
