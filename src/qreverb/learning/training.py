"""A model's pipeline while it is being trained."""

from typing import Any

from qreverb.core import Array, Reservoir, checks
from qreverb.core.cache import Cache
from qreverb.core.description import is_own
from qreverb.core.stages import Pipeline, Stage
from qreverb.learning.data import TrainingSet, step_shape
from qreverb.learning.fit import Fit
from qreverb.learning.readouts import Design, Readout, Statistics
from qreverb.learning.trained import Trained


class Training:
    """Stages are added one by one, and each learns from the ``features`` of those before it."""

    def __init__(self, data: TrainingSet, cache: Cache) -> None:
        self.data, self.cache = data, cache
        self.pipeline = Pipeline(())
        self.states: list[Any] = []
        self.features: dict[str, list[Array]] = {}
        self.designs: dict[tuple[str, ...], Design] = {}
        self.statistics: Statistics | None = None

    def add(self, stage: Stage, state: Any = None) -> None:
        """Add a stage whose features are not needed, in the state that training leaves it in."""
        self.pipeline = Pipeline((*self.pipeline.stages, stage))
        self.states.append(state)

    def run(self, name: str, reservoir: Reservoir) -> None:
        """Add a stage, and run each series through it from rest."""
        fed = self.features[self.pipeline.names[-1]] if self.features else self.data.inputs
        self.add(Stage(name, reservoir))
        self.features[name], label = [], f"the features of {type(reservoir).__name__}"
        for series, inputs in enumerate(fed):
            start = self.pipeline.start_of(name, series)
            features, self.states[-1] = self.cache.run(reservoir, inputs, start)
            self.features[name].append(self.cache.call(checks.table, label, features))

    def add_readout(self, rule: Readout, targets: Array, forgetting: float, *sources: str) -> None:
        """Train the last stage on the features of ``sources``, or else of the stage before."""
        readout, self.statistics = self.learn(rule, targets, forgetting, *sources)
        self.add(Stage("readout", readout, sources))

    def learn(
        self, rule: Readout, targets: Array, forgetting: float = 1.0, *sources: str
    ) -> tuple[Reservoir, Statistics | None]:
        """Return what ``add_readout`` would add, and its statistics."""
        design = self._design(*sources or self.pipeline.names[-1:])
        table = targets.reshape(len(targets), -1)
        if not is_own(type(rule)):  # It could write into what the cache holds.
            design = Design(design.features.copy(), lengths=design.lengths)
        if forgetting == 1:
            return rule.learn(design, table)
        untrained = rule.untrained(features := design.features, table)
        statistics = rule.update(untrained, features, table, forgetting)
        return statistics.readout(), statistics

    def finish(self, output_shape: tuple[int, ...], output: str, labels: Any = ()) -> Fit:
        """Return the result. The arguments are those of ``Trained``."""
        inputs, columns = self.data.inputs, self.data.columns
        shapes = step_shape(inputs[0]), output_shape
        trained = Trained(self.pipeline, *shapes, output, labels, columns)
        return Fit(trained, tuple(self.states), len(inputs), self.statistics)

    def _design(self, *names: str) -> Design:
        """Return the features of these stages after each washout, for a readout to learn from."""
        if names not in self.designs:
            data, earlier = self.data, self._design(*names[:-1]) if names[:-1] else None
            columns = data.settled(self.features[names[-1]])
            lengths = tuple(len(one) - n for one, n in zip(data.inputs, data.washouts, strict=True))
            self.designs[names] = Design(columns, earlier, lengths, self.cache)
        return self.designs[names]
