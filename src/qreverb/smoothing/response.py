"""What the smoother has learned of a device: its linear response, and its noise."""

from typing import NamedTuple

import numpy as np

from qreverb.core import Array


class Whitening(NamedTuple):
    """y = (features - ``mean``) @ ``matrix``, which takes the mean covariance to the identity."""

    mean: Array
    matrix: Array

    def apply(self, features: Array) -> Array:
        return (features - self.mean) @ self.matrix


class Response(NamedTuple):
    """How m whitened moments y depend on the inputs' d coordinates u::

        y(t) = offset + Σ_{k<K} u(t - k) H_k + Σ_{j<p} z(t - K - j) F_j + disturbance + noise

    Inputs that have left the window still echo in the device. Measurements from their time show
    how, so the echo is predicted from summaries z = y @ ``summarizer`` of those.

    Means fade more slowly, and what a few old measurements leave of their echo would last for many
    steps. So they are also predicted from the means that were measured within the window, which
    makes the rest white.

    Attributes:
        offset: Shape (m,).
        window: H, oldest first, shape (K, d, m).
        summarizer: Shape (m, len(z)). Its last columns pick the means, if there are any.
        echo: F, oldest first, shape (p, the other summaries, m).
        recent: The weights of the means from K - 1 steps back on, shape (steps, means, m).
    """

    offset: Array
    window: Array
    summarizer: Array
    echo: Array
    recent: Array | None = None

    @property
    def reach(self) -> int:
        """How many steps back the oldest summary in use lies."""
        return len(self.window) + len(self.echo) - 1

    @property
    def weights(self) -> Array:
        """Those of the summaries that ``echoing`` returns, a row for each."""
        return np.concatenate([*self.echo, *(() if self.recent is None else self.recent)])

    @property
    def feedback(self) -> Array:
        """What a lasting change of y adds to its echo."""
        parts = [self.echo] if self.recent is None else [self.echo, self.recent]
        return self.summarizer @ np.concatenate([part.sum(axis=0) for part in parts])

    def echoing(self, summaries: Array) -> Array:
        """Return the summaries that each step's echo follows from, and a 1, side by side.

        ``summaries`` are those of the steps, after ``reach`` earlier ones.
        """
        steps, (depth, count, _) = len(summaries) - self.reach, self.echo.shape
        later = range(depth, depth + (0 if self.recent is None else len(self.recent)))
        old = [summaries[lag : lag + steps, :count] for lag in range(depth)]
        means = [summaries[lag : lag + steps, count:] for lag in later]
        return np.concatenate([*old, *means, np.ones((steps, 1))], axis=1)


class Noise(NamedTuple):
    """What the response leaves unexplained.

    Attributes:
        shots: The noise is that of a sample covariance of this size.
        denoiser: The covariance that is sampled is I + y @ ``denoiser``. With lags it has size 0,
            and the filter finds that covariance itself.
        disturbances: Rows whose sum with standard normal weights is the disturbance.
        opening: The same for the first steps of a series, whose echo cannot be predicted.
    """

    shots: float
    denoiser: Array
    disturbances: Array
    opening: Array
