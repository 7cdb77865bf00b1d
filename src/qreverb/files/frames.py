"""Tables that are not text: spreadsheets, Parquet, TDMS, and arrays with one or two axes.

A reader returns the table and, of what follows ``FILE:``, the part that names its columns.
"""

import csv
import importlib
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from qreverb.core import InputError, checks
from qreverb.files import cells
from qreverb.files.containers import OPENERS, open_container
from qreverb.files.opening import pick
from qreverb.files.table import Table, numeric_columns
from qreverb.files.text import parse_table

TOO_LARGE = "Store it as NPY or HDF5"

_FLOATS_A_CELL = 40  # A cell of a sheet passes through a Python object and text.


def _of_frame(source: str, frame: Any) -> Table:
    """Return a DataFrame as a table. An index that is more than its row numbers comes first."""
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    columns = [column.array for _, column in frame.items()]
    if not (numeric := numeric_columns(columns)):
        raise InputError(f"{source} holds no rows of numbers")
    return Table(source, list(map(str, frame.columns)), columns, numeric)


def _read_array(file: Path, name: str | None, decimal: str | None) -> tuple[Table, str | None]:
    with open_container(file, name) as record:
        if not record.shape or sum(length > 1 for length in record.shape[1:]) > 1:
            raise InputError(f"{record.source} is no table: it has shape {record.shape}")
        frame = pd.DataFrame(record.load().reshape(record.shape[0], -1), record.times())
    label = record.source.removeprefix(str(file)).lstrip(":") or "column"
    frame.columns = [f"{label} {i + 1}" for i in frame] if frame.shape[1] > 1 else [label]
    return _of_frame(record.source, frame), None


def _library(name: str, file: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"reading {file} needs {name.partition('.')[0]}: pip install 'qreverb[files]'"
        ) from error


def _part(file: Path, name: str | None, parts: list[str], kind: str) -> tuple[str, str | None]:
    """Split ``"part/x,y"`` into a sheet or group, and its columns. An only one needs no name."""
    first, _, rest = (name or "").lstrip("/").partition("/")
    if len(parts) == 1 and first.casefold() != parts[0].casefold():
        return parts[0], name
    return pick(file, first, parts, kind), rest or None


def _read_sheet(file: Path, name: str | None, decimal: str | None) -> tuple[Table, str | None]:
    """A sheet is read as the text that it shows, since it has titles and notes as text does."""
    calamine = _library("python_calamine", file)
    with zipfile.ZipFile(file) as archive:
        checks.memory(f"reading {file}", sum(e.file_size for e in archive.infolist()), TOO_LARGE)
    try:
        with calamine.CalamineWorkbook.from_path(file) as book:
            sheets = {
                each: book.get_sheet_by_name(each, load_merged_cells=False)
                for each in book.sheet_names
            }
    except calamine.CalamineError as error:
        raise ValueError(error) from error
    n_cells = sum((each.total_height + 1) * (each.total_width + 1) for each in sheets.values())
    checks.memory(f"reading {file}", _FLOATS_A_CELL * n_cells, "Is a stray cell far out?")
    grids = {key: sheet.to_python(skip_empty_area=False) for key, sheet in sheets.items()}
    filled = [key for key in grids if _has_rows(grids[key])] or [key for key in grids if grids[key]]
    sheet, columns = _part(file, name, filled, "sheet")
    text, margin = io.StringIO(), sheets[sheet].start[1]
    csv.writer(text, delimiter="\t").writerows(map(_shown, row[margin:]) for row in grids[sheet])
    return parse_table(text.getvalue(), f"{file}:{sheet}", "tab", decimal), columns


def _has_rows(grid: list[list[Any]]) -> bool:
    """Tell a sheet of data from one of notes, which may hold a number too."""
    rows = (row for row in grid if any(cells.is_number(cells.text(cell)) for cell in row))
    return bool(next(rows, None) and next(rows, None))


def _shown(cell: Any) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).split())
    # A fourth decimal shows that the point in 1.234 does not mark thousands.
    text = cells.text(cell)
    return text + "0" * ("." in text and not cells.decimal_mark([text]))


def _read_parquet(file: Path, name: str | None, decimal: str | None) -> tuple[Table, str | None]:
    with _library("pyarrow.parquet", file).ParquetFile(file) as stored:
        size = stored.metadata.num_rows * stored.metadata.num_columns
        checks.memory(f"reading {file}", 3 * size, TOO_LARGE)
        return _of_frame(str(file), stored.read().to_pandas()), name


def _read_tdms(file: Path, name: str | None, decimal: str | None) -> tuple[Table, str | None]:
    with _library("nptdms", file).TdmsFile.open(file) as stored:
        if stored.file_status.incomplete_final_segment:
            raise EOFError("its last segment is incomplete")
        groups = [group.name for group in stored.groups() if any(map(len, group.channels()))]
        group, columns = _part(file, name, groups, "group")
        lengths = [len(channel) for channel in stored[group].channels()]
        checks.memory(f"reading {file}", 3 * len(lengths) * max(lengths), TOO_LARGE)
        return _of_frame(f"{file}:{group}", stored[group].as_dataframe()), columns


READERS: dict[str, Callable[[Path, str | None, str | None], tuple[Table, str | None]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".ods"), _read_sheet),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    ".tdms": _read_tdms,
    **dict.fromkeys(OPENERS, _read_array),
}
