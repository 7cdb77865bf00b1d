"""Complex matrices a tile at a time, and their products with banded operators.

A complex tile is the pair of its real and imaginary parts.
"""

from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline
from qreverb.core.tiles import WIDTH, down, full, load, pointer, store, transpose
from qreverb.quantum.solvers.bands import Bands, Layout


class Matrix(NamedTuple):
    """Element (i, j) has its real part at ``origin + i * stride + j``, and its imaginary after."""

    data: Any
    origin: int
    stride: int
    imaginary: int


@inline
def matrix_in(buffer: Array, layout: Layout, index: int) -> Matrix:
    """Return one of the matrices that lie in a buffer one after the other."""
    origin = index * layout.size + layout.origin
    return Matrix(pointer(buffer), origin, layout.stride, layout.imaginary)


@inline
def pointers(bands: Bands) -> Any:
    """Return bands as the products take them."""
    return pointer(bands.starts), pointer(bands.sources), pointer(bands.weights)


@inline
def get(matrix: Matrix, top: int, left: int) -> Any:
    """Return the tile whose first element is (top, left)."""
    data, origin, stride, imaginary = matrix
    first = origin + top * stride + left
    return load(data, first, stride), load(data, first + imaginary, stride)


@inline
def put(matrix: Matrix, top: int, left: int, tile: Any) -> None:
    """Write a tile where ``get`` would read it."""
    data, origin, stride, imaginary = matrix
    first = origin + top * stride + left
    store(data, first, stride, tile[0])
    store(data, first + imaginary, stride, tile[1])


@inline
def mix(weight: Any, tile: Any, other_weight: Any, other: Any) -> Any:
    """Return the sum of two tiles with real weights."""
    return weight * tile[0] + other_weight * other[0], weight * tile[1] + other_weight * other[1]


@inline
def adjoint(tile: Any) -> Any:
    """Return the conjugate transpose."""
    return transpose(tile[0]), full(0.0) - transpose(tile[1])


@inline
def add_left_product(tile: Any, bands: Any, block: int, rho: Matrix, left: int) -> Any:
    """Add the tile of B ρ in a ``block`` of B's rows and the columns from ``left``."""
    starts, sources, weights = bands
    real, imag = tile
    for band in range(starts[2 * block], starts[2 * block + 1]):
        weight, source = down(weights, band * WIDTH), get(rho, sources[band], left)
        real, imag = real + weight * source[0], imag + weight * source[1]
    for band in range(starts[2 * block + 1], starts[2 * block + 2]):
        weight, source = down(weights, band * WIDTH), get(rho, sources[band], left)
        real, imag = real - weight * source[1], imag + weight * source[0]
    return real, imag


@inline
def add_right_product(tile: Any, bands: Any, block: int, rho: Matrix, top: int) -> Any:
    """Add the tile of ρ B† in the rows from ``top`` and a ``block`` of B†'s columns."""
    starts, sources, weights = bands
    real, imag = tile
    for band in range(starts[2 * block], starts[2 * block + 1]):
        weight, source = load(weights, band * WIDTH, 0), get(rho, top, sources[band])
        real, imag = real + weight * source[0], imag + weight * source[1]
    for band in range(starts[2 * block + 1], starts[2 * block + 2]):
        weight, source = load(weights, band * WIDTH, 0), get(rho, top, sources[band])
        real, imag = real + weight * source[1], imag - weight * source[0]
    return real, imag
