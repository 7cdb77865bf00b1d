"""Classical inputs for reservoirs that take Gaussian states."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.cache import Cache, Staged
from qreverb.core.memoryless import Memoryless
from qreverb.core.reservoir import check_is_reservoir
from qreverb.gaussian import algebra
from qreverb.gaussian.families import MAX_SQUEEZING, displaced, squeezed_thermal
from qreverb.gaussian.physicality import check_matrices, check_state_series

_DEPTHS = {"angle": np.pi / 2, "squeezing": 0.75, "photons": 5.0, "displacement": 2.0}
# Past these depths, inputs far out of range would wrap around the circle or lose all digits.
_MAX_DEPTHS = {"angle": np.pi, "squeezing": MAX_SQUEEZING / 4}
_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Encoded(Staged):
    """A loop that is fed numbers, each written into a state.

    Column j of the inputs becomes mode j of the state. A "displacement" gives the vacuum the mean
    ⟨x⟩ = ``depth`` × u. The other names are parameters of a squeezed thermal state. From u = -1/4
    to 5/4 that parameter is ``depth`` × (u + 1/2). Farther out it levels off smoothly, toward 0 and
    2 ``depth``, so that every real input has a physical state of its own and none is clipped.

    Args:
        loop: A ``GaussianLoop``, or any reservoir that takes states.
        encoding: "angle", "squeezing", "photons" or "displacement". Or your own function from the
            whole series of inputs to its states, or to a one-mode state for each of its numbers.
            Models do not scale the inputs of a function.
        depth: How far the parameter moves between u = 0 and u = 1. By default π/2, 0.75, 5 and 2.
        squeezing: The squeezing r when the angle carries the input.

    >>> qr.Encoded(qr.GaussianLoop(), "photons", depth=2).states([0.0, 1.0])[:, 0, 0]
    array([3., 7.])
    >>> qr.Encoded(qr.GaussianLoop(), qr.states.squeezed_thermal).states([0.0, 1.0])[:, 0, 0]
    array([1., 3.])
    """

    loop: Reservoir
    encoding: str | Callable[[Array], ArrayLike] = "angle"
    _: KW_ONLY
    depth: float | None = None
    squeezing: float = 0.75

    def __post_init__(self) -> None:
        if not check_is_reservoir("loop", self.loop).takes_states:
            raise InputError(
                f"loop must take Gaussian states, but {type(self.loop).__name__} takes numbers "
                "as they are"
            )
        self._store(squeezing=checks.positive("squeezing", self.squeezing, MAX_SQUEEZING))
        if not callable(self.encoding):
            most = _MAX_DEPTHS.get(checks.choice("encoding", self.encoding, _DEPTHS), np.inf)
            if self.depth is not None:
                self._store(depth=checks.positive("depth", self.depth, most))
        elif self.depth is not None:
            raise InputError("depth goes with a named encoding. A function is applied as it is")

    @property
    def input_range(self) -> tuple[float, float] | None:
        return None if callable(self.encoding) else super().input_range

    @property
    def lags(self) -> int:
        """Those of the loop."""
        return getattr(self.loop, "lags", 0)

    @property
    def input_delays(self) -> Any:
        """Those of the loop."""
        return getattr(self.loop, "input_delays", None)

    def states(self, inputs: ArrayLike) -> Array:
        """Return the series of states that carries the inputs."""
        series = checks.series("inputs", inputs)
        steps, width = (columns := checks.table("inputs", series)).shape
        checks.integer("the number of columns of inputs", width, 1)
        checks.memory("the encoded states", 6 * steps * width**2, "Use fewer columns")
        if not callable(self.encoding):
            return _side_by_side(self._modes(self.encoding, columns))
        states = check_matrices("what encoding returns", self.encoding(series.copy()))
        if states.shape[:-1] == (steps, width, 2):
            states = _side_by_side(states)
        if states.shape[:-2] != (steps,):
            raise InputError(
                f"encoding must return a state for each step: given inputs of shape "
                f"{series.shape}, it returned {states.shape}"
            )
        return check_state_series("what encoding returns", states)

    def _modes(self, name: str, columns: Array) -> Array:
        depth = self.depth or _DEPTHS[name]
        if name == "displacement":
            return displaced(np.eye(2), columns[..., None] * [depth, 0])
        inside = columns.clip(-_MARGIN, 1 + _MARGIN)
        beyond = columns - inside
        level = inside + 0.5 + _MARGIN * (beyond / (_MARGIN + np.abs(beyond)))
        fixed = {"squeezing": self.squeezing} if name == "angle" else {}
        return squeezed_thermal(**fixed, **{name: depth * level})

    def start(self, series: int = 0) -> Any:
        return self.loop.start(series)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
        return cache.run(self.loop, self.states(inputs), state)


def _side_by_side(modes: Array) -> Array:
    """Join one-mode states of shape (T, k, ...) into k-mode states."""
    steps, count, _, width = modes.shape
    joined = np.einsum("tjab,jk->tjakb", modes[..., :2], np.eye(count))
    means = modes[..., 2:].reshape(steps, 2 * count, width - 2)
    return np.concatenate([joined.reshape(steps, 2 * count, 2 * count), means], axis=2)


@dataclass(frozen=True, eq=False)
class AsStates(Memoryless):
    """Turns rows of flattened estimates into physical states, to feed a loop."""

    def apply(self, inputs: ArrayLike) -> Array:
        columns = checks.table("inputs", inputs)
        size = math.isqrt(columns.shape[1])
        if size % 2 or columns.shape[1] not in (size**2, size * (size + 1)):
            raise InputError(
                "y_link must be covariance matrices of shape (T, 2k, 2k), "
                "since the second reservoir takes states"
            )
        return algebra.project(columns.reshape(-1, size, columns.shape[1] // size))
