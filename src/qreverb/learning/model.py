"""What every model does once it is fitted: predict, stream and forecast."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, InputError, checks
from qreverb.core.cache import CacheUser
from qreverb.gaussian.physicality import are_states, has_state_shape
from qreverb.learning import forecasting
from qreverb.learning.data import Data, TrainingSet
from qreverb.learning.estimators import Estimator
from qreverb.learning.fit import Fit
from qreverb.learning.stream import Stream
from qreverb.learning.trained import OUTPUTS, Trained
from qreverb.learning.training import Training
from qreverb.metrics import r_squared


@dataclass(eq=False, kw_only=True)
class Model(Estimator, CacheUser):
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

    if TYPE_CHECKING:
        fit_: Fit = field(init=False)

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
        names = self._fitted().trained.columns.inputs
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("the columns of training had no names")
        return np.array(names, object)

    def fit(self, inputs: Any, targets: Any) -> Self:
        """Train on one series, or on a list of arrays. If it fails, the model is unchanged."""
        raise NotImplementedError

    def trained_on(self, data: Data, output: str = "auto") -> Self:
        """Return a copy that is trained on a task's data. ``output`` replaces an "auto" one."""
        output = output if self.output == "auto" else self.output
        model = self.replace(washout=max(self.washout or 0, data.washout), output=output)
        return model.using(self._cache).fit(data.x_train, data.y_train, **self._further_data(data))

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
        if raw and (fit.trained.output != "raw" or fit.trained.labels):
            fit = fit.replace(trained__output="raw", trained__labels=())
        if not fit.may_need_steadying:
            fit = fit.replace(statistics=None)  # They would make a saved stream large.
        if series is None:
            unfed = fit.history.last if fit.history else None
            return Stream(fit, fit.state, unfed).using(self._cache)
        start = fit.trained.start(fit.n_series + checks.integer("series", series))
        return Stream(fit, start).using(self._cache)

    def forecast(self, steps: int, *, limit: float = forecasting.LIMIT) -> Array:
        """Return the ``steps`` values after the last target, each fed back as the next input.

        The model must have been trained as in ``fit(series[:-1], series[1:])``. Nothing changes.
        A value that leaves the training range by over ``limit`` times its width is a
        ``DivergenceError``, which names the step.
        """
        return self.stream().forecast(steps, limit=limit)

    def steadied(self) -> Self:
        """Return a copy whose readout is the one that makes the forecasts.

        A nearly exact readout often spirals away when it is fed its own outputs. So under the
        default ``ValidatedRidge``, a bounded series is forecast with the weakest penalty at which
        a trial forecast stays in range. ``predict`` keeps the readout that is best for one step.
        """
        fit, model = self._fitted(), copy.copy(self)
        forecasting.check_one_step(fit.trained, fit.history)
        model.fit_ = fit.steadied
        return model

    def score(self, inputs: Any, targets: Any) -> float:
        """Return R² of ``predict(inputs)``, averaged over the columns. 1 is perfect."""
        estimate = self.predict(inputs)
        data = TrainingSet.of(inputs, 0, self.fit_.trained.columns)
        truth = data.targets("targets", targets)
        return r_squared(truth, np.concat(estimate) if data.listed else estimate)

    def as_reservoir(self) -> Trained:
        """Return the fitted model as a reservoir, to build on."""
        return self._fitted().trained

    def _further_data(self, data: Data) -> dict[str, Any]:
        """Return what ``fit`` takes from a task's data besides the inputs and the targets."""
        return {}

    def _fitted(self) -> Fit:
        if not hasattr(self, "fit_"):
            raise self._not_fitted()
        return self.fit_

    def _finish(self, training: Training, targets: Array) -> Fit:
        shape, output = targets.shape[1:], self.output
        if output == "auto":
            output = "physical" if are_states(targets) else "raw"
        if output == "physical" and not has_state_shape(shape):
            raise InputError(
                f'output="physical" needs targets of shape (T, 2k, 2k), got {targets.shape}'
            )
        return training.finish(shape, output)
