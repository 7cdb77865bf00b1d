import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson
from sklearn.linear_model import Ridge

import qreverb as qr
from qreverb.errors import InputError
from qreverb.learning import screening
from qreverb.learning.readouts import Design


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_collinear_features_share_the_weight(scale):
    u = np.random.default_rng(1).random(50)
    linear = qr.LeastSquares().train(np.c_[u, u] * scale, 2 * u + 1)
    assert_allclose(linear.weights * scale, [[1], [1]])
    assert_allclose(linear.bias, [1])


def test_constant_features_get_no_weight():
    linear = qr.LeastSquares().train(np.full((30, 2), 0.1), np.arange(30))
    assert_allclose(np.r_[linear.weights.ravel(), linear.bias], [0, 0, 14.5])


@pytest.mark.parametrize("condition", [1e4, 1e8, 1e11])
def test_as_accurate_as_the_pseudoinverse(condition):
    rng = np.random.default_rng(2)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 30)))[0] for rows in (500, 30))
    features = left * np.geomspace(1, 1 / condition, 30) @ right
    # The target lives in the smallest singular value, where the normal equations lose it.
    target = left[:, -1]
    design = np.c_[features, np.ones(500) / 500**0.5]
    theirs = np.linalg.norm(design @ (np.linalg.pinv(design) @ target) - target)
    ours = qr.LeastSquares().train(features, target).transform(features)[:, 0]
    assert np.linalg.norm(ours - target) < min(5 * theirs, 1e-4)


@pytest.mark.parametrize(("rows", "split"), [(200, 15), (20, 15), (10, 15), (2, 1), (1, 3)])
@pytest.mark.parametrize("strength", [0, 1e-3, 10])
def test_blocks_and_shapes_match_independent_solvers(rows, split, strength):
    rng = np.random.default_rng(rows)
    features, targets = rng.normal(3, size=(rows, 40)), rng.normal(size=(rows, 2))
    if strength:
        expected = Ridge(strength, solver="svd").fit(features, targets).coef_.T
    else:
        centered = features - features.mean(0)
        expected = np.linalg.pinv(centered, rcond=1e-10) @ (targets - targets.mean(0))
    design = Design(features[:, split:].copy(), Design(features[:, :split].copy()))
    readout = qr.Ridge(strength)
    for linear in (readout.train(features, targets), readout.learn(design, targets)[0]):
        assert_allclose(linear.weights, expected, atol=1e-9)
        assert_allclose(linear.transform(features).mean(0), targets.mean(0))


def test_mistakes_are_named():
    with pytest.raises(InputError, match="same number of steps"):
        qr.LeastSquares().train(np.ones((5, 2)), np.ones(4))
    with pytest.raises(InputError, match="strength"):
        qr.Ridge(-1)


@pytest.mark.parametrize(
    ("decades", "carrier", "noise", "quick"),
    [(5, 100, 0.1, True), (10, 0, 1e-6, True), (10, 200, 0, False)],
)
def test_many_features_get_the_same_ridge_by_either_route(
    decades, carrier, noise, quick, monkeypatch
):
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(220, 220)))[0]
    hidden = rng.normal(size=(900, 220))
    features = hidden * np.logspace(0, -decades, 220) @ directions + 3
    targets = hidden[:, carrier : carrier + 2] + noise * rng.normal(size=(900, 2))
    late = np.arange(900) >= 720
    assert (screening.screen(features, targets, late) is not None) == quick
    found = qr.ValidatedRidge().train(features, targets).transform(features)
    monkeypatch.setattr(screening, "_MIN_FEATURES", 1000)
    expected = qr.ValidatedRidge().train(features, targets).transform(features)
    assert np.std(found - expected) < 0.3 * noise + 1e-9


def rare_outcomes(rng, steps):
    """Frequencies of photon numbers, which sum to 1 until a rarer one first shows."""
    u, shots = rng.random(steps + 1), 10 ** rng.integers(2, 6)
    photons = (0.7 * u[1:] + 0.3 * u[:-1]) ** 2 * 10 ** rng.uniform(-2, -0.3)
    chances = poisson.pmf(np.arange(8), photons[:, None])
    counts = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    return counts[:, :6] / shots, u[1:] * u[:-1]


def test_the_worst_of_2000_realizations_with_rare_outcomes_is_near_that_of_least_squares():
    rng, readouts = np.random.default_rng(0), (qr.LeastSquares(), qr.ValidatedRidge())
    errors = []
    for features, targets in (rare_outcomes(rng, 400) for _ in range(2000)):
        maps = (each.train(features[:200], targets[:200]) for each in (*readouts, qr.Ridge(1e-22)))
        errors.append([qr.metrics.nmse(targets[200:], m.transform(features[200:])) for m in maps])
    least_squares, *ridges = np.max(errors, axis=0)
    assert max(ridges) < 2 * least_squares


@pytest.mark.parametrize("readout", [None, qr.Ridge(4e-22)])
def test_a_kerr_mode_whose_frequencies_sum_to_one_in_training(readout):
    settings = {"kerr": -3, "decay": 2, "drive": 0.31, "hold": 1, "levels": 6, "samples": 3}
    mode = qr.CoupledOscillators(frequencies=-0.1, shots=1e4, **settings)
    task = qr.tasks.Narma(5, washout=50, train=1000, test=500)
    trial = qr.trial(qr.ReservoirComputer(mode, readout=readout), task, seed=0, realization=1)
    assert trial.scores["error"] == pytest.approx(0.63, abs=0.05)


@pytest.mark.parametrize("size", [5, 40, 250])
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    "readout", [qr.ValidatedRidge(), *(qr.Ridge(10.0**power) for power in range(-30, 0, 4))]
)
def test_no_strength_puts_weight_on_rounding(readout, size, noise):
    rng = np.random.default_rng(size)
    features = rng.dirichlet(np.ones(size), 900)
    targets = features @ rng.normal(size=size) + noise * rng.normal(size=900)
    model = qr.ReservoirComputer(qr.Measured(), readout=readout).fit(features[:600], targets[:600])
    at_once = model.readout_.weights
    online = model.partial_fit(features[600:], targets[600:]).readout_.weights
    for weights in (at_once, online):
        assert abs(weights.sum()) / size**0.5 < 1e-3 * np.linalg.norm(weights)
