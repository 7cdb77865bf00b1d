"""One step's measurement of a jump operator C, on kets in lanes. For a step of length h::

    a current y:   ψ → (1 + y C + (y² − h) C² / 2) ψ
    k clicks:      ψ → Cᵏ ψ

Outcomes are drawn from their laws to the order h², and exactly for coherent light.
"""

import math
from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline, uncounted
from qreverb.core.elementary import log
from qreverb.core.noise import normal_pair, random_bits, uniform_of
from qreverb.core.tiles import (
    WIDTH,
    in_lanes,
    load_lanes,
    pointer,
    store_lanes,
    sum_lanes,
)
from qreverb.quantum.solvers.bands import Bands, Indices
from qreverb.quantum.solvers.ket_lanes import (
    N_SPARE,
    Lanes,
    Planes,
    Rows,
    add_overlap,
    add_product,
    add_row,
    add_scaled,
    get,
    get_one,
    per_ket,
    planes,
    put,
    put_one,
    rows_of,
    squared,
    zero,
)

# A draw vectorizes only if all that it touches lies at known places of one array. These rows of
# ``spare`` hold the norms of ψ and Cψ, ⟨ψ|Cψ⟩, ⟨Cψ|C²ψ⟩, ⟨ψ|C²ψ⟩, the key and the time left, the
# outcome, and then the shares of ψ, Cψ and C²ψ in the next ket.
_NORMS, _ONCE, _TWICE, _ACROSS, _GIVEN, _RECORD, _SHARES = range(7)


class Channels(NamedTuple):
    """The C, one below the other. For each: whether it clicks, and its detector's efficiency."""

    operators: Bands
    counts: Indices
    efficiency: Array


class _Jump(NamedTuple):
    """All the C, the first row of one of them, and how many rows are in use."""

    operators: Rows
    top: int
    n_rows: int


class _Detector(NamedTuple):
    """One step of a channel. Its noise is the draw ``n_draws`` of each lane's key."""

    step: float
    efficiency: float
    n_draws: int


@uncounted
def measure(
    channels: Channels, channel: int, step: float, n_draws: int, lanes: Lanes, n_rows: int
) -> None:
    """Draw one channel's outcome in each lane, record it, and let it act on the ket."""
    operators = rows_of(channels.operators, channels.operators.weights, lanes.is_single)
    jump = _Jump(operators, channel * (lanes.kets.shape[1] // WIDTH - 2), n_rows)
    detector = _Detector(step, channels.efficiency[channel], n_draws)
    kets, once, records = planes(lanes.kets), planes(lanes.first), pointer(lanes.records)
    spare = Planes(pointer(lanes.spare), (N_SPARE + 2) * WIDTH)
    put(spare, _GIVEN, (load_lanes(pointer(lanes.keys), 0), in_lanes(step)))
    put(spare, _RECORD, zero())
    if channels.counts[channel]:
        _count(jump, detector, kets, once, spare)
    else:
        _read_current(jump, detector, kets, once, planes(lanes.second), spare)
    place = channel * WIDTH
    store_lanes(records, place, load_lanes(records, place) + get(spare, _RECORD)[0])


@inline
def _count(jump: _Jump, detector: _Detector, kets: Planes, once: Planes, spare: Planes) -> None:
    """Let clicks come one after the other, each at the rate of the ket that the last one left."""
    n_clicks = 0
    while True:
        _apply(jump, kets, once, spare, _NORMS)
        _draw_click(detector, n_clicks, spare)
        (quiet, clicked), n_clicks = get(spare, _SHARES), n_clicks + 1
        if sum_lanes(quiet) == WIDTH:
            return
        for row in range(jump.n_rows):
            value = add_scaled(zero(), quiet, get(kets, row))
            put(kets, row, add_scaled(value, clicked, get(once, row)))


@inline
def _read_current(
    jump: _Jump, detector: _Detector, kets: Planes, once: Planes, twice: Planes, spare: Planes
) -> None:
    _put_sums(jump, spare, _ONCE, _apply(jump, kets, once, spare, _NORMS))
    _put_sums(jump, spare, _TWICE, _apply(jump, once, twice, spare, _ACROSS))
    overlap = zero()
    for row in range(jump.n_rows):
        overlap = add_overlap(overlap, get(kets, row), get(twice, row))
    _put_sums(jump, spare, _ACROSS, overlap)
    _draw_current(detector, spare)
    shares = get(spare, _SHARES), get(spare, _SHARES + 1), get(spare, _SHARES + 2)
    for row in range(jump.n_rows):
        value = add_product(zero(), shares[0], get(kets, row))
        value = add_product(value, shares[1], get(once, row))
        put(kets, row, add_product(value, shares[2], get(twice, row)))


@inline
def _apply(jump: _Jump, kets: Planes, out: Planes, spare: Planes, place: int) -> Any:
    """Write Cψ, and the squared norms of ψ and Cψ to a row of ``spare``. Return ⟨ψ|Cψ⟩ by lane."""
    overlap, (norm, image_norm) = zero(), zero()
    for row in range(jump.n_rows):
        ket, image = get(kets, row), add_row(zero(), jump.operators, jump.top + row, kets)
        put(out, row, image)
        overlap = add_overlap(overlap, ket, image)
        norm, image_norm = norm + squared(ket), image_norm + squared(image)
    _put_sums(jump, spare, place, (norm, image_norm))
    return overlap


@inline
def _put_sums(jump: _Jump, spare: Planes, row: int, sums: Any) -> None:
    is_single = jump.operators.is_single
    put(spare, row, (per_ket(sums[0], is_single), per_ket(sums[1], is_single)))


@inline
def _draw_click(detector: _Detector, n_clicks: int, spare: Planes) -> None:
    """Draw whether the next click comes in the time left, and write the shares of ψ and Cψ."""
    for lane in range(WIDTH):
        given, norms = get_one(spare, _GIVEN, lane), get_one(spare, _NORMS, lane)
        bits = random_bits(random_bits(int(given.real), detector.n_draws), n_clicks)
        inverse = 1 / norms.imag
        left = given.imag + log(uniform_of(bits)) * norms.real * inverse
        clicks = left > 0
        seen = clicks & (uniform_of(random_bits(bits, 0)) < detector.efficiency)
        put_one(spare, _GIVEN, lane, complex(given.real, left))
        put_one(spare, _SHARES, lane, complex(1.0 - clicks, math.sqrt(inverse) if clicks else 0.0))
        put_one(spare, _RECORD, lane, get_one(spare, _RECORD, lane) + 1.0 * seen)


@inline
def _draw_current(detector: _Detector, spare: Planes) -> None:
    """Draw the current, and write the shares of ψ, Cψ and C²ψ.

    The expansion is about ⟨C⟩, so that it is exact for a coherent state however bright.
    """
    step, efficiency, n_draws = detector
    seen, missed = math.sqrt(efficiency), math.sqrt((1 - efficiency) * step)
    for lane in range(WIDTH):
        norms = get_one(spare, _NORMS, lane)
        inverse = 1 / norms.real
        mean, flux = inverse * get_one(spare, _ONCE, lane), inverse * norms.imag
        skew = inverse * get_one(spare, _TWICE, lane).real - flux * mean.real
        square = inverse * get_one(spare, _ACROSS, lane).real
        excess = 2 * (flux + square) - 4 * mean.real * mean.real
        first, second = normal_pair(int(get_one(spare, _GIVEN, lane).real), n_draws)
        current = step * (2 * mean.real + step * skew)
        current += first * math.sqrt(step * abs(1 + step * excess))
        scale, rest = math.sqrt(inverse), current - step * mean
        half = 0.5 * (rest * rest - step)
        put_one(spare, _RECORD, lane, complex(seen * current + missed * second))
        put_one(spare, _SHARES, lane, scale * (1 - mean * (rest - mean * half)))
        put_one(spare, _SHARES + 1, lane, scale * (rest - 2 * mean * half))
        put_one(spare, _SHARES + 2, lane, scale * half)
