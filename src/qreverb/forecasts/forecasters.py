"""Ways to forecast a single series, from the naive ones to a reservoir on its changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qreverb.classical.delay_line import DelayLine
from qreverb.core import Array
from qreverb.learning.data import Data, usual_washout
from qreverb.learning.model import Model
from qreverb.learning.readouts import Ridge
from qreverb.tasks.forecast import ahead
from qreverb.tasks.task import Task

type Origins = NDArray[np.intp]
"""Steps in rising order, each the last one seen before a forecast."""

type Learner = Callable[[Array, Array, Origins], Array]
"""Takes inputs, the targets of the first ones, and origins. Returns its estimates at those."""

# These did best on series of the M1, M3 and tourism competitions, and on some of R's data sets.
_SEASON_MEMORY = 0.8  # the weight of a season, over that of the next one
_FADING_RATES = 0.5, 0.25
_FEWEST_TAPS, _MOST_TAPS = 8, 60
_TAP_GAIN, _DRIFT_GAIN = 0.5, 0.4  # Against the ridge, smaller features get less weight.
_RIDGE = 15  # as much as so many steps with no relation between past and future


def fading_mean(values: Array, rate: float) -> Array:
    """Return the mean up to each step, with weights that fall by ``rate`` a step into the past."""
    return pd.Series(values).ewm(alpha=rate).mean().to_numpy()


def learner(model: Model, task: Task) -> Learner:
    """Return the learner that trains a copy of a model, as the task would."""

    def learn(inputs: Array, targets: Array, origins: Origins) -> Array:
        known, later = np.split(inputs[: origins[-1] + 1], [len(targets)])
        data = Data(known, targets, later, later, known, washout=usual_washout(len(known)))
        return task.trained(model, data).predict(later)[origins - len(known)]

    return learn


@dataclass(frozen=True)
class Forecasters:
    """Each learns from the ``values`` up to its first origin, and gives a row for each origin."""

    values: Array
    horizon: int

    @cached_property
    def season(self) -> int:
        """The steps after which the changes repeat best, or 1 if they do not."""
        changes = np.diff(self.values)
        changes = np.clip(changes, *np.quantile(changes, [0.02, 0.98]))
        power = abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
        covariance = np.fft.irfft(power)[: len(changes) // 3 + 2]
        # Among so many lags, noise seldom reaches this.
        chance = covariance[0] * np.sqrt(2 * np.log(4 * len(covariance)) / len(changes))
        lags = np.arange(2, len(covariance) - 1)
        beside = np.maximum(covariance[lags - 1], covariance[lags + 1])
        if not len(peaks := lags[covariance[lags] > np.maximum(beside, chance)]):
            return 1
        # Two seasons repeat as well as one, and by chance a little better.
        best = peaks[covariance[peaks].argmax()]
        return int(peaks[(best % peaks == 0) & (covariance[peaks] > 0.8 * covariance[best])][0])

    @cached_property
    def is_relative(self) -> bool:
        """Whether the changes are in proportion to the values, by their likelihood."""

        def unrest(values: Array) -> float:
            changes, lag = np.diff(values), self.season
            return abs(
                changes[lag:] - changes[:-lag] if lag > 1 else changes - changes.mean()
            ).mean()

        if self.values.min() <= 0:
            return False
        logs = np.log(self.values)
        return bool(unrest(logs) * np.exp(logs.mean()) < unrest(self.values))

    @cached_property
    def scaled(self) -> Array:
        """The values or, if changes are relative, their logarithms."""
        return np.log(self.values) if self.is_relative else self.values

    def last_value(self, origins: Origins) -> Array:
        return self.values[origins, None].repeat(self.horizon, axis=1)

    def last_season(self, origins: Origins) -> Array:
        phases = np.arange(self.horizon) % self.season
        return self.values[origins[:, None] + 1 - self.season + phases]

    def series(self, learn: Learner, origins: Origins) -> Array:
        """Learn the next values from the past ones."""
        return learn(self.values, self._ahead(self.values[: origins[0] + 1]), origins)

    def changes(self, learn: Learner, origins: Origins) -> Array:
        """Learn how far the series rises from how it has changed, both apart from its season."""
        steps, n_known = len(self.values), origins[0] + 1
        seasonal = np.resize(_profile(self.scaled[:n_known], self.season), steps + self.horizon)
        adjusted = self.scaled - seasonal[:steps]
        rises = self._ahead(adjusted[:n_known]) - adjusted[: n_known - self.horizon, None]
        rise = learn(np.diff(adjusted, prepend=adjusted[0]), rises, origins)
        # A readout that has seen few steps can answer wildly to a change of a new size.
        reach = 2 * abs(rises).max()
        found = adjusted[origins, None] + rise.clip(-reach, reach) + self._ahead(seasonal)[origins]
        return np.exp(found) if self.is_relative else found

    def delay_line(self, changes: Array, rises: Array, origins: Origins) -> Array:
        """The learner that is linear in the last season's changes, and in their fading means."""
        taps = DelayLine(min(max(self.season + 1, _FEWEST_TAPS), _MOST_TAPS), 1).transform(changes)
        means = [fading_mean(changes, rate) * np.sqrt(2 / rate - 1) for rate in _FADING_RATES]
        typical = abs(changes[: len(rises)]).mean() or 1
        drift = np.full(len(changes), _DRIFT_GAIN * typical)
        features = np.column_stack([changes, _TAP_GAIN * taps, *means, drift])
        # Calm and wild times count alike.
        size = fading_mean(abs(changes), 0.05)[self.horizon :][: len(rises), None] + typical / 10
        rows, wanted = features[: len(rises)] / size, rises / size
        # With each row's mirror image there is no bias, so that the ridge damps the drift too.
        readout = Ridge(2 * _RIDGE).train(np.vstack([rows, -rows]), np.vstack([wanted, -wanted]))
        return features[origins] @ readout.weights

    def _ahead(self, values: Array) -> Array:
        return ahead(values, range(1, self.horizon + 1))[1]


def _profile(values: Array, season: int) -> Array:
    """Return each phase's offset from the trend, shrunk by the share of it that is noise."""
    if season == 1 or len(values) < 2 * season:
        return np.zeros(1)
    window = np.convolve(np.ones(season) / season, [1] if season % 2 else [0.5, 0.5])
    offsets = values[season // 2 : -(season // 2)] - np.convolve(values, window, "valid")
    steps = np.arange(len(offsets))
    phases, weights = (steps + season // 2) % season, _SEASON_MEMORY ** (steps[::-1] / season)
    totals = np.bincount(phases, weights)
    profile = np.bincount(phases, weights * offsets) / totals
    noise = np.average((offsets - profile[phases]) ** 2, weights=weights)
    noise *= np.mean(np.bincount(phases, weights**2) / totals**2)
    return profile * (1 - noise / profile.var()) if noise < profile.var() else np.zeros(1)
