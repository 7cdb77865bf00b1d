import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qreverb as qr
from qreverb.errors import InputError, NotFittedError
from tests.reference.hybrid import loop_features, network_features, readout

TASK = qr.tasks.Recall("determinant", 2, washout=50, train=600, test=200)
DATA = TASK.data(seed=0)


def fitted(preset=qr.presets.hybrid, **settings):
    model = preset(TASK, n_modes=4, n_units=12, seed=0, **settings)
    link = [DATA.link_train] if isinstance(model, qr.Cascade) else []
    return model.fit(DATA.x_train, DATA.y_train, *link)


def test_cascade_matches_the_two_step_training_of_the_paper():
    model = fitted(shots=None, input_gain=0.1)
    inputs, train = np.r_[DATA.x_train, DATA.x_test], slice(50, 650)
    early = loop_features(*model.first.symplectics, 0.4, inputs)
    late = network_features(model.second, readout(early, DATA.link_train, train))
    expected = readout(np.c_[early, late], DATA.y_train, train)[650:]
    assert_allclose(model.predict(DATA.x_test), expected, atol=1e-6)


@pytest.mark.parametrize(
    "preset", [qr.presets.hybrid, qr.presets.quantum_only, qr.presets.classical_only]
)
def test_predicting_changes_nothing_and_streams_equal_it(preset):
    model = fitted(preset)
    whole = model.predict(DATA.x_test)
    live = model.stream()
    chunks = [live.push(chunk) for chunk in np.split(DATA.x_test, [0, 1, 2, 2, 150])]
    assert_allclose(np.concatenate(chunks), whole, atol=1e-5)
    assert live.push([]).shape == (0,)
    assert_array_equal(model.predict(DATA.x_test), whole)
    unbroken = model.as_reservoir().transform(np.r_[DATA.x_train, DATA.x_test])
    assert_allclose(unbroken[650:, 0], whole, atol=1e-5)


def test_training_noise_is_never_replayed():
    model = fitted(qr.presets.quantum_only, shots=100)
    training = model.as_reservoir().transform(DATA.x_train)[:, 0]
    runs = [training, model.predict(DATA.x_train), *model.predict([DATA.x_train] * 2)]
    gaps = np.abs(np.array(runs)[:, None, 300:] - np.array(runs)[:, 300:]).mean(-1)
    assert (gaps[np.triu_indices(4, 1)] > 0.1).all()


def test_several_series_each_start_from_rest():
    loop = qr.GaussianLoop(n_modes=3, shots=None, seed=0)
    series = [DATA.x_train[:80], DATA.x_test]
    targets = [features @ np.arange(6) + 1 for features in loop.transform(series)]
    model = qr.ReservoirComputer(loop, washout=0).fit(series, targets)
    for estimate, target in zip(model.predict(series), targets, strict=True):
        assert_allclose(estimate, target)


def test_flat_and_column_series_are_alike():
    wave = np.sin(np.arange(300) / 3)
    model = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=10, seed=0))
    flat = model.fit(wave[:-1], wave[1:]).predict(wave[:, None])
    column = model.fit(wave[:-1, None], wave[1:, None]).predict(wave)
    assert (flat.shape, column.shape) == ((300,), (300, 1))
    assert qr.metrics.nmse(flat, column) == 0


def test_estimated_states_are_physical():
    data = qr.tasks.Recall("state", [4, 5]).data(seed=0)
    model = qr.ReservoirComputer(qr.GaussianLoop(seed=0)).fit(data.x_train, data.y_train)
    assert model.predict(data.x_test).shape == (1000, 2, 2, 2)
    assert qr.states.is_physical(model.predict(data.x_test)).all()
    assert not qr.states.is_physical(model.predict(data.x_test, raw=True)).all()


def test_a_loop_can_be_the_second_stage():
    data = qr.tasks.Recall("state", 2, train=1000).data(seed=0)
    model = qr.Cascade(qr.GaussianLoop(seed=0), qr.GaussianLoop(seed=1))
    estimate = model.fit(data.x_train, data.y_train).predict(data.x_test)
    assert qr.states.fidelity(data.y_test, estimate).mean() > 0.9
    with pytest.raises(InputError, match="y_link must be covariance"):
        model.fit(data.x_train, data.y_train, y_link=data.link_train)


def test_nan_names_its_row_and_changes_nothing():
    model = fitted()
    before, live = model.predict(DATA.x_test), model.stream()
    inputs, targets = DATA.x_train.copy(), DATA.y_train.copy()
    inputs[12, 0, 0] = targets[12] = np.nan
    for call in (
        lambda: model.fit(inputs, DATA.y_train),
        lambda: model.fit(DATA.x_train, targets),
        lambda: model.fit(DATA.x_train, DATA.y_train, y_link=targets),
        lambda: live.push(inputs),
    ):
        with pytest.raises(InputError, match="row 12"):
            call()
    assert_array_equal(model.predict(DATA.x_test), before)
    assert_array_equal(live.push(DATA.x_test), before)


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"washout of 700 steps .* 650 steps"):
        fitted(washout=700)
    with pytest.raises(InputError, match="649 against 650"):
        qr.presets.hybrid(TASK).fit(DATA.x_train, DATA.y_train[1:])
    with pytest.raises(NotFittedError, match="fit"):
        qr.presets.hybrid(TASK).predict(DATA.x_test)
    with pytest.raises(InputError, match=r"\(T, 2, 2\)"):
        fitted().stream().push(DATA.x_test[0])
    with pytest.raises(InputError, match="must be a reservoir"):
        qr.Cascade(qr.GaussianLoop, qr.EchoStateNetwork())


def test_stream_memory_does_not_grow():
    live = fitted().stream()
    tracemalloc.start()
    try:
        held = []
        for _ in range(2):
            for _ in range(200):
                live.push(DATA.x_test)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 20_000
