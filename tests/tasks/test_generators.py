"""Each generator against its definition, worked out here by other means."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import qreverb as qr
from qreverb import tasks
from qreverb.errors import DivergenceError, InputError
from qreverb.tasks import signals

TIGHT = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-13}


USUAL = (0.3, 0.05, 1.5, 0.1)


@pytest.mark.parametrize(
    ("task", "coefficients", "squash"),
    [
        (tasks.Narma(10), USUAL, float),
        (tasks.Narma(20), (0.3, 0.05, 1.5, 0.01), np.tanh),
        (tasks.Narma(30), (0.2, 0.04, 1.5, 0.001), float),
        (tasks.Narma(10).replace(order=30), (0.2, 0.04, 1.5, 0.001), float),
        (tasks.Narma(2, coefficients=USUAL), USUAL, float),
        (tasks.Narma(30, coefficients=USUAL), USUAL, np.tanh),
    ],
)
def test_narma_obeys_its_recurrence(task, coefficients, squash):
    (u, following), order, (a, b, c, d) = task.draw(300, seed=1), task.order, coefficients
    y = np.concatenate([[0], following])
    for t in range(order, 300):
        window = y[t - order + 1 : t + 1]
        right = a * y[t] + b * y[t] * window.sum() + c * u[t - order + 1] * u[t] + d
        assert y[t + 1] == pytest.approx(squash(right), abs=1e-14)
    assert 0 <= u.min() < 0.02 < 0.48 < u.max() <= 0.5


def test_narma_2_is_the_benchmark_of_that_name():
    u, following = tasks.Narma(2).draw(300, seed=1)
    y = np.concatenate([[0, 0], following])
    expected = 0.4 * y[1:-1] + 0.4 * y[1:-1] * y[:-2] + 0.6 * u**3 + 0.1
    np.testing.assert_allclose(following, expected, rtol=1e-14)


def test_no_order_of_narma_saturates():
    draws = {order: tasks.Narma(order).draw(5000, seed=0)[1][300:] for order in range(3, 70)}
    assert all(y.mean() < 0.5 and y.std() > 0.07 for y in draws.values())
    assert (draws[30].mean(), draws[30].std()) == pytest.approx((0.16, 0.09), abs=0.01)


def test_narma_never_returns_a_runaway():
    assert all(tasks.Narma().draw(20_000, seed)[1].max() < 3 for seed in range(20))
    with pytest.raises(DivergenceError, match="saturate"):
        tasks.Narma(30, coefficients=USUAL, saturate=False).data(seed=0)


@pytest.mark.parametrize("delay", [17, 17.33, 30])
def test_mackey_glass_equals_the_method_of_steps(delay):
    past, pieces = (lambda t: [1.2]), []
    for begin in delay * np.arange(8):

        def slope(t, x, past=past):
            return 0.2 * past(t - delay)[0] / (1 + past(t - delay)[0] ** 10) - 0.1 * x

        past = solve_ivp(slope, (begin, begin + delay), past(begin), dense_output=True, **TIGHT).sol
        pieces.append(past)
    expected = [pieces[int(t // delay)](t)[0] for t in range(130)]
    found = signals.mackey_glass(1.2, delay, 0.1, 1290)[::10]
    np.testing.assert_allclose(found, expected, atol=1e-8 if delay % 1 == 0 else 1e-5)


def test_mackey_glass_samples_obey_the_equation():
    x = tasks.MackeyGlass(interval=0.5).draw(2000, seed=3)
    slope = (x[:-4] - 8 * x[1:-3] + 8 * x[3:-1] - x[4:])[34:] / 6
    now, delayed = x[36:-2], x[2:-36]
    np.testing.assert_allclose(slope, 0.2 * delayed / (1 + delayed**10) - 0.1 * now, atol=2e-5)
    assert (x.min(), x.max()) == pytest.approx((0.42, 1.32), abs=0.02)


def test_lorenz_follows_an_adaptive_solver():
    def flow(_, v):
        return 10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]

    found = tasks.Lorenz(interval=0.025).draw(81, seed=0)
    expected = solve_ivp(flow, (0, 2), found[0], t_eval=np.linspace(0, 2, 81), **TIGHT).y.T
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_parity_and_recall():
    bits, parity = tasks.Parity(3, delay=2).draw(100, seed=0)
    assert parity[4:].tolist() == [sum(bits[t - 4 : t - 1]) % 2 for t in range(4, 100)]
    inputs, recalled = tasks.DelayedRecall([0, 7]).draw(100, seed=0)
    np.testing.assert_array_equal(recalled[7:], np.stack([inputs[7:], inputs[:-7]], axis=1))


def test_sine_square_is_whole_periods():
    inputs, labels = (each.reshape(-1, 8) for each in tasks.SineSquare().draw(8000, seed=0))
    half = 0.5**0.5
    shapes = np.array([[0, half, 1, half, 0, -half, -1, -half], [1, 1, 1, 1, -1, -1, -1, -1]])
    np.testing.assert_allclose(inputs, shapes[labels[:, 0].astype(int)], atol=1e-15)
    assert not np.ptp(labels, axis=1).any()
    assert labels.mean() == pytest.approx(0.5, abs=0.05)


def test_the_channel_has_its_echoes_and_its_noise():
    clean, targets = tasks.ChannelEqualization(snr=400).draw(5000, seed=0)
    d = {lag: np.roll(targets, -2 - lag) for lag in range(-7, 3)}
    q = 0.08 * d[2] - 0.12 * d[1] + d[0] + 0.18 * d[-1] - 0.1 * d[-2] + 0.09 * d[-3]
    q += -0.05 * d[-4] + 0.04 * d[-5] + 0.03 * d[-6] + 0.01 * d[-7]
    np.testing.assert_allclose(clean[9:-9], (q + 0.036 * q**2 - 0.011 * q**3)[9:-9], atol=1e-12)
    assert set(targets) == {-3, -1, 1, 3}
    task = tasks.ChannelEqualization(snr=12)
    noise = task.draw(5000, seed=0)[0] - clean
    assert 10 * np.log10(np.mean(clean**2) / noise.var()) == pytest.approx(12, abs=0.3)
    assert task.score(np.array([-3, -1, 1, 3]), np.array([-9, -0.1, 2.1, 2.1]))["error"] == 0.25


@pytest.mark.parametrize("horizon", [1, [2, 9]])
def test_no_scored_forecast_starts_before_the_last_target_of_training(horizon):
    data = tasks.Forecast(np.arange(200), horizon=horizon).data()
    np.testing.assert_array_equal(data.y_test, np.add.outer(data.x_test, horizon))
    assert data.x_test[0] == data.x_train[-1] + 1
    assert data.x_test[data.gap] == data.y_train.max()
    assert data.y_test.max() == 199


@pytest.mark.parametrize("closed_loop", [False, True])
def test_forecasts_are_aligned_with_their_truth(closed_loop):
    task = tasks.Forecast(np.sin(0.3 * np.arange(300)), horizon=[1, 7], closed_loop=closed_loop)
    assert task.trial(qr.ReservoirComputer(qr.DelayLine(2, 1))).scores["error"].max() < 1e-18


def test_later_values_change_no_earlier_estimate():
    series = tasks.MackeyGlass().draw(500, seed=0)
    model, spoiled = qr.ReservoirComputer(qr.EchoStateNetwork(seed=0)), series.copy()
    spoiled[-40:] *= 50
    trials = (tasks.Forecast(each, horizon=5).trial(model) for each in (series, spoiled))
    np.testing.assert_array_equal(*(trial.estimate[:-35] for trial in trials))


def test_baselines_win_where_they_should_and_at_equal_size():
    model = qr.ReservoirComputer(qr.GaussianLoop(n_modes=5, shots=None))
    task = tasks.DelayedRecall(3, train=600, test=300)
    result = qr.compare(model, task, realizations=2)
    errors = result["error"].mean("realization")
    assert errors.sel(model="delay_line") < 1e-20
    np.testing.assert_allclose(errors.sel(model=["constant", "polynomial"]), 1, atol=0.06)
    np.testing.assert_allclose(
        result["error"].sel(model="model"),
        qr.evaluate(model, task, realizations=2, seed=0)["error"],
    )
    for baseline in tasks.baselines(task, result.attrs["n_features"]).values():
        assert baseline.reservoir.transform([0.5]).size <= 15 == result.attrs["n_features"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tasks.Forecast([1, 2, 3, 4]), "too short"),
        (lambda: tasks.MackeyGlass(horizon=0), "horizon"),
        (lambda: tasks.MackeyGlass(train=10**10), "GiB"),
        (lambda: tasks.DelayedRecall(300), "washout"),
        (lambda: tasks.Series(range(50), range(49)), "as many steps"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
