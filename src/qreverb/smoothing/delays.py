"""The stage that picks the posteriors at the wanted delays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, Reservoir, checks


class DelayState(NamedTuple):
    """The posteriors of the inputs that have left the window, oldest first, and their shares."""

    waiting: Array
    shares: Array | float = 1.0


@dataclass(frozen=True, eq=False)
class AtDelays(Reservoir):
    """Picks from the filter's output. An input that has left the window keeps its last posterior.

    A row of output holds the posterior and its share for each delay, and then the misfit.

    Args:
        delays: The delays to pick.
        length: K.
        size: d.
    """

    delays: tuple[int, ...]
    length: int
    size: int

    def start(self, series: int = 0) -> DelayState:
        prior = np.eye(self.size, self.size + 1).ravel()
        return DelayState(np.tile(prior, (max(max(self.delays) + 1 - self.length, 0), 1)))

    def run(self, inputs: ArrayLike, state: DelayState | None = None) -> tuple[Array, DelayState]:
        waiting, shares = self._resume(state, DelayState)
        rows, width = checks.table("inputs", inputs), waiting.shape[1]
        checks.memory("the posterior", len(rows) * len(self.delays) * width, "Run it in chunks")
        by_lag, share = rows[:, :-2].reshape(len(rows), self.length, width), rows[:, -2:-1]
        oldest = np.empty((len(waiting) + len(rows), width + 1))
        left, leaving = oldest[: len(waiting)], oldest[len(waiting) :]
        left[:, :-1], left[:, -1] = waiting, shares
        leaving[:, :-1], leaving[:, -1:] = by_lag[:, -1], share
        picked = []
        for delay in self.delays:
            if delay < self.length:
                picked += [by_lag[:, delay], share]
            else:
                picked += [oldest[len(waiting) + self.length - 1 - delay :][: len(rows)]]
        after = DelayState(oldest[len(rows) :, :-1].copy(), oldest[len(rows) :, -1].copy())
        return np.concatenate([*picked, rows[:, -1:]], axis=1), after
