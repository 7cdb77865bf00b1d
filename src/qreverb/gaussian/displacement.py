"""The mean field in a channel. Rows hold the memory's means, and then the output's."""

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel
from qreverb.gaussian import algebra
from qreverb.gaussian.channel import Channel


def drive(channel: Channel, states: Array) -> Array:
    """Return what each input's mean adds in its own step."""
    _, b, _, d = channel.blocks
    size = states.shape[1]
    slots = np.vstack([b, d])[:, : b.shape[1] // size * size]
    return algebra.means(states) @ slots.reshape(len(slots), -1, size).sum(axis=1).T


def follow(channel: Channel, added: Array, mean: Array | None) -> tuple[Array, Array]:
    """Return the output's means, and the memory's ``mean`` after them. None stands for 0."""
    a, _, c, _ = channel.blocks
    before = np.zeros(len(a)) if mean is None else checks.shaped("the state's mean", mean, len(a))
    rows, after = added.copy(), before.copy()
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
