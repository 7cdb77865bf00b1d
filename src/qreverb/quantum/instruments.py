"""What a finite number of shots records of a quantum system."""

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.progress import counted
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.laws import Law, Poisson
from qreverb.quantum.solvers import lindblad
from qreverb.quantum.solvers.bands import Complex, Indices

type Advance = Callable[[Holds, QuantumState], tuple[Array, QuantumState]]
type Kept = tuple[NDArray[Any], ...]


class Instrument(abc.ABC):
    """Takes a system through its holds, and draws what is read."""

    @abc.abstractmethod
    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        """Return the readings, of shape (T, samples, n), and the state after them.

        ``advance`` is that of the system's ``Evolution``. A system with no shots has no ``rng``.
        """

    def covariance(self, advance: Advance, holds: Holds) -> Array | None:
        """Return that of each sample's readings in a run from rest, if samples are independent."""
        return None

    def average(self, state: QuantumState) -> QuantumState:
        """Return the mean state of all the copies, as the evolution would hold it."""
        check_state(not state.kept)
        return state


@dataclass(frozen=True)
class FreshCopies(Instrument):
    """Each sample comes from its own repetitions of the experiment, so its noise is its own."""

    shots: int | None
    law: Law

    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        means, state = advance(holds, self.average(state))
        if rng is None or self.shots is None:
            return means, state
        return self.law.draw(means, state, self.shots, rng), state

    def covariance(self, advance: Advance, holds: Holds) -> Array | None:
        return self.law.covariance(*advance(holds, REST)) / self.shots if self.shots else None


@dataclass(frozen=True)
class Replays(Instrument):
    """Each step is read after a run from rest through the ``washout`` inputs before it."""

    reader: FreshCopies
    evolution: Evolution
    washout: int

    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        check_state(bool(state.kept) or not state.values.size)
        (past,) = state.kept[:1] or (holds.inputs[:0],)
        readings = [self.reader.measure(advance, holds._replace(inputs=past[:0]), REST, rng)[0]]
        for row in counted("Replays", holds.inputs):
            check_state(past.dtype == row.dtype and past.shape[1:] == row.shape)
            past = np.vstack([past[max(len(past) - self.washout, 0) :], row])
            read, state = self.reader.measure(self._last, holds._replace(inputs=past), REST, rng)
            readings.append(read)
        return np.concatenate(readings), state._replace(kept=(past,) if len(past) else ())

    def average(self, state: QuantumState) -> QuantumState:
        return state._replace(kept=())

    def _last(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        means, state = self.evolution.advance(holds, state)
        return means[-1:], state


class Followed(NamedTuple):
    """The copies' mean records, the keys of each hold's noise, and the last kets in their space."""

    records: Array
    keys: Indices
    kets: Complex
    cutoffs: Indices = np.empty(0, np.int64)


@dataclass(frozen=True)
class FollowedCopies(Instrument):
    """Each shot is one copy that is measured again and again, and keeps what that does to it.

    Past ``most_copies`` shots, that many are followed and their departure from the exact mean is
    scaled down, which keeps all variances and correlations, also between steps. That needs records
    which scatter at every step: see ``scaled_counts`` for those which may not.
    """

    shots: int

    most_copies: ClassVar[int] = 1024

    def measure(
        self, advance: Advance, holds: Holds, state: QuantumState, rng: np.random.Generator | None
    ) -> tuple[Array, QuantumState]:
        assert rng is not None
        is_scaled = self.n_copies < self.shots
        check_state(bool(state.values.size) == (is_scaled and bool(state.kept)))
        if is_scaled:
            means, after = advance(holds, state._replace(kept=()))
        followed = self.follow(holds, state.kept, rng)
        records, kept = followed.records, (followed.kets, followed.cutoffs)
        if not len(records):
            return records, state
        if not is_scaled:
            return records, REST._replace(kept=kept)
        return self.scaled(means, followed), after._replace(kept=kept)

    def scaled(self, means: Array, followed: Followed) -> Array:
        """Return the readings of all the shots, from the exact means and the fewer copies."""
        return means + math.sqrt(self.n_copies / self.shots) * (followed.records - means)

    def scaled_counts(self, means: Array, followed: Followed) -> Array:
        """Do that for counts of events, such as clicks. Some shots' events are independent."""
        means = means.clip(0)
        stood_for = self.stood_for(means)
        weight = np.sqrt(stood_for / self.n_copies)
        readings = self.n_copies * weight / self.shots * (followed.records + (weight - 1) * means)
        others = (1 - stood_for / self.shots) * means
        for step in np.flatnonzero(others.any(axis=(1, 2))):
            rng = np.random.default_rng(followed.keys[step])
            readings[step] += Poisson().draw(others[step], REST, self.shots, rng)
        return readings

    def stood_for(self, means: Array) -> Array:
        """Return how many shots the copies stand for, in counts with these means.

        Copies that expect less than one event mostly see none, and scaled, that would be the exact
        mean with no noise. So one event of theirs may weigh no more than a standard deviation.
        """
        return np.clip(self.n_copies * means * self.shots, self.n_copies, self.shots)

    @property
    def n_copies(self) -> int:
        return min(self.shots, self.most_copies)

    def average(self, state: QuantumState) -> QuantumState:
        if state.values.size or not state.kept:
            return state._replace(kept=())
        kets, cutoffs = state.kept
        lindblad.check_dimension(kets.shape[-1])
        density = kets.swapaxes(-1, -2) @ kets.conj() / self.n_copies
        return QuantumState(density, tuple(cutoffs.tolist()))

    @abc.abstractmethod
    def follow(self, holds: Holds, kept: Kept, rng: np.random.Generator) -> Followed:
        """Take the copies through the holds, from rest if nothing is ``kept``."""


def draw_keys(rng: np.random.Generator, *shape: int) -> Indices:
    """Return keys of counter-based noise. Drawn in parts, they are the same."""
    return rng.integers(2**63, size=shape)
