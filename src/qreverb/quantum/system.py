"""What the quantum systems that hold each input for a while have in common."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, Reservoir, checks, seeds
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


class DrivenSystem(Reservoir):
    """A quantum system that feels each input for ``hold`` and is read ``samples`` times in it.

    Reading does not disturb it: each sample stands for fresh repetitions of the experiment.
    """

    hold: float
    samples: int
    shots: int | None
    seed: int | None

    def start(self, series: int = 0) -> DrivenState:
        """Return the state at rest. Each value of ``series`` has its own measurement noise."""
        series = checks.integer("series", series)
        return DrivenState(np.empty(0, complex), np.empty(0, int), series, np.empty(0, np.uint64))

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, DrivenState]:
        """Return features of shape (T, samples × n_values), earliest sample first, and a state."""
        state = self._resume(state, DrivenState)
        table = self._table(inputs)
        n_values = len(table) * self.samples * min(self._n_values, 1e100)
        checks.memory("The features", 2 * n_values, self._fewer_values)
        values, quantum, cutoffs = self._evolve(table, state)
        noise = state.noise
        if self.shots is not None:
            values, noise = self._draw(values, self.shots, state)
        features = values.reshape(len(table), self.samples * values.shape[-1])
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
        reader, table = self.replace(samples=1, shots=None), self._table(inputs)
        # The empty run gives the width when there are no inputs.
        return np.vstack([reader.run(one)[0] for one in (table[:0], *table[:, None])])

    def populated_states(self, inputs: ArrayLike, threshold: float = 0.01) -> int:
        """Count the basis states whose probability passes ``threshold`` at some sample of a run.

        These are the neurons that the inputs reach, whether they are measured or not.
        """
        threshold = checks.number("threshold", threshold, 1e-6, 1)
        return self._count_populated(self._table(inputs), threshold)

    def memory_time(self, bias: ArrayLike = 0.0) -> float:
        """Return the time in which the slowest trace of the past falls by 1/e.

        The input is held at ``bias`` meanwhile. The time is infinite if something never decays,
        such as a dark mode, and the system then has no fading memory.
        """
        values = checks.array("bias", bias)
        row = np.full(self._n_channels[0], values) if values.ndim == 0 else values
        return self._memory_time(self._table(row[None])[0])

    @abc.abstractmethod
    def density_matrix(self, state: DrivenState) -> Complex:
        """Return the density matrix of a state that ``run`` gave."""

    _fewer_values = "Run the inputs in chunks, or take fewer samples"

    @property
    @abc.abstractmethod
    def _n_channels(self) -> tuple[int, ...]:
        """The widths that an input may have."""

    @property
    @abc.abstractmethod
    def _n_values(self) -> int:
        """The number of values that the exact dynamics gives a sample."""

    @abc.abstractmethod
    def _evolve(self, inputs: Array, state: DrivenState) -> tuple[Array, Complex, tuple[int, ...]]:
        """Return exact values with a last axis of ``_n_values``, and the state's first fields."""

    @abc.abstractmethod
    def _count_populated(self, inputs: Array, threshold: float) -> int: ...

    @abc.abstractmethod
    def _memory_time(self, bias: Array) -> float: ...

    def _estimate(self, exact: Array, shots: int, stream: np.random.Generator) -> Array:
        """Return the frequencies of outcomes with the given probabilities, along the last axis."""
        unlisted = np.maximum(1 - exact.sum(axis=-1, keepdims=True), 0)
        chances = np.concatenate([exact, unlisted], axis=-1)
        counts = stream.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))
        return counts[..., :-1] / shots

    def _draw(self, exact: Array, shots: int, state: DrivenState) -> tuple[Array, Any]:
        stream = seeds.generator(self.seed or 0, state.series, "shots")
        position: Any = stream.bit_generator.state
        if state.noise.size:
            position["state"]["state"] = int(state.noise[0]) << 64 | int(state.noise[1])
            stream.bit_generator.state = position
        estimates = self._estimate(exact, shots, stream)
        position = stream.bit_generator.state
        return estimates, np.array(divmod(position["state"]["state"], 2**64), np.uint64)

    def _store_timing(self) -> None:
        self._store(
            hold=checks.positive("hold", self.hold),
            samples=checks.integer("samples", self.samples, 1, 10**9),
            shots=None if self.shots is None else checks.integer("shots", self.shots, 1, 10**18),
            seed=seeds.resolve(self.seed),
        )

    def _table(self, inputs: ArrayLike) -> Array:
        table = checks.table("inputs", inputs)
        if not len(table):
            return np.empty((0, self._n_channels[0]))
        if table.shape[1] not in self._n_channels:
            widths = " or ".join(map(str, sorted(set(self._n_channels))))
            raise InputError(f"inputs must have {widths} numbers a step, got {table.shape[1]}")
        return table

    def _check_state(self, fits: bool) -> None:
        if not fits:
            raise InputError(
                f"state must come from this {type(self).__name__}, but its size is another system's"
            )
