"""Forecasts in closed loop."""

import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import DivergenceError, InputError
from qreverb.learning import forecasting, steadying

WAVE = 40 + 7 * np.sin(0.3 * np.arange(700))
NETWORK = qr.EchoStateNetwork(n_units=40, seed=0)
LOOP = qr.GaussianLoop(n_modes=5, shots=None, seed=0)
MODELS = {
    "network": qr.ReservoirComputer(NETWORK),
    "sparse leaky network": qr.ReservoirComputer(NETWORK.replace(n_units=120, leak_rate=0.6)),
    "delay line": qr.ReservoirComputer(qr.DelayLine(2, 1)),
    "loop": qr.ReservoirComputer(qr.Encoded(LOOP, "photons")),
    "cascade": qr.Cascade(LOOP, NETWORK),
}


def trained(model, series):
    return model.replace().fit(series[:-1], series[1:])


def by_hand(live, value, steps):
    values = []
    for _ in range(steps):
        values.append(value := live.push(np.asarray(value)[None])[0])
    return np.array(values)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_first_value_is_the_first_not_yet_seen(model):
    model = trained(model, WAVE[:600])
    assert np.allclose(model.forecast(50), WAVE[600:650], atol=1e-2)
    assert np.array_equal(model.forecast(5), model.forecast(50)[:5])
    assert model.forecast(0).shape == (0,)


@pytest.mark.parametrize(
    "reservoir",
    [NETWORK, NETWORK.replace(activation="softplus", scaling="norm"), LOOP.replace(shots=10**6)],
)
def test_a_forecast_equals_feeding_a_stream_by_hand(reservoir):
    series = qr.tasks.Lorenz().draw(1000, seed=0)
    model = trained(qr.ReservoirComputer(reservoir, readout=qr.Ridge(1e-4)), series)
    assert np.allclose(model.forecast(20), by_hand(model.stream(), series[-1], 20), atol=1e-8)


def test_a_stream_forecasts_from_its_last_push_and_does_not_move():
    model = trained(MODELS["delay line"], WAVE[:300])
    live = model.stream()
    assert np.array_equal(live.forecast(3), model.forecast(3))
    live.push(WAVE[299:400])
    live.push([])
    assert np.allclose(live.forecast(30), WAVE[400:430])
    assert np.allclose(live.push(WAVE[400:402]), WAVE[401:403])

    fresh = model.stream(series=0)
    with pytest.raises(InputError, match="push its values first"):
        fresh.forecast(1)
    fresh.push(WAVE[5:20])
    assert np.allclose(fresh.forecast(4), WAVE[20:24])


def test_several_series_forecast_from_the_last():
    parts = [WAVE[400:500], WAVE[:250]]
    model = MODELS["delay line"].replace().fit([x[:-1] for x in parts], [x[1:] for x in parts])
    assert np.allclose(model.forecast(10), WAVE[250:260])


def test_states_are_forecast_as_states():
    states = qr.states.squeezed_thermal(1, 0.5, 0.4 * np.arange(330))
    forecast = trained(qr.ReservoirComputer(LOOP), states[:300]).forecast(30)
    assert np.allclose(forecast, states[300:], atol=1e-6)


@pytest.mark.parametrize("series", [np.arange(400.0), np.full(400, 3.0), np.arange(400) % 2])
def test_trends_constants_and_short_cycles_go_on(series):
    assert np.allclose(trained(MODELS["delay line"], series[:100]).forecast(300), series[100:])


def test_divergence_names_its_step():
    series = 1.1 ** np.arange(120)
    model = trained(qr.ReservoirComputer(qr.DelayLine(1, 1), washout=0), series[:60])
    step = np.argmax(series[60:] > series[59] + 10 * (series[59] - series[1]))
    with pytest.raises(DivergenceError, match=f"at step {step} "):
        model.forecast(60)
    assert np.allclose(model.forecast(step), series[60 : 60 + step])
    assert np.allclose(model.forecast(60, limit=np.inf), series[60:])
    with pytest.raises(DivergenceError, match="at step"):
        model.forecast(10_000, limit=np.inf)


@pytest.mark.parametrize("shift", [0, 2, 10])
def test_a_model_trained_for_another_horizon_refuses(shift):
    model = qr.ReservoirComputer(NETWORK).fit(WAVE[:500], WAVE[shift : 500 + shift])
    with pytest.raises(InputError, match="one step later"):
        model.forecast(5)


def test_noise_on_the_inputs_of_training_is_allowed():
    noisy = WAVE[:599] + np.random.default_rng(0).normal(0, 0.1, 599)
    forecast = qr.ReservoirComputer(NETWORK).fit(noisy, WAVE[1:600]).forecast(20)
    assert np.allclose(forecast, WAVE[600:620], atol=0.5)


@pytest.mark.parametrize("period", [60, 300, 1000])
@pytest.mark.parametrize("noisy_targets", [False, True])
def test_noise_that_hides_a_slow_series_steps_is_allowed(period, noisy_targets):
    wave = np.sin(2 * np.pi / period * np.arange(3010))
    for seed in range(10):
        noise = np.random.default_rng(seed).normal(0, 0.05, (2, 2999))
        targets = wave[1:3000] + noisy_targets * noise[1]
        forecast = qr.ReservoirComputer(NETWORK).fit(wave[:2999] + noise[0], targets).forecast(10)
        assert np.allclose(forecast, wave[3000:], atol=0.2)


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize(
    ("series", "noise"), [(WAVE, 0.35), (WAVE[:14], 0), (np.arange(700.0) // 200, 0)]
)
def test_another_horizon_is_told_through_noise_and_from_few_steps(series, noise, shift):
    inputs = series[:-2] + np.random.default_rng(0).normal(0, noise, len(series) - 2)
    model = qr.ReservoirComputer(NETWORK).fit(inputs, series[shift:][: len(inputs)])
    with pytest.raises(InputError, match="one step later"):
        model.forecast(5)


def test_default_forecasts_of_mackey_glass_stay_on_the_attractor():
    def survivors(readout):
        count = 0
        for seed in range(8):
            series = qr.tasks.MackeyGlass().draw(3000, seed)
            model = qr.ReservoirComputer(qr.EchoStateNetwork(seed=seed), readout=readout)
            try:
                count += 0.15 < trained(model, series).forecast(1000).std() < 0.3
            except DivergenceError:
                continue
        return count

    assert survivors(None) >= 7
    assert survivors(qr.ValidatedRidge(steady=False)) <= 4


def test_only_a_forecast_makes_trial_forecasts(monkeypatch):
    series, trials, forecast = qr.tasks.MackeyGlass().draw(3000, 1), [], steadying.forecast
    monkeypatch.setattr(steadying, "forecast", lambda *given: trials.append(1) or forecast(*given))
    model = trained(qr.ReservoirComputer(qr.EchoStateNetwork(seed=1)), series)
    plain = trained(model.replace(readout=qr.ValidatedRidge(steady=False)), series)
    assert not trials
    first, n_trials = model.forecast(500), len(trials)
    assert np.array_equal(model.stream().forecast(500), first)
    assert len(trials) == n_trials > 1
    assert np.array_equal(model.readout_.weights, plain.readout_.weights)
    steadied = model.steadied()
    assert steadied.strengths_ > model.strengths_
    assert np.allclose(by_hand(steadied.stream(), series[-1], 50), first[:50], atol=1e-6)


def test_forecasts_between_updates_keep_the_first_penalty_and_need_no_trials(monkeypatch):
    series = qr.tasks.MackeyGlass().draw(3100, 1)
    model = trained(qr.ReservoirComputer(qr.EchoStateNetwork(seed=1)), series[:3000])
    steadied = model.steadied()
    monkeypatch.setattr(steadying, "forecast", None)
    for begin in range(2999, 3099, 20):
        for each in (model, steadied):
            each.partial_fit(series[begin : begin + 20], series[begin + 1 : begin + 21])
        assert np.array_equal(model.forecast(20), steadied.forecast(20))
    assert steadied.strengths_ > model.strengths_


def test_a_stream_forecasts_with_the_steadied_readout_alone(tmp_path):
    series = qr.tasks.MackeyGlass().draw(3000, 1)
    model = trained(qr.ReservoirComputer(qr.EchoStateNetwork(seed=1)), series)
    live = model.stream()
    assert live.push(series[-1:]) == model.predict(series[-1:]) != model.forecast(1)
    qr.save(live, tmp_path / "live")
    assert np.array_equal(qr.load(tmp_path / "live").forecast(300), model.forecast(300))


def test_a_stream_that_needs_no_steadying_is_saved_without_statistics(tmp_path):
    noise = np.random.default_rng(0).random(600)
    qr.save(trained(qr.ReservoirComputer(NETWORK), noise).stream(), tmp_path / "live")
    assert qr.load(tmp_path / "live").fit.statistics is None


@pytest.mark.parametrize("unit", [1e-170, 1e100])
def test_another_horizon_is_told_in_any_unit(unit):
    series = unit * qr.tasks.MackeyGlass().draw(502, 0)
    assert forecasting.History.of(series[:-2], series[2:]).rival > 10
