"""The least and the greatest value of a function over an ellipsoid, for many at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array

# Of the range: how far a function must depart from a line for a search, and for a finer one.
_BENT, _KINKED = 0.1, 0.4
_ZOOMS = 0.3, 0.15, 0.07  # of the radius


def _ring(count: int) -> Array:
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


_DISK, _AROUND = np.concatenate([_ring(12), _ring(4) / 2, [[0, 0]]]), _ring(6)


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
    bent = bends.max(axis=1) / np.maximum(ends[1] - ends[0], np.finfo(float).tiny)
    rows, columns = np.nonzero(bent > _BENT)
    if len(rows):
        first = ahead[rows, columns]
        second = np.eye(size)[(bends[rows, outputs:, columns] * (1 - first**2)).argmax(axis=1)]
        second = _unit(second - first * (first * second).sum(axis=1, keepdims=True))
        planes = np.stack([first, second], axis=1) @ axes[rows]

        def in_plane(chosen: NDArray[np.intp], places: Array) -> Array:
            found = function(centers[rows[chosen], None] + places @ planes[chosen])
            return found[np.arange(len(chosen)), :, columns[chosen]]

        least, most = _over_disks(in_plane, bent[rows, columns] > _KINKED)
        ends[0, rows, columns] = np.minimum(ends[0, rows, columns], least)
        ends[1, rows, columns] = np.maximum(ends[1, rows, columns], most)
    return ends


def _over_disks(
    function: Callable[[NDArray[np.intp], Array], Array], kinked: NDArray[np.bool_]
) -> Array:
    """Return the extremes on unit disks. Those of a kinked function lie on a ridge, so close in."""
    values = function(np.arange(len(kinked)), _DISK)
    ends, chosen = np.array([values.min(axis=1), values.max(axis=1)]), np.flatnonzero(kinked)
    both, signs = np.tile(chosen, 2), np.repeat([1, -1], len(chosen))[:, None]
    costs, each = signs * values[both], np.arange(len(both))
    best, least = _DISK[costs.argmin(axis=1)], costs.min(axis=1)
    for zoom in _ZOOMS if len(chosen) else ():
        places = best[:, None] + zoom * _AROUND
        places /= np.maximum(np.linalg.norm(places, axis=2, keepdims=True), 1)
        costs = signs * function(both, places)
        picked = costs.argmin(axis=1)
        better = costs[each, picked] < least
        best[better], least[better] = places[each, picked][better], costs[each, picked][better]
    ends[:, chosen] = (signs[:, 0] * least).reshape(2, -1)
    return ends


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, np.finfo(float).tiny)
