"""A fitted model in motion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError
from qreverb.core.cache import CacheUser
from qreverb.learning import forecasting
from qreverb.learning.fit import Fit
from qreverb.learning.measured import check_displacement
from qreverb.learning.trained import Trained


class Stream(CacheUser):
    """A fitted model that advances: each ``push`` continues where the last one ended.

    ``Model.stream`` makes one, and ``save`` keeps its place.

    >>> wave = np.sin(0.3 * np.arange(400))
    >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
    >>> live = model.stream()
    >>> live.push(wave[299:350]).shape
    (51,)
    >>> np.allclose(live.forecast(50), wave[350:], atol=1e-3)
    True
    """

    def __init__(
        self, fit: Fit, state: Any, unfed: Any = None, latest: Any = None, seen: Any = None
    ) -> None:
        # ``latest`` is the last output. Before the first push, ``unfed`` is the last target of
        # training: a value that has been seen, but was never an input. ``seen`` is what the readout
        # last saw, if forecasts may use another readout.
        self.fit, self.state, self.unfed, self.latest, self.seen = fit, state, unfed, latest, seen

    @property
    def trained(self) -> Trained:
        """The model as a reservoir."""
        return self.fit.trained

    @property
    def notes(self) -> dict[str, Any] | None:
        """Those that ``fit_record`` kept."""
        return self.fit.notes

    def push(self, inputs: ArrayLike) -> Array:
        """Return the outputs for the next ``inputs``. After an error the stream has not moved.

        They have shape (T, ...), even if T is 1.
        """
        trained = self.trained
        if self.fit.may_need_steadying:
            features, state = self._run(trained.before_readout, inputs)
            outputs, self.state = trained.read_out(features), state
            self.seen = features[-1:].copy() if len(features) else self.seen
        else:
            outputs, self.state = self._run(trained, inputs)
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
        elif self.seen is not None:
            (first,) = trained.read_out(self.seen)
        if first is None:
            raise InputError("a new series has nothing to forecast from: push its values first")
        return forecasting.forecast(trained, state, first, history, steps, limit)

    @property
    def _quantity(self) -> object:
        return (self.notes or {}).get("quantity")

    def _run(self, trained: Trained, inputs: ArrayLike) -> tuple[Array, Any]:
        check_displacement(inputs, self._quantity)
        outputs, state = trained.run_with(self._cache, inputs, self.state)
        return outputs.copy(), state  # The cache may hold them.
