"""``qreverb fit``: a model from a device's record and the inputs that it was given."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError


def fit(
    record: options.Record,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    states: Annotated[Path | None, typer.Option(help="The known input states.")] = None,
    inputs: Annotated[Path | None, typer.Option(help="Or the known classical inputs.")] = None,
    quantity: Annotated[str | None, typer.Option(help="As for recall. [default: state]")] = None,
    targets: Annotated[Path | None, typer.Option(help="To learn in place of --inputs.")] = None,
    delay: Annotated[list[int] | None, typer.Option(help="Steps back. Repeatable.")] = None,
    model: Annotated[str | None, typer.Option(help="smoother, cascade or readout.")] = None,
    order: Annotated[str, typer.Option(help="Of the states' quadratures: or xxpp.")] = "xpxp",
    hbar: Annotated[float, typer.Option(help="The states' vacuum is hbar / 2 times I.")] = 2.0,
    offset: Annotated[int | None, typer.Option(help="Row t + offset belongs to input t.")] = None,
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
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on a measured record, save it, and report its held-out error."""
    from qreverb.core import checks
    from qreverb.files.arrays import as_states, open_record

    options.check_output(out, force, record, states, inputs, targets, vacuum, dark)
    if bool(states) == bool(inputs):
        raise InputError("give what entered the device as either --states or --inputs")
    text: dict[str, Any] = {"separator": separator, "decimal": decimal}
    text["time"] = options.time_column(time, no_time)
    layout: dict[str, Any] = {"levels": levels, "axes": axes, "shots": shots} | text
    scale = vacuum_variance and 2 * vacuum_variance
    with contextlib.ExitStack() as stack:
        given, opened, *rest = files = [
            stack.enter_context(open_record(path, **text))
            for path in (states or inputs, record, targets)
            if path
        ]
        if states:
            known = as_states(given, order.lower(), hbar)
        else:
            known = checks.table(given.source, given.load_steps())
        wanted = rest[0].load_steps() if rest else None
        features = qr.files.read_features(opened, vacuum=vacuum, dark=dark, hbar=scale, **layout)
    options.check_time_was_found(time, *files)
    for file in files:
        options.say_what_was_read(file, sys.stderr if as_json else sys.stdout)
    fitted, report = qr.fit_record(
        features,
        known,
        quantity and quantity.lower().replace("-", "_"),
        delay or [0],
        targets=wanted,
        model=model and model.lower(),
        offset=offset,
        seed=seed,
        notes={"names": opened.names, "time": opened.key, "dark": dark is not None},
    )
    qr.save(fitted, out)
    if as_json:
        errors = dict(zip(report["model"].values, report["error"].values.tolist(), strict=True))
        more = {
            name: report[name].values.tolist() for name in ("delay", "coverage") if name in report
        }
        print(json.dumps(report.attrs | more | {"error": errors}, indent=2))
    else:
        if offset:
            print(
                f"In a record with this offset, row t estimates input t{-offset:+d}, less the delay"
            )
        _print(report, (quantity or "state").lower() if states else "", out)


def _print(report: Any, quantity: str, out: Path) -> None:
    from qreverb.cli import tables

    result = report[["error"]].assign(failure="").expand_dims("realization")
    steps = f"{report.held_out_steps} held-out steps, after {report.training_steps} of training"
    tables.print_table(result, f"{tables.score_name(quantity)} on {steps}", "model")
    if "coverage" in report:
        print(f"The 95% intervals held {float(report['coverage'].mean()):.1%} of the true values")
    print(f"Saved the {report.chosen} to {out}")
