"""Named stages: what a fitted model is made of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qreverb.core.cache import Cache
from qreverb.core.checks import Array
from qreverb.core.composites import Composite, join_columns
from qreverb.core.description import Description
from qreverb.core.reservoir import Reservoir


@dataclass(frozen=True, eq=False)
class Stage(Description):
    """A reservoir, fed the joined features of its ``sources`` or else of the stage before it."""

    name: str
    reservoir: Reservoir
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Pipeline(Composite):
    """Stages that run in order. The first is fed the inputs, and the last gives the features."""

    stages: tuple[Stage, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the stages."""
        return tuple(stage.name for stage in self.stages)

    def __getitem__(self, name: str) -> Any:
        return self._members[self.names.index(name)]

    def with_stage(self, name: str, reservoir: Reservoir) -> Pipeline:
        """Return a copy in which one stage holds another reservoir."""
        return Pipeline(
            tuple(s.replace(reservoir=reservoir) if s.name == name else s for s in self.stages)
        )

    def start_of(self, name: str, series: int) -> Any:
        """Return one stage's part of ``start(series)``."""
        return self._start_member(self.names.index(name), series)

    def state_of(self, name: str, state: Any) -> Any:
        """Return one stage's part of a state."""
        return self._states(state)[self.names.index(name)]

    def run_with(self, cache: Cache, inputs: Any, state: Any) -> tuple[Array, tuple[Any, ...]]:
        features: dict[str, Array] = {}
        after = []
        for stage, before in zip(self.stages, self._states(state), strict=True):
            if stage.sources:
                inputs = cache.call(join_columns, [features[name] for name in stage.sources])
            inputs, reached = cache.run(stage.reservoir, inputs, before)
            features[stage.name] = inputs
            after.append(reached)
        return inputs, tuple(after)

    @cached_property
    def _members(self) -> list[Reservoir]:
        return [stage.reservoir for stage in self.stages]

    def _address(self, index: int) -> int:
        """Only stages with seeds count, so that a readout between two changes no noise."""
        return sum(map(bool, self._seeds[:index]))
