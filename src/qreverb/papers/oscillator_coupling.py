"""Oscillator paper, Fig. 4: strong and weak coupling

Photon numbers under one constant input, with κ = 2π × (17, 21) MHz. Markers and bands are as in
Fig. 3.
"""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from qreverb.papers.oscillator_pair import PAIR, draw_trace, peaks, photon_trace
from qreverb.papers.recipe import Claim, Results


def compute(**_: Any) -> Results:
    return {"strong": photon_trace(PAIR), "weak": photon_trace(PAIR.replace(coupling=3e7))}


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 3.8)
    a, b = figure.subplots(1, 2)
    draw_trace(results["strong"], "(a) g = 7e8 /s", a)
    draw_trace(results["weak"], "(b) g = 3e7 /s", b)


def claims(results: Results) -> Iterator[Claim]:
    strong, weak = (len(peaks(trace)) for trace in results.values())
    yield Claim(
        "Strong coupling shows a beating, and weak coupling only relaxation.",
        "The samples of mode a have a peak with strong coupling, and none with weak.",
        f"{strong} and {weak} peaks",
        strong > 0 and weak == 0,
    )
    many, few = (int(trace["populated_states"]) for trace in results.values())
    yield Claim(
        "Only strong coupling populates many basis states.",
        "More states pass a probability of 1% with strong coupling than with weak.",
        f"{many} against {few}",
        many > few,
    )
