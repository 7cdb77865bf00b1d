"""The class of each step, as words or numbers."""

import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError, checks
from qreverb.files import cells
from qreverb.files.arrays import open_record
from qreverb.files.containers import OPENERS, member_type, read_member
from qreverb.files.frames import READERS
from qreverb.files.layout import COMMENT
from qreverb.files.matlab import load_older
from qreverb.files.opening import Source, locate, pick, reading
from qreverb.files.steps import find_key, rows_in_order
from qreverb.files.tables import decode, read_table

_MIN_CLASS = 5  # steps. Fewer could not be trained and tested on.
_FLOATS_A_WORD = 8  # besides its letters, since each becomes a Python object


def read_labels(path: Source, *, time: str | bool = True, **text_options: Any) -> NDArray[Any]:
    """Return a label for each step: from an array, a table's column, or a text with one a line.

    A rare spelling in other letter case is taken for the usual one.

    Args:
        path: The file, as for ``read_array``. Of a table with several columns, name one.
        time: A table's column of steps or times, as for ``read_features``.
        text_options: ``separator`` and ``decimal``, as for ``read_table``.

    Returns:
        Words or numbers, shape (T,).

    >>> np.savetxt("labels.txt", ["class", *["cat", "dog"] * 3, "Cat"], "%s")
    >>> qr.files.read_labels("labels.txt").tolist()
    ['cat', 'dog', 'cat', 'dog', 'cat', 'dog', 'cat']
    """
    file, name = locate(checks.path("path", path))
    file.stat()  # A missing file is not a damaged one.
    if (suffix := file.suffix.lower()) in OPENERS:
        with reading(file):
            words = _arrays_of_words(file)
        last = cells.folded(re.split("[./]", name or "")[-1])
        if any(last in ("", cells.folded(each.rpartition("/")[2])) for each in words):
            found = words[pick(file, name and name.replace(".", "/"), words)]
            return _as_labels(np.char.strip(found.astype(str)).ravel().tolist(), str(file))
        with open_record(path) as record:
            return _whole(record.load_steps())
    if suffix not in READERS and (lines := _one_a_line(file)) is not None:
        return _as_labels(lines, str(file))
    table = read_table(path, **text_options)
    key = find_key(table, time)
    columns = table.picked or [
        i for i in range(len(table.names)) if i != key and i not in table.roles
    ]
    if len(columns) != 1:
        raise InputError(f"name the column of labels in {file}, as in {file}:{table.names[-1]}")
    texts = np.array(table.text(columns[0]))[rows_in_order(table, key, time)[0]]
    return _as_labels(texts.tolist(), table.source)


def _arrays_of_words(file: Path) -> dict[str, NDArray[Any]]:
    """Return those in a file of arrays, by their paths. MATLAB's are in cells or struct arrays."""
    import h5py

    if h5py.is_hdf5(file):
        with h5py.File(file, "r") as root:
            paths: list[str] = []
            root.visit(paths.append)
            nodes = {path: root[path] for path in paths if getattr(root[path], "shape", ())}
            texts = {path: n for path, n in nodes.items() if h5py.check_string_dtype(n.dtype)}
            size = sum(
                node.size * (_FLOATS_A_WORD + node.dtype.itemsize) for node in texts.values()
            )
            checks.memory(f"the text in {file}", size)
            return {path: node.asstr()[()] for path, node in texts.items()}
    if (suffix := file.suffix.lower()) == ".mat":
        loaded = load_older(file, ("char", "cell", "struct"), simplify_cells=True)
        return dict(_words_within("", loaded))
    if suffix == ".npz":
        with zipfile.ZipFile(file) as archive:
            names = [each for each in archive.namelist() if member_type(archive, each).kind in "US"]
            return {each.removesuffix(".npy"): read_member(archive, each) for each in names}
    stored = np.load(file, mmap_mode="r") if suffix == ".npy" else np.empty(0)
    return {"": stored} if stored.dtype.kind in "US" else {}


def _words_within(path: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = {field: [each[field] for each in value] for field in value[0]}
    if isinstance(value, dict):
        for field, member in value.items():
            yield from _words_within(f"{path}/{field}".lstrip("/"), member)
    elif (
        isinstance(value, list | np.ndarray)
        and len(value)
        and all(isinstance(each, str) for each in value)
    ):
        yield path, np.array(value, str)


def _one_a_line(file: Path) -> list[str] | None:
    """Return the labels in a text, or None if its lines also hold a step or other columns."""
    lines = [line.strip() for line in decode(file)[0].splitlines() if not COMMENT.match(line)]
    lines = [line.strip('"') for line in lines if line.strip(',;" ')]
    if not lines:
        raise InputError(f"{file} holds no labels")
    if set(lines[-1]) & set(",;\t") or 2 * len(set(lines)) > len(lines):
        return None
    # A class recurs, and a title or a header does not.
    counts = Counter(map(str.casefold, lines))
    return list(itertools.dropwhile(lambda line: counts[line.casefold()] == 1, lines))


def _as_labels(texts: list[str], source: str) -> NDArray[Any]:
    if "" in texts:
        raise InputError(f"{source}, row {texts.index('') + 1}: the label is missing")
    if np.isfinite(numbers := [cells.number(text, ".") for text in set(texts)]).all():
        values = dict(zip(set(texts), numbers, strict=True))
        return _whole(np.array([values[text] for text in texts]))
    texts = list(map(cells.composed, texts))
    counts = Counter(texts)
    usual = {text.casefold(): text for text, _ in reversed(counts.most_common())}
    return np.array(
        [text if counts[text] >= _MIN_CLASS else usual[text.casefold()] for text in texts]
    )


def _whole(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers if (numbers % 1).any() else numbers.astype(int)
