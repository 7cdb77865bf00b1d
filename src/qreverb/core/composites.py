"""Reservoirs made of reservoirs."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import seeds
from qreverb.core.cache import Cache, Staged
from qreverb.core.checks import Array
from qreverb.core.description import seeds_in
from qreverb.core.reservoir import Reservoir, check_is_reservoir
from qreverb.errors import InputError


class Composite(Staged):
    """Its state is the tuple of its members' states."""

    @property
    @abc.abstractmethod
    def _members(self) -> Sequence[Reservoir]: ...

    @property
    def takes_states(self) -> bool:
        return self._members[0].takes_states

    @property
    def takes_qubits(self) -> bool:
        return self._members[0].takes_qubits

    def start(self, series: int = 0) -> tuple[Any, ...]:
        return tuple(self._start_member(index, series) for index in range(len(self._members)))

    def _start_member(self, index: int, series: int) -> Any:
        """A member with the seed of an earlier one would replay its noise, so it gets another."""
        own = self._seeds[index]
        if any(own & earlier for earlier in self._seeds[:index]):
            series = seeds.derive(series, "member", self._address(index))
        return self._members[index].start(series)

    def _address(self, index: int) -> int:
        return index

    @cached_property
    def _seeds(self) -> list[set[int]]:
        return [set(seeds_in(member)) for member in self._members]

    def _states(self, state: Any) -> tuple[Any, ...]:
        states = self._resume(state, tuple)
        if len(states) != len(self._members):
            raise InputError(f"state must come from this {type(self).__name__}'s run")
        return states


@dataclass(frozen=True, eq=False)
class _Listed(Composite):
    reservoirs: Sequence[Reservoir]

    def __post_init__(self) -> None:
        if not isinstance(self.reservoirs, list | tuple) or not self.reservoirs:
            raise InputError(
                f"reservoirs must be a list of one or more, got {type(self.reservoirs).__name__}"
            )
        members = (check_is_reservoir("each member", member) for member in self.reservoirs)
        self._store(reservoirs=tuple(members))

    @property
    def _members(self) -> Sequence[Reservoir]:
        return self.reservoirs


class Chain(_Listed):
    """``reservoirs`` in series: each is fed the features of the one before, with no training.

    >>> both = qr.Chain([qr.GaussianLoop(seed=0), qr.EchoStateNetwork(n_units=20, seed=1)])
    >>> both.transform(qr.states.random(10, seed=0)).shape
    (10, 20)
    """

    def run_with(self, cache: Cache, inputs: Any, state: Any) -> tuple[Array, tuple[Any, ...]]:
        after = []
        for member, before in zip(self.reservoirs, self._states(state), strict=True):
            inputs, reached = cache.run(member, inputs, before)
            after.append(reached)
        return inputs, tuple(after)


class SideBySide(_Listed):
    """``reservoirs`` that are all fed the same inputs. Their features are joined in order.

    >>> two_loops = qr.SideBySide([qr.GaussianLoop(seed=0), qr.GaussianLoop(seed=1)])
    >>> two_loops.transform(qr.states.random(10, seed=0)).shape
    (10, 90)
    """

    @property
    def takes_states(self) -> bool:
        return any(member.takes_states for member in self.reservoirs)

    @property
    def takes_qubits(self) -> bool:
        return any(member.takes_qubits for member in self.reservoirs)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
        members = zip(self.reservoirs, self._states(state), strict=True)
        runs = [cache.run(member, inputs, before) for member, before in members]
        features, after = zip(*runs, strict=True)
        return cache.call(join_columns, features), after


def join_columns(features: Sequence[Array]) -> Array:
    """Return tables of the same steps as one."""
    return np.concatenate(features, axis=1)
