"""The stage that picks the posteriors at the wanted delays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, Reservoir, checks
from qreverb.smoothing.posterior import TRAILING


class DelayState(NamedTuple):
    """The posteriors of the inputs that have left the window, oldest first."""

    waiting: Array


@dataclass(frozen=True, eq=False)
class AtDelays(Reservoir):
    """Picks from the filter's output. An input that has left the window keeps its last posterior.

    The ``TRAILING`` columns are passed on.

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
        (waiting,) = self._resume(state, DelayState)
        rows, width = checks.table("inputs", inputs), waiting.shape[1]
        checks.memory("the posterior", len(rows) * len(self.delays) * width, "Run it in chunks")
        by_lag = rows[:, :-TRAILING].reshape(len(rows), self.length, width)
        oldest = np.concatenate([waiting, by_lag[:, -1]])
        picked = [
            by_lag[:, delay]
            if delay < self.length
            else oldest[len(waiting) + self.length - 1 - delay :][: len(rows)]
            for delay in self.delays
        ]
        return np.concatenate([*picked, rows[:, -TRAILING:]], axis=1), DelayState(
            oldest[len(rows) :].copy()
        )
