"""States of modes that are given about a center α, as D(α) ρ D†(α), and what detectors see."""

import functools

import numpy as np
from scipy import special

from qreverb.core import Array, checks
from qreverb.quantum import fock, wick
from qreverb.quantum.fock import Detector, FockSpace
from qreverb.quantum.solvers.bands import Complex, Operator

_TAIL_WIDTH = 5  # A displaced state holds under 1e-20 this far out in amplitude.


def displacement(alpha: complex, n_rows: int, n_columns: int) -> Complex:
    """Return the elements ⟨m|D(α)|n⟩ of the untruncated operator."""
    rows, columns = np.ogrid[:n_rows, :n_columns]
    least, gap, photons = np.minimum(rows, columns), np.abs(rows - columns), abs(alpha) ** 2
    ways = special.gammaln(least + 1) - special.gammaln(least + gap + 1)
    size = np.exp((ways + special.xlogy(gap, photons) - photons) / 2)
    phase = np.exp(1j * np.angle(alpha) * (rows - columns) + 1j * np.pi * (columns - least))
    # The polynomial overflows only where the rest has underflowed.
    return size * np.where(size > 0, special.eval_genlaguerre(least, gap, photons), 0) * phase


def moved(density: Complex, source: FockSpace, shift: Complex, target: FockSpace) -> Complex:
    """Return D(shift) ρ D†(shift) in another space, less what lies outside."""
    transfer = np.ones((target.size, len(density)), complex)
    for alpha, rows, columns in zip(shift, target.photons.T, source.photons.T, strict=True):
        elements = displacement(alpha, rows.max() + 1, columns.max() + 1)
        transfer *= elements[np.ix_(rows, columns[: len(density)])]
    return transfer @ density @ transfer.conj().T


def read(detector: Detector, density: Complex, space: FockSpace, center: Complex) -> Array:
    """Return what a detector sees. A smaller ``density`` is the top left corner of its space."""
    if detector.measure == "probabilities":
        return _probabilities(detector, density, space, center)
    means, numbers, pairs = moments(density, space)
    return wick.read(detector, wick.Moments(means + center, numbers, pairs))[0]


def moments(density: Complex, space: FockSpace) -> wick.Moments:
    """Return the first two moments of one density matrix."""
    count = space.photons.shape[1]
    values = _moment_readout(space, len(density)) @ density.ravel()
    means, (numbers, pairs) = values[:count], values[count:].reshape(2, 1, count, count)
    numbers, pairs = numbers - np.outer(means.conj(), means), pairs - np.outer(means, means)
    return wick.Moments(means[None], numbers, pairs)


@functools.lru_cache(maxsize=256)
def _moment_readout(space: FockSpace, size: int) -> Operator:
    lowering = [a[:size, :size] for a in space.lowering]
    products = [a.T @ b for a in lowering for b in lowering]
    return fock.operator_readout(lowering + products + [a @ b for a in lowering for b in lowering])


def _probabilities(
    detector: Detector, density: Complex, space: FockSpace, center: Complex
) -> Array:
    """Trace out the last mode against each of its outcomes, and then the one before it."""
    _, levels, efficiency = detector
    checks.memory("The probabilities", 4 * max(levels) * len(density) ** 2, "Lower levels")
    order = np.lexsort(space.photons[: len(density)].T[::-1])
    photons, left = space.photons[order], density[np.ix_(order, order)][None]
    for mode in reversed(range(len(center))):
        counts = photons[:, mode]
        effects = _effects(center[mode], int(counts.max()) + 1, levels[mode], efficiency[mode])
        groups = np.flatnonzero(counts == 0)
        left = effects.conj()[:, None, counts].take(counts, axis=3) * left
        left = np.add.reduceat(np.add.reduceat(left, groups, axis=3), groups, axis=2)
        photons, left = photons[groups], left.reshape(-1, len(groups), len(groups))
    return left.real.ravel()


def _effects(alpha: complex, size: int, levels: int, efficiency: float) -> Complex:
    """Return D†(α) Π D(α), where Π is the operator for seeing each number below ``levels``."""
    present = levels if efficiency == 1 else int((abs(alpha) + size**0.5 + _TAIL_WIDTH) ** 2)
    checks.memory("The detector's response", 4 * levels * present * size)
    elements = displacement(alpha, present, size)
    chances = fock.thinning(levels, present, efficiency)
    return (chances.T[:, None] * elements.conj().T) @ elements
