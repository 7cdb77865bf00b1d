"""Coupled bosonic modes: their parameters and their operators.

H = Σ ω_j n_j + Σ g_jk a_j† a_k + Σ (K_j / 2) a_j† a_j† a_j a_j + Σ (χ_jk / 2) n_j n_k
    + Σ (s_jk a_j† a_k† + h.c.) / 2 + i Σ u_j √(2κ_j) (ε_j* a_j − ε_j a_j†)
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.quantum.evolution import Terms
from qreverb.quantum.fock import FockSpace, Term
from qreverb.quantum.solvers.bands import Complex

type Matrix = tuple[tuple[complex, ...], ...]


class Modes(NamedTuple):
    """One number a mode or a pair for each parameter. It is hashable, so set-up can be cached."""

    frequencies: tuple[float, ...]
    coupling: Matrix
    decay: tuple[float, ...]
    drive: tuple[complex, ...]
    kerr: tuple[float, ...]
    cross_kerr: Matrix
    squeezing: Matrix
    dephasing: tuple[float, ...]
    thermal: tuple[float, ...]
    shared_loss: bool

    @property
    def n_modes(self) -> int:
        return len(self.frequencies)

    @property
    def has_kerr(self) -> bool:
        return any(self.kerr) or any(map(any, self.cross_kerr))

    @property
    def has_squeezing(self) -> bool:
        return any(map(any, self.squeezing))

    @property
    def is_linear(self) -> bool:
        """Whether coherent states stay coherent."""
        return not (self.has_kerr or self.has_squeezing or any(self.dephasing + self.thermal))

    def forces(self) -> Complex:
        """Return f = ε √(2κ). A unit input moves each amplitude at the rate −f."""
        return np.array(self.drive) * np.sqrt(2 * np.array(self.decay))

    def baths(self) -> Array:
        """Return the coefficient of each a_j in each loss operator, a row an operator."""
        roots = np.sqrt(self.decay)
        return roots[None] if self.shared_loss else np.diag(roots)

    def escaping(self) -> Array:
        """Return the share of each loss that leaves for a detector, and not for a warm bath."""
        return 1 / (1 + np.array(self.thermal[: 1 if self.shared_loss else None]))

    def drift(self) -> Complex:
        """Return the M of d⟨a⟩/dt = M ⟨a⟩ − f u, which is exact without Kerr terms or squeezing."""
        damping = self.baths().T @ self.baths() + np.diag(self.dephasing)
        return -1j * (np.diag(self.frequencies) + self.coupling) - damping / 2

    def slowest_decay(self) -> float:
        """Return the least rate at which any normal mode loses photons, without Kerr terms."""
        undephased = self._replace(dephasing=(0.0,) * self.n_modes)
        return max(-2 * np.linalg.eigvals(undephased.squeezed_drift()).real.max(), 0.0)

    def interactions(self) -> Array:
        """Return the U with which all Kerr terms are Σ U_jk a_j† a_k† a_k a_j / 2."""
        return np.diag(self.kerr) + np.array(self.cross_kerr, float)

    def squeezed_drift(self, center: Complex | None = None) -> Complex:
        """Return the drift of ⟨a⟩ and ⟨a†⟩ together, which is exact with squeezing too.

        With Kerr terms, it is that of small departures from the amplitudes ``center``.
        """
        drift, pump = self.drift(), -1j * np.array(self.squeezing)
        if center is not None:
            kerr = -1j * self.interactions()
            drift += np.diag(kerr @ np.abs(center) ** 2) + kerr * np.outer(center, center.conj())
            pump += kerr * np.outer(center, center)
        return np.block([[drift, pump], [pump.conj(), drift.conj()]])

    def terms(self, space: FockSpace) -> Terms:
        """Return the Lindblad equation on a space, with a drive for each mode."""
        drives = [
            space.operator([(1j * force.conjugate(), (), (j,)), (-1j * force, (j,), ())])
            for j, force in enumerate(self.forces())
        ]
        jumps = [space.operator(jump) for jump in self._jumps()]
        return Terms(space.operator(self._hamiltonian()), drives, jumps)

    def _hamiltonian(self) -> Iterator[Term]:
        hopping, kerr = np.diag(self.frequencies) + self.coupling, self.interactions()
        for j, k in itertools.product(range(self.n_modes), repeat=2):
            yield hopping[j, k], (j,), (k,)
            yield kerr[j, k] / 2, (j, k), (j, k)
            yield self.squeezing[j][k] / 2, (j, k), ()
            yield self.squeezing[j][k].conjugate() / 2, (), (j, k)

    def _jumps(self) -> Iterator[list[Term]]:
        """Yield a loss for each bath, and then any thermal gain and dephasing."""
        baths = list(zip(self.baths(), self.thermal, strict=False))
        for bath, photons in baths:
            yield [(root, (), (j,)) for j, root in enumerate(np.sqrt(1 + photons) * bath)]
        for bath, photons in baths:
            if photons:
                yield [(root, (j,), ()) for j, root in enumerate(np.sqrt(photons) * bath)]
        for j, rate in enumerate(self.dephasing):
            if rate:
                yield [(np.sqrt(rate), (j,), (j,))]
