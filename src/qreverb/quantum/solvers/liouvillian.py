"""The right side of a Lindblad equation, L ρ, a tile at a time."""

from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel
from qreverb.core.tiles import WIDTH, down, full, load, pointer
from qreverb.quantum.solvers.bands import Generator, Layout
from qreverb.quantum.solvers.tile_matrices import (
    add_left_product,
    add_right_product,
    adjoint,
    get,
    mix,
    pointers,
    put,
)


class Operators(NamedTuple):
    """A ``Generator`` of pointers. Numba would count the references to arrays at every tile."""

    layout: Layout
    drift: Any
    diagonal: Any
    dephasing: Any
    n_dephasing: int
    jumps: Any
    jumps_beside: Any
    n_jumps: int


@kernel
def weigh(layers: Array, factors: Array, out: Array) -> None:
    """Write the first layer of an operator, plus each of the others times its factor."""
    for index in range(len(out)):
        out[index] = layers[0, index]
    for layer in range(len(factors)):
        factor = factors[layer]
        for index in range(len(out)):
            out[index] += factor * layers[layer + 1, index]


@inline
def operators_of(generator: Generator) -> Operators:
    """Return a generator as the functions here take it."""
    layout, drift, diagonal, dephasing, jumps, beside = generator
    return Operators(
        layout,
        pointers(drift),
        pointer(diagonal),
        pointer(dephasing),
        len(dephasing),
        pointers(jumps),
        pointers(beside),
        len(jumps.starts) // (2 * layout.n_blocks),
    )


@inline
def fill_strips(operators: Operators, rho: Any, row: int, end: int, strips: Any) -> None:
    """Write one row of tiles of each C ρ, from as far left as C† reaches to before ``end``."""
    n_blocks, zero = operators.layout.n_blocks, (full(0.0), full(0.0))
    for jump in range(operators.n_jumps):
        for column in range(max(0, row - operators.layout.halo // 2), end):
            left = column * WIDTH
            tile = add_left_product(zero, operators.jumps, jump * n_blocks + row, rho, left)
            put(strips, jump * WIDTH, left, tile)


@inline
def shifted_tile(
    operators: Operators, shift: float, rho: Any, strips: Any, row: int, column: int
) -> Any:
    """Return a tile of (L + shift) ρ = A ρ + ρ A† + Σ C ρ C† + shift ρ."""
    top, left, size = row * WIDTH, column * WIDTH, rho.imaginary
    diagonal, dephasing = operators.diagonal, operators.dephasing
    # What is diagonal multiplies ρ_ij by A_ii + A*_jj + Σ C_ii C_jj + shift.
    real = down(diagonal, top) + (load(diagonal, left, 0) + full(shift))
    imag = down(diagonal, size + top) - load(diagonal, size + left, 0)
    for jump in range(operators.n_dephasing):
        real = real + down(dephasing, jump * size + top) * load(dephasing, jump * size + left, 0)
    tile = get(rho, top, left)
    tile = real * tile[0] - imag * tile[1], real * tile[1] + imag * tile[0]

    tile = add_left_product(tile, operators.drift, row, rho, left)
    tile = add_right_product(tile, operators.drift, column, rho, top)
    return add_right_product(tile, operators.jumps_beside, column, strips, 0)


@inline
def hermitian(tile: Any, row: int, column: int) -> Any:
    """Rid a tile on the diagonal of the part that is not Hermitian, which rounding would feed."""
    if row == column:
        return mix(full(0.5), tile, full(0.5), adjoint(tile))
    return tile


@inline
def put_mirrored(matrix: Any, row: int, column: int, tile: Any, halo: int) -> None:
    """Write a tile of the upper triangle, and its mirror image if bands can reach that."""
    put(matrix, row * WIDTH, column * WIDTH, tile)
    if row < column <= row + halo:
        put(matrix, column * WIDTH, row * WIDTH, adjoint(tile))
