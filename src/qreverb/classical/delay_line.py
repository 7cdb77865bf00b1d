"""Polynomials of the latest inputs: the nonlinear vector autoregression, or NVAR."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks

MAX_FEATURES = 100_000
MAX_DEGREE = 20


@dataclass(frozen=True, eq=False)
class DelayLine(Reservoir):
    """Every product of up to ``degree`` of the inputs u(t), u(t - stride), ..., from zeros.

    The features come in the order of the oldest input that they hold.

    Args:
        taps: The number of steps that it sees. With one, it has no memory.
        degree: The most factors in a product. 1 is a linear autoregression, and 0 has one
            constant feature.
        stride: The steps from one tap to the next.
        max_features: Keeps only the first features, to match another readout's size.

    >>> qr.DelayLine(taps=2, degree=2).transform([2, 3])
    array([[2., 4., 0., 0., 0.],
           [3., 9., 2., 6., 4.]])
    """

    taps: int = 4
    degree: int = 2
    stride: int = 1
    max_features: int | None = None

    input_range = -1.0, 1.0

    def __post_init__(self) -> None:
        self._store(
            taps=checks.integer("taps", self.taps, 1, MAX_FEATURES),
            degree=checks.integer("degree", self.degree, 0, MAX_DEGREE),
            stride=checks.integer("stride", self.stride, 1, MAX_FEATURES),
        )
        if self.max_features is not None:
            self._store(max_features=checks.integer("max_features", self.max_features, 1))

    def size(self, n_inputs: int = 1) -> int:
        """Return the number of features for inputs of ``n_inputs`` columns.

        >>> qr.DelayLine(taps=2, degree=2).size()
        5
        """
        count = max(math.comb(self.taps * n_inputs + self.degree, self.degree) - 1, 1)
        return min(count, self.max_features or count)

    def run(self, inputs: ArrayLike, state: Array | None = None) -> tuple[Array, Array | None]:
        columns = checks.table("inputs", inputs)
        steps, width = columns.shape
        size, reach = self.size(width), (self.taps - 1) * self.stride
        if size > MAX_FEATURES:
            raise InputError(
                f"{self.taps} taps of {width} columns have over {MAX_FEATURES} products of degree "
                f"{self.degree}. Lower taps or degree, or set max_features"
            )
        checks.memory("the features", (2 * size + self.taps * width) * steps + reach * width)
        if not steps:
            return np.empty((0, size)), state
        if state is not None and getattr(state, "shape", None) != (reach, width):
            raise InputError(f"state must come from this DelayLine's run on {width} columns")
        history = np.concatenate([np.zeros((reach, width)) if state is None else state, columns])
        rows = np.arange(reach, reach + steps)[:, None] - self.stride * np.arange(self.taps)
        values = np.concatenate([history[rows].reshape(steps, -1), np.ones((steps, 1))], axis=1)
        features = np.ones((steps, size))
        with np.errstate(over="ignore", invalid="ignore"):
            for factor in _factors(self.degree, size):
                features *= values.take(factor, axis=1)
        if (where := checks.first_nonfinite(features)) is not None:
            raise DivergenceError(f"the delay line's products overflowed at row {where[0]}")
        return features, history[steps:].copy()


@lru_cache(maxsize=16)
def _factors(degree: int, size: int) -> NDArray[np.intp]:
    """Return a column of indices for each product. Index -1 stands for a factor of 1."""
    products = list(itertools.islice(_products(degree), size)) if degree else []
    return np.array(products, np.intp).T.copy()


def _products(degree: int) -> Iterator[tuple[int, ...]]:
    for oldest in itertools.count():
        for rest in itertools.combinations_with_replacement(range(-1, oldest + 1), degree - 1):
            yield oldest, *rest
