"""Choosing a ridge strength under which a forecast stays with its series.

On noiseless data the best one-step readout has huge weights that cancel only on the data. Fed its
own output, it often spirals away: 100 units on Mackey-Glass do in most draws. A slightly stronger
penalty cures that, at a one-step error that is still tiny.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qreverb.core import QreverbError
from qreverb.core.memoryless import Linear
from qreverb.learning import regression
from qreverb.learning.forecasting import History, forecast, is_one_step
from qreverb.learning.readouts import Statistics
from qreverb.learning.trained import Trained

_TRIAL_STEPS = 1000  # A forecast that is going to spiral away has by then.
_STRAY = 0.25  # Widths of the training range. A long record has seen all but a little of it.
_GROWTH = 1.1  # A series that has widened by more is leaving its range, and so should its forecast.
_MAX_ERROR = 1e-3  # The one-step NMSE that is worth paying. Past it, noise does the steadying.
_ERROR_STEP = 1.5  # Penalties whose errors are closer forecast alike, and are not both tried.


def is_at_risk(trained: Trained, history: History, statistics: Statistics) -> bool:
    """Tell whether this is a nearly exact one-step model of a series that stays in its range."""
    grows = (history.high - history.low > _GROWTH * history.earlier_width).any()
    return not grows and is_one_step(trained, history) and _error(trained, statistics) <= _MAX_ERROR


def steadied(
    trained: Trained, state: Any, history: History, statistics: Statistics
) -> tuple[Trained, Statistics]:
    """Take the weakest penalty whose trial forecast from ``state`` stays in range, if one does."""

    def stays(model: Trained) -> bool:
        try:
            (first,), fed = model.run(np.reshape(history.last, (1, *model.input_shape)), state)
            forecast(model, fed, first, history, min(_TRIAL_STEPS, history.steps), _STRAY)
        except QreverbError:
            # Besides diverging, the outputs may be inputs that the reservoir refuses.
            return False
        return True

    if not stays(trained):
        for floor, readout in _stronger(statistics, _error(trained, statistics)):
            if stays(stronger := trained.with_stage("readout", readout)):
                return stronger, statistics.with_floor(floor)
    return trained, statistics


def _error(trained: Trained, statistics: Statistics) -> float:
    return regression.nmse(statistics.whole(), trained.pipeline["readout"].weights)


def _stronger(statistics: Statistics, error: float) -> Iterator[tuple[float, Linear]]:
    """Yield ever stronger floors under the penalty, with their readouts."""
    summary = statistics.whole()
    for floor, weights, bias in regression.path(summary, statistics.strengths):
        reached = regression.nmse(summary, weights)
        if reached > _MAX_ERROR:
            return
        if reached > _ERROR_STEP * error:
            error = reached
            yield floor, Linear(weights, bias)
