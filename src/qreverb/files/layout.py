"""What the first lines of a text say: its separator, its header, and where its rows begin."""

import csv
import itertools
import re
import statistics
from typing import NamedTuple

from qreverb.core import InputError
from qreverb.files import cells

NO_MARK = "\x01"
"""The separator of a single column, and the decimal mark while that is unknown."""

# A row may begin with a spreadsheet's error value, and is data then.
COMMENT = re.compile(r'\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|"?sep=.?"?\s*$)')

_EMPTY_OR_RULE = re.compile(r'[\s,;|"]*|(?=.*(---|===|___|\*\*\*))[-=_*+|:,;\s]++')
_DIGIT = re.compile(r"\d")
_SAMPLE = 9  # rows, enough to outvote a damaged one or a footnote


class Layout(NamedTuple):
    """How a table is written. A column with no name has "", and lines count from 1."""

    separator: str
    names: list[str]
    numeric: list[int]
    first_line: int


def split(line: str, separator: str) -> list[str]:
    """Return the cells of a line."""
    text = line.replace("\t", " ").strip() if separator == " " else line
    row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [" ".join(cell.split()) for cell in row]


def find_layout(head: list[str], separator: str | None, decimal: str | None) -> Layout | None:
    """Return the layout that the first lines show, or None if they hold no row of numbers."""
    texts = {
        line: text
        for line, text in enumerate(head, 1)
        if not (COMMENT.match(text) or _EMPTY_OR_RULE.fullmatch(text))
    }
    separator = separator or _find_separator(list(texts.values()), decimal)
    rows = {line: split(text, separator) for line, text in texts.items()}
    columns = _typical_columns(list(rows.values()))
    if not (numeric := [i for i, column in enumerate(columns) if cells.are_numbers(column)]):
        return None
    width = max(i + 1 for i, column in enumerate(columns) if any(column))
    dated = [i for i in set(range(width)).difference(numeric) if cells.is_date(columns[i][0])]

    def is_labels(row: list[str]) -> bool:
        if len(row) <= max(numeric + dated) or any(cells.is_date(row[i]) for i in dated):
            return False
        if _is_numbering(row):  # Above whole numbers, it may be a row of data.
            return not (row[0] and columns[-1][1:] and columns[-1][0].lstrip("-").isdigit())
        names = [row[i] for i in numeric if not cells.is_missing(row[i])]
        return 2 * len(names) >= len(numeric) and not any(map(cells.is_number, names))

    def is_data(row: list[str]) -> bool:
        return (
            len(row) > max(numeric + dated)
            and all(cells.are_numbers([row[i]]) for i in numeric)
            and all(_DIGIT.search(row[i]) for i in dated)
            and not is_labels(row)
        )

    above = list(itertools.takewhile(lambda line: not is_data(rows[line]), rows))
    if labels := [line for line in above if is_labels(rows[line])]:
        # All below the header is data, so that a damaged first row is reported and not dropped.
        first = next((line for line in rows if line > labels[-1]), len(head) + 1)
        is_units = all(cells.is_unit(rows[labels[-1]][i]) for i in numeric)
        header = labels[-1] - 1 if is_units and labels[-1] - 1 in labels else labels[-1]
        names = _names(texts[header], separator, width)
    else:
        first = next(n for n in rows if n not in above or _is_row(n, rows[n], separator, width))
        # np.savetxt writes its header as a comment.
        comment = head[first - 2].lstrip("#%/ ") if first > 1 and first - 1 not in rows else ""
        names = _names(comment, separator, width)
        names = names if len(names) == width and is_labels(names) else []
    return Layout(separator, names + [""] * (width - len(names)), numeric, first)


def _typical_columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    """Return the columns of the table's last rows here, of those that have the usual width."""

    def n_keyed(run: list[list[str]]) -> int:
        return max(sum(cells.is_date(row[0]) or cells.is_number(row[0]) for row in run), 1)

    # Settings above a table and statistics below it hold numbers too, but are few or named.
    runs = itertools.groupby(reversed(rows), lambda row: any(map(cells.is_number, row)))
    last = max((list(run) for has_numbers, run in runs if has_numbers), key=n_keyed, default=[])
    last = last[:_SAMPLE]
    usual = last and statistics.mode(map(len, last))
    return list(zip(*(row for row in last if len(row) == usual), strict=True))


def _is_numbering(row: list[str]) -> bool:
    """Tell whether a row is 0, 1, 2, ..., as pandas heads columns, perhaps beside its index."""
    labels = row if row[0] else row[1:]
    return len(row) > 1 and labels == [str(index) for index in range(len(labels))]


def _is_row(line: int, row: list[str], separator: str, width: int) -> bool:
    """Tell a damaged row from a title, in a table with no header."""
    if all(cells.is_number(cell) or cells.is_missing(cell) for cell in row):
        return True
    if sum(map(bool, row)) == 1 or (separator == " " and len(row) != width):
        return False
    raise InputError(
        f"line {line} is neither a header for {width} columns nor a row of numbers: "
        f"{separator.join(row)[:60]!r}. If it is a note, begin it with #"
    )


def _names(header: str, separator: str, width: int) -> list[str]:
    """Where spaces separate, a name may have them too, as in "Time (s)" or "Lake level"."""
    names = split(header.rstrip().rstrip(separator), separator)
    if separator != " " or len(names) == width:
        return names
    readings = (re.split(gap, header.strip()) for gap in (r"\s+(?![\s(\[])", r"\s\s+"))
    return next((names for names in readings if len(names) == width), [])


def _find_separator(texts: list[str], decimal: str | None) -> str:
    """Return the separator that leaves the most digits in cells that are numbers."""
    sample = [text for text in texts if _DIGIT.search(text)][-_SAMPLE:]

    def digits(separator: str) -> int:
        cut = [row for text in sample if separator in text and (row := split(text, separator))[1:]]
        uncut = [text for text in sample if separator not in text and cells.is_number(text.strip())]
        numbers = "".join(cell for row in cut for cell in row if cells.is_number(cell))
        return len(_DIGIT.findall(numbers)) * (len(cut) > len(uncut))

    best = max("\t;|,", key=digits)
    if digits(best) and not (best == "," and _commas_are_decimal(texts, decimal)):
        return best
    return " " if digits(" ") else NO_MARK


def _commas_are_decimal(texts: list[str], decimal: str | None) -> bool:
    """Tell 1,5 as one number from 1,5 as two."""
    rows = [text.split() for text in texts]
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
