"""The hybrid paper's outlook: entanglement across time

The halves of the paper's pairs arrive some steps apart, and their entanglement is recalled two
steps after the second. The paper conjectures that the loop's memory matters more then. (a) The loop
and direct tomography, each with same-time moments alone and with two lags. (b) The smoother with
same-time moments. At a low reflectivity, light leaves the loop before it meets a later input.
"""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import Claim, Results, listing, mean_error
from qreverb.papers.smoother_gain import model_for

GAPS = [0, 1, 2]
MODELS = ["hybrid", "smoother", "tomography", "two-time smoother", "two-time tomography"]


def case(gap: int, model: str = "smoother", reflectivity: float = 0.4) -> Any:
    task = qr.tasks.Recall("entanglement", gap + 2)
    return model_for(model, task, input_delays=(0, gap), reflectivity=reflectivity), task


def compute(**options: Any) -> Results:
    mirrors = {"gap": GAPS, "reflectivity": [0.001, 0.01, 0.1, 0.4]}
    return {
        "models": qr.sweep(case, {"gap": GAPS, "model": MODELS}, **options),
        "mirrors": qr.sweep(case, mirrors, **options),
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 3.8)
    left, right = figure.subplots(1, 2)
    qr.plot.curves(results["models"], "gap", ax=left)
    qr.plot.curves(results["mirrors"], "reflectivity", ax=right)
    left.set(title="(a)", xlabel="gap between the halves (steps)", ylabel="NMSE", xticks=GAPS)
    left.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    right.set(title="(b)", xlabel="reflectivity R", ylabel="NMSE", xscale="log")


def claims(results: Results) -> Iterator[Claim]:
    error = mean_error(results["models"]).sel(gap=GAPS[1:])

    def at_least(statement: str, criterion: str, ratio: Any, least: float) -> Claim:
        by_gap = listing({f"gap {gap}": ratio.sel(gap=gap) for gap in GAPS[1:]}, ".3g")
        return Claim(statement, criterion, f"times: {by_gap}", (ratio >= least).all())

    def over(first: str, second: str) -> Any:
        return error.sel(model=first) / error.sel(model=second)

    mirrors = mean_error(results["mirrors"])
    needed = mirrors.sel(reflectivity=0.001) / mirrors.sel(reflectivity=0.4)
    yield at_least(
        "The loop's memory matters more when the halves arrive apart.",
        "Lowering R from 0.4 to 0.001 multiplies the smoother's error at least twice as much as it "
        "does with no gap.",
        needed.sel(gap=GAPS[1:]) / needed.sel(gap=0),
        2,
    )
    yield at_least(
        "With same-time moments, the loop beats direct detection.",
        "Tomography's error is at least twice the smoother's.",
        over("tomography", "smoother"),
        2,
    )
    yield at_least(
        "With two-time moments, the loop still beats direct detection.",
        "Two-time tomography's error is at least the two-time smoother's.",
        over("two-time tomography", "two-time smoother"),
        1,
    )
