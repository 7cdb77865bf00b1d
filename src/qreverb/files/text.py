"""Delimited text, as instruments, spreadsheets and people write it. pandas parses the rows."""

import contextlib
import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qreverb.core import InputError, checks
from qreverb.files import cells
from qreverb.files.layout import COMMENT, NO_MARK, Layout, find_layout, split
from qreverb.files.table import Table, numeric_columns

_SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}
# A line goes on for as long as a quoted cell does.
_QUOTED = r'(?<![^\s,;|])"(?:[^"]|""){0,4000}+"(?![^\s,;|])'
_LINE = re.compile(rf'(?!\Z)(?:[^\r\n"]+|{_QUOTED}|")*+(?:\r\n?|\n|\Z)')
# Lines that pandas skips correctly: it miscounts after a lone carriage return or an open quote.
_PLAIN_LINES = re.compile(r'(?:[^"\r]+|\r\n|(?<!\w)"[^"\r\n]*"(?!\w))*+')
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average)\b", re.I)
_COMMENTS = "#", "%", "`", "//"
_NOTE = "If it is a note, begin it with #"
_HEAD_LINES, _HEAD_ROWS, _HEAD_CHARACTERS = 400, 30, 2**15


def parse_table(
    text: str, source: str, separator: str | None, decimal: str | None, file: Path | None = None
) -> Table:
    """Return the table in a text. ``file`` holds the same in UTF-8, which is quicker to parse."""
    with _named(source):
        head = _head(found[0] for found in _LINE.finditer(text))
        layout = _layout(head, separator, decimal)
        if layout is None or not (rows := [row for _, row in _rows(head, layout)]):
            has_digits = re.search(r"\d", "".join(head[1:]))
            hint = ". A cell such as 5% or 5 mV is no number" if has_digits else ""
            raise InputError(f"it holds no rows of numbers{hint}")
        shown = [row[i] for row in rows for i in layout.numeric if i < len(row)]
        start = sum(map(len, head[: layout.first_line - 1]))
        has_commas = layout.separator != "," and text.find(",", start) >= 0
        mark = decimal or _find_decimal(shown, has_commas or layout.separator == ";")
        width = max(map(len, [layout.names, *rows]))
        frame = _parse(text, start, file, layout, width, mark)
        if mark and not (decimal or cells.decimal_mark(shown)) and _points_may_group(frame):
            frame = _parse(text, start, file, layout, width, mark := None)
        frame = _data_rows(frame, layout, text)
        columns = [column.array for _, column in frame.items()][: len(layout.names)]
        if not (numeric := numeric_columns(columns)):
            raise InputError("it holds no column of numbers")
    return Table(source, layout.names, columns, numeric, frame.index, mark)


def follow_table(
    text: Iterable[str],
    source: str,
    n_numbers: int,
    *,
    separator: str | None = None,
    decimal: str | None = None,
) -> Iterator[Table]:
    """Yield each row as a table of its own, without waiting for the next.

    Args:
        text: The lines as they arrive, such as an open pipe.
        source: Their name in messages.
        n_numbers: The first line that holds at least so many numbers fixes the layout.
        separator: As for ``read_table``.
        decimal: As for ``read_table``.

    >>> lines = ["Run 7", "x,p", "0.5,1.5", "2.5,3.5"]
    >>> [row.column("p").item() for row in qr.files.follow_table(lines, "the detector", 2)]
    [1.5, 3.5]
    """
    lines, head = iter(text), []
    with _named(source):
        for line in itertools.islice(lines, _HEAD_LINES):
            head.append(line)
            cuts = (split(line, each) for each in _SEPARATORS.values())
            is_wide = any(sum(map(cells.is_number, row)) >= n_numbers for row in cuts)
            if is_wide and (layout := _layout(head, separator, decimal)):
                break
        else:
            raise InputError(f"it holds no row of {n_numbers} numbers")
        width = len(layout.names)
        for count, (number, row) in enumerate(_rows(itertools.chain(head, lines), layout), 1):
            if any(row[width:]):
                raise InputError(f"line {number} has more cells than the header. {_NOTE}")
            columns = list(np.array(row + [""] * width, object)[:width, None])
            numbers = [columns[i][0] for i in layout.numeric]
            decimal = decimal or cells.decimal_mark(numbers)
            mark = decimal or _find_decimal(numbers, layout.separator == ";")
            with contextlib.suppress(ValueError):  # Plain numbers are parsed all at once.
                parsed: Any = np.array(numbers, float)[:, None] if mark == "." else []
                for index, column in zip(layout.numeric, parsed, strict=False):
                    columns[index] = column
            yield Table(source, layout.names, columns, layout.numeric, [number], mark, (), count)


@contextlib.contextmanager
def _named(source: str) -> Iterator[None]:
    try:
        yield
    except (InputError, csv.Error) as error:
        raise InputError(f"cannot read {source}: {error}") from error


def _head(lines: Iterator[str]) -> list[str]:
    """Take enough lines to see past any notes, which seldom begin with a digit."""
    head, n_lines, sizes = [], 0, []
    for line in lines:
        head.append(line)
        n_lines += bool(line.strip()) and not COMMENT.match(line)
        if line.lstrip(' \t"+-.')[:1].isdigit():
            sizes.append(len(line))
        if n_lines == _HEAD_LINES or len(sizes) == _HEAD_ROWS or sum(sizes[1:]) > _HEAD_CHARACTERS:
            break
    return head


def _layout(head: list[str], separator: str | None, decimal: str | None) -> Layout | None:
    if any("\0" in line for line in head):
        raise InputError("it is not text, and its suffix is not that of a known format")
    if decimal is not None:
        checks.choice("decimal", decimal, (".", ","))
    if separator is not None and separator not in _SEPARATORS.values():
        separator = _SEPARATORS[checks.choice("separator", separator, _SEPARATORS)]
    return find_layout(head, separator, decimal)


def _rows(lines: Iterable[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each line of data."""
    for number, line in itertools.islice(enumerate(lines, 1), layout.first_line - 1, None):
        if not COMMENT.match(line) and any(row := split(line, layout.separator)):
            yield number, row


def _find_decimal(numbers: list[str], may_be_comma: bool) -> str | None:
    """Return the decimal mark, or None if 1.234 or 1,234 could be a thousand and more."""
    return cells.decimal_mark(numbers) or (None if may_be_comma or "," in "".join(numbers) else ".")


def _points_may_group(frame: pd.DataFrame) -> bool:
    """Tell whether a column is like 998, 999, 1.003, where the point seems to mark thousands."""
    values = frame.select_dtypes(float).abs().to_numpy()
    is_whole = values == np.floor(values)
    whole, other = (np.fmax.reduce(values, where=at, initial=0) for at in (is_whole, ~is_whole))
    return bool(((other > 1) & (whole > np.maximum(2 * other, 99)) & (whole < 1000)).any())


def _parse(
    text: str, start: int, file: Path | None, layout: Layout, width: int, decimal: str | None
) -> pd.DataFrame:
    """Return a row for each line from ``start`` on, by its number. A comment's is empty."""
    separator, skipped = layout.separator, layout.first_line - 1
    if any(text.find(mark[0], start) >= 0 and text.find(mark, start) >= 0 for mark in _COMMENTS):
        lines = (" \n" if COMMENT.match(line) else line for line in _LINE.findall(text, start))
        text, start, file = "".join(lines), 0, None
    file = file if _PLAIN_LINES.fullmatch(text, 0, start) else None
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                file or io.BytesIO(b"\n" * skipped + text[start:].encode()),
                compression=None,
                sep=r"\s+" if separator == " " else separator,
                decimal=decimal or NO_MARK,
                names=range(width + (separator != NO_MARK)),  # One more shows a stray cell.
                skiprows=skipped,
                skip_blank_lines=False,
                skipinitialspace=separator != " " and text.find(" ", start) >= 0,  # It is slow.
                keep_default_na=False,
                na_values=[""],
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise InputError(f"a quote on line {int(found[1]) + 1} is never closed") from error
        raise InputError(f"{str(error).rpartition('error: ')[2].strip()}. {_NOTE}") from error
    return frame.set_axis(frame.index + layout.first_line)


def _data_rows(frame: pd.DataFrame, layout: Layout, text: str) -> pd.DataFrame:
    """Return the rows without the empty ones and the footnotes, if no value is lost that way."""
    width, last = len(layout.names), layout.numeric[-1]
    for spare in frame.columns[width:]:
        if line := frame[spare].first_valid_index():
            raise InputError(f"line {line} has more cells than the header. {_NOTE}")
    if frame[last].hasnans:
        frame = frame.dropna(how="all")
    if width == 1 and len(frame) <= frame.index[-1] - frame.index[0]:
        lines = _LINE.findall(text)
        for line in pd.RangeIndex(*frame.index[[0, -1]]).difference(frame.index):
            if not COMMENT.match(lines[line - 1]):
                raise InputError(f"line {line} is empty. In a single column, a value is missing")
    while width > 1 and _is_note(frame[0].iloc[-1], frame[0].iloc[0]):
        if frame.iloc[-1].count() > 1 or " " not in frame[0].iloc[-1].strip():
            raise InputError(f"line {frame.index[-1]} is no row of data. {_NOTE}")
        frame = frame.iloc[:-1]
    # Between spaces, an empty cell cannot be seen, and those after it would move to the left.
    if layout.separator == " " and frame[last].hasnans:
        raise InputError(f"line {frame[last].isna().idxmax()} has too few cells. {_NOTE}")
    return frame


def _is_note(label: Any, first_label: Any) -> bool:
    """Tell whether a row begins with "Total", or with words where others have numbers or dates."""
    label, first_label = cells.text(label), cells.text(first_label)
    for is_alike in (cells.is_number, cells.is_date):
        if is_alike(first_label):
            return not (is_alike(label) or cells.is_missing(label))
    return bool(_SUMMARY.match(label)) and not _SUMMARY.match(first_label)
