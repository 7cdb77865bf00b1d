"""Models in scikit-learn, and its estimators as readouts."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import qreverb as qr
from qreverb.errors import InputError

NETWORK = qr.EchoStateNetwork(n_units=20, seed=0)
LOOP = qr.GaussianLoop(n_modes=4, shots=None, seed=0)
X = np.random.default_rng(0).uniform(size=(400, 1))
Y = np.roll(X[:, 0], 1)


@pytest.mark.parametrize("model", [qr.ReservoirComputer(LOOP), qr.Cascade(LOOP, NETWORK)])
def test_a_clone_is_unfitted_and_learns_the_same(model):
    copy = clone(model.fit(X, Y))
    assert is_regressor(copy)
    assert not hasattr(copy, "readout_")
    assert np.array_equal(copy.fit(X, Y).predict(X), model.predict(X))


def test_a_search_finds_that_a_perfect_mirror_has_no_memory():
    pipeline = make_pipeline(StandardScaler(), qr.ReservoirComputer(LOOP))
    grid = {"reservoircomputer__reservoir__reflectivity": [1.0, 0.4]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(3), error_score="raise").fit(X, Y)
    mirror, splitter = search.cv_results_["mean_test_score"]
    assert mirror < 0.05
    assert splitter > 0.95
    assert search.best_estimator_[-1].reservoir.reflectivity == 0.4


def test_parameters_are_nested_and_a_change_discards_training():
    readout = make_pipeline(StandardScaler(), SVR())
    model = qr.ReservoirComputer(qr.Encoded(LOOP), readout=readout).fit(X, Y)
    assert model.get_params()["reservoir__loop__n_modes"] == 4
    assert "reservoir__loop" not in model.get_params(deep=False)
    with pytest.raises(InputError, match="reflectivty"):
        model.set_params(washout=5, reservoir__loop__reflectivty=0.9)
    assert model.washout is None
    assert hasattr(model, "readout_")
    assert model.set_params(readout__svr__C=3.0, reservoir__depth=1.0) is model
    assert (model.get_params()["readout__svr__C"], readout[-1].C) == (3, 1)
    assert not hasattr(model, "readout_")


def test_the_score_is_r_squared():
    targets = np.column_stack([Y, Y**5])
    model = qr.ReservoirComputer(NETWORK).fit(X, targets)
    assert model.score(X, targets) == pytest.approx(r2_score(targets, model.predict(X)))
    parts = [X[:100], X[100:]]
    expected = r2_score(targets, np.concatenate(model.predict(parts)))
    assert model.score(parts, [targets[:100], targets[100:]]) == pytest.approx(expected)


def test_a_linear_estimator_becomes_plain_weights():
    ours, theirs = (
        qr.Cascade(LOOP, NETWORK, readout=readout).fit(X, Y)
        for readout in (qr.Ridge(0.1), Ridge(0.1))
    )
    assert np.allclose(ours.readout_.weights, theirs.readout_.weights)
    with pytest.raises(InputError, match="train online"):
        theirs.partial_fit(X, Y)


@pytest.mark.parametrize("estimator", [SVR(), PoissonRegressor()])
def test_any_estimator_sees_the_features(estimator):
    model = qr.ReservoirComputer(NETWORK, readout=estimator, scale_inputs=False, washout=0)
    features = NETWORK.transform(X)
    expected = clone(estimator).fit(features[:300], Y[:300]).predict(features[300:])
    assert np.allclose(model.fit(X[:300], Y[:300]).predict(X[300:]), expected)
    both = model.fit(X[:300], np.column_stack([Y, Y])[:300]).predict(X[300:])
    assert np.allclose(both, expected[:, None])
    assert model.predict([]).shape == (0, 2)
    assert not hasattr(estimator, "n_features_in_")


def test_an_estimator_runs_in_an_evaluation():
    model = qr.ReservoirComputer(NETWORK, readout=make_pipeline(StandardScaler(), Ridge(1e-3)))
    task = qr.tasks.DelayedRecall(1, train=300, test=50)
    assert qr.evaluate(model, task, realizations=2, seed=0, workers=1)["error"].max() < 0.01


@pytest.mark.parametrize(
    "readout", [None, make_pipeline(StandardScaler(), LogisticRegression()), RidgeClassifier(1e-3)]
)
def test_sequences_are_cross_validated(readout):
    sequences = [np.sin(pitch * np.arange(n)) for pitch in (0.2, 1.1) for n in range(30, 60)]
    model = qr.Classifier(NETWORK, per="sequence", readout=readout)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)  # so that each has all lengths
    assert is_classifier(model)
    assert cross_val_score(model, sequences, ["low"] * 30 + ["high"] * 30, cv=folds).mean() > 0.9


def test_a_classifier_is_no_regression_readout():
    with pytest.raises(InputError, match="give it to a Classifier"):
        qr.ReservoirComputer(NETWORK, readout=LogisticRegression())
    with pytest.raises(InputError, match="readout must be"):
        qr.ReservoirComputer(NETWORK, readout=SVR)


def test_models_do_not_import_scikit_learn():
    code = "import sys; from qreverb import Cascade; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
