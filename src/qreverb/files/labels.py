"""The class of each step, as words or numbers."""

import itertools
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError, checks
from qreverb.files import cells
from qreverb.files.arrays import open_record
from qreverb.files.containers import OPENERS
from qreverb.files.frames import READERS
from qreverb.files.layout import COMMENT
from qreverb.files.opening import Source, locate, reading
from qreverb.files.steps import find_key, rows_in_order
from qreverb.files.tables import decode, read_table


def read_labels(path: Source, *, time: str | bool = True, **text_options: Any) -> NDArray[Any]:
    """Return a label for each step: from an array, a table's column, or a text with one a line.

    Words that differ only in letter case are one class. The options are those of ``read_features``.
    """
    file = locate(checks.path("path", path))[0]
    file.stat()  # A missing file is not a damaged one.
    if (suffix := file.suffix.lower()) == ".npy":
        with reading(file):
            stored = np.load(file, mmap_mode="r")
        if stored.dtype.kind in "US":
            return _as_labels(np.char.strip(stored.astype(str)).ravel().tolist(), str(file))
    if suffix in OPENERS:
        with open_record(path) as record:
            return _whole(record.load_steps())
    if suffix not in READERS:
        lines = [line.strip() for line in decode(file)[0].splitlines() if not COMMENT.match(line)]
        lines = [line.strip('"') for line in lines if line.strip(',;" ')]
        if not any(mark in line for line in lines[-1:] for mark in ",;|\t") and _recur(lines):
            # A class recurs, and a title or a header does not.
            counts = Counter(map(str.casefold, lines))
            rows = itertools.dropwhile(lambda line: counts[line.casefold()] == 1, lines)
            return _as_labels(list(rows), str(file))
    table = read_table(path, **text_options)
    key = find_key(table, time)
    columns = table.picked or [
        i for i in range(len(table.names)) if i != key and i not in table.roles
    ]
    if len(columns) != 1:
        raise InputError(f"name the column of labels in {file}, as in {file}:{table.names[-1]}")
    texts = np.array(table.text(columns[0]))[rows_in_order(table, key, time)[0]]
    return _as_labels(texts.tolist(), table.source)


def _recur(lines: list[str]) -> bool:
    """Tell lines that are labels from lines that also hold a step."""
    return 2 * len(set(lines)) <= len(lines)


def _as_labels(texts: list[str], source: str) -> NDArray[Any]:
    if "" in texts:
        raise InputError(f"{source}, row {texts.index('') + 1}: the label is missing")
    if np.isfinite(numbers := [cells.number(text, ".") for text in set(texts)]).all():
        values = dict(zip(set(texts), numbers, strict=True))
        return _whole(np.array([values[text] for text in texts]))
    usual = {text.casefold(): text for text, _ in reversed(Counter(texts).most_common())}
    return np.array([usual[text.casefold()] for text in texts])


def _whole(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers if (numbers % 1).any() else numbers.astype(int)
