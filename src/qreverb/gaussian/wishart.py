"""The moments that a finite number of shots estimates, each step from copies of its own.

By Bartlett's decomposition, L A Aᵀ Lᵀ is a draw from Wishart(L Lᵀ, M) if A is lower triangular,
with normals below its diagonal and chi variates of M, M - 1, ... degrees of freedom on it.

The matrices are small and the steps many, so work arrays have shape (N, N, steps) and the
innermost loop is always over time.
"""

import math

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.noise import fill_normal, normal_to_chi, random_bits
from qreverb.gaussian.algebra import from_elements, triangle

_STEPS_AT_ONCE = 96  # a power of two would make the rows collide in the cache


def one_shot_covariance(moments: Array) -> Array:
    """Return the mean of Σ_ik Σ_jl + Σ_il Σ_jk, from the mean products of Σ's elements.

    It is the covariance of one shot's x_i x_j and x_k x_l.
    """
    place = from_elements(np.arange(moments.shape[-1], dtype=float)).astype(int)
    i, j = triangle(len(place))
    ii, jj, ij = place[np.ix_(i, i)], place[np.ix_(j, j)], place[np.ix_(i, j)]
    return moments[..., ii, jj] + moments[..., ij, ij.T]


@kernel
def sample_covariances(exact: Array, shots: float, key: int, first_step: int) -> Array:
    """Draw Wishart(exact[t], shots) / shots. Rows are upper triangles, row by row."""
    n_modes = int(math.sqrt(2 * exact.shape[1]))
    sampled = np.empty(exact.shape)
    for begin in range(0, len(exact), _STEPS_AT_ONCE):
        steps = min(_STEPS_AT_ONCE, len(exact) - begin)
        work = np.empty((2, n_modes + 1, n_modes, steps))
        factor, bartlett = work[0], work[1]
        _cholesky(exact[begin : begin + steps], factor)
        _draw_bartlett(shots, key, first_step + begin, bartlett)
        _multiply(factor, bartlett)
        _square(factor, 1 / shots, sampled[begin : begin + steps])
    return sampled


@kernel
def sample_mean_errors(exact: Array, shots: float, key: int, first_step: int) -> Array:
    """Draw normal vectors of covariance exact[t] / shots."""
    n_modes = int(math.sqrt(2 * exact.shape[1]))
    errors = np.zeros((len(exact), n_modes))
    for begin in range(0, len(exact), _STEPS_AT_ONCE):
        steps = min(_STEPS_AT_ONCE, len(exact) - begin)
        factor, normals = np.empty((n_modes + 1, n_modes, steps)), np.empty((2, steps))
        _cholesky(exact[begin : begin + steps], factor)
        for j in range(n_modes):
            fill_normal(random_bits(key, -2 - j), first_step + begin, normals[0], normals[1])
            for i in range(j, n_modes):
                for t in range(steps):
                    errors[begin + t, i] += factor[i, j, t] * normals[0, t] / math.sqrt(shots)
    return errors


@uncounted
def _cholesky(triangles: Array, factor: Array) -> None:
    _, n_modes, steps = factor.shape
    inverse = factor[n_modes, 0]
    element = 0
    for j in range(n_modes):
        for i in range(j, n_modes):
            for t in range(steps):
                factor[i, j, t] = triangles[t, element]
            element += 1
            for k in range(j):
                for t in range(steps):
                    factor[i, j, t] -= factor[i, k, t] * factor[j, k, t]
            if i == j:
                for t in range(steps):
                    # Under extreme squeezing, rounding can take a pivot to zero or below.
                    inverse[t] = 1 / math.sqrt(factor[j, j, t]) if factor[j, j, t] > 0 else 0.0
            for t in range(steps):
                factor[i, j, t] *= inverse[t]


@uncounted
def _draw_bartlett(shots: float, key: int, step: int, bartlett: Array) -> None:
    n_modes = bartlett.shape[1]
    for j in range(n_modes):
        # Normals come in pairs. One that is left over lands in the spare last row.
        for i in range(j, n_modes, 2):
            fill_normal(random_bits(key, i * n_modes + j), step, bartlett[i, j], bartlett[i + 1, j])
        normal_to_chi(random_bits(key, n_modes * n_modes + j), step, shots - j, bartlett[j, j])


@uncounted
def _multiply(factor: Array, bartlett: Array) -> None:
    """Replace L by L A. Going left to right, no element is read after it is overwritten."""
    _, n_modes, steps = factor.shape
    for j in range(n_modes):
        for i in range(j, n_modes):
            for t in range(steps):
                factor[i, j, t] *= bartlett[j, j, t]
            for k in range(j + 1, i + 1):
                for t in range(steps):
                    factor[i, j, t] += factor[i, k, t] * bartlett[k, j, t]


@uncounted
def _square(factor: Array, scale: float, triangles: Array) -> None:
    _, n_modes, steps = factor.shape
    total = factor[n_modes, 0]
    element = 0
    for i in range(n_modes):
        for j in range(i, n_modes):
            for t in range(steps):
                total[t] = factor[i, 0, t] * factor[j, 0, t]
            for k in range(1, i + 1):
                for t in range(steps):
                    total[t] += factor[i, k, t] * factor[j, k, t]
            for t in range(steps):
                triangles[t, element] = scale * total[t]
            element += 1
