"""What a cell of a table holds, as people and spreadsheets spell it."""

import math
import re

GAP = "\x01"
"""Stands between the cells of a row, whatever the file's separator was."""

# Spreadsheets group thousands with the other mark, a no-break or thin space, or an apostrophe.
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}\xa0\u202f\u2009'’]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][-+−]?\d+)?",
        re.I,
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}−dD", ".-ee", f"{other}\xa0\u202f\u2009'’")
    for mark, other in (".,", ",.")
}
_MISSING = re.compile(r"|[-–—?.]+|[-+]?(nan|inf|infinity)|n/?a|null|none|missing|#\S+", re.I)
_UNIT = re.compile(
    r"|-|\(.*\)|\[.*\]|%|°.?|a\.? ?u\.?|arb.*|(counts|unit|second|volt|day|year)s?|snu|min|h"
    r"|[fpnuµμmckMG]?(s|m|g|V|A|W|J|K|Hz|Pa|rad|dB|dBm)"
)
_TWO_READINGS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def number(cell: str, decimal: str) -> float | None:
    """Return the finite number in a cell, or None.

    >>> number("1.234,5", ","), number("1,234.5", "."), number("1,5", ".")
    (1234.5, 1234.5, None)
    """
    if not _NUMBERS[decimal].fullmatch(cell):
        return None
    value = float(cell.translate(_TO_PYTHON[decimal]))
    return value if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def is_missing(cell: str) -> bool:
    """Tell whether a cell stands for a value that is not there: empty, NaN, #DIV/0! and such."""
    return bool(_MISSING.fullmatch(cell))


def is_unit(cell: str) -> bool:
    """Tell whether a cell could stand in a row of units."""
    return bool(_UNIT.fullmatch(cell))


def has_two_readings(cell: str) -> bool:
    """Tell whether a cell's value depends on the decimal mark, as that of 1,234 does."""
    return bool(_TWO_READINGS.fullmatch(cell))


def decimal_mark(cell: str) -> str | None:
    """Return the decimal mark, if only one of them makes the cell a number."""
    marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


def folded(name: str) -> str:
    """Return a name without its letter case, spaces and word separators."""
    return re.sub(r"[\s_-]+", "", name.casefold())
