import json
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.errors import InputError, QreverbError, SizeError
from qreverb.gaussian import channel
from qreverb.learning import householder
from tests.sweeps.cases import SHORT, Logged, logged, runs, small

GRID = {"delay": [0, 2, 3], "shots": [100, None]}


@pytest.fixture(scope="module")
def result():
    return qr.sweep(small, GRID, realizations=3, seed=7, workers=1)


def test_each_job_equals_a_trial_run_alone(result):
    for delay in GRID["delay"]:
        for shots, label in ((100, 100), (None, np.inf)):
            alone = [qr.trial(*small(delay, shots), seed=7, realization=n) for n in range(3)]
            found = result["error"].sel(delay=delay, shots=label)
            assert found.values.tolist() == [each.scores["error"] for each in alone]


def test_order_of_the_grid_does_not_matter(result):
    grid = {"shots": [None, 100], "delay": [3, 0, 2]}
    other = qr.sweep(small, grid, realizations=3, seed=7, workers=1)
    xr.testing.assert_identical(other.reindex_like(result).transpose(*result.dims), result)


def test_evaluate_is_one_point(result):
    point = qr.evaluate(*small(2, 100), realizations=3, seed=7, workers=1)
    xr.testing.assert_identical(point, result.sel(delay=2, shots=100, drop=True))


def test_result_records_its_making_and_saves(result, tmp_path):
    described = json.loads(result["description"].sel(delay=2, shots=100).item())
    assert (described["task"]["delay"], described["model"]["first"]["shots"]) == (2, 100)
    assert result.attrs["seed"] == 7
    assert result.attrs["qreverb_version"] == qr.__version__
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


def test_an_omitted_seed_is_recorded():
    first = qr.evaluate(*small(), realizations=2, workers=1)
    again = qr.evaluate(*small(), realizations=2, workers=1, seed=first.attrs["seed"])
    xr.testing.assert_identical(first, again)
    assert qr.evaluate(*small(), realizations=2, workers=1).attrs["seed"] != first.attrs["seed"]


def test_common_work_is_done_once(monkeypatch):
    calls = {"trajectories": 0, "factorizations": 0}

    def count(module, name, counter):
        original = getattr(module, name)

        def counted(*arguments):
            calls[counter] += 1
            return original(*arguments)

        monkeypatch.setattr(module, name, counted)

    count(channel, "_run_steps", "trajectories")
    count(householder, "factorize", "factorizations")
    grid = {"delay": [1, 2], "shots": [100, 1000, None], "n_units": [4, 8]}
    qr.sweep(small, grid, realizations=1, seed=0, workers=1)
    # One trajectory for training and one for the test. Both delays have the same link, so each
    # shot count has one factorization of the loop's features and one for each network.
    assert calls == {"trajectories": 2, "factorizations": 3 * (1 + 2)}


def diverging(feedback_gain):
    return small(scaling="radius", feedback_gain=feedback_gain)


def test_failures_are_recorded_and_reach_the_mean():
    result = qr.sweep(diverging, {"feedback_gain": [0.3, 3]}, realizations=20, seed=0, workers=1)
    summary = qr.summarize(result)
    failed = summary["failed"].values
    assert failed[0] == 0 < failed[1] < 20
    assert (summary["succeeded"] + failed == 20).all()
    reasons = [reason for reason in result["failure"].values[1] if reason]
    assert len(reasons) == failed[1]
    assert all("diverged at step" in reason for reason in reasons)
    assert np.isinf(result["error"].mean("realization")).values.tolist() == [False, True]


def test_summary_is_the_mean_and_its_standard_error(result):
    summary, errors = qr.summarize(result), result["error"].values
    np.testing.assert_allclose(summary["mean"], errors.mean(axis=-1))
    np.testing.assert_allclose(summary["standard_error"], errors.std(axis=-1, ddof=1) / 3**0.5)


def test_several_delays_are_an_axis():
    task = qr.tasks.Recall("trace", delay=[0, 2], **SHORT)
    result = qr.evaluate(qr.presets.hybrid(task, n_modes=2), task, realizations=2, workers=1)
    assert dict(result["error"].sizes) == {"realization": 2, "delay": 2}


@dataclass(frozen=True)
class Broken(qr.Reservoir):
    def run(self, inputs, state=None):
        raise KeyError("mine")


def test_a_sweep_in_which_nothing_can_run_raises():
    with pytest.raises(QreverbError, match="KeyError: 'mine'"):
        qr.evaluate(qr.ReservoirComputer(Broken()), small()[1], realizations=2, workers=1)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ([0, 1], {}, "grid must map names"),
        ({"delay": 3}, {}, "must be a list of values"),
        ({"delay": []}, {}, "has no values"),
        ({"delay": [1, 1]}, {}, "repeats a label"),
        ({"reflectivty": [0.9]}, {}, "reflectivty"),
        ({}, {"realizations": 0}, "realizations must be"),
        ({}, {"workers": -1}, "workers must be"),
        ({}, {"executor": "dask"}, "executor must be"),
    ],
)
def test_mistakes_are_named(grid, options, message):
    with pytest.raises(InputError, match=message):
        qr.sweep(small, grid, **options)


@pytest.mark.parametrize(
    "name", ["kappa/g", "mean", "failed", "realization", "warning", "error", "", "a\nb", 3]
)
def test_a_name_that_the_result_cannot_hold_is_refused_before_any_job(name, log):
    with pytest.raises(InputError, match="cannot be named"):
        qr.sweep(lambda **_: logged(log)(0), {name: [1, 2]})
    assert not runs(log)


@pytest.mark.parametrize("name", ["κ over g", "g (MHz)", "_", "index", "tolerance"])
@pytest.mark.parametrize("values", [[True, False], [Fraction(1, 3), 10**30], [(1, 2), "a"]])
def test_other_names_and_labels_work_to_the_end(name, values, log, tmp_path):
    result = qr.sweep(lambda **_: logged(log)(0), {name: values}, realizations=2, workers=1)
    result.to_netcdf(tmp_path / "result.nc")
    assert len(qr.summarize(xr.load_dataset(tmp_path / "result.nc")).to_dataframe()) == 2


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"error": 1, "label": 1}, "as a score is"),
        ({"error": 1, "failure": 1}, "a score cannot be named"),
        ({"loss": 1}, 'must include "error"'),
        ({"error": [1, 2]}, "must be one number"),
    ],
)
def test_scores_that_do_not_fit_end_the_sweep_at_once(scores, message, log):
    class Odd(Logged):
        def trial(self, model, seed=None):
            return super().trial(model, seed)._replace(scores=scores)

    with pytest.raises(InputError, match=message):
        qr.sweep(lambda label: (small()[0], Odd(str(log), label, 0.3)), {"label": [0]}, workers=1)
    assert len(runs(log)) <= 2


def test_a_huge_grid_is_refused():
    with pytest.raises(SizeError):
        qr.sweep(small, {"delay": range(10**4), "shots": range(10**4)})


def test_jobs_begin_before_xarray_is_loaded():
    code = "import sys, qreverb as qr; qr.tasks, qr.sweep; assert 'xarray' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
