"""Products of orthogonal polynomials of past inputs, and their overlaps with features.

The variables are the input's columns at each delay: variable v is column v % width at delay
v // width. A product is a row of variables in falling order. One that stands there k times
contributes its polynomial of degree k.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.core.compiled import kernel

type Indices = NDArray[np.intp]

# Products and steps in a tile, which stays in the cache between being built and being multiplied.
_BATCH, _STEPS = 192, 512


def orthonormal(values: Array, degree: int) -> Array:
    """Return polynomials of degree 1 and up, a row each, that are orthonormal over ``values``.

    Values that take only n levels have n - 1 of them. The other rows are zero.
    """
    low, high = values.min(), values.max()
    scaled = (values - (low / 2 + high / 2)) / (high / 2 - low / 2)
    rows = np.zeros((degree + 1, len(values)))
    rows[0] = 1
    for order in range(1, degree + 1):
        raised = scaled * rows[order - 1]
        before = np.linalg.norm(raised)
        for _ in range(2):  # once leaves rounding errors that grow with the degree
            raised -= rows[:order] @ raised @ rows[:order] / len(values)
        if np.linalg.norm(raised) < 1e-8 * before:
            break
        rows[order] = raised / raised.std()
    return rows[1:]


def products(degree: int, delays: range, width: int) -> Iterator[Indices]:
    """Yield in batches every product of ``degree`` whose oldest factor is at one of ``delays``."""
    every = (
        (oldest, *rest)
        for oldest in range(delays.start * width, delays.stop * width)
        for rest in itertools.combinations_with_replacement(range(oldest, -1, -1), degree - 1)
    )
    while batch := list(itertools.islice(every, _BATCH)):
        yield np.array(batch, np.intp)


def overlaps(
    batch: Indices, polynomials: Array, basis: Array, leverage: Array
) -> tuple[Array, Array]:
    """Return the share of each product's variance in the span of ``basis``, and that of chance.

    Args:
        batch: The products.
        polynomials: Shape (width, degree, steps). The last steps are those of ``basis``.
        basis: Orthonormal columns with mean zero.
        leverage: The sum of squares of each of its rows.
    """
    steps, first = len(basis), polynomials.shape[2] - len(basis)
    projected, sums = np.zeros((len(batch), basis.shape[1])), np.zeros((len(batch), 3))
    tile = np.empty((len(batch), _STEPS))
    for begin in range(0, steps, _STEPS):
        rows = slice(begin, begin + _STEPS)
        _build(batch, polynomials, first + begin, leverage[rows], tile, sums)
        projected += tile[:, : steps - begin] @ basis[rows]
    total, squares, chance = sums.T
    spread = squares - total**2 / steps
    spread[spread <= 1e-10 * squares] = np.inf
    return np.sum(projected**2, axis=1) / spread, chance / spread


@kernel
def _build(
    batch: Indices, polynomials: Array, begin: int, leverage: Array, tile: Array, sums: Array
) -> None:
    """Write each product y into ``tile``, and add Σ y, Σ y² and Σ y² × leverage to ``sums``."""
    width, steps, degree = len(polynomials), len(leverage), batch.shape[1]
    for index in range(len(batch)):
        product, row, order = batch[index], tile[index], 0
        for t in range(steps):
            row[t] = 1
        for place in range(degree):
            variable = product[place]
            if place + 1 < degree and product[place + 1] == variable:
                order += 1
                continue
            factor = polynomials[variable % width, order, begin - variable // width :]
            order = 0
            for t in range(steps):
                row[t] *= factor[t]
        total = squares = chance = 0.0
        for t in range(steps):
            total += row[t]
            squares += row[t] ** 2
            chance += row[t] ** 2 * leverage[t]
        sums[index, 0] += total
        sums[index, 1] += squares
        sums[index, 2] += chance
