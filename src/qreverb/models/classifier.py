"""Classifying each step of a series, or whole sequences."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb import checks
from qreverb.checks import Array
from qreverb.errors import InputError
from qreverb.models.model import Fit, Trained
from qreverb.models.readout_model import ReadoutModel
from qreverb.models.readouts import Design
from qreverb.models.training import TrainingSet, drive, step_shape
from qreverb.reservoirs.composites import Chain
from qreverb.reservoirs.protocol import Reservoir, check_is_reservoir

MAX_CLASSES = 2000


@dataclass(frozen=True, eq=False)
class RunningMean(Reservoir):
    """Its features are the mean of its inputs so far. Its state is their sum and number."""

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, Any]:
        columns = checks.table("inputs", inputs)
        if not len(columns):
            return columns, state
        total, count = state or (0.0, 0)
        sums = total + columns.cumsum(axis=0)
        counts = count + 1 + np.arange(len(columns))
        return sums / counts[:, None], (sums[-1].copy(), count + len(columns))


@dataclass(eq=False)
class Classifier(ReadoutModel):
    """A reservoir whose readout scores each class. The highest score wins.

    Labels are numbers or strings, and come back as they were given.

    Args:
        reservoir: Any reservoir.
        per: "step" has one label for each step. "sequence" has one for each array of a list,
            whose lengths may differ. Each sequence starts from rest and has no washout, and a
            stream gives the label of the sequence so far.
        pooling: What a sequence is judged by: the "mean" of its features, or the "last" ones.
        readout: See ``ReadoutModel``. A scikit-learn classifier works too.
        scale_inputs: See ``ReadoutModel``.
        washout: See ``Model``.

    >>> import qreverb as qr
    >>> tones = [np.sin(pitch * np.arange(n)) for n in range(30, 50) for pitch in (0.2, 0.9)]
    >>> model = Classifier(qr.EchoStateNetwork(n_units=20, seed=0), per="sequence")
    >>> model.fit(tones, ["low", "high"] * 20).predict([np.sin(0.9 * np.arange(40))])
    array(['high'], dtype='<U4')
    """

    reservoir: Reservoir
    _: KW_ONLY
    per: str = "step"
    pooling: str = "mean"

    classifies: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("reservoir", self.reservoir)
        checks.choice("per", self.per, ("step", "sequence"))
        checks.choice("pooling", self.pooling, ("mean", "last"))
        checks.choice("a classifier's output", self.output, ("auto", "raw"))
        if self.per == "sequence" and self.washout:
            raise InputError(f"whole sequences have no washout, got washout={self.washout}")

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the scores."""
        return np.array(self._fitted().trained.labels)

    def fit(self, inputs: Any, targets: Any) -> Self:
        """Train on labels: one for each step of ``inputs``, or one for each sequence."""
        data = TrainingSet.of(inputs, self.washout)
        classes = _classes(np.concatenate(self._labels(targets)))
        wanted = self._scores(data, targets, classes)
        stages = [self._adapt(self.reservoir, data.inputs)]
        if self.per == "sequence" and self.pooling == "mean":
            stages.append(RunningMean())
        body = Chain(stages)
        features, state = drive(body, data.inputs, list(map(body.start, range(len(data.inputs)))))
        readout, kept = self._rule.learn(self._design(data, features), wanted)
        shapes = step_shape(data.inputs[0]), (len(classes),)
        trained = Trained(Chain([*stages, readout]), *shapes, "raw", labels=tuple(classes.tolist()))
        self.fit_ = Fit(trained, (*state, None), len(data.inputs), experience=kept)
        return self

    def predict(self, inputs: Any, *, raw: bool = False) -> Any:
        """Return the labels of the steps, as ``Model.predict`` does, or of the sequences."""
        if self.per == "step":
            return super().predict(inputs)
        return self.classes_[self.class_scores(inputs).argmax(axis=-1)]

    def class_scores(self, inputs: Any) -> Any:
        """Return what ``predict`` takes the largest of: a column for each of ``classes_``."""
        fit, several = self._fitted(), checks.is_several(inputs)
        if self.per == "step" and not several:
            return fit.trained.run(inputs, fit.state)[0]
        series = TrainingSet.of(inputs, 0).inputs
        starts = [fit.trained.start(fit.n_series + index) for index in range(len(series))]
        scores = drive(fit.trained, series, starts)[0]
        if self.per == "step":
            return scores
        return np.array([each[-1] for each in scores]) if several else scores[0][-1]

    def score(self, inputs: Any, targets: Any) -> float:
        """Return the share of the labels that ``predict`` gets right."""
        truth, predicted = np.concatenate(self._labels(targets)), self.predict(inputs)
        predicted = np.concatenate(predicted) if isinstance(predicted, list) else predicted
        if truth.size != np.size(predicted):
            raise InputError(f"expected {np.size(predicted)} labels, got {truth.size}")
        return float(np.mean(truth == predicted))

    def _continued(self, inputs: Any, targets: Any, forgetting: float) -> Fit:
        if self.per == "sequence":
            inputs = TrainingSet.of(inputs, 0).inputs
        return super()._continued(inputs, targets, forgetting)

    def _examples(
        self, data: TrainingSet, features: list[Array], targets: Any
    ) -> tuple[Array, Array]:
        return self._design(data, features).columns, self._scores(data, targets, self.classes_)

    def _design(self, data: TrainingSet, features: list[Array]) -> Design:
        if self.per == "step":
            return data.design(features)
        return Design(np.array([each[-1] for each in features]), lengths=(1,) * len(features))

    def _labels(self, targets: Any) -> list[NDArray[Any]]:
        several = self.per == "step" and checks.is_several(targets)
        return [_check_labels(each) for each in (targets if several else [targets])]

    def _scores(self, data: TrainingSet, targets: Any, classes: NDArray[Any]) -> Array:
        """Return a row for each label to train on, with a 1 in the column of its class."""
        indices = [_indices(labels, classes) for labels in self._labels(targets)]
        chosen: NDArray[Any] = indices[0]
        if self.per == "step":
            chosen = data.targets("targets", indices)
        elif len(chosen) != len(data.inputs):
            raise InputError(
                f"got {len(chosen)} labels for {len(data.inputs)} sequences. Sequences are a list "
                "of arrays: list(array) makes one of an array's rows"
            )
        checks.memory("the classes' scores", len(chosen) * len(classes))
        return (chosen[:, None] == np.arange(len(classes))).astype(float)


def _check_labels(given: Any) -> NDArray[Any]:
    labels = checks.as_numpy("labels", given)
    if labels.dtype.kind == "O" and all(isinstance(label, str) for label in labels.flat):
        labels = labels.astype(str)
    if labels.dtype.kind not in "biufU" or labels.shape[1:] not in ((), (1,)):
        raise InputError(
            "labels must be a flat series of numbers or of strings, with none missing, "
            f"got {labels.dtype} of shape {labels.shape}"
        )
    if labels.dtype.kind == "f":
        checks.array("labels", labels)
    return labels.ravel()


def _classes(labels: NDArray[Any]) -> NDArray[Any]:
    classes = np.unique(labels)
    continuous = classes.dtype.kind == "f" and 2 * len(classes) > len(labels) and any(classes % 1)
    if continuous or not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"labels must name from 2 to {MAX_CLASSES} classes that recur, got {len(classes)} "
            f"different values among {len(labels)}. A ReservoirComputer learns numbers"
        )
    return classes


def _indices(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    if (unknown := labels[~np.isin(labels, classes)]).size:
        raise InputError(
            f"label {unknown[0].item()!r} is new. The first training must see every class"
        )
    return np.searchsorted(classes, labels)
