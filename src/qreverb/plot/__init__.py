"""Plots. Each function draws on the matplotlib Axes ``ax``, or a new figure's, and returns them."""

from qreverb.plot.analysis import capacity, echo_state, eigentasks, resolvable_capacity
from qreverb.plot.results import curves, heat_map
from qreverb.plot.series import series
from qreverb.plot.states import ellipses

__all__ = ["curves", "ellipses", "heat_map", "series"]
__all__ += ["capacity", "echo_state", "eigentasks", "resolvable_capacity"]
