"""The part of a space that kets fill at the moment, which is all that a step need work on.

Shell s holds the basis states that are s moves away from the first one, by any term of the
equation. For modes, that is the states of s photons. Terms link only neighboring shells, so a ket
spreads outward at a known speed. The outer shells are the largest and have the widest spectrum.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from qreverb.core import Array
from qreverb.core.compiled import uncounted
from qreverb.quantum.solvers.bands import Indices, Operator
from qreverb.quantum.solvers.ket_lanes import largest
from qreverb.quantum.solvers.tiles import WIDTH, pointer

# The outermost shell in use holds less than this in every copy, and less still if a window holds
# many jumps. Its effect on a record is then far below the noise of 1,000 shots.
_EMPTY = 1e-3
LEAST_POPULATION = 1e-8
"""Even behind a sharp resonance, a shell or an edge that holds less than this is empty."""
_FEWEST = 4  # However dim the light, these give its coincidences of up to three photons.


class Spread(NamedTuple):
    """How kets leave each shell for the next. The last two have a row for each hold.

    Attributes:
        ends: The row of lanes at which each shell ends.
        rises: The rate of jumps outward.
        widths: The rate at which an amplitude decays in the next shell.
        hops: The most that the drift carries outward, as a rate of amplitude.
        empty: The population below which a shell need not be followed by another.
    """

    ends: Indices
    rises: Array
    widths: Array
    hops: Array
    empty: Array


class Shells:
    """The shells of a drift, which has a layer for no input and one for each drive, and of jumps.

    Attributes:
        sizes: How many states each has.
        order: The basis states, shell by shell.
        leaps: The rates of jumps, into each state from each other one.
    """

    def __init__(self, drifts: list[Operator], jumps: list[Operator]) -> None:
        links: Operator = sum(map(abs, drifts + jumps))
        distances = csgraph.dijkstra(links, directed=False, indices=0, unweighted=True)
        _, self._labels, self.sizes = np.unique(distances, return_inverse=True, return_counts=True)
        self.order, self._ends = np.argsort(self._labels, kind="stable"), self.sizes.cumsum()
        self._hops = np.array([self._outward(abs(drift), axis=0) for drift in drifts])
        rates = sum((abs(jump).power(2) for jump in jumps), 0 * links)
        self.leaps = rates - sparse.diags_array(rates.diagonal())
        self._rises = self._outward(rates, axis=1)
        widths = np.bincount(self._labels, self.leaps.sum(axis=0)) / self.sizes / 2
        self._next_widths = np.roll(widths, -1)

    def most(self, values: Array) -> Array:
        """Return the largest of the states' values within each shell and those inside it."""
        return np.maximum.accumulate(values[..., self.order], axis=-1)[..., self._ends - 1]

    def spread(self, ends: Indices, factors: Array, window: float) -> Spread:
        """Return that for holds whose layers have these ``factors``.

        On resonance, the next shell would reach (hop / its linewidth)² times a shell's population.
        """
        hops, widths = np.abs(factors) @ self._hops, self._next_widths
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            empty = _EMPTY / np.sqrt(1 + 2 * widths * window) * np.fmin(widths / hops, 1) ** 2
        return Spread(ends, self._rises, widths, hops, np.maximum(empty, LEAST_POPULATION))

    def _outward(self, weights: Operator, axis: int) -> Array:
        """Return each shell's largest sum of weights to the next, into a state or out of one."""
        entries = sparse.coo_array(weights)
        target, source = (self._labels[index] for index in entries.coords)
        sums = np.bincount(entries.coords[axis], entries.data * (target > source), len(self.order))
        return np.roll(np.maximum.reduceat(sums[self.order], np.r_[0, self._ends[:-1]]), axis - 1)


@uncounted
def needed(spread: Spread, hold: int, populations: Array, in_use: int, time: float) -> int:
    """Count the shells that some lane fills now or can within a time. ``populations`` are lanes."""
    empty, top, population = spread.empty[hold], in_use, 0.0
    while top > 0 and not (top < in_use and population > empty[top]):
        top -= 1
        population = largest(pointer(populations), top * WIDTH)
    moves = 0
    while top + 1 < len(empty) and population > empty[top]:
        moves += 1
        filling = 1 / (moves / time + spread.widths[top])
        population *= (spread.hops[hold, top] * filling) ** 2 + spread.rises[top] * filling
        top += 1
    return min(max(top + 1, _FEWEST), len(empty))
