"""The quantum engine: an evolution, read by an instrument."""

import abc
import math
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, checks, qubit_states, seeds
from qreverb.core.cache import Cache, Staged
from qreverb.quantum import laws, protocols
from qreverb.quantum.evolution import Evolution, Holds, QuantumState
from qreverb.quantum.instruments import FreshCopies, Instrument, Kept, Replays
from qreverb.quantum.monitors import Heterodyne, Homodyne, PhotonCounting
from qreverb.quantum.protocols import Rewind, Weak
from qreverb.quantum.solvers.bands import Complex, Indices

_MAX_SHOTS = 10**18


class DrivenState(NamedTuple):
    """Where a driven quantum system stands. ``density_matrix`` gives it in the usual basis."""

    quantum: Complex
    """Coherent amplitudes or a density matrix. Empty at rest."""
    cutoffs: Indices
    """The Fock space of that density matrix, if it has one."""
    series: int
    noise: NDArray[np.uint64]
    """The position in the series' stream of shot noise. Empty before the first draw."""
    kept: Kept = ()
    """What the measurement keeps: the ket of each copy, or the inputs to replay."""
    frame: Kept = ()
    """Under the automatic cutoff: the frame of that density matrix, and what guides its growth."""


class DrivenSystem(Staged):
    """A quantum system that feels each input for ``hold`` and is read ``samples`` times in it.

    Its features have shape (T, samples × n_values), earliest sample first. Without a ``monitor``
    reading does not disturb it: each sample stands for fresh repetitions of the experiment.

    It is the base of ``CoupledOscillators``, ``CoupledQubits``, ``IsingSpins`` and ``OpenSystem``,
    which share its methods. Their inputs have shape (T,), or (T, n_drives).

    >>> qubit = qr.CoupledQubits(frequencies=0, decay=1, drive=0.5, hold=1, samples=3)
    >>> features, state = qubit.run([0.2, 1.0, 0.5, 0.0])
    >>> features.shape, qubit.density_matrix(state).shape
    ((4, 6), (2, 2))
    """

    hold: float
    samples: int
    monitor: Any
    shots: int | None
    seed: int | None

    _monitors: ClassVar[tuple[type, ...]] = Homodyne, Heterodyne, PhotonCounting, Weak, Rewind
    _fewer_values = "Run the inputs in chunks, or take fewer samples"

    @property
    @abc.abstractmethod
    def evolution(self) -> Evolution:
        """The average over all outcomes."""

    @cached_property
    def instrument(self) -> Instrument:
        """What draws the outcomes."""
        exact = FreshCopies(None, laws.Frequencies())
        reader: Any = exact if self.shots is None else self._instrument(self.shots)
        if isinstance(self.monitor, Rewind):
            return Replays(reader, self.evolution, self.monitor.washout)
        return reader

    def start(self, series: int = 0) -> DrivenState:
        """Return the state at rest. Each value of ``series`` has its own measurement noise.

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> noisy = mode.replace(shots=10**6, seed=0)
        >>> first, second = (noisy.run([1.0], noisy.start(series))[0] for series in (0, 1))
        >>> np.array_equal(first, second)
        False
        """
        series = checks.integer("series", series)
        return DrivenState(np.empty(0, complex), np.empty(0, int), series, np.empty(0, np.uint64))

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, DrivenState]:
        state, holds = self._resume(state, DrivenState), self._holds(inputs)
        evolution = self.evolution
        n_values = len(holds.inputs) * self.samples * min(evolution.n_means, 1e100)
        checks.memory("The features", 2 * n_values, self._fewer_values)
        advance = partial(cache.call, type(evolution).advance, evolution)
        rng = None if self.shots is None else _resume_noise(self.seed or 0, state)
        readings, after = self.instrument.measure(advance, holds, _quantum(state), rng)
        noise = state.noise if rng is None else _position(rng)
        cutoffs = np.array(after.cutoffs, int)
        features = readings.reshape(len(readings), self.samples * readings.shape[-1])
        return features, DrivenState(after.values, cutoffs, state.series, noise, *after[2:])

    def noise(self, inputs: ArrayLike) -> Array | None:
        """Return the covariance of each sample's shot noise in a run from rest.

        Args:
            inputs: One series, as for ``run``.

        Returns:
            Shape (T, samples, n_values, n_values). It is None without ``shots``, under ``Rewind``,
            and where a monitor ties one sample's noise to another's.

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> mode.replace(measure="quadratures", shots=100).noise([1.0])[0, 0]
        array([[0.01, 0.  ],
               [0.  , 0.01]])
        """
        holds = self._holds(inputs)
        n_values = len(holds.inputs) * self.samples * self.run(np.empty(0))[0].shape[1] ** 2
        checks.memory("The noise's covariance", 4 * n_values / self.samples**2, "Use fewer steps")
        return self.instrument.covariance(self.evolution.advance, holds)

    def time_trace(self, inputs: ArrayLike, samples: int = 50) -> tuple[Array, Array]:
        """Follow the exact values through each hold of a run that starts from rest at time 0.

        Args:
            inputs: One series, as for ``run``.
            samples: How many readings to take in each hold.

        Returns:
            The times, shape (T × samples,), and the values, shape (T × samples, n_values).

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> times, photons = mode.replace(measure="photons").time_trace([1.0, 0.0], samples=2)
        >>> times, photons[:, 0].round(2)
        (array([0.5, 1. , 1.5, 2. ]), array([0.1 , 0.31, 0.19, 0.11]))
        """
        reader = self.replace(samples=samples, shots=None)
        if isinstance(self.monitor, Weak) and reader.samples != self.samples:
            raise InputError(
                f"each weak reading disturbs the system, so its trace needs samples={self.samples}"
            )
        features = reader.run(inputs)[0]
        values = features.reshape(-1, features.shape[1] // reader.samples)
        return np.arange(1.0, len(values) + 1, dtype=float) * (self.hold / reader.samples), values

    def response(self, inputs: ArrayLike) -> Array:
        """Return the exact last sample of one hold from rest, for each input on its own.

        Args:
            inputs: The values to try, shaped like a series of N steps.

        Returns:
            Shape (N, n_values).

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> mode.replace(measure="photons").response([0, 1, 2]).round(2)
        array([[0.  ],
               [0.31],
               [1.24]])
        """
        reader = self.replace(samples=self.samples if self._is_online else 1, shots=None)
        series = checks.series("inputs", qubit_states.as_real(inputs))
        self._holds(series)
        # The empty run gives the width when there are no inputs.
        features = np.vstack([reader.run(one)[0] for one in (series[:0], *series[:, None])])
        return features[:, -(features.shape[1] // reader.samples) :]

    def populated_states(self, inputs: ArrayLike, threshold: float = 0.01) -> int:
        """Count the basis states whose probability passes ``threshold`` at some sample of a run.

        These are the neurons that the inputs reach, whether they are measured or not. Under
        ``Weak``, the basis is the one that it reads. Under ``Rewind``, the run is not cut short.

        Args:
            inputs: One series, as for ``run``.
            threshold: A probability, from 1e-6 to 1.

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> mode.populated_states([0.1, 0.1]), mode.populated_states([1.0, 1.0])
        (1, 4)
        """
        threshold = checks.number("threshold", threshold, 1e-6, 1)
        return self.evolution.count_populated(self._holds(inputs), threshold)

    def memory_time(self, bias: ArrayLike | None = None) -> float:
        """Return the time in which the slowest trace of the past falls by 1/e.

        The time is infinite if something never decays, such as a dark mode, and the system then has
        no fading memory. A ``Rewind`` cuts it short.

        Args:
            bias: The input that is held meanwhile: a number, or one step of a series. By default it
                is 0, or 1/2 if it is written on a qubit.

        An amplitude decays half as fast as the photons:

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> mode.memory_time()
        2.0
        """
        bias = self.takes_qubits / 2 if bias is None else bias
        values = checks.complex_array("bias", bias)
        row = np.full(self._n_channels[0] or 1, values) if values.ndim == 0 else values
        return min(
            self.evolution.memory_time(self._holds(row[None])), (self._washout + 1) * self.hold
        )

    def density_matrix(self, state: DrivenState, cutoff: Any = None) -> Complex:
        """Return the density matrix of a state that ``run`` gave.

        Under a monitor with shots it is the mean over the copies, each given its own outcomes.

        Args:
            state: From this system's ``run`` or ``start``.
            cutoff: The levels that oscillators get, one number or one a mode. By default there are
                as many as the state needs.

        Returns:
            Shape (size, size), last mode or site fastest. ``Weak`` on several axes gives one for
            each axis.

        >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1)
        >>> probabilities, state = mode.run([1.0])
        >>> np.allclose(mode.density_matrix(state, cutoff=3).diagonal(), probabilities)
        True
        """
        average = self.instrument.average(_quantum(self._resume(state, DrivenState)))
        return self.evolution.density_matrix(average, None if cutoff is None else self._box(cutoff))

    def measurement_time(self, steps: int) -> float:
        """Return how long a device would run to give the features of ``steps`` inputs.

        All ``shots`` of all measurement settings are counted, one after the other. Without a
        monitor, each sample needs a restart from the first input.

        Args:
            steps: The length of the series.

        >>> spins = qr.IsingSpins(hold=1, samples=1, shots=10)
        >>> spins.measurement_time(100), spins.replace(monitor=qr.Weak(0.3)).measurement_time(100)
        (50500.0, 1000.0)
        """
        steps = checks.integer("steps", steps, 1)
        replayed = protocols.holds_replayed(steps, self.samples, self._washout)
        holds = steps if self._is_online else replayed
        return (self.shots or math.inf) * self._n_settings * holds * self.hold

    def within(self, time: float, steps: int) -> Self:
        """Return a copy with as many ``shots`` as keep ``measurement_time(steps)`` within a time.

        Args:
            time: How long the device may run, in the unit of ``hold``.
            steps: The length of the series.

        >>> qr.IsingSpins(hold=1, samples=1).within(time=1e6, steps=100).shots
        198
        """
        time, each = checks.positive("time", time), self.replace(shots=1).measurement_time(steps)
        # A time that was computed for some number of shots must give that number back.
        if (shots := math.floor(time / each * (1 + 1e-15))) < 1:
            raise InputError(f"one shot of {steps} steps takes {each:g}, but time is {time:g}")
        return self.replace(shots=min(shots, _MAX_SHOTS))

    @abc.abstractmethod
    def _instrument(self, shots: int) -> Instrument: ...

    @property
    @abc.abstractmethod
    def _n_channels(self) -> tuple[int, ...]:
        """The widths that the drives' input may have."""

    @property
    @abc.abstractmethod
    def _n_settings(self) -> int:
        """How many sets of shots its features need."""

    @property
    def _is_online(self) -> bool:
        """Whether one run gives a shot of every sample."""
        return self.monitor is not None and not isinstance(self.monitor, Rewind)

    @property
    def _washout(self) -> float:
        """How many earlier inputs reach a sample."""
        return self.monitor.washout if isinstance(self.monitor, Rewind) else math.inf

    def _box(self, cutoff: Any) -> tuple[int, ...]:
        raise InputError("only oscillators have a cutoff")

    def _store_timing(self) -> None:
        self._store(
            hold=checks.positive("hold", self.hold),
            samples=checks.integer("samples", self.samples, 1, 10**9),
            shots=checks.shots(self.shots, _MAX_SHOTS),
            seed=seeds.resolve(self.seed),
        )
        if self.monitor is not None:
            kinds = ", ".join(f"{kind.__name__}(...)" for kind in self._monitors)
            checks.instance("monitor", self.monitor, self._monitors, f"None or one of {kinds}")

    def _holds(self, inputs: ArrayLike) -> Holds:
        table = checks.table("inputs", inputs)
        if not len(table):
            table = np.empty((0, self._n_channels[0]))
        if table.shape[1] not in self._n_channels:
            widths = " or ".join(map(str, sorted(set(self._n_channels))))
            raise InputError(f"inputs must have {widths} numbers a step, got {table.shape[1]}")
        return Holds(table, self.hold, self.samples)


def _quantum(state: DrivenState) -> QuantumState:
    return QuantumState(state.quantum, tuple(state.cutoffs.tolist()), state.kept, state.frame)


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
