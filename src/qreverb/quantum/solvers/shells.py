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
from qreverb.core.tiles import WIDTH, pointer
from qreverb.quantum.solvers.bands import Indices, Operator
from qreverb.quantum.solvers.ket_lanes import largest

# A shell that is left out would hold less than this in every copy, and less still if a window holds
# many jumps. Its effect on a record is then below the noise of 1,000 shots.
_EMPTY = 1e-3
LEAST_POPULATION = 1e-8
"""Even behind a sharp resonance, a shell or an edge that holds less than this is empty."""
_NO_DECAY = 1e-150
_FEWEST = 4  # However dim the light, these give its coincidences of up to three photons.


class Spread(NamedTuple):
    """How kets leave each shell for the next.

    Attributes:
        ends: The row of lanes at which each shell ends.
        rises: The rate of jumps outward.
        widths: The least rate at which an amplitude decays in the next shell.
        hops: For each hold, the most that the drift carries outward, as a rate of amplitude.
        allowed: The population that may be left out behind a shell.
        empty: Room for what ``set_thresholds`` finds.
    """

    ends: Indices
    rises: Array
    widths: Array
    hops: Array
    allowed: Array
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
        arrivals = np.array([self._outward(abs(drift)).sum(axis=1) for drift in drifts])
        self._hops = self._in_next(np.maximum, arrivals)
        rates = sum((abs(jump).power(2) for jump in jumps), 0 * links)
        self.leaps = rates - sparse.diags_array(rates.diagonal())
        self._rises = self._in_each(np.maximum, self._outward(rates).sum(axis=0))
        self._widths = self._in_next(np.minimum, self.leaps.sum(axis=0) / 2)

    def most(self, values: Array) -> Array:
        """Return the largest of the states' values within each shell and those inside it."""
        return np.maximum.accumulate(values[..., self.order], axis=-1)[..., self._ends - 1]

    def spread(self, ends: Indices, factors: Array, window: float) -> Spread:
        """Return that for holds whose layers have these ``factors``."""
        hops = np.abs(factors) @ self._hops
        allowed = _EMPTY / np.sqrt(1 + 2 * self._widths * window)
        return Spread(ends, self._rises, self._widths, hops, allowed, np.empty(len(ends)))

    def _outward(self, weights: Operator) -> Operator:
        """Keep the weights that lead to the next shell."""
        entries = sparse.coo_array(weights)
        target, source = (self._labels[index] for index in entries.coords)
        return sparse.coo_array((entries.data * (target > source), entries.coords), entries.shape)

    def _in_each(self, extreme: np.ufunc, values: Array) -> Array:
        return extreme.reduceat(values[..., self.order], self._ends - self.sizes, axis=-1)

    def _in_next(self, extreme: np.ufunc, values: Array) -> Array:
        """The last shell gets the first one's value. Nothing leads there, so it has no effect."""
        return np.roll(self._in_each(extreme, values), -1, axis=-1)


@uncounted
def set_thresholds(spread: Spread, hold: int) -> None:
    """Find the population below which a shell need not be followed by another.

    A shell that holds little can fill those behind it, if they live longer or are on resonance. In
    the end, the next would hold (hop / width)² + rise / (2 width) times as much.
    """
    gain = 1.0
    for shell in range(len(spread.ends) - 1, -1, -1):
        lifetime = 1 / max(spread.widths[shell], _NO_DECAY)
        own = (spread.hops[hold, shell] * lifetime) ** 2 + spread.rises[shell] * lifetime / 2
        gain = min(max(own * gain, 1.0), 1 / LEAST_POPULATION)
        spread.empty[shell] = max(spread.allowed[shell] / gain, LEAST_POPULATION)


@uncounted
def needed(spread: Spread, hold: int, populations: Array, in_use: int, time: float) -> int:
    """Count the shells that some lane fills now or can within a time. ``populations`` are lanes."""
    empty, top = spread.empty, in_use - 1
    population = largest(pointer(populations), top * WIDTH)
    while top > 0 and population <= empty[top]:
        inner = largest(pointer(populations), (top - 1) * WIDTH)
        if population > max(inner, LEAST_POPULATION):  # This is no tail, but a part of its own.
            break
        top, population = top - 1, inner
    moves = 0
    while top + 1 < len(empty) and population > empty[top]:
        moves += 1
        filling = 1 / (moves / time + spread.widths[top])
        population *= (spread.hops[hold, top] * filling) ** 2 + spread.rises[top] * filling
        top += 1
    return min(max(top + 1, _FEWEST), len(empty))
