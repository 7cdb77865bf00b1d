"""Causes of a misfit that show in a run's features themselves."""

import itertools

import numpy as np

from qreverb.core import Array
from qreverb.gaussian.algebra import elements
from qreverb.smoothing.filter import KalmanFilter

_CLEARLY = 0.1  # of the squared distance from the calibration: what a repair must leave at most
_MAX_SWAPPED = 32  # detectors. Trying all pairs takes their number to the sixth power.


def _on_pairing(kalman: KalmanFilter, features: Array) -> str | None:
    """Notice if only one of the two records has products with earlier steps to speak of."""
    layout, count = kalman.layout, kalman.layout.n_channels
    usual = layout.matrices(kalman.whitening.mean)[-count:, -2 * count : -count]
    found = features.mean(axis=0)[-layout.lags * count**2 :][: count**2]
    sizes = sorted(float(np.square(each).sum()) for each in (usual, found))
    chance = np.trace(layout.own(features.mean(axis=0))) ** 2 / kalman.noise.shots
    if sizes[0] > _CLEARLY**2 * sizes[1] or sizes[1] < chance:
        return None
    return (
        "In one of the two records, the shots are the same copies from step to step, and in the "
        "other they are not. Keep their order, or fit without lags"
    )


def evident_cause(kalman: KalmanFilter, features: Array) -> str | None:
    """Return what is wrong with the features, if a simple repair would make them familiar."""
    layout = kalman.layout
    if np.mean(np.linalg.eigvalsh(layout.own(features[:1000]))[:, 0] <= 0) > 0.5:
        return "Its rows are not covariance matrices. Is it the right file, with the same columns?"
    if layout.lags and (cause := _on_pairing(kalman, features)):
        return cause
    count, mean = layout.n_channels, layout.own(features.mean(axis=0))
    usual = layout.matrices(kalman.whitening.mean)[-count:, -count:]
    whitener = np.linalg.inv(np.linalg.cholesky(usual))

    def distance(matrix: Array) -> float:
        return float(np.square(elements(whitener @ (matrix - usual) @ whitener.T)).sum())

    repairs = {}
    for i, j in itertools.combinations(range(min(len(mean), _MAX_SWAPPED)), 2):
        order = np.arange(len(mean))
        order[[i, j]] = j, i
        repairs[f"Channels {i} and {j} (from 0) seem to be swapped"] = mean[np.ix_(order, order)]
    for i in range(min(len(mean), _MAX_SWAPPED)):
        signs = 1 - 2 * np.eye(len(mean))[i]
        repairs[f"Channel {i} (from 0) seems to have changed its sign"] = mean * np.outer(
            signs, signs
        )
    best = min(repairs, key=lambda name: distance(repairs[name]))
    return best if distance(repairs[best]) < _CLEARLY * distance(mean) else None
