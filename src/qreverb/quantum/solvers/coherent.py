"""Linear modes at zero temperature, which stay in a product of coherent states |α_1, α_2, ...⟩.

The amplitudes obey dα/dt = M α − f u, and each photon number follows a Poisson law of mean |α|².
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from qreverb.core import Array, DivergenceError, checks
from qreverb.core.compiled import kernel
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import relaxation
from qreverb.quantum.solvers.bands import Complex, Indices
from qreverb.quantum.solvers.lindblad import UNITS_HINT

MAX_AMPLITUDE = 1e150  # Its square is still finite.

_MAX_MEAN = 700.0  # Past it, exp(−n) underflows.
_NEGLIGIBLE_TAIL = 1e-12  # of the population, which a density matrix may leave out
_SIMPSON_RADIANS = 2**-8  # Over so little motion, Simpson's rule is exact to rounding.


@dataclass(frozen=True)
class Coherent(Evolution):
    """The modes' state is their amplitudes."""

    modes: Modes
    detector: fock.Detector | Ports

    @property
    def n_means(self) -> int:
        return self.detector.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        start, shape = self._amplitudes(state), (len(holds.inputs), holds.samples, self.n_means)
        if not len(holds.inputs):
            return np.empty(shape), state
        means, amplitudes = self._means(start, holds)
        return means.reshape(shape), QuantumState(amplitudes[-1].copy())

    def density_matrix(self, state: QuantumState, cutoff: fock.Cutoffs | None) -> Complex:
        amplitudes = self._amplitudes(state)
        needed = int(levels_needed(np.abs(amplitudes).max() ** 2, _NEGLIGIBLE_TAIL))
        fock.check_box(sizes := cutoff or (needed,) * len(amplitudes))
        factors = [
            np.sqrt(_poisson(counts, abs(alpha) ** 2)) * np.exp(1j * np.angle(alpha) * counts)
            for alpha, counts in zip(amplitudes, map(np.arange, sizes), strict=True)
        ]
        ket = functools.reduce(np.kron, factors)
        return np.outer(ket, ket.conj())

    def count_populated(self, holds: Holds, threshold: float) -> int:
        photons = self.replace(detector=fock.counter(self.modes.n_modes)).advance(holds, REST)[0]
        return _count_populated(photons.reshape(-1, self.modes.n_modes), threshold)

    def memory_time(self, bias: Holds) -> float:
        return relaxation.slowest_time(np.linalg.eigvals(self.modes.drift()))

    def _means(self, start: Complex, holds: Holds) -> tuple[Array, Complex]:
        """Return the means and the amplitudes, a row for each sample."""
        amplitudes = evolve(self.modes, start, holds)
        if not (finite := np.abs(amplitudes.view(float)) < MAX_AMPLITUDE).all():
            step = finite.all(axis=1).argmin() // holds.samples
            raise DivergenceError(f"The amplitudes overflowed at step {step}. {UNITS_HINT}")
        if not isinstance(self.detector, Ports):
            return read(self.detector, amplitudes), amplitudes
        starts = np.vstack([start, amplitudes])[:-1]
        return _records(self.modes, self.detector, starts, holds), amplitudes

    def _amplitudes(self, state: QuantumState) -> Complex:
        check_state(state.values.shape in ((0,), (self.modes.n_modes,)))
        return state.values if state.values.size else np.zeros(self.modes.n_modes, complex)


def read(detector: fock.Detector, amplitudes: Complex) -> Array:
    """Return what a detector sees of each row of amplitudes."""
    measure, levels, efficiency = detector
    if measure == "quadratures":
        return (2 * np.sqrt(efficiency) * amplitudes).view(float)
    photons = (amplitudes.real**2 + amplitudes.imag**2) * efficiency
    if measure == "photons":
        return photons
    probabilities = np.empty((len(photons), detector.n_means))
    _poisson_products(photons, np.array(levels), np.empty(max(levels)), probabilities)
    return probabilities


def _records(modes: Modes, ports: Ports, starts: Complex, holds: Holds) -> Array:
    """Return a monitor's mean record in each window, from the amplitudes at its start."""
    joint = np.hstack([starts, holds.inputs.repeat(holds.samples, axis=0)])
    forms = _window_forms(modes, ports, holds.inputs.shape[1])
    if not ports.counts:
        return (joint @ forms.T).real
    clicks = [(joint.conj() @ form * joint).real.sum(axis=1) for form in forms]
    return np.maximum(np.transpose(clicks), 0)


@functools.lru_cache(maxsize=16)
def _window_forms(modes: Modes, ports: Ports, width: int) -> Complex:
    """Return each port's record as a linear or, for clicks, a quadratic form in (α, u).

    The mean over a short time is doubled up to the window, which is stable however long that is.
    """
    radians = np.linalg.norm(modes.drift(), 1) * ports.window
    n_doublings = math.ceil(math.log2(max(radians / _SIMPSON_RADIANS, 1)))
    half = np.eye(modes.n_modes + width, dtype=complex)
    time = math.ldexp(ports.window, -n_doublings - 1)
    half[: modes.n_modes] = np.hstack(_propagator(modes, time, width))
    forms = np.array(ports.operators(np.pad(modes.baths(), ((0, 0), (0, width)))))
    if ports.counts:
        checks.memory("The monitor's response", 8 * forms.size * forms.shape[1])
        forms = forms.conj()[:, :, None] * forms[:, None]

    def later(step: Complex) -> Complex:
        return step.conj().T @ forms @ step if ports.counts else forms @ step

    forms = (forms + 4 * later(half) + later(step := half @ half)) / 6
    for _ in range(n_doublings):
        forms, step = (forms + later(step)) / 2, step @ step
    return (forms.T * ports.gains).T


def evolve(modes: Modes, start: Complex, holds: Holds) -> Complex:
    """Return the amplitudes at each sample, shape (T × samples, n_modes)."""
    inputs, duration, samples = holds
    checks.memory("The amplitudes", 4 * len(inputs) * samples * len(start))
    transition, gain = _propagator(modes, duration / samples, inputs.shape[1])
    amplitudes = np.empty((len(inputs) * samples, len(start)), complex)
    _recur(transition, gain, start, inputs, samples, amplitudes)
    return amplitudes


def levels_needed(mean: Array | float, tail: float) -> Array:
    """Return how many levels hold all but ``tail`` of a Poisson law."""
    return np.ceil(special.pdtrik(1 - tail, np.clip(mean, tail, 1e9))) + 1


def _count_populated(photons: Array, threshold: float) -> int:
    """Count the basis states whose probability passes ``threshold`` in some row of mean photons."""
    # Each entry is a row and a state of the first modes. The remaining modes can only lower its
    # probability, so at most 1 / threshold entries a row survive.
    rows, states = np.arange(len(photons)), np.zeros(len(photons), int)
    chances = np.ones(len(photons))
    for means in photons.T:
        n_levels = float(levels_needed(means.max(initial=0), threshold))
        checks.memory("Counting the populated states", 4 * len(rows) * n_levels)
        counts = np.arange(n_levels)
        longer = chances[:, None] * _poisson(counts, means[:, None])[rows]
        entry, count = np.nonzero(longer > threshold)
        rows, chances = rows[entry], longer[entry, count]
        states = np.unique(states[entry] * len(counts) + count, return_inverse=True)[1]
    return int(states.max(initial=-1)) + 1


def _poisson(counts: Any, mean: Array | float) -> Array:
    return np.exp(special.xlogy(counts, mean) - mean - special.gammaln(counts + 1))


@functools.lru_cache(maxsize=64)
def _propagator(modes: Modes, time: float, width: int) -> tuple[Complex, Complex]:
    """Return exp(M t) and the gain from ``width`` inputs. M may be singular or defective."""
    size = modes.n_modes
    block = np.zeros((2 * size, 2 * size), complex)
    block[:size] = np.hstack([modes.drift() * time, np.eye(size)])
    with np.errstate(over="ignore", invalid="ignore"):  # The amplitudes will show it.
        transition, mean = np.hsplit(linalg.expm(block)[:size], 2)
        gain = -time * mean * modes.forces()
    return transition.copy(), gain.sum(axis=1, keepdims=True) if width == 1 else gain


@kernel
def _recur(
    transition: Complex, gain: Complex, start: Complex, inputs: Array, samples: int, out: Complex
) -> None:
    for step in range(len(inputs)):
        for row in range(step * samples, (step + 1) * samples):
            for mode in range(len(start)):
                value = 0j
                for column in range(inputs.shape[1]):
                    value += gain[mode, column] * inputs[step, column]
                for other in range(len(start)):
                    value += transition[mode, other] * (
                        out[row - 1, other] if row else start[other]
                    )
                out[row, mode] = value


@kernel
def _poisson_products(photons: Array, levels: Indices, law: Array, out: Array) -> None:
    for row in range(len(photons)):
        out[row, 0], filled = 1.0, 1
        for mode in range(photons.shape[1] - 1, -1, -1):
            mean = photons[row, mode]
            law[0] = math.exp(-mean)
            for count in range(1, levels[mode]):
                if mean < _MAX_MEAN:
                    law[count] = law[count - 1] * (mean / count)
                else:
                    law[count] = math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
            for count in range(levels[mode] - 1, -1, -1):
                for index in range(filled):
                    out[row, count * filled + index] = law[count] * out[row, index]
            filled *= levels[mode]
