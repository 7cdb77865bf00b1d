"""Eigentasks: the functions of the input that survive shot noise, from the clearest down."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, svd

from qreverb.analysis import sources
from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.gaussian.wishart import one_shot_covariance

# So many that rare outcomes occur, and so few that the noise is far above rounding.
_PROBE_SHOTS = 10**14
_MAX_DEFAULT_WASHOUT = 200


class _Observation(NamedTuple):
    """Features from ``shots`` shots each, and the mean covariance of one shot's ``noise``.

    That was estimated from ``n_draws`` draws, infinitely many if it follows from a known law.
    """

    features: Array
    noise: Array
    shots: float = math.inf
    n_draws: float = math.inf


def eigentasks(
    source: Any,
    inputs: Any = None,
    *,
    shots: int | None = None,
    kind: str = "probabilities",
    samples: int = 1,
    steps: int = 5000,
    washout: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Return the eigentasks and their noise (Hu et al., Phys. Rev. X 13, 041020, 2023).

    With G the covariance of the exact features and V the mean covariance of one shot, the weights
    r solve V r = β² G r. From S shots, an eigentask of unit variance has noise of variance β² / S.
    The constant, which Hu et al. count as eigentask 0, is left out.

    Args:
        source: A reservoir that has ``shots``, whatever their number. Or measured features of
            shape (T, n). Or a list of such records of the same inputs, with noise of any kind.
        inputs: For a reservoir. By default uniform ones over its input range.
        shots: The shots behind each measured value. None means that one array is exact.
        kind: What one array holds: "probabilities" of distinct outcomes, or the upper triangles
            of homodyne "covariances".
        samples: The separate measurements in a row of one array, side by side.
        steps: How many inputs to draw.
        washout: Steps to leave out. By default a tenth, up to 200.
        seed: Fixes the drawn inputs.

    Returns:
        Along "eigentask": ``noise_to_signal``, β², and the ``weights`` and ``bias`` that turn
        features into the ``signals``. Those that a record cannot tell from noise are left out.

    >>> coin = np.linspace(0, 1, 1001)
    >>> result = qr.analysis.eigentasks(np.stack([coin, 1 - coin], 1), washout=0)
    >>> result["noise_to_signal"].values.round(1)
    array([2.])
    """
    if isinstance(source, Reservoir):
        if shots is not None:
            raise InputError("a reservoir's eigentasks need no shots: resolvable_capacity does")
        return _solve(_simulate(*sources.prepare(source, inputs, steps, seed), washout))
    tables = _settled(sources.records(source), washout)
    if len(tables) > 1:
        return _solve(_from_repeats(tables, checks.integer("shots, of each record,", shots, 1)))
    law = _LAWS[checks.choice("kind", kind, _LAWS)]
    count = math.inf if shots is None else checks.integer("shots", shots, 2)
    features, samples = tables[0], checks.integer("samples", samples, 1)
    if features.shape[1] % samples:
        raise InputError(f"{features.shape[1]} features do not divide into {samples} samples")
    noise = block_diag(*(law(part, count) for part in np.hsplit(features, samples)))
    return _solve(_Observation(features, noise, count))


def resolvable_capacity(result: xr.Dataset, shots: ArrayLike) -> Array:
    """Return Σ 1 / (1 + β² / shots) over the eigentasks: the total capacity that noise leaves.

    Args:
        result: From ``eigentasks``.
        shots: One number, or an array of any shape, which the result then has.

    >>> coin = np.linspace(0, 1, 1001)
    >>> result = qr.analysis.eigentasks(np.stack([coin, 1 - coin], 1), washout=0)
    >>> qr.analysis.resolvable_capacity(result, [1, 2, 1000]).round(2)
    array([0.33, 0.5 , 1.  ])
    """
    if not isinstance(result, xr.Dataset) or "noise_to_signal" not in result:
        raise InputError(f"result must come from eigentasks, got {type(result).__name__}")
    counts = checks.array("shots", shots)
    if (counts <= 0).any():
        raise InputError(f"shots must be positive, got {counts.min():g}")
    return np.sum(1 / (1 + result["noise_to_signal"].values / counts[..., None]), axis=-1)


def _settled(tables: list[Array], washout: int | None) -> list[Array]:
    skipped = sources.check_washout(washout, len(tables[0]), _MAX_DEFAULT_WASHOUT)
    sources.check_length(tables[0][skipped:])
    return [table[skipped:] for table in tables]


def _simulate(reservoir: Reservoir, inputs: Array, washout: int | None) -> _Observation:
    """Learn the noise from a run with it and one without, so that any reservoir's law will do."""
    runs = [sources.with_shots(reservoir, shots).run(inputs)[0] for shots in (None, _PROBE_SHOTS)]
    exact, noisy = _settled(sources.records(runs), washout)
    if not (errors := noisy - exact).any():
        raise InputError("eigentasks rank functions by shot noise, but this reservoir has no shots")
    return _Observation(exact, _PROBE_SHOTS * errors.T @ errors / len(errors))


def _from_repeats(tables: list[Array], shots: int) -> _Observation:
    mean, n_draws = np.mean(tables, axis=0), (len(tables) - 1) * len(tables[0])
    scatter = np.sum([(table - mean).T @ (table - mean) for table in tables], axis=0)
    return _Observation(mean, shots * scatter / n_draws, shots * len(tables), n_draws)


def _multinomial(frequencies: Array, shots: float) -> Array:
    if frequencies.min() < -1e-9 or frequencies.sum(axis=1).max() > 1.001:
        raise InputError(
            "probabilities must not be negative or sum to over 1 in a sample, got values from "
            f"{frequencies.min():.3g} and sums up to {frequencies.sum(axis=1).max():.3g}. Divide "
            "counts by the shots, give samples or kind, or pass a list of repeated records"
        )
    moments = frequencies.T @ frequencies / len(frequencies)
    return (np.diag(frequencies.mean(axis=0)) - moments) / (1 - 1 / shots)


def _wishart(triangles: Array, shots: float) -> Array:
    size = math.isqrt(2 * triangles.shape[1])
    i, j = np.triu_indices(size)
    if len(i) != triangles.shape[1] or triangles[:, i == j].min() < 0:
        raise InputError("covariances must be upper triangles, row by row, with positive variances")
    moments = triangles.T @ triangles / len(triangles)
    # Products of measured values hold the noise's own covariance, which this takes out again.
    return (one_shot_covariance(moments) - 2 * moments / shots) / (
        (1 - 1 / shots) * (1 + 2 / shots)
    )


_LAWS = {"probabilities": _multinomial, "covariances": _wishart}


def _solve(seen: _Observation) -> xr.Dataset:
    """Whiten by G + V. Either alone may be singular, and G spans many orders of magnitude."""
    steps, mean = len(seen.features), seen.features.mean(axis=0)
    centered = (seen.features - mean) / math.sqrt(steps)
    both = centered.T @ centered + seen.noise
    varies = both.diagonal() > (1e-12 * sources.magnitudes(seen.features)) ** 2
    scale = np.sqrt(np.where(varies, both.diagonal(), np.inf))
    sizes, directions = np.linalg.eigh(both / np.outer(scale, scale))
    kept = sizes > 1e-11
    whitening = directions[:, kept] / np.sqrt(sizes[kept]) / scale[:, None]
    _, deviations, rotation = svd(centered @ whitening, full_matrices=False, check_finite=False)
    observed, noise = deviations**2, np.maximum(1 - deviations**2, 0)
    luck = _largest_by_luck(len(observed), steps, seen.n_draws)
    real = observed > np.maximum(luck * noise / seen.shots, 1e-20)
    signal = (observed - noise / seen.shots)[real]
    weights = whitening @ rotation[real].T / np.sqrt(signal)
    variables = {
        "noise_to_signal": ("eigentask", noise[real] / signal),
        "weights": (("feature", "eigentask"), weights),
        "bias": ("eigentask", -mean @ weights),
        "signals": (("step", "eigentask"), (seen.features - mean) @ weights),
    }
    return xr.Dataset(variables, {"eigentask": np.arange(1, len(signal) + 1)})


def _largest_by_luck(size: int, steps: int, n_draws: float) -> float:
    """Return how far the variance of pure noise may exceed its mean, in the luckiest direction.

    This is the upper edge of Wachter's law for the ratio of two sample covariances, with a margin.
    """
    first, second = ((math.sqrt(size) + 2) ** 2 / count for count in (steps, n_draws))
    return ((1 + math.sqrt(first + second - first * second)) / (1 - second)) ** 2
