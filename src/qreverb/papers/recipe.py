"""What the module of a figure provides."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import xarray as xr
from matplotlib.figure import Figure

import qreverb as qr

type Results = dict[str, xr.Dataset]


class Claim(NamedTuple):
    """A paper's statement, what we take it to require, what came out, and the verdict."""

    statement: str
    criterion: str
    measured: str
    holds: Any


class Recipe(Protocol):
    """A figure. Its docstring's first line is the title, and the rest is the caption."""

    __doc__: str | None

    def compute(self, **options: Any) -> Results:
        """Return the data by name. The options are those of ``sweep``."""

    def draw(self, results: Results, figure: Figure) -> None:
        """Size the empty figure and draw its panels."""

    def claims(self, results: Results) -> Iterator[Claim]:
        """Test what the paper says of this figure."""


ERROR_LABELS = {
    "trace": "NMSE",
    "state": "infidelity 1 − F",
    "determinant": "NMSE",
    "entanglement": "NMSE",
}
"""The hybrid paper's four tasks, in the order of its panels."""


def score_of(quantity: str) -> str:
    """Return the name of the score that the hybrid paper shows for a task."""
    return "paper_error" if quantity == "state" else "error"


def mean_error(result: xr.Dataset, score: str | None = None) -> xr.DataArray:
    """Return the mean of a score, by default the hybrid paper's. Any failure makes it NaN."""
    summary = qr.summarize(result, score or ("paper_error" if "paper_error" in result else "error"))
    return summary["mean"].where(summary["failed"] == 0)


def listing(values: dict[str, Any], style: str = ".2g") -> str:
    """Return "name value, name value"."""
    return ", ".join(f"{name} {float(value):{style}}" for name, value in values.items())
