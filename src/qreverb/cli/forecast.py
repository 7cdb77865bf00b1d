"""``qreverb forecast``: the next values of a column of a table."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.forecasts import METHODS

_QUANTUM = ("loop", "oscillators", "cascade")
_MODELS = (*METHODS, *_QUANTUM)
_SHOWN_HORIZONS, _PLOTTED_HORIZONS = 6, 6


def forecast(
    file: Annotated[Path, typer.Argument(help="A table with a row for each step.")],
    column: Annotated[str | None, typer.Option(help="The series, if there are several.")] = None,
    horizon: Annotated[int, typer.Option(help="How many steps ahead.")] = 1,
    model: Annotated[str, typer.Option(help=f"auto, {', '.join(_MODELS)}.")] = "auto",
    time: options.Time = None,
    no_time: options.NoTime = False,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, if in doubt.")] = None,
    keep_extremes: Annotated[
        bool, typer.Option("--keep-extremes", help="Values such as -999 were measured.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="[default: FILE-forecast.csv]")] = None,
    plot: Annotated[Path | None, typer.Option(help="[default: OUT, with .png]")] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Forecast a series, by the method that does best on its held-out past."""
    from qreverb.core import checks
    from qreverb.files.opening import locate
    from qreverb.files.output import replacing, write_rows
    from qreverb.files.series import as_series

    out = out or Path(f"{Path(locate(file)[0].name.removesuffix('.gz')).stem}-forecast.csv")
    plot = plot or out.with_suffix(".png")
    options.check_output(out, force, file)
    options.check_plot(plot, force, file, out)
    kind = checks.choice("the model", model.lower().replace("-", "_"), (*_MODELS, "auto"))
    table = qr.files.read_table(file, separator=separator, decimal=decimal)
    order = date_order and date_order.lower()
    series = as_series(
        table, column, time, is_even=not no_time, date_order=order, may_have_fills=not keep_extremes
    )
    method = qr.presets.forecaster(kind) if kind in _QUANTUM else None if kind == "auto" else kind
    # Fill values were refused above, where their lines are known.
    result = qr.outlook(method, series.values, horizon, seed=seed, keep_extremes=True)

    timeline, times = series.timeline, series.timeline.following(horizon)
    header = [timeline.name, series.name, "low_80", "high_80"]
    values = (result[part].values.tolist() for part in ("forecast", "low", "high"))
    rows = list(zip(timeline.spell(times), *values, strict=True))
    with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as text:
        write_rows(text, [header, *rows])
    with replacing(plot) as draft:
        _draw(draft, series, times, result)

    chosen = result.chosen.replace("model", kind)
    names = (name.replace("model", kind) for name in result["model"].values)
    result["model"] = [name + " (chosen)" * (name == chosen) for name in names]
    read = f"Read {len(table)} rows of {series.name} {series.words}"
    if as_json:
        found = {"read": read, "chosen": chosen, "season": result.season}
        print(
            json.dumps({"columns": header, "forecast": rows, "held_out": _scores(result)} | found)
        )
    else:
        print(read + f". The last {result.steps} are used" * (result.steps < len(table)))
        _print(result, chosen, kind == "auto")
        print(f"Wrote {horizon} steps of {series.name} to {out}, and a plot to {plot}")


def _scores(result: Any) -> list[dict[str, Any]]:
    from qreverb.cli.tables import records
    from qreverb.sweeps.plain import Plain

    both = zip(records(plain := Plain.of(result)), records(plain, "mae"), strict=True)
    return [squared | {"mae": absolute["mean"]} for squared, absolute in both]


def _print(result: Any, chosen: str, is_free: bool) -> None:
    import numpy as np

    from qreverb.cli.tables import print_table
    from qreverb.sweeps.plain import Plain

    shown = np.unique(np.geomspace(1, result.sizes["horizon"], _SHOWN_HORIZONS).round().astype(int))
    title = f"Mean absolute error by the steps ahead, from {result.origins} held-out origins"
    print_table(Plain.of(result.sel(horizon=shown)), title, "horizon", "mae")
    season = f"a season of {result.season} steps" if result.season > 1 else "no season"
    reason = ", since no method is better beyond chance" * is_free
    print(f"Found {season}, and took {chosen}{reason}")


def _draw(path: Path, series: Any, times: Any, result: Any) -> None:
    from matplotlib.figure import Figure

    from qreverb.plot.style import legend_above, plain

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    ax, color = figure.subplots(), qr.plot.COLORS[1]
    recent = slice(-max(_PLOTTED_HORIZONS * len(times), 60), None)
    past = series.timeline.times[recent], series.values[recent]
    ax.plot(*past, color="0.2", lw=1, marker=".", label="past")
    ax.plot(times, result["forecast"], color=color, marker=".", label="forecast")
    band = result["low"], result["high"]
    ax.fill_between(times, *band, color=color, alpha=0.25, label="80% band")
    ax.set(xlabel=plain(series.timeline.name), ylabel=plain(series.name))
    legend_above(ax)
    figure.savefig(path, dpi=150)
