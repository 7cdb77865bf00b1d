"""Reservoirs made of reservoirs, and the memoryless pieces that models join them with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import seeds
from qreverb.core.checks import Array
from qreverb.core.description import seeds_in
from qreverb.core.reservoir import Reservoir, check_is_reservoir
from qreverb.core.sharing import shared
from qreverb.errors import InputError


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
