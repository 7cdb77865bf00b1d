"""Where each moment stands in a row of features, and in the matrix of a window of steps."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from qreverb.core import Array, InputError
from qreverb.gaussian.algebra import elements, from_elements, triangle
from qreverb.gaussian.wishart import one_shot_covariance

MAX_LAGS = 16


class Layout(NamedTuple):
    """The features of N channels x.

    A row has their means, if any; the upper triangle of their covariance; and then, for each lag k,
    the covariances of x_i(t) with x_j(t - k), row by row.

    ``lags`` + 1 rows in turn give the moments of a window (x(t - lags), ..., x(t)): its means, and
    the upper triangle of its covariance. As a matrix, that covariance has the means as a border.
    """

    n_channels: int
    lags: int = 0
    means: bool = False

    @classmethod
    def of(cls, width: int, lags: int) -> Layout | None:
        """Return the layout that has so many features. No two with the same lags do."""
        count = int(math.sqrt(width / (lags + 0.5)))
        found = (cls(n, lags, means) for n in (count, count - 1) for means in (False, True))
        return next(
            (each for each in found if each.n_channels > 0 and each.n_features == width), None
        )

    @classmethod
    def required(cls, width: int, lags: int) -> Layout:
        """Return that layout, or say that there is none."""
        if found := cls.of(width, lags):
            return found
        raise cls.mistaken(width, lags, f"no device has {width} features")

    @classmethod
    def mistaken(cls, width: int, lags: int, reason: str) -> InputError:
        """Return the error for features that have another layout, with the lags that would fit."""
        others = [str(k) for k in range(MAX_LAGS + 1) if k != lags and cls.of(width, k)]
        hint = f". Their width fits lags={' or '.join(others[:2])}: give that to Measured or --lags"
        return InputError(
            "the features must be upper triangles of covariance matrices, row by row, as a "
            f"GaussianLoop gives them. With lags={lags}, {reason}{hint if others else ''}"
        )

    @classmethod
    def of_windows(cls, width: int, lags: int) -> Layout:
        """Return the layout whose windows have so many moments."""
        size, _, means = cls.of(width, 0) or cls(0)
        return cls(size // (lags + 1), lags, means)

    @property
    def n_features(self) -> int:
        """The width of a row."""
        count = self.n_channels
        return count * self.means + count * (count + 1) // 2 + self.lags * count**2

    @property
    def n_past(self) -> int:
        """How many rows of a window's matrix come before those of x(t)."""
        return self.means + self.lags * self.n_channels

    @property
    def size(self) -> int:
        """The number of rows of that matrix."""
        return self.n_past + self.n_channels

    @property
    def n_moments(self) -> int:
        """How many a window has."""
        return self.size * (self.size + 1) // 2 - self.means

    @property
    def identity(self) -> Array:
        """The moments of a window of uncorrelated variables, of mean 0 and variance 1."""
        return np.equal(*triangle(self.size))[self.means :].astype(float)

    @property
    def is_mean(self) -> NDArray[np.bool_]:
        """Which moments of a window are means."""
        return np.arange(self.n_moments) < (self.size - 1) * self.means

    def windows(self, features: Array) -> Array:
        """Return the moments of the window that ends at each row, from row ``lags`` on."""
        if not self.lags:
            return features
        if len(features) <= self.lags:
            return np.empty((0, self.n_moments))
        spans = sliding_window_view(features.ravel(), (self.lags + 1) * self.n_features)
        return spans[:: self.n_features][:, _places(self)].copy()

    def own(self, features: Array) -> Array:
        """Return each step's own covariance matrix."""
        count = self.n_channels
        return from_elements(features[..., count * self.means :][..., : count * (count + 1) // 2])

    def matrices(self, moments: Array) -> Array:
        """Return moments of windows as symmetric matrices. The border's corner is 0."""
        if self.means:
            moments = np.concatenate([np.zeros((*moments.shape[:-1], 1)), moments], axis=-1)
        return from_elements(moments)

    def moments(self, matrices: Array) -> Array:
        """Undo ``matrices``."""
        return elements(matrices)[..., self.means :]

    def levels(self, moments: Array) -> Array:
        """Return the covariances whose sampling noise these moments have.

        The noise of a mean is that of a covariance with an independent variable of variance 1.
        """
        levels = self.matrices(moments)
        if self.means:
            levels[..., 0, :] = levels[..., :, 0] = np.eye(self.size)[0]
        return levels

    def noise(self, products: Array) -> Array:
        """Return the moments' covariance at one shot, from the mean products of (1, moments)."""
        if not self.means:
            return one_shot_covariance(products[1:, 1:])
        central = products.copy()
        central[1 : self.size] = central[:, 1 : self.size] = 0
        return one_shot_covariance(central)[1:, 1:]

    def by_channel(self, values: Array) -> Array:
        """Return, for each moment of a window, the sum of a value of each of its channels."""
        padded = np.pad(np.tile(values, self.lags + 1), [(0, 0), (int(self.means), 0)])
        rows, columns = triangle(self.size)
        return (padded[:, rows] + padded[:, columns])[:, self.means :]


@functools.lru_cache(maxsize=8)
def _places(layout: Layout) -> NDArray[np.intp]:
    """Return where each moment of a window lies in its rows of features, one after another."""
    count, lags, means = layout
    places = np.arange((lags + 1.0) * layout.n_features).reshape(lags + 1, -1)
    first, second, lagged = np.hsplit(places, [count * means, layout.n_features - lags * count**2])
    window = np.zeros((lags + 1, count, lags + 1, count))
    for step in range(lags + 1):
        window[step, :, step] = from_elements(second[step])
        for lag, block in enumerate(lagged[step].reshape(lags, count, count)[:step], 1):
            window[step - lag, :, step] = block.T
    return np.append(first, elements(window.reshape((lags + 1) * count, -1))).astype(np.intp)
