"""Forecasts are judged on values that ``outlook`` never saw."""

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.errors import InputError
from qreverb.forecasts.forecasters import Forecasters, learner


def growing_walk(seed, steps=800):
    return 100 * np.exp(np.random.default_rng(seed).normal(0.004, 0.02, steps).cumsum())


def rising_seasons(seed, steps=400):
    t = np.arange(steps)
    noise = np.random.default_rng(seed).normal(0, 0.2, steps).cumsum()
    return 300 + 0.1 * t + 3 * np.sin(2 * np.pi * t / 12) + noise


@pytest.mark.parametrize(("draw", "share"), [(growing_walk, 1.2), (rising_seasons, 0.4)])
def test_errors_and_bands_at_later_origins(draw, share):
    series = np.array([draw(seed) for seed in range(40)])
    past, truth = series[:, :-3], series[:, -3:]
    found = [qr.outlook(None, each, 3) for each in past]
    forecast, low, high = (np.array([r[k] for r in found]) for k in ("forecast", "low", "high"))
    errors, naive = abs(forecast / truth - 1), abs(past[:, -1:] / truth - 1)
    assert (errors.mean(axis=0) < share * naive.mean(axis=0)).all()
    assert 0.7 < np.mean((low <= truth) & (truth <= high)) < 0.9


@pytest.mark.parametrize(("steps", "horizon"), [(30, 12), (60, 24)])
def test_a_band_from_few_origins_still_covers(steps, horizon):
    walks = np.random.default_rng(0).normal(size=(60, steps + horizon)).cumsum(axis=1)
    found = [(qr.outlook(None, walk[:steps], horizon), walk[steps:]) for walk in walks]
    assert 0.7 < np.mean([(r["low"] <= truth) & (truth <= r["high"]) for r, truth in found]) < 0.9


@pytest.mark.parametrize("series", [[3.0] * 50, [*range(10), *[3.0] * 60]])
def test_a_series_at_rest_stays_there(series):
    np.testing.assert_allclose(qr.outlook(None, series, 4)["forecast"], 3, atol=0.01)


def test_a_band_follows_the_size_of_the_latest_changes():
    steps = np.random.default_rng(0).normal(size=1000) * np.repeat([1, 10], [850, 150])
    result = qr.outlook("last_value", steps.cumsum(), 4)
    expected = 12.8 * np.sqrt([1, 2, 3, 4])  # 80% of a normal variable is within 1.28 deviations.
    np.testing.assert_allclose(result["high"] - result["forecast"], expected, rtol=0.3)


def test_chaos_goes_to_a_reservoir():
    series = qr.tasks.MackeyGlass().data(seed=0).x_train
    result = qr.outlook(None, series[:-20], 20)
    assert result.chosen in ("esn", "delay_line")
    np.testing.assert_allclose(result["forecast"], series[-20:], atol=0.01)


def test_your_model_is_used_and_scored_beside_the_others():
    wave = 50 + 20 * np.sin(0.3 * np.arange(305))
    result = qr.outlook(qr.ReservoirComputer(qr.DelayLine(2, 1)), wave[:300], 5)
    assert result.chosen in ("model", "model_changes")
    np.testing.assert_allclose(result["forecast"], wave[300:], atol=1e-3)
    errors = result["error"].sel(realization=0, horizon=5)
    assert errors.sel(model="model") < 1e-9 < 0.9 < errors.sel(model="constant")
    assert {"polynomial", "delay_line", "esn", "last_season"} < set(result["model"].values)


@pytest.mark.parametrize("season", [4, 7, 12, 24, 52])
def test_the_season_is_found_and_repeated(season):
    rng = np.random.default_rng(season)
    series = np.tile(rng.normal(size=season), 20) + rng.normal(0, 0.2, 20 * season)
    result = qr.outlook("last_season", series, season + 2)
    assert result.season == season
    assert np.array_equal(result["forecast"], np.resize(series[-season:], season + 2))


def test_no_forecaster_sees_past_its_origin():
    series, origins = rising_seasons(0), np.arange(200, 300)
    later = series + 0.05 * (np.arange(400) > 250)
    network = learner(qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)), qr.tasks.Forecast(series))
    one, other = (
        np.array(
            [
                on.series(network, origins),
                on.changes(network, origins),
                on.changes(on.delay_line, origins),
            ]
        )
        for on in (Forecasters(series, 5), Forecasters(later, 5))
    )
    np.testing.assert_allclose(one[:, :51], other[:, :51], rtol=1e-9)
    assert (one[:, 51] != other[:, 51]).all()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_units_do_not_matter(scale):
    series = rising_seasons(1) - 320
    one, other = qr.outlook(None, series, 4), qr.outlook(None, scale * series, 4)
    np.testing.assert_allclose(other["high"], scale * one["high"], rtol=1e-6)


def test_counts_are_not_forecast_below_zero():
    result = qr.outlook(None, np.random.default_rng(0).poisson(0.3, 200), 3)
    assert result["low"].min() == 0 < result["high"].min()


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_shortest_series(horizon):
    series = growing_walk(0, 2 * horizon + 4)
    assert np.isfinite(qr.outlook(None, series, horizon)["high"]).all()
    with pytest.raises(InputError, match="too short"):
        qr.outlook(None, series[1:], horizon)


def test_of_a_long_series_the_end_is_used():
    series = np.random.default_rng(0).normal(size=200_000).cumsum()
    result = qr.outlook(None, series, 2)
    assert (result.steps, result.origins) == (20_000, 2000)
    np.testing.assert_allclose(result["forecast"], series[-1], atol=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_new_level_within_the_last_horizon_is_followed(seed):
    series = np.random.default_rng(seed).normal(10, 1, 300) + 40 * (np.arange(300) >= 292)
    assert abs(qr.outlook(None, series, 12)["forecast"] - 50).max() < 15


def test_a_series_that_has_just_reached_zero_goes_on_falling():
    result = qr.outlook(None, np.arange(99.0, -1, -1), 3)
    np.testing.assert_allclose(result["forecast"], [-1, -2, -3], atol=1e-3)


def test_a_fill_value_is_refused():
    series = np.where(np.arange(60) % 25 == 3, -99.99, rising_seasons(0, 60))
    with pytest.raises(InputError, match=r"series\[3\]: -99.99 seems to stand for a missing"):
        qr.outlook(None, series, 1)
    assert qr.outlook("last_value", series, 1, keep_extremes=True)["forecast"] == series[-1]


def test_the_newest_first_is_not_forecast_backwards():
    series = pd.Series(np.arange(60.0), pd.date_range("2020", periods=60))
    with pytest.raises(InputError, match="oldest row first"):
        qr.outlook(None, series[::-1], 1)
