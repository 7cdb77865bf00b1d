"""Oscillator paper, Fig. 3: loss and memory

Photon numbers under one constant input. Markers are the paper's samples, 2 ns apart. Between them
the numbers swing across the shaded band ten times a nanosecond, so the slow beating of the
samples is an alias.
"""

import math
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from qreverb.papers.oscillator_pair import PAIR, draw_trace, peaks, photon_trace
from qreverb.papers.recipe import Claim, Results


def compute(**_: Any) -> Results:
    return {
        "lossy": photon_trace(PAIR.replace(decay=1e8)),
        "lasting": photon_trace(PAIR.replace(decay=1e6)),
        "angular": photon_trace(PAIR.replace(decay=2 * math.pi * 1e8)),
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 3.8)
    a, b = figure.subplots(1, 2)
    draw_trace(results["lossy"], "(a) κ = 1e8 /s", a)
    draw_trace(results["lasting"], "(b) κ = 1e6 /s", b)


def claims(results: Results) -> Iterator[Claim]:
    lossy, lasting = results["lossy"], results["lasting"]

    for reading, trace in (("1e8 /s", lossy), ("2π × 1e8 /s", results["angular"])):
        settled = trace["photons"].sel(time=slice(19.9, None)) / trace["average"].isel(time=-1)
        away = float(abs(settled - 1).max())
        yield Claim(
            f"With κ = 100 MHz, read as {reading}, the photon numbers have relaxed after 20 ns.",
            "From then on, the samples stay within 10% of the final values.",
            f"they are up to {away:.0%} away",
            away <= 0.1,
        )
    a, b = lossy["average"].isel(time=-1).values
    yield Claim(
        "The mode that is driven harder holds more photons.",
        "Mode a ends above mode b.",
        f"{a:.2g} against {b:.2g}",
        a > b,
    )
    tops = peaks(lasting)
    early, late = (tops.values[half] for half in (tops["time"] <= 50, tops["time"] > 50))
    kept = late.max() / early.max() if early.size and late.size else 0.0
    yield Claim(
        "With κ = 1e6 /s, the beating goes on.",
        "There are peaks in both halves of the trace, and the later is over 80% of the earlier.",
        f"{len(tops)} peaks, {kept:.0%}",
        kept > 0.8,
    )
    spreads = lasting["photons"].std("time")
    total = float(lasting["photons"].sum("mode").std() / spreads.max())
    yield Claim(
        "That beating is an exchange of photons between the modes.",
        "The total number varies less than the mode that varies most.",
        f"it varies {total:.2f} times as much",
        total < 1,
    )
    short, long = float(lossy["memory_time"]), float(lasting["memory_time"])
    yield Claim(
        "The memory fades, at a rate that the loss sets.",
        "Both memory times are finite, and the lossier system's is shorter.",
        f"{short:.3g} ns and {long:.0f} ns",
        short < long < float("inf"),
    )
