"""Error bars on a device that is not our simulator, under a lab's conditions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError, MisfitError
from tests.reference import conditions as lab
from tests.reference.device import Device, entanglement, pairs

SEEDS = [100, 101, 102]
EVERY = lab.ACCURATE | lab.COVERED
HEALTHY = EVERY["Healthy"]


@pytest.mark.parametrize("model", ["smoother", "cascade", "readout"])
def test_healthy_runs_are_covered_and_hardly_marked(model):
    _, coverages, marked, _ = zip(*(lab.outcome(HEALTHY, s, model) for s in SEEDS), strict=True)
    assert 0.92 < np.mean(coverages) < 0.98
    assert max(marked) < 0.01


@pytest.mark.parametrize("name", lab.ACCURATE)
def test_estimates_stay_accurate(name):
    for seed in SEEDS:
        found = lab.outcome(EVERY[name], seed)
        assert found.error < 2 * lab.outcome(HEALTHY, seed).error
        assert found.coverage >= 0.9
        assert found.marked < 0.05


@pytest.mark.parametrize("model", ["smoother", "cascade"])
@pytest.mark.parametrize("name", EVERY)
def test_intervals_cover_or_the_run_is_refused(name, model):
    for seed in SEEDS:
        found = lab.outcome(EVERY[name], seed, model)
        assert found.coverage >= 0.9 or "calibrat" in found.refusal.lower()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Two channels swapped", "Channels 0 and 1"),
        ("Random numbers", "not covariance matrices"),
        ("Loop phase off by 5°", "Has a phase"),
        ("Pump phase off by 10°", "vary in a way"),
        ("Rows out of order", "out of order"),
        ("Calibration in raster order", "in random order"),
        ("Calibration in a cycle of 4", "in random order"),
        ("Calibration by slow sine scans", "in random order"),
    ],
)
def test_a_refusal_names_the_likely_cause(name, cause):
    assert cause in lab.outcome(EVERY[name], SEEDS[0]).refusal


@pytest.mark.parametrize("gain", [0.95, 0.98, 1.05])
@pytest.mark.parametrize("photons", [0, 0.02, 1.5])
def test_separable_light_is_not_certified(gain, photons):
    condition = lab.Condition(run=lab.fixed(photons, 0), changes={"gains": gain})
    assert min(lab.outcome(condition, seed).coverage for seed in SEEDS) >= 0.9


@pytest.mark.parametrize("name", ["Calibration states held for 20 steps", "All gains 5% low"])
def test_a_run_that_is_taken_for_a_continuation_recovers(name):
    for device in map(Device, SEEDS):
        states, features = lab.recorded(device, EVERY[name])
        model = lab.calibrated(device, EVERY[name].calibration, "smoother").model
        estimate, low, high = np.array(model.interval(features))[:, 50 + lab.DELAY :, 0]
        truth = entanglement(states[50 : -lab.DELAY])
        assert np.mean((low - 1e-9 <= truth) & (truth <= high)) >= 0.9
        assert np.std(estimate - truth) < 2 * lab.outcome(HEALTHY, device.seed).error


def test_hotter_states_on_the_default_loop_are_as_accurate_as_if_calibrated():
    loop, hot = qr.GaussianLoop(seed=0), qr.states.random(3000, max_photons=5, seed=1)
    errors, truth = [], qr.states.energy(hot[2017:-3])
    for known in (qr.states.random(2000, max_photons=0.5, seed=0), hot[:2000]):
        model = qr.Smoother(qr.Measured(), "energy", 3).fit(loop.transform(known), states=known)
        estimate, low, high = np.array(model.interval([loop.transform(hot[2000:])])[0])[:, 20:]
        assert np.mean((low <= truth) & (truth <= high)) > 0.9
        errors.append(np.std(estimate - truth))
    assert errors[0] < 2 * errors[1]


@pytest.mark.parametrize("model", ["smoother", "cascade"])
@pytest.mark.parametrize("degrees", [0.3, 3, 30])
def test_an_element_that_was_never_varied_is_not_taken_for_exact(model, degrees):
    device = Device(SEEDS[0])
    states, features = lab.recorded(device, lab.Condition(run=lab.like(phase=np.radians(degrees))))
    table = qr.Estimates(lab.calibrated(device, lab.usual, model, "state").model)
    rows, place = table.rows(features)[lab.DELAY :], table.names.index("x1p2_delay3")
    truth = states[: -lab.DELAY, 0, 3]
    assert np.mean((rows[:, place + 1] <= truth) & (truth <= rows[:, place + 2])) > 0.9


@pytest.mark.parametrize("model", ["smoother", "cascade"])
def test_a_bad_stretch_is_marked_and_opened_and_the_rest_is_kept(model):
    device = Device(SEEDS[0])
    _, features = lab.recorded(device, EVERY["The same for a fifth of the run"])
    table = qr.Estimates(lab.calibrated(device, lab.usual, model).model)
    _, low, high, misfit = table.push(features).T
    assert (misfit[430:600] > table.LIMIT).all()
    assert (low[430:600] == 0).all()
    assert np.isinf(high[430:600]).all()
    assert np.isfinite(high[np.r_[100:400, 850:1000]]).mean() > 0.97
    assert table.marked == np.count_nonzero(misfit > table.LIMIT)


@pytest.mark.parametrize("model", ["smoother", "cascade"])
def test_chunks_give_the_same_rows_and_a_refusal_moves_nothing(model):
    device = Device(SEEDS[0])
    features = lab.recorded(device, EVERY["All gains 2% low"])[1][:150]
    features[70] *= 3
    fitted = lab.calibrated(device, lab.usual, model).model
    whole, table = qr.Estimates(fitted).push(features), qr.Estimates(fitted)
    parts = [table.push(part) for part in np.split(features[:100], [1, 1, 3, 17, 71])]
    with pytest.raises(MisfitError):
        table.push(lab.recorded(device, EVERY["Another device"])[1])
    np.testing.assert_allclose(
        np.concatenate([*parts, table.push(features[100:])]), whole, 1e-4, 1e-6
    )


def test_a_smoother_refuses_another_device_with_or_without_intervals():
    device = Device(SEEDS[0])
    model = lab.calibrated(device, lab.usual, "smoother").model
    for call in (model.predict, model.interval):
        with pytest.raises(MisfitError, match="steps do not fit"):
            call([lab.recorded(device, EVERY["Another device"])[1]])


@pytest.mark.parametrize("model", ["cascade", "readout"])
@pytest.mark.parametrize("share", [1, 0.5, 0.1])
def test_a_cavity_that_is_read_with_fewer_shots(model, share):
    rng = np.random.default_rng(0)
    drive, field, fields = rng.uniform(0.2, 1, 3000), 0, []
    for value in drive:
        fields.append(field := (0.5 + 0.3j) * field + value)
    photons, shots = np.abs(fields)[:, None] ** 2, np.where(np.arange(3000) < 2000, 1, share) * 1e4
    exact = np.exp(-photons) * photons ** np.arange(5) / [1, 1, 2, 6, 24]
    counts = rng.multinomial(shots.astype(int), np.c_[exact, 1 - exact.sum(axis=1)])
    features = counts[:, :5] / shots[:, None]
    fitted = qr.fit_record(features[:2000], drive[:2000], delay=1, model=model).model
    _, low, high, misfit = qr.Estimates(fitted).rows(features[2000:])[1:].T
    covered = np.mean((low <= drive[2000:-1]) & (drive[2000:-1] <= high))
    assert covered >= 0.9
    assert share < 1 or (covered < 0.98 and np.mean(misfit > qr.Estimates.LIMIT) < 0.01)


def test_a_short_calibration_gives_a_readout_honest_intervals():
    covered = []
    for rng in map(np.random.default_rng, range(30)):
        drive = rng.random(400)
        features = drive[:, None] + rng.normal(0, 0.1, (400, 2))
        fitted = qr.fit_record(features[:80], drive[:80], model="readout").model
        _, low, high, _ = qr.Estimates(fitted).push(features[80:]).T
        covered.append(np.mean((low <= drive[80:]) & (drive[80:] <= high)))
    assert 0.92 < np.mean(covered) < 0.98


def advice(device, sampler=lab.usual, quantity="entanglement"):
    return " ".join(lab.calibrated(device, sampler, "smoother", quantity).report.advice)


def test_the_report_names_what_the_calibration_lacks():
    device = Device(SEEDS[0])
    assert "never varies x1p1, x1p2, p1x2, x2p2" in advice(device)
    assert "ties x1x2, p1p2 together" in advice(device)
    assert "random order" in advice(device, lab.held(20))
    assert "new vacuum record" in advice(replace(device, loss=0, efficiency=1))
    assert not any(word in advice(device) for word in ("order", "vacuum", "resolve"))


def test_the_report_counts_the_features_of_a_step_and_not_those_of_a_window():
    states = qr.states.random(1000, seed=0)
    three = qr.GaussianLoop(n_modes=1, lags=2, seed=0).transform(states)
    assert "hardly more features" in " ".join(qr.fit_record(three, states, lags=2).report.advice)


def test_the_report_names_a_direction_that_the_device_hides():
    states = qr.states.random(1000, seed=0)
    x_only = qr.GaussianLoop(crystals=[np.eye(4)] * 2, seed=0).transform(states)
    (hidden, *_) = qr.fit_record(x_only, states, delay=2).report.advice
    assert all(words in hidden for words in ("cannot resolve", "x1p1", "p1p1"))


@pytest.mark.parametrize("model", ["smoother", "cascade"])
def test_the_reported_coverage_is_what_new_runs_see(model):
    reported = [lab.calibrated(Device(s), lab.usual, model).report["coverage"] for s in SEEDS]
    seen = [lab.outcome(HEALTHY, seed, model).coverage for seed in SEEDS]
    assert np.mean(reported) == pytest.approx(np.mean(seen), abs=0.025)


@pytest.mark.parametrize("place", [60, 700, 1900, 1960])
@pytest.mark.parametrize("change", [-1, 1, -7])
@pytest.mark.parametrize("offset", [None, 0, -1])
def test_a_slip_and_its_place_are_named(place, change, offset):
    states, features = calibration()
    rows = np.r_[:place, place - change : len(features)]
    words = f"{'gains' if change > 0 else 'loses'} steps along the way: {abs(change)} near step"
    with pytest.raises(InputError, match=words) as caught:
        qr.fit_record(features[rows], states, "entanglement", offset=offset)
    assert abs(int(str(caught.value).split("near step ")[1].split()[0]) - place) <= 10


def test_of_two_slips_one_is_named():
    states, features = calibration()
    with pytest.raises(
        InputError, match=r"loses steps along the way: 1 near step (59|60|139|140)\d"
    ):
        qr.align(np.delete(features, [600, 1400], axis=0), states)


def test_a_glitch_or_a_drift_in_the_calibration_is_named():
    states, features = calibration()
    struck = features * np.where(np.arange(2000) == 812, 1.5, 1)[:, None]
    assert "at step 812" in " ".join(qr.fit_record(struck, states, "energy").report.advice)
    drifting = Device(SEEDS[0], loop_phase=0.7 * (np.arange(2000) > 1600))
    report = qr.fit_record(drifting.features(states, np.random.default_rng(0)), states).report
    assert "drift" in report.advice[-1]


def test_the_first_rows_of_a_run_do_not_assume_the_calibrations_range():
    for device in map(Device, SEEDS):
        states, features = lab.recorded(device, EVERY["Thermal light of 1.5 photons"])
        model = lab.calibrated(device, lab.usual, "smoother", "energy").model
        _, low, high, _ = qr.Estimates(model).push(features[:12])[lab.DELAY :].T
        assert ((low < qr.states.energy(states[0])) & (qr.states.energy(states[0]) < high)).all()


def test_a_scan_at_another_pace_is_noticed():
    def record(period):
        drive = 0.5 + 0.45 * np.sin(np.arange(1500) / period)
        noise = np.random.default_rng(period).normal(0, 0.01, (1500, 3))
        return np.tanh(qr.DelayLine(3, 1).transform(drive)) + noise, drive

    table = qr.Estimates(qr.fit_record(*record(15), delay=2).model)
    assert (table.rows(record(15)[0][:400])[:, -1] < table.LIMIT).mean() > 0.99
    with pytest.raises(MisfitError):
        table.push(record(12)[0])


def test_a_blocked_beam_is_no_slip():
    states, features = calibration()
    features = features.copy()
    features[900:1100] = Device(SEEDS[0]).features(
        pairs(np.zeros(200), 0), np.random.default_rng(0)
    )
    assert len(qr.align(features, states)[0]) == len(states)


@cache
def calibration():
    rng = np.random.default_rng(0)
    return (states := lab.usual(2000, rng)), Device(SEEDS[0]).features(states, rng)
