"""``qreverb run``: a sweep described in a file."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import qreverb as qr
from qreverb.cli import options


def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file: a task, a model and a grid.")],
    out: Annotated[
        Path | None, typer.Option(help="The NetCDF file to write. [default: EXPERIMENT.nc]")
    ] = None,
    realizations: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="In place of the file's.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Run the sweep that an experiment file describes, and save every realization."""
    from qreverb.files.output import replacing

    out = out or Path(f"{experiment.stem}.nc")
    options.check_output(out, force, experiment)
    given = {"realizations": realizations, "seed": seed, "checkpoint": checkpoint}
    overrides = {name: value for name, value in given.items() if value is not None}
    with options.connect(scheduler) as executor:
        result = qr.run_experiment(experiment, workers=workers, executor=executor, **overrides)
    with replacing(out) as draft:
        result.to_netcdf(draft, engine="h5netcdf")
    _print(result, out, as_json)
    if (result["failure"] != "").all():
        raise qr.errors.DivergenceError("every realization failed")


def _print(result: Any, out: Path, as_json: bool) -> None:
    from qreverb.cli import tables
    from qreverb.sweeps.plain import Plain

    plain, count, seed = Plain.of(result), result.sizes["realization"], result.attrs["seed"]
    if as_json:
        summary = {"realizations": count, "seed": seed, "results": tables.records(plain)}
        print(json.dumps(summary, indent=2))
    else:
        title = f"Mean {plain.headline} ± standard error, {count} realizations, seed {seed}"
        tables.print_table(plain, title, "model" if "model" in result.dims else None)
        print(f"Saved every realization to {out}")
