"""Ours, not the papers': a Kalman smoother on the hybrid's measurements

The hybrid's loop and measurements, with the smoother in place of its network and readouts.
The two-time smoother also uses each copy's products with its last two outcomes. Tomography
measures the same copies directly, with no reservoir, and such products would add nothing to it.
Top: 100,000 shots. Bottom: delay 5. The infidelity covers every step.
"""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import ERROR_LABELS, Claim, Results, listing, mean_error

MODELS = ["hybrid", "smoother", "two-time smoother", "tomography"]


def model_for(name: str, task: qr.tasks.Recall, **settings: Any) -> qr.Model:
    """Return a preset. With "two-time" before its name, it has two lags."""
    preset = name.removeprefix("two-time ")
    return getattr(qr.presets, preset)(task, lags=2 * (preset != name), **settings)


def case(quantity: str, model: str, delay: int = 5, shots: float = 1e5) -> Any:
    # As in the paper, the network holds the whole delay of the trace.
    task = qr.tasks.Recall(quantity, delay, link_delay=0 if quantity == "trace" else None)
    return model_for(model, task, shots=shots), task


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
    figure.legend(*top.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def claims(results: Results) -> Iterator[Claim]:
    error = mean_error(results["delays"], "error")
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
    paired = error.sel(model="two-time smoother", delay=5)
    further = smoother.sel(delay=5) / paired
    yield Claim(
        "Two-time moments get several times more out of the same light.",
        "At delay 5, they divide the smoother's error by at least 4 in each task.",
        f"times: {by_task(further)}",
        (further >= 4).all(),
    )
    gap = paired / error.sel(model="tomography", delay=5)
    yield Claim(
        "With a random loop, even the two-time smoother is behind direct tomography.",
        "At delay 5, its error is the larger in each task.",
        f"times: {by_task(gap)}",
        (gap > 1).all(),
    )
