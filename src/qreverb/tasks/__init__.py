"""Tasks: what a model is trained on, and how it is scored."""

from qreverb.learning.data import Data
from qreverb.tasks.baseline_models import baselines
from qreverb.tasks.capacity import Capacity
from qreverb.tasks.classify import Classify
from qreverb.tasks.forecast import Forecast, Lorenz, MackeyGlass, ahead
from qreverb.tasks.generated import (
    ChannelEqualization,
    DelayedRecall,
    Narma,
    Parity,
    QubitRecall,
    SineSquare,
)
from qreverb.tasks.recall import Recall
from qreverb.tasks.series import Series
from qreverb.tasks.task import Task, Trial

__all__ = [
    "Capacity",
    "ChannelEqualization",
    "Classify",
    "Data",
    "DelayedRecall",
    "Forecast",
    "Lorenz",
    "MackeyGlass",
    "Narma",
    "Parity",
    "QubitRecall",
    "Recall",
    "Series",
    "SineSquare",
    "Task",
    "Trial",
    "ahead",
    "baselines",
]
