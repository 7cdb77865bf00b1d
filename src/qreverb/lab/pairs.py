"""The covariances of each shot with the same shot of earlier steps, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel
from qreverb.lab.shots import Block


class _Recent(NamedTuple):
    """One range of shots of the last steps. Step t has the slot t mod their number.

    Attributes:
        samples: Shape (slots, shots, channels + 1). The last channel is 1.
        steps: The step that each slot holds.
        counts: The number of its shots.
    """

    samples: Array
    steps: NDArray[np.int64]
    counts: NDArray[np.int64]


class Pairs:
    """Sums over the shots that two steps both have. Blocks must come a range of shots at a time."""

    def __init__(self, n_steps: int, n_channels: int, lags: int) -> None:
        checks.memory("the covariances", 4 * n_steps * lags * (n_channels + 1) ** 2)
        self._sums = np.zeros((n_steps, lags, n_channels + 1, n_channels + 1))
        self._first_shot, empty = 0, np.zeros(lags + 1, np.int64)
        self._recent = _Recent(np.empty((lags + 1, 0, n_channels + 1)), empty - 1, empty)

    def add(self, block: Block, counts: Array, origins: Array) -> None:
        """Take the first ``counts`` shots of each of a block's steps, about their ``origins``."""
        recent = self._recent
        if block.first_shot != self._first_shot:
            self._first_shot, recent.counts[:] = block.first_shot, 0
        if (more := block.values.shape[1] - recent.samples.shape[1]) > 0:
            wider = np.pad(recent.samples, [(0, 0), (0, more), (0, 0)], constant_values=1)
            self._recent = recent = recent._replace(samples=wider)
        _add(block.values, block.steps.start, counts, origins, recent, self._sums[block.steps])

    def covariances(self) -> Array:
        """Return shape (steps, lags, channels, channels). Before the first step there are zeros."""
        sums, counts = self._sums, np.maximum(self._sums[..., -1:, -1:], 2)
        products = sums[..., :-1, :-1] - sums[..., :-1, -1:] * sums[..., -1:, :-1] / counts
        return products / (counts - 1)


@kernel
def _add(
    values: NDArray[Any], first: int, counts: Array, origins: Array, recent: _Recent, sums: Array
) -> None:
    samples, steps, held = recent
    products = np.empty(sums.shape[2:])
    for t in range(len(values)):
        slot, count = (first + t) % len(steps), int(counts[t])
        own, steps[slot], held[slot] = samples[slot], first + t, count
        for shot in range(count):
            for channel in range(values.shape[2]):
                own[shot, channel] = values[t, shot, channel] - origins[t, channel]
        for lag in range(1, len(steps)):
            other = (first + t - lag) % len(steps)
            both = min(count, held[other]) * (steps[other] == first + t - lag)
            if both:
                np.dot(own[:both].T, samples[other][:both], products)
                for i in range(len(products)):
                    for j in range(len(products)):
                        sums[t, lag - 1, i, j] += products[i, j]
