"""Quantum trajectories, by a scheme whose error falls as the square of the step.

Between measurements a ket drifts under A = −i H − Σ C† C / 2, exactly, as a Faber series. In the
middle of each step of length h, each C is measured for the whole of that step:

    a current y:   ψ → (1 + y C + (y² − h) C² / 2) ψ
    k clicks:      ψ → Cᵏ ψ,  for k = 0, 1 or 2

Outcomes are drawn from their laws to the order h², which need only Cψ and C²ψ. Every other step
takes the C in reverse order, which cancels what each one's law ignores of the others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel, subroutine
from qreverb.core.noise import normal_pair, random_bits, uniform_of
from qreverb.quantum.solvers import faber
from qreverb.quantum.solvers.bands import Bands, Complex, Indices
from qreverb.quantum.solvers.ket_lanes import (
    SPAN,
    add_product,
    add_row,
    add_scaled,
    get,
    get_one,
    put,
    put_one,
    squared,
    zero,
)
from qreverb.quantum.solvers.tile_matrices import pointers
from qreverb.quantum.solvers.tiles import WIDTH, in_lanes, load_lanes, pointer, store_lanes

# A step times the rate at which the present state changes what the C see of it. Against the master
# equation, this keeps the bias several times below the sampling error of 1,000 records.
_PACE = 0.4
_NEGLIGIBLE = 1e-6  # of a term of the drift's series
# The most that one series spans, in radians and in decay times.
MAX_RADIANS, _MAX_DECAY = 100.0, 4.0
N_SPARE = 8
"""The amplitudes of work space that hold the sums and coefficients of one measurement."""


class Channels(NamedTuple):
    """The C, one below the other. For each: whether it clicks, and its detector's efficiency."""

    operators: Bands
    counts: Indices
    efficiency: Array


class Plan(NamedTuple):
    """What is the same for all copies. Apart from ``window``, each has a row for each hold.

    Attributes:
        drift: Z = (A − its center) / s off the diagonal, as in ``faber``.
        diagonal: The diagonal of Z.
        axes: The half-axes a and b of an ellipse around A's numerical range, and how far right of
            zero it reaches.
        gauges: Rows with a weight for each basis state: its squared rate of jumps, its squared
            frequency as the C see it, and then whether it is on each edge of the space.
        keys: Of the noise.
        window: The time of one sample.
    """

    drift: Bands
    diagonal: Complex
    axes: Array
    gauges: Array
    keys: Indices
    window: float


class Room(NamedTuple):
    """Work space for one set of lanes.

    Attributes:
        kets: Theirs.
        first: Room for as many.
        second: And again.
        spare: ``N_SPARE`` amplitudes.
        keys: Of each lane's noise.
        records: Each channel's sum over the present window, in lanes.
        gauged: What each gauge reads, in lanes.
        peaks: The most that it has read in the present hold.
        coefficients: Those of the drift's series.
    """

    kets: Array
    first: Array
    second: Array
    spare: Array
    keys: Indices
    records: Array
    gauged: Array
    peaks: Array
    coefficients: Array


@kernel
def follow(
    channels: Channels,
    plan: Plan,
    room: Room,
    kets: Complex,
    limit: float,
    out: Array,
    edges: Array,
) -> int:
    """Take the kets ``kets[0]`` through holds, and add the sum of their records to ``out``.

    Return the number of holds before the first in which the copies' mean population on an edge
    passes ``limit``. The kets after n holds are ``kets[n % 2]``, and ``edges`` gets the peaks.
    """
    n_copies, size = kets.shape[1:]
    sums = np.empty(len(edges))
    for hold in range(len(plan.keys)):
        sums[:] = 0.0
        for first in range(0, n_copies, WIDTH):
            n_lanes = min(WIDTH, n_copies - first)
            for lane in range(WIDTH):  # Lanes that are left over repeat a copy, noise and all.
                copy = first + lane % n_lanes
                room.keys[lane] = random_bits(plan.keys[hold], copy)
                for row in range(size):
                    put_one(room.kets, row, lane, kets[hold % 2, copy, row])
            _hold(channels, plan, hold, room, n_lanes, out[hold])
            for lane in range(n_lanes):
                scale = 1 / math.sqrt(room.spare[lane])
                for row in range(size):
                    kets[1 - hold % 2, first + lane, row] = scale * get_one(room.kets, row, lane)
                for edge in range(len(edges)):
                    sums[edge] += room.peaks[2 + edge, lane]
            is_over = False
            for edge in range(len(edges)):
                is_over |= sums[edge] > limit * n_copies
            if is_over or first + n_lanes == n_copies:
                for edge in range(len(edges)):
                    edges[edge] = max(edges[edge], sums[edge] / (first + n_lanes))
            if is_over:
                return hold
    return len(plan.keys)


@subroutine
def _hold(channels: Channels, plan: Plan, hold: int, room: Room, n_lanes: int, out: Array) -> None:
    """Take one set of lanes through a hold. Leave their squared norms at the start of ``spare``."""
    n_channels, gauges, axes = len(channels.counts), plan.gauges[hold], plan.axes[hold]
    drift = (
        pointer(plan.drift.starts),
        pointer(plan.drift.sources),
        pointer(plan.drift.weights[hold]),
    )
    diagonal, shape = pointer(plan.diagonal[hold]), faber.shape_of(axes[0], axes[1])
    longest = min(MAX_RADIANS / axes[1], _MAX_DECAY / axes[0])
    owed, prepared, n_terms, n_draws = 0.0, 0.0, 0, 0
    room.peaks[:] = 0.0
    for sample in range(len(out)):
        room.records[:] = 0.0
        left = plan.window
        while left > 0:
            _gauge(gauges, room)
            n_pairs = np.ceil(left / (2 * min(longest, _longest_step(room.gauged, plan.window))))
            step = left / (2 * n_pairs)
            left = left - 2 * step if n_pairs > 1 else 0.0
            for turn in range(2):
                if abs(owed + step / 2 - prepared) > 1e-12 * step:
                    prepared = owed + step / 2
                    n_terms = _prepare(axes, prepared, room.coefficients)
                _drift(drift, diagonal, shape, n_terms, room)
                owed = step / 2
                for index in range(n_channels):
                    channel = n_channels - 1 - index if turn else index
                    _measure(channels, channel, step, n_draws, room)
                    n_draws += 1
        for port in range(out.shape[1]):
            for lane in range(n_lanes):
                out[sample, port] += room.records[port, lane]
    _drift(drift, diagonal, shape, _prepare(axes, owed, room.coefficients), room)
    _gauge(gauges, room)


@subroutine
def _gauge(gauges: Array, room: Room) -> None:
    """Read each gauge's mean over the populations."""
    kets, populations, gauged = pointer(room.kets), pointer(room.first), pointer(room.gauged)
    weights, size, norm = pointer(gauges), gauges.shape[1], in_lanes(0.0)
    for row in range(size):
        population = squared(get(kets, row))
        store_lanes(populations, row * WIDTH, population)
        norm = norm + population
    store_lanes(pointer(room.spare), 0, norm)
    for gauge in range(len(gauges)):
        total = in_lanes(0.0)
        for row in range(size):
            weight = in_lanes(weights[gauge * size + row])
            total = total + weight * load_lanes(populations, row * WIDTH)
        store_lanes(gauged, gauge * WIDTH, total)
        for lane in range(WIDTH):
            room.gauged[gauge, lane] /= room.spare[lane]
            room.peaks[gauge, lane] = max(room.peaks[gauge, lane], room.gauged[gauge, lane])


@inline
def _longest_step(gauged: Array, window: float) -> float:
    """A window's signal over its noise grows as the root of its jumps, so the bias must fall."""
    flux, frequency = 0.0, 0.0
    for lane in range(WIDTH):
        flux, frequency = max(flux, gauged[0, lane]), max(frequency, gauged[1, lane])
    return _PACE / math.sqrt((flux + frequency) * math.sqrt(1 + math.sqrt(flux) * window))


@subroutine
def _prepare(axes: Array, time: float, coefficients: Array) -> int:
    """Write the coefficients of the drift for some time, and return how many are needed."""
    count = faber.fill_coefficients(axes[0] * time, axes[1] * time, coefficients)
    scale = math.exp(axes[2] * time)
    for order in range(count):
        coefficients[order] *= scale
    while count > 2 and abs(coefficients[count - 1]) < _NEGLIGIBLE:
        count -= 1
    return count


@subroutine
def _drift(drift: Any, diagonal: Any, shape: float, n_terms: int, room: Room) -> None:
    """Sum the series by Clenshaw's recurrence: b_k = c_k ψ + Z b_(k+1) + q b_(k+2)."""
    kets, last, before = pointer(room.kets), pointer(room.first), pointer(room.second)
    size, weight = len(room.kets) // SPAN, room.coefficients[n_terms - 1]
    for row in range(size):
        put(last, row, add_scaled(zero(), weight, get(kets, row)))
        put(before, row, zero())
    for order in range(n_terms - 2, -1, -1):
        weight, memory = room.coefficients[order], shape if order else 2 * shape
        target = before if order else kets
        for row in range(size):
            value = add_scaled(add_scaled(zero(), weight, get(kets, row)), memory, get(before, row))
            own = in_lanes(diagonal[row].real), in_lanes(diagonal[row].imag)
            put(target, row, add_row(add_product(value, own, get(last, row)), drift, row, last))
        last, before = before, last


@subroutine
def _measure(channels: Channels, channel: int, step: float, n_draws: int, room: Room) -> None:
    """Draw one channel's outcome in each lane, record it, and let it act on the ket."""
    kets, once, twice = pointer(room.kets), pointer(room.first), pointer(room.second)
    size, spare, jumps = len(room.kets) // SPAN, pointer(room.spare), pointers(channels.operators)
    _apply(jumps, channel * size, size, kets, once, spare, 0)
    _apply(jumps, channel * size, size, once, twice, spare, 2)
    keys, record = pointer(room.keys), pointer(room.records[channel])
    if channels.counts[channel]:
        if not _draw_clicks(spare, step, channels.efficiency[channel], keys, n_draws, record):
            return
    else:
        total = in_lanes(0.0)
        for row in range(size):
            ket, image = get(kets, row), get(twice, row)
            total = total + ket[0] * image[0] + ket[1] * image[1]
        store_lanes(spare, 4 * SPAN, total)
        _draw_current(spare, step, channels.efficiency[channel], keys, n_draws, record)
    for row in range(size):
        value = add_product(zero(), get(spare, 5), get(kets, row))
        value = add_product(value, get(spare, 6), get(once, row))
        put(kets, row, add_product(value, get(spare, 7), get(twice, row)))


@inline
def _apply(jumps: Any, top: int, size: int, kets: Any, out: Any, sums: Any, place: int) -> None:
    """Write Cψ. Two amplitudes of ``sums`` get ⟨ψ|Cψ⟩, and the squared norms of ψ and Cψ."""
    real, imag = zero()
    norm, image_norm = zero()
    for row in range(size):
        ket, image = get(kets, row), add_row(zero(), jumps, top + row, kets)
        put(out, row, image)
        real = real + ket[0] * image[0] + ket[1] * image[1]
        imag = imag + ket[0] * image[1] - ket[1] * image[0]
        norm, image_norm = norm + squared(ket), image_norm + squared(image)
    put(sums, place, (real, imag))
    put(sums, place + 1, (norm, image_norm))


@inline
def _draw_current(
    spare: Any, step: float, efficiency: float, keys: Any, n_draws: int, record: Any
) -> None:
    """Write the coefficients of ψ, Cψ and C²ψ as the last three amplitudes of ``spare``.

    The expansion is about ⟨C⟩, so that it is exact for a coherent state however bright.
    """
    seen, missed = math.sqrt(efficiency), math.sqrt((1 - efficiency) * step)
    for lane in range(WIDTH):
        inverse = 1 / get_one(spare, 1, lane).real
        mean, flux = inverse * get_one(spare, 0, lane), inverse * get_one(spare, 1, lane).imag
        skew = inverse * get_one(spare, 2, lane).real - flux * mean.real
        excess = 2 * (flux + inverse * get_one(spare, 4, lane).real) - 4 * mean.real * mean.real
        first, second = normal_pair(keys[lane], n_draws)
        current = step * (2 * mean.real + step * skew)
        current += first * math.sqrt(step * abs(1 + step * excess))
        record[lane] += seen * current + missed * second
        scale, rest = math.sqrt(inverse), current - step * mean
        half = 0.5 * (rest * rest - step)
        put_one(spare, 5, lane, scale * (1 - mean * (rest - mean * half)))
        put_one(spare, 6, lane, scale * (rest - 2 * mean * half))
        put_one(spare, 7, lane, scale * half)


@inline
def _draw_clicks(
    spare: Any, step: float, efficiency: float, keys: Any, n_draws: int, record: Any
) -> bool:
    """Do the same for clicks, and tell whether there was any."""
    has_clicked = False
    for lane in range(WIDTH):
        norm, flux = get_one(spare, 1, lane).real, get_one(spare, 1, lane).imag
        pairs = get_one(spare, 3, lane).imag
        two = step * step * pairs / 2
        bits = random_bits(keys[lane], n_draws)
        drawn = uniform_of(bits) * (norm + step * flux / 2)
        clicks = 2 if drawn < two else 1 if drawn < step * flux else 0
        for count in range(3):
            put_one(spare, 5 + count, lane, 0j)
        put_one(spare, 5 + clicks, lane, 1 / math.sqrt((norm, flux, pairs)[clicks]) + 0j)
        for click in range(clicks):
            record[lane] += uniform_of(random_bits(bits, click)) < efficiency
        has_clicked |= clicks > 0
    return has_clicked
