from . import errors as errors
from . import metrics as metrics
from . import plot as plot
from . import presets as presets
from . import states as states
from . import tasks as tasks
from . import testing as testing
from .experiments.jobs import trial as trial
from .experiments.results import summarize as summarize
from .experiments.sweep import evaluate as evaluate
from .experiments.sweep import sweep as sweep
from .models.cascade import Cascade as Cascade
from .models.classifier import Classifier as Classifier
from .models.readouts import LeastSquares as LeastSquares
from .models.readouts import Ridge as Ridge
from .models.readouts import ValidatedRidge as ValidatedRidge
from .models.reservoir_computer import ReservoirComputer as ReservoirComputer
from .models.smoother import Smoother as Smoother
from .reservoirs.composites import Chain as Chain
from .reservoirs.composites import SideBySide as SideBySide
from .reservoirs.delay_line import DelayLine as DelayLine
from .reservoirs.echo_state import EchoStateNetwork as EchoStateNetwork
from .reservoirs.encoding import Encoded as Encoded
from .reservoirs.gaussian_loop import GaussianLoop as GaussianLoop
from .reservoirs.protocol import Reservoir as Reservoir
from .tasks.comparison import compare as compare

__version__: str
