"""The operators of a Lindblad equation, laid out for a kernel that works on tiles.

Within a block of 8 rows, a sparse operator is a few *bands*: pieces of diagonals, each 8 weights
and the column of the first. Ladder operators have one or two bands a block in any sensible order
of the basis, and a dense matrix wastes almost nothing. A band is real or imaginary, because most
physical terms are one or the other and then cost half.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import Array
from qreverb.core.tiles import WIDTH, aligned_zeros

type Operator = Any
"""A ``scipy.sparse`` array."""
type Indices = NDArray[np.int64]
type Complex = NDArray[np.complex128]


class Entries(NamedTuple):
    """The elements of an operator that are not zero.

    On a small space, making a SciPy array takes far longer than any arithmetic on these.
    """

    rows: Indices
    columns: Indices
    values: Complex

    def where(self, chosen: NDArray[np.bool_]) -> Entries:
        """Return some of them."""
        return Entries(self.rows[chosen], self.columns[chosen], self.values[chosen])


def entries(operator: Operator) -> Entries:
    """List the elements of an operator, row by row."""
    matrix = operator.tocsr()
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return Entries(rows, matrix.indices.astype(np.int64), matrix.data).where(matrix.data != 0)


class Bands(NamedTuple):
    """Block b has the real bands ``starts[2b] : starts[2b + 1]``, and imaginary ones after them."""

    starts: Indices
    sources: Indices
    weights: Array


class Layout(NamedTuple):
    """Where a Hermitian matrix lies in a flat buffer.

    A row holds its real parts, then its imaginary parts, then a gap that keeps rows from sharing
    cache sets. Only tiles on and above the diagonal are kept, and the ``halo`` below it that bands
    reach. Bands also reach up to 7 rows past either end, with zero weight, so there are margins.
    """

    n_blocks: int
    halo: int
    imaginary: int
    stride: int
    origin: int
    size: int

    def planes(self, buffer: Array, count: int) -> tuple[Array, Array]:
        """Return views of the real and imaginary parts of the first ``count`` rows and columns."""
        rows = buffer[: self.size].reshape(-1, self.stride)[WIDTH : WIDTH + count]
        return rows[:, :count], rows[:, self.imaginary : self.imaginary + count]

    def pack(self, matrix: Complex, buffer: Array) -> None:
        """Write a matrix into the top left corner."""
        real, imag = self.planes(buffer, len(matrix))
        real[:], imag[:] = matrix.real, matrix.imag

    def unpacked(self, buffer: Array, count: int) -> Complex:
        """Return the matrix, from its upper triangle."""
        real, imag = self.planes(buffer, count)
        matrix, lower = np.empty((count, count), complex), np.tri(count, k=-1, dtype=bool)
        matrix.real, matrix.imag = np.where(lower, real.T, real), np.where(lower, -imag.T, imag)
        return matrix


class Generator(NamedTuple):
    """The map ρ → A ρ + ρ A† + Σ C ρ C†, where A depends linearly on the input."""

    layout: Layout
    drift: Bands
    """A off its diagonal. The weights have one layer for no input, then one for each drive."""
    diagonal: Array
    """The diagonal of A in the same layers, each its real and then its imaginary parts."""
    dephasing: Array
    """The C that are real and diagonal, one a row."""
    jumps: Bands
    """The other C, one below the other."""
    jumps_beside: Bands
    """The same, side by side, to act on strips that hold 8 rows of each C ρ."""

    def one_layer(self) -> Generator:
        """Return a generator with room for the sum of the layers."""
        drift = self.drift._replace(weights=self.drift.weights[0].copy())
        return self._replace(drift=drift, diagonal=self.diagonal[0].copy())

    def strips(self) -> Array:
        """Return room for those strips."""
        n_jumps = len(self.jumps.starts) // (2 * self.layout.n_blocks)
        return aligned_zeros((n_jumps + 2) * self.layout.origin)


def pack(drifts: Sequence[Operator], jumps: Sequence[Operator]) -> Generator:
    """Lay out A = drifts[0] + Σ u_j drifts[j] and the jump operators."""
    n_blocks = -(-drifts[0].shape[0] // WIDTH)
    padded, parts = n_blocks * WIDTH, [(jump, entries(jump)) for jump in jumps]
    parts = [(jump, part) for jump, part in parts if len(part.values)]
    dephasing = [jump.diagonal().real for jump, part in parts if _is_real_diagonal(part)]
    moves = [part for _, part in parts if not _is_real_diagonal(part)]
    layers = [part.where(part.rows != part.columns) for part in map(entries, drifts)]
    reach = max(np.abs(rows - columns).max(initial=0) for rows, columns, _ in layers + moves)
    layout = _layout(n_blocks, halo=int(-(-reach // WIDTH)) * (2 if moves else 1))
    below = [(r + index * padded, c, v) for index, (r, c, v) in enumerate(moves)]
    beside = [(r, c + index * WIDTH * layout.stride, v) for index, (r, c, v) in enumerate(moves)]
    diagonals = _padded([drift.diagonal() for drift in drifts], padded)
    return Generator(
        layout,
        _bands(layers, n_blocks),
        np.hstack([diagonals.real, diagonals.imag]),
        _padded(dephasing, padded).real.copy(),
        _merged(_bands(below, n_blocks * len(moves))),
        _merged(_bands(beside, n_blocks)),
    )


def pack_readout(readout: Operator, dimension: int, layout: Layout) -> Bands:
    """Turn a matrix M that gives the values Re(M vec ρ) into weights on a buffer, a row a value."""
    values, places, weights = entries(readout)
    rows, columns = np.divmod(places, dimension)
    upper = layout.origin + np.minimum(rows, columns) * layout.stride + np.maximum(rows, columns)
    both = np.concatenate([weights.real, np.sign(rows - columns) * weights.imag])
    where = np.tile(values, 2), np.concatenate([upper, upper + layout.imaginary])
    packed = sparse.csr_array((both, where), shape=(readout.shape[0], layout.size))
    packed.eliminate_zeros()
    return Bands(packed.indptr.astype(np.int64), packed.indices.astype(np.int64), packed.data)


def _layout(n_blocks: int, halo: int) -> Layout:
    stride = (2 * n_blocks + 1) * WIDTH
    margin = WIDTH * stride
    return Layout(n_blocks, halo, n_blocks * WIDTH, stride, margin, (n_blocks + 2) * margin)


def pack_layers(layers: Sequence[Operator], width: int) -> Bands:
    """Lay out operators on the same bands, in blocks of ``width`` rows."""
    return _bands(list(map(entries, layers)), layers[0].shape[0] // width, width)


def _bands(
    layers: Sequence[tuple[Indices, Indices, Complex]], n_blocks: int, width: int = WIDTH
) -> Bands:
    """Find the bands that any layer uses, and each layer's weights on them."""
    found = [np.empty((5, 0))]
    for layer, (rows, columns, values) in enumerate(layers):
        block, row = np.divmod(rows, width)
        for part, weights in enumerate([values.real, values.imag]):
            listed = [2 * block + part, columns - row, np.full_like(row, layer), row, weights]
            found.append(np.array(listed)[:, weights != 0])
    table = np.hstack(found)
    group, source, in_layer, row = table[:4].astype(np.int64)
    key = group * (source.max(initial=0) + 2 * WIDTH) + source
    _, first, band = np.unique(key, return_index=True, return_inverse=True)
    weights = np.zeros((len(layers), len(first) * width))
    weights[in_layer, band * width + row] = table[4]
    return Bands(np.searchsorted(group[first], np.arange(2 * n_blocks + 1)), source[first], weights)


def _merged(bands: Bands) -> Bands:
    return bands._replace(weights=bands.weights.sum(axis=0))


def _is_real_diagonal(part: Entries) -> bool:
    return bool((part.rows == part.columns).all() and not part.values.imag.any())


def _padded(vectors: Sequence[Any], length: int) -> Complex:
    rows = np.zeros((len(vectors), length), complex)
    for row, vector in zip(rows, vectors, strict=True):
        row[: len(vector)] = vector
    return rows
