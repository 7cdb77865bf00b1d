"""Plots. Each function draws on the matplotlib Axes ``ax``, or a new figure's, and returns them."""

from qreverb.plot.analysis import capacity, echo_state, eigentasks, resolvable_capacity
from qreverb.plot.lab import confusion, estimates, misfit, response
from qreverb.plot.results import curves, heat_map
from qreverb.plot.series import series
from qreverb.plot.states import ellipses
from qreverb.plot.style import COLORS

__all__ = [
    "COLORS",
    "capacity",
    "confusion",
    "curves",
    "echo_state",
    "eigentasks",
    "ellipses",
    "estimates",
    "heat_map",
    "misfit",
    "resolvable_capacity",
    "response",
    "series",
]
