"""Telling whole records apart."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks, seeds
from qreverb.core.description import added
from qreverb.learning.classifier import Classifier, check_labels, classes_of
from qreverb.learning.columns import Columns
from qreverb.learning.data import Data, TrainingSet
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Classify(Task):
    """Give each record one label. The error is the share of wrong ones.

    Each record drives the reservoir from rest, with noise of its own. So to tell two pulses apart
    in single shots, list each many times. Each realization holds out other records, the same share
    of every class.

    The model is a ``Classifier``, whose ``pooling`` says what a record is judged by. A
    ``ReservoirComputer`` stands for the classifier with its reservoir and readout.

    Args:
        records: A list of series, whose lengths may differ, or an array with one in each row.
        labels: A number or a string for each.
        test: The share of the records to score.
        split: A seed, to hold out the same records in every realization.

    >>> task = qr.tasks.Classify([[0, 1, 0], [1, 1, 0]] * 20, ["short", "long"] * 20)
    >>> print(task.trial(qr.Classifier(qr.IsingSpins(seed=0)), seed=0).scores["error"])
    0.0
    """

    records: Any
    labels: Any
    _: KW_ONLY
    test: float = 0.25
    split: int | None = added(None)

    def __post_init__(self) -> None:
        checks.instance("records", self.records, list | tuple | np.ndarray, "a list of series")
        labels = check_labels(self.labels).copy()
        if len(labels) != len(self.records):
            raise InputError(f"got {len(labels)} labels for {len(self.records)} records")
        classes, given = classes_of(labels), [_as_array(each) for each in self.records]
        if rare := [each for each in classes.tolist() if np.count_nonzero(labels == each) < 2]:
            raise InputError(
                f"a class needs a record to train on and one to test, unlike {rare[0]!r}"
            )
        self._store(
            records=tuple(TrainingSet.of(given, 0, Columns()).inputs),
            labels=labels,
            test=checks.positive("test, a share of the records,", self.test, 0.99),
            split=None if self.split is None else checks.integer("split", self.split),
        )

    def data(self, seed: int | None = None) -> Data:
        seed = seeds.resolve(seed) if self.split is None else self.split
        order = seeds.generator(seed, "split").permutation(len(self.labels))
        is_held = np.zeros(len(order), bool)
        for label in np.unique(self.labels):
            members = order[self.labels[order] == label]
            is_held[members[: np.clip(round(self.test * len(members)), 1, len(members) - 1)]] = True
        parts: list[Any] = []
        for chosen in order[~is_held[order]], order[is_held[order]]:
            parts += [self.records[index] for index in chosen], self.labels[chosen]
        return Data(*parts)

    def split_for_tuning(self, seed: int) -> tuple[Task, Task]:
        fixed = self.replace(split=seed if self.split is None else self.split)
        data = fixed.data()
        return self.replace(records=data.x_train, labels=data.y_train, split=None), fixed

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        wrong = np.mean(truth != estimate)
        return {"error": wrong, "accuracy": 1 - wrong}

    def trained(self, model: Model, data: Data) -> Model:
        if isinstance(model, ReservoirComputer):
            settings: Any = model.get_params(deep=False) | {"output": "auto"}
            model = Classifier(**settings).using(model._cache)
        if not isinstance(model, Classifier):
            raise InputError(
                f"whole records need a Classifier, got a {type(model).__name__}. They have no "
                "targets for a link, so put two reservoirs in series with Chain([first, second])"
            )
        return super().trained(model.replace(per="sequence").using(model._cache), data)


def _as_array(record: Any) -> Any:
    """Tables keep their columns' names."""
    array = record if hasattr(record, "ndim") else checks.as_numpy("records", record)
    if not array.ndim:
        raise InputError("records must be a list of series, got one series")
    return array
