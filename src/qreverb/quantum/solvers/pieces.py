"""Holds of a Lindblad equation, cut into pieces that one Faber series each can span."""

import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, subroutine
from qreverb.quantum.solvers import faber
from qreverb.quantum.solvers.bands import Bands, Generator
from qreverb.quantum.solvers.liouvillian import weigh

type Extents = tuple[float, float]
"""The decay times and the radians that one series spans."""

PIECE_DECAY, PIECE_RADIANS = 20.0, 600.0
"""The most that they may be."""
OVERFLOWED = -1

_SHORTEST = 1e-3  # A piece that fails at this length has overflowed.
_SPREAD_MARGIN = 1.02  # Lanczos's estimate of the spectrum's width is a little low.
# Uneven, so that no periodic motion hides between them.
_WATCH_TIMES = np.sqrt(np.arange(1, 7) / 7) ** 3
# Terms are summed until they are this small, and under a quarter of any watched value's limit.
_NEGLIGIBLE, _NEGLIGIBLE_IF_WATCHED = 1e-11, 4e-9


class Plan(NamedTuple):
    """The holds to run.

    Attributes:
        inputs: A row for each.
        spreads: For each, the width of the Hamiltonian's spectrum.
        limits: For each, what no watched value may pass.
        duration: Of one.
        decay: The fastest rate of decay.
        averaged: Whether a sample is the mean since the last one.
    """

    inputs: Array
    spreads: Array
    limits: Array
    duration: float
    decay: float
    averaged: bool


class Work(NamedTuple):
    """The work space of one run.

    Attributes:
        generator: With the layers of its drift summed for the present input.
        weights: Those layers, off the diagonal.
        diagonal: And on it.
        readout: First the watched values, and then the sampled ones.
        series: Its ``start`` is the state between holds, which a hold that is taken back leaves.
        spare: Two more states, a row each.
        share: All the rows of tiles.
        values: Room for one reading of all values.
        peaks: Of the watched values, over the present hold or, if they have no limit, all holds.
        place: The holds done, in fractions, at the start and the end of the present piece.
    """

    generator: Generator
    weights: Array
    diagonal: Array
    readout: Bands
    series: faber.Series
    spare: Array
    share: faber.Share
    values: Array
    peaks: Array
    place: Array


class _Terms(NamedTuple):
    """What is read from a finished series: each term's values and the sum's, and room to mix."""

    readings: Array
    final: Array
    extents: Extents
    scratch: Array


@kernel
def run_whole(work: Work, plan: Plan, first: int, end: int, out: Array) -> int:
    """Do ``run`` with no return to Python."""
    return run(sum_whole, work, plan, first, end, out)


@subroutine
def sum_whole(work: Work, series: faber.Series) -> int:
    """Sum a series on one thread, and return the verdict of ``faber.add_terms``."""
    count = len(series.coefficients)
    return faber.add_terms(work.generator, work.readout, series, work.share, 0, count)


@subroutine
def run(add: Any, work: Work, plan: Plan, first: int, end: int, out: Array) -> int:
    """Write the samples of some holds. ``add`` is ``sum_whole`` or does the same.

    Returns ``end``, the hold in which a watched value passed its limit, or ``OVERFLOWED``. Python
    can call this too, with an ``add`` of its own: all loops over elements are kernels.
    """
    samples, decay = out.shape[1], plan.decay / 2
    for step in range(first, end):
        weigh(work.weights, plan.inputs[step], work.generator.drift.weights)
        weigh(work.diagonal, plan.inputs[step], work.generator.diagonal)
        # The ellipse needs some height for the modes that both decay and turn.
        spread = max(_SPREAD_MARGIN * plan.spreads[step], _SHORTEST / plan.duration)
        speed = spread + decay / 2 * decay / (decay + spread)
        n_pieces = math.ceil(plan.duration * max(decay / PIECE_DECAY, speed / PIECE_RADIANS))
        limit, state, turn = plan.limits[step], work.series.start, 0
        piece: Any = np.int64(0)  # For a plain 0, Numba would compile ``_sample`` a second time.
        if limit < math.inf:
            work.peaks[:] = 0.0
        while piece < n_pieces:
            work.place[0], work.place[1] = step + piece / n_pieces, step + (piece + 1) / n_pieces
            extents = decay * plan.duration / n_pieces, speed * plan.duration / n_pieces
            # Sample i is at (i + 1) / samples of the hold, so these lie inside the piece.
            inside = piece * samples // n_pieces, ((piece + 1) * samples - 1) // n_pieces
            is_read = plan.averaged or inside[0] < inside[1]
            series = _series(work, state, work.spare[turn], (decay, speed), extents, limit, is_read)
            count = add(work, series)
            if count == faber.DIVERGED:
                if max(extents) < _SHORTEST:
                    return OVERFLOWED
                piece, n_pieces = 2 * piece, 2 * n_pieces
                continue
            scratch = work.series.coefficients
            terms = _Terms(series.readings[:count], series.final, extents, scratch)
            if len(work.peaks) and _watch(terms, work.values, work.peaks) > limit:
                return step
            _sample(terms, work.values, inside, piece, n_pieces, plan.averaged, out[step])
            state, piece, turn = work.spare[turn], piece + 1, 1 - turn
        _copy(state, work.series.start)
    return end


@subroutine
def _series(
    work: Work,
    start: Array,
    result: Array,
    axes: tuple[float, float],
    extents: Extents,
    limit: float,
    is_read: bool,
) -> faber.Series:
    room = work.series
    count = faber.fill_coefficients(extents[0], extents[1], room.coefficients)
    return faber.Series(
        start,
        result,
        room.terms,
        room.coefficients[:count],
        axes[0],
        axes[1],
        _NEGLIGIBLE if limit == math.inf else min(limit / 4, _NEGLIGIBLE_IF_WATCHED),
        room.norms,
        room.readings,
        len(room.final) if is_read else len(work.peaks),
        room.final,
    )


@kernel
def _watch(terms: _Terms, room: Array, peaks: Array) -> float:
    """Raise the peaks to those of a piece, and return the highest."""
    values, highest = room[: len(peaks)], 0.0
    for time in _WATCH_TIMES:
        faber.interpolate(terms.extents, time, False, terms.readings, terms.scratch, values)
        for index in range(len(peaks)):
            peaks[index] = max(peaks[index], values[index], terms.final[index])
            highest = max(highest, peaks[index])
    return highest


@kernel
def _sample(
    terms: _Terms,
    values: Array,
    inside: tuple[int, int],
    piece: int,
    n_pieces: int,
    averaged: bool,
    out: Array,
) -> None:
    """Write the samples in a piece, or add its part to the mean of each window that it meets."""
    samples, width = out.shape
    skipped = len(values) - width
    for sample in range(inside[0], inside[1] + averaged):
        time = min((sample + 1) * n_pieces / samples - piece, 1.0)
        faber.interpolate(terms.extents, time, averaged, terms.readings, terms.scratch, values)
        weight = time * samples / n_pieces if averaged else 1.0
        for index in range(width):
            part = weight * values[skipped + index]
            out[sample, index] += part
            if averaged and sample < inside[1]:
                out[sample + 1, index] -= part
    if not averaged and (piece + 1) * samples % n_pieces == 0:
        _copy(terms.final[skipped:], out[inside[1]])


@kernel
def _copy(source: Array, out: Array) -> None:
    for index in range(len(out)):
        out[index] = source[index]
