"""A table as a record: its rows in the order of their steps, and its columns by name."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError
from qreverb.files import cells, timeline
from qreverb.files.entries import stacked
from qreverb.files.record import Record
from qreverb.files.table import Table

_MIN_ROWS = 12  # Fewer can run one way by chance.


def as_record(table: Table, known: Sequence[str] = (), time: str | bool = True) -> Record:
    """Return the picked columns, or else those that match the ``known`` names, or else all data.

    ``time`` names the column of steps or times, in a table that has it. If it is False, the rows
    are consecutive steps.
    """
    present = set(map(cells.folded, table.names))
    # Columns go by position only if the two tables have no name in common.
    if not table.picked and all(known) and present & set(map(cells.folded, known)):
        table = replace(table, picked=[table.find(name) for name in known])
    key, found = find_key(table, time), table.first_of("step")
    columns, is_named = data_columns(table, key), _is_named(table, time)
    if time and not is_named and found is None and len(table.numeric) > 1:
        unused = set(table.numeric).difference(columns) if key is None else set()
        refuse_unnamed_times(table, set() if table.picked else set(columns), unused)

    rows, counts = rows_in_order(table, key, time)
    values = table.numbers(columns)[rows]
    labels = [] if key is None else np.array(table.text(key), object)[rows].tolist()
    record = Record.of(table.source, values)
    if np.ptp(counts):
        ends = np.cumsum(counts)
        steps = [Record.of(table.source, each) for each in np.split(values, ends[:-1])]
        record = stacked(table.source, len(steps), lambda step: nullcontext(steps[step]))
        labels = [labels[end - 1] for end in ends]
    return record._replace(
        names=tuple(table.header[column] for column in columns),
        labels=labels,
        shots=int(counts.max()) if counts.max() > 1 else None,
        key=None if key is None else table.names[key],
    )


def find_key(table: Table, time: str | bool) -> int | None:
    """Return the position of the column of steps or times."""
    is_named = _is_named(table, time)
    return table.find(str(time)) if is_named else table.first_of("step", "date", "time", "dated")


def rows_in_order(
    table: Table, key: int | None, time: str | bool
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows in the order of the ``key``, and the counts of rows that steps have."""
    if key is None or len(table) < 2:
        return np.arange(len(table)), np.ones(1, int)
    if time and table.roles.get(key, "step") == "step" and table.is_whole(key):
        return _by_number(table, key)
    return timeline.chronological(table, key, sort=bool(time)), np.ones(1, int)


def data_columns(table: Table, key: int | None) -> list[int]:
    """Return the positions of the picked columns, or else of numbers that are no steps or times."""
    columns = [index for index in table.picked or table.numeric if index != key]
    return [index for index in columns if index not in table.roles] or columns or [*table.numeric]


def refuse_unnamed_times(table: Table, data: set[int], unused: set[int]) -> None:
    """Ask about a column that may be the time, though its header does not say so.

    Among the ``data`` it would be learned from. If it is ``unused``, the rows may run backwards.
    """
    for index in sorted(data | unused) if len(table) >= _MIN_ROWS else ():
        gaps = np.diff(table.values(index))
        runs_one_way = index in data and (gaps.min() > 0 or gaps.max() < 0)
        if runs_one_way or (index in unused and gaps.max() <= 0 and gaps.any()):
            name = table.names[index]
            raise InputError(
                f"{table.source}: {name!r} only rises or only falls. If it holds steps or times, "
                f"give --time {name!r}. If it was measured, give --no-time"
            )


def _is_named(table: Table, time: str | bool) -> bool:
    return isinstance(time, str) and cells.folded(time) in map(cells.folded, table.names)


def _by_number(table: Table, key: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows by step, and how many each step has."""
    numbers, name = table.column(key), table.names[key]
    steps, counts = np.unique(numbers, return_counts=True)
    otherwise = f"If {name} was measured, name the columns as in FILE:{name},x"
    if (gaps := np.diff(steps)).size and gaps[worst := gaps.argmax()] > gaps.min():
        raise InputError(
            f"{table.source}: {name} {steps[worst]:.15g} is followed by {steps[worst + 1]:.15g}, "
            f"so rows are missing. Split the record there. {otherwise}"
        )
    if np.median(counts) < 2 and (odd := counts > 1).any():
        raise InputError(
            f"{table.source}: {name} {steps[odd][0]:.15g} has {counts[odd][0]} rows, "
            f"where most have 1. {otherwise}"
        )
    return np.argsort(numbers, kind="stable"), counts
