"""Predicting a series from its past: your own, Mackey-Glass and Lorenz."""

import abc
import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks, seeds
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.metrics import nmse, nrmse
from qreverb.tasks import signals
from qreverb.tasks.series import split_lengths
from qreverb.tasks.task import Task, Trial, as_tuple, check_steps

MAX_ORIGINS = 200


def ahead(series: ArrayLike, horizon: int | Sequence[int] = 1) -> tuple[Array, Array]:
    """Return inputs, and as targets the values ``horizon`` steps later.

    Args:
        series: Shape (T, ...).
        horizon: Steps ahead. A list adds an axis to the targets, after that of time.

    Returns:
        The inputs and the targets, each shorter than the series by the largest horizon.

    >>> qr.tasks.ahead([10, 11, 12, 13], [1, 2])
    (array([10., 11.]), array([[11., 12.],
           [12., 13.]]))
    """
    values, horizons = checks.series("series", series), check_steps("horizon", horizon)
    steps = len(values) - max(as_tuple(horizons))
    if steps < 1:
        raise InputError(f"a series of {len(values)} steps is too short for horizon {horizon}")
    checks.memory("the targets", 2 * values.size * np.size(horizons), "Use fewer horizons")
    return values[:steps], values[np.add.outer(np.arange(steps), horizons)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecasting(Task):
    """Base of the tasks that predict the value ``horizon`` steps after each input.

    Scoring begins only once the last target of training lies in the past, so no forecast comes
    from a model that has seen later values. The "error" is the NMSE and "nrmse" is the root mean
    squared error over the truth's range, both averaged over the series' columns.

    Args:
        horizon: Steps ahead. A list gives a score for each.
        closed_loop: False trains a readout for each horizon. True trains for one step, and
            forecasts from up to 200 evenly spaced test steps by feeding the outputs back.
        link_horizon: What a cascade's link learns. By default 0, the present input.
    """

    horizon: int | Sequence[int] = 1
    closed_loop: bool = False
    link_horizon: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        self._store(
            horizon=check_steps("horizon", self.horizon, 1),
            closed_loop=checks.flag("closed_loop", self.closed_loop),
            link_horizon=check_steps("link_horizon", self.link_horizon),
        )
        if max(as_tuple(self.link_horizon)) > self._gap + 1:
            raise InputError(
                f"link_horizon must be at most the trained horizon ({self._gap + 1}), "
                f"got {self.link_horizon}"
            )
        checks.memory(
            "the task's data", 8 * (sum(self.lengths) + self._farthest) * np.size(self.horizon)
        )

    @property
    @abc.abstractmethod
    def lengths(self) -> tuple[int, int, int]:
        """The numbers of washout, training and scored steps."""

    @abc.abstractmethod
    def draw(self, steps: int, seed: int) -> Array:
        """Return the series."""

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {} if isinstance(self.horizon, int) else {"horizon": list(self.horizon)}

    def data(self, seed: int | None = None) -> Data:
        washout, train, test = self.lengths
        split = washout + train
        values = self.draw(split + self._gap + test + self._farthest, seeds.resolve(seed))
        x, y = ahead(values, self.horizon)
        taught = values[1:] if self.closed_loop else y
        link = ahead(values, self.link_horizon)[1][:split].reshape(split, -1)
        return Data(x[:split], taught[:split], x[split:], y[split:], link, washout, self._gap)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        scores = {"error": nmse(truth, estimate), "nrmse": nrmse(truth, estimate, "range")}
        shape = (*np.shape(self.horizon), -1)
        return {name: np.reshape(each, shape).mean(axis=-1) for name, each in scores.items()}

    def trial(self, model: Model, seed: int | None = None) -> Trial:
        """As for any task. In closed loop, the test data hold only the steps forecast from."""
        if not self.closed_loop:
            return super().trial(model, seed)
        data = self.data(seed)
        model = self.trained(model, data)
        origins = np.arange(0, len(data.x_test), math.ceil(len(data.x_test) / MAX_ORIGINS))
        live, forecasts = model.stream(), []
        for chunk in np.split(data.x_test, origins + 1)[:-1]:
            live.push(chunk)
            forecasts.append(live.forecast(self._farthest)[np.subtract(self.horizon, 1)])
        data = data._replace(x_test=data.x_test[origins], y_test=data.y_test[origins])
        estimate = np.array(forecasts)
        return Trial(model, data, estimate, self.score(data.y_test, estimate))

    @property
    def _farthest(self) -> int:
        return max(as_tuple(self.horizon))

    @property
    def _gap(self) -> int:
        """The steps after training whose future was a target of training."""
        return 0 if self.closed_loop else self._farthest - 1


@dataclass(frozen=True, eq=False)
class Forecast(Forecasting):
    """Predict your own ``series``. See ``Forecasting`` for the scores.

    Args:
        series: Shape (T,) or (T, columns).
        horizon: Steps ahead. A list gives a score for each.
        closed_loop: Whether to feed the outputs back, and not train a readout for each horizon.
        link_horizon: What a cascade's link learns. By default 0, the present input.
        washout: Steps before training. By default a tenth of those before the test, up to 100.
        test: The last steps, to forecast from. By default a fifth.

    >>> task = qr.tasks.Forecast(np.sin(0.3 * np.arange(500)), horizon=[1, 10])
    >>> qr.trial(qr.DelayLine(taps=2, degree=1), task, seed=0).scores["error"].round(6)
    array([0., 0.])
    """

    series: Any
    _: KW_ONLY
    washout: int | None = None
    test: int | None = None

    def __post_init__(self) -> None:
        self._store(series=checks.series("series", self.series).copy())
        super().__post_init__()

    @property
    def lengths(self) -> tuple[int, int, int]:
        return split_lengths(len(self.series), self.washout, self.test, self._gap + self._farthest)

    def draw(self, steps: int, seed: int) -> Array:
        return self.series[:steps]

    def split_for_tuning(self, seed: int) -> tuple[Task, Task]:
        washout, train, _ = self.lengths
        seen = self.series[: washout + train + self._gap + 1]
        return self.replace(series=seen, washout=washout, test=None), self


@dataclass(frozen=True, eq=False, kw_only=True)
class _Chaotic(Forecasting):
    """Each realization starts elsewhere, and runs onto the attractor before its first sample."""

    washout: int = 200
    train: int = 3000
    test: int = 1000

    @property
    def lengths(self) -> tuple[int, int, int]:
        return (
            checks.integer("washout", self.washout),
            checks.integer("train", self.train, 1),
            checks.integer("test", self.test, 2),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MackeyGlass(_Chaotic):
    """Predict dx/dt = 0.2 x(t - τ) / (1 + x(t - τ)¹⁰) - 0.1 x(t), which is chaotic above τ = 16.8.

    See ``Forecasting`` for the scores.

    Args:
        delay: τ.
        interval: The time between samples.
        horizon: Steps ahead. A list gives a score for each.
        closed_loop: Whether to feed the outputs back, and not train a readout for each horizon.
        link_horizon: What a cascade's link learns. By default 0, the present input.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> qr.tasks.MackeyGlass(horizon=[1, 20, 100]).data(seed=0).y_train.shape
    (3200, 3)
    """

    delay: float = 17.0
    interval: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(
            delay=checks.number("delay", self.delay, 1, 1000),
            interval=checks.number("interval", self.interval, 0.01, 1000),
        )

    def draw(self, steps: int, seed: int) -> Array:
        return _mackey_glass(self.delay, self.interval, steps, seed).copy()


@dataclass(frozen=True, eq=False, kw_only=True)
class Lorenz(_Chaotic):
    """Predict (x, y, z) under x' = 10 (y - x), y' = x (28 - z) - y and z' = x y - 8 z / 3.

    See ``Forecasting`` for the scores.

    Args:
        interval: The time between samples. Errors grow by a factor e in a time of 1.1.
        horizon: Steps ahead. A list gives a score for each.
        closed_loop: Whether to feed the outputs back, and not train a readout for each horizon.
        link_horizon: What a cascade's link learns. By default 0, the present input.
        washout: Steps before training.
        train: Steps to train on.
        test: Steps to score.

    >>> data = qr.tasks.Lorenz(horizon=[1, 10]).data(seed=0)
    >>> data.x_train.shape, data.y_train.shape
    ((3200, 3), (3200, 2, 3))
    """

    interval: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(interval=checks.positive("interval", self.interval, 10))

    def draw(self, steps: int, seed: int) -> Array:
        start = seeds.generator(seed, "inputs").uniform(-10, 10, 3)
        settled = signals.lorenz(start, 0.002, 25_000, 2)[1]
        substeps = math.ceil(self.interval / 0.002)
        return signals.lorenz(settled, self.interval / substeps, substeps, steps)


@functools.lru_cache(maxsize=1)  # The points of a sweep ask for the same series in turn.
def _mackey_glass(delay: float, interval: float, steps: int, seed: int) -> Array:
    substeps, skipped = math.ceil(interval / 0.1), math.ceil(60 * delay / interval)
    checks.memory("the integration", 2 * substeps * (skipped + steps))
    history = seeds.generator(seed, "inputs").uniform(0.5, 1.3)
    values = signals.mackey_glass(history, delay, interval / substeps, substeps * (skipped + steps))
    return values[substeps * (skipped + 1) :: substeps].copy()
