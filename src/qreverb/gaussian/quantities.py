"""The properties of a state that can be recalled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.gaussian import algebra


class Quantity(NamedTuple):
    """A function of validated states (count, 2k, 2k), and the range of its estimates."""

    function: Callable[[Array], Array]
    linear: bool
    output: str = "raw"

    @property
    def least(self) -> float:
        """The value that the function's results are clipped at from below."""
        return 0.0 if self.output == "nonnegative" else -np.inf


def _state(states: Array) -> Array:
    return states


def _trace(states: Array) -> Array:
    return np.einsum("tii->t", states)


def _energy(states: Array) -> Array:
    return _trace(states) / 4


def _off_diagonal(states: Array) -> Array:
    return states[:, 0, 1]


def _purity(states: Array) -> Array:
    return algebra.determinant(states) ** -0.5


QUANTITIES = {
    "state": Quantity(_state, linear=True, output="physical"),
    "trace": Quantity(_trace, linear=True),
    "determinant": Quantity(algebra.determinant, linear=False),
    "off_diagonal": Quantity(_off_diagonal, linear=True),
    "energy": Quantity(_energy, linear=True),
    "purity": Quantity(_purity, linear=False),
    "entanglement": Quantity(algebra.signed_log_negativity, linear=False, output="nonnegative"),
}


def physical_range(quantity: object, n_modes: int) -> tuple[Array | float, float]:
    """Return the bounds of a quantity, flattened, over all states. Only a named one has any."""
    least: dict[object, Array | float] = {
        "state": np.where(np.eye(2 * n_modes), 0, -np.inf).ravel(),
        "trace": 2 * n_modes,
        "determinant": 1,
        "energy": n_modes / 2,
        "purity": 0,
        "entanglement": 0,
    }
    name = quantity if isinstance(quantity, str) else None
    return least.get(name, -np.inf), 1 if name == "purity" else np.inf
