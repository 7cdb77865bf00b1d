"""What every model does once it is fitted: predict, stream and forecast."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.gaussian import algebra
from qreverb.gaussian.physicality import flatten, has_state_shape, is_physical
from qreverb.learning import columns, forecasting
from qreverb.learning.estimators import Estimator
from qreverb.learning.readouts import Experience
from qreverb.learning.scaling import extremes
from qreverb.learning.training import TrainingSet, check_step_shape, step_shape
from qreverb.metrics import r_squared

OUTPUTS = ("auto", "raw", "physical", "nonnegative")


@dataclass(frozen=True, eq=False)
class Trained(Reservoir):
    """A fitted model as a reservoir: its features are the model's outputs, one row a step.

    Args:
        pipeline: The reservoirs and readouts, from inputs to raw outputs.
        input_shape: The shape of one step of the inputs.
        output_shape: The shape of one step of the targets.
        output: "raw", "physical" or "nonnegative".
        extremes: The smallest and largest targets, if they were the next inputs, so that the
            model can forecast.
        labels: The classes, if the outputs are their scores.
    """

    pipeline: Reservoir
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    output: str
    extremes: tuple[Array, ...] = ()
    labels: tuple[Any, ...] = ()

    # Its readouts hold only for the reservoirs that they were trained on.
    keeps_seeds: ClassVar[bool] = True

    @property
    def takes_states(self) -> bool:
        return self.pipeline.takes_states

    @property
    def input_range(self) -> None:
        return None

    def start(self, series: int = 0) -> Any:
        return self.pipeline.start(series)

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, Any]:
        series = checks.series("inputs", inputs)
        if not len(series):
            series = np.empty((0, *self.input_shape))
        check_step_shape("inputs", series, self.input_shape)
        outputs, state = self.pipeline.run(series, state)
        return constrain(outputs, self.output, self.output_shape), state


def constrain(outputs: Array, output: str, shape: tuple[int, ...]) -> Array:
    """Keep estimates of steps of this ``shape`` within what their targets can be."""
    if output == "physical":
        return algebra.project(flatten(outputs.reshape(-1, *shape))).reshape(outputs.shape)
    return np.maximum(outputs, 0) if output == "nonnegative" else outputs


class Stream:
    """A fitted model that advances: each ``push`` continues where the last one ended.

    ``latest`` is the last output. Before the first push, ``unfed`` is the last target of training:
    a value that has been seen, but was never an input. ``notes`` are those of the ``Fit``.
    """

    def __init__(
        self,
        trained: Trained,
        state: Any,
        unfed: Array | None = None,
        latest: Array | None = None,
        notes: dict[str, Any] | None = None,
    ) -> None:
        self.trained = trained
        self.state = state
        self.unfed = unfed
        self.latest = latest
        self.notes = notes

    def push(self, inputs: ArrayLike) -> Array:
        """Return the outputs for the next steps. After an error the stream has not moved."""
        outputs, self.state = self.trained.run(self._ordered(inputs), self.state)
        if self.trained.labels:
            return np.array(self.trained.labels)[outputs.argmax(axis=1)]
        if self.trained.extremes and len(outputs):
            self.unfed, self.latest = None, outputs[-1].copy()
        return outputs.reshape(len(outputs), *self.trained.output_shape)

    def forecast(self, steps: int, *, limit: float = forecasting.LIMIT) -> Array:
        """Return the ``steps`` values that follow the last one pushed. The stream does not move."""
        trained, state, first = self.trained, self.state, self.latest
        if not trained.extremes:
            raise InputError(
                "a forecast feeds outputs back as inputs, so the targets of training must be the "
                "inputs one step later, column for column, as in fit(series[:-1], series[1:])"
            )
        if self.unfed is not None:
            outputs, state = trained.run(self.unfed.reshape(1, *trained.input_shape), state)
            first = outputs[0]
        if first is None:
            raise InputError("a new series has nothing to forecast from: push its values first")
        return forecasting.close_loop(trained, state, first, steps, limit)

    def _ordered(self, inputs: ArrayLike) -> ArrayLike:
        names = columns.known(self.notes, "inputs")
        return columns.ordered("inputs", inputs, names) if names else inputs


class Fit(NamedTuple):
    """All that training leaves behind."""

    trained: Trained
    state: Any
    n_series: int
    last_target: Array | None = None
    experience: Experience | None = None
    notes: dict[str, Any] | None = None
    """The names of columns. From ``fit_record``, also the outputs' names and held-out errors."""


@dataclass(eq=False, kw_only=True)
class Model(Estimator):
    """Base of the models.

    Args:
        washout: The steps at the start of each series that are not trained on. By default a
            tenth of the series, and at most 100.
        output: "physical" projects outputs onto physical states, "nonnegative" clips them at 0
            and "raw" leaves them. "auto" is "physical" if the targets are covariance matrices
            of states, and "raw" otherwise.
    """

    washout: int | None = None
    output: str = "auto"

    def __post_init__(self) -> None:
        if self.washout is not None:
            checks.integer("washout", self.washout)
        checks.choice("output", self.output, OUTPUTS)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the inputs of training."""
        return self._fitted().trained.input_shape[0]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of those columns, if a DataFrame gave them. Later ones are matched by name."""
        names = columns.known(self._fitted().notes, "inputs")
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("the columns of training had no names")
        return np.array(names, object)

    def fit(self, inputs: Any, targets: Any) -> Self:
        """Train on one series, or on a list of arrays. If it fails, the model is unchanged."""
        raise NotImplementedError

    def predict(self, inputs: Any, *, raw: bool = False) -> Any:
        """Return the outputs for a series that continues the training series. Nothing changes.

        A list of arrays is several new series. Each starts from rest, with noise of its own.
        With ``raw``, the outputs are the readout's, not yet made physical, clipped or labels.
        """
        if checks.is_several(inputs):
            return [self.stream(index, raw=raw).push(one) for index, one in enumerate(inputs)]
        return self.stream(raw=raw).push(inputs)

    def stream(self, series: int | None = None, *, raw: bool = False) -> Stream:
        """Return a stream from the end of training, or from rest as new series ``series``."""
        fit = self._fitted()
        trained = fit.trained.replace(output="raw", labels=()) if raw else fit.trained
        if series is None:
            return Stream(trained, fit.state, fit.last_target, notes=fit.notes)
        start = trained.start(fit.n_series + checks.integer("series", series))
        return Stream(trained, start, notes=fit.notes)

    def forecast(self, steps: int, *, limit: float = forecasting.LIMIT) -> Array:
        """Return the ``steps`` values after the last target, each fed back as the next input.

        The model must have been trained as in ``fit(series[:-1], series[1:])``. Nothing changes.
        A value that leaves the training range by over ``limit`` times its width is a
        ``DivergenceError``, which names the step.
        """
        return self.stream().forecast(steps, limit=limit)

    def score(self, inputs: Any, targets: Any) -> float:
        """Return R² of ``predict(inputs)``, averaged over the columns. 1 is perfect."""
        estimate = self.predict(inputs)
        data = TrainingSet.of(inputs, 0, self.fit_.notes)
        truth = data.targets("targets", targets)
        return r_squared(truth, np.concat(estimate) if data.listed else estimate)

    def as_reservoir(self) -> Trained:
        """Return the fitted model as a reservoir, to build on."""
        return self._fitted().trained

    def _fitted(self) -> Fit:
        if not hasattr(self, "fit_"):
            raise self._not_fitted()
        return self.fit_

    def _finish(self, pipeline: Reservoir, state: Any, data: TrainingSet, targets: Array) -> Self:
        """Record the result of training, all at once."""
        self.fit_: Fit = self._record(pipeline, state, data, targets)
        return self

    def _record(self, pipeline: Reservoir, state: Any, data: TrainingSet, targets: Array) -> Fit:
        shape, output = targets.shape[1:], self.output
        if output == "auto":
            output = "physical" if has_state_shape(shape) and is_physical(targets).all() else "raw"
        if output == "physical" and not has_state_shape(shape):
            raise InputError(
                f'output="physical" needs targets of shape (T, 2k, 2k), got {targets.shape}'
            )
        ahead = forecasting.are_next_inputs(data.inputs[-1][data.washouts[-1] :], targets)
        ahead = ahead and not columns.are_shuffled(data.notes)
        ends, last = (extremes([targets]), targets[-1:].copy()) if ahead else ((), None)
        trained = Trained(pipeline, step_shape(data.inputs[0]), shape, output, ends)
        return Fit(trained, state, len(data.inputs), last, notes=data.notes)
