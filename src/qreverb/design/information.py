"""What a loop's measurements tell about its recent inputs, and how that changes with its optics.

The input k steps back adds V_k X V_kᵀ to the measured covariance, with V_0 = D and
V_k = C A^(k−1) B in the notation of ``Channel``. One shot at covariance Σ carries the Fisher
information tr(Σ⁻¹ H Σ⁻¹ H′) / 2 about the weights of two such patterns H and H′. Σ is taken at
its mean over the inputs.

With lags, Σ is that of a window of outcomes. A step adds the window's information less that of its
past, which was counted before. Behind a triangular whitener, that past is the patterns' corner.
"""

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from qreverb.core import Array
from qreverb.gaussian.algebra import elements
from qreverb.gaussian.channel import Channel, input_basis


class Information:
    """The Fisher information of one shot a step about a window of inputs, oldest first.

    Args:
        optics: A stable loop.
        mean: The mean input.
        basis: What each of the d coordinates adds to it.
        length: The number of inputs in the window. Older ones count as known.
        n_past: How many of the outputs are earlier steps'.

    Attributes:
        matrix: The information, of shape (length d, length d).
        whitener: The W for which W Σ Wᵀ = I.
        patterns: W H Wᵀ for each input and coordinate, of shape (length, d, N, N).
        brightness: The mean trace of the loop's covariance over that of what enters it.
    """

    def __init__(
        self, optics: Channel, mean: Array, basis: Array, length: int, n_past: int
    ) -> None:
        a, b, c, d = self._blocks = optics.blocks
        copies = input_basis(len(mean), optics.n_entering)
        self._inputs = np.tensordot(elements(basis), copies[:-1], 1)
        self._entering = entering = np.tensordot(elements(mean), copies[:-1], 1) + copies[-1]
        added = b @ entering @ b.T + optics.memory_noise * np.eye(len(a))
        self._stored = stored = solve_discrete_lyapunov(a, added)
        level = c @ stored @ c.T + d @ entering @ d.T + optics.output_noise * np.eye(len(c))
        self.whitener = np.linalg.inv(np.linalg.cholesky(level))

        self._seen = np.empty((length - 1, *c.shape))  # C Aᵏ
        for lag in range(length - 1):
            self._seen[lag] = self._seen[lag - 1] @ a if lag else c
        views = self.whitener @ np.concatenate([self._seen[::-1] @ b, [d]])
        self._halves = views[:, None] @ self._inputs
        self.patterns = self._halves @ views[:, None].mT
        self._past = ..., slice(n_past), slice(n_past)
        new = self.patterns.copy()
        new[self._past] = 0
        rows = new.reshape(length * len(basis), -1)
        self.matrix = _add_along_diagonals(rows @ rows.T / 2, len(basis))
        self.brightness = float(np.trace(self._stored) / np.trace(entering))

    def gradient(self, by_matrix: Array, by_brightness: float) -> tuple[Array, Array]:
        """Return a function's derivatives by [A B] and [C D].

        The arguments are its derivatives by ``matrix``, which must be symmetric, and by
        ``brightness``. This is the constructor's chain rule, from its last line to its first.
        """
        (a, b, c, d), whitener = self._blocks, self.whitener
        by_products = _add_along_diagonals(by_matrix[::-1, ::-1], len(self._inputs))[::-1, ::-1]
        rows = self.patterns.reshape(len(by_products), -1)
        by_patterns, past = (by_products @ rows).reshape(self.patterns.shape), self._past
        by_white = (by_patterns @ self.patterns).sum(axis=(0, 1))
        by_white[past] -= (by_patterns[past] @ self.patterns[past]).sum(axis=(0, 1))
        by_patterns[past] = 0
        by_views = 2 * whitener.T @ (by_patterns @ self._halves).sum(axis=1)[::-1]
        by_level = -whitener.T @ by_white @ whitener
        by_level = (by_level + by_level.T) / 2

        by_seen = by_views[1:] @ b.T
        for lag in reversed(range(1, len(by_seen))):
            by_seen[lag - 1] += by_seen[lag] @ a.T
        by_trace = by_brightness / np.trace(self._entering) * np.eye(len(a))
        by_source = solve_discrete_lyapunov(a.T, c.T @ by_level @ c + by_trace)
        by_a = (self._seen[:-1].mT @ by_seen[1:]).sum(axis=0) + 2 * by_source @ a @ self._stored
        by_b = (self._seen.mT @ by_views[1:]).sum(axis=0) + 2 * by_source @ b @ self._entering
        by_c = by_seen[0] + 2 * by_level @ c @ self._stored
        by_d = by_views[0] + 2 * by_level @ d @ self._entering
        return np.hstack([by_a, by_b]), np.hstack([by_c, by_d])


def _add_along_diagonals(products: Array, size: int) -> Array:
    """Add to each block the later ones on its diagonal: each earlier step saw the same lags."""
    total = products.copy()
    for begin in reversed(range(0, len(total) - size, size)):
        total[begin : begin + size, :-size] += total[begin + size : begin + 2 * size, size:]
    return total
