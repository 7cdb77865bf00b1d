"""Errors of estimates."""

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, InputError, checks


def nmse(truth: ArrayLike, estimate: ArrayLike, normalization: str = "variance") -> Array:
    """Return the normalized mean squared error: a number, or one a column if there are several.

    Args:
        truth: The true series, with time on axis 0. Shapes (T,) and (T, 1) are the same.
        estimate: The estimated series.
        normalization: "variance" divides by the truth's variance, so the best constant scores 1.
            "power" divides by its mean square, as Eq. 15 of the hybrid paper does.

    >>> print(qr.metrics.nmse([1, 3], [2, 2]), qr.metrics.nmse([1, 3], [2, 2], "power"))
    1.0 0.2
    """
    centered = checks.choice("normalization", normalization, ("variance", "power")) == "variance"
    true, estimated = _pair(truth, estimate)
    if not (np.ptp(true, axis=0) if centered else true.any(axis=0)).all():
        kind = "constant" if centered else "zero throughout"
        raise InputError(f"the true series is {kind}, so its normalized error is undefined")
    scale = true.var(axis=0) if centered else (true**2).mean(axis=0)
    errors = ((estimated - true) ** 2).mean(axis=0) / scale
    return errors[0] if len(errors) == 1 else errors


def nrmse(truth: ArrayLike, estimate: ArrayLike, normalization: str = "deviation") -> Array:
    """Return the normalized root mean squared error: a number, or one a column.

    Args:
        truth: The true series, shape (T,) or (T, columns).
        estimate: The estimated series, of the same shape.
        normalization: Divide by the truth's standard "deviation", or by its "range".

    >>> print(qr.metrics.nrmse([1, 3], [2, 2]), qr.metrics.nrmse([1, 3], [2, 2], "range"))
    1.0 0.5
    """
    errors = np.sqrt(nmse(truth, estimate))
    if checks.choice("normalization", normalization, ("deviation", "range")) == "deviation":
        return errors
    true = checks.table("truth", truth)
    return errors * (true.std(axis=0) / np.ptp(true, axis=0)).reshape(errors.shape)


def r_squared(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Return 1 - ``nmse``, averaged over the columns whose truth varies.

    Args:
        truth: The true series, shape (T,) or (T, columns).
        estimate: The estimated series, of the same shape.

    >>> qr.metrics.r_squared([1, 3], [1.5, 2.5])
    0.75
    """
    true, estimated = _pair(truth, estimate)
    varies = np.ptp(true, axis=0) > 0
    kept = varies if varies.any() else ~varies
    return 1 - float(np.mean(nmse(true[:, kept], estimated[:, kept])))


def _pair(truth: ArrayLike, estimate: ArrayLike) -> tuple[Array, Array]:
    true, estimated = checks.table("truth", truth), checks.table("estimate", estimate)
    if true.shape != estimated.shape or not true.size:
        raise InputError(
            "truth and estimate must have the same shape and not be empty, "
            f"got {np.shape(truth)} and {np.shape(estimate)}"
        )
    return true, estimated
