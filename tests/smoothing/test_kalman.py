import numpy as np
import pytest

from qreverb.gaussian.algebra import from_elements
from qreverb.smoothing import kalman
from qreverb.smoothing.prior import Dynamics
from tests.reference import smoother as reference


@pytest.mark.parametrize(
    ("n_modes", "length", "size", "n_disturbances", "memory"),
    [(3, 4, 2, 0, 0.0), (3, 4, 2, 2, 0.8), (1, 3, 3, 1, 0.5), (4, 1, 3, 0, 0.0)],
)
def test_equals_conditioning_one_large_gaussian(n_modes, length, size, n_disturbances, memory):
    rng, steps, shots = np.random.default_rng(0), 12, 40.0
    n_features, total = n_modes * (n_modes + 1) // 2, steps + length - 1
    responses = rng.normal(size=(length, size, n_features))
    disturbances = 0.1 * rng.normal(size=(n_disturbances, n_features))
    roots = rng.normal(size=(steps, n_modes, n_modes))
    levels = roots @ roots.mT + np.eye(n_modes)
    covariance = np.kron(memory ** np.abs(np.subtract.outer(*[range(total)] * 2)), np.eye(size))
    inputs = rng.multivariate_normal(np.zeros(total * size), covariance).reshape(total, size)
    measured = np.array([np.tensordot(inputs[t : t + length], responses) for t in range(steps)])
    measured += 0.1 * rng.normal(size=measured.shape)

    order = int(memory > 0)
    span, kept = (order + 1) * size, (length - 1) * size
    prior = Dynamics(covariance[:span, :span], order).prior(length)
    carried = np.pad((prior.window - prior.transition)[:kept, :kept], (0, 1))
    patterns = from_elements(np.concatenate([disturbances, *responses]))
    found = kalman.Findings.empty(steps, responses.shape)
    # A step a call, so that the noise stays as given and does not follow the misfit.
    for now in (slice(step, step + 1) for step in range(steps)):
        seen = kalman.Measurements(patterns, from_elements(measured[now]), levels[now], shots)
        written = kalman.Findings(*(part[now] for part in found))
        kalman.smooth(seen, kalman.Beliefs.of(prior), carried, written, 1.0)

    truths = reference.posteriors(responses, disturbances, measured, levels, shots, covariance)
    for step, (mean, spread) in enumerate(truths):
        for lag in range(length):
            own = slice((step + length - 1 - lag) * size, (step + length - lag) * size)
            expected = np.column_stack([spread[own, own], mean[own]])
            np.testing.assert_allclose(found.posterior[step, lag], expected, atol=1e-9)
