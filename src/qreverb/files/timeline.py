"""The times of a table's rows: their order, whether any is missing, and those that follow."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from qreverb.errors import InputError
from qreverb.files import cells
from qreverb.files.tables import Table

_JITTER = 0.25  # of a step: decimal years and loggers' clocks are not exactly even
_QUARTER = re.compile(r"^(?:(\d{4})\W?Q([1-4])|Q([1-4])\W?(\d{4}))$", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d(:[\d.]+)?")
_ZONE = re.compile(r"(?:(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})) ?(Z|[-+]\d\d:?\d\d)$")
_CALENDAR = ("year", "month", "day")


class Timeline(NamedTuple):
    """Evenly spaced times, and the rows that have them, oldest first."""

    name: str
    times: pd.Index
    step: Any
    rows: NDArray[np.intp]

    @classmethod
    def counting(cls, n_rows: int) -> "Timeline":
        """Return the timeline of rows that are consecutive steps, from 1."""
        return cls("step", pd.RangeIndex(1, n_rows + 1), 1, np.arange(n_rows))

    @classmethod
    def of(cls, table: Table, name: str | None = None) -> "Timeline":
        """Read the column ``name``, by default ``table.time``.

        Of the ways to read its dates, such as day or month first, the one counts that spaces them
        evenly.
        """
        name = table.names[table.find(name)] if name else table.time
        if name is None or len(table) < 3:
            return cls.counting(len(table))
        readings = list(_readings(table, name))
        for times in readings:
            rows = np.argsort(times, kind="stable")
            if (step := _step(times[rows])) is not None:
                return cls(
                    "date" if name.lower() in _CALENDAR and _is_dates(times) else name,
                    times[rows],
                    step,
                    rows,
                )
        problem = "are not all numbers, or all dates of one spelling"
        if readings:
            in_order = (
                t for t in readings if t.is_monotonic_increasing or t.is_monotonic_decreasing
            )
            problem = _unevenness(next(in_order, readings[0]), table, name)
        raise InputError(
            f"{table.source}: the times in column {name!r} {problem}. Correct them, or take the "
            "rows as consecutive steps with --no-time"
        )

    def following(self, count: int) -> pd.Index:
        """Return the next times."""
        if _is_dates(self.times):
            return pd.date_range(self.times[-1], periods=count + 1, freq=self.step)[1:]
        times = self.times[-1] + self.step * np.arange(1, count + 1)
        return pd.Index([float(f"{t:.13g}") for t in times] if times.dtype.kind == "f" else times)

    def spelled(self, times: pd.Index) -> list[str]:
        """Return times as text. Those of a table with no dates get none."""
        is_clock = (
            _is_dates(times)
            and self.times[0].date().isoformat() == "1900-01-01"
            and (self.times[-1] - self.times[0]).days < 1
        )
        return list(times.strftime("%H:%M:%S") if is_clock else times.astype(str))


def chronological(table: Table, name: str) -> NDArray[np.intp]:
    """Return the rows oldest first, if their dates run backwards. They need not be even."""
    readings, rows = list(_readings(table, name)), np.arange(len(table))
    forwards = any(times.is_monotonic_increasing for times in readings)
    return rows[::-1] if not forwards and any(t.is_monotonic_decreasing for t in readings) else rows


def _readings(table: Table, name: str) -> Iterator[pd.Index]:
    """Yield each way to read the times."""
    text = [_QUARTER.sub(_first_month, cell) for cell in table.text(name)]
    after = table.find(name) + 1
    if (
        after < len(table.names)
        and ":" not in text[0]
        and _CLOCK.fullmatch((clock := table.text(after))[0])
    ):
        text = list(map(" ".join, zip(text, clock, strict=True)))
    parts = {cells.folded(each): each for each in table.names if cells.folded(each) in _CALENDAR}
    with warnings.catch_warnings(action="ignore"):
        spellings = [guess_datetime_format(text[0], dayfirst=first) for first in (False, True)]
    if {"year", "month"} <= set(parts) and name in parts.values():
        days = table.text(parts["day"]) if "day" in parts else ["1"] * len(table)
        text = list(
            map(" ".join, zip(*(table.text(parts[p]) for p in _CALENDAR[:2]), days, strict=True))
        )
        spellings = ["%Y %m %d", "%Y %b %d", "%Y %B %d"]
    elif all(map(cells.is_number, text)):
        values = table.column(name)
        yield pd.Index(values.astype(int) if (values % 1 == 0).all() else values)
        spellings = ["%Y%m", "%Y%m%d"] if re.fullmatch(r"\d{6}|\d{8}", text[0]) else []
    else:
        mark = next(iter(re.findall(r"[-/. ]", text[0])), "-")
        short = ("%m/%d/%y", "%d/%m/%y", "%d/%b/%y", "%b/%y", "%b/%Y", "%m/%Y")
        spellings += ["ISO8601", *(each.replace("/", mark) for each in short), "%H:%M:%S", "%H:%M"]
    # Days are even on the local clock, and hours across a change of that clock only in UTC.
    versions = [[_ZONE.sub("", cell) for cell in text]] + [text] * bool(_ZONE.search(text[0]))
    for version, spelling in itertools.product(versions, filter(None, spellings)):
        with contextlib.suppress(ValueError, OverflowError):
            zoned = version is text
            form = spelling if zoned else re.sub(r" ?(%z|Z)$", "", spelling)
            if not (times := pd.to_datetime(version, format=form, utc=zoned)).hasnans:
                yield times


def _first_month(found: re.Match[str]) -> str:
    return f"{found[1] or found[4]}-{3 * int(found[2] or found[3]) - 2:02}"


def _is_dates(times: pd.Index) -> bool:
    return isinstance(times, pd.DatetimeIndex)


def _step(times: pd.Index) -> Any:
    """Return the spacing of sorted times, or None if it is uneven."""
    if not times.is_unique:
        return None
    if _is_dates(times):
        months = np.unique(np.diff(12 * times.year + times.month))
        if len(months) == 1 and months[0] and times.day.nunique() == 1:
            return pd.DateOffset(months=int(months[0]))
        if frequency := times.inferred_freq:
            return frequency
    gaps, mean = times[1:] - times[:-1], (times[-1] - times[0]) / (len(times) - 1)
    if abs(gaps - mean).max() > _JITTER * mean:
        return None
    return gaps[0] if gaps.nunique() == 1 else mean


def _unevenness(times: pd.Index, table: Table, name: str) -> str:
    rows = np.argsort(times, kind="stable")
    gaps = pd.Series(times[rows[1:]] - times[rows[:-1]])
    worst, text = (gaps - gaps.median()).abs().argmax(), table.text(name)
    before, after = rows[worst : worst + 2]
    return (
        f"are not evenly spaced: {text[before]} (line {table.lines[before]}) is followed by "
        f"{text[after]} (line {table.lines[after]})"
    )
