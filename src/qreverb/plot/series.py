"""True against estimated series."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qreverb.core import InputError
from qreverb.plot.style import COLORS, axes, column, legend_above, plain


def series(
    truth: ArrayLike,
    estimate: ArrayLike,
    *,
    interval: tuple[ArrayLike, ArrayLike] | None = None,
    label: str = "estimate",
    ax: Axes | None = None,
) -> Axes:
    """Draw a true series and its estimate.

    Args:
        truth: Shape (T,).
        estimate: Shape (T,).
        interval: The ends (low, high) of a band, each of shape (T,).
        label: The estimate's name in the legend.
        ax: Where to draw. By default a new figure.

    >>> wave = np.sin(0.3 * np.arange(50))
    >>> ax = qr.plot.series(wave[1:], wave[:-1], label="last value")
    >>> ax.get_legend_handles_labels()[1]
    ['true', 'last value']
    """
    true = column("truth", truth)
    estimated = column("estimate", estimate, len(true))
    if interval is not None and not (isinstance(interval, tuple | list) and len(interval) == 2):
        raise InputError("interval must be a pair (low, high)")
    band = [column("interval", edge, len(true)) for edge in interval or ()]
    ax, steps = axes(ax), np.arange(len(true))
    ax.plot(steps, true, color="0.2", linewidth=1, marker=".", label="true")
    ax.plot(steps, estimated, color=COLORS[1], linewidth=1.3, linestyle="--", label=plain(label))
    if band:
        ax.fill_between(
            steps, band[0], band[1], color=COLORS[1], alpha=0.25, lw=0, label="interval"
        )
    ax.set_xlabel("step")
    legend_above(ax)
    return ax
