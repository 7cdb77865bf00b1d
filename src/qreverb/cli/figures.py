"""The pictures that ``fit`` and ``predict`` write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qreverb import plot
from qreverb.files.output import replacing
from qreverb.plot.style import plain

_MAX_OUTPUTS = 4
_CLOSE_UP = 80  # steps, which can be told apart in one panel
_WIDTH, _ROW_HEIGHT = 11, 2.3  # inches


def draw_report(path: Path, report: xr.Dataset) -> None:
    """Draw the held-out estimates or the confusion, then the response and the misfit."""
    if "confusion" in report:
        figure, panels = _figure([["confusion", "response"], ["confusion", "misfit"]])
        plot.confusion(report, ax=panels["confusion"])
    else:
        last = report.isel(step=slice(-2 * _CLOSE_UP, None))
        shown = _most_varied(last["truth"].values)
        figure, panels = _figure([*([i, i] for i in shown), ["response", "misfit"]])
        for index in shown:
            one = last.isel(output=index)
            rows = np.column_stack([one[name] for name in ("estimate", "low", "high")])
            plot.estimates(rows, steps=one["step"], truth=one["truth"], ax=panels[index])
            panels[index].set(xlabel="held-out step", ylabel=plain(one["output"].item()))
    plot.response(report, ax=panels["response"])
    plot.misfit(report["misfit"], steps=report["step"], ax=panels["misfit"])
    panels["misfit"].set(xlabel="held-out step")
    _save(figure, path)


def draw_run(path: Path, names: list[str], labels: Sequence[Any], parts: Sequence[Any]) -> None:
    """Draw each estimate and the misfit: over the whole run, and over its last steps."""
    rows, texts = np.concatenate(parts), [str(label) for part in labels for label in part]
    are_steps = all(text.lstrip("-").isdigit() for text in texts)
    steps = np.array(texts, float) if are_steps else np.arange(len(rows), dtype=float)
    outputs = [i for i, name in enumerate(names) if not name.endswith(("_low", "_high", "misfit"))]
    if names[0] != "label":
        outputs = [outputs[i] for i in _most_varied(rows[:, outputs])]
    columns = outputs + [len(names) - 1] * (names[-1] == "misfit")
    spans = [slice(None)] + [slice(-_CLOSE_UP, None)] * (len(rows) > 2 * _CLOSE_UP)
    figure, panels = _figure([[f"{i} {j}" for j in range(len(spans))] for i in columns])
    for index in columns:
        for side, span in enumerate(spans):
            ax = panels[f"{index} {side}"]
            _draw_column(ax, names[index:], steps[span], rows[span, index:])
            ax.set(ylabel=plain(names[index]))
    _save(figure, path)


def _draw_column(ax: Axes, names: list[str], steps: Any, rows: Any) -> None:
    """Draw the first of these columns."""
    if names[0] == "misfit":
        plot.misfit(rows[:, 0].astype(float), steps=steps, ax=ax)
    elif names[0] == "label":
        texts = ["unknown" if label is None else plain(label) for label in rows[:, 0].tolist()]
        classes, places = np.unique(texts, return_inverse=True)
        ax.plot(steps, places, ".", color=plot.COLORS[0], ms=4)
        ax.set(xlabel="step", yticks=range(len(classes)), yticklabels=classes)
    else:
        has_interval = names[1:2] == [f"{names[0]}_low"]
        plot.estimates(rows[:, :3] if has_interval else rows[:, [0, 0, 0]], steps=steps, ax=ax)


def _most_varied(columns: Any) -> list[int]:
    """Choose among the outputs. Those that are equal, as in a symmetric matrix, count once."""
    spreads = columns.std(axis=0)
    _, firsts = np.unique(np.round(spreads / (spreads.max() or 1), 9), return_index=True)
    return sorted(firsts[-_MAX_OUTPUTS:].tolist())


def _figure(mosaic: list[list[Any]]) -> tuple[Figure, dict[Any, Axes]]:
    figure = Figure(figsize=(_WIDTH, _ROW_HEIGHT * len(mosaic) + 0.4), layout="constrained")
    return figure, figure.subplot_mosaic(mosaic)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)
