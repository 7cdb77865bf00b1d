import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.errors import InputError
from tests.sweeps.cases import small


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result():
    grid = {"feedback_gain": [3, 0.3], "delay": [2, 0, 1]}
    return qr.sweep(
        lambda **point: small(scaling="radius", **point), grid, realizations=12, seed=0, workers=1
    )


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_show_means_bands_and_failures(result, ax):
    assert qr.plot.curves(result, "delay", ax=ax) is ax
    errors = result["error"].sel(feedback_gain=0.3).sortby("delay").values
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.c_[range(3), errors.mean(axis=1)])
    top = errors.mean(axis=1) + errors.std(axis=1, ddof=1) / 12**0.5
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())
    failed = int((result["failure"] != "").sum())
    assert failed
    assert legend(ax) == [f"3 ({failed} failed)", "0.3"]


def test_heat_map_shows_means_and_failures(result, ax):
    assert qr.plot.heat_map(result, "delay", "feedback_gain", ax=ax) is ax
    summary = qr.summarize(result).sortby(["delay", "feedback_gain"])
    np.testing.assert_allclose(ax.images[0].get_array(), summary["mean"])
    counts = [int(text.get_text().split()[0]) for text in ax.texts]
    assert counts == summary["failed"].values[1].tolist()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1", "2"]


def test_a_result_in_which_all_failed_still_draws(result, ax):
    lost = result.assign(failure=result["failure"].copy(data=np.full((2, 3, 12), "diverged")))
    qr.plot.curves(lost, "delay", ax=ax)
    qr.plot.heat_map(lost, "delay", "feedback_gain", ax=ax.figure.add_subplot())
    ax.figure.draw_without_rendering()
    assert legend(ax) == ["3 (36 failed)", "0.3 (36 failed)"]


def test_labels_stay_text(result, ax):
    qr.plot.curves(result.assign_coords(feedback_gain=[r"$\oops$", "_hidden"]), "delay", ax=ax)
    ax.figure.draw_without_rendering()
    assert legend(ax)[1].endswith("_hidden")


def test_an_axis_that_is_missing_or_left_over_is_named(result, ax):
    with pytest.raises(InputError, match="one of feedback_gain, delay"):
        qr.plot.curves(result, "shots", ax=ax)
    with pytest.raises(InputError, match="choose one value of 'extra'"):
        qr.plot.heat_map(result.expand_dims(extra=2), "delay", "feedback_gain", ax=ax)


def test_series_draws_both_and_the_band(ax):
    truth = np.arange(5.0)
    qr.plot.series(truth, truth[:, None] + 1, interval=(truth, truth + 2), ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == 6
    with pytest.raises(InputError, match=r"estimate must have shape \(5,\)"):
        qr.plot.series(truth, truth[1:], ax=ax)


def test_ellipses_lie_one_standard_deviation_out(ax):
    states = qr.states.random(3, n_modes=2, seed=0)
    qr.plot.ellipses(states, mode=1, labels="abc", ax=ax)
    for state, line in zip(states, ax.lines[1:], strict=True):
        points = line.get_xydata()
        np.testing.assert_allclose((points @ np.linalg.inv(state[2:, 2:]) * points).sum(1), 1)
    assert legend(ax) == ["vacuum", "a", "b", "c"]


def test_curves_run_along_a_tasks_own_axis(ax):
    task = qr.tasks.DelayedRecall([0, 1, 2], train=100, test=50)
    result = qr.evaluate(qr.ReservoirComputer(qr.DelayLine(2, 1)), task, realizations=2, seed=0)
    (line,) = qr.plot.curves(result, "delay", ax=ax).lines
    np.testing.assert_allclose(line.get_ydata(), result["error"].mean("realization"))


def test_medians_have_a_band_between_the_quartiles(result, ax):
    qr.plot.curves(result, "delay", average="median", ax=ax)
    errors = result["error"].sel(feedback_gain=0.3).sortby("delay").values
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.median(errors, axis=1))
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(np.quantile(errors, 0.75, axis=1).max())
    survivors = result["error"].where(result["failure"] == "").median("realization")
    np.testing.assert_allclose(qr.summarize(result, average="median")["median"], survivors)


@pytest.mark.parametrize(
    ("labels", "scale"),
    [
        ([1, 10, 100], "log"),
        ([1, 2, 4, 8, 16], "log"),
        (range(1, 30), "linear"),
        ([-0.001, -0.01, -0.1, -1], "symlog"),
        ([0, 1e-3, 1e-2, 1e-1], "symlog"),
        ([-10, -1, -0.1, 0, 0.1, 1, 10], "symlog"),
        (np.linspace(-2, 0, 21), "linear"),
        (np.linspace(-0.3, 0.7, 11), "linear"),
        ([0], "linear"),
    ],
)
def test_the_axis_is_the_one_that_spaces_the_points_evenly(labels, scale, ax):
    values = xr.DataArray(np.arange(len(labels)), {"kerr": list(labels)})
    assert qr.plot.curves(values, "kerr", ax=ax).get_xscale() == scale
    ax.figure.draw_without_rendering()
    assert ax.get_xlim()[0] <= min(labels) <= max(labels) <= ax.get_xlim()[1]


def test_any_dataset_of_the_right_shape_is_drawn(ax):
    values = np.arange(-2, 4).reshape(2, 3)
    table = xr.Dataset({"gain": (("a", "b"), values), "other": ("a", [1, 2])})
    qr.plot.curves(table, "b", score="gain", xscale="log", yscale="log", ax=ax)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], values)
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "symlog")
    repeated = table[["gain"]].expand_dims(realization=3)
    image = qr.plot.heat_map(repeated, "b", "a", limits=(0, 2), ax=ax.figure.add_subplot()).images[
        0
    ]
    np.testing.assert_array_equal(image.get_array(), values)
    assert (image.get_clim(), image.colorbar.extend) == ((0, 2), "both")
    with pytest.raises(InputError, match="score must be one of gain, other"):
        qr.plot.curves(table, "b", ax=ax)
    with pytest.raises(InputError, match="positive values"):
        qr.plot.heat_map(repeated, "b", "a", scale="log", ax=ax)


def test_one_realization_of_a_sweep_is_drawn_without_its_failures(result, ax):
    qr.plot.curves(one := result.isel(realization=0), "delay", ax=ax)
    np.testing.assert_allclose(
        ax.lines[1].get_ydata(), one["error"].sel(feedback_gain=0.3).sortby("delay")
    )


def test_close_labels_and_dates_can_be_read(ax):
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]")
    values = xr.DataArray(np.ones((2, 2)), {"day": days, "frequency": [3.14161e10, 3.14162e10]})
    qr.plot.heat_map(values, "frequency", "day", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["3.14161e+10", "3.14162e+10"]
    assert ax.get_yticklabels()[1].get_text() == "2020-01-02"


def test_a_median_survives_an_infinite_score():
    scores = xr.Dataset({"error": ("realization", [1, 1, np.inf])})
    summary = qr.summarize(scores, average="median")
    assert (summary["median"], summary["upper_quartile"]) == (1, np.inf)
