"""The recurrence of an echo state network, fed a series or its own readout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.classical.weights import PADDING
from qreverb.core import Array
from qreverb.core.compiled import inline, kernel
from qreverb.core.elementary import small_softplus, softplus, tanh

_RUNAWAY = 1e6  # Activations this far above the largest drive come from the feedback alone.


class Neurons(NamedTuple):
    """x ← (1 - a) x + a f(gain W x + drive + bias), with W laid out as in ``Weights``."""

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
    units, total = np.zeros(len(values)), np.zeros(len(values))
    for i in range(n_units):
        units[i] = before[i]
    for t in range(len(series)):
        if sources.size:
            _multiply_sparse(values, sources, units, total)
        else:
            _multiply_dense(values, units, total)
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


@inline
def _multiply_dense(columns: NDArray[np.float32], units: Array, total: Array) -> None:
    for i in range(len(total)):
        total[i] = 0
    for first in range(len(units) // PADDING):
        j = first * PADDING
        u0, u1, u2, u3 = units[j], units[j + 1], units[j + 2], units[j + 3]
        u4, u5, u6, u7 = units[j + 4], units[j + 5], units[j + 6], units[j + 7]
        for i in range(len(total)):
            low = columns[j, i] * u0 + columns[j + 1, i] * u1 + columns[j + 2, i] * u2
            middle = columns[j + 3, i] * u3 + columns[j + 4, i] * u4 + columns[j + 5, i] * u5
            total[i] += low + middle + columns[j + 6, i] * u6 + columns[j + 7, i] * u7


@inline
def _multiply_sparse(
    values: NDArray[np.float32], sources: NDArray[np.uint32], units: Array, total: Array
) -> None:
    """Two rows at a time, so that neither sum waits for its own last term."""
    for pair in range((len(total) + 1) // 2):
        i, j = np.uint64(2 * pair), np.uint64(min(2 * pair + 1, len(total) - 1))
        first, second = 0.0, 0.0
        for k in range(values.shape[1]):
            first += values[i, k] * units[sources[i, k]]
            second += values[j, k] * units[sources[j, k]]
        total[i], total[j] = first, second
