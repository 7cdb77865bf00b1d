"""Detectors that watch what leaks out of a system, all the time."""

import abc
import cmath
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array, Description, InputError, checks
from qreverb.quantum import fock
from qreverb.quantum.mode_parameters import PerMode, each, per_site
from qreverb.quantum.solvers.bands import Operator


class Ports(NamedTuple):
    """A monitor's outputs. Each sees a jump operator times a factor, P, for each window.

    Attributes:
        channels: For each port, the place of its jump operator.
        factors: The squares of those that share an operator sum to 1.
        efficiency: η, for each port.
        counts: Whether records are clicks, at the rate η ⟨P† P⟩, or the current √η ⟨P + P†⟩.
        window: The time of one sample.
    """

    channels: tuple[int, ...]
    factors: tuple[complex, ...]
    efficiency: tuple[float, ...]
    counts: bool
    window: float

    @property
    def measure(self) -> str:
        return "records"

    @property
    def n_means(self) -> int:
        return len(self.channels)

    @property
    def gains(self) -> Array:
        """What the window's mean of ⟨P† P⟩, or of Re ⟨P⟩, is multiplied by in the record."""
        efficiency = np.array(self.efficiency)
        return efficiency * self.window if self.counts else 2 * np.sqrt(efficiency)

    def operators(self, jumps: Any) -> list[Any]:
        """Return the P."""
        return [f * jumps[channel] for channel, f in zip(self.channels, self.factors, strict=True)]

    def readout(self, jumps: Sequence[Operator]) -> Operator:
        """Return the readout whose mean over a window is the mean record."""
        seen = [port.conj().T @ port if self.counts else port for port in self.operators(jumps)]
        return sparse.diags_array(self.gains) @ fock.operator_readout(seen)


@dataclass(frozen=True, eq=False)
class ContinuousMonitor(Description, abc.ABC):
    """Base of the detectors whose records are a system's features.

    Args:
        efficiency: η, the share of the light that is detected.
        channels: The modes or qubits whose loss is watched, or the places of an ``OpenSystem``'s
            jump operators. None is all of them.
    """

    efficiency: float = 1.0
    _: KW_ONLY
    channels: int | Sequence[int] | None = None

    counts: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._store(efficiency=checks.number("efficiency", self.efficiency, 0, 1))
        if self.channels is not None:
            self._store(channels=checks.places("channels", self.channels))

    def ports(self, reaching: Any, window: float) -> Ports:
        """Return the ports, given the share of each channel's output that reaches a detector."""
        watched: Any = range(len(reaching)) if self.channels is None else self.channels
        if not watched:
            raise InputError(f"{type(self).__name__} watches jump operators, but there are none")
        if max(watched) >= len(reaching):
            raise InputError(f"channels must be from 0 to {len(reaching) - 1}, got {watched}")
        factors = self._factors(len(watched))
        channels = tuple(np.repeat(watched, len(factors) // len(watched)).tolist())
        efficiency = tuple(self.efficiency * float(reaching[channel]) for channel in channels)
        return Ports(channels, factors, efficiency, self.counts, window)

    @abc.abstractmethod
    def _factors(self, n_channels: int) -> tuple[complex, ...]:
        """Return those of the ports, channel by channel."""


@dataclass(frozen=True, eq=False)
class Homodyne(ContinuousMonitor):
    """Records one quadrature of each loss C = √κ a, averaged over each sample's window::

        √η ⟨C exp(−iφ) + C† exp(iφ)⟩ + ξ(t)

    ξ is unit white noise, so one shot of the vacuum has the variance 1 / window. The features
    have shape (T, samples × n_channels).

    Args:
        efficiency: η, the share of the light that is detected.
        channels: The modes or qubits whose loss is watched, or the places of an ``OpenSystem``'s
            jump operators. None is all of them.
        phase: φ, one number or one for each watched channel. 0 gives x, and π / 2 gives p.

    >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=50, samples=2)
    >>> mode.replace(monitor=qr.Homodyne(efficiency=0.5)).transform([1.0]).round(2)
    array([[-1.84, -2.  ]])
    """

    _: KW_ONLY
    phase: PerMode = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(phase=per_site("phase", self.phase, checks.array("phase", self.phase).size))

    def _factors(self, n_channels: int) -> tuple[complex, ...]:
        phases = each(per_site("phase", self.phase, n_channels), n_channels)
        return tuple(cmath.exp(-1j * phase) for phase in phases)


class Heterodyne(ContinuousMonitor):
    """Records x and then p of each loss, as two ``Homodyne`` detectors with half the light each.

    The features have shape (T, samples × n_channels × 2).

    Args:
        efficiency: η, the share of the light that is detected.
        channels: The losses that are watched, as in ``Homodyne``. None is all of them.

    A detuning turns the steady field from x toward p:

    >>> mode = qr.CoupledOscillators(frequencies=0.5, decay=1, drive=0.5, hold=50)
    >>> mode.replace(monitor=qr.Heterodyne()).transform([1.0, 1.0])[-1].round(2)
    array([-1.,  1.])
    """

    def _factors(self, n_channels: int) -> tuple[complex, ...]:
        return (math.sqrt(0.5), -1j * math.sqrt(0.5)) * n_channels


class PhotonCounting(ContinuousMonitor):
    """Records each loss's clicks in each sample's window. They come at the rate η ⟨C† C⟩.

    The features have shape (T, samples × n_channels).

    Args:
        efficiency: η, the share of the photons that are detected.
        channels: The losses that are watched, as in ``Homodyne``. None is all of them.

    Two photons leave this mode in a unit of time, and half of them are seen. One shot counts whole
    clicks:

    >>> counter = qr.PhotonCounting(efficiency=0.5)
    >>> mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=50, monitor=counter)
    >>> mode.transform([1.0, 1.0])[-1].round(2)
    array([50.])
    >>> mode.replace(shots=1).transform([1.0, 1.0]) % 1
    array([[0.],
           [0.]])
    """

    counts = True

    def _factors(self, n_channels: int) -> tuple[complex, ...]:
        return (1.0,) * n_channels
