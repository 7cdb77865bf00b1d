"""Linear memory capacity, and information processing capacity by degree."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import svd
from scipy.special import chdtri

from qreverb.analysis import polynomials, sources
from qreverb.core import Array, InputError, Reservoir, SizeError, checks
from qreverb.core.threads import one_thread
from qreverb.errors import AccuracyWarning

MAX_DEGREE = 15
MAX_COLUMNS = 32
MAX_TARGETS = 10**7

# A search of one degree tries the first number of targets whatever it finds. It then goes on
# until _PATIENCE delays in a row hold nothing, but gives up past the second number.
_SEARCH_TARGETS, _PATIENCE = (2000, 200_000), 3
_MAX_DEFAULT_WASHOUT = 1000
# To see whether higher degrees hold more, so many batches of targets of the next two are tried.
# Two, since a symmetric system has nothing at every other degree.
_PROBED_BATCHES, _PROBED_DEGREES = 2, 2
# The share of the rank from which a total counts as complete.
_COMPLETE = 0.98
# Independent inputs overshoot the rank by a few percent. Far more means that targets count twice.
_MAX_OVERSHOOT = 1.2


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

    It is degree 1 of ``processing_capacity``, which describes the arguments, without delay 0.
    The result has the ``capacity`` along "delay", its ``total``, the features' ``rank``, and
    ``limited_by``, which is "max_delay" if the oldest input tried is still recalled.

    >>> import qreverb as qr
    >>> memory_capacity(qr.DelayLine(taps=4, degree=1), max_delay=5)["capacity"].values.round(9)
    array([1., 1., 1., 0., 0.])
    """
    rows, scorer = _measure(source, inputs, 1, max_delay, steps, washout, significance, seed)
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

    Args:
        source: A reservoir, or measured features of shape (T, n).
        inputs: Shape (T,) or (T, columns), of any distribution, but independent from step to step
            and between columns. By default a reservoir gets uniform ones over its input range.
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

    >>> import qreverb as qr
    >>> processing_capacity(qr.DelayLine(taps=3, degree=2))["by_degree"].values.round(2)
    array([3., 6., 0.])
    >>> processing_capacity(qr.DelayLine(taps=1, degree=5))["limited_by"].item()
    'max_degree'
    """
    settings = max_degree, max_delay, steps, washout, significance, seed
    rows, scorer = _measure(source, inputs, *settings)
    return _assemble(rows, scorer, significance).assign(limited_by=_limits(rows, scorer))


def _measure(
    source: Any,
    inputs: Any,
    max_degree: int,
    max_delay: int | Sequence[int] | None,
    steps: int,
    washout: int | None,
    significance: float,
    seed: int,
) -> tuple[list[Array], "_Scorer"]:
    """Return for each degree the capacity at each delay, and what scored them."""
    max_degree = checks.integer("max_degree", max_degree, 1, MAX_DEGREE)
    significance = checks.positive("significance", significance, 1)
    features, columns = _observe(source, inputs, steps, seed)
    skipped = sources.check_washout(washout, len(features), _MAX_DEFAULT_WASHOUT)
    reaches = _check_reaches(max_delay, max_degree, columns.shape) or [skipped] * max_degree
    sources.check_length(features := features[max(skipped, *reaches) :])
    checks.memory("the polynomials", 2 * columns.size * (max_degree + _PROBED_DEGREES + 1))
    most = _SEARCH_TARGETS[1] if max_delay is None else MAX_TARGETS
    n_targets = sum(
        min(_count(degree, reach, columns.shape[1]), most)
        for degree, reach in enumerate(reaches, 1)
    )
    with one_thread():
        highest = max_degree + _PROBED_DEGREES
        table = np.stack([polynomials.orthonormal(column, highest) for column in columns.T])
        _check_independent(table[:, 0], max(reaches))
        scorer = _Scorer(table, _orthonormal_basis(features), significance / n_targets)
        search = scorer.search if max_delay is None else scorer.exhaust
        return [search(degree, reach) for degree, reach in enumerate(reaches, 1)], scorer


@dataclass(frozen=True)
class _Scorer:
    """Scores targets against the features, each with this ``risk`` of a score by luck."""

    table: Array
    basis: Array
    risk: float

    @cached_property
    def leverage(self) -> Array:
        return np.einsum("tj,tj->t", self.basis, self.basis)

    @cached_property
    def threshold(self) -> float:
        """By luck, T R² follows χ². Twice its quantile allows for targets that share factors."""
        steps, rank = self.basis.shape
        return min(2 * chdtri(max(rank, 1), self.risk) / steps, 0.9)

    def exhaust(self, degree: int, reach: int) -> Array:
        """Return the capacity at each delay up to ``reach``."""
        return self._score(degree, range(reach + 1))

    def search(self, degree: int, reach: int) -> Array:
        """Return the capacity at each delay, as far as there is any."""
        counts = [_count(degree, delay, len(self.table)) for delay in range(reach + 1)]
        first, last = (sum(count <= limit for count in counts) for limit in _SEARCH_TARGETS)
        found = list(self._score(degree, range(max(first, 1))))
        while any(found[-_PATIENCE:]) and len(found) < last:
            found.extend(self._score(degree, range(len(found), len(found) + 1)))
        if found[-1]:
            checks.warn(
                f"degree {degree} still has capacity at delay {len(found) - 1}, where the search "
                "ends, so its total is too low. Give a larger max_delay",
                AccuracyWarning,
            )
        return np.array(found)

    def finds_any(self, degree: int, reach: int) -> bool:
        """Tell whether there is capacity among the first targets of a degree."""
        return bool(self._score(degree, range(reach + 1), _PROBED_BATCHES).any())

    def _score(self, degree: int, delays: range, n_batches: int | None = None) -> Array:
        steps, rank = self.basis.shape
        found, usual = np.zeros(delays.stop), max(rank, 1) / steps
        batches = polynomials.products(degree, delays, len(self.table))
        for batch in itertools.islice(batches, n_batches):
            share, chance = polynomials.overlaps(batch, self.table, self.basis, self.leverage)
            # A target that is large just where the features are has more luck than the usual one.
            counts = share > np.minimum(self.threshold * np.maximum(chance / usual, 1), 0.99)
            beyond_chance = 1 - (1 - share[counts]) / (1 - chance[counts]).clip(0.01)
            np.add.at(found, batch[counts, 0] // len(self.table), beyond_chance.clip(0, 1))
        return found[delays.start :]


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
        if _count(degree, reach, shape[1]) > MAX_TARGETS:
            raise SizeError(
                f"degree {degree} has over {MAX_TARGETS:,} targets up to delay {reach}. "
                "Leave max_delay out, or give one for each degree"
            )
    return reaches


def _count(degree: int, reach: int, width: int) -> int:
    """Return the number of targets of one degree up to a delay."""
    return math.comb((reach + 1) * width + degree - 1, degree)


def _check_independent(standardized: Array, reach: int) -> None:
    """Refuse inputs whose own correlations would be counted as the reservoir's memory."""
    steps = standardized.shape[1]
    for first, second, correlation in _correlations(standardized, reach):
        correlation[0] *= first != second
        if abs(correlation[lag := np.abs(correlation).argmax()]) > 7 / math.sqrt(steps):
            which = f"columns {first} and {second}" if first != second else "they"
            raise InputError(
                f"capacities need independent random inputs, but {which} have a correlation of "
                f"{correlation[lag]:.2f} at lag {lag}. Drive the reservoir with white noise"
            )


def _correlations(rows: Array, reach: int) -> Iterator[tuple[int, int, Array]]:
    size = 2 ** math.ceil(math.log2(rows.shape[1] + reach))
    spectra = np.fft.rfft(rows, size)
    for first, second in itertools.product(range(len(rows)), repeat=2):
        sums = np.fft.irfft(spectra[first] * spectra[second].conj(), size)
        yield first, second, sums[: reach + 1] / rows.shape[1]


def _orthonormal_basis(features: Array) -> Array:
    """Return orthonormal columns that span what, in the features, is not constant or rounding."""
    scaled = np.divide(features, sources.magnitudes(features), order="F")
    negligible = np.finfo(float).eps * math.sqrt(len(scaled)) * np.linalg.norm(scaled)
    scaled -= scaled.mean(axis=0)
    left, values, _ = svd(scaled, full_matrices=False, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(left[:, : np.count_nonzero(values > negligible)])


@one_thread()
def _limits(rows: list[Array], scorer: _Scorer) -> str:
    """Say what keeps the total below the rank."""
    if sum(map(np.sum, rows)) >= _COMPLETE * scorer.basis.shape[1]:
        return ""
    higher = range(len(rows) + 1, len(rows) + 1 + _PROBED_DEGREES)
    limits = {
        "max_degree": any(scorer.finds_any(degree, len(rows[-1]) - 1) for degree in higher),
        "max_delay": any(row[-1] for row in rows),
    }
    return ", ".join(name for name, cuts in limits.items() if cuts) or "noise or other targets"


def _assemble(rows: list[Array], scorer: _Scorer, significance: float) -> xr.Dataset:
    capacity = np.array(list(itertools.zip_longest(*rows, fillvalue=0.0))).T
    rank = scorer.basis.shape[1]
    # On a finite record the targets are not quite orthogonal, so a full total may overshoot.
    if (unscaled := capacity.sum()) > _MAX_OVERSHOOT * rank:
        raise InputError(
            f"the capacities sum to {unscaled:.3g}, but the features have rank {rank}. So the "
            "inputs depend on one another, or their tails are too heavy. Use white noise that "
            "is uniform"
        )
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
