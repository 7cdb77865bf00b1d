"""Scores over one or two axes, from a sweep or any Dataset. Failures are shown in place."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator

from qreverb.core import Array, InputError, checks
from qreverb.plot.style import axes, plain, styles
from qreverb.sweeps.summary import chosen_score, summarize

_SCALES = "linear", "log"


def curves(
    result: xr.Dataset | xr.DataArray,
    x: str,
    hue: str | None = None,
    *,
    score: str | None = None,
    average: str = "mean",
    xscale: str | None = None,
    yscale: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a score against axis ``x``, averaged over any "realization" axis.

    Args:
        result: From a sweep, or any Dataset or DataArray.
        x: The axis to run along.
        hue: There is a curve for each of its labels. By default the other axis, if there is one.
        score: By default the task's main one, or the only variable.
        average: "mean" has a band of one standard error, and "median" one between the quartiles.
        xscale: "linear" or "log". By default the one that spaces the points more evenly. A
            logarithmic axis may have zero and negative values.
        yscale: The same. By default "log" if the values are positive and span a factor of 10.
        ax: Where to draw. By default a new figure.

    >>> def case(taps, delay):
    ...     return qr.ReservoirComputer(qr.DelayLine(taps, 1)), qr.tasks.DelayedRecall(delay)
    >>> result = qr.sweep(case, {"taps": [1, 3], "delay": [0, 2, 4]}, realizations=2, workers=1)
    >>> qr.plot.curves(result, "delay").get_legend_handles_labels()[1]
    ['1', '3']
    """
    summary = _summary(result, score, average)
    checks.choice("an axis to plot", x, [str(each) for each in summary.sizes])
    others = [str(name) for name, size in summary.sizes.items() if name != x and size > 1]
    hue = others[0] if hue is None and others else hue
    summary = _keep_axes(summary, [x] if hue is None else [x, hue])
    ax = axes(ax)
    summary, places = _place(summary, x, xscale, ax)
    groups = (
        [summary] if hue is None else [summary.isel({hue: at}) for at in range(summary.sizes[hue])]
    )
    names = iter(_texts(summary[hue]) if hue else [])
    for group, style in zip(groups, styles(len(ax.lines)), strict=False):
        middle, low, high = (group[name].values for name in ("middle", "low", "high"))
        name = "" if hue is None else next(names)
        failed = int(group["failed"].sum())
        label = f"{name} ({failed} failed)".strip() if failed else name
        ax.plot(places, middle, markersize=4, label=label or None, **style)
        ax.fill_between(places, low, high, color=style["color"], alpha=0.2, lw=0)
        for place, height, count in np.broadcast(places, middle, group["failed"].values):
            if count and np.isfinite(height):
                note: dict[str, Any] = {"textcoords": "offset points", "color": style["color"]}
                ax.annotate(f"×{count}", (place, height), (3, 4), fontsize="small", **note)
    if _is_log("yscale", yscale, _is_wide(summary["middle"].values)):
        ax.set_yscale(**_log_scale(summary["middle"].values))
    ax.set(xlabel=plain(x), ylabel=plain(summary.attrs["score"]))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title=hue and plain(hue), frameon=False)
    return ax


def heat_map(
    result: xr.Dataset | xr.DataArray,
    x: str,
    y: str,
    *,
    score: str | None = None,
    average: str = "mean",
    limits: tuple[float, float] | None = None,
    scale: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a score over axes ``x`` and ``y``, a cell for each point, however they are spaced.

    Numbers and times are put in rising order.

    Args:
        result: From a sweep, or any Dataset or DataArray.
        x: The axis to run across.
        y: The axis to run up.
        score: By default the task's main one, or the only variable.
        average: "mean" or "median", over any "realization" axis.
        limits: The values at the ends of the colors, so that several maps can share them.
        scale: Of the colors, "linear" or "log". By default "log" if they span a factor of 10.
        ax: Where to draw. By default a new figure.

    >>> def case(taps, delay):
    ...     return qr.ReservoirComputer(qr.DelayLine(taps, 1)), qr.tasks.DelayedRecall(delay)
    >>> result = qr.sweep(case, {"taps": [1, 3], "delay": [0, 2, 4]}, realizations=2, workers=1)
    >>> print(qr.plot.heat_map(result, "delay", "taps").images[0].get_array().round())
    [[0. 1. 1.]
     [0. 0. 1.]]
    """
    summary = _in_order(_keep_axes(_summary(result, score, average), [x, y]), x, y)
    middle, failed = (summary[name].transpose(y, x).values for name in ("middle", "failed"))
    ends: Any = () if limits is None else checks.interval("limits", limits)
    spanned = np.array(ends) if ends else middle
    if (is_log := _is_log("scale", scale, _is_wide(spanned))) and (spanned <= 0).any():
        raise InputError("logarithmic colors need positive values. Give positive limits")
    ax, norm = axes(ax), (LogNorm if is_log else Normalize)(*ends)
    shown = middle.clip(ends[0] / 2) if is_log and ends else middle
    image = ax.imshow(shown, origin="lower", aspect="auto", cmap="viridis", norm=norm)
    beyond = bool(ends) and (middle < ends[0]).any() + 2 * (middle > ends[1]).any()
    extend = ("neither", "min", "max", "both")[beyond]
    ax.figure.colorbar(image, ax=ax, label=plain(summary.attrs["score"]), extend=extend)
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for row, column in np.argwhere(failed):
        text = f"{failed[row, column]}\nfailed"
        ax.text(column, row, text, ha="center", va="center", fontsize="x-small", bbox=box)
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        labels = _texts(summary[name])
        ticks = range(0, len(labels), len(labels) // 12 + 1)
        axis.set_ticks(ticks, [labels[tick] for tick in ticks])
        axis.set_label_text(plain(name))
    return ax


def _summary(result: Any, score: str | None, average: str) -> xr.Dataset:
    """Return the "middle" of a score, the "low" and "high" of its band, and how many "failed"."""
    checks.instance("result", result, xr.Dataset | xr.DataArray, "a Dataset, such as a sweep's")
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if "realization" not in result.dims:
        kept = [chosen_score(result, score), *{"failure"}.intersection(result)]
        result = result[kept].drop_vars("realization", errors="ignore").expand_dims("realization")
    found = summarize(result, score, average)
    middle = found[average]
    if average == "mean":
        low, high = middle - found["standard_error"], middle + found["standard_error"]
    else:
        low, high = found["lower_quartile"], found["upper_quartile"]
    parts = {"middle": middle, "low": low, "high": high, "failed": found["failed"]}
    summary = xr.Dataset(
        dict(zip(parts, xr.broadcast(*parts.values()), strict=True)), attrs=found.attrs
    )
    return summary.assign_coords({name: summary[name] for name in summary.dims})


def _keep_axes(summary: xr.Dataset, names: list[str]) -> xr.Dataset:
    for name in names:
        checks.choice("an axis to plot", name, [str(each) for each in summary.sizes])
    if len(set(names)) < len(names):
        raise InputError(f"the axes to plot must differ, got {names[0]!r} twice")
    rest = [name for name in summary.sizes if name not in names]
    if extra := [name for name in rest if summary.sizes[name] > 1]:
        raise InputError(f"choose one value of {extra[0]!r} first, with result.sel({extra[0]}=...)")
    return summary.squeeze(rest)


def _in_order(summary: xr.Dataset, *names: str) -> xr.Dataset:
    """Sort those of the axes that have numbers or times. Words keep the order they were given."""
    sortable = [name for name in names if summary[name].dtype.kind in "iufMm"]
    return summary.isel({name: summary[name].values.argsort() for name in sortable})


def _place(summary: xr.Dataset, x: str, scale: str | None, ax: Axes) -> tuple[xr.Dataset, Any]:
    """Set up the x-axis. Labels that are not all finite numbers are spaced evenly."""
    labels = (summary := _in_order(summary, x))[x].values
    if labels.dtype.kind not in "iuf" or not np.isfinite(labels).all():
        ax.set_xticks(range(len(labels)), _texts(summary[x]))
        return summary, np.arange(len(labels))
    if _is_log("xscale", scale, _is_log_spaced(labels.astype(float))):
        ax.set_xscale(**_log_scale(labels))
    elif labels.dtype.kind != "f":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return summary, labels


def _texts(axis: xr.DataArray) -> list[str]:
    """Return the labels of an axis, with as many digits as tell them apart."""
    labels = list(axis.to_index().astype(str) if axis.dtype.kind in "Mm" else axis.values.tolist())
    spellings = ([plain(label, digits) for label in labels] for digits in range(4, 18))
    return next(texts for texts in spellings if len(set(texts)) == len(set(map(str, labels))))


def _is_log(name: str, scale: str | None, default: bool) -> bool:
    return default if scale is None else checks.choice(name, scale, _SCALES) == "log"


def _log_scale(values: Array) -> dict[str, Any]:
    """Return matplotlib's scale. Unless all values are positive, it is linear up to the least."""
    if not (values <= 0).any():
        return {"value": "log", "nonpositive": "mask"}
    return {"value": "symlog", "linthresh": _least_size(values), "linscale": 0.5}


def _least_size(values: Array) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(sizes.min()) if sizes.size else 1.0


def _is_log_spaced(labels: Array) -> bool:
    """Tell whether sorted labels span a factor of 10, and lie more evenly by their logarithms."""
    if not _is_wide(np.abs(labels[labels != 0])):
        return False
    logarithms = np.arcsinh(2 * labels / _least_size(labels))
    linear, log = (np.diff(each).std() / np.ptp(each) for each in (labels, logarithms))
    return bool(log <= linear)


def _is_wide(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and 0 < 10 * finite.min() < finite.max())
