"""Linear memory capacity, and information processing capacity by degree."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from qreverb.analysis import input_checks, polynomials, sources
from qreverb.analysis.scorer import SEARCH_TARGETS, Scorer, count_targets, orthonormal_basis
from qreverb.core import Array, InputError, Reservoir, SizeError, checks
from qreverb.core.threads import one_thread

MAX_DEGREE = 15
MAX_COLUMNS = 32
MAX_TARGETS = 10**7

_MAX_DEFAULT_WASHOUT = 1000
# To see whether higher degrees hold more, so many batches of targets of the next two are tried.
# Two, since a symmetric system has nothing at every other degree.
_PROBED_BATCHES, _PROBED_DEGREES = 2, 2
# The share of the rank from which a total counts as complete.
_COMPLETE = 0.98


class Settings(NamedTuple):
    """Those of ``processing_capacity``. They are checked where they are used."""

    max_degree: int
    max_delay: int | Sequence[int] | None
    washout: int | None
    significance: float


def memory_capacity(
    source: Any,
    inputs: Any = None,
    *,
    max_delay: int | None = None,
    steps: int = 20_000,
    washout: int | None = None,
    significance: float = 0.01,
    seed: int = 0,
) -> xr.Dataset:
    """Return how well a linear readout recalls each past input, as R² from 0 to 1.

    It is degree 1 of ``processing_capacity``, without delay 0.

    Args:
        source: A reservoir, or measured features of shape (T, n).
        inputs: Shape (T,) or (T, columns), independent from step to step and between columns.
            By default a reservoir gets uniform ones over its input range.
        max_delay: The oldest input to recall. By default as far as the washout.
        steps: How many inputs to draw.
        washout: Steps to leave out. By default a tenth, up to 1,000. At least ``max_delay``.
        significance: A bound on the chance that any delay at all scores by luck.
        seed: Fixes the drawn inputs.

    Returns:
        The ``capacity`` along "delay", its ``total``, the features' ``rank``, and ``limited_by``,
        which is "max_delay" if the oldest input tried is still recalled.

    >>> result = qr.analysis.memory_capacity(qr.DelayLine(taps=4, degree=1), max_delay=5)
    >>> result["capacity"].values.round(9)
    array([1., 1., 1., 0., 0.])
    """
    settings = Settings(1, max_delay, washout, significance)
    rows, scorer = _measure(*_observe(source, inputs, steps, seed), settings, inputs is None)
    linear = _assemble(rows, scorer, significance).sel(degree=1, drop=True)
    return (
        linear[["capacity", "threshold", "rank"]]
        .isel(delay=slice(1, None))
        .assign(total=linear["memory"], limited_by="max_delay" if rows[0][-1] else "")
    )


def processing_capacity(
    source: Any,
    inputs: Any = None,
    *,
    max_degree: int = 3,
    max_delay: int | Sequence[int] | None = None,
    steps: int = 20_000,
    washout: int | None = None,
    significance: float = 0.01,
    seed: int = 0,
) -> xr.Dataset:
    """Return the information processing capacity (Dambre et al., Sci. Rep. 2, 514, 2012).

    The targets are all products of orthogonal polynomials of the present and past inputs. Each
    scores the R² of a linear readout, less what chance gives, or 0 if that is not significant.
    At degree 1, the faint delays at the end of a memory count if they are significant together.

    Args:
        source: A reservoir, or measured features of shape (T, n).
        inputs: Shape (T,) or (T, columns), independent from step to step and between columns,
            and with no heavy tails. By default a reservoir gets uniform ones over its input range.
        max_degree: The highest total degree.
        max_delay: The oldest input in a target: one number, or one for each degree. By default
            each degree is searched until it holds no more, at most as far as the washout.
        steps: How many inputs to draw.
        washout: Steps to leave out. By default a tenth, up to 1,000. At least ``max_delay``.
        significance: A bound on the chance that any target at all scores by luck.
        seed: Fixes the drawn inputs.

    Returns:
        ``capacity`` along "degree" and "delay", that of a target's oldest input; its sums
        ``by_degree`` and in ``total``; ``memory``, the total without delay 0; the features'
        ``rank``, which the total cannot pass; for each degree the ``max_delay`` tried; and the
        ``threshold``, about the least R² that counts. ``unscaled_total`` is the total before it
        is held to the rank.

        ``limited_by`` is empty if the total fills the rank. Otherwise it lists the arguments
        beyond which there is more, "max_degree" and "max_delay". If neither shows any, it is
        "noise or other targets", which are too weak for these steps or lie past a gap.

    >>> qr.analysis.processing_capacity(qr.DelayLine(taps=3, degree=2))["by_degree"].values.round(2)
    array([3., 6., 0.])
    >>> qr.analysis.processing_capacity(qr.DelayLine(taps=1, degree=5))["limited_by"].item()
    'max_degree'
    """
    settings = Settings(max_degree, max_delay, washout, significance)
    return capacities(*_observe(source, inputs, steps, seed), settings, inputs is None)


def capacities(features: Array, columns: Array, settings: Settings, drawn: bool) -> xr.Dataset:
    """Return ``processing_capacity`` of two tables. Inputs that we have ``drawn`` need no check."""
    rows, scorer = _measure(features, columns, settings, drawn)
    return _assemble(rows, scorer, settings.significance).assign(limited_by=_limits(rows, scorer))


def _measure(
    features: Array, columns: Array, settings: Settings, drawn: bool
) -> tuple[list[Array], Scorer]:
    """Return for each degree the capacity at each delay, and what scored them."""
    max_degree = checks.integer("max_degree", settings.max_degree, 1, MAX_DEGREE)
    significance = checks.positive("significance", settings.significance, 1)
    max_delay = settings.max_delay
    skipped = sources.check_washout(settings.washout, len(features), _MAX_DEFAULT_WASHOUT)
    reaches = _check_reaches(max_delay, max_degree, columns.shape) or [skipped] * max_degree
    sources.check_length(features := features[max(skipped, *reaches) :])
    checks.memory("the polynomials", 2 * columns.size * (max_degree + _PROBED_DEGREES + 1))
    most = SEARCH_TARGETS[1] if max_delay is None else MAX_TARGETS
    n_targets = sum(
        min(count_targets(degree, reach, columns.shape[1]), most)
        for degree, reach in enumerate(reaches, 1)
    )
    with one_thread():
        highest = max_degree + _PROBED_DEGREES
        table = np.stack([polynomials.orthonormal(column, highest) for column in columns.T])
        scorer = Scorer(table, orthonormal_basis(features), significance / n_targets)
        if not drawn:
            input_checks.check_uncorrelated(table[:, 0], max(reaches))
            input_checks.check_no_false_memory(scorer, reaches)
        search = scorer.search if max_delay is None else scorer.exhaust
        rows = [search(degree, reach) for degree, reach in enumerate(reaches, 1)]
        if not drawn:
            input_checks.check_tails(scorer, rows)
        return rows, scorer


def _observe(source: Any, inputs: Any, steps: int, seed: int) -> tuple[Array, Array]:
    """Return the features, and the inputs as columns."""
    if isinstance(source, Reservoir):
        reservoir, inputs = sources.prepare(source, inputs, steps, seed)
        source = reservoir.run(inputs)[0]
    features, *others = sources.records(source)
    if others or inputs is None:
        raise InputError("measured features must be one array, given with the inputs behind them")
    columns = checks.table("inputs", inputs)
    if len(columns) != len(features):
        raise InputError(
            f"inputs must have as many steps as the features: "
            f"got {len(columns)} against {len(features)}"
        )
    checks.integer("the number of input columns", columns.shape[1], 1, MAX_COLUMNS)
    if (constant := (columns == columns[0]).all(axis=0)).any():
        raise InputError(f"inputs must vary, but column {constant.argmax()} is constant")
    return features, columns


def _check_reaches(max_delay: Any, max_degree: int, shape: tuple[int, ...]) -> list[int]:
    if max_delay is None:
        return []
    given = checks.integers("max_delay", max_delay, 0, shape[0] - 1)
    reaches = [given] * max_degree if isinstance(given, int) else list(given)
    if len(reaches) != max_degree:
        raise InputError(f"max_delay must be one number or {max_degree}, got {len(reaches)}")
    for degree, reach in enumerate(reaches, 1):
        if count_targets(degree, reach, shape[1]) > MAX_TARGETS:
            raise SizeError(
                f"degree {degree} has over {MAX_TARGETS:,} targets up to delay {reach}. "
                "Leave max_delay out, or give one for each degree"
            )
    return reaches


@one_thread()
def _limits(rows: list[Array], scorer: Scorer) -> str:
    """Say what keeps the total below the rank."""
    if sum(map(np.sum, rows)) >= _COMPLETE * scorer.basis.shape[1]:
        return ""
    higher = range(len(rows) + 1, len(rows) + 1 + _PROBED_DEGREES)
    reach = len(rows[-1]) - 1
    limits = {
        "max_degree": any(scorer.first(each, reach, _PROBED_BATCHES).any() for each in higher),
        "max_delay": any(row[-1] for row in rows),
    }
    return ", ".join(name for name, cuts in limits.items() if cuts) or "noise or other targets"


def _assemble(rows: list[Array], scorer: Scorer, significance: float) -> xr.Dataset:
    capacity = np.array(list(itertools.zip_longest(*rows, fillvalue=0.0))).T
    rank = scorer.basis.shape[1]
    # On a finite record the targets are not quite orthogonal, so a full total may overshoot.
    input_checks.check_total(unscaled := capacity.sum(), rank)
    if unscaled > rank:
        capacity *= rank / unscaled
    variables = {
        "capacity": (("degree", "delay"), capacity),
        "by_degree": ("degree", capacity.sum(axis=1)),
        "total": min(capacity.sum(), rank),
        "unscaled_total": unscaled,
        "memory": min(capacity[:, 1:].sum(), rank),
        "rank": rank,
        "max_delay": ("degree", [len(row) - 1 for row in rows]),
        "threshold": scorer.threshold,
    }
    labels = {"degree": np.arange(1, len(rows) + 1), "delay": np.arange(capacity.shape[1])}
    return xr.Dataset(variables, labels, {"steps": len(scorer.basis), "significance": significance})
