"""Quantum trajectories, by a scheme whose error falls as the square of the step.

In the middle of each step, each jump operator C is measured for the whole of that step. In between,
the kets drift exactly. Every other step takes the C in reverse order, which cancels what each one's
law ignores of the others. Before each such pair, the kets set its length and the shells in use.
"""

from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.noise import random_bits
from qreverb.core.tiles import WIDTH, sum_lanes
from qreverb.quantum.solvers import drift, outcomes, pace, shells
from qreverb.quantum.solvers.bands import Indices
from qreverb.quantum.solvers.drift import Drift, Ellipse
from qreverb.quantum.solvers.ket_lanes import Lanes, get, planes, put, squared, zero
from qreverb.quantum.solvers.liouvillian import weigh
from qreverb.quantum.solvers.outcomes import Channels
from qreverb.quantum.solvers.pace import N_RATES, Gauges
from qreverb.quantum.solvers.shells import Spread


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
    sums, lanes, ends = np.empty(len(edges)), room.lanes, plan.spread.ends
    each, rates = 1 if lanes.is_single else WIDTH, room.gauges.weights[:N_RATES].reshape(-1)
    for hold in range(len(plan.keys)):
        sums[:] = 0.0
        shells.set_thresholds(plan.spread, hold)
        weigh(room.drift.bands.weights, plan.factors[hold, 1:], room.drift.present)
        weigh(room.gauges.layers, plan.products[hold, 1:], rates)
        for first in range(0, n_copies, each):
            n_lanes = min(each, n_copies - first)
            for lane in range(WIDTH):  # Lanes that are left over repeat a copy, noise and all.
                lanes.keys[lane] = random_bits(plan.keys[hold], first + lane % n_lanes) >> 11
            in_use = _take(kets[hold % 2, first // each], lanes, ends)
            n_rows = _hold(plan, hold, room, in_use, n_lanes, out[hold])
            _leave(lanes, kets[1 - hold % 2, first // each], n_rows, ends[-1])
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
def _hold(plan: Plan, hold: int, room: Room, in_use: int, n_lanes: int, out: Array) -> int:
    """Take one set of lanes through a hold, and return the number of rows in use at its end."""
    channels, equation, gauges, lanes = room
    ends, n_channels = plan.spread.ends, len(channels.counts)
    n_rows, ellipse = 0, Ellipse(0.0, 0.0, 0j)
    owed, prepared, n_terms, n_draws = 0.0, 0.0, 0, 0
    gauges.peaks[:] = 0.0
    for sample in range(len(out)):
        lanes.records[:] = 0.0
        left = plan.window
        while left > 0:
            pace.read(gauges, lanes, ends, in_use)
            speed = drift.squared_speed(equation, lanes, ends[min(in_use, len(ends) - 1)])
            step = min(left / 2, pace.longest_step(gauges, speed, plan.window))
            needed = shells.needed(plan.spread, hold, gauges.populations, in_use, owed + 2 * step)
            if ends[needed - 1] != n_rows:
                _clear(lanes, ends[needed - 1], ends[in_use - 1])
                in_use, n_rows, top, prepared = needed, ends[needed - 1], needed - 1, 0.0
                low, high = plan.low[hold, top], plan.high[hold, top]
                ellipse = drift.confine(equation, lanes, n_rows, low, high, plan.most_decay[top])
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
    pace.read(gauges, lanes, ends, in_use)
    return n_rows


@uncounted
def _take(source: Array, lanes: Lanes, ends: Indices) -> int:
    """Put kets in the lanes, which are empty. Return the number of shells that they fill."""
    kets, in_use, row = planes(source), len(ends), ends[-1]
    while row > 1 and sum_lanes(squared(get(kets, row - 1))) == 0:
        row -= 1
    while in_use > 1 and ends[in_use - 2] >= row:
        in_use -= 1
    for row in range(ends[in_use - 1]):
        put(planes(lanes.kets), row, get(kets, row))
    return in_use


@uncounted
def _leave(lanes: Lanes, target: Array, n_rows: int, end: int) -> None:
    """Move the kets out of the lanes, and leave those empty."""
    for row in range(end):
        put(planes(target), row, get(planes(lanes.kets), row) if row < n_rows else zero())
    _clear(lanes, 0, n_rows)


@uncounted
def _clear(lanes: Lanes, start: int, end: int) -> None:
    for row in range(start, end):
        put(planes(lanes.kets), row, zero())
        put(planes(lanes.first), row, zero())
        put(planes(lanes.second), row, zero())
