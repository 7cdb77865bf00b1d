"""Tasks: what a model is trained on, and how it is scored."""

from qreverb.tasks.recall import Recall
from qreverb.tasks.task import Data, Task, Trial

__all__ = ["Data", "Recall", "Task", "Trial"]
