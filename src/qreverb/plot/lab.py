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
from qreverb.plot.style import COLORS, axes, plain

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
    """
    table = checks.array("rows", rows, finite=False)
    if table.shape[1:] != (3,) or not len(table):
        raise InputError(f"rows must have shape (T, 3), got {table.shape}")
    (estimate, low, high), places = table.T, _column("steps", steps, len(table))
    known, many = np.isfinite(table).all(axis=1), len(table) > _MAX_MARKERS
    ax, size = axes(ax), 2 if many else 5
    sides = (places[:, None] + [-0.5, 0.5]).ravel()
    fill: dict[str, Any] = {"lw": 0, "rasterized": many}
    low, high = (np.where(known, end, np.nan).repeat(2) for end in (low, high))
    ax.fill_between(sides, low, high, color=COLORS[0], alpha=0.3, label="interval", **fill)
    dots: dict[str, Any] = {"ls": "", "ms": size, "rasterized": many}
    ax.plot(places[known], estimate[known], marker=".", color=COLORS[0], label="estimate", **dots)
    if truth is not None:
        true = _column("truth", truth, len(table))
        ax.plot(places, true, marker="_", color="k", label="true", **dots)
    if not known.all():
        fill |= {"where": ~known.repeat(2), "transform": ax.get_xaxis_transform()}
        ax.fill_between(sides, 0, 1, color=COLORS[1], alpha=0.2, label="unknown", **fill)
    ax.set(xlabel="step", xlim=(sides[0], sides[-1]))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    return ax


def misfit(values: ArrayLike, *, steps: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw the misfit column of ``Estimates``, and the limit above which a step is marked."""
    misfits, ax = _column("values", values, np.size(values)), axes(ax)
    places = _column("steps", steps, len(misfits))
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
    """Draw how far an input moves each feature some steps later, from ``fit_record``'s report."""
    sizes, ax = _variable(report, "response"), axes(ax)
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
    """Draw how often each true class was given each label, from ``fit_record``'s report."""
    counts, ax = _variable(report, "confusion"), axes(ax)
    shares = counts.values / counts.values.sum(axis=1, keepdims=True)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(shares) <= _MAX_WRITTEN:
        names = [plain(name) for name in counts["true"].values.tolist()]
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
        ax.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts.values):
            color = "w" if shares[row, column] > 0.5 else "k"
            ax.text(column, row, str(count), ha="center", va="center", color=color)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def _column(name: str, given: ArrayLike | None, steps: int) -> Array:
    values = checks.array(name, range(steps) if given is None else given)
    return checks.shaped(name, values, steps)


def _variable(report: xr.Dataset, name: str) -> xr.DataArray:
    if not isinstance(report, xr.Dataset) or name not in report:
        raise InputError(f"report must come from fit_record, and have a {name}")
    return report[name]
