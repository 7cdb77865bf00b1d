"""Modes in a Gaussian state: means and covariances, with all higher cumulants dropped.

With b = a − α, the state is α, n_jk = ⟨b_j† b_k⟩ and m_jk = ⟨b_j b_k⟩. Wick's theorem turns the
Kerr terms into db/dt = A b + B b†, with

    A = M − i diag(U ⟨a† a⟩) − i U ∘ ⟨a† a⟩ᵀ,    B = −i s − i U ∘ ⟨a a⟩.

One more number follows how large the dropped third cumulants would have grown.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.core.compiled import kernel, subroutine, uncounted
from qreverb.core.threads import one_thread
from qreverb.errors import AccuracyWarning
from qreverb.quantum import fock, wick
from qreverb.quantum.evolution import Evolution, Holds, QuantumState, check_state
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import mean_field, relaxation
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.runge_kutta import Stepper

_MOST_ERROR = 0.02  # as a share of the largest feature
_MOST_MODES = 20  # The eigenvalues of their covariances take a time that goes as the sixth power.


@dataclass(frozen=True)
class Cumulants(Evolution):
    """The state is one vector: α, n, m, and the estimate of the third cumulants."""

    modes: Modes
    detector: fock.Detector

    @property
    def n_means(self) -> int:
        return self.detector.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        start, error = self._values(state), 0.0
        means = [np.empty((0, self.n_means))]
        with one_thread():
            for states in sampled(self.modes, start, holds):
                moments = moments_in(states, self.modes.n_modes)
                means.append(wick.read(self.detector, moments))
                error = max(error, self._relative_error(states[:, -1].real, moments))
                state = QuantumState(states[-1].copy())
        if error > _MOST_ERROR:
            # One digit, so that Python shows the warning of a stream once and not at each step.
            checks.warn(
                "approximation='cumulants' has left its range of validity: the third cumulants "
                f"that it drops may change the features by {min(error, 1):.0e} of the largest. "
                "The Kerr terms or the dephasing are too strong. Leave out the approximation",
                AccuracyWarning,
            )
        return np.vstack(means).reshape(len(holds.inputs), holds.samples, self.n_means), state

    def density_matrix(self, state: QuantumState, cutoff: fock.Cutoffs | None) -> Complex:
        moments = moments_in(self._values(state)[None], self.modes.n_modes)
        return wick.density_matrix(moments, cutoff)

    def count_populated(self, holds: Holds, threshold: float) -> int:
        raise InputError("approximation='cumulants' has no Fock states to count. Leave it out")

    def memory_time(self, bias: Holds) -> float:
        if (drift := mean_field.settled_drift(self.modes, bias)) is None:
            return math.inf
        rates = np.linalg.eigvals(drift)
        # Dephasing damps the amplitudes but not the photons. Without it, they are the slower.
        if any(self.modes.dephasing):
            rates = np.append(rates, _covariance_rates(drift, self.modes.dephasing))
        return relaxation.slowest_time(rates)

    def _relative_error(self, skews: Array, moments: wick.Moments) -> float:
        """Probabilities feel the third cumulants directly, and moments beside the light's field."""
        is_moment = self.detector.measure != "probabilities"
        field = math.sqrt(np.abs(moments.photons()).max()) if is_moment else 1.0
        return skews.max() / field if field else 0.0

    def _values(self, state: QuantumState) -> Complex:
        vacuum = at_rest(self.modes.n_modes)
        check_state(state.values.shape in ((0,), vacuum.shape))
        return state.values if state.values.size else vacuum


def _covariance_rates(drift: Complex, dephasing: tuple[float, ...]) -> Complex:
    """Return the eigenvalues of the equation for ⟨ξ ξ†⟩, where ξ = (b, b†) has this drift."""
    checks.integer("for a memory time under dephasing, the modes", len(dephasing), 1, _MOST_MODES)
    identity, turns = np.eye(len(drift)), np.kron([1, -1], np.diag(np.sqrt(dephasing)))
    equation = np.kron(drift, identity) + np.kron(identity, drift.conj())
    return np.linalg.eigvals(equation + np.diag((turns.T @ turns).ravel()))


def at_rest(n_modes: int) -> Complex:
    """Return the state of the vacuum."""
    return np.zeros(n_modes + 2 * n_modes**2 + 1, complex)


def moments_in(states: Complex, n_modes: int) -> wick.Moments:
    """Return the moments of rows of states."""
    squares = states[:, n_modes:-1].reshape(len(states), 2, n_modes, n_modes)
    return wick.Moments(states[:, :n_modes], squares[:, 0], squares[:, 1])


def sampled(modes: Modes, start: Complex, holds: Holds) -> Iterator[Complex]:
    """Yield the states at the samples, a batch of rows at a time."""
    count, baths, field = modes.n_modes, modes.baths(), mean_field.field_of(modes)
    system = _System(
        field=field,
        heating=baths.T * modes.thermal[: len(baths)] @ baths,
        dephasing=np.array(modes.dephasing),
        nonlinear=np.abs(field.kerr).sum(axis=1) + modes.dephasing,
        healing=3 * modes.slowest_decay() / 2,
        drifts=np.empty((count, 2 * count), complex),
        covariance=np.empty((2 * count, 2 * count), complex),
        product=np.empty((count, 2 * count), complex),
        n_summed=0,
    )
    return mean_field.sampled(_follow, modes, system, start, holds)


class _System(NamedTuple):
    """The equation, and room for [A B], [[n*, m], [m*, n + ½]] and their product.

    Attributes:
        heating: What a warm bath adds to dn/dt.
        nonlinear: For each mode, the rate of all that makes a state non-Gaussian.
        healing: The slowest rate at which a third cumulant decays.
    """

    field: mean_field.Field
    heating: Array
    dephasing: Array
    nonlinear: Array
    healing: float
    drifts: Complex
    covariance: Complex
    product: Complex
    n_summed: int


@kernel
def _follow(
    system: _System, stepper: Stepper, inputs: Array, window: float, first_step: float, out: Array
) -> int:
    return mean_field.follow_holds(_slopes, system, stepper, inputs, (window, first_step), out)


@subroutine
def _slopes(system: _System, state: Array, out: Array) -> None:
    values, slopes = state.view(np.complex128), out.view(np.complex128)
    mean_field.amplitude_slopes(system.field, values, slopes)
    _linearize(system, values, slopes)
    np.dot(system.drifts, system.covariance, system.product)
    _covariance_slopes(system, values, slopes)


@uncounted
def _linearize(system: _System, values: Complex, slopes: Complex) -> None:
    """Fill in the two factors, and add what the fluctuations do to the amplitudes."""
    drift, pump, kerr, _, _ = system.field
    count, drifts, covariance = len(drift), system.drifts, system.covariance
    for j in range(count):
        shift, own, pull = 0.0, values[j], 0j
        for k in range(count):
            alpha, heat = values[k], values[count + k * count + k].real
            number, pair = values[count + j * count + k], values[(count + j + 1) * count + k]
            shift += kerr[j, k] * (alpha.real**2 + alpha.imag**2 + heat)
            pull += kerr[j, k] * (
                heat * own + number.conjugate() * alpha + pair * alpha.conjugate()
            )
            hop = own * alpha.conjugate() + number.conjugate()
            drifts[j, k] = drift[j, k] - 1j * kerr[j, k] * hop
            drifts[j, count + k] = pump[j, k] - 1j * kerr[j, k] * (own * alpha + pair)
            covariance[j, k], covariance[j, count + k] = number.conjugate(), pair
            covariance[count + j, k], covariance[count + j, count + k] = pair.conjugate(), number
        drifts[j, j] -= 1j * shift
        covariance[count + j, count + j] += 0.5
        slopes[j] -= 1j * pull


@uncounted
def _covariance_slopes(system: _System, values: Complex, slopes: Complex) -> None:
    count, product, skewing = len(system.dephasing), system.product, 0.0
    for j in range(count):
        numbers, pairs = count + j * count, (count + j + 1) * count
        for k in range(count):
            slopes[numbers + k] = product[j, k].conjugate() + product[k, j] + system.heating[j, k]
            slopes[pairs + k] = product[j, count + k] + product[k, count + j]
        alpha, number, pair = values[j], values[numbers + j].real, values[pairs + j]
        photons = alpha.real**2 + alpha.imag**2 + number
        slopes[numbers + j] += system.dephasing[j] * photons
        slopes[pairs + j] -= system.dephasing[j] * (alpha * alpha + pair)
        # A coherent state stays Gaussian to first order. The cubic terms act on the excess noise.
        excess = math.sqrt(number**2 + pair.real**2 + pair.imag**2)
        source = system.nonlinear[j] * math.sqrt(abs(photons) + excess) * excess * (1 + excess)
        skewing += source**2
    last = count + 2 * count**2
    slopes[last] = math.sqrt(skewing / count) - system.healing * values[last].real
