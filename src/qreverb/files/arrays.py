"""Arrays and series of states, from files of any format."""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.files.containers import OPENERS, open_container
from qreverb.files.entries import is_many, numbered, stacked, step_files
from qreverb.files.opening import Source, locate
from qreverb.files.record import Record
from qreverb.gaussian.algebra import from_elements, has_means
from qreverb.gaussian.conventions import from_convention
from qreverb.gaussian.physicality import check_state_series, has_state_shape

_ELEMENT = re.compile(r"(?:[^\W_]+_|[vcσ])?([xqp])(\d{0,3})_?([xqp])(\d{0,3})", re.I)
_MEAN = re.compile(r"(?:mean_?|mu_?|μ_?)?([xqp])(\d{0,3})(?:_?mean)?", re.I)


def read_array(path: Source, *, separator: str | None = None, decimal: str | None = None) -> Array:
    """Return every number in a file, in the file's order. All must be finite.

    The suffix tells the format: .npy, .npz, .h5, .hdf5, .hdf, .nc, .mat, .xlsx, .ods, .parquet,
    .tdms, or otherwise delimited text, perhaps with .gz. MATLAB's vectors become flat.

    Args:
        path: The file. ``"run.h5:detector/x"`` names one of several arrays, ``"run.csv:x1,x2"``
            columns, and ``"run.xlsx:Sheet2/x1,x2"`` a sheet too. A folder or a pattern of numbered
            files, and a group of numbered arrays, are stacked along a first axis.
        separator: As for ``read_table``.
        decimal: As for ``read_table``.

    Returns:
        An array in its stored shape, or a table as (rows, columns).

    >>> np.savez("run.npz", drive=[0.1, 0.2], counts=[[3, 0], [1, 2]])
    >>> qr.files.read_array("run.npz:counts")
    array([[3., 0.],
           [1., 2.]])
    """
    file = locate(checks.path("path", path))[0]
    if file.suffix.lower() in OPENERS or is_many(file):
        with open_record(path, time=False, separator=separator, decimal=decimal) as record:
            return record.load()
    from qreverb.files.tables import read_table

    return read_table(path, separator=separator, decimal=decimal).numbers()


def read_states(path: Source, *, order: str = "xpxp", hbar: float = 2.0, **options: Any) -> Array:
    """Return the series of covariance matrices in a file, in qreverb's convention.

    The file holds shape (T, 2k, 2k) or (2k, 2k, T), or a row a state: all its elements, or its
    upper triangle row by row. Columns named like xp or x1p2 may come in any order. States with
    means have shape (T, 2k, 2k + 1), or further columns named like x or p2 beside those.

    Args:
        path: The file, as for ``read_array``.
        order: The file's order of quadratures, "xpxp" or "xxpp".
        hbar: The file's vacuum is (ħ / 2) I.
        options: ``time``, as for ``read_features``, and those of ``read_array``.

    Returns:
        Shape (T, 2k, 2k), or (T, 2k, 2k + 1) with means.

    >>> np.savetxt("states.csv", [[0.25, 1, 0]], delimiter=",", header="xx,pp,xp")
    >>> qr.files.read_states("states.csv", hbar=1)
    array([[[0.5, 0. ],
            [0. , 2. ]]])
    """
    with open_record(checks.path("path", path), **options) as record:
        return as_states(record, order, hbar)


def as_states(record: Record, order: str, hbar: float) -> Array:
    """Return what ``read_states`` does, for a file that is open."""
    values, named = record.load_steps(), _by_names(record)
    if named is not None:
        values, order = values[:, named], "xpxp"
    if (matrices := _as_matrices(values)) is None:
        raise InputError(
            f"{record.source} must hold covariance matrices: shape (T, 2k, 2k), or rows of 3 or 4 "
            f"numbers for one mode, 10 or 16 for two, and so on. It has shape {values.shape}"
        )
    return check_state_series(record.source, from_convention(matrices, order=order, hbar=hbar))


def _by_names(record: Record) -> list[list[int]] | None:
    """Return the column of each element of a state, if names such as xp or x1p2 spell all out."""
    places, means = {}, {}
    for column, name in enumerate(record.names):
        if found := _ELEMENT.fullmatch(name):
            places[tuple(sorted(_quadrature(*found.group(i, i + 1)) for i in (1, 3)))] = column
        elif found := _MEAN.fullmatch(name):
            means[_quadrature(*found.groups())] = column
    indices = range(math.isqrt(2 * len(places)))
    if not places or set(places) != set(itertools.combinations_with_replacement(indices, 2)):
        return None
    if means and set(means) != set(indices):
        raise InputError(
            f"{record.source} must have the means of all quadratures or of none, but has "
            f"{', '.join(record.names[column] for column in means.values())}"
        )
    rows = [[places[min(i, j), max(i, j)] for j in indices] for i in indices]
    return [[*row, means[i]] for i, row in enumerate(rows)] if means else rows


def _quadrature(letter: str, mode: str) -> int:
    return 2 * (int(mode or 1) - 1) + (letter.lower() == "p")


def _as_matrices(values: Array) -> Array | None:
    """Return numbers as a series of matrices (T, 2k, 2k), if their layout allows."""
    if values.ndim == 3:
        layouts = sorted([values, np.moveaxis(values, -1, 0)], key=has_means)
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


@contextlib.contextmanager
def open_record(
    given: Any,
    name: str = "record",
    known: Sequence[str] = (),
    *,
    time: str | bool = True,
    **text_options: Any,
) -> Iterator[Record]:
    """Open a file with a row a step, or wrap an array that is called ``name`` in messages.

    For a table, see ``steps.as_record``.
    """
    if not isinstance(given, str | os.PathLike):
        yield given if isinstance(given, Record) else _in_memory(name, given)
        return
    file, wanted = locate(given)
    if is_many(file):
        files = step_files(file)
        folder = Path(os.path.commonpath([each.parent for each in files]))

        def open_one(path: str) -> contextlib.AbstractContextManager[Record]:
            member = f"{folder / path}:{wanted}" if wanted else folder / path
            return open_record(member, name, known, time=time, **text_options)

        paths = [str(each.relative_to(folder)) for each in files]
        with open_one(min(paths)) as example:
            known = known or example.names  # so that all entries have their columns in one order
        yield numbered(str(file), paths, open_one)
        return
    file.stat()  # A missing file is not a damaged one.
    if file.suffix.lower() in OPENERS:
        with open_container(file, wanted) as record:
            yield record
    else:
        from qreverb.files.steps import as_record
        from qreverb.files.tables import read_table

        yield as_record(read_table(given, **text_options), known, time)


def _in_memory(name: str, given: Any) -> Record:
    """A list of arrays whose shapes differ holds one a step."""
    if not (checks.is_several(given) and len(set(map(np.shape, given))) > 1):
        return Record.of(name, given)
    return stacked(
        name, len(given), lambda step: contextlib.nullcontext(Record.of(name, given[step]))
    )
