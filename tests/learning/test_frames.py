"""DataFrames and stacked arrays, as models are given them."""

import numpy as np
import pandas as pd
import pyarrow
import pytest

import qreverb as qr
from qreverb.errors import InputError

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.random((300, 3)), columns=["a", "b", "c"])
Y = pd.DataFrame({"p": X["a"] - X["b"], "q": X["c"]})
SWAPPED = X[["c", "a", "b"]]
LINE = qr.DelayLine(2, 1)
MODELS = {
    "computer": (qr.ReservoirComputer(LINE), Y),
    "cascade": (qr.Cascade(LINE, LINE), Y),
    "classifier": (qr.Classifier(LINE), Y["p"] > 0),
}


@pytest.fixture(params=MODELS)
def trained(request):
    model, targets = MODELS[request.param]
    return model.replace().fit(X, targets), targets


def test_every_call_matches_columns_by_name(trained, tmp_path):
    model, targets = trained
    qr.save(model.stream(), tmp_path / "live")
    calls = [
        model.predict,
        model.features,
        model.as_reservoir().transform,
        lambda x: model.predict([x, x]),
        lambda x: model.score(x, targets),
        lambda x: qr.load(tmp_path / "live").push(x),
        lambda x: model.replace().fit([X, x], [targets] * 2).predict(X),
        lambda x: model.replace().fit(X, targets).partial_fit(x, targets).predict(x),
        lambda x: model.replace().partial_fit(X, targets, forgetting=0.99).predict(x),
    ]
    for call in calls:
        assert np.array_equal(call(SWAPPED), call(X))
    for other in (X.to_numpy(), pd.DataFrame(X.to_numpy()), pyarrow.table(SWAPPED)):
        assert np.array_equal(model.predict(other), model.predict(X))
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, ["a", "b", "c"])
    assert not hasattr(model.fit(X.to_numpy(), targets), "feature_names_in_")


def test_targets_are_matched_by_name_too():
    model = qr.ReservoirComputer(LINE).fit(X, Y).partial_fit(X, Y[["q", "p"]])
    assert model.score(X, Y[["q", "p"]]) == pytest.approx(1)


def test_a_forecast_does_not_feed_one_column_into_another():
    wave = np.sin(0.3 * np.arange(300))
    band = pd.DataFrame({"high": wave + 0.1, "low": wave - 0.1})
    assert qr.ReservoirComputer(LINE).fit(band[:-1], band[1:]).forecast(2).shape == (2, 2)
    with pytest.raises(InputError, match="column for column"):
        qr.ReservoirComputer(LINE).fit(band[:-1], band[1:][["low", "high"]]).forecast(2)


def test_numbered_columns_are_matched_too():
    numbered = pd.DataFrame(X.to_numpy())
    model = qr.ReservoirComputer(LINE).fit(numbered, Y)
    assert model.score(numbered[[2, 0, 1]], Y) == pytest.approx(1)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (X.rename(columns={"b": "d"}), r"lack \['b'\] and have \['d'\] in addition"),
        (X[["a", "b"]], r"lack \['c'\]$"),
        (X[["a", "b", "c", "a"]], "repeat a name"),
    ],
)
def test_other_columns_are_refused(trained, frame, message):
    with pytest.raises(InputError, match=message):
        trained[0].predict(frame)


@pytest.mark.parametrize("kind", ["smoother", "cascade"])
def test_a_records_model_matches_names(kind):
    states = qr.states.random(500, seed=0)
    record = pd.DataFrame(qr.GaussianLoop(n_modes=2, seed=0).transform(states), columns=[*"xyz"])
    model = qr.fit_record(record, states, "trace", model=kind).model
    tables = (qr.Estimates(model).push(each) for each in (record, record[[*"zxy"]]))
    assert np.array_equal(*tables)


def test_training_online_keeps_a_records_intervals_and_names():
    states = qr.states.random(500, seed=0)
    record = qr.GaussianLoop(n_modes=2, seed=0).transform(states)
    model = qr.fit_record(record, states, "trace", model="readout", notes={"lab": 3}).model
    model.partial_fit(record[400:], np.trace(states[400:], axis1=1, axis2=2))
    assert qr.Estimates(model).names[1:] == ["trace_delay0_low", "trace_delay0_high", "misfit"]
    assert model.stream().notes["lab"] == 3


@pytest.mark.parametrize("backend", ["numpy", "numpy_nullable", "pyarrow", "object", "category"])
def test_columns_of_every_numeric_type_are_read(backend):
    mixed = X.assign(on=X["a"] > 0.5, count=np.arange(300) % 7)
    if backend in ("object", "category"):
        typed = mixed.astype(backend)
    else:
        typed = mixed if backend == "numpy" else mixed.convert_dtypes(dtype_backend=backend)
    model = qr.ReservoirComputer(LINE)
    expected = model.fit(mixed.to_numpy(float), mixed["on"].to_numpy(float)).predict(mixed)
    assert np.array_equal(model.fit(typed, typed["on"]).predict(typed), expected)
    assert qr.Classifier(LINE).fit(typed, typed["on"]).score(typed, typed["on"]) == 1


def test_missing_values_and_text_are_refused():
    gappy = X.convert_dtypes()
    gappy.iloc[12, 1] = pd.NA
    with pytest.raises(InputError, match="row 12 holds NaN"):
        qr.ReservoirComputer(LINE).fit(gappy, Y)
    with pytest.raises(InputError, match="real numbers"):
        qr.ReservoirComputer(LINE).fit(X.assign(d="1.5"), Y)


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [((60, 30, 4), (60, 30, 4)), ((60, 30, 1), (60, 30)), ((60, 30, 30), (60, 30, 1))],
)
def test_an_array_that_could_be_a_stack_of_series_gets_a_question(inputs, targets):
    x, y, model = RNG.random(inputs), RNG.random(targets), qr.ReservoirComputer(LINE)
    with pytest.raises(InputError, match=r"60 series of 30 steps.*list\(inputs\)"):
        model.fit(x, y)
    with pytest.raises(InputError, match="as a list of arrays"):
        model.fit(list(x), list(y)).predict(x)
    assert qr.ReservoirComputer(qr.Measured()).fit([x], [y]).predict(x).shape == targets


@pytest.mark.parametrize("index", [pd.date_range, pd.period_range])
def test_times_that_run_backwards_are_refused(trained, index):
    model, targets = trained
    dated = X.set_axis(index("2020-01-01", periods=len(X)))
    assert np.array_equal(model.predict(dated), model.predict(X))
    for call in (model.predict, lambda inputs: model.fit(inputs, targets)):
        with pytest.raises(InputError, match="oldest row first"):
            call(dated[::-1])
