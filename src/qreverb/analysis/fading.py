"""The echo-state test: does a reservoir forget how it started?"""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from qreverb.analysis import sources
from qreverb.core import Array, DivergenceError, InputError, Reservoir, checks, seeds

_HISTORY_STEPS, _RANDOM_HISTORIES = 50, 4


def echo_state_test(
    source: Any,
    inputs: Any = None,
    *,
    noise: ArrayLike | None = None,
    tolerance: float = 1e-4,
    steps: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """Feed the same inputs after different histories, and see whether the features come to agree.

    A pass is evidence for these inputs and histories, not a proof for all.

    Args:
        source: A reservoir, which is run without shot noise. Or a list of two or more measured
            records of shape (T, n), of the same inputs from different initial states.
        inputs: For a reservoir. By default uniform ones over its input range. The histories are
            their smallest step held, their largest held, and random draws from them.
        noise: For records: the standard deviation of a measured value, or one for each feature.
        tolerance: The distance that counts as agreement, beyond what the noise explains.
        steps: How many inputs to draw.
        seed: Fixes the drawn inputs and the histories.

    Returns:
        The ``distance`` between the runs at each "step", over the features' spread; the ``limit``
        for it; the ``washout``, from which step it stays below that; and ``passed``, which says
        that it does so for at least the last quarter. A run that diverges is infinitely far. Noisy
        records must also agree in their means over that quarter, which show a smaller gap.

    >>> result = qr.analysis.echo_state_test(qr.DelayLine(taps=4))
    >>> print(result["passed"].item(), result["washout"].item())
    True 3
    """
    tolerance = checks.positive("tolerance", tolerance)
    if not isinstance(source, Reservoir):
        runs = np.array(sources.records(source))
        return _judge(runs, _check_noise(noise, runs.shape), tolerance)
    reservoir, series = sources.prepare(source, inputs, steps, seed)
    checks.integer("the number of steps", len(series), 4)
    exact = sources.with_shots(reservoir, None)
    try:
        runs = np.array([exact.run(series, exact.run(past)[1])[0] for past in _pasts(series, seed)])
    except DivergenceError as error:
        verdict = _verdict(np.full(len(series), np.inf), tolerance, ends_apart=True)
        return verdict.assign_attrs(failure=str(error))
    return _judge(checks.array("the features", runs), np.zeros(1), tolerance)


def _pasts(series: Array, seed: int) -> Array:
    sizes = series.reshape(len(series), -1).sum(axis=1)
    held = np.repeat([[sizes.argmin()], [sizes.argmax()]], _HISTORY_STEPS, axis=1)
    if not np.ptp(series, axis=0).any():
        raise InputError("inputs must vary, or there are no different histories to draw from them")
    stream = seeds.generator(checks.integer("seed", seed), "histories")
    drawn = stream.integers(len(series), size=(_RANDOM_HISTORIES, _HISTORY_STEPS))
    return series[np.vstack([held, drawn])]


def _check_noise(noise: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    if shape[0] < 2 or shape[1] < 4:
        raise InputError(
            "the test needs a list of two or more records of at least 4 steps, of the same inputs "
            f"from different initial states, got {shape[0]} of {shape[1]}"
        )
    if noise is None:
        raise InputError("give noise, the standard deviation of a measured value, or 0 if exact")
    deviations = checks.array("noise", noise)
    if deviations.shape not in ((), shape[2:]) or (deviations < 0).any():
        raise InputError(f"noise must be one number or {shape[2]}, none of them negative")
    return deviations


def _judge(runs: Array, noise: Array, tolerance: float) -> xr.Dataset:
    size = np.abs(runs).max() or 1
    runs, variances = runs / size, np.broadcast_to(noise / size, runs.shape[2:]) ** 2
    # Features that vary by rounding alone agree.
    spread = max(np.sqrt(runs.var(axis=(0, 1)).sum()), 1e-10)
    distance, limit = _distance(runs) / spread, tolerance + _by_noise(runs, variances) / spread
    end = runs[:, -(len(distance) // 4) :]
    means = end.mean(axis=1, keepdims=True)
    gap = _distance(means) - _by_noise(means, variances / end.shape[1])
    return _verdict(distance, limit, ends_apart=gap.item() / spread > tolerance)


def _distance(runs: Array) -> Array:
    return np.sqrt(runs.var(axis=0, ddof=1).sum(axis=1))


def _by_noise(runs: Array, variances: Array) -> float:
    """Return the distance that noise passes at any step in one of 1,000 tests.

    This is Laurent and Massart's bound on a sum of χ² variables.
    """
    surprise = np.log(1000 * runs.shape[1]) / (len(runs) - 1)
    excess = 2 * np.sqrt(surprise * np.sum(variances**2)) + 2 * surprise * variances.max()
    return np.sqrt(variances.sum() + excess)


def _verdict(distance: Array, limit: float, ends_apart: bool) -> xr.Dataset:
    washout = len(distance) if ends_apart else np.flatnonzero(distance > limit).max(initial=-1) + 1
    variables = {
        "distance": ("step", distance),
        "limit": limit,
        "washout": washout,
        "passed": washout <= 0.75 * len(distance),
    }
    return xr.Dataset(variables, {"step": np.arange(len(distance))})
