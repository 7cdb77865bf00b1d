"""Oscillator paper, Fig. 2: the response of the basis states

The probability of each state after 100 ns, with drives of up to 1e6 √Hz on mode a and 2e5 √Hz on
mode b. The paper gives no coupling or loss rates for this figure, so they are those of Fig. 4(a).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.oscillator_pair import PAIR
from qreverb.papers.recipe import Claim, Results


def compute(**_: Any) -> Results:
    drives = np.linspace(0, 1, 101)
    probabilities = PAIR.replace(drive=(1e6, 2e5)).response(drives)
    states = [f"{a}{b}" for a in range(3) for b in range(3)]
    table = xr.DataArray(probabilities, {"drive": drives, "state": states}).drop_sel(state="00")
    return {"response": table.to_dataset(name="probability")}


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 5)
    table = results["response"]["probability"]
    for ax, curve in zip(figure.subplots(2, 4, sharex=True).flat, table.T, strict=True):
        ax.plot(curve["drive"], curve, color=qr.plot.COLORS[0])
        ax.set_title(f"|{curve['state'].item()}⟩")
        ax.ticklabel_format(axis="y", scilimits=(-2, 2))
    figure.supxlabel("drive amplitude over its maximum", fontsize="medium")
    figure.supylabel("probability", fontsize="medium")


def claims(results: Results) -> Iterator[Claim]:
    table = results["response"]["probability"]
    curves = (table / table.max("drive")).values
    line = np.polynomial.polynomial.polyvander(table["drive"].values, 1)
    bend = np.abs(curves - line @ np.linalg.lstsq(line, curves)[0]).max(axis=0).min()
    yield Claim(
        "Each basis state responds nonlinearly to the drive.",
        "Each curve leaves its best straight line by over 5% of its height.",
        f"by {bend:.0%} or more",
        bend > 0.05,
    )
    rank = np.linalg.matrix_rank(curves, rtol=1e-3)
    yield Claim(
        "The states give a family of different functions.",
        "More than one of the 8 curves is independent, at a precision of 0.1%.",
        f"{rank} are",
        rank > 1,
    )
