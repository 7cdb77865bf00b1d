"""The quantum engine: an evolution, read by an instrument."""

import abc
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, checks, seeds
from qreverb.core.cache import Cache, Staged
from qreverb.quantum.evolution import Evolution, Holds, QuantumState
from qreverb.quantum.instruments import FreshCopies, Instrument
from qreverb.quantum.solvers.bands import Complex, Indices


class DrivenState(NamedTuple):
    """Where a driven quantum system stands. ``density_matrix`` gives it in the usual basis."""

    quantum: Complex
    """Coherent amplitudes or a density matrix. Empty at rest."""
    cutoffs: Indices
    """The Fock space of that density matrix, if it has one."""
    series: int
    noise: NDArray[np.uint64]
    """The position in the series' stream of shot noise. Empty before the first draw."""


class DrivenSystem(Staged):
    """A quantum system that feels each input for ``hold`` and is read ``samples`` times in it.

    Its features have shape (T, samples × n_values), earliest sample first. Reading does not
    disturb it: each sample stands for fresh repetitions of the experiment.
    """

    hold: float
    samples: int
    shots: int | None
    seed: int | None

    _fewer_values = "Run the inputs in chunks, or take fewer samples"

    @property
    @abc.abstractmethod
    def evolution(self) -> Evolution: ...

    @property
    def instrument(self) -> Instrument:
        return FreshCopies(self.shots)

    def start(self, series: int = 0) -> DrivenState:
        """Return the state at rest. Each value of ``series`` has its own measurement noise."""
        series = checks.integer("series", series)
        return DrivenState(np.empty(0, complex), np.empty(0, int), series, np.empty(0, np.uint64))

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, DrivenState]:
        state, holds, evolution = (
            self._resume(state, DrivenState),
            self._holds(inputs),
            self.evolution,
        )
        n_values = len(holds.inputs) * self.samples * min(evolution.n_means, 1e100)
        checks.memory("The features", 2 * n_values, self._fewer_values)
        advance = partial(cache.call, type(evolution).advance, evolution)
        rng = None if self.shots is None else _resume_noise(self.seed or 0, state)
        readings, (quantum, cutoffs) = self.instrument.measure(advance, holds, _quantum(state), rng)
        noise = state.noise if rng is None else _position(rng)
        features = readings.reshape(len(readings), self.samples * readings.shape[-1])
        return features, DrivenState(quantum, np.array(cutoffs, int), state.series, noise)

    def time_trace(self, inputs: ArrayLike, samples: int = 50) -> tuple[Array, Array]:
        """Return the times of ``samples`` readings a hold, and a row of exact values for each.

        The run starts from rest at time 0.
        """
        reader = self.replace(samples=samples, shots=None)
        features = reader.run(inputs)[0]
        values = features.reshape(-1, features.shape[1] // reader.samples)
        return np.arange(1.0, len(values) + 1, dtype=float) * (self.hold / reader.samples), values

    def response(self, inputs: ArrayLike) -> Array:
        """Return the exact values after one hold from rest, a row for each input on its own."""
        reader, table = self.replace(samples=1, shots=None), self._holds(inputs).inputs
        # The empty run gives the width when there are no inputs.
        return np.vstack([reader.run(one)[0] for one in (table[:0], *table[:, None])])

    def populated_states(self, inputs: ArrayLike, threshold: float = 0.01) -> int:
        """Count the basis states whose probability passes ``threshold`` at some sample of a run.

        These are the neurons that the inputs reach, whether they are measured or not.
        """
        threshold = checks.number("threshold", threshold, 1e-6, 1)
        return self.evolution.count_populated(self._holds(inputs), threshold)

    def memory_time(self, bias: ArrayLike = 0.0) -> float:
        """Return the time in which the slowest trace of the past falls by 1/e.

        The input is held at ``bias`` meanwhile. The time is infinite if something never decays,
        such as a dark mode, and the system then has no fading memory.
        """
        values = checks.array("bias", bias)
        row = np.full(self._n_channels[0], values) if values.ndim == 0 else values
        return self.evolution.memory_time(self._holds(row[None]))

    def density_matrix(self, state: DrivenState, cutoff: int | None = None) -> Complex:
        """Return the density matrix of a state that ``run`` gave.

        Oscillators get ``cutoff`` levels a mode, last mode fastest. By default there are as many
        as the state needs.
        """
        cutoff = None if cutoff is None else checks.integer("cutoff", cutoff, 1)
        return self.evolution.density_matrix(_quantum(self._resume(state, DrivenState)), cutoff)

    @property
    @abc.abstractmethod
    def _n_channels(self) -> tuple[int, ...]:
        """The widths that an input may have."""

    def _store_timing(self) -> None:
        self._store(
            hold=checks.positive("hold", self.hold),
            samples=checks.integer("samples", self.samples, 1, 10**9),
            shots=None if self.shots is None else checks.integer("shots", self.shots, 1, 10**18),
            seed=seeds.resolve(self.seed),
        )

    def _holds(self, inputs: ArrayLike) -> Holds:
        table = checks.table("inputs", inputs)
        if not len(table):
            table = np.empty((0, self._n_channels[0]))
        if table.shape[1] not in self._n_channels:
            widths = " or ".join(map(str, sorted(set(self._n_channels))))
            raise InputError(f"inputs must have {widths} numbers a step, got {table.shape[1]}")
        return Holds(table, self.hold, self.samples)


def _quantum(state: DrivenState) -> QuantumState:
    return QuantumState(state.quantum, tuple(state.cutoffs.tolist()))


def _position(rng: np.random.Generator) -> NDArray[np.uint64]:
    """Return the generator's 128 bits of state, as two halves."""
    return np.array(divmod(rng.bit_generator.state["state"]["state"], 2**64), np.uint64)


def _resume_noise(seed: int, state: DrivenState) -> np.random.Generator:
    rng = seeds.generator(seed, state.series, "shots")
    if state.noise.size:
        position: Any = rng.bit_generator.state
        position["state"]["state"] = int(state.noise[0]) << 64 | int(state.noise[1])
        rng.bit_generator.state = position
    return rng
