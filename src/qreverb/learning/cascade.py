"""Two reservoirs in series, with a trained link between them."""

from dataclasses import dataclass
from typing import Any, Self

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, Reservoir
from qreverb.core.composites import Chain, SideBySide
from qreverb.core.memoryless import Identity
from qreverb.core.reservoir import check_is_reservoir
from qreverb.gaussian.encoding import AsStates
from qreverb.learning import columns
from qreverb.learning.readout_model import ReadoutModel
from qreverb.learning.training import TrainingSet, drive


@dataclass(eq=False)
class Cascade(ReadoutModel):
    """The deep reservoir computer of the hybrid paper, for any two reservoirs.

    Training has two steps. A link readout on the first reservoir learns ``y_link``. Its
    predictions, never the true values, drive the second reservoir. The final readout then learns
    the targets from the features of both.

    Args:
        first: The reservoir that is fed the inputs.
        second: The reservoir that is fed the link's predictions.
        readout: For both steps. See ``ReadoutModel``.
        scale_inputs: See ``ReadoutModel``. The link's predictions are scaled too, except for
            the paper's network (``scaling="norm"``) behind states or measured features: its gains
            are set for values in units of the vacuum.
        washout: See ``Model``.
        output: See ``Model``.

    After ``fit``, ``link_`` and ``readout_`` hold the two readouts' ``weights`` and ``bias``.
    """

    first: Reservoir
    second: Reservoir

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("first", self.first)
        check_is_reservoir("second", self.second)

    @property
    def link_(self) -> Any:
        """The trained link readout."""
        return self._stages[1].reservoirs[1].reservoirs[0]

    def fit(self, inputs: Any, targets: Any, y_link: Any = None) -> Self:
        """Train both readouts. The link learns ``y_link``, by default the targets themselves."""
        data = TrainingSet.of(inputs, self.washout, columns.noted(inputs=inputs, targets=targets))
        wanted = data.targets("targets", targets)
        linked = wanted if y_link is None else data.targets("y_link", y_link)
        first = self._adapt(self.first, data.inputs)
        second = self._behind_link(linked, classical=first is not self.first)
        starts = [Chain([first, second]).start(index) for index in range(len(data.inputs))]

        early, early_state = drive(first, data.inputs, [start[0] for start in starts])
        design = data.design(early)
        deep = Chain([self._rule.solve(design, linked), second])
        late, late_state = drive(deep, early, [(None, start[1]) for start in starts])
        table = wanted.reshape(len(wanted), -1)
        readout, kept = self._rule.learn(data.design(late, design), table)

        pipeline = Chain([first, SideBySide([Identity(), deep]), readout])
        return self._finish(pipeline, (early_state, (None, late_state), None), data, wanted, kept)

    def _behind_link(self, linked: Array, classical: bool) -> Reservoir:
        """Return the second reservoir, ready for the flat rows that the link predicts."""
        second = self.second
        if second.takes_states and (linked.ndim > 2 or not (classical and self.scale_inputs)):
            return Chain([AsStates(), second])
        if not classical and isinstance(second, EchoStateNetwork) and second.scaling == "norm":
            return second
        return self._adapt(second, [linked.reshape(len(linked), -1)])
