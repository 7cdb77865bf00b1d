"""The smoother on two-time moments, on means, and on pairs whose halves arrive apart."""

from functools import cache

import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError, MisfitError
from qreverb.gaussian.algebra import elements
from qreverb.smoothing import kalman
from qreverb.smoothing.prior import Dynamics
from tests.reference import conditions as lab
from tests.reference.device import Device
from tests.reference.smoother import wishart_covariance

SKIPPED, DELAY = 20, 3


def test_a_step_equals_conditioning_the_new_moments_on_the_past_ones():
    rng, size, n_past, shots = np.random.default_rng(0), 5, 3, 300.0
    symmetric = rng.normal(size=(4, size, size))
    *patterns, measured = symmetric + symmetric.mT
    level = np.cov(rng.normal(size=(size, 9)))
    noise, old = wishart_covariance(level) / shots, np.triu_indices(size)[1] < n_past
    predictor = noise[~old][:, old] @ np.linalg.inv(noise[old][:, old])
    rows = elements(np.array([*patterns, 0.1 * measured]))
    new = rows[:, ~old] - rows[:, old] @ predictor.T
    weighted = np.linalg.solve(noise[~old][:, ~old] - predictor @ noise[old][:, ~old], new.T)
    covariance = np.linalg.inv(np.eye(3) + new[:3] @ weighted[:, :3])

    moments = rows[3:] / 30, elements(level[None])
    seen = kalman.Measurements(np.array(patterns), *moments, shots, n_past)
    found = kalman.Findings.empty(1, (1, 3, np.count_nonzero(~old)))
    beliefs = kalman.Beliefs.of(Dynamics(np.eye(3), 0).prior(1))
    kalman.smooth(seen, beliefs, np.zeros((1, 1)), found, 1.0)
    expected = np.c_[covariance, covariance @ new[:3] @ weighted[:, 3] / 30]
    np.testing.assert_allclose(found.posterior[0, 0], expected, rtol=1e-8)


def outcome(model, inputs, truth):
    """Return the squared errors and which values are covered, on a separate run."""
    ((estimate, low, high),) = model.interval([inputs])
    truth, kept = truth[SKIPPED - DELAY : -DELAY], slice(SKIPPED, None)
    return (estimate[kept] - truth) ** 2, (low[kept] <= truth) & (truth <= high[kept])


@pytest.mark.parametrize("shots", [1000, 10**5, 10**9])
def test_two_lags_give_several_times_less_error_and_honest_intervals(shots):
    states, errors = qr.states.random(4000, seed=0), {}
    for lags in (0, 2):
        loop = qr.GaussianLoop(n_modes=5, shots=shots, lags=lags, seed=0)
        model = qr.Smoother(loop, delay=DELAY).fit(states[:2500])
        errors[lags], covered = outcome(model, states[2500:], states[2500:])
        assert 0.92 < covered.mean() < 0.98
        assert model.shots_ == pytest.approx(shots, rel=0.1)
    assert errors[0].mean() > 4 * errors[2].mean()


@cache
def copies(displaced, seed):
    """Return the states and the single shots of a calibration and of a run."""
    rng, device = np.random.default_rng(seed), Device(seed, n_modes=3, shots=1000)
    series = [qr.states.random(steps, seed=rng) for steps in (1200, 1500)]
    if displaced:
        series = [qr.states.displaced(each, rng.normal(size=(len(each), 2))) for each in series]
    return series, [device.copies(each, rng) for each in series]


def on_records(lags, change=lambda shots: shots, displaced=False, change_run=None, seed=0):
    (known, truth), (calibration, run) = copies(displaced, seed)
    first, second = (
        qr.files.homodyne_covariances(shots, hbar=2, lags=lags, means=displaced)
        for shots in (change(calibration), (change_run or change)(run))
    )
    model = qr.Smoother(qr.Measured(lags=lags), delay=DELAY).fit(first, states=known)
    return outcome(model, second, truth)


def shuffled(shots):
    return np.array(
        [np.random.default_rng(step).permutation(one) for step, one in enumerate(shots)]
    )


def test_explicit_copies_gain_and_other_copies_lose_nothing():
    (plain, _), (paired, covered), (mixed, held) = (
        on_records(0),
        on_records(2),
        on_records(2, shuffled),
    )
    assert plain.mean() > 3 * paired.mean()
    assert mixed.mean() == pytest.approx(on_records(0, shuffled)[0].mean(), rel=0.2)
    assert 0.92 < covered.mean() < 0.99
    assert 0.92 < held.mean() < 0.99


def test_a_run_whose_shots_are_not_paired_like_the_calibrations_is_refused():
    with pytest.raises(MisfitError, match="same copies"):
        on_records(2, change_run=shuffled)
    with pytest.raises(MisfitError, match="same copies"):
        on_records(2, shuffled, change_run=lambda shots: shots)


def test_unequal_shots_are_covered():
    counts = np.random.default_rng(0).integers(600, 1000, 1500)
    _, covered = on_records(2, lambda shots: [a[:n] for a, n in zip(shots, counts, strict=False)])
    assert covered.mean() > 0.92


@pytest.mark.parametrize("lags", [0, 2])
def test_the_means_of_explicit_copies_are_recalled_and_covered(lags):
    """These devices nearly hide one slow direction of the means, so one run says little."""
    errors, covered = np.mean([on_records(lags, displaced=True, seed=s) for s in range(4)], axis=0)
    assert errors[..., -1].mean() < 0.5  # of a variance of 1
    assert 0.92 < covered[..., -1].mean() < 0.99
    assert 0.92 < covered[..., :-1].mean() < 0.99


@pytest.mark.parametrize(
    "name", ["Healthy", "All gains 5% low", "Loop phase off by 0.5°", "A tenth of the shots"]
)
def test_a_labs_conditions(name):
    found = lab.outcome((lab.ACCURATE | lab.COVERED)[name], 100, lags=2)
    assert found.coverage > 0.92
    if name in lab.ACCURATE:
        assert found.error < lab.outcome(lab.ACCURATE["Healthy"], 100).error / 2


def test_chunks_of_a_new_series_equal_the_whole():
    states, loop = (
        qr.states.random(700, seed=0),
        qr.GaussianLoop(n_modes=3, lags=3, loss=0.2, seed=0),
    )
    record = loop.transform(states)
    model = qr.Smoother(qr.Measured(lags=3), "purity", 2).fit(record[:600], states=states[:600])
    live = model.stream(0)
    parts = [live.push_interval(part) for part in np.split(record[600:], [0, 1, 2, 5, 40])]
    np.testing.assert_allclose(np.hstack(parts), model.interval([record[600:]])[0], rtol=1e-6)


def test_features_of_another_layout_are_named():
    states = qr.states.random(300, seed=0)
    record = qr.GaussianLoop(n_modes=4, lags=2, seed=0).transform(states)
    with pytest.raises(InputError, match="fits lags=2"):
        qr.Smoother(qr.Measured()).fit(record, states=states)
    with pytest.raises(InputError, match="means=True"):
        qr.Smoother(qr.Measured(lags=2)).fit(record, states=qr.states.displaced(states, [1, 0]))


def test_halves_that_arrive_apart_need_the_loop_or_two_time_moments():
    task = qr.tasks.Recall("entanglement", 3, washout=50, train=1000, test=300)

    def error(preset, lags):
        return task.trial(preset(task, input_delays=(0, 1), lags=lags, seed=0), 0).scores["error"]

    assert error(qr.presets.tomography, 0) > 0.5
    assert error(qr.presets.tomography, 1) < 1e-3 < error(qr.presets.smoother, 0) < 0.02


@pytest.mark.parametrize("lags", [0, 1])
def test_a_response_that_sets_in_late_is_found(lags):
    states = qr.states.random(2300, seed=0)
    record = qr.GaussianLoop(n_modes=3, input_delays=[15], lags=lags, seed=0).transform(states)
    model = qr.Smoother(qr.Measured(lags=lags, check_alignment=False), "energy", 18)
    estimate = model.fit(record[:2000], states=states[:2000]).predict(record[2000:])
    assert qr.metrics.nmse(qr.states.energy(states[1982:-18]), estimate) < 0.01
    with pytest.raises(InputError, match="80 steps late"):
        qr.Smoother(qr.GaussianLoop(n_modes=3, input_delays=[80])).fit(states)


def test_a_late_response_is_noticed_behind_an_encoding():
    late = qr.Encoded(qr.GaussianLoop(n_modes=2, input_delays=[8], seed=0))
    numbers = np.random.default_rng(0).random(500)
    with pytest.raises(InputError, match="8 steps late"):
        qr.Smoother(late, length=5).fit(numbers, states=late.states(numbers))


@pytest.mark.parametrize("lags", [0, 1])
def test_means_that_follow_the_covariances(lags):
    photons = np.random.default_rng(0).uniform(0, 2, 2500)
    encoded = qr.Encoded(
        qr.GaussianLoop(n_modes=3, lags=lags, seed=0),
        lambda n: qr.states.displaced(qr.states.squeezed_thermal(n), np.c_[3 * n, 0 * n]),
    )
    states = encoded.states(photons)
    model = qr.Smoother(encoded, "energy", DELAY).fit(photons[:1500], states=states[:1500])
    errors, covered = outcome(model, photons[1500:], qr.states.energy(states[1500:]))
    assert errors.mean() < 1e-3
    assert 0.92 < covered.mean() < 0.99


def test_direct_detection_has_nothing_to_gain_from_lags():
    task = qr.tasks.Recall("trace", 2)
    plain = qr.presets.tomography(task, lags=2, seed=0)
    forced = plain.replace(first__lags=2)
    ratio = task.trial(forced, 0).scores["error"] / task.trial(plain, 0).scores["error"]
    assert plain.first.lags == 0
    assert ratio == pytest.approx(1, abs=0.25)
