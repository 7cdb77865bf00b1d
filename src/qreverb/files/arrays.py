"""Arrays and series of states, from files of any format."""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qreverb import checks
from qreverb.checks import Array
from qreverb.errors import InputError
from qreverb.files.containers import OPENERS, open_container
from qreverb.files.record import Record
from qreverb.files.steps import as_record
from qreverb.files.tables import read_table
from qreverb.physics.gaussian import from_elements
from qreverb.states.conventions import from_convention
from qreverb.states.physicality import check_state_series, has_state_shape

Source = str | os.PathLike[str]

_ELEMENT = re.compile(r"(?:[^\W_]+_|[vcσ])?([xqp])(\d{0,3})_?([xqp])(\d{0,3})", re.I)


def read_array(path: Source, *, separator: str | None = None, decimal: str | None = None) -> Array:
    """Return the finite numbers in a file. ``"run.h5:detector/x"`` names one of several arrays.

    The suffix tells the format: .npy, .npz, .h5, .hdf5, .hdf, .mat, or otherwise delimited text.
    Of a table, the columns of numbers other than times are read, or those named as in
    ``"run.csv:x1,x2"``. MATLAB's vectors become flat. ``separator`` and ``decimal`` are those of
    ``read_table``.
    """
    with open_record(checks.path("path", path), separator=separator, decimal=decimal) as record:
        return record.load()


def read_states(path: Source, *, order: str = "xpxp", hbar: float = 2.0, **options: Any) -> Array:
    """Return the series of covariance matrices in a file, in qreverb's convention.

    The file holds shape (T, 2k, 2k) or (2k, 2k, T), or a row a state: all its elements, or its
    upper triangle row by row. Columns named like xp or x1p2 may come in any order.

    Args:
        path: The file, as for ``read_array``.
        order: The file's order of quadratures, "xpxp" or "xxpp".
        hbar: The file's vacuum is (ħ / 2) I.
        options: Those of ``read_array``.
    """
    with open_record(checks.path("path", path), **options) as record:
        values, named = record.load(), _by_names(record)
    if named is not None:
        values, order = values[:, named], "xpxp"
    if (matrices := _as_matrices(values)) is None:
        raise InputError(
            f"{record.source} must hold covariance matrices: shape (T, 2k, 2k), or rows of 3 or 4 "
            f"numbers for one mode, 10 or 16 for two, and so on. It has shape {values.shape}"
        )
    return check_state_series(record.source, from_convention(matrices, order=order, hbar=hbar))


def _by_names(record: Record) -> list[int] | None:
    """Return the columns of the upper triangle, if names such as xp or x1p2 spell all of it out."""
    places = {}
    for column, name in enumerate(record.names):
        if found := _ELEMENT.fullmatch(name):
            ends = (
                2 * (int(mode or 1) - 1) + "xqp".index(kind.lower()) // 2
                for kind, mode in (found.group(1, 2), found.group(3, 4))
            )
            places[tuple(sorted(ends))] = column
    size = math.isqrt(2 * len(places))
    pairs = [(i, j) for i in range(size) for j in range(i, size)]
    return [places[pair] for pair in pairs] if places and set(places) == set(pairs) else None


def _as_matrices(values: Array) -> Array | None:
    """Return numbers as a series of matrices (T, 2k, 2k), if their layout allows."""
    if values.ndim == 3:
        layouts = values, np.moveaxis(values, -1, 0)
        return next((each for each in layouts if has_state_shape(each.shape)), None)
    width = values.shape[1] if values.ndim == 2 else 0
    size, side = math.isqrt(width), math.isqrt(2 * width)
    is_triangle = side * (side + 1) == 2 * width and has_state_shape((side, side))
    if size**2 == width and has_state_shape((size, size)):
        full = values.reshape(-1, size, size)
        # 36 numbers are three modes in full, or the triangle of four.
        if not is_triangle or np.allclose(full, full.mT):
            return full
    return from_elements(values) if is_triangle else None


def locate(path: Source) -> tuple[Path, str | None]:
    """Split ``"file:name"`` into the file, and the name of an array or of columns in it."""
    whole = Path(path).expanduser()
    with contextlib.suppress(OSError):  # With its columns, a name may be too long for a file.
        if whole.exists():
            return whole, None
    for index, character in enumerate(text := str(whole)):
        if character == ":" and Path(text[:index]).is_file():
            return Path(text[:index]), text[index + 1 :]
    return whole, None


def is_text(file: Path) -> bool:
    """Tell whether a file is read as delimited text."""
    return file.suffix.lower() not in OPENERS


@contextlib.contextmanager
def open_record(
    given: Any, name: str = "record", known: Sequence[str] = (), **text_options: Any
) -> Iterator[Record]:
    """Open a file, or wrap an array that is called ``name`` in messages.

    A table's columns are put in the order of the ``known`` names, if it has them.
    """
    if not isinstance(given, str | os.PathLike):
        yield given if isinstance(given, Record) else Record.of(name, given)
        return
    file, wanted = locate(given)
    file.stat()  # A missing file is not a damaged one.
    if is_text(file):
        yield as_record(
            read_table(file, **text_options), wanted.split(",") if wanted else None, known
        )
        return
    with open_container(file, wanted and wanted.replace(os.sep, "/")) as record:
        yield record
