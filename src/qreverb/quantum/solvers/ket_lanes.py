"""Eight kets side by side, and their products with sparse operators.

A complex value is the pair of its real and imaginary lanes. An operator is the pointers of what
``bands.pack_rows`` gives.
"""

from typing import Any

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.tiles import WIDTH, in_lanes, load_lanes, store_lanes

SPAN = 2 * WIDTH
"""The floats that one amplitude of all the kets takes."""


def to_lanes(kets: Complex) -> Array:
    """Return a row for each set of lanes. The last set is filled up by repeating its own kets."""
    whole = len(kets) // WIDTH * WIDTH
    rest = np.resize(np.arange(whole, len(kets)), WIDTH * (whole < len(kets)))
    floats = np.ascontiguousarray(np.vstack([kets[:whole], kets[rest]]), complex).view(float)
    return (
        floats.reshape(-1, WIDTH, floats.shape[1]).swapaxes(1, 2).reshape(-1, SPAN * kets.shape[1])
    )


def from_lanes(sets: Array) -> Complex:
    """Undo ``to_lanes``, apart from the filling."""
    floats = sets.reshape(len(sets), -1, WIDTH).swapaxes(1, 2).copy()
    return floats.view(complex).reshape(len(sets) * WIDTH, -1)


@inline
def zero() -> Any:
    """Return 0 in every lane."""
    return in_lanes(0.0), in_lanes(0.0)


@inline
def get(kets: Any, row: int) -> Any:
    """Return one amplitude."""
    return load_lanes(kets, row * SPAN), load_lanes(kets, row * SPAN + WIDTH)


@inline
def put(kets: Any, row: int, value: Any) -> None:
    """Write an amplitude where ``get`` would read it."""
    store_lanes(kets, row * SPAN, value[0])
    store_lanes(kets, row * SPAN + WIDTH, value[1])


@inline
def get_one(kets: Any, row: int, lane: int) -> complex:
    """Return an amplitude of one ket."""
    return complex(kets[row * SPAN + lane], kets[row * SPAN + WIDTH + lane])


@inline
def put_one(kets: Any, row: int, lane: int, value: complex) -> None:
    """Write an amplitude of one ket."""
    kets[row * SPAN + lane], kets[row * SPAN + WIDTH + lane] = value.real, value.imag


@inline
def squared(value: Any) -> Any:
    """Return the squared magnitude."""
    return value[0] * value[0] + value[1] * value[1]


@inline
def add_scaled(total: Any, weight: float, value: Any) -> Any:
    """Return total + weight × value."""
    factor = in_lanes(weight)
    return total[0] + factor * value[0], total[1] + factor * value[1]


@inline
def add_product(total: Any, left: Any, right: Any) -> Any:
    """Return total + left × right."""
    real = total[0] + left[0] * right[0] - left[1] * right[1]
    return real, total[1] + left[0] * right[1] + left[1] * right[0]


@inline
def add_overlap(total: Any, left: Any, right: Any) -> Any:
    """Return total + left* × right."""
    real = total[0] + (left[0] * right[0] + left[1] * right[1])
    return real, total[1] + (left[0] * right[1] - left[1] * right[0])


@inline
def largest(data: Any, start: int) -> float:
    """Return the largest of the lanes that begin at ``data[start]``, or 0."""
    most = 0.0
    for lane in range(WIDTH):
        most = max(most, data[start + lane])
    return most


@inline
def add_row(total: Any, operator: Any, row: int, kets: Any) -> Any:
    """Add one amplitude of the operator's product with the kets."""
    starts, sources, weights = operator
    for entry in range(starts[2 * row], starts[2 * row + 1]):
        total = add_scaled(total, weights[entry], get(kets, sources[entry]))
    for entry in range(starts[2 * row + 1], starts[2 * row + 2]):
        weight, source = in_lanes(weights[entry]), get(kets, sources[entry])
        total = total[0] - weight * source[1], total[1] + weight * source[0]
    return total
