"""Classification of steps and of sequences."""

import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError
from qreverb.learning.classifier import RunningMean

NETWORK = qr.EchoStateNetwork(n_units=30, seed=0)
PITCHES = {"low": 0.2, "middle": 0.7, "high": 1.5}


def tones(count, seed):
    """Noisy tones of unequal length, sorted by class."""
    rng, labels = np.random.default_rng(seed), np.repeat(list(PITCHES), count)
    phases = [
        PITCHES[name] * np.arange(rng.integers(40, 90)) + rng.uniform(0, 7) for name in labels
    ]
    return [500 + 100 * np.sin(phase) + rng.normal(0, 5, len(phase)) for phase in phases], labels


@pytest.mark.parametrize("names", [("sine", "square"), (7, -1), (False, True), (0.5, 1.5)])
def test_labels_of_steps_come_back_as_given(names):
    data = qr.tasks.SineSquare(train=600, test=200).data(0)
    train, test = (np.array(names)[y.astype(int)] for y in (data.y_train, data.y_test))
    model = qr.Classifier(NETWORK).fit(data.x_train, train.tolist())
    assert model.predict(data.x_test).dtype == test.dtype
    assert model.score(data.x_test, test) == np.mean(model.predict(data.x_test) == test) > 0.97
    assert model.classes_.tolist() == sorted(names)
    live = model.stream()
    pushed = np.concatenate([live.push(part) for part in np.split(data.x_test, [1, 1, 77])])
    assert np.array_equal(pushed, model.classes_[model.class_scores(data.x_test).argmax(axis=1)])


def test_steps_of_several_series():
    (x, y), (x_test, y_test) = tones(6, 0), tones(2, 1)

    def spread(series, labels):
        return [np.full(len(one), label) for one, label in zip(series, labels, strict=True)]

    model = qr.Classifier(NETWORK.replace(n_units=80)).fit(x, spread(x, y))
    assert [len(each) for each in model.predict(x_test)] == [len(each) for each in x_test]
    assert model.score(x_test, spread(x_test, y_test)) > 0.85


@pytest.mark.parametrize(("pooling", "least"), [("mean", 1), ("last", 0.8)])
def test_sequences_of_unequal_length(pooling, least):
    model = qr.Classifier(NETWORK, per="sequence", pooling=pooling).fit(*tones(60, 0))
    x, y = tones(10, 1)
    assert model.score(x, y) >= least
    assert model.predict(x[0]) == model.predict(x)[0] == model.stream(0).push(x[0])[-1]


def test_training_online_equals_training_at_once():
    (x, y), (more_x, more_y) = tones(5, 0), tones(5, 1)
    settings = {"per": "sequence", "readout": qr.Ridge(1e-3), "scale_inputs": False}
    model = qr.Classifier(qr.DelayLine(2, 1), **settings)
    whole = model.replace().fit(x + more_x, [*y, *more_y])
    model.partial_fit(x, y).partial_fit(more_x[0], more_y[:1]).partial_fit(more_x[1:], more_y[1:])
    assert np.allclose(model.class_scores(x), whole.class_scores(x))
    with pytest.raises(InputError, match="'shrill' is new"):
        model.partial_fit(x[:1], ["shrill"])


@pytest.mark.parametrize("forgetting", [1, 0.999])
def test_classes_that_come_later_are_announced(forgetting):
    (x, y), test = tones(20, 0), tones(5, 1)
    model = qr.Classifier(NETWORK, per="sequence")
    for rows in np.split(np.arange(60), 3):  # one class at a time
        model.partial_fit([x[i] for i in rows], y[rows], list(PITCHES), forgetting=forgetting)
    assert model.score(*test) == 1
    with pytest.raises(InputError, match="classes must stay"):
        model.partial_fit(x, y, classes=["low", "high"])


def test_raw_outputs_are_scores():
    x, y = tones(5, 0)
    model = qr.Classifier(NETWORK, per="sequence").fit(x, y)
    scores = model.predict(x, raw=True)
    assert np.array_equal(model.classes_[scores.argmax(axis=1)], model.predict(x))
    assert np.array_equal(scores, model.decision_function(x))
    assert np.array_equal(scores[0], model.stream(0, raw=True).push(x[0])[-1])


def test_it_runs_in_a_task():
    task = qr.tasks.Parity(2, train=500, test=100)
    assert task.trial(qr.Classifier(qr.DelayLine(2, 2)), 0).scores["accuracy"] == 1


def test_the_running_mean_keeps_the_contract():
    qr.testing.check_reservoir(RunningMean(), np.arange(20.0).reshape(10, 2))
    assert RunningMean().transform([2, 4, 9]).ravel().tolist() == [2, 3, 5]


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, np.linspace(0, 1, 40), "ReservoirComputer learns numbers"),
        ({}, ["a"] * 40, "from 2 to"),
        ({}, [0, 1] * 6 + [np.nan] + [0] * 27, "row 12"),
        ({}, ["a", None] * 20, "none missing"),
        ({}, np.eye(2)[[0, 1] * 20], "flat series"),
        ({}, [0, 1] * 10, "as many steps"),
        ({"per": "sequence"}, [0, 1] * 20, "40 labels for 1 sequences"),
        ({"per": "sequence", "washout": 3}, [0], "no washout"),
    ],
)
def test_mistakes_are_named(settings, labels, message):
    with pytest.raises(InputError, match=message):
        qr.Classifier(NETWORK, **settings).fit(np.arange(40), labels)


def test_labels_of_another_type_are_not_scored_as_wrong():
    model = qr.Classifier(qr.DelayLine(1, 1)).fit([0, 1] * 20, [0, 1] * 20)
    with pytest.raises(InputError, match="like 0, as in training"):
        model.score([0, 1], ["0", "1"])
