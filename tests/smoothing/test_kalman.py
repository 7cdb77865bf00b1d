import numpy as np
import pytest
from scipy.linalg import block_diag

from qreverb.gaussian.algebra import elements, from_elements
from qreverb.smoothing import kalman
from qreverb.smoothing.adaptation import MEMORY, RunPrior
from qreverb.smoothing.prior import Dynamics
from tests.reference import smoother as reference


@pytest.mark.parametrize(
    ("n_modes", "length", "size", "n_disturbances", "memory"),
    [(7, 3, 5, 2, 0.5), (3, 4, 2, 0, 0.0), (3, 4, 2, 2, 0.8), (1, 3, 3, 1, 0.5), (4, 1, 3, 0, 0.0)],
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
        seen = kalman.Measurements(patterns, measured[now], elements(levels[now]), shots)
        written = kalman.Findings(*(part[now] for part in found))
        kalman.smooth(seen, kalman.Beliefs.of(prior), carried, written, 1.0)

    truths = reference.posteriors(responses, disturbances, measured, levels, shots, covariance)
    for step, (mean, spread) in enumerate(truths):
        for lag in range(length):
            own = slice((step + length - 1 - lag) * size, (step + length - lag) * size)
            expected = np.column_stack([spread[own, own], mean[own]])
            np.testing.assert_allclose(found.posterior[step, lag], expected, atol=1e-9)


def test_a_learned_prior_and_gains_equal_conditioning_one_large_gaussian():
    rng, steps, shots, length, size = np.random.default_rng(0), 10, 400.0, 3, 2
    responses, slopes = rng.normal(size=(length, size, 6)), 9 * rng.normal(size=(2, 6))
    memory, total = np.array([[0.5, 0.3], [-0.2, 0.6]]), steps + length - 1
    moments = np.block([[np.eye(size), memory.T], [memory, np.eye(size)]])
    # The inputs as sums of white sources: their mean, the first deviation, and each innovation.
    fresh = np.linalg.cholesky(1.01 * np.eye(size) - memory @ memory.T)
    sources = np.eye((total + 1) * size).reshape(total + 1, size, -1)
    deviations = [sources[1]]
    for source in sources[2:]:
        deviations.append(memory @ deviations[-1] + fresh @ source)
    root = np.concatenate([np.sqrt(4 / MEMORY) * sources[0] + each for each in deviations])
    covariance = block_diag(root @ root.T, 0.06**2 * np.eye(2))
    inputs, gains = np.split(rng.multivariate_normal(0 * covariance[0], covariance), [-2])
    windows = [inputs[t * size : (t + length) * size] for t in range(steps)]
    measured = windows @ np.concatenate(responses) + gains @ slopes
    levels = np.tile(np.eye(3), (steps, 1, 1))

    carried = np.zeros((length * size + 3, length * size + 3))
    carried[np.ix_([0, 1, 4, 5], [0, 1, 4, 5])] = np.kron([[1, -1], [-1, 1]], np.eye(size))
    patterns = from_elements(np.concatenate([*responses, np.zeros((size, 6)), slopes]))
    truths = reference.posteriors(
        responses, slopes[:0], measured, levels, shots, covariance, slopes
    )
    for step, (mean, spread) in enumerate(truths):
        # A step a call, so that the prior stays as given. Only its mean drifts, a little.
        prior = RunPrior(moments.copy(), np.full(1, MEMORY + 0.0), np.zeros(size), np.ones(length))
        seen = kalman.Measurements(patterns, measured[[step]], elements(levels[:1]), shots)
        found = kalman.Findings.empty(1, responses.shape, 2)
        kalman.smooth(seen, kalman.Beliefs.of(prior, np.zeros(2)), carried, found, 1.0)
        expected = np.column_stack([spread[-2:, -2:], mean[-2:]])
        np.testing.assert_allclose(found.gains[0], expected, rtol=5e-3, atol=1e-7)
        for lag, posterior in enumerate(found.posterior[0]):
            own = slice((step + length - 1 - lag) * size, (step + length - lag) * size)
            given, pulls, center = np.split(posterior, [size, -1], axis=1)
            np.testing.assert_allclose(center[:, 0] - pulls @ mean[-2:], mean[own], atol=1e-3)
            whole = given + pulls @ spread[-2:, -2:] @ pulls.T
            np.testing.assert_allclose(whole, spread[own, own], rtol=5e-3, atol=1e-7)
