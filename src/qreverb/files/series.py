"""One column of a table as a series in time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qreverb.core import Array, InputError
from qreverb.files.calendars import Calendar
from qreverb.files.fills import refuse_fills
from qreverb.files.steps import data_columns, refuse_unnamed_times
from qreverb.files.table import Table
from qreverb.files.timeline import Timeline, chronological


class Series(NamedTuple):
    """Values, oldest first, and in ``words`` how they were read."""

    name: str
    values: Array
    timeline: Timeline
    words: str


def as_series(
    table: Table,
    column: str | None,
    time: str | None,
    *,
    is_even: bool,
    date_order: str | None,
    may_have_fills: bool,
) -> Series:
    """Return a column, by default the only one of data, in the order of the column of times.

    If the times need not be even, they show only which end is the oldest.
    """
    key = table.find(time) if time else table.time_index
    others = data_columns(table, key)
    index = table.find(column) if column else others[0]
    if key == index and time:
        raise InputError(f"--time names {table.names[index]!r}, which is the series itself")
    key = None if key == index else key
    if is_even and key is None and len(table.numeric) > 1:
        rest = {each for each in table.numeric if not column or each != index}
        refuse_unnamed_times(table, rest, rest)
    if not column and len(others) > 1:
        names = ", ".join(table.names[each] for each in others[:20])
        raise InputError(f"{table.source} has several series. Choose a --column: {names}")
    values = table.column(index)
    if may_have_fills:
        refuse_fills(values, lambda row: table.place(row, index))

    if key is not None and is_even and len(table) > 2:
        timeline = Timeline.of(table, key, date_order)
        first, last = timeline.spell(timeline.times[[0, -1]])
        words = f"by {table.names[key]}, from {first} to {last}, {timeline.calendar.words}"
    else:
        rows = np.arange(len(table)) if key is None else chronological(table, key, sort=False)
        timeline = Timeline("step", pd.RangeIndex(len(rows)) + 1, rows, Calendar(1, ""))
        words = f"as consecutive steps, with the oldest at the {'end' if rows[0] else 'top'}"
    return Series(table.names[index], values[timeline.rows], timeline, words)
