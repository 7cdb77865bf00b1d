"""Gaussian states in phase space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qreverb.core import InputError, checks
from qreverb.gaussian.algebra import means
from qreverb.gaussian.physicality import check_states, flatten
from qreverb.plot.style import axes, plain, styles


def ellipses(
    states: ArrayLike, *, mode: int = 0, labels: Sequence[str] = (), ax: Axes | None = None
) -> Axes:
    """Draw the one-standard-deviation ellipse of one ``mode`` of each state, and the vacuum's.

    Args:
        states: One state, or a series of shape (T, 2k, 2k), with means or without.
        mode: The one to draw, counted from 0.
        labels: A name for each state.
        ax: Where to draw. By default a new figure.

    >>> ax = qr.plot.ellipses([[[4, 0], [0, 0.25]], [[3, 0], [0, 3]]], labels=["squeezed", "warm"])
    >>> print(ax.lines[1].get_xdata().max())
    2.0
    """
    matrices = flatten(check_states("states", states))
    first = 2 * checks.integer("mode", mode, 0, matrices.shape[1] // 2 - 1)
    if len(labels) not in (0, len(matrices)):
        raise InputError(f"labels must name each of the {len(matrices)} states, got {len(labels)}")
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.array([np.cos(angles), np.sin(angles)])
    outlines = np.linalg.cholesky(matrices[:, first : first + 2, first : first + 2]) @ circle
    outlines += means(matrices)[:, first : first + 2, None]
    ax = axes(ax)
    ax.plot(*circle, color="0.5", linestyle=":", label="vacuum")
    for index, (outline, style) in enumerate(zip(outlines, styles(), strict=False)):
        ax.plot(*outline, color=style["color"], label=plain(labels[index]) if len(labels) else None)
    ax.set(xlabel="x", ylabel="p", aspect="equal")
    ax.legend(frameon=False)
    return ax
