"""Delimited text, as instruments, spreadsheets and people write it."""

import contextlib
import csv
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qreverb import checks
from qreverb.checks import Array
from qreverb.errors import InputError
from qreverb.files import cells
from qreverb.files.cells import GAP
from qreverb.files.layout import SEPARATORS, Layout, Line, find_layout, is_comment, split

Column = str | int

_HEAD_LINES, _HEAD_CHARACTERS, _HEAD_ROWS = 400, 2**16, 20
_COUNTER = re.compile(r"(step|index|idx|pulse|frame|row|trial)( ?(no\.?|number|index|#))?|#|no\.")
_SHOT = re.compile(r"shot( ?(no\.?|number|index|#))?")
_TIME = re.compile(
    r"(time(stamp|step)?|date(time)?|year|month|day)(\W+\D*)?|t(\W+([fpnuµμm]?s|min|h)\W*)?"
)
_DATE = re.compile(
    r"\d+[-/.: ]\w|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\W+\d|\d{4}q|q[1-4]\W?\d",
    re.I,
)
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|mean|average)\b", re.I)


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table. Only the columns that are asked for need to be complete numbers.

    A column is given by its name, in any letter case, or by its position from 0.
    """

    source: str
    layout: Layout
    rows: list[str]
    lines: Sequence[int]
    decimal: str | None
    first_row: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The names of the columns. Those without one are "column 1", "column 2" and so on."""
        return [name or f"column {index + 1}" for index, name in enumerate(self.layout.names)]

    @property
    def time(self) -> str | None:
        """The name of the column of dates or times or, failing that, of row numbers."""
        names = (
            self.names[i]
            for i, role in self._roles.items()
            if role == "time" or _TIME.fullmatch(self.names[i].casefold())
        )
        return next(names, self.counter)

    @property
    def counter(self) -> str | None:
        """The name of the column of step or row numbers, if there is one."""
        return next((self.names[i] for i, role in self._roles.items() if role == "counter"), None)

    @property
    def measured(self) -> list[int]:
        """The positions of the columns of numbers, other than times and row numbers."""
        return [i for i in self.layout.numeric if i not in self._roles] or list(self.layout.numeric)

    def find(self, column: Column) -> int:
        """Return the position of a column."""
        if not isinstance(column, str):
            return checks.integer("column", column, 0, len(self.names) - 1)
        for key in (str, cells.folded, lambda name: cells.folded(re.split(r"[(\[]", name)[0])):
            found = [index for index, name in enumerate(self.names) if key(name) == key(column)]
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(f"{self.source} has {len(found)} columns named {column!r}")
        listed = ", ".join(self.names[:20]) + ", ..." * (len(self.names) > 20)
        raise InputError(f"{self.source} has no column {column!r}. It has: {listed}")

    def text(self, column: Column) -> list[str]:
        """Return the cells of a column as they are written."""
        index = self.find(column)
        return [row.split(GAP, index + 1)[index].strip() for row in self.rows]

    def column(self, column: Column) -> Array:
        """Return the numbers in one column, shape (T,)."""
        return self.numbers([column])[:, 0]

    def numbers(self, columns: Sequence[Column] | None = None) -> Array:
        """Return the numbers in some columns, by default the ``measured`` ones, shape (T, n)."""
        wanted = [columns] if isinstance(columns, str) else columns
        indices = self.measured if wanted is None else [self.find(column) for column in wanted]
        has_commas = any("," in row for row in self.rows)
        if has_commas or self.layout.separator == ";":
            decimal = self.decimal or self._find_decimal(indices)
        else:
            decimal = self.decimal or "."
        if all(self.rows) and (decimal == "." or not any("." in row for row in self.rows)):
            # NumPy reads plain numbers quickly. The rest, and every complaint, go cell by cell.
            rows = self.rows if decimal == "." else (row.replace(",", ".") for row in self.rows)
            with contextlib.suppress(ValueError):
                values = np.loadtxt(rows, delimiter=GAP, usecols=indices, comments=None, ndmin=2)
                if np.isfinite(values).all():
                    return values
        return np.fromiter(self._parse(indices, decimal), float).reshape(len(self), len(indices))

    def _parse(self, indices: list[int], decimal: str) -> Iterator[float]:
        """Yield the numbers row by row. Each column keeps to one decimal mark."""
        marks: dict[int, str] = {}
        for _, index, cell in () if self.decimal else self._cells(indices):
            if index not in marks and (mark := cells.decimal_mark(cell)):
                marks[index] = mark
        for row, index, cell in self._cells(indices):
            yield self._number(row, index, cell, marks.get(index, decimal))

    @cached_property
    def _roles(self) -> dict[int, str]:
        """The columns that are not data: "counter", "time" or "shot"."""
        head = [row.split(GAP) for row in self.rows[:_HEAD_ROWS]]
        roles = {}
        for index, name in enumerate(self.layout.names):
            label = name.casefold().replace("_", " ").strip()
            texts = [row[index].strip() for row in head]
            whole = all(text.isdecimal() and len(text) < 19 for text in texts)
            gaps = set(np.diff(list(map(int, texts)))) if whole and len(texts) > 4 else set()
            if _SHOT.fullmatch(label):
                roles[index] = "shot"
            elif _COUNTER.fullmatch(label) or (gaps in ({1}, {-1}) and len(head[0]) > 1):
                roles[index] = "counter" if whole else "time"
            elif (
                (_TIME.fullmatch(label) and (name != "T" or _runs_one_way(texts)))
                or (index not in self.layout.numeric and _DATE.match(texts[0]))
                or (index == 0 and not name and any(self.layout.names))
            ):
                roles[index] = "time"
        return roles

    def _cells(self, indices: Sequence[int]) -> Iterator[tuple[int, int, str]]:
        for row, text in enumerate(self.rows):
            parts = text.split(GAP)
            yield from ((row, index, parts[index].strip()) for index in indices)

    def _find_decimal(self, indices: list[int]) -> str:
        """Let the first number that has one reading decide, in these columns or else in any."""
        for scope in (indices, self.layout.numeric):
            for *_, cell in self._cells(scope):
                if not cell.isdigit() and (mark := cells.decimal_mark(cell)):
                    return mark
        for row, index, cell in self._cells(indices):
            if cells.has_two_readings(cell):
                raise InputError(
                    f"{self._place(row, index)}: {cell!r} may have a decimal mark or a thousands "
                    'mark. Give decimal "." or decimal ","'
                )
        return "."

    def _number(self, row: int, index: int, cell: str, decimal: str) -> float:
        if (value := cells.number(cell, decimal)) is not None:
            return value
        if cells.is_missing(cell):
            problem = "the value is missing" + f" ({cell})" * bool(cell)
        elif cells.decimal_mark(cell) not in (None, decimal):
            problem = f"{cell!r} does not have the decimal mark {decimal!r} of the other numbers"
        else:
            problem = f"{cell[:40]!r} is not a finite number"
        raise InputError(f"{self._place(row, index)}: {problem}")

    def _place(self, row: int, index: int) -> str:
        name = repr(self.layout.names[index]) if self.layout.names[index] else index + 1
        return f"{self.source}, row {self.first_row + row} (line {self.lines[row]}), column {name}"


def read_table(
    path: str | os.PathLike[str], *, separator: str | None = None, decimal: str | None = None
) -> Table:
    """Read a table of UTF-8 text. What is ambiguous gets an error, and no row of data is dropped.

    Titles and notes above the header, a row of units, comment lines and empty rows are passed over.

    Args:
        path: The file.
        separator: ",", ";", "|", "tab" or "space". By default it is found from the file.
        decimal: "." or ",". By default it is found from the numbers.

    >>> _ = (path := getfixture("tmp_path") / "run.csv").write_text("Date;Gain\\n3.1.2024;1,5")
    >>> table = read_table(path)
    >>> table.column("gain"), table.text(table.time)
    (array([1.5]), ['3.1.2024'])
    """
    file = checks.path("path", path)
    checks.memory(f"reading {file} as text", file.stat().st_size, "Store it as NPY or HDF5")
    with file.open(encoding="utf-8-sig", errors="replace") as text, _named(str(file)):
        lines = enumerate(text, 1)
        head = _head(lines)
        layout = _layout(head, separator, decimal)
        if layout is None:
            raise InputError("it holds no rows of numbers")
        above = [line for number, line in head if number >= layout.first_line]
        numbers, rows = _all_rows("".join(above) + text.read(), layout, str(file))
        if len(rows) > 1 and _SUMMARY.match(rows[-1]) and not _SUMMARY.match(rows[-2]):
            raise InputError(f"line {numbers[-1]} is a summary, not data. Begin it with #")
    return Table(str(file), layout, rows, numbers, decimal)


def follow_table(
    text: Iterable[str],
    source: str,
    n_numbers: int,
    *,
    separator: str | None = None,
    decimal: str | None = None,
) -> Iterator[Table]:
    """Yield each row as a table of its own, without waiting for the next.

    The layout is fixed by the first line that holds at least ``n_numbers`` numbers.
    """
    lines = enumerate(text, 1)
    head: list[Line] = []
    with _named(source):
        for line in itertools.islice(lines, _HEAD_LINES):
            head.append(line)
            splits = (split(line[1], candidate) for candidate in SEPARATORS.values())
            wide = any(sum(map(cells.is_number, row)) >= n_numbers for row in splits)
            if wide and (layout := _layout(head, separator, decimal)):
                break
        else:
            raise InputError(f"it holds no row of {n_numbers} numbers")
        for count, (number, row) in enumerate(_rows(itertools.chain(head, lines), layout, source)):
            marks = (cells.decimal_mark(cell.strip()) for cell in row.split(GAP))
            decimal = decimal or next(filter(None, marks), None)
            yield Table(source, layout, [row], [number], decimal, count + 1)


def _runs_one_way(texts: list[str]) -> bool:
    """Tell a time from a temperature or a transmission of the same name."""
    values = [cells.number(text, cells.decimal_mark(text) or ".") or 0.0 for text in texts]
    return len(values) > 4 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1


@contextlib.contextmanager
def _named(source: str) -> Iterator[None]:
    try:
        yield
    except (InputError, csv.Error) as error:
        raise InputError(f"cannot read {source}: {error}") from error


def _head(lines: Iterator[Line]) -> list[Line]:
    """Take enough lines to see past any notes, and no more, since they are examined slowly."""
    head: list[Line] = []
    count, size = 0, 0
    for number, text in lines:
        head.append((number, text))
        if text.strip() and not is_comment(text):
            # Notes seldom begin with a digit, so fewer such lines will do.
            count += 10 if text.lstrip(' "+-.')[:1].isdigit() else 1
            size += len(text)
        if count >= _HEAD_LINES or (size > _HEAD_CHARACTERS and count >= 40):
            break
    return head


def _layout(head: list[Line], separator: str | None, decimal: str | None) -> Layout | None:
    if any("\0" in text for _, text in head):
        raise InputError("it is not UTF-8 text. From a spreadsheet, save it as CSV UTF-8")
    if decimal is not None:
        checks.choice("decimal", decimal, (".", ","))
    if separator is not None and separator not in SEPARATORS.values():
        separator = SEPARATORS[checks.choice("separator", separator, SEPARATORS)]
    return find_layout(head, separator, decimal)


def _all_rows(text: str, layout: Layout, source: str) -> tuple[Sequence[int], list[str]]:
    """Return the line numbers and the rows. Plain text needs no look at each line."""
    if layout.separator.strip(" ") and not any(mark in text for mark in ('"', *"#%`", "//")):
        rows = text.rstrip("\n").replace(layout.separator, GAP).split("\n")
        gaps = set(map(str.count, rows, itertools.repeat(GAP)))
        # A row that may be empty begins with a space or a gap, which sort first.
        if gaps == {len(layout.names) - 1} and min(rows)[:1] > " ":
            return range(layout.first_line, layout.first_line + len(rows)), rows
    lines = enumerate((line + "\n" for line in text.split("\n")), layout.first_line)
    numbered = list(_rows(lines, layout, source))
    return [number for number, _ in numbered], [row for _, row in numbered]


def _rows(lines: Iterator[Line], layout: Layout, source: str) -> Iterator[Line]:
    """Yield the rows of data, each with ``GAP`` between exactly as many cells as the header has."""
    separator, width = layout.separator, len(layout.names)
    blank = 0
    for number, text in lines:
        if number < layout.first_line:
            continue
        if not text[0].isdigit() and text[0] != "-":
            if is_comment(text):
                continue
            if text.isspace():
                blank = blank or number
                continue
        if blank and width == 1:
            raise InputError(
                f"line {blank} is empty, which in a single column may be a missing value. "
                "Fill it in or delete it"
            )
        if separator in " " or '"' in text:
            row = GAP.join(split(text, separator, _quoted_lines(lines, number)))
            row = row.replace("\n", " ")
        else:
            row = text.rstrip("\n").replace(separator, GAP)
        if width > 1 and not row.strip(GAP + " "):
            message = "qreverb: %s, line %d has only empty cells, and is passed over"
            logging.getLogger("qreverb").warning(message, source, number)
            continue
        yield number, row if row.count(GAP) == width - 1 else _resize(row, number, layout)


def _quoted_lines(lines: Iterator[Line], start: int) -> Iterator[str]:
    for _, text in itertools.islice(lines, 20):
        yield text
    raise InputError(f"a quotation mark on line {start} is never closed")


def _resize(row: str, number: int, layout: Layout) -> str:
    """Allow for empty cells at the end of a row, and for remarks there that were left out."""
    parts, width = row.split(GAP), len(layout.names)
    if len(parts) <= max(layout.numeric) or "".join(parts[width:]).strip():
        raise InputError(
            f"line {number} has {len(parts)} cell{'s' * (len(parts) > 1)}, but the table has "
            f"{width} columns. If it is a note, begin it with #"
        )
    return GAP.join((parts + [""] * width)[:width])
