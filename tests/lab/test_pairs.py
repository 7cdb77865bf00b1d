"""Two-time moments from single shots, however they are stored."""

import tracemalloc

import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError
from qreverb.lab import shots as reading

SAMPLES = np.random.default_rng(0).normal(size=(7, 300, 3)).cumsum(axis=0) + 1e4
COUNTS = [300, 120, 300, 200, 299, 90, 300]


def expected(steps, lags=2):
    rows = []
    for t, own in enumerate(steps):
        count, blocks = own.shape[1], np.zeros((lags, own.shape[1], own.shape[1]))
        for k in range(1, min(lags, t) + 1):
            both = min(len(own), len(steps[t - k]))
            blocks[k - 1] = np.cov(own[:both].T, steps[t - k][:both].T)[:count, count:]
        rows.append(np.r_[np.cov(own.T)[np.triu_indices(count)], blocks.ravel()])
    return np.array(rows)


def read(record, lags=2, **options):
    return qr.files.homodyne_covariances(record, hbar=2, lags=lags, means=False, **options)


@pytest.fixture(params=[2**22, 5400, 900], ids=["whole", "some steps", "parts of steps"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLES_AT_ONCE", request.param)


@pytest.mark.usefixtures("_blocks")
def test_every_layout_gives_the_covariances_of_the_pairs(tmp_path):
    np.save(tmp_path / "columns.npy", np.asfortranarray(SAMPLES))
    for found in (
        read(SAMPLES),
        read(tmp_path / "columns.npy"),
        read(SAMPLES.transpose(2, 0, 1).copy(), axes="modes,steps,shots"),
        read(SAMPLES.reshape(-1, 3), shots=300),
    ):
        np.testing.assert_allclose(found, expected(SAMPLES), atol=1e-9)
    np.testing.assert_allclose(read(SAMPLES, 9), expected(SAMPLES, 9), atol=1e-9)


@pytest.mark.usefixtures("_blocks")
def test_unequal_steps_pair_the_shots_that_both_have(tmp_path):
    steps = [one[:count] for one, count in zip(SAMPLES, COUNTS, strict=True)]
    for index, one in enumerate(steps):
        np.save(tmp_path / f"step{index}.npy", one)
    padded = np.where(np.arange(300)[:, None] < np.reshape(COUNTS, (-1, 1, 1)), SAMPLES, np.nan)
    for record in (steps, tmp_path, padded):
        np.testing.assert_allclose(read(record), expected(steps), atol=1e-9)


def test_gains_come_from_the_vacuum_and_complex_modes_count_twice():
    vacuum = np.random.default_rng(1).normal(size=(5000, 2)) * [2, 5]
    scaled = SAMPLES[..., :2] / vacuum.std(axis=0, ddof=1)
    found = qr.files.homodyne_covariances(
        SAMPLES[..., :2] @ [[1], [1j]], vacuum=vacuum @ [[1], [1j]], lags=2, means=True
    )
    np.testing.assert_allclose(found[:, 2:], expected(scaled), atol=1e-9)


def test_memory_does_not_grow_with_the_shots(monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLES_AT_ONCE", 2**15)
    samples = np.random.default_rng(0).standard_normal((4, 400_000, 2), np.float32)
    read(samples[:, :100])
    tracemalloc.start()
    read(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples[0].nbytes / 2


def test_photon_counts_have_no_lags():
    with pytest.raises(InputError, match="lags"):
        qr.files.read_features(np.ones((3, 5, 2)), levels=2, lags=1)


def calibration_and_run():
    """Return states, and two records of them. The second begins with nothing to pair with."""
    states = qr.states.random(860, seed=0)
    record = qr.GaussianLoop(n_modes=3, loss=0.1, lags=2, seed=0).transform(states)
    record[800, 6:] = record[801, 15:] = 0
    return states, record[:800], record[800:]


@pytest.mark.parametrize("model", ["readout", "cascade"])
def test_the_unpaired_steps_of_a_run_have_open_intervals_and_spoil_no_others(model):
    states, calibration, run = calibration_and_run()
    fitted = qr.fit_record(calibration, states[:800], "energy", model=model, lags=2).model
    table, truth = qr.Estimates(fitted), qr.states.energy(states)
    rows = np.concatenate([table.push(piece) for piece in np.split(run, [1, 3])])
    estimate, _, high, _ = rows.T
    assert np.isinf(high[:2]).all()
    assert np.isfinite(high[30:]).all()
    assert table.marked == 0
    assert np.abs(estimate - truth[800:]).max() < 2 * np.ptp(truth)
    np.testing.assert_allclose(rows, qr.Estimates(fitted).push(run), rtol=1e-6)


def test_the_unpaired_steps_of_a_run_get_no_label():
    states, calibration, run = calibration_and_run()
    labels = np.where(states[:, 0, 1] > 0, "right", "left")
    fitted = qr.fit_record(calibration, labels=labels[:800], lags=2).model
    found = qr.Estimates(fitted).push(run)[:, 0]
    assert found[:2].tolist() == [None, None]
    assert np.mean(found[2:] == labels[802:]) > 0.8
