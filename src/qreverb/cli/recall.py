"""``qreverb recall``: the hybrid paper's models, the smoothers and tomography on one task."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options
from qreverb.errors import InputError

_PLOTTED_STEPS = 50
_MAX_READINGS = 12  # With more, a realization with two lags takes seconds.
_ELEMENTS = {"variance of x": (0, 0), "covariance of x and p": (0, 1), "variance of p": (1, 1)}


def _option(text: str, default: object) -> Any:
    return typer.Option(help=f"{text} [default: {default}]")


def recall(
    quantity: Annotated[
        str,
        typer.Argument(
            help="state, trace, determinant, off_diagonal, energy, purity or entanglement."
        ),
    ],
    delay: Annotated[list[int] | None, _option("Steps back. Repeat it for a row each.", 0)] = None,
    link_delay: Annotated[int | None, _option("The link's delay.", "half, rounded up")] = None,
    inputs: Annotated[
        str | None,
        _option("squeezed_thermal, two_mode_squeezed_thermal or general_two_mode.", "the paper's"),
    ] = None,
    n_modes: Annotated[int | None, _option("Optical modes.", 9)] = None,
    reflectivity: Annotated[float | None, _option("Of the beam splitter.", 0.4)] = None,
    density: Annotated[float | None, _option("The share of couplings kept.", "7/9")] = None,
    crystal_time: Annotated[float | None, _option("Time in each crystal.", 1)] = None,
    shots: Annotated[str, typer.Option(help="Ensemble size, or inf for no noise.")] = "1e5",
    detection: Annotated[str | None, _option("Or heterodyne.", "homodyne")] = None,
    input_delay: Annotated[
        list[int] | None, typer.Option(help="How late a mode of the input arrives. Give one each.")
    ] = None,
    lags: Annotated[
        int | None, _option("Of the two_time smoother. 0 leaves it out.", "2, for a small loop")
    ] = None,
    n_units: Annotated[int | None, _option("Neurons of the hybrid.", 45)] = None,
    feedback_gain: Annotated[float | None, _option("Of the network.", "0.7 or 0.1")] = None,
    input_gain: Annotated[float | None, _option("Of the network.", "0.046 or 0.01")] = None,
    washout: Annotated[int | None, _option("Steps before training.", 500)] = None,
    train: Annotated[int | None, _option("Training steps.", 3000)] = None,
    test: Annotated[int | None, _option("Test steps.", 1000)] = None,
    realizations: options.Realizations = 100,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the true and recalled series.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Recall a property of past quantum states, and compare the models."""
    from qreverb.sweeps import processes

    if plot is not None:
        options.check_plot(plot, force)
    processes.start_spares(workers, realizations, "qreverb.presets")
    lengths: dict[str, Any] = {"washout": washout, "train": train, "test": test}
    given = {
        "n_modes": n_modes,
        "reflectivity": reflectivity,
        "density": density,
        "crystal_time": crystal_time,
        "detection": detection and detection.lower(),
        "input_delays": input_delay,
        "n_units": n_units,
        "feedback_gain": feedback_gain,
        "input_gain": input_gain,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings["shots"] = _parse_shots(shots)
    tasks = {
        steps: qr.tasks.Recall(
            quantity.lower().replace("-", "_"),
            steps,
            link_delay=link_delay,
            inputs=inputs,
            **lengths,
        )
        for steps in delay or [0]
    }
    models = {steps: _models(task, lags, settings) for steps, task in tasks.items()}
    last = max(tasks)
    grid = {"delay": list(tasks), "model": list(models[last])}
    result = _swept(
        lambda delay, model: (models[delay][model], tasks[delay]),
        grid,
        realizations=realizations,
        seed=seed,
        workers=workers,
    )
    _print(result, str(tasks[last].quantity), as_json)
    if (result.values("failure") != "").all():
        raise qr.errors.DivergenceError("every realization failed")
    if plot is not None:
        _draw(plot, models[last], tasks[last], seed)


def _swept(case: Any, grid: dict[str, Any], **options: Any) -> Any:
    """Return what ``sweep`` would, as plain arrays."""
    from qreverb.sweeps.sweep import announced, run_sweep

    return announced(*run_sweep(case, grid, **options))


def _models(task: Any, lags: int | None, settings: dict[str, Any]) -> dict[str, Any]:
    models: dict[str, Any] = qr.presets.comparison(task, **settings)
    models["smoother"] = qr.presets.smoother(task, **settings)
    if lags is None:
        lags = _usual_lags(models["smoother"].first)
    if lags:
        models["two_time"] = qr.presets.smoother(task, lags=lags, **settings)
    return models | {"tomography": qr.presets.tomography(task, lags=lags, **settings)}


def _usual_lags(loop: Any) -> int:
    """Return 2, unless that would be slow or need more shots than the loop has."""
    least = loop.replace(lags=2, shots=None).least_shots
    return 2 if loop.sizes.readings <= _MAX_READINGS and (loop.shots or least) >= least else 0


def _parse_shots(text: str) -> float | None:
    if text.lower() == "none":
        return None
    try:
        return float(text)
    except ValueError as error:
        raise InputError(f"shots must be a number such as 1e5, or inf, got {text!r}") from error


def _print(result: Any, quantity: str, as_json: bool) -> None:
    from qreverb.cli import tables

    count, seed = len(result.labels["realization"]), result.attrs["seed"]
    if as_json:
        rows = tables.records(result)
        for row, description in zip(rows, result.values("description").ravel(), strict=True):
            row["description"] = json.loads(description)
        for name in {"paper_error", "dropped"} & result.variables.keys():
            for row, extra in zip(rows, tables.records(result, name), strict=True):
                row[name] = {key: extra[key] for key in ("mean", "standard_error")}
        summary = {"quantity": quantity, "realizations": count, "seed": seed, "results": rows}
        print(json.dumps(summary, indent=2))
    else:
        score = tables.score_name(quantity)
        title = f"Recall of {quantity}, {count} realizations, seed {seed}\n{score}"
        tables.print_table(result, f"{title}: mean ± standard error, lower is better", "model")
        if "dropped" in result.variables:
            ours = ["smoother", "two_time", "tomography"]
            result = result.of(result.dataset().drop_sel(model=ours, errors="ignore"))
            title = "As the paper scores it, without the steps whose raw estimate is unphysical"
            tables.print_table(result, title, "model", "paper_error")
            tables.print_table(result, "The share of steps so dropped", "model", "dropped")


def _draw(path: Path, models: dict[str, Any], task: Any, seed: int) -> None:
    from matplotlib.figure import Figure

    hybrid, smoother = (qr.trial(models[name], task, seed=seed) for name in ("hybrid", "smoother"))
    estimate, low, high = smoother.model.interval(smoother.data.x_test)  # type: ignore[attr-defined]
    label = "logarithmic negativity (bits)" if task.quantity == "entanglement" else task.quantity
    rows = _ELEMENTS if task.quantity == "state" else {label: ()}
    figure = Figure(figsize=(12, 1.2 + 2.3 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), 2, sharey="row", squeeze=False)
    for (left, right), (name, element) in zip(grid, rows.items(), strict=True):
        shown: Any = slice(_PLOTTED_STEPS), *element
        truth, band = hybrid.data.y_test[shown], (low[shown], high[shown])
        qr.plot.series(truth, hybrid.estimate[shown], label="hybrid", ax=left).set_ylabel(name)
        qr.plot.series(truth, estimate[shown], interval=band, label="smoother", ax=right)
    figure.suptitle(f"Recall of {task.quantity} at delay {task.delay}, with 95% intervals")
    figure.savefig(path, dpi=150)
