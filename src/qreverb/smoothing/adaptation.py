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
from qreverb.core.compiled import inline, subroutine
from qreverb.smoothing.elimination import copy, copy_corner, sweep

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
    def unlearned(cls, size: int, length: int) -> "RunPrior":
        """Return the first guess: independent inputs that vary as the calibration's did."""
        return cls(
            np.eye(2 * size), np.full(1, _FIRST_COUNT * size + 0.0), np.zeros(size), np.ones(length)
        )

    @classmethod
    def shown_by(cls, inputs: Array, length: int) -> "RunPrior":
        """Return what a series of known coordinates has shown by its end."""
        guess, pairs = cls.unlearned(inputs.shape[1], length), np.hstack([inputs[:-1], inputs[1:]])
        count = guess.steps + len(pairs)
        moments = (guess.steps * guess.moments + pairs.T @ pairs) / count
        return guess._replace(moments=moments, steps=np.minimum(count, MEMORY))

    def checked_copy(self, size: int, length: int) -> "RunPrior":
        """Return a copy for the kernels, which trust its shapes."""
        shapes = (2 * size, 2 * size), (1,), (size,), (length,)
        pairs = zip(self, shapes, strict=True)
        return RunPrior(*(checks.shaped("the state's prior", p, *s).copy() for p, s in pairs))


@subroutine
def find_transition(prior: RunPrior, transition: Array) -> None:
    """Write the T for which wᵀ Q⁻¹ w = vᵀ T v, with v = (u(t - 1), u(t), m)."""
    size = len(prior.mean)
    swept, rows = np.empty((2 * size, 2 * size)), np.zeros((size, 3 * size))
    precision = np.empty((size, size))
    copy_corner(prior.moments, swept)
    sweep(swept, 0, size)
    copy_corner(swept, precision)
    for i in range(size):
        precision[i, i] += _LEAST_SPREAD
        for j in range(size):
            rows[i, j], rows[i, 2 * size + j] = -swept[j, size + i], swept[j, size + i] - (i == j)
        rows[i, size + i] = 1
    sweep(precision, 0, size)
    turned, weighted = np.empty((3 * size, size)), np.empty((size, 3 * size))
    for i in range(3 * size):
        for j in range(size):
            turned[i, j] = rows[j, i]
    np.dot(precision, rows, weighted)
    np.dot(turned, weighted, transition)


@subroutine
def add_transition(transition: Array, weight: float, work: Array, at: int, mean_at: int) -> None:
    """Add what the prior says of one input, given the one before."""
    size = len(transition) // 3
    for i in range(3 * size):
        row = _place(i, size, at, mean_at)
        for j in range(3 * size):
            work[row, _place(j, size, at, mean_at)] += weight * transition[i, j]


@subroutine
def add_mean(prior: RunPrior, work: Array, mean_at: int) -> None:
    """Hold m near the calibration's mean, but only as far as the run has stayed near it."""
    distance = 1 / prior.steps[0]
    for value in prior.mean:
        distance += value * value
    for i in range(mean_at, mean_at + len(prior.mean)):
        work[i, i] += 1 / (_MEAN_MARGIN * distance)


@subroutine
def surprise(transition: Array, weight: float, solved: Array, at: int, mean_at: int) -> float:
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


@subroutine
def learn(prior: RunPrior, solved: Array, at: int, mean_at: int, drift: Array) -> None:
    """Take in the posterior of the oldest two inputs, and move the window on.

    Write the ``drift`` of m that lets its estimate follow about the last ``MEMORY`` steps.
    """
    moments, count, mean, weights = prior
    size, last = len(mean), len(solved) - 1
    count[0] = min(count[0] + 1, MEMORY)
    rate = min(1.0, _MAX_SURPRISE * weights[1]) / count[0]
    for i in range(2 * size):
        u, m = at - size + i, mean_at + i % size
        for j in range(i + 1):
            v, n = at - size + j, mean_at + j % size
            product = (solved[u, last] - solved[m, last]) * (solved[v, last] - solved[n, last])
            product += solved[u, v] - solved[u, n] - solved[m, v] + solved[m, n]
            moments[i, j] = moments[j, i] = moments[i, j] + rate * (product - moments[i, j])
    for i in range(size):
        mean[i], drift[i] = solved[mean_at + i, last], moments[i, i] / MEMORY**2
    copy(weights[1:], weights)
    weights[-1] = 1


@inline
def _place(index: int, size: int, at: int, mean_at: int) -> np.uint64:
    """Return where an element of v lies. An unsigned index needs no test for its sign."""
    return np.uint64(index + (at - size if index < 2 * size else mean_at - 2 * size))
