"""Hybrid paper, Fig. 5: reflectivity and density

One loop with a linear readout recalls the off-diagonal element of its input. The error is the
mean over delays 0 to 3. The density is what the paper calls sparsity: the chance that a coupling
is kept. A realization fails if no stable crystal can be drawn.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import Claim, Results, mean_error

GRID = {"reflectivity": np.arange(1, 10) / 10, "density": {f"{n}/9": n / 9 for n in range(10)}}


def case(reflectivity: float, density: float) -> Any:
    loop = qr.GaussianLoop(reflectivity=reflectivity, density=density)
    model = qr.ReservoirComputer(loop, readout=qr.LeastSquares())
    return model, qr.tasks.Recall("off_diagonal", delay=[0, 1, 2, 3])


def compute(**options: Any) -> Results:
    errors = qr.sweep(case, GRID, **options)
    # At reflectivity 1 no crystal is redrawn, so these are the draws as they come.
    seeds = np.random.default_rng(errors.attrs["seed"]).integers(2**62, size=500)
    crystals = [qr.GaussianLoop(reflectivity=1, seed=seed).symplectics for seed in seeds]
    radii = np.abs(np.linalg.eigvals(np.concatenate(crystals))).max(axis=-1)
    return {"errors": errors, "crystals": xr.Dataset({"spectral_radius": ("draw", radii)})}


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(7.5, 5)
    ax = qr.plot.heat_map(results["errors"].mean("delay"), *GRID, ax=figure.subplots())
    ax.set(xlabel="reflectivity R", ylabel="density p")
    figure.axes[-1].set_ylabel("NMSE, mean over delays 0 to 3")


def claims(results: Results) -> Iterator[Claim]:
    by_delay = mean_error(results["errors"])
    error = by_delay.mean("delay")
    reflectivity, density = _best(error)
    lowest = f"lowest error {float(error.min()):.2g} at R = {reflectivity:g}, p = {density}"
    printed = float(error.sel(reflectivity=0.4, density="7/9"))

    yield Claim(
        "The best reflectivity and density lie inside their ranges.",
        "The lowest error is not on the edge of the grid.",
        lowest,
        0.1 < reflectivity < 0.9 and density not in ("0/9", "9/9"),
    )
    yield Claim(
        "The best point is R = 0.4, p = 7/9.",
        "The lowest error is there.",
        f"{printed:.2g} there; {lowest}",
        (reflectivity, density) == (0.4, "7/9"),
    )
    short, long = (_best(by_delay.sel(delay=delay))[0] for delay in (1, 3))
    yield Claim(
        "Longer delays favor a higher reflectivity.",
        "The best R for delay 3 is above that for delay 1.",
        f"{long:g} against {short:g}",
        long > short,
    )
    unstable = float((0.4**0.5 * results["crystals"]["spectral_radius"] >= 1).mean())
    yield Claim(
        "Unstable crystals are rare.",
        "At Table 1's settings, under 5% of the draws lack fading memory.",
        f"{unstable:.0%}",
        unstable < 0.05,
    )


def _best(error: xr.DataArray) -> tuple[float, str]:
    point = error.isel(error.argmin(list(GRID)))
    return point["reflectivity"].item(), point["density"].item()
