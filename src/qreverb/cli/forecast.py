"""``qreverb forecast``: the next values of a column of a table."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError

_SHOWN_HORIZONS, _PLOTTED_HORIZONS = 6, 6


def forecast(
    file: Annotated[Path, typer.Argument(help="A table with a row for each step.")],
    column: Annotated[str | None, typer.Option(help="The series, if there are several.")] = None,
    horizon: Annotated[int, typer.Option(help="How many steps ahead.")] = 1,
    model: Annotated[str, typer.Option(help="esn, loop, oscillators or cascade.")] = "esn",
    time: Annotated[str | None, typer.Option(help="The column of times, if not found.")] = None,
    no_time: Annotated[bool, typer.Option("--no-time", help="Rows are consecutive steps.")] = False,
    out: Annotated[Path | None, typer.Option(help="[default: FILE-forecast.csv]")] = None,
    plot: Annotated[Path | None, typer.Option(help="[default: OUT, with .png]")] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Forecast a series, and show the held-out error beside that of simple baselines."""
    from qreverb.files.output import replacing, write_rows
    from qreverb.files.timeline import Timeline

    out = out or Path(f"{file.stem}-forecast.csv")
    plot = plot or out.with_suffix(".png")
    options.check_output(out, force, file)
    options.check_plot(plot, force, file, out)
    table = qr.files.read_table(file, separator=separator, decimal=decimal)
    name = table.names[table.find(column) if column else _only_column(table)]
    timeline = Timeline.counting(len(table)) if no_time else Timeline.of(table, time)
    series = table.column(table.find(column or name))[timeline.rows]
    result = qr.outlook(qr.presets.forecaster(model.lower()), series, horizon, seed=seed)

    times = timeline.following(horizon)
    header = [timeline.name, name, "low_80", "high_80"]
    values = (result[part].values.tolist() for part in ("forecast", "low", "high"))
    rows = list(zip(timeline.spelled(times), *values, strict=True))
    with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as text:
        write_rows(text, [header, *rows])
    with replacing(plot) as draft:
        _draw(draft, timeline, series, times, result, name)
    result["model"] = [f"{model.lower()} (chosen)", *result["model"].values[1:]]
    if as_json:
        from qreverb.cli.tables import records

        print(json.dumps({"columns": header, "forecast": rows, "held_out": records(result)}))
    else:
        _print(result, f"Wrote {horizon} steps of {name} to {out}, and a plot to {plot}")


def _only_column(table: Any) -> int:
    if len(table.measured) != 1:
        names = ", ".join(table.names[index] for index in table.measured[:20])
        raise InputError(f"{table.source} has several series. Choose a --column: {names}")
    return table.measured[0]


def _print(result: Any, closing: str) -> None:
    import numpy as np

    from qreverb.cli.tables import print_table

    shown = np.unique(np.geomspace(1, result.sizes["horizon"], _SHOWN_HORIZONS).round().astype(int))
    title = "Squared error over variance, on the held-out last fifth: lower is better"
    print_table(result.sel(horizon=shown), title, "model")
    print(closing)


def _draw(path: Path, timeline: Any, series: Any, times: Any, result: Any, name: str) -> None:
    from matplotlib.figure import Figure

    from qreverb.plot.style import plain

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    ax, color = figure.subplots(), qr.plot.COLORS[1]
    recent = slice(-max(_PLOTTED_HORIZONS * len(times), 60), None)
    ax.plot(timeline.times[recent], series[recent], color="0.2", lw=1, marker=".", label="past")
    ax.plot(times, result["forecast"], color=color, marker=".", label="forecast")
    band = result["low"], result["high"]
    ax.fill_between(times, *band, color=color, alpha=0.25, label="80% of held-out errors")
    ax.set(xlabel=plain(timeline.name), ylabel=plain(name))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    figure.savefig(path, dpi=150)
