from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.errors import InputError
from qreverb.sweeps import jobs

MODEL = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=10))
TASK = qr.tasks.DelayedRecall(4, washout=20, train=150, test=60)
SPACE = {"reservoir__input_gain": (0.01, 30, "log"), "reservoir__feedback_gain": (0, 1)}
QUICK = {"trials": 6, "realizations": 2, "test_realizations": 4, "workers": 1}


def test_it_beats_the_start_and_reports_what_evaluate_gives():
    found = qr.tune(MODEL, TASK, SPACE, **QUICK | {"trials": 24, "test_realizations": 10})
    again = qr.evaluate(found.model, TASK, realizations=10, seed=0, workers=1)
    xr.testing.assert_identical(found.result, again)
    summary = qr.summarize(again)
    assert (found.score, found.standard_error) == pytest.approx(
        (summary["mean"].item(), summary["standard_error"].item())
    )
    assert (
        found.score < qr.evaluate(MODEL, TASK, realizations=10, seed=0, workers=1)["error"].mean()
    )
    best = found.history.isel(trial=found.history["objective"].argmin("trial"))
    assert found.parameters == {name: best[name].item() for name in SPACE}
    assert found.model.reservoir.feedback_gain == found.parameters["reservoir__feedback_gain"] % 1


def test_the_reported_score_has_no_share_in_the_winners_luck():
    """Each trial draws other noise and nothing else, so the best of them is only lucky."""

    @dataclass(frozen=True)
    class Lottery(qr.tasks.Narma):
        ticket: float = 0.0

        def trial(self, model, seed=None):
            luck = np.random.default_rng([seed, int(1e9 * self.ticket)]).normal()
            return qr.tasks.Trial(model, None, None, {"error": luck})

    found = qr.tune(
        MODEL,
        Lottery(),
        {"task__ticket": (0, 1)},
        **QUICK | {"trials": 40, "test_realizations": 200},
    )
    assert found.history["objective"].min() < -1
    assert abs(found.score) < 3 * found.standard_error < 0.3


def test_trials_are_paired():
    found = qr.tune(MODEL, TASK, {"output": ["raw", "auto"]}, **QUICK)
    assert np.ptp(found.history["objective"].values) == 0


WAVE = np.sin(0.3 * np.arange(400)) + np.random.default_rng(0).normal(0, 0.1, 400)


@pytest.mark.parametrize(
    "task",
    [
        lambda values: qr.tasks.Series(WAVE, values),
        lambda values: qr.tasks.Forecast(values, horizon=[1, 5]),
        lambda values: qr.tasks.Forecast(values, horizon=3, closed_loop=True),
    ],
)
def test_the_search_never_sees_the_test_part_of_your_data(task):
    spoiled = WAVE.copy()
    spoiled[-len(task(WAVE).data().y_test) :] *= -1
    first, second = (qr.tune(MODEL, task(each), SPACE, **QUICK) for each in (WAVE, spoiled))
    xr.testing.assert_identical(first.history, second.history)
    assert first.score != second.score


def test_nor_the_records_that_a_classifier_is_tested_on():
    task = qr.tasks.Classify(np.arange(80.0).reshape(40, 2), [0, 1] * 20)
    searched, tested = task.split_for_tuning(0)
    held = {record[0] for seed in range(3) for record in tested.data(seed).x_test}
    assert len(held) == 10
    assert held.isdisjoint(record[0] for record in searched.records)
    assert len(qr.tune(MODEL, task, SPACE, **QUICK).history["trial"]) == 6


@dataclass(frozen=True)
class Noisy(qr.tasks.Task):
    """Fixed data, with new noise in each realization."""

    def data(self, seed=None):
        values = WAVE + np.random.default_rng(seed).normal(0, 0.01, len(WAVE))
        return qr.tasks.Forecast(values).data()

    def score(self, truth, estimate):
        return {"error": qr.metrics.nmse(truth, estimate)}


class Windows(qr.tasks.MackeyGlass):
    def draw(self, steps, seed):
        return np.resize(np.roll(WAVE, seed % 100), steps)


@pytest.mark.parametrize("task", [Noisy(), Windows()])
def test_a_task_that_makes_its_own_data_must_say_what_a_search_may_see(task):
    with pytest.raises(InputError, match="must say which of them a search may see"):
        qr.tune(MODEL, task, SPACE, **QUICK)


def test_a_task_of_your_own_is_split_as_it_says():
    class Split(Noisy):
        def split_for_tuning(self, seed):
            return qr.tasks.Forecast(WAVE[:300]), self

    assert type(qr.tune(MODEL, Split(), SPACE, **QUICK | {"trials": 1}).task) is Split


def test_fixed_states_are_refused():
    task = qr.tasks.Recall("trace", inputs=qr.states.random(200, seed=0))
    with pytest.raises(InputError, match="same test data for other seeds"):
        qr.tune(MODEL, task, SPACE, **QUICK)


def test_it_resumes_continues_and_does_not_depend_on_the_workers(tmp_path, monkeypatch):
    options = QUICK | {"trials": 14, "checkpoint": tmp_path}
    qr.tune(MODEL, TASK, SPACE, **options | {"trials": 5})
    longer = qr.tune(MODEL, TASK, SPACE, **options)
    fresh = qr.tune(MODEL, TASK, SPACE, **options | {"checkpoint": None, "workers": 2})
    xr.testing.assert_identical(longer.history, fresh.history)
    monkeypatch.setattr(jobs, "_trial", None)
    assert qr.tune(MODEL, TASK, SPACE, **options).score == longer.score
    longer.history.to_netcdf(tmp_path / "history.nc")


def test_baselines_get_the_same_budget_and_data():
    mode = qr.CoupledOscillators(frequencies=(0.3,), decay=1, drive=0.4, kerr=-1, hold=1, shots=100)
    space = {"kerr": (-2, 0), "frequencies__0": (-1, 1), "samples": (1, 3)}
    found = qr.tune(mode, TASK, space, baselines=True, **QUICK)
    assert list(found.baselines) == ["mean_field", "delay_line", "esn"]
    assert found.parameters["kerr"] % 1
    assert found.baselines["mean_field"].model.approximation == "mean_field"
    assert found.baselines["esn"].model.reservoir.n_units == 3 * found.parameters["samples"]
    assert {len(each.history["trial"]) for each in found.baselines.values()} == {6}
    means = qr.summarize(found.comparison)["mean"]
    assert means.values == pytest.approx(
        [each.score for each in (found, *found.baselines.values())]
    )
    assert str(found).splitlines()[3].startswith("esn: ")


def test_a_function_builds_the_model_and_the_task_has_parameters_too():
    def cascade(first):
        return qr.Cascade(qr.DelayLine(first, 1), qr.EchoStateNetwork(n_units=12 - first))

    task = qr.tasks.MackeyGlass(horizon=[1, 5], train=200, test=50)
    space = {"first": (1, 6), "task__link_horizon": [0, (1, 3)]}
    found = qr.tune(
        cascade, task, space, objective=lambda r: r["nrmse"].mean("realization").max(), **QUICK
    )
    assert found.model.second.n_units == 12 - found.parameters["first"]
    assert found.task.link_horizon == found.parameters["task__link_horizon"]
    assert found.score == found.result["nrmse"].mean("realization").max()


def test_trials_that_fail_are_recorded_and_lose():
    space = {"reservoir__leak_rate": [2.0, 0.5], "reservoir__feedback_gain": [0.5, 1e3]}
    model = MODEL.replace(reservoir__scaling="radius", reservoir__activation="softplus")
    found = qr.tune(model, TASK, space, **QUICK | {"trials": 16})
    assert found.parameters == {"reservoir__leak_rate": 0.5, "reservoir__feedback_gain": 0.5}
    assert {text.partition(":")[0] for text in found.history["failure"].values} == {
        "",
        "InputError",
        "DivergenceError",
    }


def test_a_capacity_is_raised():
    task = qr.tasks.Capacity(1, steps=500)
    assert qr.tune(qr.DelayLine(degree=1), task, {"taps": [2, 5]}, **QUICK).parameters == {
        "taps": 5
    }


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "map names to ranges"),
        ({"reservoir__gain": (0, 1)}, "no parameter 'gain'"),
        ({"task__lag": (0, 1)}, "no parameter 'lag'"),
        ({"reservoir__bias": 3}, r"\(low, high\)"),
        ({"reservoir__bias": (2, 1)}, "smallest, largest"),
        ({"reservoir__bias": (0, 1, "log")}, "cannot reach 0"),
        ({"reservoir__seed": (0, 9)}, "cannot be tuned"),
        ({"reservoir__leak_rate": (2, 3)}, "leak_rate must be"),
    ],
)
def test_mistakes_are_named(space, message):
    with pytest.raises(InputError, match=message):
        qr.tune(MODEL, TASK, space, **QUICK)


def test_the_error_on_your_own_data_counts_the_luck_of_the_test_set():
    """The labels are coin flips, so the true error is a half."""
    scores = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        task = qr.tasks.Classify(rng.random((96, 4)), rng.permutation([0, 1] * 48))
        found = qr.tune(MODEL, task, SPACE, **QUICK | {"trials": 1, "realizations": 1})
        scores.append((found.score - 0.5) / found.standard_error)
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.8


def test_a_range_for_a_value_of_each_mode_is_one_for_each():
    pair = qr.CoupledOscillators(frequencies=(0.3, -0.4), coupling=0.2, decay=1, drive=0.3, hold=1)
    space = {"frequencies": (-1, 1), "coupling": (-1, -0.01, "log"), "hold": np.array([1.0, 2.0])}
    found = qr.tune(pair, TASK, space, **QUICK)
    assert found.model.frequencies == found.parameters["frequencies"]
    assert len(set(found.model.frequencies)) == 2
    assert (found.history["coupling"] < 0).all()


def test_baselines_are_scored_on_the_models_own_task():
    found = qr.tune(MODEL, TASK, {"task__train": (50, 400)}, baselines="delay_line", **QUICK)
    assert found.baselines["delay_line"].task.train == found.task.train != TASK.train


def test_further_mistakes_are_named_before_any_search(monkeypatch):
    with pytest.raises(InputError, match="one number"):
        qr.tune(MODEL, TASK, SPACE, objective=lambda result: result["error"], **QUICK)
    monkeypatch.setattr("qreverb.tuning.search.run_sweep", None)
    with pytest.raises(InputError, match="would change your test data"):
        qr.tune(MODEL, qr.tasks.Forecast(WAVE), {"task__test": [150]})
    with pytest.raises(InputError, match="no targets"):
        qr.tune(MODEL, qr.tasks.Capacity(), SPACE, baselines=True)
    with pytest.raises(InputError, match="does not fit the model's function"):
        qr.tune(lambda size: MODEL, TASK, {"units": (1, 9)})
