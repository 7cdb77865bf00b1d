"""Spins: memory against the number of samples

Five spins are read along z, V times a hold. (a) How well exact features recall a past input: 1 −
NMSE. (b) Its sum over the delays, with exact features and with some shots for each sample.
"""

from collections.abc import Iterator
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import Claim, Results, listing

TASK = qr.tasks.DelayedRecall(range(21))
SAMPLES = [1, 2, 5, 10, 20]


def case(samples: int, shots: int | None) -> Any:
    spins = qr.IsingSpins(samples=samples, observables="z", shots=shots)
    return qr.ReservoirComputer(spins), TASK


def with_memory(result: xr.Dataset) -> xr.Dataset:
    """Add the score "memory": the share of each past input's variance that is recalled."""
    return result.assign(memory=(1 - result["error"]).clip(0).where(result["failure"] == ""))


def total_memory(result: xr.Dataset) -> xr.Dataset:
    """Return the memory, summed over the delays."""
    total = with_memory(result)["memory"].sum("delay", skipna=False)
    return result.drop_dims("delay").assign(memory=total)


def compute(**options: Any) -> Results:
    return {
        "recall": qr.sweep(case, {"samples": SAMPLES, "shots": [10**4, 10**6, None]}, **options)
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 3.8)
    left, right = figure.subplots(1, 2)
    exact = with_memory(results["recall"]).isel(shots=-1)
    qr.plot.curves(exact, "delay", score="memory", ax=left)
    qr.plot.curves(total_memory(results["recall"]), "samples", score="memory", ax=right)
    left.set(title="(a)", xlabel="delay (steps)", ylabel="1 − NMSE", yscale="linear")
    right.set(title="(b)", xlabel="samples V", ylabel="memory (steps)", yscale="linear")
    right.set_xticks(SAMPLES, map(str, SAMPLES))


def claims(results: Results) -> Iterator[Claim]:
    memory = total_memory(results["recall"])["memory"].mean("realization", skipna=False)
    exact, noisy = memory.isel(shots=-1), memory.sel(shots=10**4)
    yield Claim(
        "Virtual nodes lengthen the memory.",
        "With exact features, 10 samples give at least twice the memory of one.",
        listing({f"V = {count}:": exact.sel(samples=count) for count in SAMPLES}, ".3g"),
        exact.sel(samples=10) >= 2 * exact.sel(samples=1),
    )
    yield Claim(
        "They do so under shot noise too.",
        "The same holds with 10,000 shots for each sample.",
        listing({f"V = {count}:": noisy.sel(samples=count) for count in SAMPLES}, ".3g"),
        noisy.sel(samples=10) >= 2 * noisy.sel(samples=1),
    )
