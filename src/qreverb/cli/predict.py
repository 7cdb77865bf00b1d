"""``qreverb predict``: a table of estimates from a saved model and a new record."""

import contextlib
import io
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError

_STEPS_AT_ONCE = 4096

Chunks = Iterator[tuple[Any, Any, Any]]
"""Some steps at a time: the record that they are from, their labels and their features."""


def predict(
    model: Annotated[Path, typer.Argument(help="A file from fit, or from qreverb.save.")],
    record: Annotated[Path, typer.Argument(help="As for fit, or - for rows on standard input.")],
    out: Annotated[Path | None, typer.Option(help="The CSV file. [default: print it]")] = None,
    level: Annotated[float, typer.Option(help="The probability of the intervals.")] = 0.95,
    offset: options.Offset = None,
    plot: options.Plot = None,
    vacuum: options.Vacuum = None,
    dark: options.Dark = None,
    vacuum_variance: options.VacuumVariance = None,
    levels: options.Levels = None,
    temporal_mode: options.TemporalMode = None,
    means: options.Means = None,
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

    sources = model, record, vacuum, dark, temporal_mode
    if out is not None:
        options.check_output(out, force, *sources)
    if plot is not None:
        options.check_plot(plot, force, out, *sources)
    estimates = qr.Estimates(qr.load(model), level)
    trained, notes = estimates.stream.trained, estimates.stream.notes or {}
    shape, width = trained.input_shape, math.prod(trained.input_shape)
    text: dict[str, Any] = {"separator": separator, "decimal": decimal}
    # The model has its columns' names from the file that fit read, or from a DataFrame.
    names = notes.get("names") or [name for name in trained.columns.inputs if isinstance(name, str)]
    steps_by = options.time_column(time or notes.get("time"), no_time)
    raw: dict[str, Any] = {"vacuum": vacuum, "dark": dark, "levels": levels, "shots": shots}
    raw |= {"hbar": vacuum_variance and 2 * vacuum_variance, "temporal_mode": temporal_mode}
    if vacuum and notes.get("dark", bool(dark)) != bool(dark):
        raise InputError("give --dark to both fit and predict or to neither, or the scale differs")
    if live := str(record) == "-":
        if any(each is not None for each in raw.values()):
            raise InputError("standard input takes features, a row a step, and not single shots")
        chunks = _arriving(width, names, steps_by, text)
    else:
        # That the calibration's means were an offset does not say so of this record's.
        is_learned = means is None and (notes.get("means") or notes.get("quantity") != "energy")
        raw |= {"axes": axes, "means": notes.get("means") if is_learned else means}
        raw["lags"] = estimates.lags
        chunks = _stored(record, names, text | {"time": steps_by}, raw)
    with contextlib.ExitStack() as stack:
        file, drawn = None, []
        for source, steps, chunk in _by_input(chunks, offset or 0):
            options.check_time_was_found(time, source)
            if chunk.shape[1] != width:
                hint = ". It was fitted with --no-means" * (notes.get("means") is False)
                raise InputError(
                    f"the model takes {width} numbers a step, but the record has "
                    f"{chunk.shape[1]}{hint}"
                )
            found = estimates.rows(chunk.reshape(-1, *shape))
            if file is None:
                file = stack.enter_context(_destination(out, live))
                write_rows(file, [["step", *estimates.names]])
            labeled = zip(steps, found.tolist(), strict=True)
            write_rows(file, ([step, *row] for step, row in labeled))
            file.flush()
            if plot:
                drawn.append((steps, found))
        if plot and drawn:
            from qreverb.cli.figures import draw_run

            draw_run(plot, estimates.names, *zip(*drawn, strict=True))
        estimates.check()
    if marks := estimates.marked:
        print(f"{marks} steps did not fit the calibration: see the column misfit", file=sys.stderr)


def _by_input(chunks: Chunks, offset: int) -> Chunks:
    """Label each row by the input that it belongs to. Rows before the first input are left out."""
    done = 0
    for source, labels, chunk in chunks:
        steps = labels or range(done, done + len(chunk))
        if offset and not all(str(step).lstrip("-").isdigit() for step in steps):
            raise InputError(
                f"--offset counts steps, but {source.source} has times, such as {steps[0]}"
            )
        skipped, done = max(offset - done, 0), done + len(chunk)
        if skipped < len(chunk):
            shifted = [int(step) - offset for step in steps] if offset else steps
            yield source, shifted[skipped:], chunk[skipped:]
    if 0 < done <= offset:
        raise InputError(f"--offset {offset} leaves none of the record's {done} steps")


def _arriving(width: int, names: Any, time: str | bool, text: dict[str, Any]) -> Chunks:
    """Yield each row of standard input as it arrives."""
    from qreverb.files.steps import as_record

    rows = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
    for table in qr.files.follow_table(rows, "standard input", width, **text):
        row = as_record(table, names, time)
        yield row, row.labels, row.load()


def _stored(record: Path, names: Any, text: dict[str, Any], raw: dict[str, Any]) -> Chunks:
    """Yield the steps of a file."""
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
    """Rows that arrive live cannot be had again, so those before an error or Ctrl-C are kept.

    Others come out only once the whole run is known to fit.
    """
    from qreverb.files.output import replacing

    if out is None and live:
        yield sys.stdout
        return
    if out is None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as held:
            yield held
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)
        return
    place = contextlib.nullcontext(out) if live else replacing(out)
    with place as path, path.open("w", encoding="utf-8", newline="") as file:
        yield file
