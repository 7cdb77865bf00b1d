"""The mean field in a channel. Rows hold the memory's means, and then the output's."""

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel
from qreverb.gaussian import algebra
from qreverb.gaussian.channel import Channel


def follow(
    channel: Channel, states: Array, errors: Array | float, mean: Array | None
) -> tuple[Array, Array]:
    """Return the output's means, and the memory's ``mean`` after them. None stands for 0.

    ``errors`` is what sampling adds at each step.
    """
    (a, b, c, d), size = channel.blocks, states.shape[1]
    slots = np.vstack([b, d])[:, : b.shape[1] // size * size].reshape(len(a) + len(c), -1, size)
    rows = algebra.means(states) @ slots.sum(axis=1).T + errors
    after = np.zeros(len(a)) if mean is None else checks.shaped("the mean", mean, len(a)).copy()
    _add_memory(np.ascontiguousarray(np.vstack([a, c])), after, rows)
    return rows[:, len(a) :], after


@kernel
def _add_memory(kept: Array, mean: Array, rows: Array) -> None:
    for row in rows:
        for i in range(len(row)):
            for j in range(len(mean)):
                row[i] += kept[i, j] * mean[j]
        for j in range(len(mean)):
            mean[j] = row[j]
