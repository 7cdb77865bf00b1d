"""Quantum trajectories, by a scheme whose error falls as the square of the step.

In the middle of each step, each jump operator C is measured for the whole of that step. In between,
the kets drift exactly. Every other step takes the C in reverse order, which cancels what each one's
law ignores of the others. Before each such pair, the kets set its length and the shells in use.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel, uncounted
from qreverb.core.noise import random_bits
from qreverb.quantum.solvers import drift, outcomes, shells
from qreverb.quantum.solvers.bands import Indices
from qreverb.quantum.solvers.drift import Drift, Ellipse
from qreverb.quantum.solvers.ket_lanes import SPAN, get, largest, put, squared, zero
from qreverb.quantum.solvers.outcomes import Channels, Lanes
from qreverb.quantum.solvers.shells import Spread
from qreverb.quantum.solvers.tiles import WIDTH, in_lanes, load_lanes, pointer, store_lanes

# A step times the rate at which the present state changes what the C see of it. Against the master
# equation, this keeps the bias several times below the sampling error of 1,000 records.
_PACE = 0.4
N_RATES = 3
"""The gauges that set the step."""


class Plan(NamedTuple):
    """What is the same for all copies. Up to ``keys``, each has a row for each hold.

    Attributes:
        factors: Those of the drift's layers: 1, and then the inputs.
        products: The size of each pair of those.
        low: The least frequency of the drift, within each shell.
        high: The largest.
        keys: Of the noise.
        most_decay: The drift's fastest, within each shell.
        spread: Of kets through the shells.
        window: The time of one sample.
    """

    factors: Array
    products: Array
    low: Array
    high: Array
    keys: Indices
    most_decay: Array
    spread: Spread
    window: float


class Gauges(NamedTuple):
    """Means over the kets' populations.

    Attributes:
        layers: What each of a plan's ``products`` adds to the first three rows of weights.
        weights: Rows with one for each basis state. They hold its squared rate of jumps, its
            squared frequency as the C see it, how fast jumps raise the sum of those, and
            then whether it is on each edge of the space.
        readings: What each row reads, in lanes.
        peaks: The most that it has read in the present hold.
        populations: Of each shell, in lanes.
    """

    layers: Array
    weights: Array
    readings: Array
    peaks: Array
    populations: Array


class Room(NamedTuple):
    """An equation, with the work space of one thread."""

    channels: Channels
    drift: Drift
    gauges: Gauges
    lanes: Lanes


@kernel
def follow(
    plan: Plan, room: Room, kets: Array, n_copies: int, limit: float, out: Array, edges: Array
) -> int:
    """Take the sets of lanes ``kets[0]`` through holds, and add their records' sum to ``out``.

    Return the number of holds before the first in which the copies' mean population on an edge
    passes ``limit``. The kets after n holds are ``kets[n % 2]``, and ``edges`` gets the peaks.
    """
    sums, lanes = np.empty(len(edges)), room.lanes
    for hold in range(len(plan.keys)):
        sums[:] = 0.0
        _combine(plan.factors[hold], room.drift.layers, room.drift.present)
        _combine(plan.products[hold], room.gauges.layers, room.gauges.weights[:N_RATES].reshape(-1))
        for first in range(0, n_copies, WIDTH):
            n_lanes = min(WIDTH, n_copies - first)
            for lane in range(WIDTH):  # Lanes that are left over repeat a copy, noise and all.
                lanes.keys[lane] = random_bits(plan.keys[hold], first + lane % n_lanes)
            _copy(kets[hold % 2, first // WIDTH], lanes.kets)
            _hold(plan, hold, room, n_lanes, out[hold])
            _copy(lanes.kets, kets[1 - hold % 2, first // WIDTH])
            is_over = False
            for edge in range(len(edges)):
                for lane in range(n_lanes):
                    sums[edge] += room.gauges.peaks[N_RATES + edge, lane]
                is_over |= sums[edge] > limit * n_copies
            if is_over or first + n_lanes == n_copies:
                for edge in range(len(edges)):
                    edges[edge] = max(edges[edge], sums[edge] / (first + n_lanes))
            if is_over:
                return hold
    return len(plan.keys)


@uncounted
def _hold(plan: Plan, hold: int, room: Room, n_lanes: int, out: Array) -> None:
    """Take one set of lanes through a hold."""
    channels, equation, gauges, lanes = room
    ends, n_channels = plan.spread.ends, len(channels.counts)
    in_use, n_rows, ellipse = len(ends), 0, Ellipse(0.0, 0.0, 0j)
    owed, prepared, n_terms, n_draws = 0.0, 0.0, 0, 0
    gauges.peaks[:] = 0.0
    for sample in range(len(out)):
        lanes.records[:] = 0.0
        left = plan.window
        while left > 0:
            _gauge(gauges, lanes, ends, in_use)
            speed = drift.squared_speed(equation, lanes, ends[min(in_use, len(ends) - 1)])
            step = min(left / 2, _longest_step(gauges.readings, speed, plan.window))
            needed = shells.needed(plan.spread, hold, gauges.populations, in_use, owed + 2 * step)
            if ends[needed - 1] != n_rows:
                _clear(lanes, ends[needed - 1], ends[in_use - 1])
                in_use, n_rows, top, prepared = needed, ends[needed - 1], needed - 1, 0.0
                low, high = plan.low[hold, top], plan.high[hold, top]
                ellipse = drift.confine(equation, n_rows, low, high, plan.most_decay[top])
            n_pairs = np.ceil(left / (2 * min(step, drift.longest(ellipse))))
            step = left / (2 * n_pairs)
            left = left - 2 * step if n_pairs > 1 else 0.0
            for turn in range(2):
                if abs(owed + step / 2 - prepared) > 1e-12 * step:
                    prepared = owed + step / 2
                    n_terms = drift.prepare(equation, ellipse, prepared)
                drift.apply(equation, ellipse, n_terms, lanes, n_rows)
                owed = step / 2
                for index in range(n_channels):
                    channel = n_channels - 1 - index if turn else index
                    outcomes.measure(channels, channel, step, n_draws, lanes, n_rows)
                    n_draws += 1
        for port in range(out.shape[1]):
            for lane in range(n_lanes):
                out[sample, port] += lanes.records[port, lane]
    drift.apply(equation, ellipse, drift.prepare(equation, ellipse, owed), lanes, n_rows)
    _gauge(gauges, lanes, ends, in_use)


@uncounted
def _gauge(gauges: Gauges, lanes: Lanes, ends: Indices, in_use: int) -> None:
    """Normalize the kets, and read the gauges and the shells' populations."""
    kets, spare, n_rows = pointer(lanes.kets), pointer(lanes.spare), ends[in_use - 1]
    populations, weights = pointer(lanes.first), pointer(gauges.weights)
    norm = in_lanes(0.0)
    for row in range(n_rows):
        norm = norm + squared(get(kets, row))
    store_lanes(spare, 0, norm)
    for lane in range(WIDTH):
        spare[lane] = 1 / math.sqrt(spare[lane])
    scale = load_lanes(spare, 0)
    for shell in range(in_use):
        total = in_lanes(0.0)
        for row in range(ends[shell - 1] if shell else 0, ends[shell]):
            real, imag = get(kets, row)
            put(kets, row, (scale * real, scale * imag))
            population = squared(get(kets, row))
            store_lanes(populations, row * SPAN, population)
            total = total + population
        store_lanes(pointer(gauges.populations), shell * WIDTH, total)
    for gauge in range(len(gauges.weights)):
        total, first = in_lanes(0.0), gauge * gauges.weights.shape[1]
        for row in range(n_rows):
            total = total + in_lanes(weights[first + row]) * load_lanes(populations, row * SPAN)
        store_lanes(pointer(gauges.readings), gauge * WIDTH, total)
        for lane in range(WIDTH):
            gauges.peaks[gauge, lane] = max(gauges.peaks[gauge, lane], gauges.readings[gauge, lane])


@inline
def _longest_step(readings: Array, squared_speed: float, window: float) -> float:
    """Keep to the present rates, and to those that the drift or a jump may bring within the step.

    A window's signal over its noise grows as the root of its jumps, so the bias must fall.
    """
    gauges = pointer(readings)
    flux, frequency, ahead = largest(gauges, 0), largest(gauges, WIDTH), largest(gauges, 2 * WIDTH)
    rate = math.sqrt(flux + max(frequency, squared_speed))
    if ahead > rate * rate * rate:
        rate = ahead ** (1 / 3)
    return _PACE / (rate * math.sqrt(math.sqrt(1 + math.sqrt(flux) * window)))


@uncounted
def _clear(lanes: Lanes, start: int, end: int) -> None:
    for row in range(start, end):
        put(pointer(lanes.kets), row, zero())
        put(pointer(lanes.first), row, zero())
        put(pointer(lanes.second), row, zero())


@uncounted
def _combine(factors: Array, layers: Array, out: Array) -> None:
    out[:] = 0.0
    for layer in range(len(factors)):
        for index in range(len(out)):
            out[index] += factors[layer] * layers[layer, index]


@uncounted
def _copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
