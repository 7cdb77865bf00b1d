"""How a readout is trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, Description, InputError, Reservoir, checks
from qreverb.core.cache import NO_CACHE, Cache
from qreverb.core.memoryless import Linear
from qreverb.learning import least_squares, regression, screening
from qreverb.learning.regression import Summary

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_HELD_OUT = 16  # steps. On fewer, the best strength is mostly luck.


@dataclass(frozen=True, eq=False)
class Design:
    """Features to train on, as ``columns`` to the right of an ``earlier`` design.

    Each is factorized once, however many readouts and wider designs use it. ``lengths`` are those
    of the series whose steps the rows are, if there are several.
    """

    columns: Array
    earlier: Design | None = None
    lengths: tuple[int, ...] = ()
    cache: Cache = NO_CACHE

    @cached_property
    def factors(self) -> least_squares.Factorization:
        checks.memory("the readout", self.columns.size)
        earlier = self.earlier.factors if self.earlier else None
        return self.cache.call(least_squares.factorize, self.columns, earlier)

    @property
    def features(self) -> Array:
        """All the columns, the earlier ones first."""
        return np.hstack([self.earlier.features, self.columns]) if self.earlier else self.columns

    def latest(self, share: float) -> NDArray[np.bool_]:
        """Mark the last ``share`` of each series."""
        lengths = np.array(self.lengths or [len(self.columns)])
        # Short series round up or down in turn, in a pattern that no cycle of classes matches.
        counts = (share * lengths + np.arange(len(lengths)) * _GOLDEN_RATIO % 1).astype(int)
        return np.arange(lengths.sum()) >= np.repeat(lengths.cumsum() - counts, lengths)


class Statistics(NamedTuple):
    """The sufficient statistics of a linear readout: all that it needs to go on training.

    ``recent`` holds the ``n_recent`` steps that came after the ridge strengths were last chosen.
    They are never chosen below ``floor``.
    """

    earlier: Summary
    strengths: Array
    recent: Summary | None = None
    n_recent: int = 0
    floor: float = 0.0

    def whole(self) -> Summary:
        return regression.merge(self.earlier, self.recent) if self.recent else self.earlier

    def with_floor(self, floor: float) -> Statistics:
        return self._replace(strengths=np.maximum(self.strengths, floor), floor=floor)

    def readout(self) -> Linear:
        return Linear(*regression.solve(self.whole(), self.strengths))


class Readout(Description):
    """A rule that turns features and targets into a linear map with a bias."""

    strength = 0.0
    steady = False

    def train(self, features: ArrayLike, targets: ArrayLike) -> Any:
        """Return the map from ``features`` (T, n) to ``targets`` (T, m)."""
        columns, wanted = checks.table("features", features), checks.table("targets", targets)
        if len(columns) != len(wanted) or not columns.size or not wanted.size:
            raise InputError(
                "features and targets must have the same number of steps and not be empty, "
                f"got shapes {columns.shape} and {wanted.shape}"
            )
        return self.learn(Design(columns), wanted)[0]

    def learn(self, design: Design, targets: Array) -> tuple[Reservoir, Statistics | None]:
        """Train on a table of targets. Return the map, and what ``update`` needs."""
        factors = design.factors
        solution = design.cache.call(least_squares.solve, factors, targets, self.strength)
        weights, bias = map(np.copy, solution)  # The user gets them.
        if self.strength:
            means, triangle = least_squares.factorize(targets, factors)[:2]
        else:
            # Unpenalized weights hold all that the features can tell of the targets.
            means = np.concatenate([factors.means, factors.means @ weights + bias])
            triangle = np.concatenate([factors.triangle, factors.triangle @ weights], axis=1)
        summary = Summary(means, triangle, float(len(targets)))
        return Linear(weights, bias), Statistics(summary, np.full(len(bias), self.strength))

    def untrained(self, features: Array, targets: Array) -> Statistics:
        """Return the statistics of no steps at all, for ``update`` to begin with."""
        nothing = regression.summarize(features[:0], targets[:0])
        return Statistics(nothing, np.full(targets.shape[1], self.strength))

    def update(
        self, past: Statistics, features: Array, targets: Array, forgetting: float
    ) -> Statistics:
        """Take in further steps, each of which multiplies earlier weights by ``forgetting``."""
        faded = regression.fade(past.whole(), forgetting ** len(targets))
        new = regression.summarize(features, targets, forgetting)
        return past._replace(earlier=regression.merge(faded, new), recent=None, n_recent=0)


@dataclass(frozen=True)
class LeastSquares(Readout):
    """Minimizes ‖F w + b - y‖², and of equally good weights takes the shortest.

    >>> linear = qr.LeastSquares().train([[0, 0], [1, 1], [2, 2]], [1, 3, 5])
    >>> linear.weights.ravel(), linear.bias
    (array([1., 1.]), array([1.]))
    """


@dataclass(frozen=True)
class Ridge(Readout):
    """Minimizes ‖F w + b - y‖² + ``strength`` ‖w‖². The bias is not penalized.

    >>> qr.Ridge(strength=2).train([-1, 0, 1], [-2, 0, 2]).weights
    array([[1.]])
    """

    strength: float = 1e-6

    def __post_init__(self) -> None:
        self._store(strength=checks.number("strength", self.strength, 0))


@dataclass(frozen=True)
class ValidatedRidge(Readout):
    """Ridge regression whose strength, for each target, is the one that best predicts later steps.

    It trains on all but the last ``held_out`` share of each series, at every strength from none
    to overwhelming, and then on everything at the best. Exact features end up near least
    squares, and noisy features or scarce data get the penalty that they need.

    With ``steady``, forecasts use a stronger penalty where they need one: see ``Model.steadied``.

    >>> rng = np.random.default_rng(0)
    >>> features, noise = rng.normal(size=(100, 60)), rng.normal(size=100)
    >>> guarded, plain = (
    ...     rule.train(features, noise).weights for rule in (qr.ValidatedRidge(), qr.LeastSquares())
    ... )
    >>> print(np.linalg.norm(guarded) < np.linalg.norm(plain) / 2)  # There is nothing to learn.
    True
    """

    held_out: float = 0.2
    steady: bool = True

    def __post_init__(self) -> None:
        self._store(
            held_out=checks.positive("held_out", self.held_out, 0.9),
            steady=checks.flag("steady", self.steady),
        )

    def learn(self, design: Design, targets: Array) -> tuple[Linear, Statistics]:
        features, late = design.features, design.latest(self.held_out)
        checks.memory("the readout", 3 * (features.size + targets.size))
        if screened := screening.screen(features, targets, late):
            statistics = Statistics(*screened)
        else:
            parts = (regression.summarize(features[rows], targets[rows]) for rows in (~late, late))
            statistics = _validate(*parts, n_targets=targets.shape[1])
        return statistics.readout(), statistics

    def update(
        self, past: Statistics, features: Array, targets: Array, forgetting: float
    ) -> Statistics:
        """Choose the strengths again whenever enough new steps have come to judge them on."""
        weight = past.earlier.weight + past.n_recent + len(targets)
        span = weight if forgetting == 1 else min(weight, 1 / (1 - forgetting))
        needed = max(int(self.held_out * span), _MIN_HELD_OUT)
        if len(targets) > needed:
            past = super().update(past, features[:-needed], targets[:-needed], forgetting)
            features, targets = features[-needed:], targets[-needed:]
        factor, n_recent = forgetting ** len(targets), past.n_recent + len(targets)
        earlier = regression.fade(past.earlier, factor)
        recent = regression.summarize(features, targets, forgetting)
        if past.recent:
            recent = regression.merge(regression.fade(past.recent, factor), recent)
        if n_recent < needed:
            return past._replace(earlier=earlier, recent=recent, n_recent=n_recent)
        return _validate(earlier, recent, n_targets=targets.shape[1], floor=past.floor)


def _validate(earlier: Summary, later: Summary, *, n_targets: int, floor: float = 0) -> Statistics:
    strengths = regression.choose_strengths(earlier, later, n_targets)
    return Statistics(regression.merge(earlier, later), strengths).with_floor(floor)
