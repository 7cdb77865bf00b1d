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
    time: options.Time = None,
    no_time: options.NoTime = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    force: options.Force = False,
) -> None:
    """Write a row of estimates, with intervals, for each step of a new record."""
    from qreverb.files.output import write_rows

    if out is not None:
        options.check_output(out, force, model, record, vacuum, dark)
    estimates = qr.Estimates(qr.load(model), level)
    shape, notes = estimates.stream.trained.input_shape, estimates.stream.notes or {}
    text: dict[str, Any] = {"separator": separator, "decimal": decimal}
    names, steps_by = (
        notes.get("names", ()),
        options.time_column(time or notes.get("time"), no_time),
    )
    raw: dict[str, Any] = {"vacuum": vacuum, "dark": dark, "levels": levels, "shots": shots}
    raw["hbar"] = vacuum_variance and 2 * vacuum_variance
    if vacuum and notes.get("dark", bool(dark)) != bool(dark):
        raise InputError("give --dark to both fit and predict or to neither, or the scale differs")
    if live := str(record) == "-":
        if any(each is not None for each in raw.values()):
            raise InputError("standard input takes features, a row a step, and not single shots")
        chunks = _arriving(math.prod(shape), names, steps_by, text)
    else:
        chunks = _stored(record, names, text | {"time": steps_by}, raw | {"axes": axes})
    with contextlib.ExitStack() as stack:
        file, steps = None, itertools.count()
        for source, labels, chunk in chunks:
            options.check_time_was_found(time, source)
            if chunk.shape[1] != math.prod(shape):
                raise InputError(
                    f"the model takes {math.prod(shape)} numbers a step, "
                    f"but the record has {chunk.shape[1]}"
                )
            found = estimates.push(chunk.reshape(-1, *shape)).tolist()
            if file is None:
                file = stack.enter_context(_destination(out, live))
                write_rows(file, [["step", *estimates.names]])
            write_rows(
                file, ([label, *row] for row, label in zip(found, labels or steps, strict=False))
            )
            file.flush()


def _arriving(
    width: int, names: Any, time: str | bool, text: dict[str, Any]
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the record, the label and the features of each row of standard input."""
    from qreverb.files.steps import as_record

    rows = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
    for table in qr.files.follow_table(rows, "standard input", width, **text):
        row = as_record(table, names, time)
        yield row, row.labels, row.load()


def _stored(
    record: Path, names: Any, text: dict[str, Any], raw: dict[str, Any]
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the record, the labels and the features of a file, some steps at a time."""
    from qreverb.files.arrays import open_record

    with open_record(record, known=names, **text) as opened:
        features = qr.files.read_features(opened, **raw, **text)
    if opened.key:
        options.say_what_was_read(opened, sys.stderr)
    if not len(features):
        raise InputError(f"{record} has no steps")
    labels = opened.labels[:: opened.shape[0] // len(features)] if opened.labels else ()
    for begin in range(0, len(features), _STEPS_AT_ONCE):
        steps = slice(begin, begin + _STEPS_AT_ONCE)
        yield opened, labels[steps], features[steps]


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
