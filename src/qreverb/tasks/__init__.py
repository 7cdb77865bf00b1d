"""Tasks: what a model is trained on, and how it is scored."""

from qreverb.learning.data import Data
from qreverb.tasks.baseline_models import baselines
from qreverb.tasks.forecast import Forecast, Lorenz, MackeyGlass, ahead
from qreverb.tasks.generated import ChannelEqualization, DelayedRecall, Narma, Parity, SineSquare
from qreverb.tasks.recall import Recall
from qreverb.tasks.series import Series
from qreverb.tasks.task import Task, Trial

__all__ = [
    "ChannelEqualization",
    "Data",
    "DelayedRecall",
    "Forecast",
    "Lorenz",
    "MackeyGlass",
    "Narma",
    "Parity",
    "Recall",
    "Series",
    "SineSquare",
    "Task",
    "Trial",
    "ahead",
    "baselines",
]
