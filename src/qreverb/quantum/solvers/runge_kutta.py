"""Dormand and Prince's adaptive method of order 8, for equations that no series can sum.

SciPy supplies the coefficients. Its own loop would spend far longer in Python than a slope takes.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, DivergenceError
from qreverb.core.compiled import subroutine, uncounted
from qreverb.core.tiles import (
    WIDTH,
    aligned_zeros,
    in_lanes,
    load_lanes,
    pointer,
    store_lanes,
)
from qreverb.quantum.solvers.bands import Indices
from qreverb.quantum.solvers.lindblad import UNITS_HINT

N_STAGES = 12
N_ROWS = N_STAGES + 2
"""How many copies of the state are kept."""
TRIAL = 1
"""The row that holds each stage, and then the result of a step."""

_SLOPES = 2
_SAFETY, _MOST_SHRINK, _MOST_GROWTH = 0.85, 0.2, 4.0
_MOST_STEPS = 1e8  # in one window


class Stepper(NamedTuple):
    """A state and the room to advance it.

    Attributes:
        rows: The state, and then work space.
        spans: The ranges of a row that are in use, as (begin, end), in whole lanes.
        tableau: The weights of the slopes in each stage, in the step and in two error estimates.
        clock: The time left, the next step, and the error allowed in one, relative to 1 + |state|.
    """

    rows: Array
    spans: Indices
    tableau: Array
    clock: Array


def stepper(n_floats: int, n_spans: int = 1) -> Stepper:
    """Return a stepper whose state is zero. Its first span is the whole of it."""
    size, spans = -(-n_floats // WIDTH) * WIDTH, np.zeros((n_spans, 2), np.int64)
    spans[0, 1] = size
    rows = aligned_zeros(N_ROWS * size).reshape(N_ROWS, size)
    return Stepper(rows, spans, _tableau(), np.zeros(3))


def ran_away(step: int) -> DivergenceError:
    """Return the error for a hold in which the stepper ``is_stuck``."""
    return DivergenceError(f"The amplitudes ran away at step {step}. {UNITS_HINT}")


@subroutine
def try_step(slope: Any, system: Any, stepper: Stepper) -> float:
    """Try one step, where ``slope(system, state, out)`` writes the derivative.

    Returns its length, with its result in the row ``TRIAL``, or 0 if it was not accurate.
    """
    rows, clock = stepper.rows, stepper.clock
    step = clock[0] / math.ceil(clock[0] / clock[1])
    for stage in range(N_STAGES):
        if stage:
            _combine(stepper, stage, step, 1.0, TRIAL)
        slope(system, rows[TRIAL if stage else 0], rows[_SLOPES + stage])
    fifth, third = _squared_error(stepper, N_STAGES + 1), _squared_error(stepper, N_STAGES + 2)
    error = step * fifth / math.sqrt(fifth + third / 100 + 1e-300) / clock[2]
    change = _SAFETY * (error + 1e-300) ** -0.125 if error < math.inf else 0.0
    clock[1] = step * min(max(change, _MOST_SHRINK), _MOST_GROWTH)
    _combine(stepper, N_STAGES, step, 1.0, TRIAL)
    return step if error <= 1 else 0.0


@uncounted
def accept(stepper: Stepper, step: float) -> None:
    """Make the result of a step the state, and run the clock down."""
    rows, size, spans = pointer(stepper.rows), stepper.rows.shape[1], stepper.spans
    for span in range(len(spans)):
        for index in range(spans[span, 0], spans[span, 1], WIDTH):
            store_lanes(rows, index, load_lanes(rows, TRIAL * size + index))
    stepper.clock[0] -= step


@uncounted
def is_stuck(stepper: Stepper) -> bool:
    """Tell whether the steps have become so short that the state must be running away."""
    return not stepper.clock[0] < _MOST_STEPS * stepper.clock[1]


@uncounted
def _combine(stepper: Stepper, line: int, step: float, share: float, target: int) -> None:
    """Write a ``share`` of the state, plus the slopes as a line of the tableau weighs them."""
    rows, size = pointer(stepper.rows), stepper.rows.shape[1]
    spans, weights = stepper.spans, stepper.tableau[line]
    first = 0
    while first < N_STAGES - 1 and not weights[first + 1]:  # Late stages skip the early slopes.
        first += 1
    for span in range(len(spans)):
        for index in range(spans[span, 0], spans[span, 1], WIDTH):
            total = in_lanes(weights[0]) * load_lanes(rows, _SLOPES * size + index)
            for stage in range(first + 1, min(line, N_STAGES)):
                slope = load_lanes(rows, (_SLOPES + stage) * size + index)
                total = total + in_lanes(weights[stage]) * slope
            total = in_lanes(share) * load_lanes(rows, index) + in_lanes(step) * total
            store_lanes(rows, target * size + index, total)


@uncounted
def _squared_error(stepper: Stepper, line: int) -> float:
    _combine(stepper, line, 1.0, 0.0, TRIAL)
    rows, spans, total = stepper.rows, stepper.spans, 0.0
    for span in range(len(spans)):
        begin, end = spans[span, 0], spans[span, 1]
        state, errors = rows[0, begin:end], rows[TRIAL, begin:end]
        for index in range(end - begin):
            total += (errors[index] / (1 + abs(state[index]))) ** 2
    return total


@functools.cache
def _tableau() -> Array:
    from scipy.integrate import DOP853

    return np.vstack([DOP853.A, DOP853.B, DOP853.E5[:N_STAGES], DOP853.E3[:N_STAGES]])
