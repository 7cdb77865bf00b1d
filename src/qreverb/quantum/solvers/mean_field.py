"""Modes with no fluctuations: coherent states whose amplitudes feel the nonlinear terms.

dα_j/dt = (M α)_j − i (s α*)_j − i α_j Σ U_jk |α_k|² − f_j u_j,   U = diag(K) + χ
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel, subroutine, uncounted
from qreverb.core.progress import Progress
from qreverb.quantum import fock
from qreverb.quantum.evolution import REST, Holds
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import coherent, lindblad, relaxation, runge_kutta
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.runge_kutta import Stepper

_TOLERANCE = 1e-10  # A step's error. Thousands of them stay within 1e-6.
_BATCH_FLOATS = 2**20
# Amplitudes that still move by this share of their size after so many decay times never settle.
_SETTLED, _SETTLING_TIMES = 1e-3, 200


class Field(NamedTuple):
    """The arrays of the equation: M, −i s, U, f, and room for the present f u."""

    drift: Complex
    pump: Complex
    kerr: Array
    forces: Complex
    push: Complex


def field_of(modes: Modes) -> Field:
    """Return the equation of some modes."""
    pump, forces = -1j * np.array(modes.squeezing), modes.forces().astype(complex)
    return Field(modes.drift(), pump, modes.interactions(), forces, np.zeros_like(forces))


@uncounted
def set_input(field: Field, row: Array) -> None:
    """Apply one input, which is a number for each mode or one for all."""
    for mode in range(len(field.forces)):
        field.push[mode] = field.forces[mode] * row[mode % len(row)]


@uncounted
def amplitude_slopes(field: Field, amplitudes: Complex, out: Complex) -> None:
    """Write dα/dt into the first entries of ``out``."""
    drift, pump, kerr, _, push = field
    for mode in range(len(push)):
        slope, shift = -push[mode], 0.0
        for other in range(len(push)):
            alpha = amplitudes[other]
            slope += drift[mode, other] * alpha + pump[mode, other] * alpha.conjugate()
            shift += kerr[mode, other] * (alpha.real**2 + alpha.imag**2)
        out[mode] = slope - 1j * shift * amplitudes[mode]


def sampled(
    follow: Callable[..., int], modes: Modes, system: Any, start: Complex, holds: Holds
) -> Iterator[Complex]:
    """Yield the states at the samples, a batch of rows at a time.

    ``follow`` is a kernel that calls ``follow_holds`` with the slopes of its ``system``.
    """
    window, rate = holds.duration / holds.samples, np.linalg.norm(modes.squeezed_drift(), 1)
    lindblad.check_radians(holds.duration * rate)
    checks.memory("The samples of one hold", 2 * len(start) * holds.samples)
    stepper = runge_kutta.stepper(2 * len(start))
    stepper.rows[0, : 2 * len(start)], stepper.clock[2] = start.view(float), _TOLERANCE
    first_step = window / max(1, 2 * rate * window)
    with Progress("Oscillators", len(holds.inputs)) as progress:
        for batch in progress.batches(most=_BATCH_FLOATS // (len(start) * holds.samples)):
            inputs = holds.inputs[batch]
            states = np.empty((len(inputs), holds.samples, 2 * len(start)))
            if (done := follow(system, stepper, inputs, window, first_step, states)) < len(inputs):
                raise runge_kutta.ran_away(batch.start + done)
            yield states.view(complex).reshape(-1, len(start))


@subroutine
def follow_holds(
    slope: Any, system: Any, stepper: Stepper, inputs: Array, times: tuple[float, float], out: Array
) -> int:
    """Write the state at each sample, and return how many holds were done.

    ``times`` are a sample's window and a hold's first step, which no earlier hold affects. The last
    ``system.n_summed`` floats of the state start each window from zero.
    """
    state, clock = stepper.rows[0, : out.shape[2]], stepper.clock
    for step in range(len(inputs)):
        set_input(system.field, inputs[step])
        clock[1] = times[1]
        for sample in range(out.shape[1]):
            clock[0] = times[0]
            state[len(state) - system.n_summed :] = 0.0
            while clock[0] > 0:
                if runge_kutta.is_stuck(stepper):
                    return step
                length = runge_kutta.try_step(slope, system, stepper)
                if length:
                    runge_kutta.accept(stepper, length)
            for index in range(len(state)):
                out[step, sample, index] = state[index]
    return len(inputs)


@dataclass(frozen=True)
class MeanField(coherent.Coherent):
    """The modes' state is their amplitudes, whatever the terms."""

    def memory_time(self, bias: Holds) -> float:
        drift = settled_drift(self.modes, bias)
        return np.inf if drift is None else relaxation.slowest_time(np.linalg.eigvals(drift))

    def _means(self, start: Complex, holds: Holds) -> tuple[Array, Complex]:
        count, ports = self.modes.n_modes, self.detector
        if not isinstance(ports, Ports):
            ports = Ports((), (), (), False, 1.0)
        seen = np.array(ports.operators(self.modes.baths()), complex).reshape(-1, count)
        gains = ports.gains / ports.window
        system = _Watched(field_of(self.modes), seen, gains, ports.counts, 2 * len(seen))
        start = np.append(start, np.zeros(len(seen)))
        states = np.vstack(list(sampled(_follow, self.modes, system, start, holds)))
        amplitudes = np.ascontiguousarray(states[:, :count])
        if isinstance(self.detector, Ports):
            return states[:, count:].real, amplitudes
        return coherent.read(self.detector, amplitudes), amplitudes


def settled_drift(modes: Modes, bias: Holds) -> Complex | None:
    """Return the drift of small departures from where the amplitudes settle, if they ever do."""
    if not modes.has_kerr:
        return modes.squeezed_drift()
    field = field_of(modes)
    if (time := relaxation.slowest_time(np.linalg.eigvals(field.drift))) == np.inf:
        return None
    settling = Holds(bias.inputs, _SETTLING_TIMES * time, 1)
    alpha = MeanField(modes, fock.counter(modes.n_modes)).advance(settling, REST)[1].values
    set_input(field, bias.inputs[0])
    amplitude_slopes(field, alpha, slopes := np.empty_like(alpha))
    is_moving = np.linalg.norm(slopes) * time > _SETTLED * np.linalg.norm(alpha)
    return None if is_moving else modes.squeezed_drift(alpha)


class _Watched(NamedTuple):
    """The amplitudes, and after them the records of a monitor's ports, summed over the window."""

    field: Field
    ports: Complex
    gains: Array
    counts: bool
    n_summed: int


@kernel
def _follow(
    system: _Watched, stepper: Stepper, inputs: Array, window: float, first_step: float, out: Array
) -> int:
    return follow_holds(_slopes, system, stepper, inputs, (window, first_step), out)


@uncounted
def _slopes(system: _Watched, state: Array, out: Array) -> None:
    amplitudes, slopes = state.view(np.complex128), out.view(np.complex128)
    amplitude_slopes(system.field, amplitudes, slopes)
    n_ports, n_modes = system.ports.shape
    for port in range(n_ports):
        seen = 0j
        for mode in range(n_modes):
            seen += system.ports[port, mode] * amplitudes[mode]
        signal = seen.real**2 + seen.imag**2 if system.counts else seen.real
        slopes[n_modes + port] = system.gains[port] * signal
