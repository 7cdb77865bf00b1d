"""Reservoirs made of reservoirs, and the memoryless pieces that models join them with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb import checks, seeds
from qreverb.checks import Array
from qreverb.description import seeds_in
from qreverb.errors import DivergenceError, InputError
from qreverb.physics import gaussian
from qreverb.reservoirs.protocol import Reservoir, check_is_reservoir
from qreverb.sharing import shared


@shared
def run_shared(reservoir: Reservoir, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
    """Run a reservoir, once for all the points of a sweep that give it the same inputs."""
    return reservoir.run(inputs, state)


@dataclass(frozen=True, eq=False)
class _Composite(Reservoir):
    """Its state is the tuple of its members' states."""

    reservoirs: Sequence[Reservoir]

    def __post_init__(self) -> None:
        if not isinstance(self.reservoirs, list | tuple) or not self.reservoirs:
            raise InputError(
                f"reservoirs must be a list of one or more, got {type(self.reservoirs).__name__}"
            )
        members = (check_is_reservoir("each member", member) for member in self.reservoirs)
        self._store(reservoirs=tuple(members))

    def start(self, series: int = 0) -> tuple[Any, ...]:
        return tuple(
            member.start(seeds.derive(series, "member", index) if repeats else series)
            for index, (member, repeats) in enumerate(
                zip(self.reservoirs, self._repeats_a_seed, strict=True)
            )
        )

    @cached_property
    def _repeats_a_seed(self) -> list[bool]:
        """Which members would replay the noise of an earlier one, if not moved to other noise."""
        each = [set(seeds_in(member)) for member in self.reservoirs]
        return [any(own & other for other in each[:index]) for index, own in enumerate(each)]

    def _with_states(self, state: Any) -> zip:  # type: ignore[type-arg]
        states = self._resume(state, tuple)
        if len(states) != len(self.reservoirs):
            raise InputError(f"state must come from this {type(self).__name__}'s run")
        return zip(self.reservoirs, states, strict=True)


class Chain(_Composite):
    """Reservoirs in series: each is fed the features of the one before, with no training."""

    @property
    def takes_states(self) -> bool:
        return self.reservoirs[0].takes_states

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, tuple[Any, ...]]:
        features: Any = inputs
        after = []
        for member, before in self._with_states(state):
            features, reached = run_shared(member, features, before)
            after.append(reached)
        return features, tuple(after)


class SideBySide(_Composite):
    """Reservoirs that are all fed the same inputs. Their features are joined in order.

    >>> import qreverb as qr
    >>> two_loops = SideBySide([qr.GaussianLoop(seed=0), qr.GaussianLoop(seed=1)])
    >>> two_loops.transform(qr.states.random(10, seed=0)).shape
    (10, 90)
    """

    @property
    def takes_states(self) -> bool:
        return any(member.takes_states for member in self.reservoirs)

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, tuple[Any, ...]]:
        runs = [run_shared(member, inputs, before) for member, before in self._with_states(state)]
        features, after = zip(*runs, strict=True)
        return np.concatenate(features, axis=1), after


@dataclass(frozen=True, eq=False)
class Identity(Reservoir):
    """Its features are its inputs, flattened to one row a step."""

    @property
    def input_range(self) -> None:
        return None

    def run(self, inputs: ArrayLike, state: None = None) -> tuple[Array, None]:
        return checks.table("inputs", inputs), None


@dataclass(frozen=True, eq=False)
class Linear(Reservoir):
    """A trained readout: ``inputs @ weights + bias``."""

    weights: Array
    bias: Array

    @property
    def input_range(self) -> None:
        return None

    def run(self, inputs: ArrayLike, state: None = None) -> tuple[Array, None]:
        columns = checks.table("features", inputs, finite=False)
        if columns.shape[1] != len(self.weights):
            raise InputError(
                f"features must have {len(self.weights)} columns, got {columns.shape[1]}"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            outputs = np.dot(columns, self.weights)
        outputs += self.bias
        # The outputs are fewer than the features, and show any that is not finite.
        if (where := checks.first_nonfinite(outputs)) is not None:
            checks.array("features", columns)
            raise DivergenceError(f"the readout overflowed at row {where[0]}")
        return outputs, None


@dataclass(frozen=True, eq=False)
class AsStates(Reservoir):
    """Turns rows of flattened covariance estimates into physical states, to feed a loop."""

    @property
    def input_range(self) -> None:
        return None

    def run(self, inputs: ArrayLike, state: None = None) -> tuple[Array, None]:
        columns = checks.table("inputs", inputs)
        size = math.isqrt(columns.shape[1])
        if size % 2 or size**2 != columns.shape[1]:
            raise InputError(
                "y_link must be covariance matrices of shape (T, 2k, 2k), "
                "since the second reservoir takes states"
            )
        return gaussian.project(columns.reshape(-1, size, size)), None
