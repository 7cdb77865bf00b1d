"""What a cell of a table holds, as people and spreadsheets spell it."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# Spreadsheets group thousands with the other mark, a space or an apostrophe.
_GROUPING = " \xa0\u202f\u2009'’"
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?[$€£]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?|(?=\.)[{mark}]\d+)(?:[ed][-+−]?\d+)?",
        re.I,
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}−dD", ".-ee", f"{other}{_GROUPING}$€£")
    for mark, other in (".,", ",.")
}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.I)
_MISSING = re.compile(rf"|[-–—?.]+|{_NOT_FINITE.pattern}|n/?a|null|none|missing|#\S+", re.I)
_UNIT = (
    r"\(.*\)|\[.*\]|[%€]|°.?|deg.*|a\.? ?u\.?|arb.*|(?i:counts|(unit|second|volt|day|year)s?)|snu"
    r"|sec|min|h|pp[mb]|[fpnuµμmckMG]?(s|m|g|V|A|W|J|K|Hz|Pa|bar|rad|dB|dBm)"
)
_AFFIX = re.compile(rf"^[$€£(] ?|(?<=\d) ?({_UNIT}|[-)])$")
YEAR = r"(?<!\d)((?:1[6-9]|20)\d\d)(?!\d)"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"({_WEEKDAY})?(\d+[-/.: ] ?\w|(\d\d?\w*\W?)?{_MONTH}\W*\d)|q[1-4]\W?\d|\d{{4}}[mq]|\d{{8}}T",
    re.I,
)


def text(value: Any) -> str:
    """Return a cell as text, whatever pandas made of it."""
    if isinstance(value, str):
        return value.strip()
    return "" if str(value) in ("nan", "None", "NaT", "<NA>") else str(value).removesuffix(".0")


def number(value: Any, decimal: str) -> float:
    """Return the number in a cell, or NaN.

    >>> number("1.234,5", ","), number("1,234.5", "."), number("1,5", ".")
    (1234.5, 1234.5, nan)
    """
    cell, mark = text(value), decimal if isinstance(value, str) else "."
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMBERS[mark].fullmatch(cell) else math.nan


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    return bool(_NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Tell whether a cell stands for a value that is not there: empty, NaN, #DIV/0! and such."""
    return bool(_MISSING.fullmatch(cell))


def is_date(cell: str) -> bool:
    """Tell whether a cell begins as a date or a clock time does."""
    return bool(_DATE.match(cell))


def is_unit(cell: str) -> bool:
    """Tell whether a cell could stand in a row of units."""
    return is_missing(cell) or bool(re.fullmatch(_UNIT, cell))


def are_numbers(column: Iterable[str]) -> bool:
    """Tell whether most values are meant as numbers, as even "nan", "5 mV" and "(5)" are."""
    values = [cell for cell in column if not is_missing(cell) or _NOT_FINITE.fullmatch(cell)]
    found = [is_number(c) or is_missing(c) or is_number(_AFFIX.sub("", c)) for c in values]
    return 2 * sum(found) > len(found)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that is a number with only one of them."""
    for cell in cells:
        if len(marks := [mark for mark in _NUMBERS if _NUMBERS[mark].fullmatch(cell)]) == 1:
            return marks[0]
    return None


def folded(name: str) -> str:
    """Return a name without its letter case, spaces and word separators."""
    return re.sub(r"[\s_-]+", "", composed(name).casefold())


def composed(text: str) -> str:
    """Return a text with its accents on their letters, where macOS stores them apart."""
    return unicodedata.normalize("NFC", text)
