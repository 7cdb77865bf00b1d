"""Models in scikit-learn, and its estimators as readouts."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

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


NAMES = "The arguments are named inputs and targets, not X and y."
MEMORY = "Rows are successive steps, and each output depends on those before."
NOT_FOR_SERIES = {
    "check_methods_sample_order_invariance": MEMORY,
    "check_methods_subset_invariance": MEMORY,
    "check_fit1d": "A flat array is one series.",
    "check_supervised_y_2d": "Shapes (T,) and (T, 1) mean the same, so there is no warning.",
    "check_fit_score_takes_y": NAMES,
    "check_n_features_in_after_fitting": f"It calls score with y=. {NAMES}",
    "check_do_not_raise_errors_in_init_or_set_params": "A mistake is named where it is made.",
    "check_dtype_object": "What is no number gets an InputError, which is no TypeError.",
    "check_estimators_overwrite_params": "A reservoir caches the matrices that its seed fixes.",
}


@pytest.mark.parametrize(
    "model",
    [qr.ReservoirComputer(NETWORK), qr.Cascade(NETWORK, NETWORK), qr.Classifier(NETWORK)],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit", "ignore:.* set_params")
def test_scikit_learns_own_checks(model):
    results = check_estimator(model, expected_failed_checks=NOT_FOR_SERIES, on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 35


@pytest.mark.parametrize(
    "labels", [(1, 2), (2, 0), ("one", "two"), (True, False), (1.0, 2.0)], ids=str
)
def test_a_class_weight_goes_to_the_label_that_it_names(labels):
    targets = np.array(labels)[np.random.default_rng(0).integers(2, size=len(X))]
    readout = LogisticRegression(class_weight={labels[0]: 100})
    assert set(qr.Classifier(NETWORK, readout=readout).fit(X, targets).predict(X)) == {labels[0]}


@pytest.mark.parametrize(
    "readout",
    [FixedThresholdClassifier(LogisticRegression(), threshold=0.9), RidgeClassifier(), SVC()],
)
@pytest.mark.parametrize("names", [("a", "b"), (9.5, 10.5)])
def test_a_classifier_keeps_its_own_decisions_and_scores(readout, names):
    model = qr.Classifier(NETWORK, readout=readout, washout=0, scale_inputs=False)
    features, high = NETWORK.transform(X), (Y > 0.5).astype(int)
    theirs = clone(readout).fit(features[:300], high[:300])
    model.fit(X[:300], np.array(names)[high[:300]])
    if isinstance(names[0], str) or not hasattr(readout, "threshold"):
        expected = np.array(names)[theirs.predict(features[300:])]
        assert model.predict(X[300:]).tolist() == expected.tolist()
    ranks = model.decision_function(X[300:]), theirs.decision_function(features[300:])
    assert np.corrcoef(*ranks)[0, 1] > 0.97


@pytest.mark.parametrize(
    ("readout", "scoring", "n_classes"),
    [(None, "roc_auc", 2), (SVC(), "roc_auc", 2), (LogisticRegression(), "roc_auc_ovr", 3)],
)
def test_a_search_can_rank_by_scores(readout, scoring, n_classes):
    labels, grid = (n_classes * Y).astype(int), {"reservoir__n_units": [10, 20]}
    model = qr.Classifier(NETWORK, readout=readout)
    search = GridSearchCV(model, grid, scoring=scoring, cv=TimeSeriesSplit(3), error_score="raise")
    assert search.fit(X, labels).best_score_ > 0.9
    assert search.best_estimator_.predict(X, raw=True).shape == (len(X), n_classes)


RANDOM_READOUTS = [
    GridSearchCV(make_pipeline(Ridge()), {"ridge": [ExtraTreesRegressor(2)]}, cv=2),
    ExtraTreesRegressor(3),
    make_pipeline(RBFSampler(n_components=5), Ridge()),
    GridSearchCV(Ridge(), {"alpha": np.logspace(-9, 0, 20)}, cv=KFold(2, shuffle=True)),
]


@pytest.mark.parametrize("readout", RANDOM_READOUTS)
def test_a_readout_with_no_random_state_repeats(readout):
    model, noisy = qr.ReservoirComputer(NETWORK, readout=readout), np.sin(99 * Y) + Y
    first, again = (clone(model).fit(X, noisy).predict(X) for _ in range(2))
    assert np.array_equal(first, again)
    task = qr.tasks.Series(X, noisy)
    first, again = (qr.evaluate(model, task, realizations=2, seed=0, workers=1) for _ in range(2))
    assert first.identical(again)


def test_each_realization_redraws_a_random_state_unless_it_is_given():
    def n_different(random_state):
        readout = ExtraTreesRegressor(3, random_state=random_state)
        model = qr.ReservoirComputer(qr.DelayLine(2, 1), readout=readout)
        result = qr.evaluate(model, qr.tasks.Series(X, Y), realizations=3, seed=0, workers=1)
        return len(set(result["error"].values))

    assert (n_different(None), n_different(7)) == (3, 1)


def test_margins_between_pairs_of_classes_are_no_scores():
    readout, labels = SVC(decision_function_shape="ovo"), (3 * Y).astype(int)
    model = qr.Classifier(NETWORK, readout=readout).fit(X, labels)
    assert np.array_equal(model.predict(X, raw=True).argmax(axis=1), model.predict(X))


def test_an_unfitted_model_raises_both_libraries_error_and_it_pickles():
    with pytest.raises(NotFittedError) as caught:
        qr.ReservoirComputer(NETWORK).predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), qr.errors.NotFittedError)


def test_models_do_not_import_scikit_learn():
    code = "import sys; from qreverb import Cascade; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
