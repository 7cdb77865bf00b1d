"""One reservoir and a trained readout."""

from dataclasses import dataclass
from typing import Any

from qreverb.core import Reservoir
from qreverb.core.reservoir import check_is_reservoir
from qreverb.learning.columns import Columns
from qreverb.learning.data import TrainingSet
from qreverb.learning.fit import Fit
from qreverb.learning.readout_model import ReadoutModel


@dataclass(eq=False)
class ReservoirComputer(ReadoutModel):
    """A reservoir whose features a readout maps to the targets.

    Args:
        reservoir: Any reservoir.
        readout: See ``ReadoutModel``.
        scale_inputs: See ``ReadoutModel``.
        washout: See ``Model``.
        output: See ``Model``.

    After ``fit``, ``readout_`` holds the ``weights`` and ``bias``.

    >>> wave = 230 * np.sin(0.3 * np.arange(400))
    >>> model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
    >>> np.allclose(model.forecast(100), wave[300:], atol=0.1)
    True
    """

    reservoir: Reservoir

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("reservoir", self.reservoir)

    @property
    def _reservoir(self) -> Reservoir:
        return self.reservoir

    def _train(self, inputs: Any, targets: Any, forgetting: float) -> Fit:
        data = TrainingSet.of(inputs, self.washout, Columns.of(inputs, targets))
        wanted = data.targets("targets", targets)
        training = self._begin(data)
        training.add_readout(self._rule, wanted, forgetting)
        return self._finish(training, wanted)
