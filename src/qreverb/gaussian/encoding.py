"""Classical inputs for reservoirs that take Gaussian states."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.cache import Cache, Staged
from qreverb.core.memoryless import Memoryless
from qreverb.core.reservoir import check_is_reservoir
from qreverb.gaussian import algebra
from qreverb.gaussian.families import MAX_SQUEEZING, squeezed_thermal

_DEPTHS = {"angle": np.pi / 2, "squeezing": 0.75, "photons": 5.0}
# Past these depths, inputs far out of range would wrap around the circle or lose all digits.
_MAX_DEPTHS = {"angle": np.pi, "squeezing": MAX_SQUEEZING / 4, "photons": np.inf}
_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Encoded(Staged):
    """A loop that is fed numbers, each written into one parameter of a squeezed thermal state.

    Column j of the inputs becomes mode j of the state. From u = -1/4 to 5/4 the parameter is
    ``depth`` × (u + 1/2). Farther out it levels off smoothly, toward 0 and 2 ``depth``, so that
    every real input has a physical state of its own and none is clipped.

    Args:
        loop: A ``GaussianLoop``, or any reservoir that takes states.
        encoding: The parameter that carries the input: "angle", "squeezing" or "photons".
        depth: How far it moves between u = 0 and u = 1. By default π/2, 0.75 and 5.
        squeezing: The squeezing r when the angle carries the input.

    >>> import qreverb as qr
    >>> Encoded(qr.GaussianLoop(), "photons", depth=2).states([0.0, 1.0])[:, 0, 0]
    array([3., 7.])
    """

    loop: Reservoir
    encoding: str = "angle"
    _: KW_ONLY
    depth: float | None = None
    squeezing: float = 0.75

    def __post_init__(self) -> None:
        if not check_is_reservoir("loop", self.loop).takes_states:
            raise InputError(
                f"loop must take Gaussian states, but {type(self.loop).__name__} takes numbers "
                "as they are"
            )
        checks.choice("encoding", self.encoding, _DEPTHS)
        self._store(squeezing=checks.positive("squeezing", self.squeezing, MAX_SQUEEZING))
        if self.depth is not None:
            self._store(depth=checks.positive("depth", self.depth, _MAX_DEPTHS[self.encoding]))

    def states(self, inputs: ArrayLike) -> Array:
        """Return the states, shape (T, 2k, 2k), that carry inputs of k columns."""
        columns = checks.table("inputs", inputs)
        steps, width = columns.shape
        checks.integer("the number of columns of inputs", width, 1)
        checks.memory("the encoded states", 4 * steps * width**2, "Use fewer columns")
        inside = columns.clip(-_MARGIN, 1 + _MARGIN)
        beyond = columns - inside
        level = inside + 0.5 + _MARGIN * (beyond / (_MARGIN + np.abs(beyond)))
        fixed = {"squeezing": self.squeezing} if self.encoding == "angle" else {}
        carried = {self.encoding: (self.depth or _DEPTHS[self.encoding]) * level}
        modes = squeezed_thermal(**fixed, **carried)
        return np.einsum("tjab,jk->tjakb", modes, np.eye(width)).reshape(-1, 2 * width, 2 * width)

    def start(self, series: int = 0) -> Any:
        return self.loop.start(series)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
        return cache.run(self.loop, self.states(inputs), state)


@dataclass(frozen=True, eq=False)
class AsStates(Memoryless):
    """Turns rows of flattened covariance estimates into physical states, to feed a loop."""

    def apply(self, inputs: ArrayLike) -> Array:
        columns = checks.table("inputs", inputs)
        size = math.isqrt(columns.shape[1])
        if size % 2 or size**2 != columns.shape[1]:
            raise InputError(
                "y_link must be covariance matrices of shape (T, 2k, 2k), "
                "since the second reservoir takes states"
            )
        return algebra.project(columns.reshape(-1, size, size))
