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
from qreverb.quantum.solvers.bands import Bands, Indices
from qreverb.quantum.solvers.ket_lanes import (
    SPAN,
    add_overlap,
    add_product,
    add_row,
    get,
    get_one,
    put,
    put_one,
    squared,
    zero,
)
from qreverb.quantum.solvers.tile_matrices import pointers
from qreverb.quantum.solvers.tiles import WIDTH, in_lanes, load_lanes, pointer, store_lanes

N_SPARE = 8
"""The amplitudes of work space that hold the sums and coefficients of one measurement."""


class Channels(NamedTuple):
    """The C, one below the other. For each: whether it clicks, and its detector's efficiency."""

    operators: Bands
    counts: Indices
    efficiency: Array


class Lanes(NamedTuple):
    """Eight copies. Beyond the rows in use, the first three are zero.

    Attributes:
        kets: Theirs.
        first: Room for as many.
        second: And again.
        spare: ``N_SPARE`` amplitudes.
        keys: Of each lane's noise.
        records: Each channel's sum over the present window, in lanes.
    """

    kets: Array
    first: Array
    second: Array
    spare: Array
    keys: Indices
    records: Array


class _Jump(NamedTuple):
    """The pointers of all the C, the first row of one of them, and how many rows are in use."""

    operators: Any
    top: int
    n_rows: int


class _Detector(NamedTuple):
    """One step of a channel. Its noise is the draw ``n_draws`` of each lane's key."""

    step: float
    efficiency: float
    keys: Any
    n_draws: int
    record: Any


@uncounted
def measure(
    channels: Channels, channel: int, step: float, n_draws: int, lanes: Lanes, n_rows: int
) -> None:
    """Draw one channel's outcome in each lane, record it, and let it act on the ket."""
    jump = _Jump(pointers(channels.operators), channel * (len(lanes.kets) // SPAN), n_rows)
    detector = _Detector(
        step,
        channels.efficiency[channel],
        pointer(lanes.keys),
        n_draws,
        pointer(lanes.records[channel]),
    )
    kets, once, spare = pointer(lanes.kets), pointer(lanes.first), pointer(lanes.spare)
    if channels.counts[channel]:
        _count(jump, detector, kets, once, spare)
    else:
        _read_current(jump, detector, kets, once, pointer(lanes.second), spare)


@inline
def _count(jump: _Jump, detector: _Detector, kets: Any, once: Any, spare: Any) -> None:
    """Let clicks come one after the other, each at the rate of the ket that the last one left."""
    step, efficiency, keys, n_draws, record = detector
    left, keep, take, n_clicks = 4 * SPAN, 5 * SPAN, 6 * SPAN, 0
    store_lanes(spare, left, in_lanes(step))
    while True:
        _apply(jump, kets, once, spare, 0)
        n_lanes = 0
        for lane in range(WIDTH):
            norm, flux = get_one(spare, 1, lane).real, get_one(spare, 1, lane).imag
            bits = random_bits(random_bits(keys[lane], n_draws), n_clicks)
            inverse = 1 / flux
            time = spare[left + lane] + log(uniform_of(bits)) * norm * inverse
            clicks = time > 0
            spare[left + lane], spare[keep + lane] = time, not clicks
            spare[take + lane] = math.sqrt(inverse) if clicks else 0.0
            record[lane] += clicks & (uniform_of(random_bits(bits, 0)) < efficiency)
            n_lanes += clicks
        if not n_lanes:
            return
        kept, taken, n_clicks = load_lanes(spare, keep), load_lanes(spare, take), n_clicks + 1
        for row in range(jump.n_rows):
            ket, image = get(kets, row), get(once, row)
            put(kets, row, (kept * ket[0] + taken * image[0], kept * ket[1] + taken * image[1]))


@inline
def _read_current(
    jump: _Jump, detector: _Detector, kets: Any, once: Any, twice: Any, spare: Any
) -> None:
    _apply(jump, kets, once, spare, 0)
    _apply(jump, once, twice, spare, 2)
    overlap = zero()
    for row in range(jump.n_rows):
        overlap = add_overlap(overlap, get(kets, row), get(twice, row))
    put(spare, 4, overlap)
    _draw_current(detector, spare)
    weights = get(spare, 5), get(spare, 6), get(spare, 7)
    for row in range(jump.n_rows):
        value = add_product(zero(), weights[0], get(kets, row))
        value = add_product(value, weights[1], get(once, row))
        put(kets, row, add_product(value, weights[2], get(twice, row)))


@inline
def _apply(jump: _Jump, kets: Any, out: Any, sums: Any, place: int) -> None:
    """Write Cψ. Two amplitudes of ``sums`` get ⟨ψ|Cψ⟩, and the squared norms of ψ and Cψ."""
    overlap, (norm, image_norm) = zero(), zero()
    for row in range(jump.n_rows):
        ket, image = get(kets, row), add_row(zero(), jump.operators, jump.top + row, kets)
        put(out, row, image)
        overlap = add_overlap(overlap, ket, image)
        norm, image_norm = norm + squared(ket), image_norm + squared(image)
    put(sums, place, overlap)
    put(sums, place + 1, (norm, image_norm))


@inline
def _draw_current(detector: _Detector, spare: Any) -> None:
    """Write the coefficients of ψ, Cψ and C²ψ as the last three amplitudes of ``spare``.

    The expansion is about ⟨C⟩, so that it is exact for a coherent state however bright.
    """
    step, efficiency, keys, n_draws, record = detector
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
