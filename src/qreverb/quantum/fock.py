"""Truncated Fock spaces of several modes, and what can be measured in them.

A space is given by its ``cutoffs``: each mode holds fewer photons than its own entry, and all
together hold fewer than the last entry. The limit on the total halves the dimension for two
modes and divides it by six for three, and the states that it drops are the least populated.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from qreverb.core import Array, checks
from qreverb.quantum.solvers.bands import Complex, Indices, Operator

type Cutoffs = tuple[int, ...]
type Term = tuple[complex, tuple[int, ...], tuple[int, ...]]
"""A weight, the modes that gain a photon and those that lose one: (g, (0,), (1,)) is g a_0† a_1."""

MEASURES = "probabilities", "photons", "quadratures"


class Detector(NamedTuple):
    """What is read from the modes, behind each mode's loss.

    Besides ``MEASURES``, three serve shot noise. "distribution" is the chance of seeing each state
    of the space. "moments" are the quadratures, then all ⟨:x_j x_k:⟩, and then all ⟨:p_j p_k:⟩.
    "fluctuations" are the photon numbers and then their covariance.
    """

    measure: str
    levels: tuple[int, ...]
    efficiency: tuple[float, ...]

    @property
    def n_means(self) -> int:
        """How many values that gives. A distribution has more: as many as its space has states."""
        n_modes = len(self.efficiency)
        if self.measure == "probabilities":
            return math.prod(self.levels)
        each = {"quadratures": 2, "moments": 2 + 2 * n_modes, "fluctuations": 1 + n_modes}
        return n_modes * each.get(self.measure, 1)


def counter(n_modes: int) -> Detector:
    """Return the ideal detector of mean photon numbers."""
    return Detector("photons", (), (1.0,) * n_modes)


def box(sizes: Cutoffs) -> Cutoffs:
    """Return the cutoffs of the usual product space, with no limit on the total."""
    return *sizes, sum(sizes) - len(sizes) + 2


def check_box(sizes: Cutoffs) -> None:
    """Refuse a density matrix on the product space that would not fit in memory."""
    size = min(math.prod(sizes), 1e100)
    checks.memory("The density matrix", 2 * size**2, "Pass a lower cutoff")


@functools.lru_cache(maxsize=1024)
def dimension(cutoffs: Cutoffs) -> float:
    """Count the states without listing them. A huge space is counted as a box, which is quick."""
    if max(cutoffs[:-1]) >= 10**4:
        return math.prod(map(float, cutoffs[:-1]))
    by_total = np.ones(1)
    for cutoff in cutoffs[:-1]:
        by_total = np.convolve(by_total, np.ones(cutoff))[: cutoffs[-1]]
    return float(by_total.sum())


class FockSpace:
    """The states |n_1, n_2, ...⟩ within some cutoffs, last mode fastest, or first ``by_total``.

    >>> FockSpace((3, 2, 3)).photons.tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0]]
    """

    def __init__(self, cutoffs: Cutoffs, by_total: bool = False) -> None:
        self.cutoffs = cutoffs
        photons = np.zeros((1, 0), np.int64)
        for cutoff in cutoffs[:-1]:
            state, count = np.nonzero(
                photons.sum(axis=1)[:, None] + np.arange(cutoff) < cutoffs[-1]
            )
            photons = np.column_stack([photons[state], count])
        if by_total:
            photons = photons[np.argsort(photons.sum(axis=1), kind="stable")]
        self.photons: Indices = photons
        self.size = len(photons)
        self._index = {state: index for index, state in enumerate(map(tuple, photons.tolist()))}

    def find(self, photons: Indices) -> Indices:
        """Return the index of each row of photon numbers, or -1 where it lies outside."""
        return np.array([self._index.get(tuple(state), -1) for state in photons.tolist()], np.int64)

    def operator(self, terms: Iterable[Term]) -> Operator:
        """Return a sum of terms, less what leads outside.

        >>> FockSpace((3, 4)).operator([(2.0, (0,), (0,))]).diagonal()
        array([0., 2., 4.])
        """
        entries = [self._entries(*term) for term in terms if term[0]]
        if not entries:
            return sparse.csr_array((self.size, self.size))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape=(self.size, self.size))

    @functools.cached_property
    def lowering(self) -> list[Operator]:
        """The annihilation operator of each mode."""
        return [self.operator([(1.0, (), (mode,))]) for mode in range(self.photons.shape[1])]

    def _entries(
        self, weight: complex, raised: tuple[int, ...], lowered: tuple[int, ...]
    ) -> tuple[NDArray[Any], Indices, Indices]:
        """Follow each basis state through a term. Lowering first keeps it within the total."""
        below, above = self._neighbors
        states, squares = np.arange(self.size), np.ones(self.size)
        for mode in lowered:
            squares *= self.photons[states, mode]
            states = below[mode, states]
        for mode in raised:
            states = above[mode, states]
            squares *= self.photons[states, mode]
        (columns,) = np.nonzero(states >= 0)
        return weight * np.sqrt(squares[columns]), states[columns], columns

    @functools.cached_property
    def _neighbors(self) -> tuple[Indices, Indices]:
        """The state with a photon less, and more, in each mode. Outside is −1, and stays so."""
        n_modes = self.photons.shape[1]
        below, above = np.full((2, n_modes, self.size + 1), -1)
        for mode, photon in enumerate(np.eye(n_modes, dtype=int)):
            (upper,) = np.nonzero(self.photons[:, mode])
            lower = self.find(self.photons[upper] - photon)
            below[mode, upper], above[mode, lower] = lower, upper
        return below, above

    def embed(self, density: Complex, source: FockSpace) -> Complex:
        """Return a density matrix of another space in this one, less what lies outside."""
        places = self.find(source.photons[: len(density)])
        inside = places >= 0
        embedded = np.zeros((self.size, self.size), complex)
        embedded[np.ix_(places[inside], places[inside])] = density[np.ix_(inside, inside)]
        return embedded

    def embed_rows(self, rows: NDArray[Any], source: FockSpace) -> NDArray[Any]:
        """Return kets or distributions on a smaller space, along the last axis, in this one."""
        embedded = np.zeros((*rows.shape[:-1], self.size), rows.dtype)
        embedded[..., self.find(source.photons)] = rows
        return embedded

    def in_box(self, density: Complex, sizes: Cutoffs) -> Complex:
        """Return a density matrix of this space on so many levels of each mode."""
        check_box(sizes)
        return FockSpace(box(sizes)).embed(density, self)

    def edges(self, steps: Cutoffs) -> Array:
        """Tell for each cutoff which states would pass it by gaining ``steps`` photons."""
        counts = np.column_stack([self.photons, self.photons.sum(axis=1)])
        # A total that the modes' own cutoffs never reach is no limit.
        binds = np.append(np.ones(len(steps) - 1), counts[:, -1].max() + 1 >= self.cutoffs[-1])
        return ((counts + steps >= self.cutoffs) * binds).T.astype(float)

    def readout(self, detector: Detector) -> Operator:
        """Return the readout of what a detector sees."""
        measure, levels, efficiency = detector
        if measure == "photons":
            return diagonal_readout((self.photons * efficiency).T)
        if measure in ("quadratures", "moments"):
            fields = [2 * np.sqrt(e) * a for e, a in zip(efficiency, self.lowering, strict=True)]
            operators = [phase * field for field in fields for phase in (1, -1j)]
            if measure == "moments":
                for sign in 1, -1:
                    operators += [(a.T + sign * a) @ b / 2 for a in fields for b in fields]
            return operator_readout(operators)
        whole = measure == "distribution"
        seen, states, chances = self._detections(self.cutoffs[:-1] if whole else levels, efficiency)
        outcomes = self.find(seen) if whole else np.ravel_multi_index(tuple(seen.T), levels)
        shape = self.size if whole else detector.n_means, self.size
        return diagonal_readout(sparse.coo_array((chances, (outcomes, states)), shape=shape))

    def _detections(
        self, levels: Cutoffs, efficiency: tuple[float, ...]
    ) -> tuple[Indices, Indices, Array]:
        """List the photon numbers below ``levels`` that each state can show, with their chances."""
        states, weights = np.arange(self.size), np.ones(self.size)
        outcomes = np.zeros((self.size, 0), np.int64)
        for counts, n_levels, share in zip(self.photons.T, levels, efficiency, strict=True):
            chances = thinning(n_levels, counts.max() + 1, share)[counts[states]]
            entry, seen = np.nonzero(chances)
            outcomes, states = np.column_stack([outcomes[entry], seen]), states[entry]
            weights = weights[entry] * chances[entry, seen]
        return outcomes, states, weights


space = functools.lru_cache(maxsize=128)(FockSpace)
"""Return the ``FockSpace`` of some cutoffs, which is made only once."""


def populations(size: int) -> Operator:
    """Return the readout of each basis state's probability."""
    return diagonal_readout(sparse.eye_array(size))


def diagonal_readout(weights: Operator) -> Operator:
    """Return the readout of weighted sums of populations, one for each row of ``weights``."""
    rows = sparse.csr_array(weights, dtype=float)
    n_values, size = rows.shape
    places = rows.indices.astype(np.int64) * (size + 1)
    return sparse.csr_array((rows.data, places, rows.indptr), shape=(n_values, size**2))


def operator_readout(operators: Iterable[Operator]) -> Operator:
    """Return the readout of Re tr(O ρ) for each operator."""
    return sparse.vstack([sparse.coo_array(one.T).reshape((1, -1)) for one in operators], "csr")


def thinning(levels: int, cutoff: int, efficiency: float) -> Array:
    """Return the binomial chance that m < levels of n < cutoff photons are seen, indexed [n, m]."""
    present, seen = np.ogrid[:cutoff, :levels]
    lost = np.maximum(present - seen, 0)
    ways = special.gammaln(present + 1) - special.gammaln(seen + 1) - special.gammaln(lost + 1)
    chance = special.xlogy(seen, efficiency) + special.xlog1py(lost, -efficiency)
    return np.exp(np.where(seen <= present, ways + chance, -np.inf))
