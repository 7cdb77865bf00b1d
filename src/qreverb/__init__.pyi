from . import errors as errors
from . import testing as testing
from .reservoirs.protocol import Reservoir as Reservoir

__version__: str
