"""Two reservoirs in series, with a trained link between them."""

from dataclasses import dataclass
from typing import Any, Self

from qreverb.core import Array, Reservoir
from qreverb.core.composites import Chain
from qreverb.core.reservoir import check_is_reservoir
from qreverb.gaussian.encoding import AsStates
from qreverb.learning.columns import Columns
from qreverb.learning.data import Data, TrainingSet
from qreverb.learning.fit import Fit
from qreverb.learning.readout_model import ReadoutModel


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

    >>> inputs = qr.states.random(1500, seed=0)
    >>> past = np.roll(inputs, 1, axis=0)  # the state of one step ago
    >>> model = qr.Cascade(qr.GaussianLoop(seed=0), qr.presets.paper_network("purity"))
    >>> model = model.fit(inputs[:1200], qr.states.purity(past[:1200]), y_link=past[:1200])
    >>> model.predict(inputs[1200:]).shape, model.link_.weights.shape
    ((300,), (45, 4))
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
        return self._fitted().trained.pipeline["link"]

    def fit(self, inputs: Any, targets: Any, y_link: Any = None) -> Self:
        """Train both readouts, and return the model.

        Args:
            inputs: See ``Model.fit``.
            targets: The same.
            y_link: What the link learns, with a step for each input. By default the targets.
        """
        self.fit_ = self._train(inputs, targets, 1.0, y_link)
        return self

    @property
    def _reservoir(self) -> Reservoir:
        return self.first

    def _further_data(self, data: Data) -> dict[str, Any]:
        return {"y_link": data.link_train}

    def _train(self, inputs: Any, targets: Any, forgetting: float, y_link: Any = None) -> Fit:
        data = TrainingSet.of(inputs, self.washout, Columns.of(inputs, targets))
        wanted = data.targets("targets", targets)
        linked = wanted if y_link is None else data.targets("y_link", y_link)
        training = self._begin(data)
        training.run("link", training.learn(self._rule, linked)[0])
        classical = self._scaled(self.first, data.inputs) is not None
        training.run("second", self._behind_link(linked, classical))
        training.add_readout(self._rule, wanted, forgetting, "reservoir", "second")
        return self._finish(training, wanted)

    def _behind_link(self, linked: Array, classical: bool) -> Reservoir:
        """Return the second reservoir, ready for the flat rows that the link predicts."""
        second = self.second
        if second.takes_states and (linked.ndim > 2 or not (classical and self.scale_inputs)):
            return Chain([AsStates(), second])
        if second.expects_vacuum_units and not classical:
            return second
        return self._scaled(second, [linked.reshape(len(linked), -1)]) or second
