"""What the models that end in a trained readout share: their options, and online training."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qreverb.core import Array, InputError, Reservoir, checks, seeds
from qreverb.core.composites import Chain
from qreverb.core.description import seeds_in
from qreverb.learning import columns
from qreverb.learning.estimators import EstimatorReadout, check_readout
from qreverb.learning.model import Fit, Model
from qreverb.learning.readouts import Experience, Readout
from qreverb.learning.scaling import adapt, extremes
from qreverb.learning.steadying import steadied
from qreverb.learning.training import TrainingSet, check_step_shape, drive

_MIN_SCALING_STEPS = 10


@dataclass(eq=False, kw_only=True)
class ReadoutModel(Model):
    """Base of the models whose pipeline is a ``Chain`` that ends in a readout.

    Args:
        readout: By default ``ValidatedRidge()``. Or ``LeastSquares()``, also by the name
            "least_squares", ``Ridge(strength)``, or any scikit-learn estimator. If its
            ``random_state`` is None, the reservoirs' seeds fix it.
        scale_inputs: Whether ``fit`` learns to map each column of classical inputs onto the
            reservoir's ``input_range``, and encodes them for a loop. A loop's states and
            ``Measured`` features are always taken as given.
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
        return self._stages[-1]

    @property
    def strengths_(self) -> Array:
        """The ridge strength that each column of the targets was trained with."""
        return self._experience().strengths

    def features(self, inputs: Any) -> Array:
        """Return what the last readout sees of a series that continues the training series."""
        fit = self._fitted()
        series = columns.ordered("inputs", inputs, columns.known(fit.notes, "inputs"))
        check_step_shape("inputs", series, fit.trained.input_shape)
        return Chain(self._stages[:-1]).run(series, fit.state[:-1])[0]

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
        """
        return self._train_online(inputs, targets, forgetting)

    def _train_online(self, inputs: Any, targets: Any, forgetting: float, **first: Any) -> Self:
        """``first`` are further arguments for ``fit``, if this is the first training."""
        forgetting = checks.positive("forgetting", forgetting, 1)
        if hasattr(self, "fit_"):
            self.fit_ = self._continued(inputs, targets, forgetting)
        else:
            model = self.replace().fit(inputs, targets, **first)
            self.fit_ = self._begun(model, inputs, targets, forgetting)
        return self

    def _finish(
        self,
        pipeline: Reservoir,
        state: Any,
        data: TrainingSet,
        targets: Array,
        experience: Experience | None = None,
    ) -> Self:
        fit = self._record(pipeline, state, data, targets)._replace(experience=experience)
        self.fit_ = steadied(fit, targets) if getattr(self._rule, "steady", False) else fit
        return self

    def _begun(self, model: Self, inputs: Any, targets: Any, forgetting: float) -> Fit:
        experience, data = model._experience(), TrainingSet.of(inputs, self.washout)
        scaled = all(model._stages[0] is not given for given in vars(self).values())
        if scaled and sum(map(len, data.inputs)) < _MIN_SCALING_STEPS:
            raise InputError(
                f"the first call learns the inputs' range, so it needs {_MIN_SCALING_STEPS} steps "
                "or more. Give it a typical stretch, or set scale_inputs=False"
            )
        if forgetting == 1:
            return model.fit_
        # The same steps again, now with their weights, on top of nothing.
        blank = experience._replace(earlier=experience.earlier._replace(weight=0.0))
        model.fit_ = model.fit_._replace(n_series=0, experience=blank)
        if not checks.is_several(inputs):
            inputs, targets = data.inputs, [np.asarray(targets)]
        return model._continued(inputs, targets, forgetting)

    def _continued(self, inputs: Any, targets: Any, forgetting: float) -> Fit:
        fit, past, several = self._fitted(), self._experience(), checks.is_several(inputs)
        data = TrainingSet.of(inputs, self.washout if several else 0, fit.notes)
        check_step_shape("inputs", data.inputs[0], fit.trained.input_shape)
        new = range(fit.n_series, fit.n_series + len(data.inputs) * several)
        starts = [fit.trained.start(series)[:-1] for series in new] or [fit.state[:-1]]
        features, state = drive(Chain(self._stages[:-1]), data.inputs, starts)
        rows, wanted = self._examples(data, features, targets)
        check_step_shape("targets", wanted, fit.trained.output_shape or (1,))
        table = wanted.reshape(len(wanted), -1)
        experience = self._rule.update(past, rows, table, forgetting)
        trained = fit.trained.replace(pipeline=Chain([*self._stages[:-1], experience.readout()]))
        if trained.extremes:
            trained = trained.replace(extremes=extremes([np.stack(trained.extremes), wanted]))
        last = wanted[-1:].copy() if trained.extremes else None
        return Fit(trained, (*state, None), new.stop, last, experience, fit.notes)

    def _examples(
        self, data: TrainingSet, features: list[Array], targets: Any
    ) -> tuple[Array, Array]:
        """Return the features and targets that further data adds."""
        return data.settled(features), data.targets("targets", targets)

    def _adapt(self, reservoir: Reservoir, series: list[Array]) -> Reservoir:
        return adapt(reservoir, series) if self.scale_inputs else reservoir

    @property
    def _rule(self) -> Readout:
        rule = check_readout(self.readout, self.classifies)
        if isinstance(rule, EstimatorReadout):
            return rule.replace(seed=seeds.derive(0, "readout", *map(str, seeds_in(self))))
        return rule

    @property
    def _stages(self) -> Any:
        pipeline: Any = self._fitted().trained.pipeline
        return pipeline.reservoirs

    def _experience(self) -> Experience:
        if (experience := self._fitted().experience) is None:
            raise InputError(
                "only LeastSquares, Ridge and ValidatedRidge have ridge strengths and train "
                f"online, but the readout is {self.readout!r}"
            )
        return experience
