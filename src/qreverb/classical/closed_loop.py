"""An echo state network that is fed its own readout, without a return to Python at each step."""

import numpy as np
from numpy.typing import NDArray

from qreverb.classical.network import recur
from qreverb.core import Array
from qreverb.core.compiled import kernel


@kernel
def iterate(
    outputs: Array,
    bounds: tuple[Array, Array],
    units: Array,
    feed: tuple[Array, Array, Array],
    readout: tuple[Array, Array],
    weights: tuple[NDArray[np.float32], NDArray[np.uint32], float],
    neurons: tuple[Array, float, bool, float],
) -> None:
    """Fill the rows of ``outputs`` after the first, until the network or an output runs away.

    An output must stay within ``bounds`` = (middle, reach).
    The drive is (output - origin) @ matrix + offset, with ``feed`` = (origin, matrix, offset).
    """
    origin, matrix, offset = feed
    values, sources, gain = weights
    bias, leak_rate, use_softplus, peak = neurons
    coefficients, intercepts = readout
    row, before = np.empty((1, len(units))), units.copy()
    for t in range(1, len(outputs)):
        for i in range(len(units)):
            row[0, i] = offset[i]
        for j in range(len(origin)):
            if not abs(outputs[t - 1, j] - bounds[0][j]) <= bounds[1][j]:
                return
            for i in range(len(units)):
                row[0, i] += (outputs[t - 1, j] - origin[j]) * matrix[j, i]
        done, peak = recur(row, before, values, sources, gain, bias, leak_rate, use_softplus, peak)
        if not done:
            return
        for i in range(len(units)):
            before[i] = row[0, i]
        for j in range(len(origin)):
            total = 0.0
            for i in range(len(units)):
                total += before[i] * coefficients[j, i]
            outputs[t, j] = total + intercepts[j]
