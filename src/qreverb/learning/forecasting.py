"""Forecasting in closed loop: each output is the next input.

Training is the same whether a forecast follows or not. It leaves a ``History`` of a few measured
numbers, which tell a forecast where to begin, how far it may stray, and whether to refuse.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, DivergenceError, InputError, checks
from qreverb.core.composites import Chain
from qreverb.core.description import is_own
from qreverb.core.memoryless import Linear, Scaler
from qreverb.learning.data import step_shape
from qreverb.learning.scaling import by_element, extremes, width
from qreverb.learning.trained import Trained

LIMIT = 10.0
"""How many widths of the training range a forecast may stray from it."""

# Noise on the inputs is a usual way to steady a forecast, so targets need not equal later inputs.
# But those must be at most half as far from them as their mean is,
_MAX_MISMATCH = 0.5
# and no other horizon may fit better by more standard errors than chance gives once in 30,000.
_MAX_RIVAL = 4.0
_EARLIER_SHARE = 0.8  # The last fifth shows whether a series is still growing.


class History(NamedTuple):
    """What is kept of targets that are shaped like the inputs.

    Attributes:
        low: The least of each element.
        high: The most.
        earlier_width: Their distance before the last fifth.
        last: The last target, as a series of one step. It was seen, but never fed.
        steps: How many there were in the first training.
        mismatch: Their distance from the next inputs, over that from their own mean.
        rival: The standard errors by which the inputs 0 or 2 steps later are closer to them.
            It is infinite if the mismatch alone is too large.
    """

    low: Array
    high: Array
    earlier_width: Array
    last: Array
    steps: int
    mismatch: float
    rival: float

    @classmethod
    def of(cls, inputs: Array, targets: Array) -> History | None:
        """Take the last series of inputs, and the targets of all series, after their washouts."""
        if step_shape(inputs) != step_shape(targets) or len(inputs) < 3:
            return None
        rows, shape = by_element(targets), step_shape(targets)
        earlier = rows[:, : math.ceil(_EARLIER_SHARE * len(targets))]
        fed, wanted = by_element(inputs)[:, 2:], rows[:, -len(inputs) :]
        one_step = fed - wanted[:, 1:-1]
        distance = float(np.abs(one_step).sum())
        spread = float(np.abs(wanted - wanted.mean(axis=1, keepdims=True)).sum())
        mismatch = distance / spread if spread else math.inf if distance else 0.0
        rivals = (wanted[:, 2:], wanted[:, :-2]) if mismatch <= _MAX_MISMATCH else ()
        return cls(
            low=rows.min(axis=1).reshape(shape),
            high=rows.max(axis=1).reshape(shape),
            earlier_width=np.ptp(earlier, axis=1).reshape(shape),
            last=targets[-1:].copy(),
            steps=len(targets),
            mismatch=mismatch,
            rival=max((_advantage(fed - other, one_step) for other in rivals), default=math.inf),
        )

    def extended(self, targets: Array) -> History:
        """Return the history after further targets."""
        low, high = extremes([np.stack([self.low, self.high]), targets])
        return self._replace(low=low, high=high, last=targets[-1:].copy())


def is_one_step(trained: Trained, history: History) -> bool:
    """Tell whether the outputs are estimates of the next inputs, column for column."""
    inputs, targets = trained.columns
    shuffled = inputs != targets and set(inputs) == set(targets)
    return not shuffled and history.mismatch <= _MAX_MISMATCH and history.rival <= _MAX_RIVAL


def check_one_step(trained: Trained, history: History | None) -> History:
    """Refuse a model whose outputs cannot be fed back."""
    if not (history and is_one_step(trained, history)):
        raise InputError(
            "a forecast feeds outputs back as inputs, so the targets of training must be the "
            "inputs one step later, column for column, as in fit(series[:-1], series[1:])"
        )
    return history


def forecast(
    trained: Trained, state: Any, first: Array, history: History, steps: int, limit: float
) -> Array:
    """Return ``steps`` outputs. The ``first`` is that of the step which ended in ``state``."""
    steps = checks.integer("steps", steps)
    if not (isinstance(limit, float) and limit == math.inf):
        limit = checks.positive("limit", limit)
    checks.memory("the forecast", steps * first.size)
    low, high = history.low.ravel(), history.high.ravel()
    # Even with no limit, an output must be small enough to be an input.
    reach = np.minimum((limit + 0.5) * width(low, high), checks.MAX_VALUE / 4)
    bounds = low / 2 + high / 2 + np.array([-reach, reach])
    outputs = np.full((steps, first.size), np.nan)
    outputs[:1] = first
    _fill(trained, state, outputs, bounds)
    if not (sound := _within(outputs, bounds)).all():
        raise DivergenceError(
            f"the forecast diverged at step {sound.argmin()} (the first is step 0): it left the "
            f"range of training by over {limit:g} times its width. Train with a stronger Ridge, "
            "predict each horizon directly or, if the series does grow so far, raise limit"
        )
    return outputs.reshape(steps, *trained.output_shape)


def _fill(trained: Trained, state: Any, outputs: Array, bounds: Array) -> None:
    """Fill the rows after the first, and stop at one that is out of bounds."""
    pipeline = trained.pipeline
    match trained.output, pipeline.names, pipeline["reservoir"], readout := pipeline["readout"]:
        case "raw", ("reservoir", "readout"), Chain([Scaler() as scaler, inner]), Linear():
            # A subclass of the user's may have changed ``run``, which the quick way would miss.
            if is_own(type(inner)) and hasattr(inner, "run_closed"):
                _, reached = pipeline.state_of("reservoir", state)
                inner.run_closed(scaler, readout, reached, outputs, bounds)
                return
    inputs = outputs.reshape(len(outputs), 1, *trained.input_shape)
    for step in range(1, len(outputs)):
        if not _within(outputs[step - 1], bounds):
            return
        try:
            outputs[step : step + 1], state = trained.run(inputs[step - 1], state)
        except DivergenceError:
            return


def _within(outputs: Array, bounds: Array) -> Any:
    return ((bounds[0] <= outputs) & (outputs <= bounds[1])).all(axis=-1)


def _advantage(others: Array, misses: Array) -> float:
    """Return by how many standard errors the sum of squares of ``others`` is the smaller."""
    # In this unit, fourth powers neither overflow nor vanish.
    unit = max(np.abs(others).max(), np.abs(misses).max()) or 1.0
    others, gap = others / unit, (misses - others) / unit
    gain, noise = np.vdot(gap, gap + 2 * others), 2 * float(np.linalg.norm(gap * others))
    return float(gain) / noise if noise else math.inf if gain > 0 else 0.0
