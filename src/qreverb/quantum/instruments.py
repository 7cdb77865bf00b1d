"""How a quantum system is measured, and what that does to it."""

import abc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qreverb.core import Array
from qreverb.quantum.evolution import Holds, QuantumState
from qreverb.quantum.observables import Measurement

Advance = Callable[[Holds, QuantumState], tuple[Array, QuantumState]]


class Instrument(abc.ABC):
    """Takes a system through its holds, and decides where to stop it.

    An instrument with back-action advances to each measurement in turn, and changes the state
    there before it goes on.
    """

    @abc.abstractmethod
    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        """Return the readings, of shape (T, samples, n), and the state after them.

        ``advance`` is that of the system's ``Evolution``. A system with no shots has no ``rng``.
        """


@dataclass(frozen=True)
class FreshCopies(Instrument):
    """Each sample comes from its own repetitions of the experiment, so none disturbs the next.

    Args:
        shots: The repetitions behind each sample.
        measurement: What turns the evolution's means into the chances of outcomes, and their
            frequencies into readings. By default means are chances, and frequencies are read.
    """

    shots: int | None
    measurement: Measurement | None = None

    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        means, state = advance(holds, state)
        if rng is None or self.shots is None:
            return means, state
        if self.measurement is None:
            return _frequencies(means, self.shots, rng), state
        frequencies = _frequencies(self.measurement.chances(means), self.shots, rng)
        return self.measurement.means(frequencies), state


def _frequencies(chances: Array, shots: int, rng: np.random.Generator) -> Array:
    """Draw outcomes along the last axis. What the chances leave over is an unlisted one."""
    unlisted = np.maximum(1 - chances.sum(axis=-1, keepdims=True), 0)
    chances = np.concatenate([chances, unlisted], axis=-1)
    counts = rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))
    return counts[..., :-1] / shots
