"""Coupled qubits: the two-level counterpart of the coupled oscillators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qreverb.core.description import added
from qreverb.quantum import fock, mode_parameters
from qreverb.quantum.evolution import Terms
from qreverb.quantum.finite import FiniteSystem, Parts
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.solvers import lindblad


@dataclass(frozen=True, kw_only=True, eq=False)
class CoupledQubits(FiniteSystem):
    """Driven, damped qubits that exchange excitations::

        H = Σ ω_j σ_j† σ_j + Σ_(j<k) (g_jk σ_j† σ_k + h.c.) + i Σ u_j √(2κ_j) (ε_j* σ_j − ε_j σ_j†)

    This is ``CoupledOscillators`` in the limit of infinite Kerr terms. The qubits start in their
    ground states. Inputs u have shape (T,), or (T, n_qubits) for one to each. The features are the
    probabilities of the bits 0...00, 0...01, ..., 1...11, or a monitor's records. Those of ``Weak``
    are each qubit's ⟨Z⟩. For other terms or measurements, use ``OpenSystem``.

    Args:
        frequencies: Each ω_j, in the frame of the drive. Their number is that of the qubits.
        coupling: g, as for ``CoupledOscillators``.
        decay: κ, one number or one for each qubit.
        drive: ε, likewise.
        hold: How long each input lasts.
        dephasing: Its rate, as for ``CoupledOscillators``.
        thermal: The photons in each qubit's bath.
        shared_loss: Whether all decay into one bath.
        samples: How many times a hold the qubits are read, evenly and last at its end.
        monitor: ``Homodyne``, ``Heterodyne``, ``PhotonCounting``, ``Weak`` or ``Rewind``.
        shots: The repetitions behind each sample. None gives exact values.
        seed: Fixes the shot noise.

    >>> pair = qr.CoupledQubits(frequencies=(0, 0.2), coupling=0.3, decay=0.1, drive=0.5, hold=5)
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
    monitor: Any = added(None)
    shots: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self._store_timing()
        self._store(**mode_parameters.validated(self))
        count = len(self.frequencies)
        lindblad.check_dimension(2**count, f"There are {count} qubits")
        self._check_measurement()

    @cached_property
    def _parts(self) -> Parts:
        return Parts((2,) * len(self.frequencies), mode_parameters.modes_of(self).escaping())

    @cached_property
    def _terms(self) -> Terms:
        return mode_parameters.modes_of(self).terms(fock.space(fock.box(self._parts.dims)))

    @property
    def _n_channels(self) -> tuple[int, ...]:
        return 1, len(self.frequencies)
