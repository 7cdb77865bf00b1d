"""From new records to the rows of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import InputError, checks
from qreverb.learning.model import Model
from qreverb.learning.stream import Stream
from qreverb.smoothing.posterior import evaluate
from qreverb.smoothing.smoother import SmootherStream

SHARES = np.linspace(0, 1, 401)
"""The quantiles of its held-out errors that a model from ``fit_record`` keeps."""


class Estimates:
    """Turns features into the rows of a table: each output, then its interval if it has one.

    Args:
        source: A stream, which goes on, or a model, which starts on a new series.
        level: The probability of the intervals. Only a smoother's vary from step to step.
    """

    def __init__(self, source: Model | Stream, level: float = 0.95) -> None:
        if not isinstance(source, Model | Stream):
            raise InputError(f"expected a fitted model or a stream, got {type(source).__name__}")
        level = checks.probability("level", level)
        self.stream = source if isinstance(source, Stream) else source.stream(0)
        trained, notes = self.stream.trained, self.stream.notes or {}
        self.level, self.errors = level, notes.get("errors")
        outputs = ["label"] if trained.labels else _names("estimate", trained.output_shape)
        if is_smoother := isinstance(self.stream, SmootherStream):
            last, delays = trained.pipeline["estimate"], trained.pipeline["delays"].delays
            name = getattr(last.quantity, "__name__", last.quantity)
            outputs = column_names(name, delays, evaluate(last.quantity, last.mean[None]).shape[1:])
        endings = ("", "_low", "_high") if is_smoother or self.errors is not None else ("",)
        self.names = [name + end for name in notes.get("columns", outputs) for end in endings]

    def push(self, features: ArrayLike) -> Any:
        """Return a row for each of the next steps."""
        if isinstance(self.stream, SmootherStream):
            parts = list(self.stream.push_interval(features, self.level))
        else:
            parts = [outputs := self.stream.push(features)]
            if self.errors is not None:
                shares = np.array([1 - self.level, 1 + self.level]) / 2
                ends = np.searchsorted(SHARES, shares - 1e-9)
                parts += [outputs + self.errors[end].reshape(outputs.shape[1:]) for end in ends]
                if self.stream.trained.output == "nonnegative":
                    parts = [np.maximum(part, 0) for part in parts]
        return np.stack(parts, axis=-1).reshape(len(parts[0]), len(self.names))


def column_names(name: str, delays: Sequence[int], shape: tuple[int, ...]) -> list[str]:
    """Return a name for each element of a quantity at each delay."""
    parts = _names(name, shape)
    if name == "state":
        axes = [f"{letter}{mode + 1}" for mode in range(shape[0] // 2) for letter in "xp"]
        parts = [row + column for row in axes for column in axes]
    return [f"{part}_delay{delay}" for delay in delays for part in parts]


def _names(name: str, shape: tuple[int, ...]) -> list[str]:
    count = int(np.prod(shape))
    return [name] if count == 1 else [f"{name}{index + 1}" for index in range(count)]
