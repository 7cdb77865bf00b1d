"""What the plots have in common."""

import itertools
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from qreverb.core import checks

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
        text = f"{label:,.0f}" if 1e3 <= label <= 1e7 and label % 1 == 0 else f"{label:.{digits}g}"
        text = text.replace("inf", "∞")
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")
