"""Choosing a ridge strength under which a forecast stays with its series.

On noiseless data the best one-step readout has huge weights that cancel only on the data. Fed its
own output, it often spirals away: 100 units on Mackey-Glass do in most draws. A slightly stronger
penalty cures that, at a one-step error that is still tiny.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from qreverb.core import Array, QreverbError
from qreverb.core.composites import Chain
from qreverb.core.memoryless import Linear
from qreverb.learning import regression
from qreverb.learning.model import Fit, Stream
from qreverb.learning.readouts import Experience

_PROBE_STEPS = 1000
# In widths of the training range.
_STRAY, _GROWTH = 0.25, 0.1
# The largest one-step NMSE that is worth paying, and the step in it between two tries.
_MAX_ERROR, _ERROR_STEP = 1e-3, 1.5


def steadied(fit: Fit, targets: Array) -> Fit:
    """Return ``fit`` with the weakest penalty whose trial forecast stays in range, if one does."""
    experience, steps = fit.experience, min(_PROBE_STEPS, len(targets))
    if experience is None or not fit.trained.extremes or _grows(targets):
        return fit
    pipeline: Any = fit.trained.pipeline
    *body, readout = pipeline.reservoirs
    error = regression.nmse(experience.earlier, readout.weights)
    if error > _MAX_ERROR or _stays(fit, steps):
        return fit
    for floor, linear in _stronger(experience, error):
        stronger = fit._replace(
            trained=fit.trained.replace(pipeline=Chain([*body, linear])),
            experience=experience._replace(
                strengths=np.maximum(experience.strengths, floor), floor=floor
            ),
        )
        if _stays(stronger, steps):
            return stronger
    return fit


def _grows(targets: Array) -> bool:
    """Tell whether the series itself is leaving its range, so that its forecast should too."""
    earlier = np.ptp(targets[: math.ceil(0.8 * len(targets))], axis=0)
    return bool((np.ptp(targets, axis=0) > (1 + _GROWTH) * earlier).any())


def _stays(fit: Fit, steps: int) -> bool:
    try:
        Stream(fit.trained, fit.state, fit.last_target).forecast(steps, limit=_STRAY)
    except QreverbError:
        # Besides diverging, the outputs may be inputs that the reservoir refuses.
        return False
    return True


def _stronger(experience: Experience, error: float) -> Iterator[tuple[float, Linear]]:
    """Yield ever stronger floors under the penalty, each noticeably different from the last."""
    for floor, weights, bias in regression.path(experience.earlier, experience.strengths):
        reached = regression.nmse(experience.earlier, weights)
        if reached > _MAX_ERROR:
            return
        if reached > _ERROR_STEP * error:
            error = reached
            yield floor, Linear(weights, bias)
