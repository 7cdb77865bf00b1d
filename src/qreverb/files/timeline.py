"""The times of a table's rows: their order, whether any is missing, and those that follow."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qreverb.core import InputError
from qreverb.files import cells, dates
from qreverb.files.calendars import Calendar, find_calendar
from qreverb.files.table import Table

type Rows = NDArray[np.intp]


class Timeline(NamedTuple):
    """Times that follow a calendar, and the rows that have them, oldest first."""

    name: str
    times: pd.Index
    rows: Rows
    calendar: Calendar

    @classmethod
    def of(cls, table: Table, index: int, date_order: str | None = None) -> Timeline:
        """Read a column in the one way, such as day or month first, that follows a calendar."""
        texts, readings = dates.readings(table, index, date_order)
        name = table.names[index]
        found = list(filter(None, (cls._arranged(name, times) for times in readings)))
        if len({each.following(1)[0] for each in found if each.times.dtype.kind == "M"}) > 1:
            one, other = (each.spell(each.times[-1:])[0] for each in found[:2])
            problem = f"may end on {one} or on {other}. Give --date-order dmy, mdy or ymd"
        elif not found and "" in texts:
            line = table.line(texts.index(""))
            problem = f"have a blank on {line}. Fill it in or, for a total, remove the row"
        elif not found:
            problem = (
                _unevenness(table, texts, readings) if readings else _misspelling(table, texts)
            )
            problem += ". Correct them or, if the rows are consecutive steps, add --no-time"
        elif dates.is_quarter(texts[0]):
            return found[0]._replace(calendar=found[0].calendar._replace(spelling="%YQ%q"))
        else:
            return found[0]
        raise InputError(f"{table.source}: the times in column {name!r} {problem}")

    @classmethod
    def _arranged(cls, name: str, times: pd.Index) -> Timeline | None:
        """The file's own order comes first, since an hour repeats when the clocks go back."""
        is_part = times.dtype.kind == "M" and name.casefold() in dates.PARTS
        for rows in (_in_file_order([times]), np.argsort(times, kind="stable")):
            if calendar := find_calendar(times[rows]):
                return cls("date" if is_part else name, times[rows], rows, calendar)
        return None

    def following(self, count: int) -> pd.Index:
        """Return the next times."""
        times = pd.Index([self.times[-1] + k * self.calendar.step for k in range(1, count + 1)])
        if self.times.dtype.kind == "f":
            return times.map(lambda time: float(f"{time:.13g}"))
        return times if self.times.dtype.kind == "M" else times.round().astype(int)

    def spell(self, times: pd.Index) -> list[str]:
        """Return times as text. Those of a table with no dates get none."""
        if self.calendar.spelling:
            return list(times.to_period("D").strftime(self.calendar.spelling))
        # Beside the last rows, a midnight among hours keeps its clock.
        texts = self.times[-2:].append(times).astype(str)[2:]
        is_clock = times.dtype.kind == "M" and self.times[0].normalize() == dates.NO_DAY
        return [text.partition(" ")[2] for text in texts] if is_clock else list(texts)


def chronological(table: Table, index: int, sort: bool) -> Rows:
    """Return the rows oldest first. Their times need not be even, and may start again.

    Times that run neither way stay in the file's order, unless they are to be ``sort``ed.
    """
    texts, readings = dates.readings(table, index)
    if not readings:  # In any spelling and language, the years show which end is the oldest.
        years = pd.Index(texts).str.extract(cells.YEAR, expand=False).astype(float)
        return _in_file_order([years])
    rows = _in_file_order(readings)
    is_sorted = any(times[rows].is_monotonic_increasing for times in readings)
    is_shuffled = not is_sorted and readings[0].is_unique
    return Timeline.of(table, index).rows if sort and is_shuffled else rows


def _in_file_order(readings: list[pd.Index]) -> Rows:
    """Return the rows as they are or, if the newest comes first, in reverse."""
    is_backwards = max(_rises(t[::-1]) for t in readings) > max(map(_rises, readings))
    return np.arange(len(readings[0]))[:: -1 if is_backwards else 1]


def _rises(times: pd.Index) -> int:
    return int((times[1:] > times[:-1]).sum())


def _unevenness(table: Table, texts: list[str], readings: list[pd.Index]) -> str:
    """Name a repeat or else the oddest gap, in the reading that is most nearly in order."""
    times = max(readings, key=lambda each: max(_rises(each), _rises(each[::-1])))
    gaps = np.diff(times[rows := np.argsort(times, kind="stable")])
    worst = gaps.argmin() if times.has_duplicates else abs(gaps - np.median(gaps)).argmax()
    before, after = (f"{texts[row]} ({table.line(row)})" for row in rows[worst : worst + 2])
    hint = ", as if the table held several series" * times.has_duplicates
    return f"are not evenly spaced: {before} is followed by {after}{hint}"


def _misspelling(table: Table, texts: list[str]) -> str:
    shapes = [re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text)) for text in texts]
    if (row := next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)) is None:
        return f"are spelled like {texts[0]!r}, which is not known or gives dates that do not exist"
    return f"are not all numbers, or all dates of one spelling: {texts[row]!r} ({table.line(row)})"
