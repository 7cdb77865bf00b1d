"""exp(t L) ρ as a Faber series: Chebyshev's expansion, for a spectrum that fills an ellipse.

The ellipse touches 0 and has the half-axes a (decay) and b (oscillation). With s = (a + b) / 2,
q = (b − a) / (b + a) and Z = (L + a) / s,

    exp(t L) ρ = Σ c_k(t) F_k,    F_0 = ρ,  F_1 = Z F_0,  F_2 = Z F_1 + 2q F_0,
                                  F_k = Z F_(k−1) + q F_(k−2).

It takes little more than t b terms, about a third of what a Taylor or Runge-Kutta method needs.
The series converges for any ellipse, so a poor one costs time and never accuracy: terms are added
until they are negligible, and the sum is given up if they grow enough for rounding to matter.
"""

import math
from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel, subroutine
from qreverb.core.tiles import WIDTH, full, pointer, total
from qreverb.quantum.solvers.bands import Bands, Generator
from qreverb.quantum.solvers.liouvillian import (
    Operators,
    fill_strips,
    hermitian,
    operators_of,
    put_mirrored,
    shifted_tile,
)
from qreverb.quantum.solvers.tile_matrices import get, matrix_in, mix, pointers, put

UNFINISHED, DIVERGED = 0, -1

_LARGEST = 1e4  # The Frobenius norm of a weighted term whose rounding would begin to matter.
# Bessel functions fall off past the order t max(a, b), within a width that grows as its root.
_TAIL_WIDTHS, _SPARE_TERMS = 10, 25
# Miller's recurrence starts from the first of these, and is scaled back on reaching the second.
_TINY, _HUGE = 1e-200, 1e200


class Series(NamedTuple):
    """One series as it is summed. Its matrices lie in flat buffers, as ``Layout`` says.

    Attributes:
        start: ρ.
        result: The sum so far.
        terms: The last two F_k: the even one, and then the odd one.
        coefficients: The c_k.
        decay: a.
        oscillation: b.
        negligible: The Frobenius norm of a weighted term that may be left out.
        norms: For each k, the squared norm of each row of tiles of F_k.
        readings: For each k, the first values that the readout finds in F_k.
        n_read: How many of those are needed.
        final: All the values that the readout finds in the finished sum.
    """

    start: Array
    result: Array
    terms: Array
    coefficients: Array
    decay: float
    oscillation: float
    negligible: float
    norms: Array
    readings: Array
    n_read: int
    final: Array


class Share(NamedTuple):
    """The rows of tiles that one thread works on, and its room for one such row of each C ρ."""

    first_row: int
    end_row: int
    strips: Array


class _Step(NamedTuple):
    """F_k = scale (L + shift) F_(k−1) + memory F_(k−2), and the sum gains weight F_k."""

    shift: float
    scale: float
    memory: float
    weight: float
    is_first: bool


@inline
def max_terms(extent: float) -> int:
    """Return a generous number of terms for t max(a, b) = ``extent``."""
    return int(extent + _TAIL_WIDTHS * math.sqrt(extent)) + _SPARE_TERMS


@inline
def shape_of(decay: float, oscillation: float) -> float:
    """Return q."""
    return (oscillation - decay) / (oscillation + decay)


@kernel
def fill_coefficients(decay: float, oscillation: float, out: Array) -> int:
    """Write the c_k for t a = ``decay`` and t b = ``oscillation``, and return their number.

    They are Bessel functions, found by Miller's backward recurrence and scaled so that the series
    keeps the trace.
    """
    count = min(max_terms(max(decay, oscillation)), len(out))
    rate, shape = 2 / (decay + oscillation), shape_of(decay, oscillation)
    above, here = 0.0, _TINY
    for order in range(count - 1, -1, -1):
        out[order] = here
        above, here = here, order * rate * here - shape * above
        if abs(here) > _HUGE:
            above, here = above * _TINY, here * _TINY
            for done in range(order, count):
                out[done] *= _TINY
    trace = _conserved(out, 0, count, shape)
    for order in range(count):
        out[order] /= trace
    return count


@kernel
def _conserve(series: Series, count: int) -> None:
    """Give back what a series that ends after ``count`` terms loses of the trace.

    It is next to nothing, but nothing ever damps it, so it would add up over a long run. The sum
    F_k + q F_(k−1) holds every conserved quantity 1 + q times, and the rest is no more than what
    was left out. The loss is summed from the omitted coefficients: as 1 less the others, it would
    have a rounding error, which a large F_k would magnify.
    """
    result, terms, size = series.result, series.terms, len(series.result)
    shape = shape_of(series.decay, series.oscillation)
    missing = _conserved(series.coefficients, count, len(series.coefficients), shape) / (1 + shape)
    last, before = terms[(count - 1) % 2 * size :], terms[count % 2 * size :]
    for index in range(size):
        result[index] += missing * (last[index] + shape * before[index])


@inline
def _conserved(coefficients: Array, first: int, end: int, shape: float) -> float:
    """Return what some terms make of a conserved quantity. On it F_0 = 1, and F_k = 1 + (−q)ᵏ."""
    total, power = 0.0, 1.0
    for order in range(end):
        if order >= first:
            total += coefficients[order] * (1 + power if order else 1.0)
        power *= -shape
    return total


@subroutine
def interpolate(
    extents: tuple[float, float],
    fraction: float,
    averaged: bool,
    readings: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Write the values at a fraction of the step, or their means up to there, from the F_k's."""
    decay, oscillation = extents[0] * fraction, extents[1] * fraction
    count = fill_coefficients(decay, oscillation, scratch)
    if averaged:
        _average(decay, oscillation, scratch, count)
    for value in range(len(out)):
        out[value] = 0.0
    for order in range(min(count, len(readings))):
        for value in range(len(out)):
            out[value] += scratch[order] * readings[order, value]


@inline
def _average(decay: float, oscillation: float, coefficients: Array, count: int) -> None:
    """Turn the c_k into their means d_k over the step, by t L Σ d_k F_k = exp(t L) ρ − ρ."""
    rate, shape = 2 / (decay + oscillation), shape_of(decay, oscillation)
    above, here = 0.0, 0.0
    for order in range(count - 1, -1, -1):
        below = rate * (coefficients[order] + decay * here) + shape * above
        coefficients[order], above, here = here, here, below


@kernel
def add_terms(
    generator: Generator, readout: Bands, series: Series, share: Share, begin: int, end: int
) -> int:
    """Add the terms from ``begin`` to before ``end``, in one share of the rows.

    Return the number of terms if the series has converged, or else ``UNFINISHED`` or ``DIVERGED``.
    """
    layout, operators = generator.layout, operators_of(generator)
    start, result = matrix_in(series.start, layout, 0), matrix_in(series.result, layout, 0)
    strips = matrix_in(share.strips, layout, 0)
    for order in range(begin, end):
        # F_k takes the place of F_(k−2).
        term = matrix_in(series.terms, layout, order % 2)
        last = matrix_in(series.terms, layout, (order + 1) % 2)
        verdict = _judge(series, order)
        if order > 0 and share.first_row == 0:
            place, offset = (order - 1) * series.readings.shape[1], last.origin - layout.origin
            _read(readout, last.data, offset, pointer(series.readings), place, series.n_read)
        if verdict > 0 and share.first_row == 0:
            _conserve(series, verdict)
            _read(readout, result.data, 0, pointer(series.final), 0, len(series.final))
        if verdict != UNFINISHED:
            return verdict
        step = _step(series, order)
        for row in range(share.first_row, share.end_row):
            if order > 0:
                fill_strips(operators, last, row, layout.n_blocks, strips)
            norm = 0.0
            for column in range(row, layout.n_blocks):
                if order == 0:
                    tile = get(start, row * WIDTH, column * WIDTH)
                else:
                    tile = _next_tile(operators, step, last, strips, term, row, column)
                norm += _keep(tile, step, term, result, row, column, layout.halo)
            series.norms[order, row] = norm
    return UNFINISHED


@inline
def _step(series: Series, order: int) -> _Step:
    shape = shape_of(series.decay, series.oscillation)
    return _Step(
        series.decay,
        2 / (series.decay + series.oscillation),
        0.0 if order < 2 else 2 * shape if order == 2 else shape,
        series.coefficients[order],
        order == 0,
    )


@inline
def _next_tile(
    operators: Operators, step: _Step, last: Any, strips: Any, before: Any, row: int, column: int
) -> Any:
    """Return a tile of F_k, from the ``last`` term and the one ``before`` it."""
    tile = shifted_tile(operators, step.shift, last, strips, row, column)
    tile = mix(full(step.scale), tile, full(step.memory), get(before, row * WIDTH, column * WIDTH))
    return hermitian(tile, row, column)


@inline
def _keep(
    tile: Any, step: _Step, term: Any, result: Any, row: int, column: int, halo: int
) -> float:
    """Add a tile of F_k to the sum, write it and its mirror image, and return its squared norm."""
    top, left = row * WIDTH, column * WIDTH
    # The sum goes first. Read after the term is written, it slows large systems by a tenth.
    so_far = (full(0.0), full(0.0)) if step.is_first else get(result, top, left)
    put(result, top, left, mix(full(step.weight), tile, full(1.0), so_far))
    put_mirrored(term, row, column, tile, halo)
    return total(tile[0] * tile[0] + tile[1] * tile[1])


@inline
def _judge(series: Series, order: int) -> int:
    """Say whether the terms below ``order`` end the series."""
    coefficients, count = pointer(series.coefficients), len(series.coefficients)
    norms, n_rows = pointer(series.norms), series.norms.shape[1]
    if order < 2:
        return UNFINISHED
    if order >= count - 1:
        return DIVERGED
    squared = 0.0
    for index in range((order - 2) * n_rows, order * n_rows):
        squared += norms[index]
    # Two neighbors never vanish together, unless the coefficients have begun to fall for good.
    norm, near = math.sqrt(squared), abs(coefficients[order]) + abs(coefficients[order + 1])
    if not near * norm < _LARGEST:
        return DIVERGED
    for later in range(order, count):
        if abs(coefficients[later]) * norm > series.negligible:
            return UNFINISHED
    return order


@inline
def _read(readout: Bands, data: Any, offset: int, out: Any, place: int, count: int) -> None:
    starts, sources, weights = pointers(readout)
    for value in range(count):
        summed = 0.0
        for entry in range(starts[value], starts[value + 1]):
            summed += weights[entry] * data[offset + sources[entry]]
        out[place + value] = summed
