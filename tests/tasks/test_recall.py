import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qreverb as qr
from qreverb.errors import InputError
from qreverb.tasks import Recall

QUANTITIES = {
    "state": lambda states: states,
    "trace": lambda states: np.trace(states, axis1=1, axis2=2),
    "determinant": np.linalg.det,
    "off_diagonal": lambda states: states[:, 0, 1],
    "energy": qr.states.energy,
    "purity": qr.states.purity,
    "entanglement": qr.states.log_negativity,
}


@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize("inputs", [None, "general_two_mode"])
def test_targets_are_the_quantity_of_the_past_input(quantity, inputs):
    task = Recall(quantity, 3, inputs=inputs, washout=20, train=400, test=100)
    data = task.data(seed=0)
    past = np.r_[data.x_train, data.x_test][-103:-3]
    assert_allclose(data.y_test, QUANTITIES[quantity](past), atol=1e-12)
    assert task.score(data.y_test, data.y_test)["error"] == pytest.approx(0, abs=1e-9)
    assert 0 < qr.trial(qr.presets.hybrid(task), task, seed=0).scores["error"] < 1.5


def test_link_targets():
    data = Recall("determinant", 5).data(seed=0)
    assert_array_equal(data.link_train[3:], data.x_train[:-3, [0, 0, 1], [0, 1, 1]])
    data = Recall("trace", 5, link_delay=0).data(seed=0)
    assert_allclose(data.link_train[:, 0], QUANTITIES["trace"](data.x_train))


def test_entanglement_is_trained_signed_and_estimated_clipped():
    task = Recall("entanglement")
    trial = qr.trial(qr.presets.hybrid(task), task, seed=0)
    inputs = trial.data.x_train
    assert_allclose(trial.data.y_train, -np.log2(inputs[:, 0, 0] - inputs[:, 0, 2]), atol=1e-12)
    assert trial.model.predict(trial.data.x_test).min() == 0


@pytest.mark.parametrize("quantity", ["trace", "state"])
def test_several_delays_give_a_column_each(quantity):
    task = Recall(quantity, [3, 0], link_delay=0)
    together = qr.evaluate(qr.presets.hybrid(task), task, realizations=2, seed=0)
    for delay in (0, 3):
        single = task.replace(delay=delay)
        alone = qr.evaluate(qr.presets.hybrid(single), single, realizations=2, seed=0)
        assert_allclose(together["error"].sel(delay=delay), alone["error"], rtol=1e-6)


def test_own_inputs():
    series = qr.states.random(900, 3, seed=0)
    data = Recall("purity", 1, inputs=series).data()
    assert (data.washout, len(data.x_train), len(data.x_test)) == (100, 700, 200)
    assert_array_equal(np.r_[data.x_train, data.x_test], series)
    task = Recall("energy", inputs=lambda steps, rng: qr.states.squeezed_thermal(rng.random(steps)))
    assert_array_equal(task.data(seed=1).x_test, task.data(seed=1).x_test)
    assert not task.data(seed=1).x_test[:, 0, 1].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantity": "entropy"}, "one of state"),
        ({"delay": -1}, "delay"),
        ({"delay": [1, 1]}, "different"),
        ({"delay": 501}, "washout"),
        ({"link_delay": 2}, "link_delay"),
        ({"quantity": "entanglement", "inputs": "squeezed_thermal"}, "two or more modes"),
        ({"inputs": qr.states.random(90, seed=0), "train": 90}, "inputs has 90"),
        ({"train": 10**12}, "GiB"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Recall(**{"quantity": "trace"} | settings)


def attenuated(states):
    return 0.7 * states + 0.3 * np.eye(2)


def variances(states):
    return np.c_[states[:, 0, 0], np.ones(len(states)), np.log(states[:, 1, 1])]


def test_a_channel_of_a_past_state_is_scored_by_its_infidelity():
    task = qr.tasks.Recall(attenuated, [0, 2], train=1000, test=200)
    data = task.data(0)
    np.testing.assert_allclose(data.y_test[2:, 1], attenuated(data.x_test[:-2]))
    assert (task.output, task.is_linear) == ("physical", True)
    for preset, most in ((qr.presets.hybrid, 0.02), (qr.presets.smoother, 0.005)):
        trial = task.trial(preset(task, seed=0), 0)
        expected = 1 - qr.states.fidelity(data.y_test, trial.estimate).mean(axis=0)
        np.testing.assert_allclose(trial.scores["error"], expected)
        assert expected.max() < most


@pytest.mark.parametrize("delay", [1, [1], [0, 1]], ids=str)
def test_a_function_with_several_values_averages_those_that_vary(delay):
    task = qr.tasks.Recall(variances, delay, train=600, test=200)
    result = qr.evaluate(qr.presets.smoother(task), task, realizations=1, seed=0, workers=1)
    trial = qr.trial(qr.presets.smoother(task), task, seed=0)
    truth, estimate = (
        each.reshape(200, -1, 3)[:, -1, ::2] for each in (trial.data.y_test, trial.estimate)
    )
    assert result["error"].values.ravel()[-1] == pytest.approx(
        qr.metrics.nmse(truth, estimate).mean()
    )
    assert (task.output, task.is_linear) == ("raw", False)


def test_a_function_equals_the_named_quantity():
    tasks = (qr.tasks.Recall(each, 2, train=600) for each in ("energy", qr.states.energy))
    named, own = (task.trial(qr.presets.hybrid(task, seed=0), 0).scores["error"] for task in tasks)
    assert own == pytest.approx(named, rel=1e-6)
