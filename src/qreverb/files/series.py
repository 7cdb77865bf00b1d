"""One column of a table as a series in time."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from qreverb.core import Array, InputError
from qreverb.files.calendars import Calendar
from qreverb.files.steps import data_columns, refuse_unnamed_times
from qreverb.files.table import Table
from qreverb.files.timeline import Timeline, chronological

_CODES = re.compile(r"-9[9.]*|9\.?9\.?9[9.]*|-?3276[78]|65535")
_HUGE = 1e9  # times the range of all other values
_MIN_DISTINCT = 10  # Among fewer values, as in a square wave, any may stand apart.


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

    Unless that ``is_even``, it shows only which end is the oldest.
    """
    key = table.find(time) if time else table.time_index
    others = data_columns(table, key)
    index = table.find(column) if column else others[0]
    key = None if key == index else key
    if is_even and key is None and len(table.numeric) > 1:
        rest = [each for each in table.numeric if not column or each != index]
        refuse_unnamed_times(table, rest, rest)
    if not column and len(others) > 1:
        names = ", ".join(table.names[each] for each in others[:20])
        raise InputError(f"{table.source} has several series. Choose a --column: {names}")
    values = table.column(index)
    if may_have_fills:
        _refuse_fills(table, index, values)

    if key is not None and is_even and len(table) > 2:
        timeline = Timeline.of(table, key, date_order)
        first, last = timeline.spell(timeline.times[[0, -1]])
        words = f"by {table.names[key]}, from {first} to {last}, {timeline.calendar.words}"
    else:
        rows = np.arange(len(table)) if key is None else chronological(table, key, sort=False)
        timeline = Timeline("step", pd.RangeIndex(len(rows)) + 1, rows, Calendar(1, ""))
        words = f"as consecutive steps, with the oldest at the {'end' if rows[0] else 'top'}"
    return Series(table.names[index], values[timeline.rows], timeline, words)


def _refuse_fills(table: Table, index: int, values: Array) -> None:
    """Name a value such as -99.99 that stands for a missing one, far from all the others."""
    distinct, first_rows, counts = np.unique(values, return_index=True, return_counts=True)
    for end, beside in ((0, 1), (-1, -2)) if len(distinct) > 2 else ():
        fill, rest = distinct[end], values[values != distinct[end]]
        gap = abs(fill - distinct[beside])
        if (
            (_CODES.fullmatch(f"{fill:.7g}") and gap > rest.std())
            # A zero that recurs is more often a day off.
            or (fill and counts[end] > 1 and len(distinct) > _MIN_DISTINCT and gap > np.ptp(rest))
            or gap > _HUGE * np.ptp(rest)
        ):
            raise InputError(
                f"{table.place(first_rows[end], index)}: {fill:.7g} seems to stand for a missing "
                f"value, here and in {counts[end] - 1} more rows. Fill these in or, if it was "
                "measured, give --keep-extremes"
            )
