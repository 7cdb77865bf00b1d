"""The least and the greatest value of a function over an ellipsoid, for many at once."""

from collections.abc import Callable

import numpy as np

from qreverb.core import Array

_BENT = 0.1  # of the range. A function that departs more from a line is searched further.
_ANGLES = np.pi / 6 * np.r_[1:6, 7:12]
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_DISK = np.concatenate([_RING, _RING[::2] / 2])


def over_ellipsoids(
    function: Callable[[Array], Array], centers: Array, axes: Array, slopes: Array
) -> Array:
    """Return the least and the greatest values, of shape (2, count, outputs).

    They are sought along the axes and the direction of steepest change. Where the function bends,
    as at the edge of the physical states, so is the plane of that direction and the bend.

    Args:
        function: From points (..., d) to values (..., outputs).
        centers: Shape (count, d).
        axes: Rows that span each ellipsoid, shape (count, d, d).
        slopes: The function's along those, in any unit, shape (count, outputs, d).
    """
    count, outputs, size = slopes.shape
    ahead = np.concatenate([_unit(slopes), np.broadcast_to(np.eye(size), (count, size, size))], 1)
    places = np.concatenate([np.zeros((count, 1, size)), ahead, -ahead], axis=1)
    values = function(centers[:, None] + places @ axes)
    ends = np.array([values.min(axis=1), values.max(axis=1)])
    bends = np.abs(
        values[:, 1 : 1 + outputs + size] + values[:, -outputs - size :] - 2 * values[:, :1]
    )
    rows, columns = np.nonzero(bends.max(axis=1) > _BENT * (ends[1] - ends[0]))
    if len(rows):
        first = ahead[rows, columns]
        second = np.eye(size)[(bends[rows, outputs:, columns] * (1 - first**2)).argmax(axis=1)]
        second = _unit(second - first * (first * second).sum(axis=1, keepdims=True))
        disk = _DISK @ np.stack([first, second], axis=1) @ axes[rows]
        more = function(centers[rows, None] + disk)[np.arange(len(rows)), :, columns]
        ends[0, rows, columns] = np.minimum(ends[0, rows, columns], more.min(axis=1))
        ends[1, rows, columns] = np.maximum(ends[1, rows, columns], more.max(axis=1))
    return ends


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, np.finfo(float).tiny)
