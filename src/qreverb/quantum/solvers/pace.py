"""How long a trajectory's step may be, by the rates of the states that it populates."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.core.compiled import inline, uncounted
from qreverb.core.tiles import WIDTH, in_lanes, load_lanes, pointer, store_lanes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers.bands import Indices, Operator
from qreverb.quantum.solvers.ket_lanes import (
    Lanes,
    add_scaled,
    get,
    largest,
    per_ket,
    planes,
    put,
    squared,
    weight,
    zero,
)

# A step times the rate at which the present state changes what the C see of it. Against the master
# equation, these keep the bias below the sampling error of 1,000 records. The second holds if all
# channels click.
PACE, CLICKS_PACE = 0.4, 0.6
# Against a decay that is read as a current, these give the other rates about the same bias.
_DEPHASING_WEIGHT, _CLICK_WEIGHT, _CLASH_WEIGHT = 1.5, 0.3, 2.5
# A state that a jump operator barely touches is gauged against this share of its largest effect.
_LEAST_EFFECT = 0.1
N_RATES = 4
"""The gauges that set the step."""


class Gauges(NamedTuple):
    """Means over the kets' populations.

    Attributes:
        pace: ``PACE`` or ``CLICKS_PACE``.
        layers: Those of ``rates``, each as one row.
        weights: A row for each of the rates in the present hold, and then for each edge.
        readings: What each row reads, in lanes.
        peaks: The most that it has read in the present hold.
        populations: Of each shell, in lanes.
    """

    pace: float
    layers: Array
    weights: Array
    readings: Array
    peaks: Array
    populations: Array


def rates(
    drifts: list[Operator], jumps: list[Operator], ports: Ports | None, leaps: Operator
) -> Array:
    """Return four rates of each basis state, for each pair of the drift's layers.

    They are its squared rate of jumps, its squared frequency as the C see it, the sum of its
    ``leaps`` to other states, and that sum with each leap times the first two where it lands.
    """
    frequencies = _curvatures(drifts, jumps).reshape(len(drifts) ** 2, -1)
    fluxes, escapes = np.zeros((2, *frequencies.shape))
    fluxes[0], escapes[0] = _flux(jumps, ports) ** 2, leaps.sum(axis=0)
    return np.stack([fluxes, frequencies, escapes, (fluxes + frequencies) @ leaps], axis=1)


@uncounted
def read(gauges: Gauges, lanes: Lanes, ends: Indices, in_use: int) -> None:
    """Normalize the kets, and read the gauges and the shells' populations."""
    kets, populations, spare = planes(lanes.kets), planes(lanes.first), pointer(lanes.spare)
    n_rows, is_single, norm = ends[in_use - 1], lanes.is_single, in_lanes(0.0)
    for row in range(n_rows):
        norm = norm + squared(get(kets, row))
    store_lanes(spare, 0, per_ket(norm, is_single))
    for lane in range(WIDTH):
        spare[lane] = 1 / math.sqrt(spare[lane])
    scale = load_lanes(spare, 0)
    for shell in range(in_use):
        total = in_lanes(0.0)
        for row in range(ends[shell - 1] if shell else 0, ends[shell]):
            ket = add_scaled(zero(), scale, get(kets, row))
            put(kets, row, ket)
            put(populations, row, (squared(ket), in_lanes(0.0)))
            total = total + squared(ket)
        store_lanes(pointer(gauges.populations), shell * WIDTH, per_ket(total, is_single))
    for gauge in range(len(gauges.weights)):
        total, weights = in_lanes(0.0), pointer(gauges.weights[gauge])
        for row in range(n_rows):
            total = total + weight(weights, row, is_single) * get(populations, row)[0]
        store_lanes(pointer(gauges.readings), gauge * WIDTH, per_ket(total, is_single))
        for lane in range(WIDTH):
            gauges.peaks[gauge, lane] = max(gauges.peaks[gauge, lane], gauges.readings[gauge, lane])


@inline
def longest_step(gauges: Gauges, squared_speed: float, window: float) -> float:
    """Keep to the present rates, and to those that the drift or a jump may bring within the step.

    A window's signal over its noise grows as the root of its jumps, so the bias must fall. By the
    same token, what follows a jump counts less if a window seldom has one.
    """
    readings, ahead = gauges.readings, 0.0
    for lane in range(WIDTH):
        escapes = readings[2, lane]
        if escapes > 0:
            ahead = max(ahead, readings[3, lane] / max(escapes, math.sqrt(escapes / window)))
    flux, frequency = largest(pointer(readings), 0), largest(pointer(readings), WIDTH)
    squared_rate = max(flux + max(frequency, squared_speed), ahead)
    return gauges.pace / np.sqrt(squared_rate * math.sqrt(1 + math.sqrt(flux) * window))


def _flux(jumps: list[Operator], ports: Ports | None) -> Array:
    """Return how fast the C act on each basis state.

    That is by jumps from it or into it, and by dephasing. Only the fastest jump counts, since the
    others act on other sites or add to the curvatures. But the order of clicks matters, where the C
    do not commute.
    """
    counted = ports.channels if ports and ports.counts else ()
    fastest, dephasing, clashes = np.zeros((3, 1))
    for channel, jump in enumerate(jumps):
        share = _CLICK_WEIGHT if channel in counted else 1
        leaving, entering = _column_norms(jump) ** 2, _column_norms(jump.T) ** 2
        fastest = np.maximum(fastest, share * np.maximum(leaving, entering))
        if len(counted) > 1:  # A click can leave a partner photon, which must not go at once.
            fastest = np.maximum(fastest, np.abs(entering - leaving))
        dephasing = dephasing + np.abs((jump @ jump).diagonal())
    for before, jump in zip(accumulate(jumps), jumps[1:] if counted else (), strict=False):
        clashes = np.maximum(clashes, _column_norms(before @ jump - jump @ before))
    return fastest + _DEPHASING_WEIGHT * dephasing + _CLASH_WEIGHT * clashes


def _curvatures(drifts: list[Operator], jumps: list[Operator]) -> Array:
    """Return how sharply any C bends in time, in each basis state, for each pair of layers of A.

    The error of a step is set by [A, [A, C]]. Relative to C itself that is a squared frequency.
    """
    curvatures = np.zeros((len(drifts), len(drifts), drifts[0].shape[0]))
    for jump in (one for one in jumps if one.count_nonzero()):
        effects = np.hypot(_column_norms(jump), _column_norms(jump.T))
        effects = np.maximum(effects, _LEAST_EFFECT * effects.max())
        for inner, layer in enumerate(drifts):
            slope = layer @ jump - jump @ layer
            for outer, other in enumerate(drifts):
                bend = _column_norms(other @ slope - slope @ other) / effects
                curvatures[outer, inner] = np.maximum(curvatures[outer, inner], bend)
    return curvatures


def _column_norms(operator: Operator) -> Array:
    entries = sparse.csr_array(operator)
    return np.sqrt(np.bincount(entries.indices, np.abs(entries.data) ** 2, entries.shape[1]))
