"""Training data, validated once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qreverb import checks
from qreverb.checks import Array
from qreverb.errors import InputError
from qreverb.models.readouts import Design
from qreverb.reservoirs.composites import run_shared
from qreverb.reservoirs.protocol import Reservoir
from qreverb.sharing import shared


@dataclass(frozen=True)
class TrainingSet:
    """One or more input series, and how many steps at the start of each are not trained on."""

    inputs: list[Array]
    washouts: list[int]

    @classmethod
    def of(cls, inputs: Any, washout: int | None) -> "TrainingSet":
        """Validate the inputs of ``fit``."""
        series = _as_list("inputs", inputs)
        if washout is None:
            washouts = [min(100, len(one) // 10) for one in series]
        else:
            washouts = [checks.integer("washout", washout)] * len(series)
        for one, skipped in zip(series, washouts, strict=True):
            if len(one) <= skipped:
                raise InputError(
                    f"a washout of {skipped} steps leaves nothing to train on in a series of "
                    f"{len(one)} steps"
                )
        return cls(series, washouts)

    def targets(self, name: str, given: Any) -> Array:
        """Validate targets against the inputs, and return the steps to train on."""
        series = _as_list(name, given)
        lengths, expected = [len(one) for one in series], [len(one) for one in self.inputs]
        if lengths != expected:
            raise InputError(
                f"{name} must have as many steps as the inputs: "
                f"got {str(lengths)[1:-1]} against {str(expected)[1:-1]}"
            )
        return self.settled(series)

    def settled(self, series: list[Array]) -> Array:
        """Join the steps after each washout."""
        kept = [one[skipped:] for one, skipped in zip(series, self.washouts, strict=True)]
        return kept[0] if len(kept) == 1 else np.concatenate(kept)

    def design(self, features: list[Array], earlier: Design | None = None) -> Design:
        """Join the features after each washout, for a readout."""
        lengths = (len(one) - skipped for one, skipped in zip(features, self.washouts, strict=True))
        return Design(self.settled(features), earlier, tuple(lengths))


def drive(reservoir: Reservoir, series: list[Array], starts: list[Any]) -> tuple[list[Array], Any]:
    """Run each series from its start. Return their features, and the state after the last."""
    runs = [_run_checked(reservoir, *each) for each in zip(series, starts, strict=True)]
    return [features for features, _ in runs], runs[-1][1]


@shared
def _run_checked(reservoir: Reservoir, inputs: Array, state: Any) -> tuple[Array, Any]:
    features, state = run_shared(reservoir, inputs, state)
    return checks.table(f"the features of {type(reservoir).__name__}", features), state


def step_shape(series: Array) -> tuple[int, ...]:
    """Return the shape of one step. A flat series and one of a single column are alike."""
    return series.shape[1:] or (1,)


def _as_list(name: str, given: Any) -> list[Array]:
    if not checks.is_several(given):
        series = [checks.series(name, given)]
    else:
        series = [checks.series(f"{name}[{index}]", one) for index, one in enumerate(given)]
    shapes = {step_shape(one) for one in series}
    if len(shapes) > 1 or 0 in min(shapes):
        raise InputError(f"steps of {name} must have one shape, not empty, got {sorted(shapes)}")
    return series
