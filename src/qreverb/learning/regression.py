"""Ridge regression on summaries of the data, which merge, fade and validate one another.

A summary is the triangle R of the QR factorization of [features, targets] with their means
removed. It gives the same weights and squared errors as its rows do, at the same accuracy, and
its size does not grow with their number.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from qreverb.core import Array
from qreverb.learning import householder, least_squares

_MAX_SEPARATE_SOLVES = 6  # Past this, one singular value decomposition is quicker.
# Ridge strengths to try, over the largest squared singular value. The first is least squares.
_CANDIDATES = np.concatenate([[0], np.logspace(-24, 1, 51)])


class Summary(NamedTuple):
    """Rows of features and then targets. ``weight`` is their number, unless they have faded."""

    means: Array
    triangle: Array
    weight: float


def summarize(features: Array, targets: Array, forgetting: float = 1.0) -> Summary:
    """Summarize rows, each of which counts ``forgetting`` times as much as the next."""
    rows = np.hstack([features, targets])
    if not (n_rows := len(rows)):
        return Summary(np.zeros(rows.shape[1]), rows, 0.0)
    weights = forgetting ** np.arange(n_rows - 1.0, -1, -1)
    means = weights @ rows / weights.sum()
    rows -= means
    if forgetting < 1:
        rows *= np.sqrt(weights)[:, None]
    return Summary(means, householder.triangle_of(rows), float(weights.sum()))


def fade(summary: Summary, factor: float) -> Summary:
    """Multiply the weight of every row by ``factor``."""
    return Summary(summary.means, math.sqrt(factor) * summary.triangle, factor * summary.weight)


def merge(first: Summary, second: Summary) -> Summary:
    """Return the summary of the rows of both."""
    if not first.weight or not second.weight:
        return first if first.weight else second
    weight, gap = first.weight + second.weight, second.means - first.means
    between = math.sqrt(first.weight * second.weight / weight) * gap
    rows = np.vstack([first.triangle, second.triangle, between])
    return Summary(
        first.means + second.weight / weight * gap, householder.triangle_of(rows), weight
    )


def solve(summary: Summary, strengths: Array) -> tuple[Array, Array]:
    """Return the weights and bias, with one ridge strength for each column of targets."""
    size, distinct = len(summary.means) - len(strengths), np.unique(strengths)
    if len(distinct) > _MAX_SEPARATE_SOLVES:
        return next(path(summary, strengths))[1:]
    top, means = summary.triangle[:size], summary.means
    weights = np.empty((size, len(strengths)))
    for strength in distinct:
        columns = size + np.flatnonzero(strengths == strength)
        system = top[:, :size], top[:, columns], means[:size], summary.weight
        weights[:, columns - size] = least_squares.solve_triangle(*system, strength)
    return weights, means[size:] - means[:size] @ weights


def path(summary: Summary, strengths: Array) -> Iterator[tuple[float, Array, Array]]:
    """Yield a floor under the strengths, rising from 0, with its weights and bias."""
    n_features = len(summary.means) - len(strengths)
    values, directions, projected = decompose(summary, n_features)
    for floor in _CANDIDATES * values.max(initial=0) ** 2:
        weights = directions @ (values / (values**2 + np.maximum(strengths, floor)) * projected)
        bias = summary.means[n_features:] - summary.means[:n_features] @ weights
        yield float(floor), weights, bias


def nmse(summary: Summary, weights: Array) -> float:
    """Return the largest squared error over variance among the targets that vary."""
    features, targets = np.hsplit(summary.triangle, [len(weights)])
    errors, spreads = (np.sum(each**2, axis=0) for each in (features @ weights - targets, targets))
    return float((errors[spreads > 0] / spreads[spreads > 0]).max(initial=0))


def choose_strengths(trained: Summary, held_out: Summary, n_targets: int) -> Array:
    """Return for each target the ridge strength that, given ``trained``, best fits ``held_out``."""
    n_features = len(trained.means) - n_targets
    if not trained.weight or not held_out.weight:
        return np.zeros(n_targets)
    values, directions, projected = decompose(trained, n_features)
    candidates = _CANDIDATES * values.max(initial=0) ** 2
    filters = values / (values**2 + candidates)
    shift = math.sqrt(held_out.weight) * (held_out.means - trained.means)
    rows = np.vstack([held_out.triangle, shift])
    rotated = rows[:, :n_features] @ directions
    errors = [
        np.linalg.norm(rotated @ (filters * column[:, None]) - truth[:, None], axis=0)
        for column, truth in zip(projected.T, rows[:, n_features:].T, strict=True)
    ]
    return candidates[np.argmin(errors, axis=1)]


def decompose(summary: Summary, n_features: int) -> tuple[Array, Array, Array]:
    """Return the singular values that are not rounding (a column), V, and Uᵀ times the targets."""
    top = summary.triangle[:n_features]
    left, values, right = svd(top[:, :n_features], full_matrices=False, check_finite=False)
    least = least_squares.rounding(math.hypot(*values), summary.means[:n_features], summary.weight)
    rank = np.count_nonzero(values > least)
    return values[:rank, None], right[:rank].T, left[:, :rank].T @ top[:, n_features:]
