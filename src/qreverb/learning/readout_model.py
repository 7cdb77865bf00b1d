"""What the models that end in a trained readout share: their options, and online training."""

from dataclasses import dataclass
from typing import Any, Self

from qreverb.core import Array, InputError, Reservoir, checks, seeds
from qreverb.core.description import seeds_in
from qreverb.learning.columns import Columns
from qreverb.learning.data import TrainingSet, check_step_shape
from qreverb.learning.estimators import EstimatorReadout, check_readout
from qreverb.learning.fit import Fit
from qreverb.learning.forecasting import History
from qreverb.learning.model import Model
from qreverb.learning.readouts import Readout, Statistics
from qreverb.learning.scaling import scaled
from qreverb.learning.training import Training

_MIN_SCALING_STEPS = 10  # Fewer say too little about the range of later inputs.


@dataclass(eq=False, kw_only=True)
class ReadoutModel(Model):
    """Base of the models whose last stage is a readout.

    Args:
        readout: By default ``ValidatedRidge()``. Or ``LeastSquares()``, also by the name
            "least_squares", ``Ridge(strength)``, or any scikit-learn estimator. If its
            ``random_state`` is None, the reservoirs' seeds fix it.
        scale_inputs: Whether ``fit`` learns to map each column of classical inputs onto the
            reservoir's ``input_range``, and encodes them for a loop. A loop's states and
            ``Measured`` features are always taken as given.
        washout: See ``Model``.
        output: See ``Model``.
    """

    readout: Any = None
    scale_inputs: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag("scale_inputs", self.scale_inputs)
        check_readout(self.readout, self.classifies)

    @property
    def readout_(self) -> Any:
        """The trained readout: its ``weights`` and ``bias``, or a nonlinear ``estimator``."""
        return self._fitted().trained.pipeline["readout"]

    @property
    def strengths_(self) -> Array:
        """The ridge strength that each column of the targets was trained with."""
        return self._statistics(self._fitted()).strengths

    def features(self, inputs: Any) -> Array:
        """Return what the last readout sees of a series that continues the training series.

        >>> wave = np.sin(0.3 * np.arange(400))
        >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
        >>> model.features(wave[299:]).shape
        (101, 100)
        """
        fit = self._fitted()
        return fit.trained.before_readout.run(inputs, fit.state)[0]

    def fit(self, inputs: Any, targets: Any) -> Self:
        self.fit_ = self._train(inputs, targets, 1.0)
        return self

    def partial_fit(self, inputs: Any, targets: Any, *, forgetting: float = 1.0) -> Self:
        """Go on training the last readout, on steps that continue the training series.

        Memory does not grow with the data. All else, such as the scaling, stays as the first call
        or ``fit`` left it. A list of arrays is several new series, each from rest. If it fails,
        the model is unchanged.

        Args:
            inputs: The next steps.
            targets: Their targets.
            forgetting: Each step multiplies the weight of all earlier ones by this, so that the
                readout follows about the last 1 / (1 - forgetting) steps.

        >>> inputs = np.random.default_rng(0).random(1000)
        >>> model = qr.ReservoirComputer(qr.DelayLine(taps=1, degree=1))
        >>> model = model.partial_fit(inputs[:500], inputs[:500])
        >>> model = model.partial_fit(inputs[500:], 2 * inputs[500:], forgetting=0.95)  # a new gain
        >>> model.predict([0.5]).round(3)
        array([1.])
        """
        return self._train_online(inputs, targets, forgetting)

    @property
    def _reservoir(self) -> Reservoir:
        """The one that is fed the inputs."""
        raise NotImplementedError

    def _train(self, inputs: Any, targets: Any, forgetting: float) -> Fit:
        """Train every stage anew."""
        raise NotImplementedError

    def _begin(self, data: TrainingSet) -> Training:
        training = Training(data, self._cache)
        training.run("reservoir", self._scaled(self._reservoir, data.inputs) or self._reservoir)
        return training

    def _finish(self, training: Training, targets: Array) -> Fit:
        data = training.data
        history = History.of(data.inputs[-1][data.washouts[-1] :], targets)
        return super()._finish(training, targets).replace(history=history, steady=self._rule.steady)

    def _train_online(self, inputs: Any, targets: Any, forgetting: float, **first: Any) -> Self:
        """``first`` are further arguments for ``fit``, if this is the first training."""
        forgetting = checks.positive("forgetting", forgetting, 1)
        if hasattr(self, "fit_"):
            self.fit_ = self._continued(self.fit_, inputs, targets, forgetting)
            return self
        if isinstance(self._rule, EstimatorReadout):
            raise self._no_statistics()
        series = TrainingSet.of(inputs, 0, Columns()).inputs
        if sum(map(len, series)) < _MIN_SCALING_STEPS and self._scaled(self._reservoir, series):
            raise InputError(
                f"the first call learns the inputs' range, so it needs {_MIN_SCALING_STEPS} steps "
                "or more. Give it a typical stretch, or set scale_inputs=False"
            )
        if forgetting == 1:
            return self.fit(inputs, targets, **first)
        self.fit_ = self._train(inputs, targets, forgetting, **first)
        return self

    def _continued(self, fit: Fit, inputs: Any, targets: Any, forgetting: float) -> Fit:
        past, body = self._statistics(fit), fit.trained.before_readout
        washout = self.washout if checks.is_several(inputs) else 0  # One series goes on.
        data, wanted = self._examples(TrainingSet.of(inputs, washout, fit.trained.columns), targets)
        new = range(fit.n_series, fit.n_series + len(data.inputs) * data.listed)
        starts = list(map(body.start, new)) or [fit.state]
        features, states = zip(*map(body.run, data.inputs, starts, strict=True), strict=True)
        check_step_shape("targets", wanted, fit.trained.output_shape or (1,))
        table = wanted.reshape(len(wanted), -1)
        statistics = self._rule.update(past, data.settled(list(features)), table, forgetting)
        return fit.replace(
            trained=fit.trained.with_stage("readout", statistics.readout()),
            state=states[-1],
            n_series=new.stop,
            statistics=statistics,
            steady=fit.may_need_steadying,
            history=fit.history and fit.history.extended(wanted),
            origin=(fit.origin or fit) if fit.may_need_steadying else None,
        )

    def _examples(self, data: TrainingSet, targets: Any) -> tuple[TrainingSet, Array]:
        """Return the steps of further data that are trained on, and their targets."""
        return data, data.targets("targets", targets)

    def _scaled(self, reservoir: Reservoir, series: list[Array]) -> Reservoir | None:
        return scaled(reservoir, series) if self.scale_inputs else None

    @property
    def _rule(self) -> Readout:
        rule = check_readout(self.readout, self.classifies)
        if isinstance(rule, EstimatorReadout):
            return rule.replace(seed=seeds.derive(0, "readout", *map(str, seeds_in(self))))
        return rule

    def _statistics(self, fit: Fit) -> Statistics:
        if fit.statistics is None:
            raise self._no_statistics()
        return fit.statistics

    def _no_statistics(self) -> InputError:
        return InputError(
            "only LeastSquares, Ridge and ValidatedRidge have ridge strengths and train "
            f"online, but the readout is {self.readout!r}"
        )
