"""A real device, as the first stage of a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qreverb.core import InputError, checks
from qreverb.core.description import added
from qreverb.core.memoryless import Identity
from qreverb.gaussian.layout import MAX_LAGS


@dataclass(frozen=True, kw_only=True, eq=False)
class Measured(Identity):
    """Stands where a simulated reservoir would. The model is then fed the measured features.

    They are taken as they are, one row a step, and are never scaled.

    Args:
        check_alignment: Whether a model that is told the device's inputs, as a ``Smoother`` is,
            refuses a record that is off by some steps. See ``align``.
        lags: Those that the features were read with, which a ``Smoother`` needs to know.

    >>> states = qr.states.random(600, seed=0)
    >>> features = qr.GaussianLoop(seed=0).transform(states)  # or from a lab's files
    >>> model = qr.ReservoirComputer(qr.Measured()).fit(features[:500], states[:500])
    >>> model.predict(features[500:]).shape
    (100, 2, 2)
    """

    check_alignment: bool = True
    lags: int = added(0)

    def __post_init__(self) -> None:
        self._store(check_alignment=checks.flag("check_alignment", self.check_alignment))
        self._store(lags=checks.integer("lags", self.lags, 0, MAX_LAGS))


class Displaced(np.ndarray):
    """Measured covariances of light that also had a mean field, which they leave out.

    They are right, and so is every function of a state's covariance. Its energy is not.
    """

    __array_priority__ = 1  # so that joining them with other features keeps the type

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Displaced)


def check_displacement(features: Any, quantity: object) -> None:
    """Refuse to find the energy of displaced light, in one series or in a list of them."""
    series = features if isinstance(features, list | tuple) else [features]
    is_energy = isinstance(quantity, str) and quantity == "energy"
    if is_energy and any(isinstance(one, Displaced) for one in series):
        raise InputError(
            "the light is displaced: the samples' means differ from the vacuum's. Covariances "
            "leave that out, so the energy would be too low. If only the detectors' offset has "
            "moved, give --no-means, or means=False"
        )
