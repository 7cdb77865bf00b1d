"""Hybrid paper, Fig. 6: how the two layers share the delay

The link is trained for delay τ′, and the network supplies the rest. (c) is ours: it tests a remark
that the paper makes without a figure.
"""

from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import ERROR_LABELS, Claim, Results, listing, mean_error, score_of

SHARES = {"0": 0, "⌈τ/2⌉": 0.5, "τ": 1}
NONE, HALF, ALL = SHARES


def case(quantity: str, delay: int, link_delay: float) -> Any:
    task = qr.tasks.Recall(quantity, delay, link_delay=ceil(link_delay * delay))
    return qr.presets.hybrid(task), task


def compute(**options: Any) -> Results:
    return {
        quantity: qr.sweep(
            partial(case, quantity), {"delay": range(last + 1), "link_delay": SHARES}, **options
        )
        for quantity, last in (("trace", 15), ("determinant", 10), ("state", 5))
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(12, 3.8)
    for ax, letter, quantity in zip(figure.subplots(1, 3), "abc", results, strict=True):
        result = results[quantity].rename(link_delay="link delay τ′")
        qr.plot.curves(result, "delay", score=score_of(quantity), ax=ax)
        ax.set(title=f"({letter}) {quantity}", yscale="log")
        ax.set(xlabel="delay τ (steps)", ylabel=ERROR_LABELS[quantity])


def claims(results: Results) -> Iterator[Claim]:
    trace, determinant, state = map(mean_error, results.values())

    spread = [each.max("link_delay") / each.min("link_delay") for each in (trace, determinant)]
    at_one, at_two = (max(float(each.sel(delay=delay)) for each in spread) for delay in (1, 2))
    yield Claim(
        "The choice of τ′ starts to matter at delay 2.",
        "The worst choice is under 1.5 times the best at delay 1, and over that at delay 2.",
        f"{at_one:.1f} and {at_two:.1f} times",
        at_one < 1.5 < at_two,
    )
    winners = trace.idxmin("link_delay").sel(delay=range(2, 6))
    yield Claim(
        "On the trace, it is best at first to leave the whole delay to the network.",
        "τ′ = 0 is best at delays 2 to 5.",
        f"best τ′: {', '.join(winners.values)}",
        (winners == NONE).all(),
    )
    collapsed = trace.where(trace.sel(link_delay=NONE, drop=True) > 0.5, drop=True)
    late = collapsed.isel(delay=0) if collapsed.size else trace.isel(delay=-1)
    yield Claim(
        "When the network runs out of memory, the even split wins, with an NMSE near 0.1.",
        "Where τ′ = 0 first passes 0.5, the even split is best, and from 0.05 to 0.2.",
        f"at delay {int(late['delay'])}: "
        + listing({f"τ′ = {name}:": late.sel(link_delay=name) for name in SHARES}),
        collapsed.size and late.idxmin() == HALF and 0.05 <= late.min() <= 0.2,
    )
    winners = determinant.idxmin("link_delay").sel(delay=range(2, 6))
    yield Claim(
        "On the determinant, the even split is the one to choose.",
        "It is best at most of the delays 2 to 5.",
        f"best τ′: {', '.join(winners.values)}",
        (winners == HALF).mean() > 0.5,
    )
    last = float(determinant.sel(delay=10).min())
    yield Claim(
        "At long delays no choice recalls the determinant.",
        "At delay 10, every NMSE is above 0.5.",
        f"the lowest is {last:.2g}",
        last > 0.5,
    )
    behind = [
        bool(each.sel(link_delay=ALL, delay=delay) > each.sel(link_delay=HALF, delay=delay))
        for each in (trace, determinant)
        for delay in range(2, 11)
    ]
    yield Claim(
        "Leaving the whole delay to the loop tends to be worse.",
        "τ′ = τ loses to the even split at most delays from 2 to 10, over both tasks.",
        f"at {sum(behind)} of {len(behind)}",
        sum(behind) > len(behind) / 2,
    )
    ratio = (state.sel(link_delay=NONE) / state.sel(link_delay=HALF)).sel(delay=range(1, 6))
    yield Claim(
        "For the whole state, τ′ = 0 is worse than the even split.",
        "It is so at each delay from 1 to 5.",
        f"{float(ratio.min()):.2f} to {float(ratio.max()):.2f} times the infidelity",
        (ratio > 1).all(),
    )
