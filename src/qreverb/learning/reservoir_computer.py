"""One reservoir and a trained readout."""

from dataclasses import dataclass
from typing import Any, Self

from qreverb.core import Reservoir
from qreverb.core.composites import Chain
from qreverb.core.reservoir import check_is_reservoir
from qreverb.learning import columns
from qreverb.learning.readout_model import ReadoutModel
from qreverb.learning.training import TrainingSet, drive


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

    >>> import numpy as np, qreverb as qr
    >>> wave = 230 * np.sin(0.3 * np.arange(400))
    >>> model = ReservoirComputer(qr.EchoStateNetwork(seed=0)).fit(wave[:299], wave[1:300])
    >>> np.allclose(model.forecast(100), wave[300:], atol=0.1)
    True
    """

    reservoir: Reservoir

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("reservoir", self.reservoir)

    def fit(self, inputs: Any, targets: Any) -> Self:
        data = TrainingSet.of(inputs, self.washout, columns.noted(inputs=inputs, targets=targets))
        wanted = data.targets("targets", targets)
        reservoir = self._adapt(self.reservoir, data.inputs)
        starts = [reservoir.start(index) for index in range(len(data.inputs))]
        features, state = drive(reservoir, data.inputs, starts)
        readout, kept = self._rule.learn(data.design(features), wanted.reshape(len(wanted), -1))
        return self._finish(Chain([reservoir, readout]), (state, None), data, wanted, kept)
