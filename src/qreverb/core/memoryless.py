"""Stages with no state, which models join reservoirs with."""

import abc
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import checks
from qreverb.core.checks import Array
from qreverb.core.reservoir import Reservoir
from qreverb.errors import DivergenceError, InputError

_MAX_OVERSHOOT = 0.25  # of the range. Farther out, an input is of another kind than in training.


class Memoryless(Reservoir):
    """A function of each step alone. It takes its inputs as they are."""

    input_range = None

    @abc.abstractmethod
    def apply(self, inputs: ArrayLike) -> Array:
        """Return a row for each step."""

    def run(self, inputs: ArrayLike, state: None = None) -> tuple[Array, None]:
        return self.apply(inputs), None


@dataclass(frozen=True, eq=False)
class Identity(Memoryless):
    """Its features are its inputs, flattened to one row a step."""

    def apply(self, inputs: ArrayLike) -> Array:
        return checks.table("inputs", inputs)


@dataclass(frozen=True, eq=False)
class Scaler(Memoryless):
    """Maps each column by (u - origin) × gain + offset. Nothing is clipped."""

    origin: Array
    gain: Array
    offset: float

    def apply(self, inputs: ArrayLike) -> Array:
        return (checks.series("inputs", inputs) - self.origin) * self.gain + self.offset


@dataclass(frozen=True, eq=False)
class Confined(Memoryless):
    """Keeps scaled inputs from 0 to 1, for a reservoir that can take no others.

    New data often pass the extremes of training a little, and are then taken as those.
    """

    def apply(self, inputs: ArrayLike) -> Array:
        series = checks.series("inputs", inputs)
        if (beyond := np.abs(series - 0.5).max(initial=0) - 0.5) > _MAX_OVERSHOOT:
            raise InputError(
                f"an input lies outside the range of training by {beyond:.0%} of its width, but a "
                "qubit can encode only that range. Train on a wider one, or scale the inputs to "
                "lie from 0 to 1 yourself and set scale_inputs=False"
            )
        return series.clip(0, 1)


@dataclass(frozen=True, eq=False)
class Linear(Memoryless):
    """A trained readout: ``inputs @ weights + bias``."""

    weights: Array
    bias: Array

    def apply(self, inputs: ArrayLike) -> Array:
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
        return outputs
