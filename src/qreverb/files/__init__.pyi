from ..lab.counts import photon_probabilities as photon_probabilities
from ..lab.features import read_features as read_features
from ..lab.homodyne import homodyne_covariances as homodyne_covariances
from .arrays import read_array as read_array
from .arrays import read_states as read_states
from .labels import read_labels as read_labels
from .tables import read_table as read_table
from .text import follow_table as follow_table
