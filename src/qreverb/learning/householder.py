"""The QR factorization, by Householder's reflections.

A readout's design has thousands of rows and some dozens of columns. LAPACK is slow on that shape,
since it passes over all the rows for each column. So a tall matrix is taken in blocks of rows that
stay in the processor's cache, and each is folded into the triangle R of those before, from R = 0.
Eight columns are a *panel*, and their reflections are applied together, as I + U Tᵀ Uᵀ.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.products import add_product, multiply
from qreverb.core.threads import one_thread
from qreverb.core.tiles import (
    WIDTH,
    aligned_empty,
    in_lanes,
    load_lanes,
    pointer,
    store_lanes,
    sum_lanes,
)

_MAX_NARROW = 500  # columns. With more, LAPACK is as quick, and gains from threads.
_MIN_TALL = 64  # rows. With fewer, all the time is in the call.
_BLOCK = 192  # rows. Two panels of them fit the smallest cache.
_MAX_SINGLY = 3  # So few columns are reflected one by one, since they would leave most lanes idle.
_UNDERFLOW = 1e-280  # Where a column's squares sum to less, in its own units, it counts as zero.


class Matrix(NamedTuple):
    """The first columns of ``room``, times their ``units``.

    The units are powers of two, which keep squares from underflowing and change no digit. A row of
    the room has an odd number of lanes, or the rows of a panel would collide in the cache.
    """

    room: Array
    units: Array


def lay_out(columns: Array, centered: bool) -> tuple[Array, Matrix]:
    """Return the means that were taken from ``columns``, if any, and a copy of what is left."""
    n_rows, n_columns = columns.shape
    room = aligned_empty(n_rows, (-(-n_columns // WIDTH) | 1) * WIDTH)
    means, units = np.zeros(n_columns), np.zeros(n_columns)
    _lay_out(columns, float(n_rows) if centered else math.inf, means, room, units)
    return means, Matrix(room, units)


class TallRotation(NamedTuple):
    """Qᵀ. The part of U that acts on R is diagonal, and the rest lies where the matrix did.

    Attributes:
        vectors: That rest.
        couplings: For each block and panel, Tᵀ and then, as a ninth row, the diagonal.
        n_columns: Those of the matrix.
    """

    vectors: Array
    couplings: Array
    n_columns: int

    def apply(self, matrix: Matrix) -> tuple[Array, Matrix]:
        """Return the rows of Qᵀ ``matrix`` beside R, and the others. It is overwritten."""
        room, units = matrix
        above = np.zeros((self.couplings.shape[1] * WIDTH, room.shape[1]))
        work = np.empty((2 * WIDTH, WIDTH))
        _sweep(self.vectors, self.couplings, room, above, len(units), work, False)
        return above[: self.n_columns, : len(units)] * units, matrix


class Rotation(NamedTuple):
    """Qᵀ as LAPACK keeps it. No ``TallRotation`` can follow it."""

    vectors: Array
    couplings: Array

    def apply(self, matrix: Matrix) -> tuple[Array, Matrix]:
        (room, units), rank = matrix, self.vectors.shape[1]
        with one_thread(len(units) <= _MAX_NARROW):
            rotated = lapack.dgemqrt(*self, room[:, : len(units)], trans="T", overwrite_c=True)[0]
        return rotated[:rank] * units, Matrix(rotated[rank:], units)


def is_tall(n_rows: int, n_columns: int) -> bool:
    """Tell whether a matrix is better taken in blocks of rows."""
    return n_rows >= max(n_columns, _MIN_TALL) and n_columns <= _MAX_NARROW


def factorize(matrix: Matrix, tall: bool) -> tuple[Array, TallRotation | Rotation]:
    """Return R and Qᵀ. The matrix is overwritten."""
    (room, units), size = matrix, len(matrix.units)
    if tall:
        n_blocks, n_panels = -(-len(room) // _BLOCK), -(-size // WIDTH)
        triangle = np.zeros((n_panels * WIDTH, room.shape[1]))
        couplings = np.zeros((n_blocks, n_panels, WIDTH + 1, WIDTH))
        _sweep(room, couplings, room, triangle, size, np.empty((2 * WIDTH, WIDTH)), True)
        return triangle[:size, :size] * units, TallRotation(room, couplings, size)
    rank = min(len(room), size)
    at_once = min(rank, max(24, min(rank // 8, 128)))
    with one_thread(size <= _MAX_NARROW):
        packed, couplings, _ = lapack.dgeqrt(at_once, room[:, :size], overwrite_a=True)
    return np.triu(packed[:rank]) * units, Rotation(packed[:, :rank], couplings)


def triangle_of(rows: Array) -> Array:
    """Return R alone. The rows may be overwritten."""
    if is_tall(*rows.shape):
        return factorize(lay_out(rows, centered=False)[1], True)[0]
    return factorize(Matrix(rows, np.ones(rows.shape[1])), False)[0]


@kernel
def _lay_out(columns: Array, count: float, means: Array, room: Array, units: Array) -> None:
    for t in range(len(columns)):
        for j in range(len(units)):
            means[j] += columns[t, j]
            units[j] += abs(columns[t, j])
    for j in range(len(units)):
        means[j] /= count
        units[j] = 2.0 ** -math.frexp(units[j] + _UNDERFLOW)[1]
    last_panel = max(len(units) - 1, 0) // WIDTH * WIDTH
    for t in range(len(columns)):
        store_lanes(pointer(room[t]), last_panel, in_lanes(0.0))
        for j in range(len(units)):
            room[t, j] = (columns[t, j] - means[j]) * units[j]
    for j in range(len(units)):
        units[j] = 1 / units[j]


@kernel
def _sweep(
    vectors: Array,
    couplings: Array,
    rows: Array,
    above: Array,
    n_columns: int,
    work: Array,
    factorizing: bool,
) -> None:
    """Reflect each panel of ``rows`` or, if they are the ``vectors``, find the reflections."""
    for block in range(len(couplings)):
        own = slice(block * _BLOCK, (block + 1) * _BLOCK)
        for left in range(0, n_columns, WIDTH):
            target, top = rows[own, left : left + WIDTH], above[:, left : left + WIDTH]
            for panel in range(left // WIDTH if factorizing else couplings.shape[1]):
                within = slice(panel * WIDTH, (panel + 1) * WIDTH)
                reflection = vectors[own, within], couplings[block, panel]
                if n_columns - left > _MAX_SINGLY:
                    _reflect(*reflection, top[within], target, work)
                else:
                    for column in range(n_columns - left):
                        _reflect_one(*reflection, top[within, column], target[:, column], work)
            if factorizing:
                _factorize_panel(top[left:], target, couplings[block, left // WIDTH], work)


@uncounted
def _reflect(vectors: Array, coupling: Array, top: Array, rows: Array, work: Array) -> None:
    along, change = work[:WIDTH], work[WIDTH:]
    multiply(vectors.T, rows, along)
    for i in range(WIDTH):
        for j in range(WIDTH):
            along[i, j] += coupling[WIDTH, i] * top[i, j]
    multiply(coupling, along, change)
    add_product(vectors, change, rows)
    for i in range(WIDTH):
        for j in range(WIDTH):
            top[i, j] += coupling[WIDTH, i] * change[i, j]


@uncounted
def _reflect_one(vectors: Array, coupling: Array, top: Array, column: Array, work: Array) -> None:
    data, stride = pointer(vectors), vectors.strides[0] // 8
    first = second = third = fourth = in_lanes(0.0)
    for t in range(len(column)):
        term = in_lanes(column[t]) * load_lanes(data, t * stride)
        first, second, third, fourth = second, third, fourth, first + term
    store_lanes(pointer(work), 0, (first + second) + (third + fourth))
    for i in range(WIDTH):
        work[0, i] += coupling[WIDTH, i] * top[i]
        work[1, i] = 0
        for j in range(i + 1):
            work[1, i] += coupling[i, j] * work[0, j]
        top[i] += coupling[WIDTH, i] * work[1, i]
    change = load_lanes(pointer(work), WIDTH)
    for t in range(len(column)):
        column[t] += sum_lanes(load_lanes(data, t * stride) * change)


@uncounted
def _factorize_panel(top: Array, rows: Array, coupling: Array, work: Array) -> None:
    """Each column stays in ``rows`` as its own reflection's vector."""
    products, change = work[0], work[1]
    _add_outer(rows, 0, work, 0)
    for k in range(WIDTH):
        scale = head = 0.0
        if products[k] > _UNDERFLOW:
            pivot = -math.copysign(math.sqrt(top[k, k] ** 2 + products[k]), top[k, k])
            head = top[k, k] - pivot
            scale, top[k, k] = 1 / (pivot * head), pivot
        coupling[WIDTH, k], coupling[k, k] = head, scale
        for j in range(WIDTH):
            change[j] = scale * (head * top[k, j] + products[j]) if j > k else 0.0
            top[k, j] += head * change[j]
        for i in range(k):
            for j in range(i + 1):
                coupling[k, j] += scale * products[i] * coupling[i, j]
        if k + 1 < WIDTH:
            _add_outer(rows, k, work, k + 1)


@uncounted
def _add_outer(rows: Array, column: int, work: Array, following: int) -> None:
    """Add a ``column`` times ``work[1]``. Then ``work[0]`` is the ``following`` one times all."""
    data, stride, room = pointer(rows), rows.strides[0] // 8, pointer(work)
    change = load_lanes(room, WIDTH) if following else in_lanes(0.0)
    weight = room[WIDTH + following] if following else 0.0
    first = second = third = fourth = in_lanes(0.0)
    for start in range(0, len(rows) * stride, stride):
        factor = data[start + column]
        value = data[start + following] + factor * weight
        row = load_lanes(data, start) + in_lanes(factor) * change
        store_lanes(data, start, row)
        first, second, third, fourth = second, third, fourth, first + in_lanes(value) * row
    store_lanes(room, 0, (first + second) + (third + fourth))
