"""Where kets, operators and weights lie in rows of lanes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import Array
from qreverb.core.tiles import WIDTH
from qreverb.quantum.solvers import bands
from qreverb.quantum.solvers.bands import Bands, Complex, Operator
from qreverb.quantum.solvers.shells import Shells

_SINGLE_COST = 2  # A row of a single ket takes so much longer: its weights and sources are wider.


def suits_single(shells: Shells, n_copies: int) -> bool:
    """Tell whether so many copies are quicker one by one than side by side."""
    return bool(_SINGLE_COST * n_copies * (-(-shells.sizes // WIDTH)).sum() < shells.sizes.sum())


class Arrangement:
    """The basis states, shell by shell. Each shell begins a new row.

    Attributes:
        depth: The basis states in a row: 8 for a single ket, or else 1.
        ends: The row at which each shell ends.
    """

    def __init__(self, shells: Shells, is_single: bool) -> None:
        self.depth = WIDTH if is_single else 1
        rows = -(-shells.sizes // self.depth)
        self.ends, gaps = rows.cumsum(), rows * self.depth - shells.sizes
        skipped = np.repeat(gaps.cumsum() - gaps, shells.sizes)
        self._places = (np.arange(len(skipped)) + skipped)[np.argsort(shells.order)]
        self._size = self.ends[-1] * self.depth

    def weights(self, values: NDArray[Any]) -> NDArray[Any]:
        """Lay out values whose last axis is the basis."""
        placed = np.zeros((*values.shape[:-1], self._size), values.dtype)
        placed[..., self._places] = values
        return placed

    def bands(self, layers: list[list[Operator]]) -> Bands:
        """Lay out each layer's operators, one below the other."""
        stacks = [sparse.coo_array(sparse.vstack(layer)) for layer in layers]
        packed = bands.pack_layers(list(map(self._placed, stacks)), self.depth)
        return packed._replace(sources=packed.sources * (WIDTH // self.depth) + WIDTH)

    def to_lanes(self, kets: Complex) -> Array:
        """Return the planes of each set of lanes. The last is filled up with its own kets."""
        each = WIDTH // self.depth
        whole, rest = divmod(len(kets), each)
        copies = np.r_[: whole * each, whole * each + np.arange(each * bool(rest)) % max(rest, 1)]
        rows = self.weights(kets[copies]).reshape(-1, each, self._size).swapaxes(1, 2)
        planes = np.zeros((len(rows), 2, (self.ends[-1] + 2) * WIDTH))
        planes[:, 0, WIDTH:-WIDTH] = rows.real.reshape(len(rows), -1)
        planes[:, 1, WIDTH:-WIDTH] = rows.imag.reshape(len(rows), -1)
        return planes

    def from_lanes(self, planes: Array) -> Complex:
        """Undo ``to_lanes``, apart from the filling."""
        rows = (planes[:, 0] + 1j * planes[:, 1])[:, WIDTH:-WIDTH]
        kets = rows.reshape(len(rows), self._size, -1).swapaxes(1, 2).reshape(-1, self._size)
        return kets.take(self._places, axis=1)

    def _placed(self, stack: Operator) -> Operator:
        (operator, row), columns = np.divmod(stack.coords[0], len(self._places)), stack.coords[1]
        places = operator * self._size + self._places[row], self._places[columns]
        height = stack.shape[0] // len(self._places) * self._size
        return sparse.coo_array((stack.data, places), shape=(height, self._size))
