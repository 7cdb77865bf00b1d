"""Kets in lanes, and their products with sparse operators.

A *row* of lanes holds one amplitude of eight kets or, if there is a *single* ket, eight of its
amplitudes. Only ``weight`` and ``per_ket`` tell the two apart. A complex value is the pair of its
real and imaginary lanes.
"""

from typing import Any, NamedTuple

from qreverb.core import Array
from qreverb.core.compiled import inline
from qreverb.core.tiles import (
    WIDTH,
    in_lanes,
    load_lanes,
    pointer,
    store_lanes,
    sum_lanes,
)
from qreverb.quantum.solvers.bands import Bands

N_SPARE = 9
"""The rows that hold the sums and coefficients of one measurement."""


class Lanes(NamedTuple):
    """The copies in hand.

    The first four have a plane of real parts and one of imaginary parts. Each plane has an empty
    row at either end, where bands may reach, and is empty beyond the rows in use.

    Attributes:
        kets: Theirs.
        first: Room for as many.
        second: And again.
        spare: ``N_SPARE`` rows.
        keys: Of each lane's noise, as whole numbers that a float can hold.
        records: Each channel's sum over the present window, in lanes.
        is_single: Whether all lanes belong to one ket.
    """

    kets: Array
    first: Array
    second: Array
    spare: Array
    keys: Array
    records: Array
    is_single: bool


class Planes(NamedTuple):
    """A pointer to the real plane, and how far behind it the imaginary one lies."""

    data: Any
    imaginary: int


class Rows(NamedTuple):
    """The pointers of an operator's ``Bands``. Their sources count floats in a plane."""

    starts: Any
    sources: Any
    weights: Any
    is_single: bool


@inline
def planes(array: Array) -> Planes:
    """Return an array of ``Lanes`` as ``get`` and ``put`` take it."""
    return Planes(pointer(array), array.shape[1])


@inline
def rows_of(bands: Bands, weights: Array, is_single: bool) -> Rows:
    """Return an operator with these bands and weights, as ``add_row`` takes it."""
    return Rows(pointer(bands.starts), pointer(bands.sources), pointer(weights), is_single)


@inline
def weight(weights: Any, index: int, is_single: bool) -> Any:
    """Return the numbers of one row's basis states. A single ket has one in each lane."""
    return load_lanes(weights, index * WIDTH) if is_single else in_lanes(weights[index])


@inline
def per_ket(sums: Any, is_single: bool) -> Any:
    """Turn sums over rows into each lane's sum over its whole ket."""
    return in_lanes(sum_lanes(sums)) if is_single else sums


@inline
def zero() -> Any:
    """Return 0 in every lane."""
    return in_lanes(0.0), in_lanes(0.0)


@inline
def get(kets: Planes, row: int) -> Any:
    """Return one row."""
    return _get_from(kets, (row + 1) * WIDTH)


@inline
def put(kets: Planes, row: int, value: Any) -> None:
    """Write a row where ``get`` would read it."""
    store_lanes(kets.data, (row + 1) * WIDTH, value[0])
    store_lanes(kets.data, (row + 1) * WIDTH + kets.imaginary, value[1])


@inline
def get_one(kets: Planes, row: int, lane: int) -> complex:
    """Return one lane of a row."""
    place = (row + 1) * WIDTH + lane
    return complex(kets.data[place], kets.data[place + kets.imaginary])


@inline
def put_one(kets: Planes, row: int, lane: int, value: complex) -> None:
    """Write one lane of a row."""
    place = (row + 1) * WIDTH + lane
    kets.data[place], kets.data[place + kets.imaginary] = value.real, value.imag


@inline
def squared(value: Any) -> Any:
    """Return the squared magnitude."""
    return value[0] * value[0] + value[1] * value[1]


@inline
def largest(data: Any, start: int) -> float:
    """Return the largest of the lanes that begin at ``data[start]``, or 0."""
    most = 0.0
    for lane in range(WIDTH):
        most = max(most, data[start + lane])
    return most


@inline
def add_scaled(total: Any, factor: Any, value: Any) -> Any:
    """Return total + factor × value, for real lanes ``factor``."""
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
def add_row(total: Any, operator: Rows, row: int, kets: Planes) -> Any:
    """Add one row of the operator's product with the kets."""
    starts, sources, weights, is_single = operator
    for band in range(starts[2 * row], starts[2 * row + 1]):
        total = add_scaled(total, weight(weights, band, is_single), _get_from(kets, sources[band]))
    for band in range(starts[2 * row + 1], starts[2 * row + 2]):
        factor, source = weight(weights, band, is_single), _get_from(kets, sources[band])
        total = total[0] - factor * source[1], total[1] + factor * source[0]
    return total


@inline
def _get_from(kets: Planes, place: int) -> Any:
    return load_lanes(kets.data, place), load_lanes(kets.data, place + kets.imaginary)
