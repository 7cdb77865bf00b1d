"""Options that several commands share."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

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


def check_output(path: Path, force: bool) -> None:
    """Refuse, before the work is done, an output that cannot or must not be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder")


def check_plot(path: Path, force: bool) -> None:
    """Refuse a plot file as ``check_output`` does, and one of a type that cannot be drawn."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps"):
        raise InputError(f"a plot's name must end in .png, .pdf, .svg, .jpg or .eps, got {path}")
    check_output(path, force)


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
