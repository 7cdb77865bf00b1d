"""The recurrence of an echo state network, fed a series or its own readout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.elementary import small_softplus, softplus, tanh
from qreverb.core.tiles import WIDTH, gather_lanes, in_lanes, pointer, store_lanes, widen_lanes

_RUNAWAY = 1e6  # Activations this far above the largest drive come from the feedback alone.


class Neurons(NamedTuple):
    """x ← (1 - a) x + a f(gain W x + drive + bias), with W as ``weights.by_lanes`` gives it."""

    values: NDArray[np.float32]
    sources: NDArray[np.uint32]
    gain: float
    bias: Array
    leak_rate: float
    use_softplus: bool


class ClosedLoop(NamedTuple):
    """output = readout @ x + intercept, and the next drive is (output - origin) @ feed + offset."""

    readout: Array
    intercept: Array
    origin: Array
    feed: Array
    offset: Array


@kernel
def recur(neurons: Neurons, series: Array, before: Array, peak: float) -> tuple[int, float]:
    """Overwrite each step's drive in ``series`` with the activations, starting from ``before``.

    Return the number of steps before the network ran away (all, if it did not), and ``peak``
    updated to the largest drive so far.
    """
    values, sources, gain, bias, leak_rate, use_softplus = neurons
    n_units = series.shape[1]
    units, total = np.zeros(len(values) * WIDTH), np.zeros(len(values) * WIDTH)
    for i in range(n_units):
        units[i] = before[i]
    for t in range(len(series)):
        _multiply(values, sources, units, total)
        drive, n_large = 0.0, 0
        for i in range(n_units):
            drive += abs(series[t, i])
            total[i] = gain * total[i] + series[t, i] + bias[i]
            n_large += abs(total[i]) > 1
        if use_softplus and not n_large:
            for i in range(len(units)):
                units[i] = (1 - leak_rate) * units[i] + leak_rate * small_softplus(total[i])
        elif use_softplus:
            for i in range(len(units)):
                units[i] = (1 - leak_rate) * units[i] + leak_rate * softplus(total[i])
        else:
            for i in range(len(units)):
                units[i] = (1 - leak_rate) * units[i] + leak_rate * tanh(total[i])
        activity = 0.0
        for i in range(n_units):
            series[t, i] = units[i]
            activity += abs(units[i])
        peak = max(peak, drive)
        if not activity < _RUNAWAY * peak:
            return t, peak
    return len(series), peak


@kernel
def recur_closed(
    neurons: Neurons, loop: ClosedLoop, outputs: Array, bounds: Array, units: Array, peak: float
) -> None:
    """Fill the rows of ``outputs`` after the first, until the network or an output runs away.

    An output must stay between the two rows of ``bounds``.
    """
    readout, intercept, origin, feed, offset = loop
    row, before = np.empty((1, len(units))), units.copy()
    for t in range(1, len(outputs)):
        for i in range(len(units)):
            row[0, i] = offset[i]
        for j in range(len(origin)):
            if not bounds[0, j] <= outputs[t - 1, j] <= bounds[1, j]:
                return
            for i in range(len(units)):
                row[0, i] += (outputs[t - 1, j] - origin[j]) * feed[j, i]
        done, peak = recur(neurons, row, before, peak)
        if not done:
            return
        for i in range(len(units)):
            before[i] = row[0, i]
        for j in range(len(origin)):
            total = 0.0
            for i in range(len(units)):
                total += before[i] * readout[j, i]
            outputs[t, j] = total + intercept[j]


@uncounted
def _multiply(
    values: NDArray[np.float32], sources: NDArray[np.uint32], units: Array, total: Array
) -> None:
    """The sums take turns, so that none waits for its own last term."""
    weights, places, activations = pointer(values), pointer(sources), pointer(units)
    n_sources = values.shape[1]
    for group in range(len(values)):
        first = second = third = in_lanes(0.0)
        begin = group * n_sources * WIDTH
        if sources.size:
            for at in range(begin, begin + n_sources * WIDTH, WIDTH):
                term = widen_lanes(weights, at) * gather_lanes(activations, places, at)
                first, second = second, first + term
        else:
            for source in range(n_sources):
                term = widen_lanes(weights, begin + source * WIDTH) * in_lanes(activations[source])
                first, second, third = second, third, first + term
        store_lanes(pointer(total), group * WIDTH, first + second + third)
