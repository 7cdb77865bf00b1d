"""How a table is laid out: its separator, its header, and where its data begins."""

import csv
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from qreverb.errors import InputError
from qreverb.files import cells

SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}

# A row may begin with a spreadsheet's error value, and is data then.
_COMMENT = re.compile(r'\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|"?sep=.?"?\s*$)')

Line = tuple[int, str]
"""A line's number, from 1, and its text."""


class Layout(NamedTuple):
    """What the first lines of a table say about all of it."""

    separator: str  # "" for a single column
    names: tuple[str, ...]  # "" where a column has none
    numeric: tuple[int, ...]
    first_line: int


def is_comment(text: str) -> bool:
    """Tell whether a line is a comment."""
    return bool(_COMMENT.match(text))


def split(text: str, separator: str, more: Iterable[str] = ()) -> list[str]:
    """Return the cells of a line. A quoted cell that does not end there goes on in ``more``."""
    if '"' not in text:
        parts = text.split() if separator == " " else text.split(separator or "\n")
        return [part.strip() for part in (parts if separator else parts[:1])]

    def lines() -> Iterator[str]:
        yield text.replace("\t", " ").strip() if separator == " " else text
        for line in more:  # noqa: UP028, as "yield from" would close the caller's generator
            yield line

    reader = csv.reader(lines(), delimiter=separator or cells.GAP, skipinitialspace=True)
    return [part.strip() for part in next(reader)]


def find_layout(head: list[Line], separator: str | None, decimal: str | None) -> Layout | None:
    """Return the layout that the first lines show, or None if they hold no row of numbers."""
    lines = [line for line in head if line[1].strip(" \t\n,;|") and not is_comment(line[1])]
    if separator is None:
        separator = _find_separator([text for _, text in lines], decimal)
    rows = {number: split(text, separator) for number, text in lines}
    body = _body(list(rows.values()))
    if not body:
        return None
    shape = _Shape.of(body)
    above: dict[int, list[str]] = {}
    for number, row in rows.items():
        if shape.fits(row) and not _is_numbering(row, body):
            break
        above[number] = row
    else:
        return None
    header, last_label = _find_header(above, shape, body)
    strays = {line: row for line, row in above.items() if line > last_label}
    first = min([number, *_damaged_rows(strays, shape, separator, bool(header))])
    names = header or _commented_header(head, first, separator, shape.width)
    return Layout(separator, (*names, *[""] * (shape.width - len(names))), shape.numeric, first)


class _Shape(NamedTuple):
    """The columns that mostly hold numbers, and those that hold digits, as dates do too."""

    width: int
    numeric: tuple[int, ...]
    with_digits: tuple[int, ...]

    @classmethod
    def of(cls, body: list[list[str]]) -> "_Shape":
        columns = [
            [cell for cell in column if not cells.is_missing(cell)]
            for column in zip(*body, strict=True)
        ]
        while not columns[-1] and not any(row[len(columns) - 1] for row in body):
            columns.pop()
        numeric, with_digits = (
            tuple(i for i, column in enumerate(columns) if 2 * sum(map(test, column)) > len(column))
            for test in (cells.is_number, _has_digit)
        )
        return cls(len(columns), numeric, with_digits)

    def fits(self, row: list[str]) -> bool:
        """Tell whether a row is data beyond doubt."""
        return (
            len(row) > max(self.with_digits, default=len(row))
            and all(cells.is_number(row[index]) for index in self.numeric)
            and all(_has_digit(row[index]) for index in self.with_digits)
        )

    def is_labels(self, row: list[str]) -> bool:
        """Tell whether a row could name the columns."""
        if len(row) <= max(self.numeric, default=0) or any(map(cells.is_number, row)):
            return False
        dated = any(row[i][:1].isdigit() for i in self.with_digits if i not in self.numeric)
        words = sum(not cells.is_missing(row[index]) for index in self.numeric)
        return not dated and 2 * words >= len(self.numeric)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _body(rows: list[list[str]]) -> list[list[str]]:
    """Return the rows of the usual width, among the later ones that hold numbers."""
    numeric = [row for row in rows if any(map(cells.is_number, row))]
    later = numeric[len(numeric) // 2 * (len(numeric) > 8) :]
    # A short table may have fewer rows than notes, so rows of a header's width come first.
    headed = {len(row) for row in rows if len(row) > 1 and not any(map(_has_digit, row))}
    widths = [len(row) for row in reversed(later)]
    width = widths[0] if widths and widths[0] in headed else statistics.mode(widths or [0])
    return [row for row in later if len(row) == width]


def _find_separator(texts: list[str], decimal: str | None) -> str:
    """Return the separator that leaves the most digits in cells that are numbers."""
    later = [text for text in texts if _has_digit(text)][-9:]

    def digits(separator: str) -> int:
        rows = [row for text in later if len(row := split(text, separator)) > 1]
        numbers = "".join(cell for row in rows for cell in row if cells.is_number(cell))
        whole = sum(cells.is_number(text.strip()) for text in later if separator not in text)
        return sum(map(str.isdigit, numbers)) * (len(rows) > whole)

    best = max("\t;|,", key=digits)
    if digits(best) and not (best == "," and _commas_are_decimal(texts, decimal)):
        return best
    return " " if digits(" ") else ""


def _commas_are_decimal(texts: list[str], decimal: str | None) -> bool:
    """Tell 1,5 as one number from 1,5 as two."""
    rows = [split(text, " ") for text in texts]
    start = next((i for i, row in enumerate(rows) if cells.is_number(row[-1])), len(rows))
    words = [word for row in rows[start:] for word in row if "," in word]
    if not words or not all(map(cells.is_number, words)) or (start and "," in texts[start - 1]):
        return False
    if decimal is not None or any("." in word for word in words):
        return decimal == ","
    if start or len(rows[-1]) > 1 or any("," not in text for text in texts):
        return start > 0 or all(map(cells.is_number, rows[-1]))
    raise InputError(
        f"{words[0]!r} may be one number with a decimal comma, or two numbers. "
        'Add a header, or give separator "," or decimal ","'
    )


def _is_numbering(row: list[str], body: list[list[str]]) -> bool:
    """Tell whether a row is 0, 1, 2, ... above fractions: how pandas heads unnamed columns."""
    labels = row[not row[0] :]
    counts = len(row) > 1 and labels == [str(index) for index in range(len(labels))]
    return counts and not any(other[-1].lstrip("-").isdigit() for other in body if other is not row)


def _find_header(
    above: dict[int, list[str]], shape: _Shape, body: list[list[str]]
) -> tuple[list[str], int]:
    """Return the names of the columns, and the last line of names or units."""
    labels = [
        line for line, row in above.items() if shape.is_labels(row) or _is_numbering(row, body)
    ]
    if not labels:
        return [], 0
    line = labels[-1]
    if line - 1 in labels and all(map(cells.is_unit, above[line])):
        line -= 1
    names = above[line]
    while not names[-1]:
        names = names[:-1]
    return names, labels[-1]


def _damaged_rows(
    strays: dict[int, list[str]], shape: _Shape, separator: str, has_header: bool
) -> list[int]:
    """Return the lines above the first sound row that are data too, so that none is dropped."""
    if has_header:
        return list(strays)
    damaged = []
    for line, row in strays.items():
        filled = [cell for cell in row if cell]
        if all(cells.is_number(cell) or cells.is_missing(cell) for cell in filled):
            damaged.append(line)
        elif len(filled) > 1 and (separator != " " or len(row) == shape.width):
            raise InputError(
                f"line {line} is neither a header for {shape.width} columns nor a row of numbers: "
                f"{separator.join(row)[:60]!r}. If it is a note, begin it with #"
            )
    return damaged


def _commented_header(head: list[Line], first: int, separator: str, width: int) -> list[str]:
    """Return the names in a comment just above the data, where ``np.savetxt`` writes them."""
    text = dict(head).get(first - 1, "")
    names = split(text.lstrip("#%/ "), separator) if text.startswith(("#", "%", "//")) else []
    return names if len(names) == width and not any(map(cells.is_number, names)) else []
