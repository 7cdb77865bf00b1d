"""Hybrid paper, Fig. 2: the size of the ensemble

Recall of the whole state. (a) Table 1's model, for five ensemble sizes M. (b) At delay 5, that
model beside one with 295 units, feedback gain 1.8 and link delay 0. As in the paper, steps whose
raw estimate has no fidelity in [0, 1] are left out. (c) is ours: the share of such steps in (a).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import Claim, Results, mean_error

SHOTS = [1e3, 1e4, 1e5, 1e6, None]


def by_delay(delay: int, shots: float | None) -> Any:
    task = qr.tasks.Recall("state", delay=delay)
    return qr.presets.hybrid(task, shots=shots), task


def by_network(units: int, shots: float | None) -> Any:
    if units == 45:
        return by_delay(5, shots)
    task = qr.tasks.Recall("state", delay=5, link_delay=0)
    return qr.presets.hybrid(task, shots=shots, n_units=units, feedback_gain=1.8), task


def compute(**options: Any) -> Results:
    return {
        "delays": qr.sweep(by_delay, {"delay": range(11), "shots": SHOTS}, **options),
        "networks": qr.sweep(by_network, {"units": [45, 295], "shots": SHOTS}, **options),
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(12, 3.8)
    a, b, c = figure.subplots(1, 3)
    qr.plot.curves(results["delays"], "delay", score="paper_error", ax=a)
    qr.plot.curves(results["networks"], "shots", score="paper_error", ax=b)
    qr.plot.curves(results["delays"], "delay", score="dropped", ax=c)
    a.set(title="(a) 45 units", xlabel="delay τ (steps)", ylabel="infidelity 1 − F")
    b.set(title="(b) delay 5", xlabel="shots M", ylabel="infidelity 1 − F")
    c.set(title="(c) steps left out of (a)", xlabel="delay τ (steps)", ylabel="share of steps")
    c.set_yscale("linear")


def claims(results: Results) -> Iterator[Claim]:
    error, at_five = mean_error(results["delays"]), mean_error(results["networks"])

    growth = float(error.sel(shots=1e3, delay=5) / error.sel(shots=1e3, delay=0))
    yield Claim(
        "With a small ensemble, recall worsens quickly with the delay.",
        "At M = 1e3, the infidelity at least doubles from delay 0 to 5.",
        f"{growth:.1f} times",
        growth >= 2,
    )
    gap = float(error.sel(shots=1e6, delay=10) / error.sel(shots=np.inf, delay=10))
    yield Claim(
        "At long delays, even a million shots stay far from the noise-free limit.",
        "At delay 10, the infidelity is at least twice the limit's.",
        f"{gap:.3g} times",
        gap >= 2,
    )
    rise = float((error / error.shift(shots=1)).max())
    yield Claim(
        "A larger ensemble never hurts.",
        "No step up in M raises the infidelity by over 10%.",
        f"the worst step multiplies it by {rise:.2f}",
        rise <= 1.1,
    )
    for units, shots in ((45, 1e5), (295, 1e3)):
        fidelity = 1 - float(at_five.sel(units=units, shots=shots))
        yield Claim(
            f"At delay 5, {units} units reach a fidelity near 0.95 with {shots:,.0f} shots.",
            "F is within 0.01 of 0.95.",
            f"F = {fidelity:.3f}",
            abs(fidelity - 0.95) <= 0.01,
        )
    large, small = at_five.sel(units=295, shots=1e3), at_five.sel(units=45, shots=1e4)
    yield Claim(
        "The larger network saves more than a factor of ten in shots.",
        "295 units at M = 1e3 beat 45 units at M = 1e4.",
        f"F = {1 - float(large):.3f} against {1 - float(small):.3f}",
        large < small,
    )
    dropped = qr.summarize(results["delays"], "dropped")["mean"].sel(shots=1e5, delay=range(6))
    yield Claim(
        "Estimates with no valid fidelity are very rare.",
        "At M = 1e5 and delays up to 5, they are under 1% of the steps.",
        f"{float(dropped.min()):.1%} to {float(dropped.max()):.1%}",
        dropped.max() < 0.01,
    )
