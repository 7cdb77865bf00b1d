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
from typing import Any

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel
from qreverb.quantum.solvers.bands import Bands, Layout
from qreverb.quantum.solvers.tiles import WIDTH, down, full, load, pointer, store, total, transpose

TOLERANCE = 1e-11
"""The Frobenius norm of a negligible term."""
MAX_TERM = 1e4
UNFINISHED, DIVERGED = 0, -1


@inline
def max_terms(extent: float) -> int:
    """Return a generous number of terms for t max(a, b) = ``extent``."""
    return int(extent + 10 * math.sqrt(extent)) + 25


@kernel
def fill_coefficients(decay: float, oscillation: float, out: Array) -> int:
    """Write the c_k for t a = ``decay`` and t b = ``oscillation``, and return their number.

    They are Bessel functions, found by Miller's backward recurrence and scaled so that the series
    keeps the trace.
    """
    count = max_terms(max(decay, oscillation))
    rate, shape = 2 / (decay + oscillation), (oscillation - decay) / (oscillation + decay)
    above, here = 0.0, 1e-200
    for order in range(count - 1, -1, -1):
        out[order] = here
        above, here = here, order * rate * here - shape * above
        if abs(here) > 1e200:
            above, here = above * 1e-200, here * 1e-200
            for done in range(order, count):
                out[done] *= 1e-200
    trace = _kept(out, count, shape)
    for order in range(count):
        out[order] /= trace
    return count


@kernel
def conserve(
    result: Array, terms: Array, coefficients: Array, decay: float, oscillation: float
) -> None:
    """Give back what a series that ends with these two ``terms`` loses of the trace.

    It is next to nothing, but nothing ever damps it, so it would add up over a long run. The sum
    F_k + q F_(k−1) holds every conserved quantity 1 + q times, and the rest is no more than what
    was left out.
    """
    count, size = len(coefficients), len(result)
    shape = (oscillation - decay) / (oscillation + decay)
    missing = (1 - _kept(coefficients, count, shape)) / (1 + shape)
    last, before = terms[(count - 1) % 2 * size :], terms[count % 2 * size :]
    for index in range(size):
        result[index] += missing * (last[index] + shape * before[index])


@inline
def _kept(coefficients: Array, count: int, shape: float) -> float:
    """Return what ``count`` terms make of a conserved quantity, on which F_k = 1 + (−q)ᵏ."""
    kept, power = coefficients[0], 1.0
    for order in range(1, count):
        power *= -shape
        kept += coefficients[order] * (1 + power)
    return kept


@kernel
def interpolate(
    decay: float, oscillation: float, fractions: Array, readings: Array, scratch: Array, out: Array
) -> None:
    """Write the values at fractions of the step, from the values that each F_k gives."""
    for time in range(len(fractions)):
        count = fill_coefficients(decay * fractions[time], oscillation * fractions[time], scratch)
        for value in range(out.shape[1]):
            out[time, value] = 0.0
        for order in range(min(count, len(readings))):
            for value in range(out.shape[1]):
                out[time, value] += scratch[order] * readings[order, value]


@kernel
def read(readout: Bands, buffer: Array, out: Array) -> None:
    """Write the first ``len(out)`` values of a readout."""
    _read(_pointers(readout), pointer(buffer), pointer(out), 0, len(out))


@kernel
def add_terms(
    layout: Layout,
    drift: Bands,
    diagonal: Array,
    dephasing: Array,
    jumps: Bands,
    jumps_beside: Bands,
    readout: Bands,
    start: Array,
    terms: Array,
    result: Array,
    norms: Array,
    readings: Array,
    n_read: int,
    coefficients: Array,
    decay: float,
    oscillation: float,
    strips: Array,
    orders: tuple[int, int],
    blocks: tuple[int, int],
) -> int:
    """Add a range of terms to ``result``, for a range of block rows, and say how the series stands.

    Threads may take different rows of one term, each with its own ``strips``. ``terms`` holds the
    last two F_k, ``norms[k]`` the squared norm of each block row of F_k, and ``readings[k]`` its
    first ``n_read`` values. Returns the number of terms if the series has converged, else
    ``UNFINISHED`` or ``DIVERGED``.
    """
    n_blocks, halo, imaginary, stride, origin, size = layout
    planes = stride, imaginary
    own, ahead, beside = _pointers(drift), _pointers(jumps), _pointers(jumps_beside)
    buffers, summed, strip = pointer(terms), pointer(result), pointer(strips)
    rates, phases, first = pointer(diagonal), pointer(dephasing), pointer(start)
    n_jumps = len(jumps.starts) // (2 * n_blocks)
    scale, shape = 2 / (decay + oscillation), (oscillation - decay) / (oscillation + decay)
    zero = full(0.0), full(0.0)
    for order in range(orders[0], orders[1]):
        new, old = order % 2 * size + origin, (order + 1) % 2 * size + origin
        if order > 0 and blocks[0] == 0:
            place = (order - 1) * readings.shape[1]
            _read(_pointers(readout), buffers, pointer(readings), place, n_read, old - origin)
        verdict = _judge(pointer(norms), n_blocks, pointer(coefficients), len(coefficients), order)
        if verdict != UNFINISHED:
            return verdict
        memory = full(0.0 if order < 2 else 2 * shape if order == 2 else shape)
        weight = full(coefficients[order])
        for row in range(blocks[0], blocks[1]):
            top, norm = row * WIDTH * stride, 0.0
            for jump in range(n_jumps if order else 0):
                for column in range(max(0, row - halo // 2), n_blocks):
                    left = column * WIDTH
                    tile = _left(zero, ahead, jump * n_blocks + row, buffers, old + left, planes)
                    _put(strip, origin + jump * WIDTH * stride + left, planes, tile)
            for column in range(row, n_blocks):
                left = column * WIDTH
                at = top + left
                if order == 0:
                    tile = _get(first, origin + at, planes)
                    _put(summed, origin + at, planes, (weight * tile[0], weight * tile[1]))
                else:
                    real = down(rates, row * WIDTH) + (load(rates, left, 0) + full(decay))
                    for index in range(len(dephasing)):
                        line = index * imaginary
                        real = real + down(phases, line + row * WIDTH) * load(
                            phases, line + left, 0
                        )
                    imag = down(rates, imaginary + row * WIDTH) - load(rates, imaginary + left, 0)
                    tile = _get(buffers, old + at, planes)
                    tile = real * tile[0] - imag * tile[1], real * tile[1] + imag * tile[0]
                    tile = _left(tile, own, row, buffers, old + left, planes)
                    tile = _right(tile, own, column, buffers, old + top, planes)
                    tile = _right(tile, beside, column, strip, origin, planes)
                    tile = _mix(full(scale), tile, memory, _get(buffers, new + at, planes))
                    if row == column:  # or rounding would feed a part that is not Hermitian
                        tile = _mix(full(0.5), tile, full(0.5), _adjoint(tile))
                    partial = _get(summed, origin + at, planes)
                    _put(summed, origin + at, planes, _mix(weight, tile, full(1.0), partial))
                _put(buffers, new + at, planes, tile)
                norm += total(tile[0] * tile[0] + tile[1] * tile[1])
                if row < column <= row + halo:
                    _put(buffers, new + left * stride + row * WIDTH, planes, _adjoint(tile))
            norms[order, row] = norm
    return UNFINISHED


@inline
def _judge(norms: Any, n_blocks: int, coefficients: Any, count: int, order: int) -> int:
    """Say whether the terms below ``order`` end the series."""
    if order < 2:
        return UNFINISHED
    if order >= count - 1:
        return DIVERGED
    squared = 0.0
    for index in range((order - 2) * n_blocks, order * n_blocks):
        squared += norms[index]
    # Two neighbors never vanish together, unless the coefficients have begun to fall for good.
    norm, near = math.sqrt(squared), abs(coefficients[order]) + abs(coefficients[order + 1])
    if not near * norm < MAX_TERM:
        return DIVERGED
    for later in range(order, count):
        if abs(coefficients[later]) * norm > TOLERANCE:
            return UNFINISHED
    return order


@inline
def _left(tile: Any, bands: Any, block: int, data: Any, start: int, planes: Any) -> Any:
    """Add a tile of B ρ, where ``start`` is the top of its columns in ρ."""
    starts, sources, weights = bands
    real, imag = tile
    for band in range(starts[2 * block], starts[2 * block + 1]):
        weight = down(weights, band * WIDTH)
        source = _get(data, start + sources[band] * planes[0], planes)
        real, imag = real + weight * source[0], imag + weight * source[1]
    for band in range(starts[2 * block + 1], starts[2 * block + 2]):
        weight = down(weights, band * WIDTH)
        source = _get(data, start + sources[band] * planes[0], planes)
        real, imag = real - weight * source[1], imag + weight * source[0]
    return real, imag


@inline
def _right(tile: Any, bands: Any, block: int, data: Any, start: int, planes: Any) -> Any:
    """Add a tile of ρ B†, where ``start`` is the beginning of its rows in ρ."""
    starts, sources, weights = bands
    real, imag = tile
    for band in range(starts[2 * block], starts[2 * block + 1]):
        weight, source = load(weights, band * WIDTH, 0), _get(data, start + sources[band], planes)
        real, imag = real + weight * source[0], imag + weight * source[1]
    for band in range(starts[2 * block + 1], starts[2 * block + 2]):
        weight, source = load(weights, band * WIDTH, 0), _get(data, start + sources[band], planes)
        real, imag = real + weight * source[1], imag - weight * source[0]
    return real, imag


@inline
def _read(readout: Any, data: Any, out: Any, place: int, count: int, start: int = 0) -> None:
    starts, sources, weights = readout
    for value in range(count):
        summed = 0.0
        for entry in range(starts[value], starts[value + 1]):
            summed += weights[entry] * data[start + sources[entry]]
        out[place + value] = summed


@inline
def _pointers(bands: Bands) -> Any:
    return pointer(bands.starts), pointer(bands.sources), pointer(bands.weights)


@inline
def _get(data: Any, start: int, planes: Any) -> Any:
    stride, imaginary = planes
    return load(data, start, stride), load(data, start + imaginary, stride)


@inline
def _put(data: Any, start: int, planes: Any, tile: Any) -> None:
    stride, imaginary = planes
    store(data, start, stride, tile[0])
    store(data, start + imaginary, stride, tile[1])


@inline
def _mix(weight: Any, tile: Any, other_weight: Any, other: Any) -> Any:
    return weight * tile[0] + other_weight * other[0], weight * tile[1] + other_weight * other[1]


@inline
def _adjoint(tile: Any) -> Any:
    return transpose(tile[0]), full(0.0) - transpose(tile[1])
