"""True against estimated series."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks
from qreverb.plot.style import COLORS, axes, plain


def series(
    truth: ArrayLike,
    estimate: ArrayLike,
    *,
    interval: tuple[ArrayLike, ArrayLike] | None = None,
    label: str = "estimate",
    ax: Axes | None = None,
) -> Axes:
    """Draw a true series and its estimate, with a band from ``interval`` = (low, high) if given."""
    true = _column("truth", truth, None)
    estimated = _column("estimate", estimate, len(true))
    if interval is not None and not (isinstance(interval, tuple | list) and len(interval) == 2):
        raise InputError("interval must be a pair (low, high)")
    band = [_column("interval", edge, len(true)) for edge in interval or ()]
    ax, steps = axes(ax), np.arange(len(true))
    ax.plot(steps, true, color="0.2", linewidth=1, marker=".", label="true")
    ax.plot(steps, estimated, color=COLORS[1], linewidth=1.3, linestyle="--", label=plain(label))
    if band:
        ax.fill_between(
            steps, band[0], band[1], color=COLORS[1], alpha=0.25, lw=0, label="interval"
        )
    ax.set_xlabel("step")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax


def _column(name: str, given: ArrayLike, steps: int | None) -> Array:
    table = checks.table(name, given)
    if table.shape[1] != 1 or steps not in (None, len(table)):
        raise InputError(f"{name} must have shape ({steps or 'T'},), got {np.shape(given)}")
    return table[:, 0]
