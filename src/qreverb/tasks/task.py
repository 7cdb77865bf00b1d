"""What every task does."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qreverb.core import Array, Description, InputError, checks
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.learning.trained import constrain

_MAX_STEPS = 10**7


class Trial(NamedTuple):
    """One realization of a model on a task, in full.

    Args:
        model: The trained copy.
        data: What it was trained and tested on.
        estimate: Its outputs for ``data.x_test``.
        scores: "error" and any others, by name.

    >>> trial = qr.trial(qr.DelayLine(), qr.tasks.DelayedRecall(1), seed=0)
    >>> np.allclose(trial.estimate, trial.data.y_test)
    True
    """

    model: Model
    data: Data
    estimate: Array
    scores: dict[str, Any]


class Task(Description, abc.ABC):
    """A source of data and a score. To write your own, subclass this as a frozen dataclass.

    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Square(qr.tasks.Task):
    ...     def data(self, seed=None):
    ...         early, late = np.random.default_rng(seed).random((2, 200))
    ...         return qr.tasks.Data(early, early**2, late, late**2, washout=10)
    ...     def score(self, truth, estimate):
    ...         return {"error": qr.metrics.nmse(truth, estimate)}
    >>> print(qr.trial(qr.DelayLine(degree=2), Square(), seed=0).scores["error"].round(6))
    0.0
    """

    headline: ClassVar[str] = "error"
    """The score that summaries and plots show by default."""
    overall: ClassVar[tuple[str, ...]] = ()
    """The scores that do not run along the ``columns``."""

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
        """Train a copy of ``model`` on one realization, and score it on the test series.

        The model keeps its seeds, where ``qreverb.trial`` redraws them. ``seed`` is the data's.

        >>> model = qr.ReservoirComputer(qr.DelayLine())
        >>> list(qr.tasks.DelayedRecall(1).trial(model, seed=0).scores)
        ['error']
        """
        data = self.data(seed)
        model = self.trained(model, data)
        raw = model.predict(data.x_test, raw=not model.classifies)
        estimate = constrain(raw, model.output, data.y_test.shape[1:])
        truth, scored = data.y_test[data.gap :], slice(data.gap, None)
        scores = self.score(truth, estimate[scored]) | self.score_raw(truth, raw[scored])
        return Trial(model, data, estimate, scores)

    def split_for_tuning(self, seed: int) -> tuple[Task, Task]:
        """Return the task that a search may see, and the one for its final score.

        A task that draws all its data anew from each seed serves for both. One that holds fixed
        data must return a task made of its training part alone, even if it adds noise to them.
        A task that defines ``data`` or ``draw`` must define this too, to be tuned.
        """
        tests = (self.data(seed + other).x_test for other in range(2))
        first, second = (each if checks.is_several(each) else [each] for each in tests)
        if any(np.array_equal(first[0], each) for each in second):
            raise InputError(
                f"{type(self).__name__} has the same test data for other seeds, so a search would "
                "see them. Use tasks.Series, or give the task a split_for_tuning method"
            )
        return self, self

    def trained(self, model: Model, data: Data) -> Model:
        """Return a copy of ``model``, trained on one realization."""
        return model.trained_on(data, self.output)


def check_steps(name: str, given: Any, least: int = 0) -> int | tuple[int, ...]:
    """Return a delay or a horizon, or a tuple of different ones."""
    counts = checks.integers(name, given, least, _MAX_STEPS)
    if isinstance(counts, tuple) and not 0 < len(set(counts)) == len(counts):
        kind = name.removeprefix("link_")
        raise InputError(f"{name} must list one or more different {kind}s, got {counts}")
    return counts


def as_tuple(counts: int | Sequence[int]) -> tuple[int, ...]:
    """Return what ``check_steps`` gave as a tuple, even if it is one number."""
    return (counts,) if isinstance(counts, int) else tuple(counts)
