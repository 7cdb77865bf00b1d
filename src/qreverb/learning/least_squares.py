"""Linear least squares by Householder QR.

A weakly driven network keeps its nonlinear terms in tiny singular values. The normal equations
would square the condition number and lose them; an orthogonal factorization does not.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, lstsq, qr_multiply, rq

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.core.threads import one_thread

_MAX_SERIAL_COLUMNS = 500


class Factorization(NamedTuple):
    """Q R of the features with their means removed. Q is a product, one factor a block."""

    means: Array
    triangle: Array
    reflectors: tuple[tuple[Array, Array], ...]
    n_rows: int


def factorize(features: Array, earlier: Factorization | None = None) -> Factorization:
    """Factorize ``features``, as further columns to the right of ``earlier`` if that is given."""
    earlier = earlier or Factorization(np.empty(0), np.empty((0, 0)), (), len(features))
    with one_thread(features.shape[1] <= _MAX_SERIAL_COLUMNS):
        return _extend(earlier, features)


def _extend(earlier: Factorization, features: Array) -> Factorization:
    means, above, below = _rotate(earlier, features)
    n_rows, n_columns = earlier.triangle.shape
    rank = min(below.shape)
    triangle = np.zeros((n_rows + rank, n_columns + len(means)), order="F")
    triangle[:n_rows, :n_columns], triangle[:n_rows, n_columns:] = earlier.triangle, above
    reflectors = earlier.reflectors
    if rank:
        packed, blocks, _ = lapack.dgeqrt(panel(rank), below, overwrite_a=True)
        triangle[n_rows:, n_columns:] = np.triu(packed[:rank])
        reflectors += ((packed[:, :rank], blocks),)
    return Factorization(
        np.concatenate([earlier.means, means]), triangle, reflectors, len(features)
    )


@one_thread()
def solve(factors: Factorization, targets: Array, ridge: float) -> tuple[Array, Array]:
    """Return the weights and bias that minimize |F w + b - y|² + ridge |w|².

    Of equally good weights, the shortest are returned, as from the pseudoinverse.
    """
    target_means, rotated, _ = _rotate(factors, targets)
    weights = solve_triangle(factors.triangle, rotated, factors.means, factors.n_rows, ridge)
    return np.ascontiguousarray(weights), target_means - factors.means @ weights


def solve_triangle(
    triangle: Array, rotated: Array, means: Array, n_rows: float, ridge: float
) -> Array:
    """Return the weights, from R and Qᵀ y of features that had these ``means`` and rows.

    Directions in which the features vary by rounding alone get no weight. A weak penalty does not
    see to that: it gives a singular value s the weight s / ridge.
    """
    spread = lapack.dlange("F", triangle)
    negligible = rounding(spread, means, n_rows)
    if spread <= negligible:
        return np.zeros((len(means), rotated.shape[1]))
    if ridge <= negligible * spread and _smallest_singular_value(triangle) <= negligible:
        return _solve_truncated(triangle, rotated, negligible, ridge)
    if ridge:
        triangle, rotated = _penalize(triangle, rotated, ridge)
    return lapack.dtrtrs(triangle, rotated)[0]


def _solve_truncated(triangle: Array, rotated: Array, negligible: float, ridge: float) -> Array:
    """Leave out the directions below ``negligible``, which column pivoting sorts to the end."""
    if not ridge:
        cutoff = negligible / lapack.dlange("F", triangle)
        return lstsq(triangle, rotated, cutoff, check_finite=False, lapack_driver="gelsy")[0]
    rotated, upper, order = qr_multiply(triangle, rotated.T, pivoting=True)
    weights = np.zeros((len(order), len(rotated)))
    if rank := np.count_nonzero(np.abs(upper.diagonal()) > negligible):
        square, directions = rq(upper[:rank], mode="economic", check_finite=False)
        along = lapack.dtrtrs(*_penalize(square, rotated.T[:rank], ridge))[0]
        weights[order] = directions.T @ along
    return weights


def rounding(spread: float, means: Array, n_rows: float) -> float:
    """Return the singular value that rounding alone gives. It grows with the means too."""
    size = math.hypot(spread, math.sqrt(n_rows) * math.hypot(*means))
    return float(np.finfo(float).eps * max(n_rows, len(means)) * size)


def panel(n_columns: int) -> int:
    """Return how many columns LAPACK should factorize at a time."""
    return min(n_columns, max(24, min(n_columns // 8, 128)))


def _rotate(factors: Factorization, columns: Array) -> tuple[Array, Array, Array]:
    """Return the means of ``columns``, and the rows of Qᵀ (columns - means) beside and below R."""
    means, transposed = _center(columns)
    above, below = [np.empty((0, len(means)))], transposed.T
    for packed, blocks in factors.reflectors:
        below = lapack.dgemqrt(packed, blocks, below, trans="T", overwrite_c=True)[0]
        above.append(below[: packed.shape[1]])
        below = below[packed.shape[1] :]
    return means, np.concatenate(above), below


def _penalize(triangle: Array, rotated: Array, ridge: float) -> tuple[Array, Array]:
    """Fold the rows √ridge I into the triangle."""
    n_rows, size = triangle.shape
    extra = np.zeros((size, rotated.shape[1]), order="F")
    penalty = math.sqrt(ridge) * np.eye(size, order="F")
    penalized, packed, blocks, _ = lapack.dtpqrt(n_rows, min(32, size), penalty, triangle)
    return penalized, lapack.dtpmqrt(n_rows, packed, blocks, extra, rotated, trans="T")[0]


def _smallest_singular_value(triangle: Array) -> float:
    """Return a lower bound."""
    if len(triangle) < triangle.shape[1]:
        return 0.0
    inverse, singular = lapack.dtrtri(triangle)
    return 0.0 if singular else 1 / lapack.dlange("F", inverse)


@kernel
def _center(columns: Array) -> tuple[Array, Array]:
    """Return the means, and the columns without them as rows, which is LAPACK's order."""
    n_rows, n_columns = columns.shape
    means = np.zeros(n_columns)
    for t in range(n_rows):
        for j in range(n_columns):
            means[j] += columns[t, j]
    for j in range(n_columns):
        means[j] /= n_rows
    transposed = np.empty((n_columns, n_rows))
    for begin in range(0, n_rows, 64):
        tile = columns[begin : begin + 64]
        for j in range(n_columns):
            row = transposed[j, begin:]
            for t in range(len(tile)):
                row[t] = tile[t, j] - means[j]
    return means, transposed
