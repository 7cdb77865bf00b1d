"""Coherently coupled oscillators, whose Fock states are the neurons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qreverb.core import InputError, checks
from qreverb.quantum import fock, mode_parameters
from qreverb.quantum.evolution import Evolution
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.solvers.coherent import Coherent
from qreverb.quantum.solvers.truncation import Truncated
from qreverb.quantum.system import DrivenSystem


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

    @cached_property
    def evolution(self) -> Evolution:
        modes = mode_parameters.modes_of(self)
        efficiency = mode_parameters.each(self.efficiency, modes.n_modes)
        detector = fock.Detector(self.measure, self.levels, efficiency)
        if isinstance(self.cutoff, int):
            return Truncated(modes, detector, self.cutoff)
        return Coherent(modes, detector) if modes.is_linear else Truncated(modes, detector)

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return 1, len(self.frequencies)
