"""The properties of a state that can be recalled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks
from qreverb.gaussian import algebra

type StateFunction = Callable[[Array], ArrayLike]


class Quantity(NamedTuple):
    """A function of validated states, whether it is linear in them, and its estimates' range."""

    function: Callable[[Array], Array]
    linear: bool
    output: str = "raw"

    @property
    def least(self) -> float:
        """The value that the function's results are clipped at from below."""
        return 0.0 if self.output == "nonnegative" else -np.inf


def _state(states: Array) -> Array:
    return states


def _off_diagonal(states: Array) -> Array:
    return states[:, 0, 1]


def _purity(states: Array) -> Array:
    return algebra.determinant(states) ** -0.5


QUANTITIES = {
    "state": Quantity(_state, linear=True, output="physical"),
    "trace": Quantity(algebra.trace, linear=True),
    "determinant": Quantity(algebra.determinant, linear=False),
    "off_diagonal": Quantity(_off_diagonal, linear=True),
    "energy": Quantity(algebra.energy, linear=True),
    "purity": Quantity(_purity, linear=False),
    "entanglement": Quantity(algebra.signed_log_negativity, linear=False, output="nonnegative"),
}


def resolve(quantity: str | StateFunction, displaced: bool = False) -> Quantity:
    """Return what is known of a quantity, for states that are ``displaced`` or not."""
    if callable(quantity):
        return Quantity(lambda states: np.asarray(quantity(states.copy())), linear=False)
    found = QUANTITIES[checks.choice("quantity, if not a function,", quantity, QUANTITIES)]
    return found._replace(linear=False) if displaced and quantity == "energy" else found


def evaluate(quantity: str | StateFunction, states: Array) -> Array:
    """Return the quantity of each of a stack of physical states."""
    if quantity == "entanglement" and states.shape[1] < 4:
        raise InputError("entanglement needs states of two or more modes, got one")
    values = checks.array("the values of quantity", resolve(quantity).function(states))
    if values.shape[:1] != states.shape[:1] or not values.size:
        raise InputError(
            f"quantity must return a value for each state of a stack: given shape {states.shape}, "
            f"it returned {values.shape}"
        )
    return values


def physical_range(quantity: object, shape: tuple[int, ...]) -> tuple[Array | float, float]:
    """Return the bounds of a named quantity, flattened, over all states of this ``shape``."""
    if not isinstance(quantity, str):
        return -np.inf, np.inf
    size, width = shape
    least: dict[str, Array | float] = {
        "state": np.where(np.eye(size, width), 0, -np.inf).ravel(),
        "trace": size,
        "determinant": 1,
        "energy": size / 4,
        "purity": 0,
        "entanglement": 0,
    }
    return least.get(quantity, -np.inf), 1 if quantity == "purity" else np.inf
