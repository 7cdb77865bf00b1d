"""Coherently coupled oscillators, whose Fock states are the neurons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qreverb.core import InputError, checks
from qreverb.core.description import added
from qreverb.quantum import fock, laws, mode_parameters
from qreverb.quantum.copies import MonitoredModes
from qreverb.quantum.instruments import FreshCopies, Instrument
from qreverb.quantum.laws import Law
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.monitors import ContinuousMonitor, Heterodyne, Homodyne, PhotonCounting, Ports
from qreverb.quantum.protocols import Rewind
from qreverb.quantum.solvers.coherent import Coherent
from qreverb.quantum.solvers.cumulants import Cumulants
from qreverb.quantum.solvers.mean_field import MeanField
from qreverb.quantum.solvers.truncation import Truncated
from qreverb.quantum.system import DrivenSystem

_APPROXIMATIONS = "mean_field", "cumulants"
# For each measure: what its shots are drawn from, and how, unless the light is coherent.
_DRAWN: dict[str, tuple[str, Law]] = {
    "probabilities": ("probabilities", laws.Frequencies()),
    "photons": ("distribution", laws.PhotonNumbers()),
    "quadratures": ("moments", laws.Quadratures()),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class CoupledOscillators(DrivenSystem):
    """Driven, damped oscillators (Dudas, Grollier and Marković, arXiv:2204.14273)::

        H = Σ ω_j n_j + Σ (K_j / 2) a_j† a_j† a_j a_j + i Σ u_j √(2κ_j) (ε_j* a_j − ε_j a_j†)
            + Σ_(j<k) [χ_jk n_j n_k + (g_jk a_j† a_k + s_jk a_j† a_k† + h.c.)]

    They start in vacuum. Inputs u have shape (T,), the same for all modes, or (T, n_modes). Rates
    are angular, in any one unit of time. Each is one number for all modes, or one for each.

    Args:
        frequencies: ω, one a mode, in the frame of the drive: detunings if it is resonant.
        coupling: g, the same for every pair, or a Hermitian matrix with a zero diagonal.
        decay: κ, the rate at which photons leave.
        drive: ε, real or complex.
        hold: How long each input lasts.
        kerr: K.
        cross_kerr: χ, the same for every pair, or a symmetric matrix with a zero diagonal.
        squeezing: s, real or complex: the same for every pair, or a symmetric matrix. Its diagonal
            squeezes single modes, by (s_jj a_j† a_j† + h.c.) / 2.
        dephasing: γ, for the jump operators √γ n.
        thermal: The mean photon number of the bath.
        shared_loss: Use the one jump operator Σ √κ_j a_j, in place of each √κ_j a_j.
        measure: "probabilities" gives P(n_1, n_2, ...) for all n_j < ``levels``, last mode
            fastest. "photons" gives each ⟨n_j⟩. "quadratures" gives ⟨x_1⟩, ⟨p_1⟩, ⟨x_2⟩, ...,
            with x + i p = 2a.
        levels: How many photon numbers are told apart, in all modes or in each.
        efficiency: The chance that a photon is detected.
        samples: How many times a hold the modes are read, evenly and last at its end.
        approximation: None solves the Lindblad equation. "mean_field" is the classical limit, a
            coherent state. "cumulants" keeps a Gaussian state, and warns when that is too little.
        cutoff: "auto" is within 1e-6 of the untruncated model. A number, or one for each mode,
            keeps exactly that many levels, and warns if this matters.
        monitor: ``Homodyne``, ``Heterodyne`` or ``PhotonCounting`` watch each mode's loss. Their
            records are then the features, in place of ``measure``. Or ``Rewind``.
        shots: The repetitions behind each sample, or the records averaged. None gives exact values.
        seed: Fixes the shot noise.

    >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1, measure="photons")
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
    cross_kerr: Any = added(0.0)
    squeezing: Any = added(0.0)
    dephasing: PerMode = 0.0
    thermal: PerMode = 0.0
    shared_loss: bool = False
    measure: str = "probabilities"
    levels: PerMode = 3
    efficiency: PerMode = 1.0
    samples: int = 1
    approximation: str | None = added(None)
    cutoff: PerMode = "auto"
    monitor: Any = added(None)
    shots: int | None = None
    seed: int | None = None

    _monitors = Homodyne, Heterodyne, PhotonCounting, Rewind
    _fewer_values = (
        "There are levels ** n_modes probabilities a sample. Lower levels, use measure='photons' "
        "or 'quadratures', or run the inputs in chunks"
    )

    def __post_init__(self) -> None:
        self._store_timing()
        self._store(**mode_parameters.validated(self))
        n_modes = len(self.frequencies)
        self._store(
            measure=checks.choice("measure", self.measure, fock.MEASURES),
            levels=mode_parameters.counts_per_mode("levels", self.levels, n_modes, 1),
        )
        if isinstance(self.cutoff, str):
            checks.choice("cutoff, if it is not a number,", self.cutoff, ["auto"])
        elif isinstance(self.cutoff, list | tuple) and "auto" in map(str, self.cutoff):
            raise InputError(
                f"cutoff must be 'auto' for all modes or a number for each, got {self.cutoff}. "
                "'auto' keeps a strongly anharmonic mode small by itself"
            )
        else:
            self._store(cutoff=mode_parameters.counts_per_mode("cutoff", self.cutoff, n_modes, 2))
        has_levels = not self._ports and self.measure == "probabilities"
        if has_levels and self.cutoff != "auto" and np.less(self.cutoff, self.levels).any():
            raise InputError(
                f"cutoff, to hold the levels, must be at least {self.levels}, got {self.cutoff}"
            )
        if self.approximation is not None:
            self._check_approximation()

    @cached_property
    def evolution(self) -> Coherent | Cumulants | Truncated:
        modes = mode_parameters.modes_of(self)
        detector = fock.Detector(self.measure, *map(self._each, (self.levels, self.efficiency)))
        if self.cutoff == "auto" and modes.is_linear:
            return Coherent(modes, self._ports or detector)
        if self.approximation == "mean_field":
            return MeanField(modes, self._ports or detector)
        if self.shots is not None:
            detector = detector._replace(measure=self._drawn[0])
        if self.approximation == "cumulants":
            return Cumulants(modes, detector)
        cutoff = None if self.cutoff == "auto" else self._each(self.cutoff)
        return Truncated(modes, self._ports or detector, cutoff)

    def _check_approximation(self) -> None:
        checks.choice("approximation, unless it is None,", self.approximation, _APPROXIMATIONS)
        if self.cutoff != "auto":
            raise InputError(f"an approximation has no cutoff, so leave it out, got {self.cutoff}")
        if self.approximation == "cumulants" and self._ports:
            raise InputError(
                "approximation='cumulants' cannot give a monitor's records. Use 'mean_field'"
            )

    @property
    def _drawn(self) -> tuple[str, Law]:
        if (self.approximation, self.measure) == ("cumulants", "photons"):
            return "fluctuations", laws.Fluctuations()
        return _DRAWN[self.measure]

    def _instrument(self, shots: int) -> Instrument:
        ports = self._ports
        if ports and isinstance(self.evolution, Truncated):
            return MonitoredModes(shots, self.evolution, ports)
        if not isinstance(self.evolution, Coherent):
            return FreshCopies(shots, self._drawn[1])
        # Coherent light stays so whatever is measured, and its noise has no memory.
        if ports:
            law = laws.Poisson() if ports.counts else laws.White(1 / ports.window)
            return FreshCopies(shots, law)
        coherent = {"photons": laws.Poisson(), "quadratures": laws.White(1.0)}
        return FreshCopies(shots, coherent.get(self.measure, laws.Frequencies()))

    @cached_property
    def _ports(self) -> Ports | None:
        if not isinstance(self.monitor, ContinuousMonitor):
            return None
        if self.shared_loss and np.ptp(self.efficiency):
            raise InputError(f"a shared loss has one efficiency, got {self.efficiency}")
        escaping = mode_parameters.modes_of(self).escaping()
        reaching = escaping * self._each(self.efficiency)[: len(escaping)]
        return self.monitor.ports(reaching, self.hold / self.samples)

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return 1, len(self.frequencies)

    @property
    def _n_settings(self) -> int:
        return 2 if self.measure == "quadratures" and not self._ports else 1

    def _box(self, cutoff: Any) -> tuple[int, ...]:
        return self._each(
            mode_parameters.counts_per_mode("cutoff", cutoff, len(self.frequencies), 1)
        )

    def _each(self, value: PerMode) -> tuple[Any, ...]:
        return mode_parameters.each(value, len(self.frequencies))
