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

    Attributes:
        offset: Shape (m,).
        window: H, oldest first, shape (K, d, m).
        summarizer: Shape (m, len(z)).
        echo: F, oldest first, shape (p, len(z), m).
    """

    offset: Array
    window: Array
    summarizer: Array
    echo: Array

    @property
    def reach(self) -> int:
        """How many steps back the oldest summary in use lies."""
        return len(self.window) + len(self.echo) - 1

    def echoing(self, summaries: Array) -> Array:
        """Return the p summaries that each step's echo follows from, side by side.

        ``summaries`` are those of the steps, after ``reach`` earlier ones.
        """
        steps = len(summaries) - self.reach
        return np.hstack([summaries[lag : lag + steps] for lag in range(len(self.echo))])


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
