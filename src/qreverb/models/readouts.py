"""How a linear readout is trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from qreverb import checks
from qreverb.checks import Array
from qreverb.description import Description
from qreverb.errors import InputError
from qreverb.physics import least_squares
from qreverb.reservoirs.composites import Linear
from qreverb.sharing import shared

_factorize, _solve = shared(least_squares.factorize), shared(least_squares.solve)


@dataclass(frozen=True, eq=False)
class Design:
    """Features to train on, as ``columns`` to the right of an ``earlier`` design.

    Each is factorized once, however many readouts and wider designs use it.
    """

    columns: Array
    earlier: "Design | None" = None

    @cached_property
    def factors(self) -> least_squares.Factorization:
        checks.memory("the readout", self.columns.size)
        return _factorize(self.columns, self.earlier.factors if self.earlier else None)


class Readout(Description):
    """A rule that turns features and targets into a linear map with a bias."""

    strength = 0.0

    def train(self, features: ArrayLike, targets: ArrayLike) -> Linear:
        """Return the map from ``features`` (T, n) to ``targets`` (T, m)."""
        columns, wanted = checks.table("features", features), checks.table("targets", targets)
        if len(columns) != len(wanted) or not columns.size or not wanted.size:
            raise InputError(
                "features and targets must have the same number of steps and not be empty, "
                f"got shapes {columns.shape} and {wanted.shape}"
            )
        return self.solve(Design(columns), wanted)

    def solve(self, design: Design, targets: Array) -> Linear:
        """Train on validated data. The steps of ``targets`` may have any shape."""
        return Linear(*_solve(design.factors, targets.reshape(len(targets), -1), self.strength))


@dataclass(frozen=True)
class LeastSquares(Readout):
    """Minimizes |F w + b - y|², and of equally good weights takes the shortest.

    >>> linear = LeastSquares().train([[0, 0], [1, 1], [2, 2]], [1, 3, 5])
    >>> linear.weights.ravel(), linear.bias
    (array([1., 1.]), array([1.]))
    """


@dataclass(frozen=True)
class Ridge(Readout):
    """Minimizes |F w + b - y|² + strength |w|². The bias is not penalized."""

    strength: float = 1e-6

    def __post_init__(self) -> None:
        self._store(strength=checks.number("strength", self.strength, 0))


def check_readout(readout: Any) -> Readout:
    """Return the readout to train with."""
    if readout is not None and not isinstance(readout, Readout):
        raise InputError(f"readout must be LeastSquares() or Ridge(strength), got {readout!r}")
    return readout or LeastSquares()
