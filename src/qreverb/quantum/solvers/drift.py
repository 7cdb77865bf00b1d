"""exp(t A) on kets in lanes, as a Faber series. A = −i H − Σ C† C / 2 acts between jumps."""

import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline, uncounted
from qreverb.quantum.solvers import faber
from qreverb.quantum.solvers.bands import Bands
from qreverb.quantum.solvers.ket_lanes import (
    add_overlap,
    add_product,
    add_row,
    add_scaled,
    get,
    largest,
    put,
    squared,
    zero,
)
from qreverb.quantum.solvers.outcomes import Lanes
from qreverb.quantum.solvers.tile_matrices import pointers
from qreverb.quantum.solvers.tiles import in_lanes, pointer, store_lanes

# The most that one series spans, in radians and in decay times.
MAX_RADIANS, _MAX_DECAY = 100.0, 4.0
_ROUNDING = 1e-12
_TERMS_A_RADIAN, _SPARE_TERMS = 3, 12  # So many coefficients fall to about that.


class Drift(NamedTuple):
    """A, and the series for some of its rows.

    Attributes:
        layers: A for no input, and for each drive: its weights off the diagonal, and then the
            diagonal as pairs of floats.
        present: Their sum for the present hold.
        scaled: Z = (A − its center) / s, as in ``faber``. Its weights are laid out like a layer.
        coefficients: Those of the series.
        tolerance: The error that is allowed in a unit of time.
    """

    layers: Array
    present: Array
    scaled: Bands
    coefficients: Array
    tolerance: float


class Ellipse(NamedTuple):
    """The half-axes a and b of an ellipse around A's numerical range, and its center."""

    decay: float
    oscillation: float
    center: complex


@uncounted
def confine(drift: Drift, n_rows: int, low: float, high: float, most_decay: float) -> Ellipse:
    """Scale the first rows of A, whose frequencies and decay rates have these bounds."""
    # Of the ellipses through the corners of that rectangle, this has the least a + b.
    across, along = (most_decay / 2) ** (2 / 3), ((high - low) / 2) ** (2 / 3)
    decay, oscillation = across * math.sqrt(across + along), along * math.sqrt(across + along)
    center, scale = complex(-most_decay, low + high) / 2, 2 / (decay + oscillation)
    present, scaled, diagonal = drift.present, drift.scaled.weights, len(drift.scaled.sources)
    for entry in range(drift.scaled.starts[2 * n_rows]):
        scaled[entry] = scale * present[entry]
    for row in range(n_rows):
        place = np.uint64(diagonal + 2 * row)
        scaled[place] = scale * (present[place] - center.real)
        scaled[place + np.uint64(1)] = scale * (present[place + np.uint64(1)] - center.imag)
    return Ellipse(decay, oscillation, center)


@uncounted
def squared_speed(drift: Drift, lanes: Lanes, n_rows: int) -> float:
    """Return the largest ‖(A − ⟨A⟩) ψ‖² of any lane's normalized ket, from its first rows."""
    kets, spare, diagonal = pointer(lanes.kets), pointer(lanes.spare), len(drift.scaled.sources)
    present = *pointers(drift.scaled)[:2], pointer(drift.present)
    (real, imag), norm = zero(), in_lanes(0.0)
    for row in range(n_rows):
        ket, image = get(kets, row), _add_row(zero(), present, diagonal, row, kets)
        real, imag = add_overlap((real, imag), ket, image)
        norm = norm + squared(image)
    store_lanes(spare, 0, norm - squared((real, imag)))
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
    while count > 2 and abs(coefficients[count - 1]) < negligible:
        count -= 1
    for order in range(count):
        coefficients[order] *= scale
    return count


@uncounted
def apply(drift: Drift, ellipse: Ellipse, n_terms: int, lanes: Lanes, n_rows: int) -> None:
    """Sum the series by Clenshaw's recurrence: b_k = c_k ψ + Z b_(k+1) + q b_(k+2)."""
    kets, last, before = pointer(lanes.kets), pointer(lanes.first), pointer(lanes.second)
    scaled, diagonal = pointers(drift.scaled), len(drift.scaled.sources)
    shape, weight = (
        faber.shape_of(ellipse.decay, ellipse.oscillation),
        drift.coefficients[n_terms - 1],
    )
    for row in range(n_rows):
        put(last, row, add_scaled(zero(), weight, get(kets, row)))
        put(before, row, zero())
    for order in range(n_terms - 2, -1, -1):
        weight, memory = drift.coefficients[order], shape if order else 2 * shape
        target = before if order else kets
        for row in range(n_rows):
            value = add_scaled(add_scaled(zero(), weight, get(kets, row)), memory, get(before, row))
            put(target, row, _add_row(value, scaled, diagonal, row, last))
        last, before = before, last


@inline
def _add_row(total: Any, operator: Any, diagonal: int, row: int, kets: Any) -> Any:
    """As ``add_row``, with the diagonal too. Its weights begin at ``diagonal``."""
    weights, place = operator[2], diagonal + 2 * row
    own = in_lanes(weights[place]), in_lanes(weights[place + 1])
    return add_row(add_product(total, own, get(kets, row)), operator, row, kets)
