"""A recall task, as a problem of estimating the coordinates of a window of inputs."""

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.design.information import Information
from qreverb.gaussian import algebra
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.layout import Layout
from qreverb.gaussian.loop import GaussianLoop
from qreverb.gaussian.quantities import evaluate, resolve
from qreverb.gaussian.wiring import windowed
from qreverb.smoothing.prior import Coordinates, Dynamics
from qreverb.tasks.recall import Recall

_STEPS = 2000
_MARGIN = 12  # inputs older than the one recalled, whose uncertainty blurs it
_SATURATED = 20  # measurements later than this add next to nothing


class Problem:
    """Typical inputs of a task, their prior, and the delays to estimate."""

    def __init__(self, loop: GaussianLoop, task: Recall) -> None:
        if not isinstance(loop, GaussianLoop) or not isinstance(task, Recall):
            raise InputError(
                "expected a GaussianLoop and a tasks.Recall, "
                f"got {type(loop).__name__} and {type(task).__name__}"
            )
        loop.check_input_modes(task.n_modes)
        self.task, self.layout = task, Layout(loop.sizes.readings, loop.lags)
        self.delays = np.minimum(task.delays, _SATURATED + max(loop.input_delays or [0]))
        self.length = int(self.delays.max()) + _MARGIN
        self.states = task.data(seed=0).x_train[-_STEPS:]
        if algebra.has_means(self.states):
            raise InputError("errors are predicted for inputs without means, and these have means")
        checks.integer("the task's washout plus train", len(self.states), 4 * self.length)
        self.mean, self.basis = coordinates = Coordinates.spanning(self.states)
        window, size = self.length * len(self.basis), len(self.basis)
        floats = window * (8 * window + 24 * self.layout.size**2 + _STEPS * (size + 1))
        checks.memory("the prediction", floats + 4 * _STEPS * self.layout.size**2)
        dynamics = Dynamics.learn([coordinates.of(self.states)], _MARGIN - 1)
        self.prior = dynamics.prior(self.length)

    def information(self, optics: Channel) -> Information:
        """Return what one shot a step tells about the window."""
        windows = windowed(optics, self.layout.lags)
        return Information(windows, self.mean, self.basis, self.length, self.layout.n_past)

    def constant_score(self) -> float:
        """Return the task's error if every estimate is the mean."""
        truth = self._truth(self.states)
        return float(self.task.score(truth, 0 * truth + truth.mean(axis=0))["error"])

    def _truth(self, states: Array) -> Array:
        name = self.task.quantity
        return np.maximum(evaluate(name, states), resolve(name).least)

    def score(self, states: Array, errors: Array) -> float:
        """Return the task's error if estimates of ``states`` are off by ± these coordinates."""
        name, quantity = self.task.quantity, resolve(self.task.quantity)
        truth, shift = self._truth(states), np.tensordot(errors, self.basis, 1)
        moved = [states + shift, states - shift]
        if not (quantity.linear and quantity.output == "raw"):
            moved = list(map(algebra.project, moved))
        return float(np.mean([self.task.score(truth, evaluate(name, m))["error"] for m in moved]))
