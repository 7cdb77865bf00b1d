"""Coherently coupled oscillators, whose Fock states are the neurons."""

import functools
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from qreverb.core import Array, DivergenceError, InputError, checks
from qreverb.core.sharing import shared
from qreverb.errors import AccuracyWarning
from qreverb.quantum import fock, mode_parameters
from qreverb.quantum.fock import Cutoffs
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import coherent, lindblad, relaxation, truncation
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.truncation import Detector
from qreverb.quantum.system import DrivenState, DrivenSystem

ACCURACY = 1e-6

_evolve_truncated = shared(truncation.evolve)


@dataclass(frozen=True, kw_only=True, eq=False)
class CoupledOscillators(DrivenSystem):
    """Driven, damped oscillators (Dudas, Grollier and Marković, arXiv:2204.14273)::

        H = Σ ω_j n_j + Σ_(j<k) g_jk (a_j a_k† + h.c.) + Σ (K_j / 2) a_j† a_j† a_j a_j
            + i Σ u_j ε_j √(2κ_j) (a_j − a_j†)

    They start in vacuum. Inputs u have shape (T,), the same for all modes, or (T, n_modes). Rates
    are angular, in any one unit of time. Each is one number for all modes, or one for each.

    Args:
        frequencies: ω, one a mode, in the frame of the drive: detunings if it is resonant.
        coupling: g, the same for every pair, or a symmetric matrix with a zero diagonal.
        decay: κ, the rate at which photons leave.
        drive: ε.
        hold: How long each input lasts.
        kerr: K.
        dephasing: γ, for the jump operators √γ n.
        thermal: The mean photon number of the bath.
        shared_loss: Use the one jump operator Σ √κ_j a_j, in place of each √κ_j a_j.
        measure: "probabilities" gives P(n_1, n_2, ...) for all n_j < ``levels``, last mode
            fastest. "photons" gives each ⟨n_j⟩. "quadratures" gives ⟨x_1⟩, ⟨p_1⟩, ⟨x_2⟩, ...,
            with x + i p = 2a.
        levels: How many photon numbers are told apart in each mode.
        efficiency: The chance that a photon is detected.
        samples: How many times a hold the modes are read, evenly and last at its end.
        cutoff: "auto" is within 1e-6 of the untruncated model. A number keeps exactly that many
            levels a mode, and warns if this matters.
        shots: The repetitions behind each sample's probabilities. None gives exact values.
        seed: Fixes the shot noise.

    >>> mode = CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1, measure="photons")
    >>> mode.transform([1, 1]).round(6)
    array([[0.309636],
           [0.799153]])
    """

    frequencies: PerMode
    coupling: Any = 0.0
    decay: PerMode
    drive: PerMode
    hold: float
    kerr: PerMode = 0.0
    dephasing: PerMode = 0.0
    thermal: PerMode = 0.0
    shared_loss: bool = False
    measure: str = "probabilities"
    levels: int = 3
    efficiency: PerMode = 1.0
    samples: int = 1
    cutoff: int | str = "auto"
    shots: int | None = None
    seed: int | None = None

    _fewer_values = (
        "There are levels ** n_modes probabilities a sample. Lower levels, use measure='photons' "
        "or 'quadratures', or run the inputs in chunks"
    )

    def __post_init__(self) -> None:
        self._store_timing()
        self._store(
            **mode_parameters.validated(self),
            measure=checks.choice("measure", self.measure, fock.MEASURES),
            levels=checks.integer("levels", self.levels, 1),
        )
        if self.shots is not None and self.measure != "probabilities":
            raise InputError(f"shots needs measure='probabilities', got {self.measure!r}")
        if isinstance(self.cutoff, str):
            checks.choice("cutoff, if it is not a number,", self.cutoff, ["auto"])
        else:
            lowest = max(2, self.levels if self.measure == "probabilities" else 0)
            self._store(cutoff=checks.integer("cutoff, to hold the levels,", self.cutoff, lowest))

    def density_matrix(self, state: DrivenState, cutoff: int | None = None) -> Complex:
        """Return the density matrix on ``cutoff`` levels a mode, last mode fastest.

        By default there are as many levels as the state needs.
        """
        quantum, cutoffs = self._unpack(self._resume(state, DrivenState))
        if cutoff is None and self._is_coherent:
            cutoff = int(coherent.levels_needed(np.abs(quantum).max() ** 2, 1e-12))
        levels = max(cutoffs[:-1]) if cutoff is None else checks.integer("cutoff", cutoff, 1)
        size = min(levels**self._n_modes, 1e100)
        checks.memory("The density matrix", 2 * size**2, "Pass a lower cutoff")
        if self._is_coherent:
            ket = coherent.ket(quantum, levels)
            return np.outer(ket, ket.conj())
        product = fock.FockSpace(fock.box(self._n_modes, levels))
        return product.embed(quantum, truncation.space(cutoffs))

    @functools.cached_property
    def _modes(self) -> Modes:
        return mode_parameters.modes_of(self)

    @property
    def _n_modes(self) -> int:
        return len(self.frequencies)

    @property
    def _is_coherent(self) -> bool:
        return self.cutoff == "auto" and self._modes.is_linear

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return 1, self._n_modes

    @property
    def _n_values(self) -> int:
        if self.measure == "probabilities":
            return self.levels**self._n_modes
        return self._n_modes * (1 if self.measure == "photons" else 2)

    def _evolve(self, inputs: Array, state: DrivenState) -> tuple[Array, Complex, Cutoffs]:
        efficiency = mode_parameters.each(self.efficiency, self._n_modes)
        system = self._modes, Detector(self.measure, self.levels, efficiency)
        if isinstance(self.cutoff, int):
            self._check_fits(self.cutoff, inputs)
        quantum, cutoffs = self._unpack(state)
        if not len(inputs):
            return np.empty((0, self._n_values)), state.quantum, tuple(state.cutoffs)
        if self._is_coherent:
            return *_evolve_coherent(*system, quantum, inputs, self.hold, self.samples), cutoffs
        values, quantum, cutoffs, edge = _evolve_truncated(
            *system, quantum, cutoffs, inputs, self.hold, self.samples, self.cutoff == "auto"
        )
        if self.cutoff != "auto":
            self._warn_if_truncated(edge)
        return values if self.measure == "quadratures" else np.maximum(values, 0), quantum, cutoffs

    def _unpack(self, state: DrivenState) -> tuple[Complex, Cutoffs]:
        """Return the state's amplitudes, or its density matrix and the space that it is on."""
        quantum, cutoffs = state.quantum, tuple(state.cutoffs.tolist())
        if self._is_coherent:
            self._check_state(quantum.shape in ((0,), (self._n_modes,)))
            return quantum if quantum.size else np.zeros(self._n_modes, complex), ()
        first = (truncation.FIRST_CUTOFF,) * (self._n_modes + 1)
        fixed = fock.box(self._n_modes, self.cutoff) if isinstance(self.cutoff, int) else None
        if not quantum.size:
            return np.ones((1, 1), complex), fixed or first
        self._check_state(len(cutoffs) == len(first) and fixed in (None, cutoffs))
        self._check_state(quantum.shape == (truncation.space(cutoffs).size,) * 2)
        return quantum, cutoffs

    def _check_fits(self, cutoff: int, inputs: Array) -> None:
        size = min(cutoff**self._n_modes, 1e100)
        if not lindblad.fits(size):
            photons = truncation.expected_photons(self._modes, inputs, self.hold)
            lindblad.check_dimension(size, truncation.size_hint(photons))

    def _warn_if_truncated(self, edge: float) -> None:
        scale = 1 if self.measure == "probabilities" else int(self.cutoff)
        if (error := scale * truncation.estimate_error(edge)) > ACCURACY:
            # One digit, so that Python shows the warning of a stream once and not at each step.
            warnings.warn(
                f"cutoff={self.cutoff} gives an estimated error of {error:.0e} in the features, "
                f"because the top level holds up to {edge:.0e} of the population. "
                "Raise it, or use cutoff='auto'",
                AccuracyWarning,
                stacklevel=4,
            )

    def _count_populated(self, inputs: Array, threshold: float) -> int:
        ideal = self.replace(measure="photons", efficiency=1.0, shots=None)
        photons, state = ideal.run(inputs)
        if self._is_coherent:
            return coherent.count_populated(photons.reshape(-1, self._n_modes), threshold)
        detector = Detector("populations", 0, ())
        start, cutoffs = ideal._unpack(self.start())[0], ideal._unpack(state)[1]
        checks.memory("The populations", len(inputs) * self.samples * fock.dimension(cutoffs))
        populations = truncation.evolve(
            self._modes, detector, start, cutoffs, inputs, self.hold, self.samples, False
        ).values
        return int((populations > threshold).any(axis=(0, 1)).sum())

    def _memory_time(self, bias: Array) -> float:
        modes = self._modes
        time = relaxation.slowest_time(np.linalg.eigvals(modes.drift()).astype(complex))
        if self.cutoff == "auto" and not any(modes.kerr):
            # The moments obey closed equations that neither the drive nor the bath's heat alters.
            if not any(modes.dephasing):
                return time
            modes, bias = modes._replace(thermal=(0.0,) * self._n_modes), 0 * bias
            space = truncation.space((2,) * (self._n_modes + 1))
        else:
            settling = self.hold if math.isinf(time) else 5 * time
            settled = self.replace(hold=settling, samples=1, shots=None, measure="photons")
            space = truncation.space(settled._unpack(settled.run(bias[None])[1])[1])
        drive = sum(u * one for u, one in zip(bias, modes.drives(space, len(bias)), strict=True))
        return relaxation.memory_time(modes.hamiltonian(space) + drive, modes.jumps(space))


@shared
def _evolve_coherent(
    modes: Modes, detector: Detector, start: Complex, inputs: Array, hold: float, samples: int
) -> tuple[Array, Complex]:
    checks.memory("The amplitudes", 4 * len(inputs) * samples * len(start))
    amplitudes = coherent.evolve(modes, start, inputs, hold, samples)
    if not np.abs(parts := amplitudes.view(float)).max() < 1e150:
        step = (np.abs(parts) < 1e150).all(axis=1).argmin() // samples
        raise DivergenceError(f"The amplitudes overflowed at step {step}. {lindblad.UNITS_HINT}")
    efficiency = np.array(detector.efficiency)
    values = coherent.read(amplitudes, detector.measure, detector.levels, efficiency)
    return values, amplitudes[-1].copy()
