"""Training data, validated once."""

from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, InputError, checks, qubit_states
from qreverb.gaussian.physicality import has_state_shape
from qreverb.learning.columns import Columns, Names, names_of, ordered

# A covariance matrix that was stored with few digits is symmetric to within this.
_ASYMMETRY = 1e-3


class Data(NamedTuple):
    """One realization of a task. The test series continues the training series.

    Args:
        x_train: The inputs to train on, with time on axis 0.
        y_train: Their targets.
        x_test: The inputs that follow.
        y_test: Their targets, which are scored.
        link_train: What a cascade's link learns. By default ``y_train``.
        washout: The steps at the start of training that are not to be trained on.
        gap: The steps at the start of the test that are not to be scored.
        states_train: If the inputs are a device's record, the states that entered it.

    >>> data = qr.tasks.Recall("trace", delay=2).data(seed=0)
    >>> data.x_train.shape, data.y_train.shape, data.washout
    ((3500, 2, 2), (3500,), 500)
    """

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array
    link_train: Array | None = None
    washout: int = 0
    gap: int = 0
    states_train: Array | None = None


class TrainingSet(NamedTuple):
    """One or more input series, and how many steps at the start of each are not trained on."""

    inputs: list[Array]
    washouts: list[int]
    listed: bool
    columns: Columns

    @classmethod
    def of(cls, inputs: Any, washout: int | None, columns: Columns) -> TrainingSet:
        """Validate the inputs of ``fit``."""
        series = _as_list("inputs", qubit_states.as_real(inputs), columns.inputs)
        if washout is None:
            washouts = [usual_washout(len(one)) for one in series]
        else:
            washouts = [checks.integer("washout", washout)] * len(series)
        for one, skipped in zip(series, washouts, strict=True):
            if len(one) <= skipped:
                raise InputError(
                    f"a washout of {skipped} steps leaves nothing to train on in a series of "
                    f"{len(one)} steps"
                )
        return cls(series, washouts, checks.is_several(inputs), columns)

    def targets(self, name: str, given: Any) -> Array:
        """Validate targets against the inputs, and return the steps to train on."""
        series = _as_list(name, required(given), self.columns.targets if name == "targets" else ())
        if not self.listed:
            _refuse_a_stack(self.inputs[0], series[0])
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


def usual_washout(steps: int, most: int = 100) -> int:
    """Return the steps that are left out by default: a tenth of a series, up to ``most``."""
    return min(most, steps // 10)


def step_shape(series: Array) -> tuple[int, ...]:
    """Return the shape of one step. A flat series and one of a single column are alike."""
    return series.shape[1:] or (1,)


def required(targets: Any) -> Any:
    """Refuse training with no targets, as scikit-learn's tools attempt if they are given none."""
    if targets is None:
        raise InputError("training requires y to be passed, but the target y is None")
    return targets


def check_step_shape(name: str, series: Array, shape: tuple[int, ...]) -> None:
    """Refuse steps of another shape than in training, in words that scikit-learn's users know."""
    if (found := step_shape(series)) != shape:
        problem = f"{name} must have shape (T, {', '.join(map(str, shape))}) as in training"
        problem += f", got {series.shape}"
        if name == "inputs" and len(found) == len(shape) == 1:
            problem += f": X has {found[0]} features, but qreverb is expecting {shape[0]} features"
            problem += " as input"
        if has_state_shape(found) and has_state_shape(shape) and found[0] == shape[0]:
            raise InputError(f"{problem}. States must have means both times, or neither")
        raise InputError(
            f"{problem}. Reshape your data so that time is axis 0, even for one step, and pass "
            "several series as a list of arrays"
        )


def _refuse_a_stack(inputs: Array, targets: Array) -> None:
    """Ask about an array that reads as well as a stack of series. Covariance matrices do not."""
    if inputs.ndim < 3 or inputs.shape[1] == 1 or inputs.shape[:2] != targets.shape[:2]:
        return
    last = inputs[-1, :, : inputs.shape[1]] if has_state_shape(inputs.shape) else inputs[-1]
    if last.shape != last.T.shape or np.abs(last - last.T).max() > _ASYMMETRY * np.abs(last).max():
        count, steps = inputs.shape[:2]
        raise InputError(
            f"inputs of shape {inputs.shape} could be {count} series of {steps} steps, or one of "
            f"{count} steps. For several series, pass lists: list(inputs) and list(targets). For "
            "one, flatten each step, or pass [inputs] and [targets]"
        )


def _as_list(name: str, given: Any, names: Names) -> list[Array]:
    names = names or names_of(given)
    if not checks.is_several(given):
        series = [ordered(name, given, names)]
    else:
        series = [ordered(f"{name}[{i}]", one, names) for i, one in enumerate(given)]
    shapes = {step_shape(one) for one in series}
    if len(shapes) > 1:
        raise InputError(f"steps of {name} must have one shape, got {sorted(shapes)}")
    if 0 in shapes.pop():
        raise InputError(
            f"steps of {name} must not be empty, got 0 feature(s) (shape={series[0].shape}) while "
            "a minimum of 1 is required for training"
        )
    return series
