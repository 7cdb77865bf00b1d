"""Two reservoirs in series, with a trained link between them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from qreverb.models.model import Model
from qreverb.models.readouts import Design, Readout, check_readout
from qreverb.models.training import TrainingSet, drive
from qreverb.reservoirs.composites import AsStates, Chain, Identity, SideBySide
from qreverb.reservoirs.protocol import Reservoir, check_is_reservoir


@dataclass(eq=False)
class Cascade(Model):
    """The deep reservoir computer of the hybrid paper, for any two reservoirs.

    Training has two steps. A link readout on the first reservoir learns ``y_link``. Its
    predictions, never the true values, drive the second reservoir. The final readout then learns
    the targets from the features of both.

    Args:
        first: The reservoir that is fed the inputs.
        second: The reservoir that is fed the link's predictions.
        readout: For both steps: ``LeastSquares()``, the default, or ``Ridge(strength)``.
        washout: See ``Model``.
        output: See ``Model``.

    After ``fit``, ``link_`` and ``readout_`` hold the two readouts' ``weights`` and ``bias``.
    """

    first: Reservoir
    second: Reservoir
    _: KW_ONLY
    readout: Readout | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("first", self.first)
        check_is_reservoir("second", self.second)
        check_readout(self.readout)

    def fit(self, inputs: Any, targets: Any, y_link: Any = None) -> Self:
        """Train both readouts. The link learns ``y_link``, by default the targets themselves."""
        data = TrainingSet.of(inputs, self.washout)
        wanted = data.targets("targets", targets)
        linked = wanted if y_link is None else data.targets("y_link", y_link)
        readout = check_readout(self.readout)
        both = Chain([self.first, self.second])
        starts = [both.start(index) for index in range(len(data.inputs))]

        early, early_state = drive(self.first, data.inputs, [start[0] for start in starts])
        design = Design(data.settled(early))
        link = readout.solve(design, linked)
        feed = Chain([link, AsStates()]) if self.second.takes_states else link
        deep = Chain([feed, self.second])
        late, late_state = drive(deep, early, [(None, start[1]) for start in starts])
        linear = readout.solve(Design(data.settled(late), design), wanted)

        pipeline = Chain([self.first, SideBySide([Identity(), deep]), linear])
        self._finish(pipeline, (early_state, (None, late_state), None), data, wanted)
        self.link_, self.readout_ = link, linear
        return self
