"""What training leaves behind."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qreverb.core import Description
from qreverb.learning import steadying
from qreverb.learning.forecasting import History
from qreverb.learning.readouts import Statistics
from qreverb.learning.trained import Trained


@dataclass(frozen=True, eq=False)
class Fit(Description):
    """A fitted model, and what it needs to go on from the end of its training.

    Args:
        trained: The model as a reservoir.
        state: Its state after the last series.
        n_series: How many series it has seen. Later ones get other noise.
        statistics: Those of a linear readout, for online training.
        history: For forecasts, if the targets are shaped like the inputs.
        steady: Whether forecasts may raise the readout's penalty.
        origin: If so, the fit that online training began with. Its trial fixes that penalty, so
            that forecasts between updates need no further trials.
        notes: From ``fit_record``: the outputs' names and errors, a monitor, and the user's.
    """

    trained: Trained
    state: Any
    n_series: int
    statistics: Statistics | None = None
    history: History | None = None
    steady: bool = False
    origin: Fit | None = None
    notes: dict[str, Any] | None = None

    @cached_property
    def may_need_steadying(self) -> bool:
        """Whether a forecast has to look for a stronger readout."""
        history, statistics = self.history, self.statistics
        if not (self.steady and history and statistics):
            return False
        return self.origin is not None or steadying.is_at_risk(self.trained, history, statistics)

    @cached_property
    def steadied(self) -> Fit:
        """The fit that makes the forecasts."""
        trained, statistics = self.trained, self.statistics
        if not (self.may_need_steadying and self.history and statistics):
            return self
        if self.origin is None:
            trained, statistics = steadying.steadied(trained, self.state, self.history, statistics)
        elif (first := self.origin.steadied.statistics) and first.floor:
            statistics = statistics.with_floor(first.floor)
            trained = trained.with_stage("readout", statistics.readout())
        return self.replace(trained=trained, statistics=statistics, steady=False, origin=None)
