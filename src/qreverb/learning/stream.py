"""A fitted model in motion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError
from qreverb.core.cache import CacheUser
from qreverb.learning import forecasting
from qreverb.learning.columns import ordered
from qreverb.learning.fit import Fit
from qreverb.learning.trained import Trained


class Stream(CacheUser):
    """A fitted model that advances: each ``push`` continues where the last one ended.

    ``Model.stream`` makes one. ``latest`` is its last output. Before the first push, ``unfed`` is
    the last target of training: a value that has been seen, but was never an input.
    """

    def __init__(
        self, fit: Fit, state: Any, unfed: Array | None = None, latest: Array | None = None
    ) -> None:
        self.fit, self.state, self.unfed, self.latest = fit, state, unfed, latest

    @property
    def trained(self) -> Trained:
        """The model as a reservoir."""
        return self.fit.trained

    @property
    def notes(self) -> dict[str, Any] | None:
        """Those that ``fit_record`` kept."""
        return self.fit.notes

    def push(self, inputs: ArrayLike) -> Array:
        """Return the outputs for the next steps. After an error the stream has not moved."""
        outputs, trained = self._advance(self.trained, inputs), self.trained
        if trained.labels:
            return np.array(trained.labels)[outputs.argmax(axis=1)]
        if self.fit.history and len(outputs):
            self.unfed, self.latest = None, outputs[-1].copy()
        return outputs.reshape(len(outputs), *trained.output_shape)

    def forecast(self, steps: int, *, limit: float = forecasting.LIMIT) -> Array:
        """Return the ``steps`` values that follow the last one pushed. The stream does not move."""
        history = forecasting.check_one_step(self.trained, self.fit.history)
        trained, state, first = self.fit.steadied.trained, self.state, self.latest
        if self.unfed is not None:
            (first,), state = trained.run(self.unfed.reshape(1, *trained.input_shape), state)
        if first is None:
            raise InputError("a new series has nothing to forecast from: push its values first")
        return forecasting.forecast(trained, state, first, history, steps, limit)

    def _advance(self, trained: Trained, inputs: ArrayLike) -> Array:
        if trained.columns.inputs:
            inputs = ordered("inputs", inputs, trained.columns.inputs)
        outputs, self.state = trained.run_with(self.cache, inputs, self.state)
        return outputs.copy()  # The cache may hold them.
