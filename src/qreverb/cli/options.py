"""Options that several commands share."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from qreverb.errors import InputError

Realizations = Annotated[int, typer.Option(help="Random realizations to average over.")]
Seed = Annotated[int, typer.Option(help="The root of every random draw.")]
Workers = Annotated[int | None, typer.Option(help="Jobs at once. [default: all cores]")]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler to run the jobs on.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]
Separator = Annotated[
    str | None, typer.Option(help="Of text files: , ; | tab or space. [default: as found]")
]
Decimal = Annotated[str | None, typer.Option(help="Of text files: . or , [default: as found]")]
Time = Annotated[
    str | None, typer.Option(help="A table's column of steps or times. [default: by its header]")
]
NoTime = Annotated[bool, typer.Option("--no-time", help="A table's rows are consecutive steps.")]

Record = Annotated[
    Path,
    typer.Argument(
        help="A table, a file of arrays, or a folder or a quoted pattern with a file a step. "
        "FILE:NAME picks an array, a group or columns."
    ),
]
Vacuum = Annotated[
    Path | None, typer.Option(help="For homodyne samples: a record with the signal blocked.")
]
Dark = Annotated[Path | None, typer.Option(help="A record with the local oscillator blocked too.")]
VacuumVariance = Annotated[
    float | None, typer.Option(min=0, help="In place of --vacuum, for calibrated samples.")
]
Levels = Annotated[int | None, typer.Option(help="For photon counts: the levels to tell apart.")]
Axes = Annotated[str, typer.Option(help="The order of the axes of a record of single shots.")]
Shots = Annotated[int | None, typer.Option(help="Shots a step, if the record has a row a shot.")]
TemporalMode = Annotated[
    Path | None, typer.Option(help="For raw traces: the weights that make a shot of one.")
]
Means = Annotated[
    bool | None, typer.Option(help="Take the samples' means as features too. [default: if complex]")
]
Offset = Annotated[int | None, typer.Option(help="Row t + offset belongs to input t.")]
Plot = Annotated[Path | None, typer.Option(help="A picture to write: .png, .pdf or .svg.")]


def time_column(time: str | None, no_time: bool) -> str | bool:
    """Return the two options as one: a column's name, True to find it, or False for none."""
    return not no_time and (time or True)


def check_time_was_found(time: str | None, *records: Any) -> None:
    """Refuse a ``--time`` that names a column in none of these records."""
    from qreverb.files.cells import folded

    if time and all(folded(record.key or "") != folded(time) for record in records):
        raise InputError(f"--time names the column {time!r}, but no table here has it")


def say_what_was_read(record: Any, file: IO[str]) -> None:
    """Name the columns that were taken from a table as data, and as its steps."""
    if any(record.names) or record.key:
        columns = "the columns " + ", ".join(record.names) if any(record.names) else "the numbers"
        order = f"in the order of {record.key}" if record.key else "with a row a step"
        print(f"Read {columns} of {record.source}, {order}", file=file)


def check_output(path: Path, force: bool, *others: Path | None) -> None:
    """Refuse, before the work is done, an output that cannot be written or is another file."""
    from qreverb.files.entries import files_of

    for other in (file for each in others if each for file in files_of(each)):
        both = path.exists() and other.exists()
        if path.samefile(other) if both else path.resolve() == other.resolve():
            raise InputError(f"{path} cannot be written, since the command also uses it as {other}")
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder")


def check_plot(path: Path, force: bool, *others: Path | None) -> None:
    """Refuse a plot file as ``check_output`` does, and one of a type that cannot be drawn."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps"):
        raise InputError(f"a plot's name must end in .png, .pdf, .svg, .jpg or .eps, got {path}")
    check_output(path, force, *others)


@contextlib.contextmanager
def connect(scheduler: str | None) -> Iterator[Any]:
    """Yield a Dask client for the address, or None if there is no address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask: install qreverb with its "dask" extra') from error
    with Client(scheduler, timeout=10) as client:
        yield client
