"""``qreverb predict``: a table of estimates from a saved model and a new record."""

import contextlib
import io
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError

_STEPS_AT_ONCE = 4096


def predict(
    model: Annotated[Path, typer.Argument(help="A file from fit, or from qreverb.save.")],
    record: Annotated[Path, typer.Argument(help="As for fit, or - for rows on standard input.")],
    out: Annotated[Path | None, typer.Option(help="The CSV file. [default: print it]")] = None,
    level: Annotated[float, typer.Option(help="The probability of the intervals.")] = 0.95,
    vacuum: options.Vacuum = None,
    dark: options.Dark = None,
    vacuum_variance: options.VacuumVariance = None,
    levels: options.Levels = None,
    axes: options.Axes = "steps,shots,modes",
    shots: options.Shots = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    force: options.Force = False,
) -> None:
    """Write a row of estimates, with intervals, for each step of a new record."""
    from qreverb.files.output import write_rows

    if out is not None:
        options.check_output(out, force, model, record, vacuum, dark)
    estimates = qr.Estimates(qr.load(model), level)
    shape = estimates.stream.trained.input_shape
    text: dict[str, Any] = {"separator": separator, "decimal": decimal}
    if live := str(record) == "-":
        if any(each is not None for each in (vacuum, dark, vacuum_variance, levels, shots)):
            raise InputError("standard input takes features, a row a step, and not single shots")
        rows = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
        tables = qr.files.follow_table(rows, "standard input", math.prod(shape), **text)
        chunks = (table.numbers() for table in tables)
    else:
        layout: dict[str, Any] = {"levels": levels, "axes": axes, "shots": shots} | text
        scale = vacuum_variance and 2 * vacuum_variance
        features = qr.files.read_features(record, vacuum=vacuum, dark=dark, hbar=scale, **layout)
        chunks = (
            features[at : at + _STEPS_AT_ONCE] for at in range(0, len(features), _STEPS_AT_ONCE)
        )
    steps = itertools.count()
    with _destination(out, live) as file:
        for index, chunk in enumerate(chunks):
            if chunk.shape[1] != math.prod(shape):
                raise InputError(
                    f"the model takes {math.prod(shape)} numbers a step, "
                    f"but the record has {chunk.shape[1]}"
                )
            found = [
                [next(steps), *row] for row in estimates.push(chunk.reshape(-1, *shape)).tolist()
            ]
            write_rows(file, found if index else [["step", *estimates.names], *found])
            file.flush()


@contextlib.contextmanager
def _destination(out: Path | None, live: bool) -> Iterator[IO[str]]:
    """Rows that arrive live cannot be had again, so those before an error or Ctrl-C are kept."""
    from qreverb.files.output import replacing

    if out is None:
        yield sys.stdout
        return
    place = contextlib.nullcontext(out) if live else replacing(out)
    with place as path, path.open("w", encoding="utf-8", newline="") as file:
        yield file
