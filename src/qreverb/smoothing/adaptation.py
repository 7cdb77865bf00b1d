"""The prior of a run's inputs, learned from that run as it goes.

Each input's coordinates follow u(t) - m = A (u(t - 1) - m) + w(t), with w normal of covariance Q.
The mean m is an unknown of the filter, so that other states never pass for another gain. A and Q
come from running moments of the posterior, which is expectation-maximization one step at a time.
An input that they cannot explain gets a weaker prior, as under a heavy-tailed law.

The kernels address ``work``, the filter's matrix, by ``at``: the place of an input that has another
before it. ``mean_at`` is the place of m.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.compiled import inline, uncounted
from qreverb.smoothing.elimination import eliminate

MEMORY = 200  # steps: enough to estimate Q within a tenth
_FIRST_COUNT = 4  # steps a coordinate that the first guess, white inputs, is worth
_LEAST_SPREAD = 0.01  # of Q, so that a long stretch of one state never hides the next change
_MEAN_MARGIN = 4  # m may be off in any direction by twice what the record shows in all of them
_LEAST_RESOLVED = 0.05  # of a coordinate. With less, ŵ is mostly the pull of other inputs.
_MAX_SURPRISE = 30  # times Q. A wilder input teaches no more, so that one glitch is soon forgotten.


class RunPrior(NamedTuple):
    """What a run has shown of its inputs. The kernels update it in place.

    Attributes:
        moments: Of (u(t - 1) - m, u(t) - m).
        steps: The number of steps that they are worth, in an array.
        mean: The estimate of m.
        weights: The strength of the prior for each input of the window, oldest first.
    """

    moments: Array
    steps: Array
    mean: Array
    weights: Array

    @classmethod
    def unlearned(cls, size: int, length: int) -> RunPrior:
        """Return the first guess: independent inputs that vary as the calibration's did."""
        return cls(
            np.eye(2 * size), np.full(1, _FIRST_COUNT * size + 0.0), np.zeros(size), np.ones(length)
        )

    @classmethod
    def shown_by(cls, inputs: Array, length: int) -> RunPrior:
        """Return what a series of known coordinates has shown by its end."""
        guess, pairs = cls.unlearned(inputs.shape[1], length), np.hstack([inputs[:-1], inputs[1:]])
        count = guess.steps + len(pairs)
        moments = (guess.steps * guess.moments + pairs.T @ pairs) / count
        return guess._replace(moments=moments, steps=np.minimum(count, MEMORY))

    def checked_copy(self, size: int, length: int) -> RunPrior:
        """Return a copy for the kernels, which trust its shapes."""
        shapes = (2 * size, 2 * size), (1,), (size,), (length,)
        pairs = zip(self, shapes, strict=True)
        return RunPrior(*(checks.shaped("the state's prior", p, *s).copy() for p, s in pairs))


@uncounted
def find_transition(prior: RunPrior, transition: Array) -> None:
    """Write the T for which wᵀ Q⁻¹ w = vᵀ T v, with v = (u(t - 1), u(t), m)."""
    size = len(prior.mean)
    for i in range(2 * size):
        for j in range(2 * size):
            transition[i, j] = prior.moments[i, j]
    # The inverse of the moments is the precision of w plus that of u(t - 1), which is dropped.
    for k in range(size):
        eliminate(transition, k, 0, 2 * size)
    for i in range(size):
        transition[size + i, size + i] += _LEAST_SPREAD
        for j in range(size):
            transition[i, j] = 0.0
    for k in range(size, 2 * size):
        eliminate(transition, k, 0, 2 * size)
    for i in range(3 * size):
        for j in range(size):
            mixed = -transition[i, j] - transition[i, size + j]
            transition[i, 2 * size + j] = transition[2 * size + j, i] = mixed


@uncounted
def add_transition(transition: Array, weight: float, work: Array, at: int, mean_at: int) -> None:
    """Add what the prior says of one input, given the one before."""
    size = len(transition) // 3
    for i in range(3 * size):
        row = _place(i, size, at, mean_at)
        for j in range(3 * size):
            work[row, _place(j, size, at, mean_at)] += weight * transition[i, j]


@uncounted
def add_mean(prior: RunPrior, work: Array, mean_at: int) -> None:
    """Hold m near the calibration's mean, but only as far as the run has stayed near it."""
    distance = 1 / prior.steps[0]
    for value in prior.mean:
        distance += value * value
    for i in range(mean_at, mean_at + len(prior.mean)):
        work[i, i] += 1 / (_MEAN_MARGIN * distance)


@uncounted
def reweigh(prior: RunPrior, transition: Array, solved: Array, second: int, mean_at: int) -> bool:
    """Weaken the prior of the inputs that contradict it, and tell whether there were any."""
    changed = False
    for k in range(1, len(prior.weights)):
        at = second + (k - 1) * len(prior.mean)
        factor = _surprise(transition, prior.weights[k], solved, at, mean_at)
        prior.weights[k] /= factor
        changed |= factor > 1
    return changed


@uncounted
def _surprise(transition: Array, weight: float, solved: Array, at: int, mean_at: int) -> float:
    """Return how many times larger an input's ŵ² is than expected, or 1 if chance explains it."""
    size, last = len(transition) // 3, np.uint64(len(solved) - 1)
    square, unresolved = 0.0, 0.0
    for i in range(3 * size):
        row, pull = _place(i, size, at, mean_at), 0.0
        for j in range(3 * size):
            other = _place(j, size, at, mean_at)
            pull += transition[i, j] * solved[other, last]
            unresolved += transition[i, j] * solved[row, other]
        square += weight * pull * solved[row, last]
    # The square is a sum of χ²s, whose weights are at most 1 and add up to what is resolved.
    resolved = max(size - weight * unresolved, _LEAST_RESOLVED)
    largest = min(resolved, 1.0)
    chance = resolved + 4 * math.sqrt(largest * resolved) + 8 * largest
    return square / largest if square > chance else 1.0


@uncounted
def learn(prior: RunPrior, solved: Array, at: int, mean_at: int) -> None:
    """Take in the posterior of the oldest two inputs, and move the window on."""
    moments, count, mean, weights = prior
    size, last = len(mean), len(solved) - 1
    count[0] = min(count[0] + 1, float(MEMORY))
    rate = min(1.0, _MAX_SURPRISE * weights[1]) / count[0]
    for i in range(2 * size):
        u, m = at - size + i, mean_at + i % size
        for j in range(i + 1):
            v, n = at - size + j, mean_at + j % size
            product = (solved[u, last] - solved[m, last]) * (solved[v, last] - solved[n, last])
            product += solved[u, v] - solved[u, n] - solved[m, v] + solved[m, n]
            moments[i, j] = moments[j, i] = moments[i, j] + rate * (product - moments[i, j])
    for i in range(size):
        mean[i] = solved[mean_at + i, last]
    for k in range(1, len(weights)):
        weights[k - 1] = weights[k]
    weights[-1] = 1


@uncounted
def drift(prior: RunPrior, index: int) -> float:
    """Return the variance of m's random steps that lets it follow about ``MEMORY`` steps."""
    return prior.moments[index, index] / (MEMORY * MEMORY)


@inline
def _place(index: int, size: int, at: int, mean_at: int) -> np.uint64:
    """Return where an element of v lies. An unsigned index needs no test for its sign."""
    return np.uint64(index + (at - size if index < 2 * size else mean_at - 2 * size))
