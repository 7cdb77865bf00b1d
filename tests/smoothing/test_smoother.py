import numpy as np
import pytest
from scipy.signal import lfilter

import qreverb as qr
from qreverb.core.memoryless import Identity
from qreverb.errors import InputError, NotFittedError
from qreverb.gaussian.quantities import QUANTITIES
from qreverb.smoothing.stream import Interval

STATES = qr.tasks.Recall("state", washout=0, train=3000).data(seed=0)
TRAIN, TEST = STATES.x_train, STATES.x_test
LOOP = qr.GaussianLoop(seed=0)


def recalled(model, states=None, split=3000, level=0.95):
    """Fit, and return the intervals of the rest beside the truth."""
    states = np.concatenate([TRAIN, TEST]) if states is None else states
    found = model.fit(states[:split]).interval(states[split:], level)
    function = model.quantity if callable(model.quantity) else QUANTITIES[model.quantity].function
    return found, function(states[split - model.delay : len(states) - model.delay])


def coverage(found, truth):
    return np.mean((found.low <= truth) & (truth <= found.high))


def error(found, truth):
    return np.mean((found.estimate - truth) ** 2) / truth.var(axis=0).mean()


@pytest.mark.parametrize(
    ("quantity", "gain"), [("state", 30), ("trace", 20), ("determinant", 30), ("entanglement", 30)]
)
def test_beats_the_hybrid_on_the_same_measurements(quantity, gain):
    task = qr.tasks.Recall(quantity, 5, link_delay=0 if quantity == "trace" else None)
    errors = [
        qr.evaluate(preset(task), task, realizations=6, seed=0, workers=1)["error"].mean()
        for preset in (qr.presets.hybrid, qr.presets.smoother)
    ]
    assert errors[0] > gain * errors[1]


@pytest.mark.parametrize(
    "device",
    [
        {"shots": 1000},
        {"shots": 10**7},
        {"loss": 0.2, "efficiency": 0.7, "electronic_noise": 0.3},
        {"loss": 0.5},
        {"efficiency": 0.3},
        {"electronic_noise": 5, "shots": 1000},
        {"n_modes": 3},
        {"n_modes": 14},
        {"reflectivity": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("quantity", ["state", "determinant"])
def test_intervals_are_calibrated(device, quantity):
    model = qr.Smoother(qr.GaussianLoop(seed=1, **device), quantity, delay=3)
    assert 0.92 < coverage(*recalled(model)) < 0.98


def test_other_levels_are_calibrated():
    assert coverage(*recalled(qr.Smoother(LOOP, delay=2), level=0.5)) == pytest.approx(
        0.5, abs=0.04
    )


def test_a_slow_loop_is_as_good_as_any():
    loops = [qr.GaussianLoop(seed=seed) for seed in range(60)]
    slowest = max(loops, key=lambda loop: np.abs(np.linalg.eigvals(loop.symplectics[0])).max())
    assert 0.4 * np.abs(np.linalg.eigvals(slowest.symplectics[0])).max() ** 2 > 0.97
    found, truth = recalled(qr.Smoother(slowest, "trace", delay=5))
    assert error(found, truth) < 4e-4
    assert 0.92 < coverage(found, truth) < 0.98


def test_exact_features_give_the_states():
    found, truth = recalled(qr.Smoother(LOOP.replace(shots=None), delay=4))
    np.testing.assert_allclose(found.estimate, truth, atol=1e-3)
    assert (found.high - found.low).max() < 0.01
    assert coverage(found, truth) > 0.95


@pytest.mark.parametrize("shots", [10**5, None])
def test_a_hidden_direction_gets_the_prior_and_a_wide_interval(shots):
    x_only = qr.GaussianLoop(crystals=[np.eye(6)] * 2, shots=shots, seed=0)
    rng = np.random.default_rng(0)
    states = np.zeros((4000, 2, 2))
    states[:, 0, 0], states[:, 1, 1] = rng.normal(10, 1, (2, 4000))
    found, truth = recalled(qr.Smoother(x_only, delay=2), states)
    np.testing.assert_allclose(found.estimate[:, 0, 0], truth[:, 0, 0], atol=0.4)
    np.testing.assert_allclose(found.estimate[:, 1, 1], 10, atol=0.25)
    # It is a little wider than the prior, since the run's own mean is uncertain too.
    widths = (found.high - found.low)[:, 1, 1] / (2 * 1.96)
    assert 0.94 < widths.min() <= np.median(widths) < 1.06


@pytest.mark.parametrize("n_modes", [2, 3])
def test_general_states_of_several_modes(n_modes):
    states = qr.states.random(3400, n_modes, seed=0)
    found, truth = recalled(qr.Smoother(LOOP, delay=4), states)
    assert qr.states.is_physical(found.estimate).all()
    assert error(found, truth) < 0.1
    assert 0.93 < coverage(found, truth) < 0.97


def test_correlation_in_time_is_used():
    rng = np.random.default_rng(0)
    drift = lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=(3, 5000)))
    states = qr.states.squeezed_thermal(2 * np.exp(0.3 * drift[0]), 0.4 + 0.1 * drift[1], drift[2])
    model = qr.Smoother(LOOP.replace(shots=1000), delay=3)
    found, truth = recalled(model, states, 4000)
    assert 0.91 < coverage(found, truth) < 0.98
    shuffled = np.concatenate([rng.permutation(states[:4000]), states[4000:]])
    assert error(found, truth) < 0.5 * error(recalled(model, shuffled, 4000)[0], truth)


def test_own_function():
    def least_and_greatest_variance(states):
        return np.linalg.eigvalsh(states)

    found, truth = recalled(qr.Smoother(LOOP, least_and_greatest_variance, delay=3))
    assert found.estimate.shape == (1000, 2)
    assert error(found, truth) < 1e-3
    assert 0.92 < coverage(found, truth) < 0.98


def test_pure_states_stay_physical_and_inside_their_intervals():
    rng = np.random.default_rng(0)
    states = qr.states.squeezed_thermal(0, rng.uniform(0, 0.75, 3300), rng.uniform(0, 6.3, 3300))
    assert qr.states.is_physical(recalled(qr.Smoother(LOOP, delay=3), states)[0].estimate).all()
    found, _ = recalled(qr.Smoother(LOOP, "purity", delay=3), states)
    assert found.high.max() <= 1 + 1e-9
    assert np.mean(found.high > 1 - 1e-6) > 0.95


def test_many_delays_equal_each_alone():
    delays = [40, 0, 3, 7]
    together = qr.Smoother(LOOP, delay=delays).fit(TRAIN).interval(TEST[:50])
    assert together.estimate.shape == (50, 4, 2, 2)
    for column, delay in enumerate(delays):
        alone = qr.Smoother(LOOP, delay=delay).fit(TRAIN).interval(TEST[:50])
        np.testing.assert_allclose(np.array(together)[:, :, column], alone, atol=1e-3)


def test_long_delays_lose_nothing():
    near, far = (error(*recalled(qr.Smoother(LOOP, "trace", delay))) for delay in (5, 200))
    assert far < 1.15 * near


@pytest.mark.parametrize("quantity", ["state", "purity"])
def test_is_a_causal_reservoir(quantity):
    model = qr.Smoother(LOOP, quantity, delay=[0, 9]).fit(TRAIN)
    qr.testing.check_reservoir(model.as_reservoir(), TEST[:40], tolerance=1e-7)


def test_streams_equal_whole_series():
    model = qr.Smoother(LOOP, "determinant", delay=8).fit(TRAIN)
    whole, live = model.interval(TEST[:30]), model.stream()
    np.testing.assert_allclose(whole.estimate, model.predict(TEST[:30]))
    np.testing.assert_allclose(live.push(TEST[:10]), whole.estimate[:10], rtol=1e-7)
    assert live.push_interval(TEST[:0]).low.shape == (0,)
    for step in range(10, 30):
        found = live.push_interval(TEST[step : step + 1])
        np.testing.assert_allclose(np.ravel(found), np.array(whole)[:, step], rtol=1e-7)


def test_several_series_and_honest_starts_from_rest():
    model = qr.Smoother(LOOP, delay=2).fit(list(TRAIN.reshape(3, 1000, 2, 2)))
    series = list(TEST.reshape(50, 20, 2, 2))
    found = Interval(*np.stack(model.interval(series), axis=1)[:, :, 2:])
    inside = (found.low <= np.array(series)[:, :-2]) & (np.array(series)[:, :-2] <= found.high)
    assert inside.mean(axis=(0, 2, 3)).min() > 0.88
    np.testing.assert_allclose(found.estimate[:, 10:], np.array(series)[:, 10:-2], atol=2)


def test_measured_features_need_no_simulator():
    features = LOOP.transform(np.concatenate([TRAIN, TEST]))
    measured = qr.Smoother(Identity(), delay=3).fit(features[:3000], states=TRAIN)
    simulated = qr.Smoother(LOOP, delay=3).fit(TRAIN)
    # They differ only in that a measured device's gains may move.
    found, expected = measured.interval(features[3000:]), simulated.interval(TEST)
    assert (np.abs(np.subtract(found, expected)) / (expected.high - expected.low)).mean() < 0.01
    assert measured.shots_ == pytest.approx(1e5, rel=0.06)
    in_volts = qr.Smoother(Identity(), delay=3).fit(1e-12 * features[:3000], states=TRAIN)
    np.testing.assert_allclose(in_volts.predict(1e-12 * features[3000:]), found.estimate, atol=1e-6)


def test_technical_noise_is_learned():
    features = LOOP.transform(np.concatenate([TRAIN, TEST]))
    rng = np.random.default_rng(0)
    features += rng.normal(size=(4000, 3)) @ rng.normal(0, 0.3, (3, 45))
    found = (
        qr.Smoother(Identity(), delay=3)
        .fit(features[:3000], states=TRAIN)
        .interval(features[3000:])
    )
    assert 0.92 < coverage(found, np.concatenate([TRAIN[-3:], TEST[:-3]])) < 0.98


def test_a_glitch_widens_the_intervals_and_is_forgotten():
    features = LOOP.transform(np.concatenate([TRAIN, TEST]))
    model = qr.Smoother(Identity(), "trace", delay=2).fit(features[:3000], states=TRAIN)
    clean = model.interval(features[3000:3100])
    features[3020, 1] += 3
    struck = model.interval(features[3000:3100])
    assert (struck.high - struck.low)[20] > 5 * (clean.high - clean.low)[20]
    np.testing.assert_allclose(struck.estimate[70:], clean.estimate[70:], atol=1e-3)


def test_the_record_chooses_the_length():
    def length(reflectivity):
        loop = qr.GaussianLoop(n_modes=1, reflectivity=reflectivity, shots=10**8, seed=0)
        return qr.Smoother(loop).fit(TRAIN).length_

    assert length(0.05) < length(0.4) < length(0.8)
    assert qr.Smoother(LOOP, length=11).fit(TRAIN).length_ == 11


def test_a_short_record_still_gives_honest_intervals():
    assert coverage(*recalled(qr.Smoother(LOOP, delay=3), split=250)) > 0.9


def test_a_sweep_over_delay_learns_once_and_changes_nothing(monkeypatch):
    from qreverb.smoothing import identification

    def case(delay):
        task = qr.tasks.Recall("trace", delay)
        return qr.presets.smoother(task), task

    alone = [qr.trial(*case(delay), seed=0).scores["error"] for delay in (0, 3, 12)]
    calls, choose = [], identification._choose_length
    monkeypatch.setattr(identification, "_choose_length", lambda *r: calls.append(1) or choose(*r))
    result = qr.sweep(case, {"delay": [0, 3, 12]}, realizations=1, seed=0, workers=1)
    np.testing.assert_allclose(result["error"].values.ravel(), alone, rtol=1e-9)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qr.Smoother(LOOP, "entropy"), "quantity"),
        (lambda: qr.Smoother(LOOP, delay=-1), "delay"),
        (lambda: qr.Smoother(LOOP, delay=[]), "delay"),
        (lambda: qr.Smoother(LOOP, length=0), "length"),
        (lambda: qr.Smoother("loop"), "first must be a reservoir"),
        (lambda: qr.Smoother(LOOP, "entanglement").fit(TRAIN), "two or more modes"),
        (lambda: qr.Smoother(LOOP, lambda states: 1.0).fit(TRAIN), "for each state"),
        (lambda: qr.Smoother(LOOP, delay=2).fit(TRAIN, TRAIN), "at its delay"),
        (lambda: qr.Smoother(LOOP).fit(TRAIN[:6]), "training steps"),
        (lambda: qr.Smoother(LOOP).fit(TRAIN[[0] * 500]), "must vary"),
        (lambda: qr.Smoother(Identity()).fit(np.ones((3000, 6))), "states=known"),
        (
            lambda: qr.Smoother(Identity()).fit(np.ones((3000, 7)), states=TRAIN),
            "no device has 7 features",
        ),
        (lambda: qr.Smoother(Identity()).fit(-np.ones((3000, 6)), states=TRAIN), "positive"),
        (lambda: qr.Smoother(Identity()).fit(np.ones((30, 6)), states=TRAIN), "as many steps"),
        (lambda: qr.Smoother(LOOP).fit(TRAIN).interval(TEST, 95), "probability"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_intervals_need_a_fit():
    with pytest.raises(NotFittedError):
        qr.Smoother(LOOP).interval(TEST)


@pytest.mark.parametrize("quantity", ["purity", "determinant"])
@pytest.mark.parametrize(("n_modes", "photons"), [(9, 0.005), (2, 1.25)])
def test_a_weak_device_is_no_worse_than_a_constant(quantity, n_modes, photons):
    task = qr.tasks.Recall(
        quantity, [1, 2], inputs=qr.states.random(4500, max_photons=photons, seed=1)
    )
    trial = task.trial(qr.Smoother(qr.GaussianLoop(n_modes=n_modes, seed=3), quantity, [1, 2]))
    assert trial.scores["error"].max() < 1.03
    estimate, low, high = trial.model.interval(trial.data.x_test)
    assert ((low <= estimate) & (estimate <= high)).all()


@pytest.mark.parametrize("shots", [25_000, 5000])
def test_intervals_widen_when_a_run_has_fewer_shots(shots):
    states, loop = qr.states.random(4000, seed=0), qr.GaussianLoop(n_modes=5, shots=50_000, seed=2)
    model = qr.Smoother(qr.Measured(), "trace", 2)
    model.fit(loop.transform(states)[:3000], states=states[:3000])
    _, low, high = model.interval(loop.replace(shots=shots).transform(states)[3000:])
    truth = 4 * qr.states.energy(states[2998:-2])
    assert 0.91 < np.mean((low <= truth) & (truth <= high)) < 0.98


def test_an_input_that_has_left_the_window_is_estimated_once_for_all_delays():
    states, counts = qr.states.random(700, seed=0), []

    def trace(stack):
        counts.append(len(stack))
        return np.trace(stack, axis1=1, axis2=2)

    def predicted(delay):
        model = qr.Smoother(LOOP, trace, delay, length=6).fit(states[:600])
        assert len(model.predict(states[:0])) == 0
        counts.clear()
        return model.predict(states[600:]), sum(counts)

    (many, cost), (one, least) = predicted(list(range(5, 15))), predicted(14)
    np.testing.assert_allclose(many[:, -1], one, rtol=1e-9)
    assert cost < 1.2 * least
