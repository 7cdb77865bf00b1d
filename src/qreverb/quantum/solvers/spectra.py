"""How fast a Lindblad equation can oscillate and decay. Its series is fitted to these rates."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from qreverb.core import Array
from qreverb.quantum.solvers.bands import Entries, Operator, entries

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
    rate, others = 0.0, []
    for jump in jumps:
        part = entries(jump)
        is_balanced = not np.sign(part.rows - part.columns).sum()  # This is the quicker test.
        if is_balanced and not (jump - jump.conj().T).count_nonzero():
            rate += width(jump) ** 2 / 2
        else:
            others.append(part)
    leaving = _top_rate(others)
    gain = _top_rate([part.where(part.rows >= part.columns) for part in others])
    loss = gain and _top_rate([part.where(part.rows <= part.columns) for part in others])
    return rate + leaving + min(leaving, 2 * math.sqrt(loss) * math.sqrt(gain))


def _top_rate(jumps: Sequence[Entries]) -> float:
    """Return the largest eigenvalue of Σ C† C."""
    if not (jumps := [jump for jump in jumps if len(jump.values)]):
        return 0.0
    height = 1 + max(jump.rows.max() for jump in jumps)
    stacked = [(r + index * height, c, v) for index, (r, c, v) in enumerate(jumps)]
    rows, columns, values = map(np.concatenate, zip(*stacked, strict=True))
    if np.bincount(rows).max() == 1:  # Then it is diagonal, as for modes with their own baths.
        return float(np.bincount(columns, np.abs(values) ** 2).max())
    stack = sparse.csr_array((values, (rows, columns)))
    return extremes(stack.conj().T @ stack)[1]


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
        powers = [power for power in range(-1, 6) if 2**power / 2 < ratio]
        nodes = [0.0, *(self.at_rest * 2.0**power for power in [-2, *powers])]
        excess = np.zeros(len(inputs))
        for index, part in enumerate(parts.T):
            for sign in (1, -1):
                if (chosen := sign * part > 0).any():
                    widths = [self._along(index, sign * node) for node in nodes]
                    reach = strength[chosen]
                    chord = np.interp(reach, nodes, widths) + np.maximum(reach - nodes[-1], 0)
                    excess[chosen] += (chord - self.at_rest) * np.abs(part[chosen]) / reach
        return self.at_rest + excess

    def _along(self, index: int, strength: float) -> float:
        if strength and (index, strength) not in self.known:
            drive = strength / self.strengths[index] * self.drives[index]
            self.known[index, strength] = width(self.hamiltonian + drive)
        return self.known.get((index, strength), self.at_rest)
