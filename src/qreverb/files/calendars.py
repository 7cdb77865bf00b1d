"""The step that takes each of a table's times to the next."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_JITTER = 0.25  # of a step: decimal years and loggers' clocks are not exactly even
_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
_LONGEST_HOLIDAY = 10  # working days, as around the Chinese New Year


class Calendar(NamedTuple):
    """A ``step``, which is a number or one of pandas' offsets, and the same in ``words``."""

    step: Any
    words: str
    spelling: str | None = None


def find_calendar(times: pd.Index) -> Calendar | None:
    """Return the rule of three or more times, oldest first, or None if they follow none."""
    if times.dtype.kind != "M":
        step = (times[-1] - times[0]) / (len(times) - 1)
        is_even = abs(np.diff(times) - step).max() < _JITTER * step
        return Calendar(step, f"in steps of {step:.6g}") if is_even else None
    gaps = np.diff(times.to_numpy().astype("M8[M]").astype(int))
    months = int(gaps[0]) if gaps[0] > 0 and (gaps == gaps[0]).all() else 0
    words = {1: "monthly", 3: "quarterly", 12: "yearly"}.get(months, f"every {months} months")
    if months and (times.day == np.minimum(day := int(times.day.max()), times.days_in_month)).all():
        return Calendar(pd.DateOffset(months=months, day=day), words)  # or a short month's last day
    # Of months on days that follow no rule, only the month can be continued.
    loose = Calendar(pd.DateOffset(months=months), words, "%Y-%m") if months else None
    return _even_clock(times) or _working_days(times) or _named_frequency(times) or loose


def _even_clock(times: pd.DatetimeIndex) -> Calendar | None:
    """One step, but for jitter, and for the Sunday nights on which clocks change by an hour."""
    step = np.median(gaps := np.diff(times))
    # A day more or less is a holiday in weekly rows, but in longer steps it is a calendar at work.
    slack = min(_JITTER * step, _DAY) if step <= 7 * _DAY else 12 * _HOUR
    after = times[1:][uneven := abs(gaps - step) > slack]
    may_change = (after.day_of_week == 6) & (after.hour < 5) & after.month.isin([3, 4, 9, 10, 11])
    if step <= 0 * _DAY or not (may_change & (abs(gaps[uneven] - step) == _HOUR)).all():
        return None
    words = f"in steps of {pd.Timedelta(step).to_pytimedelta()}".removesuffix(", 0:00:00")
    return Calendar(
        pd.Timedelta(step), words + ", across a change of the clocks" * bool(len(after))
    )


def _working_days(times: pd.DatetimeIndex) -> Calendar | None:
    """Five or six days of the week, but for holidays."""
    days, counts = times.to_numpy().astype("M8[D]"), np.bincount(times.day_of_week, minlength=7)
    week = (counts > counts.max() / 2).tolist()
    if sum(week) not in (5, 6) or (np.quantile(np.diff(days), [0, 0.5]) != _DAY).any():
        return None
    holidays = np.busday_count(days[:-1] + _DAY, days[1:], week)
    words = f"on working days, with {holidays.sum()} holidays left out"
    step = pd.offsets.CustomBusinessDay(weekmask=week)
    return Calendar(step, words) if holidays.max() <= _LONGEST_HOLIDAY else None


def _named_frequency(times: pd.DatetimeIndex) -> Calendar | None:
    """Office hours, a month's last working day, half months, and all else that pandas knows."""
    for name in filter(None, (pd.infer_freq(times), "SMS", "SMS-16", "SME")):
        step = pd.tseries.frequencies.to_offset(name)
        if step.n > 0 and all(earlier + step == later for earlier, later in pairwise(times)):
            return Calendar(step, f"at the frequency that pandas calls {name}")
    return None
