"""Spins: online against restart, at equal measurement time

Five spins in a strong field recall 1,000 inputs from their x, y and z. Each protocol gets as many
shots as fit in the same time. (a) Memory, the sum of 1 − NMSE over the delays. (b) The online
protocol against the strength of its measurement.
"""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import Claim, Results, listing
from qreverb.papers.spin_memory import total_memory

STEPS = 1000
SPINS = qr.IsingSpins(field=5, hold=10, samples=1, observables=("x", "y", "z"))
TASK = qr.tasks.DelayedRecall(range(20), washout=20, train=680, test=300)
PROTOCOLS = {
    "restart": None,
    "rewind 20": qr.Rewind(20),
    "online, g = 0.3": qr.Weak(0.3),
    "online, g = 10": qr.Weak(10),
}
HOLDS = [10**7, 10**8, 10**9, 10**11, 10**13]


def case(holds: int, protocol: Any) -> Any:
    spins = SPINS.replace(monitor=protocol).within(holds * SPINS.hold, STEPS)
    return qr.ReservoirComputer(spins), TASK


def compute(**options: Any) -> Results:
    strengths = {
        "holds": {f"{each:.0e}": each for each in HOLDS[::2]},
        "strength": [0.03, 0.1, 0.3, 1, 3],
    }
    return {
        "protocols": qr.sweep(case, {"holds": HOLDS, "protocol": PROTOCOLS}, **options),
        "strengths": qr.sweep(
            lambda holds, strength: case(holds, qr.Weak(strength)), strengths, **options
        ),
    }


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(11, 3.8)
    left, right = figure.subplots(1, 2, sharey=True)
    qr.plot.curves(total_memory(results["protocols"]), "holds", score="memory", ax=left)
    qr.plot.curves(total_memory(results["strengths"]), "strength", score="memory", ax=right)
    left.set(title="(a)", xlabel="measurement time (holds)", ylabel="memory (steps)")
    right.set(title="(b)", xlabel="strength g", ylabel="", yscale="linear")


def claims(results: Results) -> Iterator[Claim]:
    memory = total_memory(results["protocols"])["memory"].mean("realization", skipna=False)
    online = "online, g = 0.3"
    for statement, holds, rival in (
        ("In a short time, weak online measurement beats restarting.", HOLDS[0], "restart"),
        ("It also beats rewinding.", HOLDS[0], "rewind 20"),
        ("It beats restarting in a long time too.", HOLDS[-1], "restart"),
    ):
        both = {f"{name}:": memory.sel(holds=holds, protocol=name) for name in (online, rival)}
        yield Claim(
            statement,
            f"It has more memory, in a time of {holds:.0e} holds.",
            listing(both, ".3g"),
            both[f"{online}:"] > both[f"{rival}:"],
        )
