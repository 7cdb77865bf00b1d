"""A real device, as the first stage of a model."""

from dataclasses import dataclass

from qreverb.core import checks
from qreverb.core.memoryless import Identity


@dataclass(frozen=True, kw_only=True, eq=False)
class Measured(Identity):
    """Stands where a simulated reservoir would. The model is then fed the measured features.

    They are taken as they are, one row a step, and are never scaled.

    Args:
        check_alignment: Whether a model that is told the device's inputs, as a ``Smoother`` is,
            refuses a record that is off by some steps. See ``align``.

    >>> import qreverb as qr
    >>> states = qr.states.random(600, seed=0)
    >>> features = qr.GaussianLoop(seed=0).transform(states)  # or from a lab's files
    >>> model = qr.ReservoirComputer(Measured()).fit(features[:500], states[:500])
    >>> model.predict(features[500:]).shape
    (100, 2, 2)
    """

    check_alignment: bool = True

    def __post_init__(self) -> None:
        self._store(check_alignment=checks.flag("check_alignment", self.check_alignment))
