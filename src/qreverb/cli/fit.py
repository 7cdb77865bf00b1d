"""``qreverb fit``: a model from a device's record and the inputs that it was given."""

import contextlib
import json
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError

_WIDTH = 100


def fit(
    record: options.Record,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    states: Annotated[Path | None, typer.Option(help="The known input states.")] = None,
    inputs: Annotated[Path | None, typer.Option(help="Or the known classical inputs.")] = None,
    quantity: Annotated[str | None, typer.Option(help="As for recall. [default: state]")] = None,
    targets: Annotated[Path | None, typer.Option(help="To learn in place of --inputs.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Or the class of each step's input.")] = None,
    delay: Annotated[list[int] | None, typer.Option(help="Steps back. Repeatable.")] = None,
    model: Annotated[str | None, typer.Option(help="smoother, cascade or readout.")] = None,
    order: Annotated[str, typer.Option(help="Of the states' quadratures: or xxpp.")] = "xpxp",
    hbar: Annotated[float, typer.Option(help="The states' vacuum is hbar / 2 times I.")] = 2.0,
    offset: options.Offset = None,
    vacuum: options.Vacuum = None,
    dark: options.Dark = None,
    vacuum_variance: options.VacuumVariance = None,
    levels: options.Levels = None,
    temporal_mode: options.TemporalMode = None,
    means: options.Means = None,
    lags: Annotated[
        int, typer.Option(help="Also pair each shot with that of so many earlier steps.")
    ] = 0,
    axes: options.Axes = "steps,shots,modes",
    shots: options.Shots = None,
    time: options.Time = None,
    no_time: options.NoTime = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on a measured record, save it, and report its held-out error."""
    from qreverb.core import checks
    from qreverb.files.arrays import as_states, open_record
    from qreverb.gaussian.algebra import has_means

    sources = record, states, inputs, targets, labels, vacuum, dark, temporal_mode
    options.check_output(out, force, *sources)
    if plot:
        options.check_plot(plot, force, out, *sources)
    if (states and inputs) or not (states or inputs or labels):
        raise InputError(
            "give what entered the device as either --states or --inputs, or its --labels"
        )
    quantity = quantity and quantity.lower().replace("-", "_")
    text: dict[str, Any] = {"separator": separator, "decimal": decimal}
    text["time"] = options.time_column(time, no_time)
    raw: dict[str, Any] = {"vacuum": vacuum, "dark": dark, "levels": levels, "shots": shots}
    raw |= {"hbar": vacuum_variance and 2 * vacuum_variance, "temporal_mode": temporal_mode}
    with contextlib.ExitStack() as stack:
        paths = {"known": states or inputs, "record": record, "targets": targets}
        files = {
            key: stack.enter_context(open_record(path, **text))
            for key, path in paths.items()
            if path
        }
        known = None
        if states:
            known = as_states(files["known"], order.lower(), hbar)
            means = _takes_means(has_means(known), means, files["record"], quantity)
        elif inputs:
            known = checks.table(files["known"].source, files["known"].load_steps())
        wanted = files["targets"].load_steps() if targets else None
        features = qr.files.read_features(
            files["record"], axes=axes, means=means, lags=lags, **raw, **text
        )
    classes = qr.files.read_labels(labels, **text) if labels else None
    options.check_time_was_found(time, *files.values())
    for file in files.values():
        options.say_what_was_read(file, sys.stderr if as_json else sys.stdout)
    read = {"names": files["record"].names, "time": files["record"].key}
    fitted, report = qr.fit_record(
        features,
        known,
        quantity,
        delay or [0],
        targets=wanted,
        labels=classes,
        model=model and model.lower(),
        lags=lags,
        offset=offset,
        seed=seed,
        notes=read | {"dark": dark is not None, "means": means},
    )
    qr.save(fitted, out)
    if plot:
        from qreverb.cli.figures import draw_report

        draw_report(plot, report)
    if as_json:
        print(json.dumps(_as_json(report), indent=2))
    else:
        _print(report, (quantity or "state") if states else "")
        print(f"Saved the {report.chosen} to {out}" + f", and a plot to {plot}" * bool(plot))
        if offset:
            print(f"If later records are shifted too, give predict --offset {offset}")


def _takes_means(known: bool, asked: bool | None, record: Any, quantity: str | None) -> bool | None:
    """The features have means if those of the states are ``known``. None lets the reader say."""
    if known and asked is False:
        raise InputError(
            "the states have means, which --no-means leaves out of the features. Drop that "
            "option, or give only the states' covariance"
        )
    if known or asked is not None or not record.is_complex():
        return known or asked
    if quantity == "energy":
        raise InputError(
            "the energy would leave out any mean field. If the light has none, give --no-means. "
            "Otherwise give the states their means"
        )
    return False


def _as_json(report: Any) -> dict[str, Any]:
    found = dict(report.attrs)
    for name in ("delay", "coverage", "confusion"):
        found |= {name: report[name].values.tolist()} if name in report else {}
    for name in ("error", "accuracy"):
        if name in report:
            found[name] = dict(
                zip(report["model"].values, report[name].values.tolist(), strict=True)
            )
    return found | ({"classes": report["true"].values.tolist()} if "true" in report else {})


def _print(report: Any, quantity: str) -> None:
    from qreverb.cli import tables
    from qreverb.sweeps.plain import Plain

    steps = f"{report.held_out_steps} held-out steps, after {report.training_steps} of training"
    if "confusion" in report:
        ours, constant = report["accuracy"].values.ravel()
        print(f"Accuracy {ours:.1%} on {steps}. The commonest class alone gives {constant:.1%}")
        tables.print_confusion(report["confusion"])
    else:
        result = Plain.of(report[["error"]].assign(failure="").expand_dims("realization"))
        tables.print_table(result, f"{tables.score_name(quantity)} on {steps}", "model")
        print(f"The 95% intervals held {float(report['coverage'].mean()):.1%} of the true values")
    if marked := float((report["misfit"] > qr.Estimates.LIMIT).mean()):
        print(f"{marked:.1%} of the held-out steps did not fit the rest")
    for sentences in report.advice:
        print(textwrap.fill(sentences, _WIDTH, initial_indent="- ", subsequent_indent="  "))
