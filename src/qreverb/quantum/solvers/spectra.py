"""How fast a Lindblad equation can oscillate and decay. Its series is fitted to these rates."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from qreverb.core import Array
from qreverb.quantum.solvers.bands import Operator

_LANCZOS_STEPS = 40


def extremes(operator: Operator) -> tuple[float, float]:
    """Estimate the lowest and highest eigenvalue of a Hermitian operator, by Lanczos's method."""
    size = operator.shape[0]
    if size <= 2 * _LANCZOS_STEPS:
        values = np.linalg.eigvalsh(operator.toarray())
        return float(values[0]), float(values[-1])
    vector = np.cos(np.arange(size) ** 2.0)  # fixed, and as good as random
    vector, previous = vector / np.linalg.norm(vector), np.zeros(size)
    diagonal, beside = [], [0.0]
    for _ in range(_LANCZOS_STEPS):
        image = operator @ vector
        diagonal.append(np.vdot(vector, image).real)
        image = image - diagonal[-1] * vector - beside[-1] * previous
        beside.append(linalg.norm(image, check_finite=False))
        if beside[-1] <= 1e-10 * (abs(diagonal[-1]) + beside[-2]):
            break
        vector, previous = image / beside[-1], vector
    values = linalg.eigvalsh_tridiagonal(diagonal, beside[1:-1])
    return float(values[0]), float(values[-1])


def width(operator: Operator) -> float:
    """Estimate the distance between the extreme eigenvalues of a Hermitian operator."""
    lowest, highest = extremes(operator)
    return highest - lowest


def fastest_decay(jumps: Sequence[Operator]) -> float:
    """Estimate the largest decay rate that the jump operators cause.

    Jumps that all lead one way give that of Σ C† C. Loss and gain at the rates L and G together
    give (√L + √G)², and nothing gives more than twice Σ C† C.
    """
    hermitian = [(jump - jump.conj().T).count_nonzero() == 0 for jump in jumps]
    rate = sum(width(jump) ** 2 / 2 for jump, same in zip(jumps, hermitian, strict=True) if same)
    others = [jump for jump, same in zip(jumps, hermitian, strict=True) if not same]
    leaving, gain = _top_rate(others), _top_rate([sparse.tril(jump) for jump in others])
    loss = gain and _top_rate([sparse.triu(jump) for jump in others])
    return rate + leaving + min(leaving, 2 * math.sqrt(loss) * math.sqrt(gain))


def _top_rate(jumps: Sequence[Operator]) -> float:
    rates = [jump.conj().T @ jump for jump in jumps if jump.count_nonzero()]
    return extremes(sum(rates))[1] if rates else 0.0


class EnergySpread:
    """The width of the spectrum of H + Σ u_j H_j, from above, as a function of the inputs.

    The width is convex in u. So it is found only along each axis, at strengths that double, and
    chords between those points bound the rest. No input's bound depends on the other inputs.
    """

    def __init__(self, hamiltonian: Operator, drives: Sequence[Operator]) -> None:
        self.hamiltonian, self.drives = hamiltonian, drives
        self.at_rest = width(hamiltonian)
        self.strengths = np.array([width(drive) for drive in drives])
        self.known: dict[tuple[int, float], float] = {}

    def __call__(self, inputs: Array) -> Array:
        """Return a bound for each row of ``inputs``."""
        parts = inputs * self.strengths
        strength = np.abs(parts).sum(axis=1)
        if not (ratio := strength.max(initial=0) / (self.at_rest or np.inf)) > 0:
            return self.at_rest + strength
        nodes = [
            0.0,
            *(self.at_rest * 2.0**power for power in range(-2, 6) if 2**power / 2 < ratio),
        ]
        nodes = nodes if len(nodes) > 1 else [0.0, self.at_rest / 4]
        excess = np.zeros(len(inputs))
        for channel, part in enumerate(parts.T):
            for sign in (1, -1):
                if (chosen := sign * part > 0).any():
                    widths = [self._along(channel, sign * node) for node in nodes]
                    reach = strength[chosen]
                    chord = np.interp(reach, nodes, widths) + np.maximum(reach - nodes[-1], 0)
                    excess[chosen] += (chord - self.at_rest) * np.abs(part[chosen]) / reach
        return self.at_rest + excess

    def _along(self, channel: int, strength: float) -> float:
        if strength and (channel, strength) not in self.known:
            drive = strength / self.strengths[channel] * self.drives[channel]
            self.known[channel, strength] = width(self.hamiltonian + drive)
        return self.known.get((channel, strength), self.at_rest)
