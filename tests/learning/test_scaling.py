"""Raw data in any units works with every reservoir."""

import numpy as np
import pytest

import qreverb as qr
from qreverb.core.memoryless import Identity
from qreverb.errors import InputError

NETWORK = qr.EchoStateNetwork(n_units=30, seed=0)
LOOP = qr.GaussianLoop(n_modes=5, shots=None, seed=0)
INPUTS = np.random.default_rng(0).uniform(size=600)
TARGETS = np.roll(INPUTS, 1)
MODELS = {
    "network": qr.ReservoirComputer(NETWORK),
    "delay line": qr.ReservoirComputer(qr.DelayLine()),
    "loop": qr.ReservoirComputer(LOOP),
    "photons": qr.ReservoirComputer(qr.Encoded(LOOP, "photons")),
    "squeezing": qr.ReservoirComputer(qr.Encoded(LOOP, "squeezing")),
    "side by side": qr.ReservoirComputer(qr.SideBySide([LOOP, NETWORK])),
    "chain": qr.ReservoirComputer(qr.Chain([Identity(), NETWORK])),
    "cascade": qr.Cascade(LOOP, NETWORK),
    "into a loop": qr.Cascade(NETWORK, LOOP),
    "paper's network": qr.Cascade(LOOP, NETWORK.replace(scaling="norm", activation="softplus")),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@every_model
@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e9, -4e9), (1, 1e5)])
def test_units_do_not_matter(model, gain, offset):
    def errors(x, y):
        return qr.metrics.nmse(y[500:], model.replace().fit(x[:500], y[:500]).predict(x[500:]))

    plain = errors(INPUTS, TARGETS)
    assert plain < 0.02
    assert errors(gain * INPUTS + offset, gain * TARGETS + offset) == pytest.approx(
        plain, rel=0.2, abs=1e-10
    )


@every_model
def test_values_out_of_range_are_neither_clipped_nor_a_crash(model):
    model = model.replace().fit(INPUTS, INPUTS)
    outputs = [model.predict([value])[0] for value in (-1e6, -2, -1, 1.1, 1.2, 2, 3, 1e6)]
    assert np.isfinite(outputs).all()
    assert len(set(outputs)) == len(outputs)
    assert 1 < outputs[3] < outputs[4] < 1.4


def test_each_column_is_scaled_on_its_own_and_a_constant_one_does_no_harm():
    x = np.column_stack([1e8 * INPUTS, 1e-8 * INPUTS[::-1], np.full(600, 0.1), np.zeros(600)])
    model = qr.ReservoirComputer(NETWORK).fit(x[:500], x[:500, :2])
    assert model.score(x[500:], x[500:, :2]) > 0.99


def test_states_and_measured_features_are_taken_as_given():
    states = qr.states.random(300, seed=0)
    targets, features = qr.states.purity(states), LOOP.transform(states)
    network = NETWORK.replace(scaling="norm", activation="softplus", input_gain=0.01)
    for build in (qr.ReservoirComputer, lambda first: qr.Cascade(first, network)):
        simulated, measured = build(LOOP).fit(states, targets), build(Identity())
        measured.fit(features, targets)
        assert np.array_equal(simulated.readout_.weights, measured.readout_.weights)


def test_scaling_can_be_switched_off():
    model = qr.ReservoirComputer(NETWORK, scale_inputs=False).fit(9 * INPUTS[:500], TARGETS[:500])
    assert np.allclose(model.features(9 * INPUTS[500:]), NETWORK.transform(9 * INPUTS)[500:])
    with pytest.raises(InputError, match="covariance matrices"):
        qr.ReservoirComputer(LOOP, scale_inputs=False).fit(INPUTS, TARGETS)


def test_presets_take_inputs_as_given_and_train_by_least_squares():
    task = qr.tasks.Recall("trace", washout=20, train=200, test=10)
    data = task.data(0)
    for model in qr.presets.comparison(task, seed=0).values():
        if isinstance(model, qr.Cascade | qr.ReservoirComputer):
            assert not model.scale_inputs
            assert not model.fit(data.x_train, data.y_train).strengths_.any()
