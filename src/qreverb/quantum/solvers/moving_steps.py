"""Steps in the moving frame, on just the shells that are filled at the moment.

A shell is the states with one total of photons. The fluctuations swell and shrink with the input,
and a step's cost goes as a high power of the shells, so most steps are far cheaper than the worst.
High shells keep their coherence with the lowest states long after their population has ceased to
matter, so the part of the density matrix in use is a kite and not a square.
"""

from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.tiles import WIDTH
from qreverb.quantum.solvers import liouvillian, mean_field, runge_kutta
from qreverb.quantum.solvers.bands import Complex, Generator, Indices
from qreverb.quantum.solvers.runge_kutta import Stepper
from qreverb.quantum.solvers.tile_matrices import matrix_in

ONE, CONJUGATE, PLAIN = range(3)
GOING, FULL, RAN_AWAY = range(3)

_EMPTY_SHELLS = 2  # are kept above the filled ones, since the mean field makes photons in pairs
_BATCH_TILES = 40_000  # times steps, between returns to Python


class System(NamedTuple):
    """The equation. Its state is a density matrix, as the generator lays it out, and then α.

    Attributes:
        field: The equation of α.
        monomials: For each term, the j and k of its factor: α_j times 1, α_k* or α_k.
        factors: Room for those.
        weights: The layers of the drift off its diagonal, two for each term after the first.
        diagonal: And on it.
        generator: With room for their sum.
        strips: Room for a row of tiles of each C ρ.
        ends: Where each shell's states end.
        limits: The population of an empty shell, and its coherence with the lowest states.
        widths: How many tiles of each row are in use.
        peaks: The most photons that α has held in each mode, and in all.
    """

    field: mean_field.Field
    monomials: Indices
    factors: Complex
    weights: Array
    diagonal: Array
    generator: Generator
    strips: Array
    ends: Indices
    limits: tuple[float, float]
    widths: Indices
    peaks: Array


@kernel
def advance(system: System, stepper: Stepper) -> int:
    """Take steps until the clock has run down or a moment has passed, or say why none can be."""
    work, filled = 0, _filled_shells(system, stepper.rows[0])
    while not runge_kutta.is_stuck(stepper):
        diagonal, first_row = filled[0] + _EMPTY_SHELLS, filled[1] + _EMPTY_SHELLS
        if first_row > len(system.ends):
            return FULL
        work += _use(system, stepper, diagonal, first_row)
        length = runge_kutta.try_step(_slopes, system, stepper)
        if not length:
            continue
        after = _filled_shells(system, stepper.rows[runge_kutta.TRIAL])
        if after[0] >= diagonal or after[1] >= first_row:  # The step outran the empty shells.
            filled = max(filled[0], after[0]), max(filled[1], after[1])
            continue
        runge_kutta.accept(stepper, length)
        _raise_peaks(system.peaks, stepper.rows[0, system.generator.layout.size :])
        if work > _BATCH_TILES or stepper.clock[0] <= 0:
            return GOING
        filled = after
    return RAN_AWAY


@uncounted
def _raise_peaks(peaks: Array, alpha: Array) -> None:
    total = 0.0
    for mode in range(len(peaks) - 1):
        photons = alpha[2 * mode] ** 2 + alpha[2 * mode + 1] ** 2
        peaks[mode], total = max(peaks[mode], photons), total + photons
    peaks[-1] = max(peaks[-1], total)


@uncounted
def _filled_shells(system: System, state: Array) -> tuple[int, int]:
    """Count the shells up to the last with a population, and with that or a coherence."""
    _, _, imaginary, stride, origin, _ = system.generator.layout
    in_use = WIDTH * system.widths[0]
    populated = coherent = 1
    for shell in range(1, len(system.ends)):
        population, coherence = 0.0, 0.0
        for column in range(system.ends[shell - 1], min(system.ends[shell], in_use)):
            population += state[origin + column * stride + column]
            for place in range(origin + column, origin + WIDTH * stride, stride):
                coherence += state[place] ** 2 + state[place + imaginary] ** 2
        if population > system.limits[0]:
            populated = coherent = shell + 1
        elif coherence > system.limits[1] ** 2:
            coherent = shell + 1
    return populated, coherent


@uncounted
def _use(system: System, stepper: Stepper, diagonal: int, first_row: int) -> int:
    """Work on the tiles within a line, from so many shells of the diagonal to so many of row 0.

    Whatever lies beyond it must be zero, for bands reach there. Returns the number of tiles.
    """
    n_blocks, halo, imaginary, stride, origin, _ = system.generator.layout
    widths, shell, n_tiles = system.widths, 0, 0
    for block in range(n_blocks):
        while system.ends[shell] <= block * WIDTH:
            shell += 1
        if shell < diagonal:
            last = first_row - 1 - shell * (first_row - diagonal) // diagonal
            width = -(-system.ends[last] // WIDTH)
        else:  # The mirror image of the rows above.
            width = 0
            while width < block and widths[width] > block:
                width += 1
        if not (width or widths[block]):
            continue
        for half in range(2 * WIDTH * block, 2 * WIDTH * (block + 1)):  # real, then imaginary
            start = origin + half // 2 * stride + half % 2 * imaginary
            end = start + WIDTH * width
            stepper.spans[1 + half, 0] = start + WIDTH * max(block - halo, 0)
            stepper.spans[1 + half, 1] = end
            for index in range(end, start + WIDTH * widths[block]):
                stepper.rows[0, index] = stepper.rows[runge_kutta.TRIAL, index] = 0.0
        widths[block], n_tiles = width, n_tiles + width
    return n_tiles


@uncounted
def _slopes(system: System, state: Array, out: Array) -> None:
    generator, layout, end = system.generator, system.generator.layout, system.widths[0]
    alpha = state[layout.size :].view(np.complex128)
    mean_field.amplitude_slopes(system.field, alpha, out[layout.size :].view(np.complex128))
    for term in range(len(system.factors)):
        other, kind = alpha[system.monomials[term, 1]], system.monomials[term, 2]
        other = other if kind == PLAIN else other.conjugate() if kind == CONJUGATE else 1 + 0j
        system.factors[term] = alpha[system.monomials[term, 0]] * other
    factors, n_weights = system.factors.view(np.float64), WIDTH * generator.drift.starts[2 * end]
    liouvillian.weigh(system.weights, factors, generator.drift.weights[:n_weights])
    liouvillian.weigh(system.diagonal, factors, generator.diagonal)

    operators, strips = liouvillian.operators_of(generator), matrix_in(system.strips, layout, 0)
    rho, slope = matrix_in(state, layout, 0), matrix_in(out, layout, 0)
    for row in range(end):
        if system.widths[row] <= row:
            break
        reach = min(system.widths[row] + layout.halo // 2, layout.n_blocks)
        liouvillian.fill_strips(operators, rho, row, reach, strips)
        for column in range(row, system.widths[row]):
            tile = liouvillian.shifted_tile(operators, 0.0, rho, strips, row, column)
            tile = liouvillian.hermitian(tile, row, column)
            liouvillian.put_mirrored(slope, row, column, tile, layout.halo)
