"""Ours, not the papers': a Kalman smoother on the hybrid's measurements

The hybrid's loop and measurements, with the smoother in place of its network and readouts.
Tomography measures the same copies directly, with no reservoir. Top: 100,000 shots. Bottom:
delay 5. The infidelity covers every step.
"""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import ERROR_LABELS, Claim, Results, listing

MODELS = ["hybrid", "smoother", "tomography"]


def case(quantity: str, model: str, delay: int = 5, shots: float = 1e5) -> Any:
    # As in the paper, the network holds the whole delay of the trace.
    task = qr.tasks.Recall(quantity, delay, link_delay=0 if quantity == "trace" else None)
    return getattr(qr.presets, model)(task, shots=shots), task


def compute(**options: Any) -> Results:
    grid = {"quantity": list(ERROR_LABELS), "model": MODELS}
    return {
        "delays": qr.sweep(case, grid | {"delay": [0, 1, 2, 3, 5, 7, 10]}, **options),
        "shots": qr.sweep(case, grid | {"shots": [1e3, 1e4, 1e5, 1e6]}, **options),
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(12, 5.8)
    columns = figure.subplots(2, len(ERROR_LABELS)).T
    for (top, bottom), (quantity, label) in zip(columns, ERROR_LABELS.items(), strict=True):
        qr.plot.curves(results["delays"].sel(quantity=quantity), "delay", ax=top)
        qr.plot.curves(results["shots"].sel(quantity=quantity), "shots", ax=bottom)
        top.set(title=quantity, xlabel="delay τ (steps)", ylabel=label)
        bottom.set(xlabel="shots M", ylabel=label)
    for ax in figure.axes:
        ax.legend().remove()
    figure.legend(*top.get_legend_handles_labels(), loc="outside upper center", ncols=3)


def claims(results: Results) -> Iterator[Claim]:
    summary = qr.summarize(results["delays"])
    error = summary["mean"].where(summary["failed"] == 0)
    smoother = error.sel(model="smoother")

    def by_task(values: Any) -> str:
        return listing({name: values.sel(quantity=name) for name in ERROR_LABELS}, ".3g")

    gain = error.sel(model="hybrid", delay=5) / smoother.sel(delay=5)
    yield Claim(
        "At delay 5, the smoother is far more accurate than the hybrid.",
        "In each task, the hybrid's error is at least 30 times the smoother's.",
        f"times: {by_task(gain)}",
        (gain >= 30).all(),
    )
    growth = smoother.sel(delay=10) / smoother.sel(delay=5)
    yield Claim(
        "The smoother does not forget.",
        "Its error at delay 10 is under 1.5 times that at delay 5.",
        f"times: {by_task(growth)}",
        (growth < 1.5).all(),
    )
    gap = smoother.sel(delay=5) / error.sel(model="tomography", delay=5)
    yield Claim(
        "With a random loop, the smoother is still behind direct tomography.",
        "At delay 5, its error is the larger in each task.",
        f"times: {by_task(gap)}",
        (gap > 1).all(),
    )
