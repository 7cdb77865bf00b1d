"""How much a slow drift of the record adds to each error.

A drift biases a fit through its mean over the record, which the fit absorbs. But it leaves slow
waves in the residuals too, and those tell about how large that mean is. A drift that is far too
weak to reject the model can double an error, so the waves count whether or not they are
significant.
"""

import numpy as np

from qreverb.calibration.weights import Weights
from qreverb.core import Array

_WAVES = 6
# A drift that wanders over an eighth of the record has twice the variance in its mean that it has
# in those waves. Student's t asks for 1.5 times more, since so few tell their variance roughly.
_MEAN_OVER_WAVES = 3


def own_waves(jacobian: Array, influence: Array, residuals: Array, weights: Weights) -> Array:
    """Return the variance of the slowest waves in what moves each unknown, over that by chance.

    Args:
        jacobian: Shape (values, unknowns).
        influence: How far each residual moves each unknown, in the same shape.
        residuals: Whitened, with a row for each step.
        weights: What whitened them.
    """
    n_steps, width = residuals.shape
    phases = np.repeat(np.pi * (np.arange(n_steps) + 0.5) / n_steps, width)
    found, by_chance = np.zeros((2, jacobian.shape[1]))
    for order in range(1, min(_WAVES + 1, n_steps)):
        waves = influence * np.cos(order * phases)[:, None]
        waves -= influence @ (jacobian.T @ waves)  # The fit has absorbed this part.
        found += (residuals.ravel() @ waves) ** 2
        by_chance += weights.scatter(waves, residuals.ravel()).diagonal()
    return found / np.where(by_chance > 0, by_chance, np.inf)


def widening(slow: Array) -> Array:
    """Return the factor on an error, where slow waves have so many times the noise's variance."""
    return np.sqrt(1 + _MEAN_OVER_WAVES * np.maximum(slow - 1, 0))
