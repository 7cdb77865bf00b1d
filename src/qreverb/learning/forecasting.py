"""Forecasting in closed loop: each output is the next input."""

import math
from typing import Any

import numpy as np

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, DivergenceError, checks
from qreverb.core.composites import Chain
from qreverb.core.memoryless import Linear, Scaler
from qreverb.learning.scaling import width
from qreverb.learning.training import step_shape

LIMIT = 10.0
"""How many widths of the training range a forecast may stray from it."""

# Standard errors by which another horizon must fit better. Chance does it once in 30,000 fits.
_SIGNIFICANT = 4.0


def are_next_inputs(inputs: Array, targets: Array) -> bool:
    """Tell whether the last targets are the inputs one step later.

    They need not be equal, since noise on the inputs of training is a usual way to steady a
    forecast. They must be close, and not significantly closer at a horizon of 0 or 2 steps.
    """
    steps = min(len(inputs), len(targets))
    if step_shape(inputs) != step_shape(targets) or steps < 3:
        return False
    fed, wanted = inputs[-steps:].reshape(steps, -1)[2:], targets[-steps:].reshape(steps, -1)
    misses = fed - wanted[1:-1]
    if np.abs(misses).sum() > np.abs(wanted - wanted.mean(axis=0)).sum() / 2:
        return False
    return not any(_is_closer(fed - other, misses) for other in (wanted[2:], wanted[:-2]))


def _is_closer(others: Array, misses: Array) -> bool:
    """Compare two sums of squares, against the noise that their difference would have."""
    scale = max(np.abs(others).max(), np.abs(misses).max()) or 1.0
    others, misses = others / scale, misses / scale
    noise = 2 * np.linalg.norm((misses - others) * others)
    return bool(np.sum(misses**2 - others**2) > _SIGNIFICANT * noise)


def close_loop(trained: Any, state: Any, first: Array, steps: int, limit: float) -> Array:
    """Return ``steps`` outputs of a ``Trained``, from ``first``, the one that ``state`` gave."""
    steps = checks.integer("steps", steps)
    if not (isinstance(limit, float) and limit == math.inf):
        limit = checks.positive("limit", limit)
    checks.memory("the forecast", steps * len(first))
    low, high = (end.ravel() for end in trained.extremes)
    middle, reach = (
        low / 2 + high / 2,
        np.minimum((limit + 0.5) * width(low, high), checks.MAX_VALUE / 4),
    )
    outputs = np.full((steps, len(first)), np.nan)
    outputs[:1] = first
    match trained.pipeline, trained.output:
        case Chain([Chain([Scaler() as scaler, network]), Linear() as readout]), "raw" if (
            type(network) is EchoStateNetwork
        ):
            network.run_closed(outputs, (middle, reach), state[0][1], scaler, readout)
        case _:
            _step_by_step(trained, state, outputs, middle, reach)
    if not (sound := (np.abs(outputs - middle) <= reach).all(axis=1)).all():
        raise DivergenceError(
            f"the forecast diverged at step {sound.argmin()} (the first is step 0): it left the "
            f"range of training by over {limit:g} times its width. Train with a stronger Ridge, "
            "predict each horizon directly or, if the series does grow so far, raise limit"
        )
    return outputs.reshape(steps, *trained.output_shape)


def _step_by_step(trained: Any, state: Any, outputs: Array, middle: Array, reach: Array) -> None:
    """Fill the rows after the first, and stop at one that is out of reach."""
    inputs = outputs.reshape(len(outputs), 1, *trained.input_shape)
    for step in range(1, len(outputs)):
        if not (np.abs(outputs[step - 1] - middle) <= reach).all():
            return
        try:
            outputs[step : step + 1], state = trained.run(inputs[step - 1], state)
        except DivergenceError:
            return
