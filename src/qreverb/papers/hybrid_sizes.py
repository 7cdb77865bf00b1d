"""Hybrid paper, Fig. 3: the sizes of the two layers

The error at delay 2 with 1, 3, 5, 7 and 9 modes, which give as many trained weights as 1, 6, 15,
28 and 45 units do. Entanglement needs two modes, so (d) starts at three.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import ERROR_LABELS, Claim, Results, listing, mean_error, score_of

MODES, UNITS = [1, 3, 5, 7, 9], [1, 6, 15, 28, 45]


def case(quantity: str, modes: int, units: int) -> Any:
    task = qr.tasks.Recall(quantity, delay=2)
    return qr.presets.hybrid(task, n_modes=modes, n_units=units), task


def compute(**options: Any) -> Results:
    return {
        quantity: qr.sweep(
            partial(case, quantity),
            {"modes": MODES[1:] if quantity == "entanglement" else MODES, "units": UNITS},
            **options,
        )
        for quantity in ERROR_LABELS
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(10, 7.4)
    for ax, letter, quantity in zip(figure.subplots(2, 2).flat, "abcd", results, strict=True):
        qr.plot.heat_map(results[quantity], "units", "modes", score=score_of(quantity), ax=ax)
        ax.set(title=f"({letter}) {quantity}", xlabel="network units", ylabel="optical modes N")
        figure.axes[-1].set_ylabel(ERROR_LABELS[quantity])


def claims(results: Results) -> Iterator[Claim]:
    errors = {quantity: mean_error(result) for quantity, result in results.items()}

    starved = {
        name: error.isel(modes=0).min() / error.sel(modes=9, units=45)
        for name, error in errors.items()
    }
    yield Claim(
        "No network makes up for a small quantum layer.",
        "In each task, the best error with the fewest modes is at least twice that at full size.",
        f"times: {listing(starved, '.3g')}",
        all(ratio >= 2 for ratio in starved.values()),
    )
    three = {name: error.sel(modes=3, units=45) for name, error in errors.items()}
    yield Claim(
        "Three modes do decently, given enough units.",
        "With 3 modes and 45 units, most tasks have an error under 0.1.",
        listing(three),
        sum(bool(error < 0.1) for error in three.values()) > len(three) / 2,
    )
    lone = {
        name: error.sel(modes=9, units=1) / error.sel(modes=9, units=45)
        for name, error in errors.items()
    }
    yield Claim(
        "The network's size does not limit the linear tasks.",
        "With 9 modes, one unit gives under twice the error of 45.",
        f"times: {listing({name: lone[name] for name in ('trace', 'state')}, '.1f')}",
        lone["trace"] < 2 and lone["state"] < 2,
    )
    yield Claim(
        "For the determinant, more modes do not make up for a small network.",
        "With 9 modes, one unit gives at least twice the error of 45.",
        f"{float(lone['determinant']):.1f} times",
        lone["determinant"] >= 2,
    )
    for axis in ("modes", "units"):
        rise = max(float((error / error.shift({axis: 1})).max()) for error in errors.values())
        yield Claim(
            f"More {axis} never hurt.",
            f"No step up in {axis} raises an error by over 10%.",
            f"the worst step multiplies it by {rise:.2f}",
            rise <= 1.1,
        )
