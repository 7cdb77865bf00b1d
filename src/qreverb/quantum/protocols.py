"""Ways to read a system at every step, other than to restart it from the first input."""

import math
from dataclasses import dataclass

import numpy as np

from qreverb.core import Array, Description, checks


@dataclass(frozen=True, eq=False)
class Weak(Description):
    """Measures every qubit weakly at each sample, and goes on: the online protocol.

    The outcome V of a qubit has the Kraus operator (2π)^(−1/4) exp(−(V − g Z)² / 4), as in Mujal
    et al., npj Quantum Inf. 9, 16 (2023). Features are the means of V / g and of its products.
    Observables along x, y and z come from separate runs, each with the back-action of its own.

    Args:
        strength: g. Each reading shrinks a qubit's coherences by exp(−g² / 2), and adds 1 / g² to
            the variance of one shot. From about 10 it is a projective measurement.

    A spin that is written along x, and read there, gives 1 in one shot. Its noise is 1 / g:

    >>> spin = qr.IsingSpins(n_spins=1, field=0, samples=1, observables="x", shots=1, seed=0)
    >>> record = spin.replace(monitor=qr.Weak(2)).transform(np.full(500, 0.5))
    >>> print(record.mean().round(1), record.std().round(1))
    1.0 0.5
    """

    strength: float

    def __post_init__(self) -> None:
        self._store(strength=checks.number("strength", self.strength, 0, 1e6))


@dataclass(frozen=True, eq=False)
class Rewind(Description):
    """Reads each step from fresh copies that were fed only the ``washout`` inputs before it.

    Nothing is disturbed and nothing older is remembered. It takes ``washout`` + 1 times as long to
    simulate as a plain run.

    Args:
        washout: How many earlier inputs reach each step.

    >>> spins = qr.IsingSpins(monitor=qr.Rewind(washout=1))
    >>> np.allclose(spins.transform([0.9, 0.2, 0.4])[-1], spins.transform([0.2, 0.4])[-1])
    True
    """

    washout: int

    def __post_init__(self) -> None:
        self._store(washout=checks.integer("washout", self.washout, 0, 10**6))


def coherence_kept(strength: float, size: int) -> Array:
    """Return what a weak reading of all qubits leaves of each element of their density matrix."""
    states = np.arange(size)
    return math.exp(-(strength**2) / 2) ** np.bitwise_count(states[:, None] ^ states).astype(float)


def holds_replayed(steps: int, samples: int, washout: float) -> float:
    """Count the holds that it takes to read each sample once, from fresh copies.

    Each is first fed up to ``washout`` earlier inputs, and then its own up to the sample.
    """
    ramp = min(steps, washout)
    earlier = ramp * (ramp - 1) / 2 + (steps - ramp) * ramp
    return samples * earlier + steps * (samples + 1) / 2
