"""Hybrid paper, Fig. 4: the hybrid beside each of its layers alone

All three have 90 readout weights: the quantum baseline is two loops, and the classical one is 90
units fed the x-covariance measured on all the copies. The trace has link delay 0. Logarithmic
axes take the place of the paper's insets.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

import qreverb as qr
from qreverb.papers.recipe import ERROR_LABELS, Claim, Results, listing, mean_error, score_of

MODELS = {
    "hybrid": qr.presets.hybrid,
    "quantum only": qr.presets.quantum_only,
    "classical only": qr.presets.classical_only,
}
LINEAR, NONLINEAR = ("trace", "state"), ("determinant", "entanglement")


def case(quantity: str, delay: int, model: Any) -> Any:
    task = qr.tasks.Recall(quantity, delay, link_delay=0 if quantity == "trace" else None)
    return model(task), task


def compute(**options: Any) -> Results:
    grid = {"delay": range(6), "model": MODELS}
    return {name: qr.sweep(partial(case, name), grid, **options) for name in ERROR_LABELS}


def draw(results: Results, figure: Figure) -> None:
    figure.set_size_inches(10, 7)
    for ax, letter, quantity in zip(figure.subplots(2, 2).flat, "abcd", results, strict=True):
        qr.plot.curves(results[quantity], "delay", score=score_of(quantity), ax=ax)
        ax.set(title=f"({letter}) {quantity}", yscale="log")
        ax.set(xlabel="delay τ (steps)", ylabel=ERROR_LABELS[quantity])


def claims(results: Results) -> Iterator[Claim]:
    errors = {quantity: mean_error(result) for quantity, result in results.items()}
    hybrid, quantum, classical = (
        {name: error.sel(model=model, drop=True) for name, error in errors.items()}
        for model in MODELS
    )
    gains = {name: errors[name].drop_sel(model="hybrid") / hybrid[name] for name in errors}

    best = {name: gain.max() for name, gain in gains.items()}
    yield Claim(
        "The hybrid gains up to three orders of magnitude, in linear and nonlinear tasks.",
        "A gain of 1000 over some baseline, in a task of each kind.",
        f"largest gains: {listing(best, '.0f')}",
        all(any(best[name] >= 1000 for name in kind) for kind in (LINEAR, NONLINEAR)),
    )
    worst = {name: 1 / gain.min() for name, gain in gains.items()}
    yield Claim(
        "The hybrid is always better than the baselines, or comparable.",
        "Its error is never over 1.25 times a baseline's.",
        f"largest ratios: {listing(worst, '.2f')}",
        all(ratio <= 1.25 for ratio in worst.values()),
    )
    blind = {name: classical[name].min() for name in (*LINEAR, "determinant")}
    yield Claim(
        "Except on entanglement, the network alone fails.",
        "Its error is above 0.1 at every delay.",
        f"smallest errors: {listing(blind)}",
        all(error > 0.1 for error in blind.values()),
    )
    early, late = classical["entanglement"].sel(delay=[0, 5]).values
    yield Claim(
        "On entanglement, the network alone struggles once there is a delay.",
        "Its error at least doubles from delay 0 to 5.",
        f"{early:.2g} to {late:.2g}",
        late >= 2 * early,
    )
    linear_only = {name: quantum[name].min() for name in NONLINEAR}
    yield Claim(
        "The loop alone cannot do the nonlinear tasks.",
        "Its error is above 0.1 at every delay.",
        f"smallest errors: {listing(linear_only)}",
        all(error > 0.1 for error in linear_only.values()),
    )
    at_five = {name: gains[name].sel(model="quantum only", delay=5) for name in LINEAR}
    yield Claim(
        "At longer delays, the loop alone falls behind on the linear tasks too.",
        "At delay 5, its error is at least twice the hybrid's.",
        f"times: {listing(at_five, '.1f')}",
        all(gain >= 2 for gain in at_five.values()),
    )
    yield Claim(
        "On the trace at delay 5, the hybrid gains about two orders of magnitude on the loop.",
        "100 is the power of ten nearest to the gain.",
        f"{float(at_five['trace']):.0f} times",
        10**1.5 <= at_five["trace"] < 10**2.5,
    )
