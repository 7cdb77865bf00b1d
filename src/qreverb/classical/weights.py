"""The random weights of an echo state network."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from qreverb.core import Array
from qreverb.core.threads import one_thread
from qreverb.core.tiles import WIDTH

_PADDING = 8  # Saved dense weights have a multiple of this many rows and columns.
_MAX_DIRECT_SIZE = 150  # Past it, Arnoldi's method is quicker than finding all eigenvalues.
_POWER = 16  # of the matrix, for that method
_SQUARINGS = 36  # With n = 2³⁶, the n-th root of |Aⁿ| has ten digits of the spectral radius.


class Weights(NamedTuple):
    """The matrix ``scale`` × ``values``.

    A large network waits on memory, so the values are drawn as float32, which halves the wait.
    All arithmetic on them is float64. Dense values are transposed and padded with zeros, and
    ``sources`` is empty. Sparse ones have a row a unit, and ``sources`` holds their columns.
    """

    values: NDArray[np.float32]
    sources: NDArray[np.uint32]
    scale: float


def draw_weights(rng: np.random.Generator, n_units: int, n_sources: int, by_norm: bool) -> Weights:
    """Draw ``n_sources`` uniform weights into each unit, scaled to unit norm or spectral radius."""
    values = 2 * rng.random((n_units, n_sources), dtype=np.float32) - 1
    if n_sources == n_units:
        return _dense(values, 1 / _size(values.astype(float), by_norm))
    from scipy.sparse import csr_array

    if is_full := 8 * n_sources >= n_units:
        sources = np.sort(rng.random((n_units, n_units)).argsort()[:, :n_sources])
    else:
        # Sorted draws, each moved up by its rank, are all different.
        sources = np.sort(rng.integers(n_units - n_sources + 1, size=values.shape))
        sources += np.arange(n_sources)
    starts = np.arange(n_units + 1) * n_sources
    matrix = csr_array((values.ravel(), sources.ravel(), starts), (n_units, n_units), dtype=float)
    # With one source each, the units form rings, whose equal eigenvalues defeat an iteration.
    rings = n_sources == 1 and not by_norm
    scale = 1 / (
        _ring_radius(values[:, 0], sources[:, 0])
        if rings
        else _size(matrix.toarray() if n_units <= _MAX_DIRECT_SIZE else matrix, by_norm)
    )
    if is_full:
        return _dense(matrix.toarray(), scale)
    return Weights(values, sources.astype(np.uint32), scale)


def by_lanes(weights: Weights, n_units: int) -> Weights:
    """Return them in shape (groups of eight units, sources, 8), as the kernel reads them."""

    def regrouped(rows: Any) -> Any:
        padded = np.zeros((len(rows) + -len(rows) % WIDTH, rows.shape[1]), rows.dtype)
        padded[: len(rows)] = rows
        return padded.reshape(len(padded) // WIDTH, WIDTH, rows.shape[1]).mT.copy()

    values, sources, scale = weights
    rows = values if sources.size else values[:n_units, :n_units].T
    return Weights(regrouped(rows), regrouped(sources), scale)


def fits(weights: Weights, n_units: int) -> bool:
    """Tell whether ``recur`` would stay within its arrays."""
    values, sources, _ = weights
    if (values.dtype.name, sources.dtype.name, sources.ndim) != ("float32", "uint32", 2):
        return False
    if not sources.size:
        return values.shape == (n_units + -n_units % _PADDING,) * 2
    return values.shape == sources.shape and len(values) == n_units and int(sources.max()) < n_units


def as_matrix(weights: Weights, n_units: int) -> Array:
    """Return the weights as an ordinary square matrix."""
    if not weights.sources.size:
        return weights.scale * weights.values[:n_units, :n_units].T.astype(float)
    matrix = np.zeros((n_units, n_units))
    np.put_along_axis(matrix, weights.sources.astype(int), weights.values, axis=1)
    return weights.scale * matrix


def largest_singular_value(matrix: Array) -> float:
    """Return the spectral norm, from the smaller Gram matrix."""
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return math.sqrt(lapack.dsyevx(gram, False, "I", il=len(gram), iu=len(gram))[0][0])


def _dense(matrix: NDArray[np.floating], scale: float) -> Weights:
    size = len(matrix)
    values = np.zeros((size + -size % _PADDING,) * 2, np.float32)
    values[:size, :size] = matrix.T
    return Weights(values, np.empty((0, 0), np.uint32), scale)


@one_thread()
def _size(matrix: Array, by_norm: bool) -> float:
    size = matrix.shape[0]
    if size <= _MAX_DIRECT_SIZE:
        if by_norm:
            return largest_singular_value(matrix)
        return _radius_by_squaring(matrix)
    from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigs, eigsh

    operator = aslinearoperator(matrix)
    settings = {"v0": np.ones(size), "tol": 1e-9, "return_eigenvectors": False}
    if by_norm:
        return float(np.sqrt(eigsh(operator.T @ operator, k=1, **settings)[0]))

    # Eigenvalues crowd at the rim of a disc, where Arnoldi may miss the largest. A power of the
    # matrix spreads them out.
    def power(vector: Array) -> Array:
        for _ in range(_POWER):
            vector = matrix @ vector
        return vector

    spread = LinearOperator(matrix.shape, power, dtype=float)
    return float(np.abs(eigs(spread, k=4, ncv=24, **settings)).max() ** (1 / _POWER))


def _ring_radius(values: NDArray[np.float32], sources: NDArray[np.intp]) -> float:
    """Return the largest geometric mean of the weights along a path of 2ⁿ steps."""
    logarithms = np.log(np.abs(values.astype(float)))
    for _ in range(_SQUARINGS):
        logarithms, sources = (logarithms + logarithms[sources]) / 2, sources[sources]
    return math.exp(logarithms.max())


def _radius_by_squaring(matrix: Array) -> float:
    """Return the limit of |Aⁿ|^(1 / n). ``eigvals`` would add a tenth to a whole fit."""
    logarithm = 0.0
    for count in range(_SQUARINGS):
        norm = math.sqrt(np.vdot(matrix, matrix))
        logarithm += math.log(norm) / 2**count
        matrix = np.dot(matrix, matrix)
        matrix *= norm**-2
    return math.exp(logarithm)
