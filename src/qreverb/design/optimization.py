"""Choosing a loop's couplings and reflectivity to minimize the predicted error."""

import math
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, expm_frechet
from scipy.optimize import minimize

from qreverb.core import Array, DivergenceError, checks, seeds
from qreverb.core.threads import one_thread
from qreverb.design.problem import Problem
from qreverb.gaussian import crystals
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.loop import GaussianLoop, loop_channel
from qreverb.gaussian.wiring import before_delays, before_window, delayed
from qreverb.smoothing.residuals import MAX_SHOTS
from qreverb.tasks.recall import Recall

_MAX_GAIN = 0.99
# The light in the loop grows without bound near instability, so a small price keeps clear of it.
_PRICE_OF_LIGHT = 1e-3
_UNSTABLE = 10.0  # above the logarithm of any error
_ITERATIONS = 300
_NUDGE = 0.02  # of the inputs' spread


@one_thread()
def optimize_loop(
    loop: GaussianLoop,
    task: Recall,
    *,
    coupling: tuple[float, float] = (0.0, 0.3),
    squeezing: tuple[float, float] = (0.0, 0.4),
    reflectivity: tuple[float, float] = (0.01, 0.99),
    starts: int = 4,
) -> GaussianLoop:
    """Return a stable copy of ``loop`` whose couplings and reflectivity minimize the error.

    The error is that of ``predict_error`` with the noise held at its mean level, summed over the
    task's delays. All else, such as the shots and the lags, stays as it is. The result's
    ``coupling`` and ``squeezing`` hold the matrices g and h of both crystals.

    Args:
        loop: The device to improve. Its seed fixes the starting points.
        task: What it is for.
        coupling: The bounds of each g. Equal bounds fix a value.
        squeezing: The bounds of each h.
        reflectivity: The bounds of R, which is kept strictly between 0 and 1.
        starts: How many random starting points to descend from.

    >>> loop, task = qr.GaussianLoop(n_modes=3, seed=0), qr.tasks.Recall("trace", delay=2)
    >>> best = qr.design.optimize_loop(loop, task, reflectivity=(0.4, 0.4), starts=1)
    >>> qr.design.predict_error(best, task) < qr.design.predict_error(loop, task)
    True
    """
    goal = _Goal(loop, task)
    mirror = checks.interval("reflectivity", reflectivity, 0)
    checks.number("the largest reflectivity", mirror[1], 0, 1)
    ranges = np.array(
        [checks.interval("coupling", coupling), checks.interval("squeezing", squeezing)]
    )
    bounds = np.repeat(ranges, loop.n_modes * (loop.n_modes - 1), axis=0)
    bounds = np.vstack([bounds, np.clip(mirror, 1e-6, 1 - 1e-6)])
    settings = {"maxiter": _ITERATIONS, "ftol": 1e-6, "maxcor": 20}
    found = [
        minimize(
            _objective,
            _stable_start(loop, bounds, index),
            (loop, goal),
            "L-BFGS-B",
            jac=True,
            bounds=bounds,
            options=settings,
        )
        for index in range(checks.integer("starts", starts, 1, 10**4))
    ]
    best = min(found, key=lambda result: result.fun).x
    g, h = _couplings(best, loop.n_modes)
    return loop.replace(crystals=None, coupling=g, squeezing=h, reflectivity=best[-1])


class _Goal(Problem):
    """The error as tr(Q P), for the posterior covariance P of the inputs to recall."""

    def __init__(self, loop: GaussianLoop, task: Recall) -> None:
        super().__init__(loop, task)
        self.shots, size = min(loop.shots or MAX_SHOTS, MAX_SHOTS), len(self.basis)
        rows = (self.length - 1 - self.delays)[:, None] * size + np.arange(size)
        self.picked = np.eye(len(self.prior.window))[:, rows.ravel()]
        steps, pairs = _NUDGE * np.eye(size), np.empty((size, size))
        for i, j in zip(*np.triu_indices(size), strict=True):
            pairs[i, j] = pairs[j, i] = self.score(self.states, steps[i] + steps[j]) / _NUDGE**2
        alone = pairs.diagonal() / 4
        values, axes = np.linalg.eigh((pairs - alone - alone[:, None]) / 2)
        self.cost = axes * np.maximum(values, 0) @ axes.T

    def error(self, information: Array) -> tuple[float, Array]:
        """Return the error, and its derivative by the information of one shot."""
        # Rounding in the information must not outweigh the prior.
        raised = information + 1e-15 * np.diag(information.diagonal())
        factor = cho_factor(self.prior.window + self.shots * raised, check_finite=False)
        columns = cho_solve(factor, self.picked, check_finite=False)
        weighted = (columns.reshape(-1, len(self.cost)) @ self.cost).reshape(columns.shape)
        return float(np.vdot(weighted, self.picked)), -self.shots * weighted @ columns.T


def _couplings(point: Array, n_modes: int) -> Array:
    """A point lists the g of both crystals, then their h, then R."""
    above: Array = np.zeros((2, 2, n_modes, n_modes))
    rows, columns = np.triu_indices(n_modes, 1)
    above[..., rows, columns] = point[:-1].reshape(2, 2, -1)
    return above + above.mT


def _crystals(point: Array, loop: GaussianLoop) -> Array | None:
    """Return the crystals of a point, if they make a stable loop."""
    g, h = _couplings(point, loop.n_modes)
    pair = crystals.from_couplings(g, h, loop.frequency, loop.crystal_time)
    stable = crystals.round_trip_gain(pair[0], point[-1] * (1 - loop.loss)) < _MAX_GAIN
    return pair if stable and np.abs(pair).max() < 1e4 else None


def _stable_start(loop: GaussianLoop, bounds: Array, index: int) -> Array:
    """Draw a point, and move it toward the weakest couplings and mirror until it is stable."""
    point = seeds.generator(loop.seed, "design", index).uniform(bounds[:, 0], bounds[:, 1])
    point[-1] = np.clip(0.5, *bounds[-1])
    weakest = np.clip(0, *bounds.T)
    for share in np.linspace(1, 0, 21):
        if _crystals(start := weakest + share * (point - weakest), loop) is not None:
            return start
    raise DivergenceError(
        "no stable loop was found within these bounds. Allow less squeezing or reflectivity"
    )


def _objective(point: Array, loop: GaussianLoop, goal: _Goal) -> tuple[float, Array]:
    """Return the logarithm of the error, and its gradient."""
    if (pair := _crystals(point, loop)) is None:
        return _UNSTABLE, np.zeros_like(point)
    mirror, detectors, delays = point[-1], loop.detectors, loop.input_delays or [0]
    plain = detectors.behind(loop_channel(pair, mirror, loop.loss))
    information = goal.information(optics := delayed(plain, delays))
    error, slope = goal.error(information.matrix)
    by_optics = before_window(optics, *information.gradient(slope / error, _PRICE_OF_LIGHT))
    by_a, by_b, by_c, by_d = Channel(*before_delays(plain, delays, *by_optics)).blocks

    a, b, c, d = plain.blocks
    by_mirror = (np.vdot(by_a, a) + np.vdot(by_d, d)) / (2 * mirror)
    by_mirror -= (np.vdot(by_b, b) + np.vdot(by_c, c)) / (2 * (1 - mirror))
    kept, passed = math.sqrt(mirror), math.sqrt(1 - mirror)
    by_pair = np.zeros_like(pair)
    by_pair[0] = (kept * by_a - passed * by_b) * math.sqrt(1 - loop.loss)
    by_pair[1, detectors.read] = (passed * by_c + kept * by_d) * math.sqrt(detectors.share)
    gradient = np.append(_by_couplings(point, loop, by_pair), by_mirror)
    return math.log(error) + _PRICE_OF_LIGHT * information.brightness, gradient


def _by_couplings(point: Array, loop: GaussianLoop, by_pair: Array) -> Any:
    """Carry derivatives back through the exponential and ``crystals.generator``."""
    time, both = loop.crystal_time, []
    for g, h, by_crystal in zip(*_couplings(point, loop.n_modes), by_pair, strict=True):
        exponent = time * crystals.generator(loop.frequency, g, h)
        by = time * expm_frechet(exponent.T, by_crystal, compute_expm=False)
        both.append([by[::2, 1::2] - by[1::2, ::2], by[::2, ::2] - by[1::2, 1::2]])
    slopes = np.swapaxes(both, 0, 1)
    return (slopes + slopes.mT)[..., *np.triu_indices(loop.n_modes, 1)]
