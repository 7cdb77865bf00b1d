"""``qreverb reproduce``: the figures of both papers, and a test of their claims."""

from pathlib import Path
from typing import Annotated

import typer

import qreverb as qr
from qreverb.cli import options


def reproduce(
    figures: Annotated[
        list[str] | None,
        typer.Argument(
            help="hybrid-2 to hybrid-6, oscillators-2 to oscillators-4, smoother, across-time, "
            "spins or protocols."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("papers"),
    realizations: options.Realizations = 100,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
) -> None:
    """Compute the papers' figures, all by default, and test their claims."""
    with options.connect(scheduler) as executor:
        claims = qr.papers.reproduce(
            out,
            [name.lower() for name in figures or qr.papers.FIGURES],
            realizations=realizations,
            seed=seed,
            overwrite=force,
            progress=True,
            workers=workers,
            executor=executor,
        )
    for name, tested in claims.items():
        print(f"{name}: {sum(claim.holds for claim in tested)} of {len(tested)} claims hold")
    print(f"Open {out / 'report.html'}")
