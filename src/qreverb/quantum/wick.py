"""What detectors see of Gaussian states of modes."""

import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.compiled import kernel
from qreverb.quantum import fock
from qreverb.quantum.fock import Cutoffs, Detector
from qreverb.quantum.solvers.bands import Complex, Indices

MAX_LEVELS = 200  # Far more, and the vacuum's probability, on which all others rest, underflows.
_DEVIATIONS = 8  # of the photon number, which a density matrix holds by default


class Moments(NamedTuple):
    """α = ⟨a⟩ and, for b = a − α, ⟨b_j† b_k⟩ and ⟨b_j b_k⟩. Axis 0 runs over states."""

    means: Complex
    numbers: Complex
    pairs: Complex

    def behind(self, efficiency: tuple[float, ...]) -> Moments:
        """Return the moments after each mode's loss."""
        roots = np.sqrt(efficiency)
        both = np.outer(roots, roots)
        return Moments(roots * self.means, both * self.numbers, both * self.pairs)

    def photons(self) -> Array:
        """Return each mode's mean photon number."""
        return np.abs(self.means) ** 2 + np.einsum("tjj->tj", self.numbers).real


def read(detector: Detector, moments: Moments) -> Array:
    """Return a row for each state. Only "probabilities" and "fluctuations" need it Gaussian."""
    means, numbers, pairs = moments = moments.behind(detector.efficiency)
    match detector.measure:
        case "probabilities":
            return _probabilities(moments, detector.levels)
        case "photons":
            return moments.photons()
        case "fluctuations":
            covariance = _photon_covariance(moments).reshape(len(means), -1)
            return np.hstack([moments.photons(), covariance])
    values = [np.ascontiguousarray(2 * means).view(float)]
    if detector.measure == "moments":
        for sign, part in (1, means.real), (-1, means.imag):
            products = 2 * (numbers + sign * pairs).real + 4 * part[:, :, None] * part[:, None]
            values.append(products.reshape(len(means), -1))
    return np.hstack(values)


def density_matrix(moments: Moments, sizes: Cutoffs | None) -> Complex:
    """Return that of one state, on so many levels of each mode or on all that it needs."""
    spread = np.sqrt(_photon_covariance(moments)[0].diagonal().clip(0)) + 1
    sizes = sizes or (int((moments.photons() + _DEVIATIONS * spread).max()),) * len(spread)
    fock.check_box(sizes)
    elements = np.empty(math.prod(sizes) ** 2, complex)
    quadratic, linear, vacuum = _exponent(moments, sizes)
    _expand(quadratic[0], linear[0], vacuum[0], np.array(sizes * 2), elements)
    return elements.reshape(math.prod(sizes), -1).T


def _photon_covariance(moments: Moments) -> Array:
    means, numbers, pairs = moments
    rows, columns = means[:, :, None], means[:, None]
    linear = (numbers * rows + pairs * rows.conj()) * columns.conj()
    shot_noise = moments.photons()[:, None] * np.eye(means.shape[1])
    return 2 * linear.real + np.abs(numbers) ** 2 + np.abs(pairs) ** 2 + shot_noise


def _probabilities(moments: Moments, levels: Cutoffs) -> Array:
    size = math.prod(levels)
    hint = "Lower levels, or use measure='photons' or 'quadratures'"
    checks.memory("The Fock states of a Gaussian state", 2 * min(size, 1e100) ** 2, hint)
    out, elements = np.empty((len(moments.means), size)), np.empty(size**2, complex)
    _diagonals(*_exponent(moments, levels), np.array(levels * 2), elements, out)
    return out.clip(0)


def _exponent(moments: Moments, levels: Cutoffs) -> tuple[Any, Any, Array]:
    """Return the A, b and c of exp(|z|²) ⟨z|ρ|z⟩ = c exp(ζᵀ A ζ / 2 + bᵀ ζ), with ζ = (z, z*)."""
    checks.integer("the levels of a Gaussian state", max(levels), 1, MAX_LEVELS)
    means, numbers, pairs = moments
    identity = np.eye(2 * len(levels))
    husimi = np.block([[numbers.conj(), pairs], [pairs.conj(), numbers]]) + identity
    inverse, center = np.linalg.inv(husimi), np.hstack([means, means.conj()])
    pulled = np.einsum("tjk,tk->tj", inverse, center)
    distance = (center.conj() * pulled).sum(axis=1).real
    quadratic, linear = (np.roll(each, len(levels), 1) for each in (identity - inverse, pulled))
    return quadratic, linear, np.exp(-(distance + np.linalg.slogdet(husimi)[1]) / 2)


@kernel
def _diagonals(
    quadratic: Complex, linear: Complex, vacuum: Array, shape: Indices, room: Complex, out: Array
) -> None:
    for row in range(len(out)):
        _expand(quadratic[row], linear[row], vacuum[row], shape, room)
        for state in range(out.shape[1]):
            out[row, state] = room[state * (out.shape[1] + 1)].real


@kernel
def _expand(
    quadratic: Complex, linear: Complex, vacuum: float, shape: Indices, out: Complex
) -> None:
    """Write the Taylor coefficients of that function, each times √k!, by Hermite's recurrence."""
    powers, out[0] = np.zeros(len(shape), np.int64), vacuum
    for index in range(1, len(out)):
        raised, below = len(shape) - 1, 1
        while powers[raised] == shape[raised] - 1:
            powers[raised], below, raised = 0, below * shape[raised], raised - 1
        value, stride = linear[raised] * out[index - below], below
        for axis in range(raised, -1, -1):
            if powers[axis]:
                weight = quadratic[raised, axis] * math.sqrt(powers[axis])
                value += weight * out[index - below - stride]
            stride *= shape[axis]
        powers[raised] += 1
        out[index] = value * (1 / math.sqrt(powers[raised]))
