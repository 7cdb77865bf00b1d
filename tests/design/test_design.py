import numpy as np
import pytest
from scipy.optimize import approx_fprime

import qreverb as qr
from qreverb.design import optimization
from qreverb.errors import DivergenceError, InputError

LOOP, TASK = qr.GaussianLoop(seed=0), qr.tasks.Recall("trace", 5)


def sampled(loop, task):
    """The mean error of this very loop, over new inputs and noise."""
    device = loop.replace(crystals=loop.symplectics, coupling=None, squeezing=None)
    model = qr.Smoother(device, task.quantity, task.delay)
    result = qr.evaluate(model, task, realizations=4, seed=0, workers=1)
    return result["error"].mean("realization").values


def correlated(steps, rng):
    smooth = np.convolve(rng.random(steps + 3), np.ones(4) / 4, "valid")
    return qr.states.squeezed_thermal(5 * smooth, 0.3, 0)


@pytest.mark.parametrize(
    ("quantity", "inputs", "settings"),
    [
        ("trace", None, {}),
        ("off_diagonal", None, {"shots": 1000, "loss": 0.1, "efficiency": 0.8}),
        ("energy", correlated, {"shots": 100}),
        ("determinant", None, {}),
    ],
)
def test_the_prediction_matches_sampling(quantity, inputs, settings):
    loop, task = LOOP.replace(**settings), qr.tasks.Recall(quantity, [0, 2, 25], inputs=inputs)
    np.testing.assert_allclose(qr.design.predict_error(loop, task), sampled(loop, task), rtol=0.25)


def test_one_homodyne_detector_has_the_textbook_variance():
    def thermal(steps, rng):
        return qr.states.squeezed_thermal(rng.uniform(0, 5, steps))

    detector = qr.GaussianLoop(crystals=[np.eye(2)] * 2, reflectivity=1, shots=10**6)
    # A variance v from M shots is off by 2 v² / M, and v is uniform from 1 to 11.
    expected = 2 * (36 + 100 / 12) / 10**6 / (100 / 12)
    found = qr.design.predict_error(detector, qr.tasks.Recall("trace", inputs=thermal))
    assert found == pytest.approx(expected, rel=0.05)


def test_shots_needed_inverts_the_prediction():
    shots = qr.design.shots_needed(LOOP, TASK, 1e-3)
    assert qr.design.predict_error(LOOP.replace(shots=shots), TASK) == pytest.approx(1e-3, rel=0.01)
    assert qr.design.shots_needed(LOOP, TASK, 2) == LOOP.n_modes


def test_a_blind_loop_cannot_reach_the_target():
    with pytest.raises(InputError, match="blind"):
        qr.design.shots_needed(LOOP.replace(reflectivity=1, density=0), TASK, 1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"lags": 2}, {"lags": 1, "detection": "heterodyne"}, {"lags": 2, "input_delays": (0, 1)}],
    ids=str,
)
def test_the_prediction_holds_for_other_detections(settings):
    loop, task = (
        qr.GaussianLoop(n_modes=4, loss=0.1, seed=0, **settings),
        qr.tasks.Recall("entanglement", 4),
    )
    assert qr.design.predict_error(loop, task) == pytest.approx(sampled(loop, task), rel=0.3)


def test_a_loop_can_be_designed_for_its_lags():
    loop = qr.GaussianLoop(n_modes=4, lags=1, seed=0)
    best = qr.design.optimize_loop(loop, TASK, reflectivity=(0.4, 0.4), starts=1)
    assert sampled(best, TASK) < sampled(loop, TASK) / 1.5
    assert qr.design.shots_needed(loop, TASK, 2) == loop.least_shots


@pytest.mark.parametrize(
    "settings",
    [{}, {"lags": 2}, {"lags": 1, "detection": "heterodyne", "input_delays": [2]}],
    ids=str,
)
def test_the_gradient_matches_finite_differences(settings):
    loop = LOOP.replace(n_modes=3, loss=0.1, efficiency=0.8, electronic_noise=0.1, crystal_time=1.2)
    loop = loop.replace(**settings)
    goal = optimization._Goal(loop, qr.tasks.Recall("determinant", [1, 3]))
    point = np.random.default_rng(0).uniform(0.1, 0.3, 13)
    expected = approx_fprime(point, lambda x: optimization._objective(x, loop, goal)[0], 1e-6)
    np.testing.assert_allclose(optimization._objective(point, loop, goal)[1], expected, atol=1e-3)


def test_a_designed_loop_is_better_and_within_its_bounds():
    best = qr.design.optimize_loop(LOOP, TASK, squeezing=(0.05, 0.4), reflectivity=(0.4, 0.4))
    couplings = ~np.eye(9, dtype=bool)
    assert best.reflectivity == 0.4
    assert 0 <= best.coupling.min() <= best.coupling.max() <= 0.3
    assert 0.05 <= best.squeezing[:, couplings].min() <= best.squeezing.max() <= 0.4
    assert sampled(best, TASK) < sampled(LOOP, TASK) / 3
    assert qr.design.predict_error(best, TASK) == pytest.approx(sampled(best, TASK), rel=0.25)


def test_bounds_with_no_stable_loop_are_named():
    with pytest.raises(DivergenceError, match="bounds"):
        qr.design.optimize_loop(LOOP, TASK, squeezing=(2, 3), reflectivity=(0.9, 0.9))


def test_given_couplings_make_the_crystals():
    g = np.array([[[0, np.pi / 2], [np.pi / 2, 0]]] * 2)
    loop = qr.GaussianLoop(coupling=g, squeezing=0 * g, frequency=0)
    swap_and_turn = np.kron([[0, 1], [1, 0]], [[0, 1], [-1, 0]])
    np.testing.assert_allclose(loop.symplectics, [swap_and_turn] * 2, atol=1e-12)
    with pytest.raises(InputError, match="both be"):
        qr.GaussianLoop(coupling=g)
    with pytest.raises(InputError, match="unstable"):
        qr.GaussianLoop(coupling=0 * g, squeezing=3 * g)
