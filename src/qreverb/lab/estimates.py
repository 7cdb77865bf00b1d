"""From new records to the rows of a table."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks
from qreverb.errors import MisfitError
from qreverb.gaussian.quantities import evaluate
from qreverb.learning import misfit
from qreverb.learning.columns import ordered
from qreverb.learning.misfit import Marks
from qreverb.learning.model import Model
from qreverb.learning.stream import Stream
from qreverb.smoothing.smoother import SmootherStream

SHARES = np.linspace(0, 1, 401)
"""The quantiles of its held-out errors that a model from ``fit_record`` keeps."""

_NONE = np.array(None)


class Estimates:
    """Turns features into the rows of a table: each output with its interval, then the misfit.

    The misfit is 1 at a step that fits the calibration. Intervals widen with it, and above
    ``LIMIT`` they hold all physical values, and a label is None. Only smoothers and the models
    from ``fit_record`` have intervals and a misfit.

    Args:
        source: A stream, which goes on, or a model, which starts on a new series.
        level: The probability of the intervals.

    Attributes:
        names: Those of the columns.
    """

    LIMIT: ClassVar[float] = misfit.LIMIT

    def __init__(self, source: Model | Stream, level: float = 0.95) -> None:
        if not isinstance(source, Model | Stream):
            raise InputError(f"expected a fitted model or a stream, got {type(source).__name__}")
        self.level = checks.probability("level", level)
        self.stream = source if isinstance(source, Stream) else source.stream(0)
        trained, notes = self.stream.trained, self.stream.notes or {}
        self._errors, self._bounds = notes.get("errors"), notes.get("bounds", (-np.inf, np.inf))
        self._monitor = notes.get("monitor")
        self._watching = self._monitor and self._monitor.start(settled=source is self.stream)
        self._first_marks = self._marks
        self._suspect: ArrayLike | None = None  # the last features that mostly did not fit

        outputs = ["label"] if trained.labels else _names("estimate", trained.output_shape)
        if is_smoother := isinstance(self.stream, SmootherStream):
            last, delays = trained.pipeline["estimate"], trained.pipeline["delays"].delays
            name = getattr(last.quantity, "__name__", last.quantity)
            outputs = column_names(name, delays, evaluate(last.quantity, last.mean[None]).shape[1:])
        endings = ("", "_low", "_high") if is_smoother or self._errors is not None else ("",)
        self.names = [name + end for name in notes.get("columns", outputs) for end in endings]
        self.names += ["misfit"] * bool(is_smoother or self._monitor)

    @property
    def lags(self) -> int:
        """Those that the features must be read with."""
        first = self.stream.trained.pipeline["reservoir"]
        return (self.stream.notes or {}).get("lags", getattr(first, "lags", 0))

    @property
    def marked(self) -> int:
        """How many of the steps so far did not fit."""
        return self._marks.marked - self._first_marks.marked

    def push(self, features: ArrayLike) -> Any:
        """Return a row for each of the next steps.

        If there are 50 or more and most do not fit, the error names the likely cause, and the
        table has not moved. ``rows`` returns them all the same.
        """
        before = self._marks, self.stream.state, self._watching
        rows = self.rows(features)
        try:
            self._check(before[0])
        except MisfitError:
            _, self.stream.state, self._watching = before
            raise
        return rows

    def rows(self, features: ArrayLike) -> Any:
        """Return what ``push`` does, however many of the steps do not fit."""
        marked = self.marked
        if isinstance(self.stream, SmootherStream):
            interval, misfits = self.stream.push_checked(features, self.level)
            rows = np.column_stack([_side_by_side(interval), misfits])
        else:
            rows = self._read_out(features)
        if 2 * (self.marked - marked) > len(rows):
            self._suspect = features
        return rows

    def check(self) -> None:
        """Raise the error of ``push`` if most of all the steps so far did not fit."""
        self._check(self._first_marks)

    def _check(self, earlier: Marks) -> None:
        if isinstance(self.stream, SmootherStream) and self._suspect is not None:
            self.stream.check(earlier, self._suspect)
        self._marks.check(earlier)

    @property
    def _marks(self) -> Marks:
        if isinstance(self.stream, SmootherStream):
            return self.stream.marks
        return self._watching.marks if self._watching else Marks()

    def _read_out(self, features: ArrayLike) -> Any:
        outputs, trained = self.stream.push(features), self.stream.trained
        if not self._monitor:
            return self._with_intervals(outputs, np.ones(len(outputs)))
        table = ordered("features", features, trained.columns.inputs)
        misfits, settled, self._watching = self._monitor.follow(table, self._watching)
        if trained.labels:
            return np.column_stack([np.where(misfits > self.LIMIT, _NONE, outputs), misfits])
        widening = np.where(settled & (misfits <= self.LIMIT), misfits, np.inf)
        return np.column_stack([self._with_intervals(outputs, widening), misfits])

    def _with_intervals(self, outputs: Array, widening: Array) -> Any:
        if self._errors is None:
            return _side_by_side([outputs])
        flat = _side_by_side([outputs])
        low, high = flat + error_range(self._errors, self.level, widening)
        least, most = self._bounds
        least = np.maximum(least, 0) if self.stream.trained.output == "nonnegative" else least
        return _side_by_side([flat, np.clip(low, least, most), np.clip(high, least, most)])


def error_range(quantiles: Array, level: float, widening: Array) -> Array:
    """Return the least and the greatest error at each step, given a factor on their variance."""
    shares = np.array([1 - level, 1, 1 + level]) / 2
    low, median, high = quantiles[np.searchsorted(SHARES, shares - 1e-9)]
    reach = np.sqrt(widening)[:, None]
    with np.errstate(invalid="ignore"):
        ends = median + reach * (np.array([low, high]) - median)[:, None]
    return np.where(np.isfinite(reach), ends, [[[-np.inf]], [[np.inf]]])


def column_names(name: str, delays: Sequence[int], shape: tuple[int, ...]) -> list[str]:
    """Return a name for each element of a quantity at each delay."""
    parts = element_names(shape) if name == "state" else _names(name, shape)
    return [f"{part}_delay{delay}" for delay in delays for part in parts]


def element_names(shape: tuple[int, ...]) -> list[str]:
    """Return x1x1, x1p1 and so on, for a state's elements row by row. Its means are x1, p1."""
    axes = [f"{letter}{mode + 1}" for mode in range(shape[0] // 2) for letter in "xp"]
    return [row + column for row in axes for column in [*axes, ""][: shape[1]]]


def _names(name: str, shape: tuple[int, ...]) -> list[str]:
    count = math.prod(shape)
    return [name] if count == 1 else [f"{name}{index + 1}" for index in range(count)]


def _side_by_side(parts: Sequence[Any]) -> Any:
    joined = np.stack(parts, axis=-1)
    return joined.reshape(len(joined), math.prod(joined.shape[1:]))
