"""The ways to read a column of times. pandas parses the dates."""

import contextlib
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from qreverb.core import checks
from qreverb.files import cells
from qreverb.files.table import Table

# The orders of day, month and year, once punctuation is gone and months have three letters.
_MONTH_FIRST = "%m %Y", "%b %Y", "%m %y", "%b %y"
_MONTH_LAST = "%Y %m", "%Y %b", "%y %m", "%y %b", "%Y%m"
_FORMATS = {
    "ymd": ("%Y %m %d", "%Y %b %d", "%y %m %d", "%Y%m%d", *_MONTH_LAST),
    "dmy": ("%d %m %Y", "%d %b %Y", "%d %m %y", "%d %b %y", *_MONTH_FIRST),
    "mdy": ("%m %d %Y", "%b %d %Y", "%m %d %y", "%b %d %y", *_MONTH_FIRST),
}
_SHORT = "%m %y", "%b %y", "%y %m", "%y %b"
PARTS = "year", "quarter", "month", "day"
NO_DAY = pd.Timestamp("1900-01-01")
"""The day on which times with only a clock begin."""

_FILLERS = {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "m", "t"}
_QUARTER = re.compile(r"(\d{4})\W*q([1-4])|q([1-4])\W*(\d{4})")
_CLOCK_BEGINS = re.compile(r"(?<!\d)\d{1,3}:|$")
_CLOCK = (
    r"^(?:(?P<clock>\d+:[0-5]\d)(?P<seconds>:[0-5]\d(?:\.\d+)?)?\s?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|[a-z]{2,3}t)?(?P<zone>[-+][01]\d(?::?[0-5]\d)?)?)?(?P<rest>.*)"
)
_DURATION = re.compile(r"-?\d+ days?\b")
_DATE_AS_NUMBER = re.compile(r"(1[6-9]|2[01])\d\d(\d\d){1,2}")
_HOUR, _DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


def readings(table: Table, index: int, order: str | None = None) -> tuple[list[str], list[Any]]:
    """Return each row's time as text, and the ways to read them all: as dates, then as numbers."""
    orders = [checks.choice("the date order", order, _FORMATS)] if order else list(_FORMATS)
    parts = _parts(table, index)
    texts = list(map("".join(parts.values()).format, *map(table.text, parts), strict=True))
    if len(parts) > 1 or index not in table.numeric:
        return texts, _as_dates(texts, orders) or _as_guessed(texts)
    found = _as_dates(texts, orders) if _DATE_AS_NUMBER.fullmatch(texts[0]) else []
    if np.isfinite(values := table.values(index)).all():
        is_whole = table.is_whole(index) and abs(values).max() < 2**62
        found.append(pd.Index(values.astype(int) if is_whole else values))
    return texts, found


def is_quarter(text: str) -> bool:
    """Tell whether a text is like 2024Q3."""
    return bool(_QUARTER.fullmatch(text.lower()))


def _parts(table: Table, index: int) -> dict[int, str]:
    """Return the columns that make up a time, as Year and Month do, each with its template."""
    named = {cells.folded(table.names[i]): i for i, role in table.roles.items() if role == "time"}
    dated = [i for i, role in table.roles.items() if role == "date"]
    clocks = [i for i in dated if re.match(r"\d+:", cells.text(table.columns[i][0]))]
    if index in clocks:
        index = next((i for i in dated if i not in clocks), index)
    parts = {index: "{}"}
    if index in named.values() and "year" in named:
        finer = {"month": "-{}", "day": "-{}"} if "month" in named else {"quarter": " {:Q>2}"}
        whole = {named["year"]: "{}"} | {named[key]: finer[key] for key in finer if key in named}
        parts = whole if index in (*whole, named.get("hour"), named.get("minute")) else parts
    if (len(parts) > 1 or index in dated) and ":" not in str(table.columns[index][0]):
        if clocks:
            parts[clocks[0]] = " {}"
        elif "hour" in named:
            parts[named["hour"]] = " {}:" + "00" * ("minute" not in named)
            parts |= {named["minute"]: "{:0>2}"} if "minute" in named else {}
    return parts


def _as_dates(texts: list[str], orders: list[str]) -> list[pd.Index]:
    # Days and clock times recur, so each is parsed once.
    cuts = [found.start() for found in map(_CLOCK_BEGINS.search, texts) if found]
    codes, days = pd.Index([text[:cut] for text, cut in zip(texts, cuts, strict=True)]).factorize()
    ticks, clocks = pd.Index(
        [text[cut:] for text, cut in zip(texts, cuts, strict=True)]
    ).factorize()
    parts = clocks.str.lower().str.extract(_CLOCK)
    if any(parts["rest"]):
        return []
    clock, zones = _clock(parts)[ticks], parts["zone"].fillna("+00").array[ticks]
    if list(days) == [""]:  # The shorter way round the clock is taken from each row to the next.
        if clock.max() > _DAY:  # These are the hours that have passed.
            return [clock / _HOUR]
        turns = np.round(np.diff(clock, prepend=clock[:1]) / _DAY).cumsum()
        return [NO_DAY + clock - (turns - turns.max()) * _DAY]
    words, found = [_words(day) for day in days], {}
    for spelling in (spelling for order in orders for spelling in _FORMATS[order]):
        with contextlib.suppress(ValueError):
            dates = pd.to_datetime(words, format=spelling, cache=False)
            # Within one month, 03/01, 03/02, ... are days and not years.
            may_be_days = spelling in _SHORT and dates.month.nunique() == 1
            if not (dates.hasnans or may_be_days):
                dates = _with_century(dates) if "%y" in spelling else dates
                found[dates.as_unit("s").asi8.tobytes()] = dates
    return [_in_last_zone(dates[codes] + clock, zones) for dates in found.values()]


def _as_guessed(texts: list[str]) -> list[pd.Index]:
    """pandas knows some rarer spellings that have one reading, such as C's, and durations."""
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if _DURATION.match(texts[0]) or _DURATION.match(texts[-1]):
            hours = pd.to_timedelta(texts) / _HOUR
            return [] if hours.hasnans else [hours]
        spelling = guess_datetime_format(texts[0]) or ""
        if spelling.startswith("%Y") or ("%b" in spelling and "%Y" in spelling):
            dates = pd.to_datetime(texts, format=spelling).tz_localize(None)
            return [] if dates.hasnans else [dates]
    return []


def _words(day: str) -> str:
    if found := _QUARTER.fullmatch(day.lower()):
        return f"{found[1] or found[4]} {3 * int(found[2] or found[3]) - 2}"
    words = re.findall(r"\d+|(?<![a-z])[a-z]{1,3}", day.lower())
    return " ".join(word for word in words if word not in _FILLERS)


def _clock(parts: pd.DataFrame) -> pd.TimedeltaIndex:
    clock = pd.to_timedelta(
        pd.Index(parts["clock"].fillna("0:00") + parts["seconds"].fillna(":00"))
    )
    after_noon = (parts["half"] == "p").to_numpy() * 12 * _HOUR
    return clock.where(parts["half"].isna(), clock % (12 * _HOUR) + after_noon)


def _with_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Let years of two digits run on from row to row, and end no later than next year."""
    years = np.unwrap(dates.year % 100, period=100)
    years += (pd.Timestamp.now().year + 1 - years.max()) // 100 * 100
    return pd.DatetimeIndex(pd.to_datetime({"year": years, "month": dates.month, "day": dates.day}))


def _in_last_zone(local: pd.DatetimeIndex, zones: Any) -> pd.DatetimeIndex:
    """Days are even on the local clock, but hours only at one offset from UTC: the latest row's."""
    codes, zones = pd.factorize(zones)
    if len(zones) < 2 or np.median(abs(np.diff(local))) > _DAY / 2:
        return local
    offsets = pd.to_timedelta([pd.Timestamp(f"2000-01-01 00:00{z}").utcoffset() for z in zones])
    return local - offsets[codes] + offsets[codes[local.argmax()]]
