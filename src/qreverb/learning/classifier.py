"""Classifying each step of a series, or whole sequences."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.reservoir import check_is_reservoir
from qreverb.learning.columns import Columns
from qreverb.learning.data import TrainingSet, required
from qreverb.learning.estimators import EstimatorReadout, Predictor
from qreverb.learning.fit import Fit
from qreverb.learning.readout_model import ReadoutModel
from qreverb.learning.stream import Stream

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
        output: It stays "auto". For scores in place of labels, use ``predict(raw=True)``.

    >>> tones = [np.sin(pitch * np.arange(n)) for n in range(30, 50) for pitch in (0.2, 0.9)]
    >>> model = qr.Classifier(qr.EchoStateNetwork(n_units=20, seed=0), per="sequence")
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

    def fit(self, inputs: Any, targets: Any, *, classes: Any = None) -> Self:
        """Train on labels, and return the model.

        Args:
            inputs: One series, of shape (T,) or (T, ...), or a list of arrays.
            targets: A label for each step, shaped like the series, or one for each sequence.
            classes: Every label, if some are only to come in ``partial_fit``.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.classes_.tolist()
        ['off', 'on']
        """
        self.fit_ = self._train(inputs, targets, 1.0, classes)
        return self

    def partial_fit(
        self, inputs: Any, targets: Any, classes: Any = None, *, forgetting: float = 1.0
    ) -> Self:
        """Go on training, as a ``ReadoutModel`` does, and return the model.

        Args:
            inputs: The next steps, or further sequences.
            targets: Their labels.
            classes: Every label, for a first call that lacks some.
            forgetting: Each step multiplies the weight of all earlier ones by this.

        >>> model = qr.Classifier(qr.DelayLine(1, 2))
        >>> _ = model.partial_fit([0, 1] * 20, ["off", "on"] * 20, classes=["off", "half", "on"])
        >>> model.partial_fit([0.5] * 20, ["half"] * 20).predict([0, 0.5, 1]).tolist()
        ['off', 'half', 'on']
        """
        known = getattr(self, "classes_", None)
        if not (classes is None or known is None or np.array_equal(_listed(classes), known)):
            raise InputError(f"classes must stay {known}, got {classes}")
        return self._train_online(inputs, targets, forgetting, classes=classes)

    def predict(self, inputs: Any, *, raw: bool = False) -> Any:
        """Return the labels of the steps, as ``Model.predict`` does, or of the sequences.

        Args:
            inputs: One series, or a list of arrays.
            raw: Whether to return the scores, with a column for each of ``classes_``.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.predict([0.9, 0.2]).tolist()
        ['on', 'off']
        """
        if self.per == "step":
            return super().predict(inputs, raw=raw)
        data = TrainingSet.of(inputs, 0, self._fitted().trained.columns)
        last = np.array([each[-1] for each in super().predict(data.inputs, raw=raw)])
        return last if data.listed else last[0]

    def class_scores(self, inputs: Any) -> Any:
        """Return ``predict(inputs, raw=True)``: the probabilities, if the readout gives them.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.class_scores([0.9]).round(2)
        array([[0.1, 0.9]])
        """
        return self.predict(inputs, raw=True)

    def decision_function(self, inputs: Any) -> Any:
        """Return the scores as scikit-learn has them: for two classes, the second's lead.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.decision_function([0.9, 0.2]).round(2)
        array([ 0.8, -0.6])
        """
        scores = self.class_scores(inputs)
        if len(self.classes_) > 2:
            return scores
        return [each @ [-1, 1] for each in scores] if type(scores) is list else scores @ [-1, 1]

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        """``class_scores``, if the readout is a scikit-learn classifier that has this method."""
        if not hasattr(self.readout, "predict_proba"):
            raise AttributeError("the readout gives no probabilities. Use decision_function")
        return self.class_scores

    def stream(self, series: int | None = None, *, raw: bool = False) -> Stream:
        """Return a stream of labels, or with ``raw`` of scores. See ``Model.stream``.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.stream().push([0.9]).tolist()
        ['on']
        """
        live = super().stream(series, raw=raw)
        if isinstance(self.readout_, Predictor) and not raw:
            deciding = live.trained.with_stage("readout", self.readout_.replace(decides=True))
            live.fit = live.fit.replace(trained=deciding)
        return live

    def score(self, inputs: Any, targets: Any) -> float:
        """Return the share of the labels ``targets`` that ``predict(inputs)`` gets right.

        >>> model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, ["off", "on"] * 20)
        >>> model.score([0.9, 0.2], ["on", "on"])
        0.5
        """
        truth, predicted = np.concatenate(self._labels(targets)), self.predict(inputs)
        predicted = np.concatenate(predicted) if isinstance(predicted, list) else predicted
        if truth.size != np.size(predicted):
            raise InputError(f"expected {np.size(predicted)} labels, got {truth.size}")
        if (truth.dtype.kind == "U") != (self.classes_.dtype.kind == "U"):
            raise InputError(
                f"labels must be like {self.classes_[0].item()!r}, as in training, "
                f"got {truth[:1].tolist()}"
            )
        return float(np.mean(truth == predicted))

    @property
    def _reservoir(self) -> Reservoir:
        return self.reservoir

    def _train(self, inputs: Any, targets: Any, forgetting: float, classes: Any = None) -> Fit:
        data = self._labeled_steps(TrainingSet.of(inputs, self.washout, Columns.of(inputs)))
        if classes is None:
            known = classes_of(np.concatenate(self._labels(targets)))
        else:
            known = _listed(classes)
        wanted, labels = self._scores(data, targets, known), tuple(known.tolist())
        training = self._begin(data)
        if self.per == "sequence" and self.pooling == "mean":
            training.run("pooling", RunningMean())
        if isinstance(rule := self._rule, EstimatorReadout):
            rule = rule.replace(classes=labels)
        training.add_readout(rule, wanted, forgetting)
        return training.finish((len(labels),), "raw", labels)

    def _examples(self, data: TrainingSet, targets: Any) -> tuple[TrainingSet, Array]:
        data = self._labeled_steps(data)
        return data, self._scores(data, targets, self.classes_)

    def _labeled_steps(self, data: TrainingSet) -> TrainingSet:
        """A sequence starts from rest, and only its last step is trained on."""
        if self.per == "step":
            return data
        return data._replace(washouts=[len(one) - 1 for one in data.inputs], listed=True)

    def _labels(self, targets: Any) -> list[NDArray[Any]]:
        several = self.per == "step" and checks.is_several(targets)
        return [check_labels(each) for each in (targets if several else [required(targets)])]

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


def check_labels(given: Any) -> NDArray[Any]:
    """Return a flat series of labels."""
    labels = checks.as_numpy("labels", given)
    if labels.dtype.hasobject and len({isinstance(label, str) for label in labels.flat}) == 1:
        labels = checks.as_numpy("labels", labels.tolist())
    if labels.dtype.kind not in "biufU" or labels.shape[1:] not in ((), (1,)):
        raise InputError(
            "labels must be a flat series of numbers or of strings, with none missing, "
            f"got {labels.dtype} of shape {labels.shape}. Several series are a list of arrays"
        )
    if labels.dtype.kind == "f":
        checks.array("labels", labels)
    return labels.ravel()


def classes_of(labels: NDArray[Any]) -> NDArray[Any]:
    """Return the different labels, in order."""
    classes = np.unique(labels)
    continuous = classes.dtype.kind == "f" and 2 * len(classes) > len(labels) and any(classes % 1)
    if continuous or not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"labels must name from 2 to {MAX_CLASSES} classes that recur, got {len(classes)} "
            f"class(es) among {len(labels)} labels. If they are continuous, a ReservoirComputer "
            "learns numbers"
        )
    return classes


def _listed(classes: Any) -> NDArray[Any]:
    listed = np.unique(check_labels(classes))
    checks.integer("the number of classes", len(listed), 2, MAX_CLASSES)
    return listed


def _indices(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    if (unknown := labels[~np.isin(labels, classes)]).size:
        raise InputError(
            f"label {unknown[0].item()!r} is new. The first training must see every class, "
            "or be given them all as classes="
        )
    return np.searchsorted(classes, labels)
