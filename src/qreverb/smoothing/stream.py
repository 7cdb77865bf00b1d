"""A fitted smoother in motion, with its intervals and its check of the steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, checks
from qreverb.learning.columns import ordered
from qreverb.learning.misfit import Marks
from qreverb.learning.stream import Stream
from qreverb.smoothing.causes import evident_cause


class Interval(NamedTuple):
    """Estimates and the ends of their intervals. Each has the shape that ``predict`` returns."""

    estimate: Array
    low: Array
    high: Array


class SmootherStream(Stream):
    """A stream that can give intervals too. ``push`` and ``push_interval`` may alternate.

    ``Smoother.stream`` makes one. It never refuses a step: see ``marks``.

    >>> states = qr.states.random(700, seed=0)
    >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
    >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
    >>> live = model.stream()
    >>> live.push(states[600:610]).shape, live.push_interval(states[610:611]).low.shape
    ((10,), (1,))
    """

    @property
    def marks(self) -> Marks:
        """The count of the series' steps, and of those that did not fit the calibration."""
        audit = self.trained.pipeline.state_of("filter", self.state).audit
        return audit.marks if audit else Marks()

    def push_interval(self, inputs: ArrayLike, level: float = 0.95) -> Interval:
        """Advance as ``push`` does, and return the estimates with their intervals.

        Args:
            inputs: The next steps, with time as axis 0.
            level: The probability that an interval holds the truth.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> estimate, low, high = model.stream().push_interval(states[600:605], level=0.9)
        >>> bool(np.all((low <= estimate) & (estimate <= high)))
        True
        """
        return self.push_checked(inputs, level)[0]

    def push_checked(self, inputs: ArrayLike, level: float = 0.95) -> tuple[Interval, Array]:
        """Return what ``push_interval`` does, and each step's misfit, of shape (T,).

        The misfit is 1 at a step that fits the training record. Above ``Estimates.LIMIT``, the
        step's estimate means nothing.

        Args:
            inputs: The next steps, with time as axis 0.
            level: The probability that an interval holds the truth.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> interval, misfit = model.stream().push_checked(states[600:])
        >>> print(np.median(misfit).round())
        1.0
        """
        level = checks.probability("level", level)
        estimate = self.trained.pipeline["estimate"].replace(level=level)
        pipeline = self.trained.pipeline.with_stage("estimate", estimate)
        widened = self.trained.replace(pipeline=pipeline, output="raw")
        outputs, self.state = self._run(widened, inputs)
        parts = outputs[:, :-1].reshape(len(outputs), 3, *self.trained.output_shape)
        if self.trained.output == "nonnegative":
            parts = np.maximum(parts, 0)
        return Interval(*parts.swapaxes(0, 1)), outputs[:, -1]

    def check(self, earlier: Marks, inputs: ArrayLike) -> None:
        """Refuse the steps since ``earlier`` if most did not fit, as ``Smoother.predict`` does.

        Args:
            earlier: The ``marks`` before those steps.
            inputs: Some of the steps. They are searched for the cause.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> live = model.stream()
        >>> earlier, estimates = live.marks, live.push(states[600:])
        >>> live.check(earlier, states[600:])
        >>> live.marks.marked
        0
        """
        first, kalman = (self.trained.pipeline[name] for name in ("reservoir", "filter"))

        def cause() -> str | None:
            series = ordered("inputs", inputs, self.trained.columns.inputs)
            return evident_cause(kalman, first.transform(series))

        self.marks.check(earlier, cause)

    @property
    def _quantity(self) -> object:
        return self.trained.pipeline["estimate"].quantity
