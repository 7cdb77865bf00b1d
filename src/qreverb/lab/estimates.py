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
from qreverb.learning.measured import check_displacement
from qreverb.learning.misfit import Marks
from qreverb.learning.model import Model
from qreverb.learning.stream import Stream
from qreverb.smoothing.stream import SmootherStream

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

    >>> states = qr.states.random(700, seed=0)
    >>> record = qr.GaussianLoop(n_modes=3, loss=0.1, seed=0).transform(states)
    >>> model = qr.Smoother(qr.Measured(), "energy", delay=2).fit(record[:600], states=states[:600])
    >>> table = qr.Estimates(model)
    >>> table.names
    ['energy_delay2', 'energy_delay2_low', 'energy_delay2_high', 'misfit']
    >>> table.push(record[600:]).shape, table.marked
    ((100, 4), 0)
    """

    LIMIT: ClassVar[float] = misfit.LIMIT

    def __init__(self, source: Model | Stream, level: float = 0.95) -> None:
        if not isinstance(source, Model | Stream):
            raise InputError(f"expected a fitted model or a stream, got {type(source).__name__}")
        self.level = checks.probability("level", level)
        self.stream = source if isinstance(source, Stream) else source.stream(0)
        trained, notes = self.stream.trained, self.stream.notes or {}
        self._errors, self._bounds = notes.get("errors"), notes.get("bounds", (-np.inf, np.inf))
        self._monitor: Any = notes.get("monitor")
        self._watching = self._monitor and self._monitor.start(settled=source is self.stream)
        # The first steps of a record have no earlier ones, and only zeros for those products.
        self._n_unpaired = 0 if source is self.stream else self.lags
        if self._monitor and source is not self.stream:
            # From rest, a network gives its readout states that it never saw, and absurd outputs.
            self.stream.push(self._usual_rows(self._monitor.settling))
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

        Args:
            features: Shape (T, n), a row a step, read as the calibration's were.

        Returns:
            Shape (T, ``len(names)``). With labels, its type is ``object``.

        Raises:
            MisfitError: If there are 50 steps or more and most do not fit. It names the likely
                cause, and the table has not moved. ``rows`` returns such steps all the same.

        >>> states = qr.states.random(700, seed=0)
        >>> record = qr.GaussianLoop(n_modes=3, loss=0.1, seed=0).transform(states)
        >>> table = qr.Estimates(qr.fit_record(record[:600], states[:600], "energy").model)
        >>> estimate, low, high, misfit = table.push(record[600:]).T
        >>> truth = qr.states.energy(states[600:])
        >>> bool(np.mean((low <= truth) & (truth <= high)) > 0.9)
        True
        """
        before = self._marks, self.stream.state, self._watching, self._n_unpaired
        rows = self.rows(features)
        try:
            self._check(before[0])
        except MisfitError:
            _, self.stream.state, self._watching, self._n_unpaired = before
            raise
        return rows

    def rows(self, features: ArrayLike) -> Any:
        """Return what ``push`` does, however many of the steps do not fit.

        Args:
            features: Shape (T, n), as for ``push``.

        >>> states = qr.states.random(700, seed=0)
        >>> record = qr.GaussianLoop(n_modes=3, loss=0.1, seed=0).transform(states)
        >>> table = qr.Estimates(qr.fit_record(record[:600], states[:600], "purity").model)
        >>> other = qr.GaussianLoop(n_modes=3, loss=0.1, seed=1).transform(states[600:])
        >>> table.rows(other)[-1, 1:3]  # Of another device, the model can tell nothing.
        array([0., 1.])
        """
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
        """Raise the error of ``push`` if most of all the steps so far did not fit.

        This judges a run that came in pieces too short for ``push`` to judge.

        >>> states = qr.states.random(700, seed=0)
        >>> record = qr.GaussianLoop(n_modes=3, loss=0.1, seed=0).transform(states)
        >>> table = qr.Estimates(qr.fit_record(record[:600], states[:600], "energy").model)
        >>> other = qr.GaussianLoop(n_modes=3, loss=0.1, seed=1).transform(states[600:])
        >>> rows = [table.push(piece) for piece in np.split(other, 5)]
        >>> table.check()  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        qreverb.errors.MisfitError: ... of 100 steps do not fit the calibration. ...
        """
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
        if not self._monitor:
            outputs = self.stream.push(features)
            return self._with_intervals(outputs, np.ones(len(outputs)))
        check_displacement(features, (self.stream.notes or {}).get("quantity"))
        table = ordered("features", features, self.stream.trained.columns.inputs)
        skipped = min(self._n_unpaired, len(table))
        if skipped and table.shape[1:] == self.stream.trained.input_shape:
            # No device gives such rows, and what a model makes of them would echo for long.
            table = np.concatenate([self._usual_rows(skipped), table[skipped:]])
        outputs = self.stream.push(table)
        misfits, known = np.ones(len(table)), np.zeros(len(table), bool)
        misfits[skipped:], settled, self._watching = self._monitor.follow(
            table[skipped:], self._watching
        )
        known[skipped:] = misfits[skipped:] <= self.LIMIT
        self._n_unpaired -= skipped
        if self.stream.trained.labels:
            return np.column_stack([np.where(known, outputs, _NONE), misfits])
        known[skipped:] &= settled
        widening = np.where(known, misfits, np.inf)
        return np.column_stack([self._with_intervals(outputs, widening), misfits])

    def _usual_rows(self, count: int) -> Array:
        """Return the calibration's mean features, so many times."""
        shape = self.stream.trained.input_shape
        return np.broadcast_to(self._monitor.mean.reshape(shape), (count, *shape))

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
