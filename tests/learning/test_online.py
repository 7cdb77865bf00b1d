"""The validated ridge, and training online."""

import pickle

import numpy as np
import pytest

import qreverb as qr
from qreverb.core.memoryless import Identity
from qreverb.errors import InputError
from qreverb.learning.readouts import Design

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 6)) + 3
Y = X @ RNG.normal(size=(6, 2)) + RNG.normal(size=(400, 2))


def ridge(x, y, strength, weights=None):
    """Weighted ridge regression from the normal equations."""
    weights = np.ones(len(x)) if weights is None else weights
    mean_x, mean_y = np.average(x, 0, weights), np.average(y, 0, weights)
    weighted = (x - mean_x).T * weights
    slopes = np.linalg.solve(
        weighted @ (x - mean_x) + strength * np.eye(x.shape[1]), weighted @ (y - mean_y)
    )
    return slopes, mean_y - mean_x @ slopes


def measured(readout=None):
    return qr.ReservoirComputer(Identity(), readout=readout, washout=0)


def test_each_target_gets_the_strength_that_best_predicts_the_last_fifth():
    x = np.random.default_rng(1).normal(size=(100, 50))
    y = np.column_stack([x[:, 0], x[:, 0] + RNG.normal(size=100)])
    model = measured().fit(x, y)
    exact, noisy = model.strengths_
    assert exact < 1e-12

    def held_out(strength):
        slopes, bias = ridge(x[:80], y[:80, 1], strength)
        return np.mean((x[80:] @ slopes + bias - y[80:, 1]) ** 2)

    assert held_out(noisy) <= min(held_out(noisy * 10 ** (step / 2)) for step in range(-9, 3))
    assert np.allclose(model.readout_.weights[:, 1], ridge(x, y[:, 1], noisy)[0])


def test_validation_keeps_what_lives_in_tiny_singular_values():
    u = np.linspace(-1, 1, 500)[np.random.default_rng(0).permutation(500)]
    features = np.column_stack([u, u + 1e-9 * u**2])
    linear = qr.ValidatedRidge().train(features, u**2)
    assert np.allclose(linear.transform(features).ravel(), u**2, atol=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 3, 50])
def test_collinear_features_and_few_steps(steps):
    u = np.arange(float(steps))
    linear = qr.ValidatedRidge().train(np.column_stack([u, u]), 2 * u + 1)
    assert np.allclose(linear.weights, float(steps > 1))
    assert np.allclose(linear.bias, 1)


def test_the_end_of_each_series_is_held_out():
    late = Design(np.empty((30, 1)), lengths=(10, 20)).latest(0.2)
    assert np.flatnonzero(late).tolist() == [8, 9, 26, 27, 28, 29]
    singles = np.flatnonzero(Design(np.empty((200, 1)), lengths=(1,) * 200).latest(0.2))
    assert len(singles) == 40
    assert set(singles % 10) == set(range(10))


@pytest.mark.parametrize("readout", [qr.LeastSquares(), qr.Ridge(30.0)])
@pytest.mark.parametrize("forgetting", [1, 0.98])
def test_chunks_equal_weighted_regression_on_everything(readout, forgetting):
    model = measured(readout)
    for rows in np.split(np.arange(400), [3, 4, 150, 151]):
        model.partial_fit(X[rows], Y[rows], forgetting=forgetting)
    slopes, bias = ridge(X, Y, readout.strength, forgetting ** np.arange(399.0, -1, -1))
    assert np.allclose(model.readout_.weights, slopes)
    assert np.allclose(model.readout_.bias, bias)


def test_it_continues_the_reservoir_and_its_noise_after_fit():
    states = qr.states.random(330, seed=0)
    x, y = states[:300], qr.states.energy(states[:300])
    model = qr.ReservoirComputer(qr.GaussianLoop(n_modes=3, seed=0), washout=10)
    model.set_params(readout=qr.LeastSquares())
    whole = model.replace().fit(x, y).predict(states[300:])
    assert np.allclose(
        model.fit(x[:99], y[:99]).partial_fit(x[99:], y[99:]).predict(states[300:]), whole
    )
    parts, targets = [x[:100], x[100:]], [y[:100], y[100:]]
    whole = model.replace().fit(parts, targets).predict(states[300:])
    model.fit(parts[:1], targets[:1]).partial_fit(parts[1:], targets[1:])
    assert np.allclose(model.predict(states[300:]), whole)


def test_the_strength_is_chosen_again_as_data_comes_and_memory_stays_bounded():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 30))
    y = x.sum(axis=1)
    stepwise, at_once = (measured().fit(x[:20], rng.normal(size=20) * 1e-3) for _ in range(2))
    sizes = []
    for rows in np.split(np.arange(20, 2000), 198):
        stepwise.partial_fit(x[rows], y[rows], forgetting=0.99)
        sizes.append(len(pickle.dumps(stepwise)))
    assert np.allclose(stepwise.readout_.weights, 1, atol=1e-3)
    assert np.allclose(at_once.partial_fit(x, y).readout_.weights, 1, atol=0.05)
    assert max(sizes[100:]) <= max(sizes[:100]) + 16


@pytest.mark.parametrize("cascaded", [False, True])
def test_forgetting_follows_a_change_and_the_forecast_moves_on(cascaded):
    series = np.concatenate([np.sin(0.2 * np.arange(500)), np.sin(0.7 * np.arange(1520))])
    line = qr.DelayLine(2, 1)
    errors = []
    for forgetting in (1, 0.97):
        model = qr.Cascade(line, qr.DelayLine(1, 1)) if cascaded else qr.ReservoirComputer(line)
        for begin in range(0, 2000, 100):
            chunk = series[begin : begin + 101]
            model.partial_fit(chunk[:-1], chunk[1:], forgetting=forgetting)
        errors.append(np.abs(model.forecast(19) - series[2001:]).max())
    assert errors[1] < 1e-6 < 0.1 < errors[0]


def test_mistakes_leave_the_model_unchanged():
    model = measured().fit(X, Y)
    before = model.fit_
    spoiled = np.where(np.arange(400)[:, None] == 12, np.nan, Y)
    for arguments, message in [
        ((X, spoiled), "row 12"),
        ((X[:, :2], Y), r"inputs must have shape \(T, 6\)"),
        ((X, Y[:, 0]), r"targets must have shape \(T, 2\)"),
    ]:
        with pytest.raises(InputError, match=message):
            model.partial_fit(*arguments)
    with pytest.raises(InputError, match="forgetting"):
        model.partial_fit(X, Y, forgetting=0)
    assert model.fit_ is before


def test_a_range_is_not_learned_from_one_step():
    model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0))
    with pytest.raises(InputError, match="learns the inputs' range"):
        model.partial_fit([500.0], [1.0])
    assert not hasattr(model, "fit_")
