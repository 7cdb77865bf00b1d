"""Whether a run's residuals are still the noise that a model learned.

A device that has changed moves the estimates in ways that no check can see. But it moves the
residuals too, and nothing makes it favor the directions that are hidden. So what shows in each
direction of the residuals measures what may hide in the estimates.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, InputError
from qreverb.core.compiled import kernel, subroutine
from qreverb.errors import MisfitError

LIMIT = 25.0
"""A step whose misfit is above this is marked, and its interval holds all physical values."""

MIN_RUN = 50
"""Fewer steps may all belong to one glitch, and are not judged as a run."""

# A change can act on the estimates more strongly than it shows in one direction. These factors on
# the variance are empirical: see benchmarks/error_bars.py.
HIDDEN_SHIFT, HIDDEN_SPREAD = 40, 30

_MEMORIES = 16, 128  # steps. The first catches a large change quickly, the second a small one.
_CHANCE_SPREAD = 5  # over the root of a memory: by how much chance raises a variance
_MAX_SQUARE = 4  # a residual. A larger step counts as this, so that one glitch is soon forgotten.

_CAUSES = (
    "The device answers otherwise than it did. Has a phase, a loss or a gain changed, is it "
    "another device, or do the inputs vary in a way that the calibration's did not? Calibrate "
    "again, with such inputs",
    "The record is noisier than the calibration, in some directions or all. Does a phase jitter, "
    "are there fewer shots, or are its rows out of order?",
    "The features lie outside what the calibration covered. Are the inputs unlike its own, in "
    "their range or their order, or has the device changed? Calibrate with inputs that span all "
    "that you expect, in random order, and a new one at every step",
)


class Signs(NamedTuple):
    """What the recent residuals show at each step, in units of their variance.

    Attributes:
        shift: The squared length of their mean, beyond chance.
        spread: The variance in their worst direction, beyond chance.
        power: Their mean square.
    """

    shift: Array
    spread: Array
    power: Array


class Watch(NamedTuple):
    """Running statistics of residuals that should be white, with a variance of at most 1.

    Attributes:
        means: Their mean over each memory.
        chance: For each, the squared length that noise gives that mean, the weight so far, and
            the variance along ``worst``.
        worst: The direction of their largest variance.
    """

    means: Array
    chance: Array
    worst: Array

    @classmethod
    def start(cls, width: int) -> Watch:
        chance = np.array([[0.0, 0.0, 1.0]] * len(_MEMORIES))
        return cls(np.zeros((len(chance), width)), chance, np.full(width, width**-0.5))

    def follow(self, residuals: Array) -> tuple[Signs, Watch]:
        """Return the signs at the next steps, and the statistics after them."""
        width, count = residuals.shape[1], len(_MEMORIES)
        if [part.shape for part in self] != [(count, width), (count, 3), (width,)]:
            raise InputError("the state comes from a model with other features")
        after, found = Watch(*(part.copy() for part in self)), np.zeros((3, len(residuals)))
        _follow(np.ascontiguousarray(residuals), after, found)
        return Signs(*found), after


class Marks(NamedTuple):
    """How many steps a series has had, and how many were marked for each likely cause."""

    steps: int = 0
    changed: int = 0
    noisy: int = 0
    unfamiliar: int = 0

    @property
    def marked(self) -> int:
        """How many were marked, for any cause."""
        return self.changed + self.noisy + self.unfamiliar

    def judge(self, changed: Array, noisy: Array, unfamiliar: Array) -> tuple[Array, Marks]:
        """Return the next steps' misfit, given what each cause adds to it, and the new counts."""
        misfit = 1 + changed + noisy + unfamiliar
        counts = [len(misfit), 0, 0, 0]
        if (marked := misfit > LIMIT).any():
            # Past the calibration's reach, the other signs follow as a matter of course.
            causes = np.where(unfamiliar > LIMIT, 2, np.argmax([changed, noisy, unfamiliar], 0))
            counts[1:] = np.bincount(causes[marked], minlength=3).tolist()
        return misfit, Marks(*(old + new for old, new in zip(self, counts, strict=True)))

    def check(self, earlier: Marks, cause: Callable[[], str | None] = lambda: None) -> None:
        """Refuse the steps since ``earlier`` if most are marked. ``cause`` may know why."""
        steps, *counts = (now - before for now, before in zip(self, earlier, strict=True))
        if steps >= MIN_RUN and 2 * sum(counts) > steps:
            raise MisfitError(
                f"{sum(counts)} of {steps} steps do not fit the calibration. "
                + (cause() or _CAUSES[int(np.argmax(counts))])
            )


@subroutine
def surprising(freedom: int) -> float:
    """Return the value that a χ² of so many degrees passes less than once in a million steps."""
    return freedom + 6 * math.sqrt(2 * freedom) + 20


@kernel
def _follow(residuals: Array, watch: Watch, found: Array) -> None:
    means, chance, worst = watch
    width = residuals.shape[1]
    rare = 1 + 3 * math.sqrt(2 / width)  # three deviations of a χ², over its mean
    for t in range(len(residuals)):
        residual, square, along = residuals[t], 0.0, 0.0
        for i in range(width):
            square += residual[i] ** 2
            along += residual[i] * worst[i]
        scale = math.sqrt(min(1.0, (_MAX_SQUARE * width + 20) / square))
        square, along = square * scale**2, along * scale
        for k in range(len(means)):
            rate, length = 1 / _MEMORIES[k], 0.0
            chance[k, 0] = (1 - rate) ** 2 * chance[k, 0] + rate**2 * square
            chance[k, 1] += rate * (1 - chance[k, 1])
            for i in range(width):
                means[k, i] += rate * (scale * residual[i] - means[k, i])
                length += means[k, i] ** 2
            found[0, t] = max(found[0, t], (length - rare * chance[k, 0]) / chance[k, 1] ** 2)
            chance[k, 2] += rate * (along**2 - chance[k, 2])
            found[1, t] = max(found[1, t], chance[k, 2] - 1 - _CHANCE_SPREAD * math.sqrt(rate))
        found[2, t] = chance[-1, 0] * (2 * _MEMORIES[-1] - 1) / width + (1 - chance[-1, 1]) ** 2
        # The direction comes from earlier steps (Oja's rule), so that seeking it adds no bias.
        length = 0.0
        for i in range(width):
            worst[i] += scale * residual[i] * along / (2 * (square + width))
            length += worst[i] ** 2
        for i in range(width):
            worst[i] /= math.sqrt(length)
