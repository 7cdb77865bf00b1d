"""One reservoir and a trained readout."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from qreverb.models.model import Model
from qreverb.models.readouts import Design, Readout, check_readout
from qreverb.models.training import TrainingSet, drive
from qreverb.reservoirs.composites import Chain
from qreverb.reservoirs.protocol import Reservoir, check_is_reservoir


@dataclass(eq=False)
class ReservoirComputer(Model):
    """A reservoir whose features a linear readout maps to the targets.

    Args:
        reservoir: Any reservoir.
        readout: ``LeastSquares()``, the default, or ``Ridge(strength)``.
        washout: See ``Model``.
        output: See ``Model``.

    After ``fit``, ``readout_`` holds the ``weights`` and ``bias``.

    >>> import numpy as np, qreverb as qr
    >>> wave = np.sin(0.3 * np.arange(400))
    >>> model = ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:300], wave[1:301])
    >>> np.allclose(model.predict(wave[300:-1]), wave[301:], atol=1e-4)
    True
    """

    reservoir: Reservoir
    _: KW_ONLY
    readout: Readout | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("reservoir", self.reservoir)
        check_readout(self.readout)

    def fit(self, inputs: Any, targets: Any) -> Self:
        data = TrainingSet.of(inputs, self.washout)
        wanted = data.targets("targets", targets)
        starts = [self.reservoir.start(index) for index in range(len(data.inputs))]
        features, state = drive(self.reservoir, data.inputs, starts)
        linear = check_readout(self.readout).solve(Design(data.settled(features)), wanted)
        self._finish(Chain([self.reservoir, linear]), (state, None), data, wanted)
        self.readout_ = linear
        return self
