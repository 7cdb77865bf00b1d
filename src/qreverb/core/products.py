"""The product of small matrices, for kernels.

BLAS first copies its factors into a layout of its own, which for a few dozen rows takes longer
than the arithmetic. Here they are read where they lie.
"""

from typing import Any

import numpy as np

from qreverb.core.checks import Array
from qreverb.core.compiled import expanded, uncounted
from qreverb.core.tiles import WIDTH, aligned_zeros, in_lanes, load_lanes, store_lanes, strided

ROWS = 4
"""The rows of a product that are found at once. Fewer take as long."""


def in_whole_lanes(*shape: int) -> Array:
    """Return zeros whose last axis is lengthened to a multiple of ``WIDTH``."""
    return aligned_zeros(*shape[:-1], shape[-1] + -shape[-1] % WIDTH)


@expanded
def multiply(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right`` to ``out``. Of ``left``, only as much is read as the others need.

    The rows of ``right`` and ``out`` must be contiguous and hold whole lanes. ``out`` must not
    overlap a factor.
    """
    _multiply(strided(left), strided(right), strided(out), np.bool_(False))


@expanded
def add_product(left: Array, right: Array, out: Array) -> None:
    """Add what ``multiply`` would write."""
    _multiply(strided(left), strided(right), strided(out), np.bool_(True))


@uncounted
def _multiply(left: Any, right: Any, out: Any, add: np.bool_) -> None:
    """Four rows at a time, so that no sum waits for its own last term. The last row may repeat."""
    a, _, (a_stride, step) = left
    b, (n_terms, _), (b_stride, _) = right
    c, (n_rows, width), (c_stride, _) = out
    for column in range(0, width, WIDTH):
        for i0 in range(0, n_rows, ROWS):
            i1, i2, i3 = min(i0 + 1, n_rows - 1), min(i0 + 2, n_rows - 1), min(i0 + 3, n_rows - 1)
            s0 = s1 = s2 = s3 = in_lanes(0.0)
            if add:
                s0 = load_lanes(c, i0 * c_stride + column)
                s1 = load_lanes(c, i1 * c_stride + column)
                s2 = load_lanes(c, i2 * c_stride + column)
                s3 = load_lanes(c, i3 * c_stride + column)
            for k in range(n_terms):
                row = load_lanes(b, k * b_stride + column)
                s0 = s0 + in_lanes(a[i0 * a_stride + k * step]) * row
                s1 = s1 + in_lanes(a[i1 * a_stride + k * step]) * row
                s2 = s2 + in_lanes(a[i2 * a_stride + k * step]) * row
                s3 = s3 + in_lanes(a[i3 * a_stride + k * step]) * row
            store_lanes(c, i0 * c_stride + column, s0)
            store_lanes(c, i1 * c_stride + column, s1)
            store_lanes(c, i2 * c_stride + column, s2)
            store_lanes(c, i3 * c_stride + column, s3)
