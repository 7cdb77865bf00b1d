"""Instruments that follow single copies of a system from step to step."""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.progress import Progress, counted
from qreverb.core.threads import one_thread
from qreverb.errors import AccuracyWarning
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Holds, check_state
from qreverb.quantum.fock import Cutoffs
from qreverb.quantum.instruments import Followed, FollowedCopies, Kept, draw_keys
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.paulis import Paulis
from qreverb.quantum.solvers import collapse, edges, occupation, shells, trajectories
from qreverb.quantum.solvers.bands import Complex, Indices
from qreverb.quantum.solvers.closed import Closed
from qreverb.quantum.solvers.interrupted import Interrupted, SeparateRuns
from qreverb.quantum.solvers.trajectories import Trajectories
from qreverb.quantum.solvers.truncation import Truncated

_ACCURACY = 1e-3  # Records need far fewer digits than exact means.
_ENOUGH_PAIRS = 0.9  # The share of a correlation that may be left with no warning.
_FAR_TOO_FULL = 1e6  # An edge that holds a percent is about halfway to an empty one.


@dataclass(frozen=True)
class MonitoredModes(FollowedCopies):
    """Copies of oscillators, in a Fock space that grows as they need."""

    modes: Truncated
    ports: Ports

    def follow(self, holds: Holds, kept: Kept, rng: np.random.Generator) -> Followed:
        with Progress("Monitored records", len(holds.inputs)) as progress:
            return self._grown(holds, kept, draw_keys(rng, len(holds.inputs)), progress)

    def scaled(self, means: Array, followed: Followed) -> Array:
        if not self.ports.counts:
            return super().scaled(means, followed)
        paired = (means * self.stood_for(means) / self.shots).sum(axis=(0, 1))
        if self.modes.modes.has_squeezing and any(paired < _ENOUGH_PAIRS * means.sum(axis=(0, 1))):
            checks.warn(
                f"these clicks are too rare for the {self.n_copies:,} runs that are followed, so "
                "many are drawn one by one, and the squeezing's photon pairs lose their "
                f"correlation. To keep it, average several series of shots={self.n_copies}",
                AccuracyWarning,
            )
        return self.scaled_counts(means, followed)

    def _grown(self, holds: Holds, kept: Kept, keys: Indices, progress: Progress) -> Followed:
        """A hold in which an edge fills is run again in a larger space, as in ``growth``."""
        modes, fixed, width = self.modes.modes, self.modes.cutoff, holds.inputs.shape[1]
        limit, check = shells.LEAST_POPULATION, trajectories.check_dimension
        kets, cutoffs = self._kets(kept)
        hint = occupation.check_room(modes, fixed, holds, limit, check)
        records, peaks = np.empty((0, holds.samples, self.ports.n_means)), np.zeros(len(cutoffs))
        while (first := len(records)) < len(holds.inputs):
            if (larger := tuple(map(_next_rung, cutoffs, peaks / limit, strict=True))) != cutoffs:
                check(fock.dimension(larger), hint)
                kets, cutoffs = fock.space(larger).embed_rows(kets, fock.space(cutoffs)), larger
            equation = _trajectories(modes, self.ports, cutoffs, width, len(kets))
            later, peaks, kets = equation.evolve(
                kets, holds, keys, progress, first, math.inf if fixed else limit
            )
            records = np.concatenate([records, later])
        self.modes.warn_if_cut_off(peaks.max(), _ACCURACY)
        return Followed(records, keys, kets, np.array(cutoffs))

    def _kets(self, kept: Kept) -> tuple[Complex, Cutoffs]:
        cutoffs = tuple(kept[-1].ravel().tolist()) if kept else self.modes.first_cutoffs
        self.modes.check_cutoffs(cutoffs)
        trajectories.check_dimension(fock.dimension(cutoffs))
        size = fock.space(cutoffs).size
        kets = kept[0] if kept else np.tile(np.eye(1, size, dtype=complex), (self.n_copies, 1))
        check_state(kets.shape == (self.n_copies, size))
        return kets, cutoffs


def _next_rung(cutoff: int, excess: float) -> int:
    """Climb 3, 4, 6, 8, 12, ... Empty shells cost little, and so runs meet few different spaces."""
    if excess <= 1:
        return cutoff
    return 2 * cutoff if excess > _FAR_TOO_FULL else cutoff + 2 ** (cutoff.bit_length() - 2)


@functools.lru_cache(maxsize=32)
def _trajectories(
    modes: Modes, ports: Ports, cutoffs: Cutoffs, width: int, n_copies: int
) -> Trajectories:
    space = fock.space(cutoffs)
    terms = modes.terms(space).for_width(width)
    return Trajectories(terms, ports, n_copies, edges.of(modes, space))


class Copies:
    """The kets of one run in a fixed space, and what each hold does to them.

    What is recorded comes from the ``ports`` of a monitor, or else from a weak measurement of
    ``observables``, or else from the reset.
    """

    def __init__(
        self, run: Interrupted, ports: Ports | None = None, observables: Paulis | None = None
    ) -> None:
        self.run, self.ports = run, ports
        self._propagators: dict[float, Complex] = {}
        self._equations: dict[int, Trajectories] = {}
        strings = observables.strings if observables else []
        self.pairs = np.array([(*qubits, -1)[:2] for _, qubits in strings], np.int64).T.copy()

    def resume(self, kets: Complex | None, count: int, rng: np.random.Generator) -> Complex:
        """Return a copy of the kets, or draw ``count`` from the state at rest."""
        size = self.run.free.dimension
        if kets is not None:
            check_state(kets.shape == (count, size) and kets.dtype == complex)
            return kets.copy()
        if self.run.free.initial is None:
            return np.tile(np.eye(1, size, dtype=complex), (count, 1))
        chances, vectors = self._mixture
        return vectors.T[rng.choice(size, count, p=chances)]

    def follow(self, kets: Complex, holds: Holds, keys: Indices) -> tuple[Array, Complex]:
        """Return the mean records and the last kets. A hold has a key a sample, and two more."""
        sites = self.run.replacement
        if self.ports and not sites:
            return self._move(kets, holds, keys[:, 0].copy())
        inputs, roots = sites.split(holds.inputs) if sites else (holds.inputs, np.empty(0, complex))
        records = np.zeros((len(inputs), holds.samples, self.run.n_means))
        for step, row in enumerate(counted("Monitored records", inputs)):
            if sites and sites.takes_inputs:
                self._replace(kets, roots[step], keys[step, -1])
            kets = self._hold(kets, holds._replace(inputs=row[None]), keys[step], records[step])
            if sites and not (self.ports or self.run.strength):
                records[step] = self._replace(kets, roots[step], keys[step, -2])
            elif sites and not sites.takes_inputs:
                self._replace(kets, roots[step], keys[step, -2])
        return records, kets

    def _hold(self, kets: Complex, hold: Holds, keys: Indices, out: Array) -> Complex:
        if not self.run.strength:
            records, kets = self._move(kets, hold, keys[:1])
            out[:, : records.shape[-1]] = records[0]
            return kets
        window = Holds(hold.inputs, hold.duration / hold.samples, 1)
        for sample, (moving, reading) in enumerate(keys[:-2].reshape(-1, 2, 1)):
            kets = self._move(kets, window, moving)[1]
            collapse.read_weakly(kets, self.run.strength, self.pairs, reading[0], out[sample])
        return kets

    def _replace(self, kets: Complex, roots: Complex, key: int) -> Array:
        """Return the frequencies of the sites' outcomes."""
        assert self.run.replacement
        counts = np.zeros(roots.shape[1])
        collapse.replace(kets, self.run.replacement.places, roots, key, counts)
        return counts / len(kets)

    def _move(self, kets: Complex, holds: Holds, keys: Indices) -> tuple[Array, Complex]:
        if isinstance(self.run, Closed):
            if holds.duration not in self._propagators:
                self._propagators[holds.duration] = self.run.sectors.propagator(holds.duration).T
            return np.empty((1, 1, 0)), kets @ self._propagators[holds.duration]
        if (width := holds.inputs.shape[1]) not in self._equations:
            terms = self.run.free.terms.for_width(width)
            self._equations[width] = Trajectories(terms, self.ports, len(kets))
        with Progress("Monitored records", len(keys)) as progress:
            records, _, kets = self._equations[width].evolve(kets, holds, keys, progress)
        return records, kets

    @cached_property
    def _mixture(self) -> tuple[Array, Complex]:
        weights, vectors = np.linalg.eigh(self.run.density_matrix(REST, None))
        return weights.clip(0) / weights.clip(0).sum(), vectors


@dataclass(frozen=True)
class FollowedSites(FollowedCopies):
    """Copies of a system in a fixed space, under a continuous monitor or read by their reset."""

    copies: Copies

    def follow(self, holds: Holds, kept: Kept, rng: np.random.Generator) -> Followed:
        if not len(holds.inputs):
            return _nothing(holds, self.copies.run.n_means)
        kets = self.copies.resume(kept[0] if kept else None, self.n_copies, rng)
        keys = draw_keys(rng, len(holds.inputs), 3)
        records, kets = self.copies.follow(kets, holds, keys)
        return Followed(records, keys, kets)

    def scaled(self, means: Array, followed: Followed) -> Array:
        if ports := self.copies.ports:
            return (self.scaled_counts if ports.counts else super().scaled)(means, followed)
        # The means are rounded for the reason that ``laws.Frequencies`` gives.
        counted = self.scaled_counts(means.round(12), followed)
        return counted / counted.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class WeaklyRead(FollowedCopies):
    """Copies of qubits under a weak measurement, with a set of their own for each axis."""

    runs: SeparateRuns
    observables: Paulis

    # Outcomes are continuous and nearly normal, so the mean of these few is as good as normal.
    most_copies: ClassVar[int] = 32

    def follow(self, holds: Holds, kept: Kept, rng: np.random.Generator) -> Followed:
        if not len(holds.inputs):
            return _nothing(holds, self.runs.n_means)
        records = np.empty((len(holds.inputs), holds.samples, self.runs.n_means))
        before = kept[0] if kept else [None] * len(self._copies)
        check_state(len(before) == len(self._copies))
        kets = [c.resume(k, self.n_copies, rng) for c, k in zip(self._copies, before, strict=True)]
        checks.memory("The noise", 3 * len(kets) * records[..., 0].size, "Run the inputs in chunks")
        keys = draw_keys(rng, len(records), len(kets), 2 * holds.samples + 2)
        with one_thread():
            for run, copies in enumerate(self._copies):
                own, kets[run] = copies.follow(kets[run], holds, keys[:, run].copy())
                records[..., self.runs.places[run]] = own
        return Followed(records, keys, np.stack(kets))

    @cached_property
    def _copies(self) -> list[Copies]:
        runs = zip(self.runs.runs, self.runs.axes, strict=True)
        return [Copies(run, None, self.observables.along_z(axis)) for run, axis in runs]


def _nothing(holds: Holds, n_means: int) -> Followed:
    """Return a run of no holds, which must not use up the noise that draws the first kets."""
    return Followed(np.empty((0, holds.samples, n_means)), np.empty(0, np.int64), REST.values)
