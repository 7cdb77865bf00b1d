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
    """Base of the models: a reservoir, and what is learned to turn its features into outputs.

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
        """Train the model, and return it. If training fails, the model is unchanged.

        Args:
            inputs: One series, of shape (T, ...), or a list of arrays for several.
            targets: The wanted output at each step, of shape (T, ...), or a list likewise.

        >>> inputs = np.random.default_rng(0).random(500)
        >>> model = qr.ReservoirComputer(qr.DelayLine(taps=3, degree=1))
        >>> model.fit(inputs, np.roll(inputs, 2)).predict([0.1, 0.2, 0.3, 0.4])[2:].round(6)
        array([0.1, 0.2])
        """
        raise NotImplementedError

    def trained_on(self, data: Data, output: str = "auto") -> Self:
        """Return a copy that is trained on a task's data. ``output`` replaces an "auto" one.

        >>> data = qr.tasks.DelayedRecall(1).data(seed=0)
        >>> model = qr.ReservoirComputer(qr.DelayLine()).trained_on(data)
        >>> np.allclose(model.predict(data.x_test), data.y_test)
        True
        """
        output = output if self.output == "auto" else self.output
        model = self.replace(washout=max(self.washout or 0, data.washout), output=output)
        return model.using(self._cache).fit(data.x_train, data.y_train, **self._further_data(data))

    def predict(self, inputs: Any, *, raw: bool = False) -> Any:
        """Return the outputs, one for each step and shaped like the targets. Nothing changes.

        Args:
            inputs: A series that continues the training series. Or a list of arrays, which are new
                series: each starts from rest, with noise of its own, and the result is a list.
            raw: Whether to return the readout's outputs, not yet made physical, clipped or labels.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> np.allclose(model.predict(wave[299:-1]), wave[300:], atol=1e-3)
        True
        """
        if checks.is_several(inputs):
            return [self.stream(index, raw=raw).push(one) for index, one in enumerate(inputs)]
        return self.stream(raw=raw).push(inputs)

    def stream(self, series: int | None = None, *, raw: bool = False) -> Stream:
        """Return a ``Stream``, which takes its inputs piece by piece and remembers where it is.

        Args:
            series: By default it goes on from the end of training. A number starts it from rest,
                with the noise of that new series.
            raw: See ``predict``.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> live = model.stream()
        >>> [live.push([value]).round(2).item() for value in wave[299:302]]
        [0.89, 0.72, 0.48]
        """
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

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> np.allclose(model.forecast(100), wave[300:], atol=1e-3)
        True
        """
        return self.stream().forecast(steps, limit=limit)

    def steadied(self) -> Self:
        """Return a copy whose readout is the one that makes the forecasts.

        A nearly exact readout often spirals away when it is fed its own outputs. So under the
        default ``ValidatedRidge``, a bounded series is forecast with the weakest penalty at which
        a trial forecast stays in range. ``predict`` keeps the readout that is best for one step.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> np.allclose(model.steadied().predict(wave[299:300]), model.forecast(1))
        True
        """
        fit, model = self._fitted(), copy.copy(self)
        forecasting.check_one_step(fit.trained, fit.history)
        model.fit_ = fit.steadied
        return model

    def score(self, inputs: Any, targets: Any) -> float:
        """Return R² of ``predict(inputs)`` against ``targets``, the columns' mean. 1 is perfect.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> round(model.score(wave[299:-1], wave[300:]), 3)
        1.0
        """
        estimate = self.predict(inputs)
        data = TrainingSet.of(inputs, 0, self.fit_.trained.columns)
        truth = data.targets("targets", targets)
        return r_squared(truth, np.concat(estimate) if data.listed else estimate)

    def as_reservoir(self) -> Trained:
        """Return the fitted model as a reservoir whose features are its outputs, to build on.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> qr.Chain([model.as_reservoir(), qr.DelayLine(taps=3, degree=1)]).transform(wave).shape
        (400, 3)
        """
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
