"""What a reservoir can compute, whatever the task. Each takes a reservoir or measured features."""

from qreverb.analysis.capacity import memory_capacity, processing_capacity
from qreverb.analysis.fading import echo_state_test
from qreverb.analysis.resolution import eigentasks, resolvable_capacity

__all__ = [
    "echo_state_test",
    "eigentasks",
    "memory_capacity",
    "processing_capacity",
    "resolvable_capacity",
]
