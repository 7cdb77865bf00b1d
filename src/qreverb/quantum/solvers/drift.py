"""exp(t A) on kets in lanes, as a Faber series. A = −i H − Σ C† C / 2 acts between jumps."""

import math
from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline, uncounted
from qreverb.core.tiles import WIDTH, in_lanes, pointer, store_lanes
from qreverb.quantum.solvers import faber
from qreverb.quantum.solvers.bands import Bands
from qreverb.quantum.solvers.ket_lanes import (
    Lanes,
    Planes,
    Rows,
    add_overlap,
    add_product,
    add_row,
    add_scaled,
    get,
    largest,
    per_ket,
    planes,
    put,
    rows_of,
    squared,
    weight,
    zero,
)

# The most that one series spans, in radians and in decay times.
MAX_RADIANS, _MAX_DECAY = 100.0, 4.0
_ROUNDING = 1e-12
_TERMS_A_RADIAN, _SPARE_TERMS = 3, 12  # So many coefficients fall to about that.


class Drift(NamedTuple):
    """A, and the series for some of its rows.

    Attributes:
        bands: Of A, with a layer of weights for no input and one for each drive. Behind the bands'
            own weights come the real parts of the diagonal, and then its imaginary parts.
        present: The layers' sum for the present hold.
        scaled: The weights of Z = (A − its center) / s, as in ``faber``.
        coefficients: Those of the series.
        tolerance: The error that is allowed in a unit of time.
    """

    bands: Bands
    present: Array
    scaled: Array
    coefficients: Array
    tolerance: float


class Ellipse(NamedTuple):
    """The half-axes a and b of an ellipse around A's numerical range, and its center."""

    decay: float
    oscillation: float
    center: complex


@uncounted
def confine(
    drift: Drift, lanes: Lanes, n_rows: int, low: float, high: float, most_decay: float
) -> Ellipse:
    """Scale the first rows of A, whose frequencies and decay rates have these bounds."""
    # Of the ellipses through the corners of that rectangle, this has the least a + b.
    across, along = (most_decay / 2) ** (2 / 3), ((high - low) / 2) ** (2 / 3)
    decay, oscillation = across * math.sqrt(across + along), along * math.sqrt(across + along)
    center, scale = complex(-most_decay, low + high) / 2, 2 / (decay + oscillation)
    depth, (real, imag) = WIDTH if lanes.is_single else 1, _diagonal(drift)
    _rescale(drift, 0, depth * drift.bands.starts[2 * n_rows], 0.0, scale)
    _rescale(drift, depth * real, depth * n_rows, center.real, scale)
    _rescale(drift, depth * imag, depth * n_rows, center.imag, scale)
    return Ellipse(decay, oscillation, center)


@uncounted
def squared_speed(drift: Drift, lanes: Lanes, n_rows: int) -> float:
    """Return the largest ‖(A − ⟨A⟩) ψ‖² of any lane's normalized ket, from its first rows."""
    kets, spare, is_single = planes(lanes.kets), pointer(lanes.spare), lanes.is_single
    present, diagonal = rows_of(drift.bands, drift.present, is_single), _diagonal(drift)
    overlap, norm = zero(), in_lanes(0.0)
    for row in range(n_rows):
        image = _add_row(zero(), present, diagonal, row, kets)
        overlap, norm = add_overlap(overlap, get(kets, row), image), norm + squared(image)
    mean = per_ket(overlap[0], is_single), per_ket(overlap[1], is_single)
    store_lanes(spare, 0, per_ket(norm, is_single) - squared(mean))
    return largest(spare, 0)


@uncounted
def longest(ellipse: Ellipse) -> float:
    """Return the longest time that one series may span."""
    return 1 / max(ellipse.oscillation / MAX_RADIANS, ellipse.decay / _MAX_DECAY)


@uncounted
def prepare(drift: Drift, ellipse: Ellipse, time: float) -> int:
    """Write the coefficients for some time, and return how many are needed."""
    extent = time * max(ellipse.decay, ellipse.oscillation)
    coefficients = drift.coefficients[: int(_TERMS_A_RADIAN * extent) + _SPARE_TERMS]
    count = faber.fill_coefficients(ellipse.decay * time, ellipse.oscillation * time, coefficients)
    scale = math.exp((ellipse.decay + ellipse.center.real) * time)
    negligible = max(drift.tolerance * time, _ROUNDING) / scale
    while count > 3 and abs(coefficients[count - 1]) < negligible:
        count -= 1
    for order in range(count):
        coefficients[order] *= scale
    return count


@uncounted
def apply(drift: Drift, ellipse: Ellipse, n_terms: int, lanes: Lanes, n_rows: int) -> None:
    """Sum the series by Clenshaw's recurrence: b_k = c_k ψ + Z b_(k+1) + q b_(k+2)."""
    kets, last, before = planes(lanes.kets), planes(lanes.first), planes(lanes.second)
    scaled, diagonal = rows_of(drift.bands, drift.scaled, lanes.is_single), _diagonal(drift)
    shape = faber.shape_of(ellipse.decay, ellipse.oscillation)
    coefficients = drift.coefficients
    top, below = in_lanes(coefficients[n_terms - 1]), in_lanes(coefficients[n_terms - 2])
    for row in range(n_rows):
        ket, image = get(kets, row), _add_row(zero(), scaled, diagonal, row, kets)
        put(before, row, add_scaled(zero(), top, ket))
        put(last, row, add_scaled(add_scaled(zero(), below, ket), top, image))
    for order in range(n_terms - 3, -1, -1):
        factor, memory = in_lanes(coefficients[order]), in_lanes(shape * (1 if order else 2))
        target = before if order else kets
        for row in range(n_rows):
            value = add_scaled(add_scaled(zero(), factor, get(kets, row)), memory, get(before, row))
            put(target, row, _add_row(value, scaled, diagonal, row, last))
        last, before = before, last


@inline
def _diagonal(drift: Drift) -> tuple[int, int]:
    """Return where its real and its imaginary parts begin among the weights, counted in rows."""
    return len(drift.bands.sources), len(drift.bands.sources) + len(drift.bands.starts) // 2


@inline
def _rescale(drift: Drift, start: int, count: int, center: float, scale: float) -> None:
    present, scaled = drift.present[start:], drift.scaled[start:]
    for index in range(count):
        scaled[index] = scale * (present[index] - center)


@inline
def _add_row(total: Any, operator: Rows, diagonal: tuple[int, int], row: int, kets: Planes) -> Any:
    """As ``add_row``, with the diagonal too."""
    real = weight(operator.weights, diagonal[0] + row, operator.is_single)
    imag = weight(operator.weights, diagonal[1] + row, operator.is_single)
    return add_row(add_product(total, (real, imag), get(kets, row)), operator, row, kets)
