"""A fitted model as a reservoir."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, Reservoir, qubit_states
from qreverb.core.cache import Cache, Staged
from qreverb.core.memoryless import Identity
from qreverb.core.stages import Pipeline
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import flatten
from qreverb.learning.columns import Columns, ordered
from qreverb.learning.data import check_step_shape

OUTPUTS = ("auto", "raw", "physical", "nonnegative")


@dataclass(frozen=True, eq=False)
class Trained(Staged):
    """Its features are the model's outputs, one row a step.

    Args:
        pipeline: The stages from inputs to raw outputs. The first is named "reservoir".
        input_shape: The shape of one step of the inputs.
        output_shape: The shape of one step of the targets.
        output: "raw", "physical" or "nonnegative".
        labels: The classes, if the outputs are their scores.
        columns: The names that tables are matched by.
    """

    pipeline: Pipeline
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    output: str
    labels: tuple[Any, ...] = ()
    columns: Columns = field(default_factory=Columns)

    input_range = None
    # Its readouts hold only for the reservoirs that they were trained on.
    keeps_seeds: ClassVar[bool] = True

    @property
    def takes_states(self) -> bool:
        return self.pipeline.takes_states

    def start(self, series: int = 0) -> Any:
        return self.pipeline.start(series)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
        series = ordered("inputs", qubit_states.as_real(inputs), self.columns.inputs)
        if not len(series):
            series = np.empty((0, *self.input_shape))
        check_step_shape("inputs", series, self.input_shape)
        outputs, state = self.pipeline.run_with(cache, series, state)
        return constrain(outputs, self.output, self.output_shape), state

    @cached_property
    def before_readout(self) -> Trained:
        """The reservoir whose features are what the readout sees. It has the same states."""
        return self.with_stage("readout", Identity()).replace(
            output_shape=(), output="raw", labels=()
        )

    def read_out(self, features: Array) -> Array:
        """Return the outputs for the features of ``before_readout``."""
        return constrain(self.pipeline["readout"].apply(features), self.output, self.output_shape)

    def with_stage(self, name: str, reservoir: Reservoir) -> Trained:
        """Return a copy in which one stage holds another reservoir."""
        return self.replace(pipeline=self.pipeline.with_stage(name, reservoir))


def constrain(outputs: Array, output: str, shape: tuple[int, ...]) -> Array:
    """Keep estimates of steps of this ``shape`` within what their targets can be."""
    if output == "physical":
        return algebra.project(flatten(outputs.reshape(-1, *shape))).reshape(outputs.shape)
    return np.maximum(outputs, 0) if output == "nonnegative" else outputs
