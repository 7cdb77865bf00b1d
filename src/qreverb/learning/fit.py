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
        notes: From ``fit_record``: the outputs' names, their held-out errors, and the user's.
    """

    trained: Trained
    state: Any
    n_series: int
    statistics: Statistics | None = None
    history: History | None = None
    steady: bool = False
    notes: dict[str, Any] | None = None

    @cached_property
    def steadied(self) -> "Fit":
        """The fit that makes the forecasts."""
        trained, statistics = self.trained, self.statistics
        if self.steady and self.history and statistics:
            trained, statistics = steadying.steadied(trained, self.state, self.history, statistics)
        return self.replace(trained=trained, statistics=statistics, steady=False)
