"""Coupled qubits: the two-level counterpart of the coupled oscillators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qreverb.quantum import fock, mode_parameters
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.solvers import lindblad
from qreverb.quantum.solvers.fixed_space import FixedSpace
from qreverb.quantum.system import DrivenSystem


@dataclass(frozen=True, kw_only=True, eq=False)
class CoupledQubits(DrivenSystem):
    """Driven, damped qubits that exchange excitations::

        H = Σ ω_j σ_j† σ_j + Σ_(j<k) g_jk (σ_j σ_k† + h.c.) + i Σ u_j ε_j √(2κ_j) (σ_j − σ_j†)

    This is ``CoupledOscillators`` in the limit of infinite Kerr terms, and the arguments mean the
    same. The qubits start in their ground states. The features are the probabilities of
    the bits 0...00, 0...01, ..., 1...11. For other terms or measurements, use ``OpenSystem``.

    >>> pair = CoupledQubits(frequencies=(0, 0.2), coupling=0.3, decay=0.1, drive=0.5, hold=5)
    >>> pair.transform([1.0, 0.2]).sum(axis=1).round(9)
    array([1., 1.])
    """

    frequencies: PerMode
    coupling: Any = 0.0
    decay: PerMode
    drive: PerMode
    hold: float
    dephasing: PerMode = 0.0
    thermal: PerMode = 0.0
    shared_loss: bool = False
    samples: int = 1
    shots: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._store_timing()
        self._store(**mode_parameters.validated(self))
        count = len(self.frequencies)
        lindblad.check_dimension(2**count, f"There are {count} qubits")

    @cached_property
    def evolution(self) -> FixedSpace:
        two_levels = fock.FockSpace(fock.box(len(self.frequencies), 2))
        return FixedSpace(mode_parameters.modes_of(self).terms(two_levels))

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return 1, len(self.frequencies)
