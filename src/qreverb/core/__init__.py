"""What all else builds on. The names that nearly every module needs are gathered here."""

from qreverb.core.checks import Array
from qreverb.core.description import Description
from qreverb.core.reservoir import Reservoir
from qreverb.errors import DivergenceError, InputError, QreverbError, SizeError

__all__ = [
    "Array",
    "Description",
    "DivergenceError",
    "InputError",
    "QreverbError",
    "Reservoir",
    "SizeError",
]
