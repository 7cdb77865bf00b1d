"""What every task does."""

import abc
from typing import Any, NamedTuple

from qreverb.checks import Array
from qreverb.description import Description
from qreverb.models.cascade import Cascade
from qreverb.models.model import Model, constrain


class Data(NamedTuple):
    """One realization of a task. The test series continues the training series.

    The training series begins with ``washout`` steps that are not to be trained on.
    """

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array
    link_train: Array | None = None
    washout: int = 0


class Trial(NamedTuple):
    """One realization of a model on a task, in full."""

    model: Model
    data: Data
    estimate: Array
    scores: dict[str, Any]


class Task(Description, abc.ABC):
    """A source of data and a score. To write your own, subclass this as a frozen dataclass."""

    @abc.abstractmethod
    def data(self, seed: int | None = None) -> Data:
        """Draw one realization."""

    @abc.abstractmethod
    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        """Return "error" and any other scores by name: a number each, or one for each column."""

    def score_raw(self, truth: Array, raw: Array) -> dict[str, Any]:
        """Return further scores, of the outputs before they were made physical or clipped."""
        return {}

    @property
    def columns(self) -> dict[str, list[Any]]:
        """The name and labels of the axis that the scores run along, if they have one."""
        return {}

    @property
    def output(self) -> str:
        """What estimates are kept within: "raw", "physical" or "nonnegative"."""
        return "raw"

    def trial(self, model: Model, seed: int | None = None) -> Trial:
        """Train a copy of ``model`` on one realization, and score it on the test series."""
        data = self.data(seed)
        output = self.output if model.output == "auto" else model.output
        model = model.replace(washout=max(model.washout or 0, data.washout), output=output)
        link = {"y_link": data.link_train} if isinstance(model, Cascade) else {}
        raw = model.fit(data.x_train, data.y_train, **link).predict(data.x_test, raw=True)
        estimate = constrain(raw, output, data.y_test.shape[1:])
        scores = self.score(data.y_test, estimate) | self.score_raw(data.y_test, raw)
        return Trial(model, data, estimate, scores)
