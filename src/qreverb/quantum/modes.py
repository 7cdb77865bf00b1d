"""Coupled bosonic modes: their parameters and their operators.

H = Σ ω_j n_j + Σ_(j<k) g_jk (a_j a_k† + h.c.) + Σ (K_j / 2) a_j† a_j† a_j a_j
    + i Σ u_j ε_j √(2κ_j) (a_j − a_j†)
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.quantum.evolution import Terms
from qreverb.quantum.fock import FockSpace
from qreverb.quantum.solvers.bands import Complex, Operator


class Modes(NamedTuple):
    """One number a mode for each parameter. It is hashable, so that set-up can be cached."""

    frequencies: tuple[float, ...]
    coupling: tuple[tuple[float, ...], ...]
    decay: tuple[float, ...]
    drive: tuple[float, ...]
    kerr: tuple[float, ...]
    dephasing: tuple[float, ...]
    thermal: tuple[float, ...]
    shared_loss: bool

    @property
    def n_modes(self) -> int:
        return len(self.frequencies)

    @property
    def is_linear(self) -> bool:
        """Whether coherent states stay coherent."""
        return not any(self.kerr + self.dephasing + self.thermal)

    def forces(self) -> Array:
        """Return f = ε √(2κ). A unit input moves each amplitude at the rate −f."""
        return np.array(self.drive) * np.sqrt(2 * np.array(self.decay))

    def baths(self) -> Array:
        """Return the coefficient of each a_j in each loss operator, a row an operator."""
        roots = np.sqrt(self.decay)
        return roots[None] if self.shared_loss else np.diag(roots)

    def drift(self) -> Complex:
        """Return the M of d⟨a⟩/dt = M ⟨a⟩ − f u, which is exact without Kerr terms."""
        damping = self.baths().T @ self.baths() + np.diag(self.dephasing)
        return -1j * (np.diag(self.frequencies) + self.coupling) - damping / 2

    def terms(self, space: FockSpace) -> Terms:
        """Return the Lindblad equation on a space, with a drive for each mode."""
        drives = [1j * f * (a - a.T) for f, a in zip(self.forces(), space.lowering, strict=True)]
        return Terms(self._hamiltonian(space), drives, self._jumps(space))

    def _hamiltonian(self, space: FockSpace) -> Operator:
        counts, lowering = space.photons, space.lowering
        energies = counts @ self.frequencies + counts * (counts - 1) / 2 @ self.kerr
        # Lowering first keeps every product inside a space with a limit on the total.
        hops = (
            a.T @ _combine(row, lowering) for a, row in zip(lowering, self.coupling, strict=True)
        )
        return sum(hops, sparse.diags_array(energies, format="csr"))

    def _jumps(self, space: FockSpace) -> list[Operator]:
        """Return the operators of loss, thermal gain and dephasing."""
        jumps = []
        for bath, photons in zip(self.baths(), self.thermal, strict=False):
            loss = _combine(bath, space.lowering)
            jumps += [np.sqrt(1 + photons) * loss, np.sqrt(photons) * loss.T]
        for rate, counts in zip(self.dephasing, space.photons.T, strict=True):
            jumps.append(sparse.diags_array(np.sqrt(rate) * counts, format="csr"))
        return [jump for jump in jumps if jump.count_nonzero()]


def _combine(weights: Array | tuple[float, ...], operators: list[Operator]) -> Operator:
    terms = (weight * one for weight, one in zip(weights, operators, strict=True) if weight)
    return sum(terms, sparse.csr_array(operators[0].shape))
