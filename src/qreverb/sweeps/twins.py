"""The classical twin of a model."""

from typing import Any

from qreverb.core import Description
from qreverb.core.description import parameters
from qreverb.quantum.oscillators import CoupledOscillators


def mean_field_twin(part: Any) -> Any:
    """Return a copy whose oscillators have no fluctuations, or ``part`` itself if none have any."""
    if isinstance(part, CoupledOscillators):
        is_classical = part.approximation == "mean_field"
        return part if is_classical else part.replace(approximation="mean_field", cutoff="auto")
    if type(part) in (tuple, list):
        twins = type(part)(map(mean_field_twin, part))
        return part if all(a is b for a, b in zip(twins, part, strict=True)) else twins
    if not isinstance(part, Description) or getattr(part, "keeps_seeds", False):
        return part  # A trained stage would not fit other features.
    arguments = parameters(part)
    twins = mean_field_twin(given := list(arguments.values()))
    return part if twins is given else part.replace(**dict(zip(arguments, twins, strict=True)))
