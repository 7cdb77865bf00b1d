"""What the plots have in common."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which stays distinct under color blindness."""

_MARKERS = "os^Dv<>P"


def axes(ax: Axes | None) -> Axes:
    """Return the given Axes, or those of a new figure."""
    if ax is not None:
        checks.instance("ax", ax, Axes, "matplotlib Axes")
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def styles(skip: int = 0) -> Iterator[dict[str, Any]]:
    """Yield a color and a marker for each curve, so that curves differ in gray too."""
    pairs = zip(itertools.cycle(COLORS), itertools.cycle(_MARKERS), strict=False)
    return ({"color": c, "marker": m} for c, m in itertools.islice(pairs, skip, None))


def plain(label: object, digits: int = 4) -> str:
    """Return a label that matplotlib shows as written, not as mathematics or not at all."""
    text = str(label)
    if isinstance(label, float):
        text = f"{label:,.0f}" if 1e3 <= label <= 1e9 and label % 1 == 0 else f"{label:.{digits}g}"
        text = text.replace("inf", "∞")
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def legend_above(ax: Axes) -> None:
    """Put the legend in a row above the Axes, where it hides no part of a series."""
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)


def column(name: str, given: ArrayLike, steps: int | None = None) -> Array:
    """Return a number for each step."""
    table = checks.table(name, given)
    if table.shape[1] != 1 or steps not in (None, len(table)):
        raise InputError(f"{name} must have shape ({steps or 'T'},), got {np.shape(given)}")
    return table[:, 0]


def variable(result: xr.Dataset, name: str, maker: str) -> xr.DataArray:
    """Return a variable of the Dataset that the function ``maker`` returned."""
    if not isinstance(result, xr.Dataset) or name not in result:
        raise InputError(f"the Dataset to plot must come from {maker}, and have a {name}")
    return result[name]
