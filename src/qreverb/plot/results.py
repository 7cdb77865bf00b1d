"""The results of sweeps. Failed realizations are counted where they occur."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from qreverb.core import InputError, checks
from qreverb.plot.style import axes, plain, styles
from qreverb.sweeps.results import summarize


def curves(
    result: xr.Dataset,
    x: str,
    hue: str | None = None,
    *,
    score: str = "error",
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean score against axis ``x``, with a band of one standard error.

    There is one curve for each label of ``hue``, by default the other axis if there is one.
    An axis is logarithmic if its values are positive and span more than a factor of 10.
    """
    summary = summarize(result, score)
    checks.choice("an axis to plot", x, [str(each) for each in summary.sizes])
    others = [str(name) for name, size in summary.sizes.items() if name != x and size > 1]
    hue = others[0] if hue is None and others else hue
    summary = _keep_axes(summary, [x] if hue is None else [x, hue])
    ax = axes(ax)
    summary, places = _place(summary, x, ax)
    groups = [summary] if hue is None else [summary.sel({hue: each}) for each in summary[hue]]
    for group, style in zip(groups, styles(len(ax.lines)), strict=False):
        mean, spread = group["mean"].values, group["standard_error"].values
        name = "" if hue is None else plain(group[hue].item())
        failed = int(group["failed"].sum())
        label = f"{name} ({failed} failed)".strip() if failed else name
        ax.plot(places, mean, markersize=4, label=label or None, **style)
        ax.fill_between(places, mean - spread, mean + spread, color=style["color"], alpha=0.2, lw=0)
        for place, height, count in np.broadcast(places, mean, group["failed"].values):
            if count and np.isfinite(height):
                note: dict[str, Any] = {"textcoords": "offset points", "color": style["color"]}
                ax.annotate(f"×{count}", (place, height), (3, 4), fontsize="small", **note)
    if _is_wide(summary["mean"].values):
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=plain(x), ylabel=plain(score))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title=hue and plain(hue), frameon=False)
    return ax


def heat_map(
    result: xr.Dataset, x: str, y: str, *, score: str = "error", ax: Axes | None = None
) -> Axes:
    """Draw the mean score over axes ``x`` and ``y``. Cells say how many realizations failed."""
    summary = _keep_axes(summarize(result, score), [x, y]).broadcast_like(result[y] == result[x])
    mean, failed = (summary[name].transpose(y, x).values for name in ("mean", "failed"))
    ax = axes(ax)
    norm = LogNorm() if _is_wide(mean) else Normalize()
    image = ax.imshow(mean, origin="lower", aspect="auto", cmap="viridis", norm=norm)
    ax.figure.colorbar(image, ax=ax, label=plain(score))
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for row, column in np.argwhere(failed):
        text = f"{failed[row, column]}\nfailed"
        ax.text(column, row, text, ha="center", va="center", fontsize="x-small", bbox=box)
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        labels = summary[name].values.tolist()
        ticks = range(0, len(labels), len(labels) // 12 + 1)
        axis.set_ticks(ticks, [plain(labels[tick]) for tick in ticks])
        axis.set_label_text(plain(name))
    return ax


def _keep_axes(summary: xr.Dataset, names: list[str]) -> xr.Dataset:
    for name in names:
        checks.choice("an axis to plot", name, [str(each) for each in summary.sizes])
    if len(set(names)) < len(names):
        raise InputError(f"the axes to plot must differ, got {names[0]!r} twice")
    rest = [name for name in summary.sizes if name not in names]
    if extra := [name for name in rest if summary.sizes[name] > 1]:
        raise InputError(f"choose one value of {extra[0]!r} first, with result.sel({extra[0]}=...)")
    return summary.squeeze(rest)


def _place(summary: xr.Dataset, x: str, ax: Axes) -> tuple[xr.Dataset, np.ndarray]:
    """Set up the x-axis. Labels that are not all finite numbers are spaced evenly."""
    if summary[x].dtype.kind in "iuf":
        summary = summary.sortby(x)
    labels = summary[x].values
    if labels.dtype.kind not in "iuf" or not np.isfinite(labels).all():
        ax.set_xticks(range(len(labels)), [plain(label) for label in labels.tolist()])
        return summary, np.arange(len(labels))
    if _is_wide(labels):
        ax.set_xscale("log")
    elif labels.dtype.kind != "f":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return summary, labels


def _is_wide(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and 0 < 10 * finite.min() < finite.max())
