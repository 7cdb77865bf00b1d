"""The results of ``qreverb.analysis``."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qreverb import analysis
from qreverb.core import checks
from qreverb.plot.style import COLORS, axes, plain, styles, variable


def capacity(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw a memory or processing capacity against the delay, with the degrees stacked.

    Args:
        result: From ``analysis.memory_capacity`` or ``analysis.processing_capacity``.
        ax: Where to draw. By default a new figure.

    >>> result = qr.analysis.memory_capacity(qr.DelayLine(3, 1), seed=0)
    >>> qr.plot.capacity(result).get_title()
    'total 2, rank 3'
    """
    values = variable(result, "capacity", "analysis.memory_capacity or processing_capacity")
    rows, delays = np.atleast_2d(values.values), result["delay"].values
    shown = slice(np.flatnonzero(rows.any(axis=0)).max(initial=0) + 4)
    ax = axes(ax)
    for degree, (row, top, style) in enumerate(
        zip(rows, rows.cumsum(axis=0), styles(), strict=False), 1
    ):
        bar = {"color": style["color"], "label": f"degree {degree}: {row.sum():.3g}"}
        ax.bar(delays[shown], row[shown], bottom=(top - row)[shown], **bar)
    if "degree" in values.dims:
        ax.legend(frameon=False)
        ax.set(xlabel="delay of the oldest input", ylabel="capacity")
    else:
        ax.set(xlabel="delay", ylabel="memory capacity")
    ax.set_ylim(0, 1.05 * rows.sum(axis=0).max(initial=1))
    title = f"total {result['total'].item():.3g}, rank {result['rank'].item()}"
    limit = result["limited_by"].item() if "limited_by" in result else ""
    ax.set_title(f"{title}, limited by {limit}" if limit else title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def eigentasks(result: xr.Dataset, *, shots: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw each eigentask's noise-to-signal ratio. Those below ``shots`` are resolved.

    Args:
        result: From ``analysis.eigentasks``.
        shots: Where to draw a line, if anywhere.
        ax: Where to draw. By default a new figure.

    >>> spins = qr.IsingSpins(n_spins=2, samples=2, observables="z", seed=0)
    >>> result = qr.analysis.eigentasks(spins, seed=0)
    >>> qr.plot.eigentasks(result, shots=1000).figure.savefig("eigentasks.png")
    """
    ratios = variable(result, "noise_to_signal", "analysis.eigentasks")
    ax = axes(ax)
    ax.plot(result["eigentask"], ratios, markersize=4, **next(styles(len(ax.lines))))
    if shots is not None:
        label = f"{checks.positive('shots', shots):g} shots"
        ax.axhline(shots, color="0.4", linestyle="--", linewidth=1, label=label)
        ax.legend(frameon=False)
    ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel="eigentask", ylabel="noise-to-signal ratio of one shot")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def resolvable_capacity(
    result: xr.Dataset, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the resolvable capacity of ``eigentasks`` against the shots, from 1 to 10¹⁰.

    Args:
        result: From ``analysis.eigentasks``.
        label: The curve's name, to compare several on the same Axes.
        ax: Where to draw. By default a new figure.

    >>> spins = qr.IsingSpins(n_spins=2, samples=2, observables="z", seed=0)
    >>> result = qr.analysis.eigentasks(spins, seed=0)
    >>> ax = qr.plot.resolvable_capacity(result, label="two spins")
    """
    shots = np.logspace(0, 10, 101)
    capacities, ax = analysis.resolvable_capacity(result, shots), axes(ax)
    style = next(styles(len(ax.lines)))
    ax.plot(shots, capacities, markevery=10, markersize=4, label=label and plain(label), **style)
    ax.set(xscale="log", xlabel="shots", ylabel="resolvable capacity")
    if label:
        ax.legend(frameon=False)
    return ax


def echo_state(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw how the runs of an ``echo_state_test`` approach each other.

    Args:
        result: From ``analysis.echo_state_test``.
        ax: Where to draw. By default a new figure.

    >>> result = qr.analysis.echo_state_test(qr.DelayLine(3, 1), seed=0)
    >>> qr.plot.echo_state(result).get_title()
    'forgets in 2 steps'
    """
    distance = variable(result, "distance", "analysis.echo_state_test").values
    washout, passed, ax = result["washout"].item(), result["passed"].item(), axes(ax)
    shown = distance[: 3 * washout + 10]
    ax.plot(np.maximum(shown, 1e-16), color=COLORS[0], label="between runs")
    ax.axhline(result["limit"].item(), color="0.4", linestyle="--", linewidth=1, label="limit")
    ax.set(yscale="log", xlabel="step", ylabel="distance over the features' spread")
    failed = "does not forget" if np.isfinite(distance).all() else "diverges"
    ax.set_title(f"forgets in {washout} steps" if passed else failed)
    ax.legend(frameon=False)
    return ax
