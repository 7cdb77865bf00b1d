"""The error of the smoother, from the Fisher information of the loop."""

import functools
import math
from typing import Any

import numpy as np
from scipy.optimize import brentq

from qreverb.core import Array, InputError, checks
from qreverb.core.threads import one_thread
from qreverb.design.problem import Problem
from qreverb.gaussian.algebra import elements, from_elements
from qreverb.gaussian.channel import propagate
from qreverb.gaussian.loop import GaussianLoop
from qreverb.gaussian.wiring import windowed
from qreverb.smoothing import kalman
from qreverb.smoothing.posterior import principal_axes
from qreverb.smoothing.residuals import MAX_SHOTS
from qreverb.tasks.recall import Recall


@one_thread()
def predict_error(loop: GaussianLoop, task: Recall) -> Any:
    """Return the ``error`` that a ``Smoother`` on this loop would score.

    No measurement is drawn and nothing is trained.

    Args:
        loop: The device, with its shots, lags and detectors.
        task: It gives the inputs' distribution, the quantity and the delay. The inputs must have
            no means.

    Returns:
        A number or, for a list of delays, an array with one for each.

    >>> error = qr.design.predict_error(qr.GaussianLoop(seed=0), qr.tasks.Recall("trace", delay=5))
    >>> bool(5e-5 < error < 3e-4)
    True
    """
    errors = _Prediction(loop, task).errors(loop.shots or MAX_SHOTS)
    return float(errors[0]) if isinstance(task.delay, int) else errors


@one_thread()
def shots_needed(loop: GaussianLoop, task: Recall, error: float) -> int:
    """Return the shots at which ``predict_error`` falls to ``error`` at every delay.

    Args:
        loop: The device. Its own shots do not matter.
        task: As for ``predict_error``.
        error: The largest that is wanted, as the task scores it.

    >>> loop, task = qr.GaussianLoop(n_modes=3, seed=0), qr.tasks.Recall("trace", delay=2)
    >>> shots = qr.design.shots_needed(loop, task, error=0.01)
    >>> round(qr.design.predict_error(loop.replace(shots=shots), task), 4)
    0.01
    """
    target, prediction = checks.positive("error", error), _Prediction(loop, task)

    @functools.cache
    def excess(log_shots: float) -> float:
        return math.log(prediction.errors(math.exp(log_shots)).max() / target)

    fewest, most = math.log(loop.least_shots), math.log(MAX_SHOTS)
    if excess(most) > 0:
        raise InputError(
            f"this loop cannot reach an error of {target:g}: even {MAX_SHOTS:g} shots leave "
            f"{math.exp(excess(most)) * target:.3g}. It may be blind to a part of its inputs"
        )
    if excess(fewest) <= 0:
        return loop.least_shots
    return math.ceil(math.exp(brentq(excess, fewest, most, xtol=1e-3)))


class _Prediction:
    """The smoother's posterior covariance, which follows from the noise levels alone.

    Those are taken along typical inputs, since bright inputs are measured less precisely.
    """

    def __init__(self, loop: GaussianLoop, task: Recall) -> None:
        self.problem = problem = Problem(loop, task)
        information = problem.information(loop.optics)
        windows = windowed(loop.optics, loop.lags)
        exact = from_elements(propagate(windows, problem.states, np.eye(len(windows.to_memory)))[0])
        self.levels = elements(information.whitener @ exact @ information.whitener.T)
        self.patterns = information.patterns.reshape(-1, *exact.shape[1:])

    def errors(self, shots: float) -> Array:
        """Return the error at each delay, averaged over points that have the posterior's spread."""
        problem, (steps, size) = self.problem, (len(self.levels), len(self.problem.basis))
        found = kalman.Findings.empty(steps, (problem.length, size, problem.layout.n_features))
        shots = min(float(shots), MAX_SHOTS)
        seen = kalman.Measurements(
            self.patterns, 0 * self.levels, self.levels, shots, problem.layout.n_past
        )
        carried = kalman.before_measuring(problem.prior, size)
        kalman.smooth(seen, kalman.Beliefs.of(problem.prior), carried, found, 1.0)
        errors = []
        for lag in problem.delays:
            axes = principal_axes(found.posterior[problem.length :, lag, :, :-1])
            states = problem.states[problem.length - lag : steps - lag]
            errors.append(
                np.mean([problem.score(states, size**0.5 * a) for a in axes.swapaxes(0, 1)])
            )
        # Errors as wide as the prior do not act like small shifts, and a constant bounds them.
        return np.minimum(errors, problem.constant_score())
