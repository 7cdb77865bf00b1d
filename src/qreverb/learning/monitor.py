"""Checking a run against the calibration, for a model that knows no physics.

Each step's features are predicted from the steps before. Of what is left, some directions follow
the inputs and the rest are noise. The first show inputs unlike the calibration's, and the second a
device that has changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, Description, InputError, checks
from qreverb.learning.alignment import whitened, whitener
from qreverb.learning.misfit import HIDDEN_SHIFT, HIDDEN_SPREAD, LIMIT, Marks, Watch

# More take time, and tell little more.
_MAX_STEPS, _MAX_FEATURES, _MAX_INPUTS, _MAX_DEPTH = 20_000, 64, 10, 8
_STEPS_A_WEIGHT = 12  # so that the regressions do not overfit
_MAX_UNITS = 60  # of the network that stands for any function of the recent inputs
_FOLLOWS_INPUTS = 0.5  # the share of a direction's variance that they must explain
_MOVED, _MAX_STRIDE = 0.4, 16  # a squared change of the inputs, over their variance; and steps
_LEAST_VARIANCE = 1e-12  # of a residual, over the feature's. Less is rounding.
_USUAL = 0.98  # the share of the calibration whose signs count as nothing
_BEYOND = 1.6  # times the largest squared residual of the calibration
# Errors grow faster than the distance from the inputs that a network was trained on.
_EXTRAPOLATION = 4
_MAX_CONFINED = 3  # the squared shift of inputs that stay at one end of a uniform range
_UNEVEN = 2  # Noise that has risen on average may have risen so much more where it matters.


class Check(NamedTuple):
    """Some directions of the residuals, and what their signs mean.

    Attributes:
        weights: From the lagged components to the residuals, which have variance 1.
        usual: The shift, spread and power that the calibration itself reaches.
        effects: What a unit more of each adds to the variance of the errors, over that variance.
        limit: The largest squared length that a step may have.
    """

    weights: Array
    usual: Array
    effects: Array
    limit: float


class MonitorState(NamedTuple):
    """The latest components, a watch for each check, and the counts so far.

    ``unsettled`` is for how many more steps the last glitch echoes in the model.
    """

    recent: Array
    watches: tuple[Watch, ...]
    marks: Marks
    unsettled: int


@dataclass(frozen=True, eq=False)
class Monitor(Description):
    """Gives each step of a run its misfit, by which the variance of the model's errors may grow.

    Args:
        mean: Of the features.
        whitener: From those to their principal components.
        lags: The earlier steps that predict one, after 0. Slow inputs spread them out.
        checks: Of the noise, and of the directions that follow the inputs.
        settling: The steps that the model takes to forget a wrong start.
    """

    mean: Array
    whitener: Array
    lags: tuple[int, ...]
    checks: tuple[Check, Check]
    settling: int

    @classmethod
    def learn(
        cls, features: Array, inputs: Array, exposure: Callable[[Array], float], settling: int
    ) -> Monitor:
        """Learn from a record and its known inputs.

        ``exposure`` tells what share of the variance of the model's errors a series of noise in
        the features causes.
        """
        features, inputs = (
            checks.table("the record", each[-_MAX_STEPS:]) for each in (features, inputs)
        )
        if not np.ptp(inputs, axis=0).any():
            raise InputError("the known inputs must vary, but all of them are the same")
        room = max(len(features) // _STEPS_A_WEIGHT, 1)
        mean, matrix = features.mean(axis=0), whitener(features, min(_MAX_FEATURES, room))
        count = matrix.shape[1]
        depth = min(room // max(count, 1), _MAX_DEPTH)
        drive = whitened(inputs, _MAX_INPUTS)
        stride = _stride(drive, room // max(depth, 1))
        lags = tuple(range(0, min(stride * depth, 3 * _MAX_STRIDE) + 1, stride))
        rows = lagged((features - mean) @ matrix, lags)
        predictor = np.linalg.lstsq(rows[:, count:], rows[:, :count])[0]
        weights = np.vstack([np.eye(count), -predictor])
        variances, axes = np.linalg.eigh(_mean_products(rows @ weights))
        weights = weights @ axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))

        residuals = rows @ weights
        unexplained = _unexplained(residuals, drive, min(room, _MAX_UNITS))
        shares, axes = np.linalg.eigh(_mean_products(residuals - unexplained))
        noise = unexplained @ np.linalg.lstsq(residuals, features[lags[-1] :] - mean)[0]
        follows = shares > _FOLLOWS_INPUTS
        hidden = np.array([HIDDEN_SHIFT, HIDDEN_SPREAD]) / max(np.count_nonzero(~follows), 1)
        effects = min(exposure(noise), 1) * np.append(hidden, _UNEVEN), _EXTRAPOLATION * np.ones(3)
        # New steps also suffer from the errors of the weights.
        shrink = 1 - len(weights) / len(rows)
        noise_check, input_check = (
            _calibrated(weights @ axes[:, group], rows, effect, shrink)
            for group, effect in zip((~follows, follows), effects, strict=True)
        )
        return cls(mean, matrix, lags, (noise_check, input_check), settling)

    def start(self, settled: bool) -> MonitorState:
        """Return the state before a run. The model is ``settled`` unless it starts from rest."""
        watches = tuple(Watch.start(max(check.weights.shape[1], 1)) for check in self.checks)
        unjudged = max(self.lags[-1] - _MAX_DEPTH, 0)  # More than a few are not taken on trust.
        unsettled = max(unjudged, 0 if settled else self.settling)
        return MonitorState(self.whitener[:0], watches, Marks(), unsettled)

    def follow(
        self, features: Array, state: MonitorState
    ) -> tuple[Array, NDArray[np.bool_], MonitorState]:
        """Return each step's misfit, whether the model has settled there, and the next state."""
        features = features.reshape(len(features), len(self.mean))
        components = np.concatenate([state.recent, (features - self.mean) @ self.whitener])
        rows, watches = lagged(components, self.lags), list(state.watches)
        excess, surprise = np.zeros((2, 3, len(features))), np.zeros((2, len(features)))
        # The first steps of a run have no past to be predicted from.
        judged = slice(len(features) - len(rows), None)
        for index, check in enumerate(self.checks):
            if check.weights.size:
                residuals = rows @ check.weights
                signs, watches[index] = watches[index].follow(residuals)
                excess[index, :, judged] = np.array(signs) - check.usual[:, None]
                surprise[index, judged] = np.einsum("ti,ti->t", residuals, residuals) / check.limit
        # Inputs that keep to a part of their range shift the residuals, and show in every sign.
        confined = np.maximum(excess[1, 0], 0)
        excess -= confined
        excess[1, 0] = np.minimum(confined, _MAX_CONFINED)
        effects = np.array([check.effects for check in self.checks])[..., None] * excess.clip(0)
        noise, unfamiliar = effects.sum(axis=1) + np.where(surprise > 1, LIMIT * surprise, 0)
        is_shifted = effects[0, 0] > effects[0, 2]
        misfit, marks = state.marks.judge(noise * is_shifted, noise * ~is_shifted, unfamiliar)
        steps = np.arange(len(features) + 1)
        glitches = np.where((surprise > 1).any(axis=0), steps[1:] + self.settling, 0)
        ends = np.maximum.accumulate(np.append(state.unsettled, glitches))
        recent = components[max(len(components) - self.lags[-1], 0) :]
        after = MonitorState(recent, tuple(watches), marks, int(max(ends[-1] - steps[-1], 0)))
        return misfit, steps[:-1] >= ends[1:], after


def lagged(columns: Array, lags: Sequence[int]) -> Array:
    """Return the rows so many steps back, and a constant, for each step that has them all."""
    count = max(len(columns) - max(lags), 0)
    shifted = [columns[max(lags) - lag :][:count] for lag in lags]
    return np.hstack([*shifted, np.ones((count, 1))])


def _stride(drive: Array, most: int) -> int:
    """Return the steps in which white columns move enough for another pace to show."""
    strides = range(1, min(most, _MAX_STRIDE) + 1)
    moved = (s for s in strides if np.square(drive[s:] - drive[:-s]).mean() > _MOVED)
    return next(moved, max(strides, default=1))


def _mean_products(rows: Array) -> Array:
    return rows.T @ rows / len(rows)


def _unexplained(residuals: Array, drive: Array, n_units: int) -> Array:
    """Return what no function of the recent inputs explains of the last steps."""
    network = EchoStateNetwork(n_units=n_units, input_gain=1.0, seed=0)
    units = network.transform(drive / drive.shape[1] ** 0.5)
    design = lagged(np.hstack([drive, units]), [0])[-len(residuals) :]
    return residuals - design @ np.linalg.lstsq(design, residuals)[0]


def _calibrated(weights: Array, rows: Array, effects: Array, shrink: float) -> Check:
    """Return a check that the calibration's ``rows`` pass."""
    if not weights.size:
        return Check(weights, np.zeros(3), effects, 0.0)
    residuals = rows @ weights
    signs, _ = Watch.start(weights.shape[1]).follow(residuals)
    limit = max(_BEYOND * np.square(residuals).sum(axis=1).max(), weights.shape[1])
    return Check(shrink * weights, np.quantile(signs, _USUAL, axis=1), effects, float(limit))
