"""Estimates from a measured record, and what a calibration has shown."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks
from qreverb.learning.misfit import LIMIT
from qreverb.plot.style import COLORS, axes, column, legend_above, plain, variable

_MAX_MARKERS = 300  # More steps are drawn as fine dots, and as an image inside a vector file.
_FAINTEST = 1e-3  # of the strongest response
_MAX_WRITTEN = 15  # classes, for their names and counts to fit


def estimates(
    rows: ArrayLike,
    *,
    steps: ArrayLike | None = None,
    truth: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw ``rows`` of (estimate, low, high), as in a table from ``Estimates``.

    A step with an end at infinity is shaded from top to bottom, and has no estimate.

    Args:
        rows: Shape (T, 3).
        steps: Their places along the axis, shape (T,). By default 0, 1, 2 and so on.
        truth: The true values, shape (T,), if they are known.
        ax: Where to draw. By default a new figure.

    >>> rows = [[0.5, 0.4, 0.6], [0.7, 0, np.inf], [0.3, 0.2, 0.4]]
    >>> qr.plot.estimates(rows, truth=[0.55, 0.9, 0.25]).get_legend_handles_labels()[1]
    ['interval', 'estimate', 'true', 'unknown']
    """
    table = checks.array("rows", rows, finite=False)
    if table.shape[1:] != (3,) or not len(table):
        raise InputError(f"rows must have shape (T, 3), got {table.shape}")
    (estimate, low, high), places = table.T, _places(steps, len(table))
    known, many = np.isfinite(table).all(axis=1), len(table) > _MAX_MARKERS
    ax, size = axes(ax), 2 if many else 5
    sides = (places[:, None] + [-0.5, 0.5]).ravel()
    fill: dict[str, Any] = {"lw": 0, "rasterized": many}
    low, high = (np.where(known, end, np.nan).repeat(2) for end in (low, high))
    ax.fill_between(sides, low, high, color=COLORS[0], alpha=0.3, label="interval", **fill)
    dots: dict[str, Any] = {"ls": "", "ms": size, "rasterized": many}
    ax.plot(places[known], estimate[known], marker=".", color=COLORS[0], label="estimate", **dots)
    if truth is not None:
        true = column("truth", truth, len(table))
        ax.plot(places, true, marker="_", color="k", label="true", **dots)
    if not known.all():
        fill |= {"where": ~known.repeat(2), "transform": ax.get_xaxis_transform()}
        ax.fill_between(sides, 0, 1, color=COLORS[1], alpha=0.2, label="unknown", **fill)
    ax.set(xlabel="step", xlim=(sides[0], sides[-1]))
    legend_above(ax)
    return ax


def misfit(values: ArrayLike, *, steps: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw the misfit column of ``Estimates``, and the limit above which a step is marked.

    Args:
        values: Shape (T,).
        steps: Their places along the axis, shape (T,). By default 0, 1, 2 and so on.
        ax: Where to draw. By default a new figure.

    >>> ax = qr.plot.misfit([1.0, 1.2, 40.0, 1.1], steps=[100, 101, 102, 103])
    """
    misfits, ax = column("values", values), axes(ax)
    places = _places(steps, len(misfits))
    ax.plot(places, misfits, color=COLORS[0], lw=1, rasterized=len(places) > _MAX_MARKERS)
    ax.axhline(LIMIT, color=COLORS[1], lw=1, ls="--")
    ax.annotate(
        "marked above",
        (0.01, LIMIT),
        xycoords=("axes fraction", "data"),
        va="bottom",
        color=COLORS[1],
    )
    top = 2 * np.max(misfits, initial=2 * LIMIT)
    ax.set(xlabel="step", ylabel="misfit", yscale="log", ylim=(0.7, top))
    ax.margins(x=0)
    return ax


def response(report: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw how far an input moves each feature some steps later, from ``fit_record``'s report.

    Args:
        report: From ``fit_record`` with known inputs.
        ax: Where to draw. By default a new figure.

    >>> inputs = np.random.default_rng(0).random(200)
    >>> features = qr.DelayLine(3, 1).transform(inputs)
    >>> ax = qr.plot.response(qr.fit_record(features, inputs, model="readout").report)
    """
    sizes, ax = variable(report, "response", "fit_record"), axes(ax)
    top = float(sizes.max()) or 1.0
    scale = LogNorm(_FAINTEST * top, top)
    image = ax.imshow(
        sizes.values.T.clip(_FAINTEST * top), aspect="auto", origin="lower", norm=scale
    )
    ax.figure.colorbar(image, ax=ax, label="relative response")
    ax.set(xlabel="steps after the input", ylabel="feature")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax


def confusion(report: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw how often each true class was given each label, from ``fit_record``'s report.

    Args:
        report: From ``fit_record`` with labels.
        ax: Where to draw. By default a new figure.

    >>> features = np.random.default_rng(0).normal(size=(200, 2))
    >>> labels = np.where(features[:, 0] > 0, "bright", "dark")
    >>> ax = qr.plot.confusion(qr.fit_record(features, labels=labels).report)
    """
    counts, ax = variable(report, "confusion", "fit_record"), axes(ax)
    shares = counts.values / counts.values.sum(axis=1, keepdims=True)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(shares) <= _MAX_WRITTEN:
        names = [plain(name) for name in counts["true"].values.tolist()]
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
        ax.set_yticks(range(len(names)), names)
        for (row, place), count in np.ndenumerate(counts.values):
            color = "w" if shares[row, place] > 0.5 else "k"
            ax.text(place, row, str(count), ha="center", va="center", color=color)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def _places(steps: ArrayLike | None, count: int) -> Array:
    return column("steps", range(count) if steps is None else steps, count)
