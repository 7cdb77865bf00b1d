"""A table in memory, whatever file it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.files import cells

Column = str | int

_JUDGED_CELLS = 50
_NUMBER = r"( ?(no\.?|number|index|#))?"
_HEADERS = {
    "axis": re.compile("x ?value"),  # LabVIEW's, which may start again at each step
    "shot": re.compile(f"(shot|sample|repetition){_NUMBER}"),
    "step": re.compile(rf"(step|index|idx|pulse|frame|row|trial){_NUMBER}|#|n[or]\.?"),
    "time": re.compile(
        r"((elapsed|local|decimal|utc) )?(t|time ?(stamp|step)?|date ?(time)?|year|yr|quarter|month"
        r"|week|day|hour|minute|zeit|datum|jahr|temps|année|tiempo|fecha|año)"
        r"( ?[(\[].*| since .*|\W+([fpnuµμm]?s|sec|seconds|min|h|utc|gmt|local))?"
    ),
}


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table. Only the columns that are asked for need to be complete numbers.

    A column is given by its name, in any letter case, or by its position from 0.
    """

    source: str
    header: Sequence[str]  # "" where a column has no name
    columns: Sequence[Any]  # arrays of numbers, or of the text that pandas left unparsed
    numeric: Sequence[int]  # the columns that hold numbers
    lines: Any = None  # each row's line, in a text or a sheet
    decimal: str | None = "."  # None if it is unknown
    picked: Sequence[int] = ()  # the columns that FILE:NAME named
    first_row: int = 1

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns. Those without one are "column 1", "column 2" and so on."""
        return [name or f"column {index + 1}" for index, name in enumerate(self.header)]

    @cached_property
    def roles(self) -> dict[int, str]:
        """The columns that are no data, by position.

        A header makes one a "time", "step", "shot" or "axis". A column of text is a "date" if it
        begins like one, and "dated" if it only has a year in it.
        """
        numeric, picked = set(self.numeric), set(self.picked)
        roles = {i: self._role(i, i in numeric, i in picked) for i in range(len(self.header))}
        return {i: role for i, role in roles.items() if role}

    @property
    def time(self) -> str | None:
        """The name of the column of dates or times or, failing that, of step numbers."""
        return None if self.time_index is None else self.names[self.time_index]

    @cached_property
    def time_index(self) -> int | None:
        """The position of the column that ``time`` names."""
        return self.first_of("date", "time", "step", "dated")

    def first_of(self, *roles: str) -> int | None:
        """Return the position of a column with the earliest of these ``roles`` that any has.

        One that never changes, such as the date of a run, tells no rows apart and does not count.
        """
        found = (i for role in roles for i in self.roles if self.roles[i] == role)
        return next((i for i in found if len(self) == 1 or len(self.columns[i].unique()) > 1), None)

    def find(self, column: Column) -> int:
        """Return the position of a column."""
        if not isinstance(column, str):
            return checks.integer("column", column, 0, len(self.names) - 1)
        for key, places in self._places:
            if len(found := places.get(key(column), [])) == 1:
                return found[0]
            if found:
                raise InputError(f"{self.source} has {len(found)} columns named {column!r}")
        listed = ", ".join(self.names[:20]) + ", ..." * (len(self.names) > 20)
        raise InputError(f"{self.source} has no column {column!r}. It has: {listed}")

    def text(self, column: Column) -> list[str]:
        """Return the cells of a column as text."""
        return list(map(cells.text, self.columns[self.find(column)].tolist()))

    def column(self, column: Column) -> Array:
        """Return the numbers in one column, shape (T,)."""
        values = self.values(index := self.find(column))
        if (where := checks.first_nonfinite(values)) is None:
            return values
        cell = cells.text(self.columns[index][where[0]])
        if cells.is_missing(cell):
            problem = "the value is missing" + f" ({cell})" * bool(cell)
        elif np.isinf(values[where]) or not cells.is_number(cell):
            problem = f"{cell[:40]!r} is not a finite number"
        elif mark := cells.decimal_mark([cell]):
            problem = f"{cell!r} has the decimal mark {mark!r}, unlike the other numbers"
        else:
            problem = f"{cell!r} may have a decimal mark or a thousands mark. Give decimal . or ,"
        raise InputError(f"{self.place(where[0], index)}: {problem}")

    def numbers(self, columns: Sequence[Column] | None = None) -> Array:
        """Return the numbers in some columns, shape (T, n). By default, in all that hold any."""
        wanted = [columns] if isinstance(columns, str) else columns or self.picked or self.numeric
        return np.array([self.column(column) for column in wanted]).T

    def values(self, index: int) -> Array:
        """Return a column's numbers, with NaN for what is none or has two readings."""
        if (column := self.columns[index]).dtype.kind in "iuf":
            return np.asarray(column, float)
        texts = [cell.strip() for cell in column if isinstance(cell, str)]
        marks = cells.decimal_mark(texts) or self.decimal or ".,"
        readings = np.array([[cells.number(cell, mark) for cell in column] for mark in marks])
        return np.where(readings[0] == readings[-1], readings[0], np.nan)

    def is_whole(self, index: int) -> bool:
        """Tell whether the column at a position is one of whole numbers."""
        return index in self.numeric and not (abs(np.modf(self.values(index))[0]) > 0).any()

    def line(self, row: int) -> str:
        """Say where a row is in the file."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def place(self, row: int, index: int) -> str:
        """Say where a cell is."""
        name = repr(self.header[index]) if self.header[index] else index + 1
        line = "" if self.lines is None else f" ({self.line(row)})"
        return f"{self.source}, row {self.first_row + row}{line}, column {name}"

    @cached_property
    def _places(self) -> list[tuple[Callable[[str], str], dict[str, list[int]]]]:
        """The columns by their names: exact, in any letter case, and without their units."""
        keys = str, cells.folded, lambda name: cells.folded(re.split(r"[(\[]", name)[0])
        found: list[Any] = [(key, {}) for key in keys]
        for key, places in found:
            for index, name in enumerate(self.names):
                places.setdefault(key(name), []).append(index)
        return found

    def _role(self, index: int, is_numeric: bool, is_picked: bool) -> str | None:
        name = self.header[index]
        # A capital T is a temperature, a transmission or a period.
        label = "" if re.match(r"T(?![^\W_])", name) else name.casefold().replace("_", " ")
        role = next((key for key, header in _HEADERS.items() if header.fullmatch(label)), None)
        if not is_numeric:
            first = cells.text(self.columns[index][0])
            if cells.is_date(first):
                return "date"
            return "time" if role == "time" else "dated" if re.search(cells.YEAR, first) else None
        if is_picked:
            return None
        if index == 0 and not name and any(self.header):  # as pandas and R write an index
            return "step" if self.is_whole(index) else "time"
        # An index may be refractive, and a pulse have a height.
        return None if role in ("step", "shot") and not self.is_whole(index) else role


def numeric_columns(columns: Sequence[Any]) -> list[int]:
    """Return the positions of those among pandas' arrays that hold numbers."""

    def holds_numbers(column: Any) -> bool:
        if column.dtype.kind in "iuf":
            return not column.isna().all()
        filled = np.flatnonzero(~column.isna())
        texts = list(map(cells.text, column[filled[:_JUDGED_CELLS]]))
        # Oscilloscopes list their settings beside the first rows, in words and numbers.
        is_aside = 2 * len(filled) < len(column) and not all(map(cells.is_number, texts))
        return cells.are_numbers(texts) and not is_aside

    return [index for index, column in enumerate(columns) if holds_numbers(column)]
