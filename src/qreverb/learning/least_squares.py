"""Linear least squares by Householder QR.

A weakly driven network keeps its nonlinear terms in tiny singular values. The normal equations
would square the condition number and lose them; an orthogonal factorization does not.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, lstsq, qr_multiply, rq

from qreverb.core import Array
from qreverb.core.threads import one_thread
from qreverb.learning import householder


class Factorization(NamedTuple):
    """Q R of the features with their means removed. Q is a product, one factor a block."""

    means: Array
    triangle: Array
    rotations: tuple[householder.TallRotation | householder.Rotation, ...]
    n_rows: int


def factorize(features: Array, earlier: Factorization | None = None) -> Factorization:
    """Factorize ``features``, as further columns to the right of ``earlier`` if that is given."""
    earlier = earlier or Factorization(np.empty(0), np.empty((0, 0)), (), len(features))
    (n_above, n_left), n_new = earlier.triangle.shape, features.shape[1]
    means, beside, rest = _rotate(earlier, features)
    rotations, corner = earlier.rotations, np.empty((0, n_new))
    if len(rest.room):
        tall = householder.is_tall(len(features), n_left + n_new)
        corner, rotation = householder.factorize(rest, tall)
        rotations += (rotation,)
    triangle = np.zeros((n_above + len(corner), n_left + n_new), order="F")
    triangle[:n_above, :n_left], triangle[:n_above, n_left:] = earlier.triangle, beside
    triangle[n_above:, n_left:] = corner
    return Factorization(np.concatenate([earlier.means, means]), triangle, rotations, len(features))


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


def _rotate(factors: Factorization, columns: Array) -> tuple[Array, Array, householder.Matrix]:
    """Return the means of ``columns``, and the rows of Qᵀ (columns - means) beside and below R."""
    means, rest = householder.lay_out(columns, centered=True)
    above = [np.empty((0, len(means)))]
    for rotation in factors.rotations:
        beside, rest = rotation.apply(rest)
        above.append(beside)
    return means, np.concatenate(above), rest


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
