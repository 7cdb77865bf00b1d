"""A fixed-lag Kalman smoother for measurements with Wishart noise, in information form.

The unknowns x are a step's disturbances, a window of inputs from the oldest on, the inputs' mean,
and the detectors' gains. What is known of them is one symmetric matrix I, for which
[x; -1]ᵀ I [x; -1] is -2 log(posterior) and has its minimum at 0.

A measurement is a matrix Y = Σ_j x_j X_j + noise, where the noise is that of a sample covariance of
Σ. With U the inverse of Σ's Cholesky root, the elements of U Y Uᵀ have independent noise. So a
measurement takes products of small matrices only, and never the covariance of its noise.

If Y is a window's, its first rows have been measured before, and only the rest of U Y Uᵀ is new.
That conditions each copy's outcome on its past ones. Σ must then be free of the step's own noise,
so it is taken from a first fit, and the step is fitted again.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, subroutine
from qreverb.learning.misfit import surprising
from qreverb.smoothing import adaptation, standard
from qreverb.smoothing.adaptation import RunPrior
from qreverb.smoothing.elimination import copy, copy_corner, diffuse, sweep
from qreverb.smoothing.prior import Prior

# The χ² over its expected value. One glitch must not pass for a lasting change.
_USUAL_EXCESS, _MAX_EXCESS, _ADAPTING_STEPS = 1.05, 4.0, 32
_MAX_REWEIGHTINGS = 3  # in a step. The next step goes on from there.
_GAIN_SPREAD = 0.06  # of a logarithm. With more freedom, the gains explain other changes away.


class Measurements(NamedTuple):
    """A series of measurements, and what they are made of.

    Attributes:
        patterns: The X_j, one for each unknown. Disturbances are standard normal, and new at
            each step.
        measured: Y at each step.
        levels: Σ at each step.
        shots: The number of shots.
        n_past: How many rows of Y are not new, or are a border of means.
        n_border: How many of those are that border.
        n_fits: How often a step is fitted. If more than once, ``levels`` must be Y's own.
    """

    patterns: Array
    measured: Array
    levels: Array
    shots: float
    n_past: int = 0
    n_border: int = 0
    n_fits: int = 1


class Beliefs(NamedTuple):
    """What is assumed besides the measurements. A part that is not in use has size 0.

    Attributes:
        fixed: A prior of the inputs that never changes.
        learned: One that follows the run. It is updated.
        drift: For each gain, the variance of its random steps.
    """

    fixed: Prior
    learned: RunPrior
    drift: Array

    @classmethod
    def of(cls, prior: Prior | RunPrior | None, drift: Array | None = None) -> "Beliefs":
        none = np.empty((0, 0))
        drift = np.empty(0) if drift is None else drift
        fixed = prior if isinstance(prior, Prior) else Prior(none, none)
        return cls(fixed, prior if isinstance(prior, RunPrior) else RunPrior.unlearned(0, 0), drift)


class Findings(NamedTuple):
    """What the smoother writes, a row a step.

    Attributes:
        posterior: Shape (T, K, d, d + n + 1). By lag, an input's covariance if the n gains are
            known, how much each of those lowers its mean, and that mean if they are 0.
        gains: Shape (T, n, n + 1): their covariance, and their mean.
        residuals: What the posterior mean leaves of each measurement, in units of its noise.
        squares: The χ² of each measurement's innovation.
        inflations: The ``inflation`` at each step.
    """

    posterior: Array
    gains: Array
    residuals: Array
    squares: Array
    inflations: Array

    @classmethod
    def empty(cls, steps: int, shape: tuple[int, ...], n_gains: int = 0) -> "Findings":
        """Make room, for a window of ``shape`` (K, d, the number of features)."""
        length, size, n_features = shape
        shapes = (length, size, size + n_gains + 1), (n_gains, n_gains + 1), (n_features,), (), ()
        return cls(*(np.empty((steps, *each)) for each in shapes))


def before_measuring(prior: Prior, size: int) -> Array:
    """Return I for the inputs that precede a series, each of ``size`` coordinates."""
    return np.pad((prior.window - prior.transition)[:-size, :-size], (0, 1))


@kernel
def smooth(
    measurements: Measurements, beliefs: Beliefs, carried: Array, found: Findings, inflation: float
) -> float:
    """Take in each measurement, and write what is ``found`` after it.

    Args:
        measurements: See their class.
        beliefs: See their class.
        carried: I for the K - 1 inputs that stay in the window, the mean and the gains. It is
            updated. The learned prior stays out of it, so that it can still change for all inputs.
        found: See its class.
        inflation: How many times noisier the recent steps were than ``shots`` would make them.
            It follows the χ², never falls below 1, and is returned.
    """
    patterns, measured, levels, shots, n_past, n_border, n_fits = measurements
    learned, n_features = beliefs.learned, found.residuals.shape[1]
    n_means, n_gains = len(learned.mean), len(beliefs.drift)
    size, n_modes, n_inputs = len(patterns) + 1, measured.shape[1], found.posterior.shape[2]
    second, mean_at = size - len(carried), size - 1 - n_gains - n_means
    first = second - n_inputs  # the places of the window's oldest two inputs
    # Rows of whole vectors need no loop for a remainder.
    evidence, work = np.empty((size, size)), np.zeros((size, (size + 7) // 8 * 8))
    stack, white = np.empty((n_modes, size, n_modes)), np.empty((n_features, size))
    scratch = np.empty((2, n_modes * size * (n_modes - n_past)))
    level = np.empty((n_modes, n_modes))
    before, transition = np.empty(carried.shape), np.empty((3 * n_means, 3 * n_means))
    drift = np.empty(n_means + n_gains)
    copy(beliefs.drift, drift[n_means:])
    for j in range(len(patterns)):
        standard.place(patterns[j], stack, j)
    for t in range(len(measured)):
        standard.place(measured[t], stack, size - 1)
        copy(carried.ravel(), before.ravel())
        if n_means:
            adaptation.find_transition(learned, transition)
        weight, square = shots / inflation, 0.0
        for fit in range(n_fits):
            copy(levels[t].ravel(), level.ravel())
            if fit:
                standard.refit(stack, work, n_modes - n_border, level)
            standard.standardize(stack, level, n_past, scratch, white)
            np.dot(white.T, white, evidence)
            trust, tries = 1.0, 0
            while True:
                _combine(evidence, weight, before, beliefs.fixed, trust, work, first, mean_at)
                _eliminate_inputs(learned, transition, carried, work, mean_at)
                _report(work, mean_at, found.posterior[t])
                square = _eliminate_gains(work, found.gains[t])
                if trust < 1:
                    break
                tries += 1
                if tries <= _MAX_REWEIGHTINGS and _reweigh(
                    learned, transition, work, second, mean_at
                ):
                    continue
                found.squares[t] = square
                if not square > surprising(n_features):
                    break
                # The model has failed here, so all that was measured counts for less.
                trust = n_features / square
        carried[-1, -1] -= square
        _residuals(white, work, math.sqrt(weight), found.residuals[t])
        if n_means:
            adaptation.learn(learned, work, second, mean_at, drift)
        for index in range(len(drift)):
            diffuse(carried, mean_at - second + index, drift[index])
        found.inflations[t] = inflation
        excess = min(found.squares[t] / n_features, _MAX_EXCESS) - _USUAL_EXCESS
        inflation = max(inflation * math.exp(excess / _ADAPTING_STEPS), 1.0)
    return inflation


@subroutine
def _combine(
    evidence: Array,
    weight: float,
    carried: Array,
    prior: Prior,
    trust: float,
    work: Array,
    first: int,
    mean_at: int,
) -> None:
    """Add up the information. Less than full ``trust`` moves it toward the prior."""
    transition, window = prior
    newest = len(evidence) - len(carried) - first
    kept = mean_at - first - newest
    for i in range(len(evidence)):
        for j in range(len(evidence)):
            work[i, j] = trust * weight * evidence[i, j]
    for i in range(first):
        work[i, i] += 1
    for i in range(len(window)):
        row = work[first + i, first:]
        for j in range(len(window)):
            row[j] += trust * transition[i, j] + (1 - trust) * window[i, j]
    for i in range(len(carried)):
        row = work[first + i + newest * (i >= kept), first:]
        for j in range(kept):
            row[j] += trust * carried[i, j]
        for j in range(kept, len(carried)):
            row[newest + j] += trust * carried[i, j]


@subroutine
def _eliminate_inputs(
    prior: RunPrior, transition: Array, carried: Array, work: Array, mean_at: int
) -> None:
    """Add the learned prior, and eliminate all but the gains. Write ``carried`` on the way."""
    n_inputs, second = len(prior.mean), len(work) - len(carried)
    if n_inputs:
        adaptation.add_transition(transition, prior.weights[1], work, second, mean_at)
    sweep(work, 0, second)
    copy_corner(work, carried)
    for k in range(2, len(prior.weights)):
        at = second + (k - 1) * n_inputs
        adaptation.add_transition(transition, prior.weights[k], work, at, mean_at)
    adaptation.add_mean(prior, work, mean_at)
    sweep(work, second, mean_at + n_inputs)


@subroutine
def _eliminate_gains(work: Array, gains: Array) -> float:
    """Write their posterior, and return the χ², which is all that is left."""
    last = len(work) - 1
    first = last - len(gains)
    for i in range(first, last):
        work[i, i] += _GAIN_SPREAD**-2
    sweep(work, first, last)
    for i in range(len(gains)):
        for j in range(len(gains) + 1):
            gains[i, j] = work[first + i, first + j]
    return work[last, last]


@subroutine
def _reweigh(prior: RunPrior, transition: Array, solved: Array, second: int, mean_at: int) -> bool:
    """Weaken the prior of the inputs that contradict it, and tell whether there were any."""
    changed = False
    for k in range(1, len(prior.weights)):
        at = second + (k - 1) * len(prior.mean)
        factor = adaptation.surprise(transition, prior.weights[k], solved, at, mean_at)
        prior.weights[k] /= factor
        changed |= factor > 1
    return changed


@subroutine
def _report(work: Array, end: int, posterior: Array) -> None:
    """Copy the rows of the inputs, which end at ``end``."""
    _, n_inputs, width = posterior.shape
    for lag in range(len(posterior)):
        begin = end - (lag + 1) * n_inputs
        for i in range(n_inputs):
            for j in range(width):
                column = begin + j if j < n_inputs else len(work) - width + j
                posterior[lag, i, j] = work[begin + i, column]


@subroutine
def _residuals(white: Array, solved: Array, scale: float, residuals: Array) -> None:
    """Write Y - Σ x_j X_j in units of its noise."""
    last = white.shape[1] - 1
    for i in range(len(white)):
        total = white[i, last]
        for j in range(last):
            total -= solved[j, last] * white[i, j]
        residuals[i] = scale * total
