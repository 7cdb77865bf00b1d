import numpy as np
import pytest
from scipy import stats

import qreverb as qr
from qreverb.errors import InputError

RECORDS = [np.sin(pitch * np.arange(n)) for n in range(20, 40) for pitch in (0.2, 0.9)]
TONES = qr.tasks.Classify(RECORDS, ["low", "high"] * 20)


def test_single_shots_are_told_apart_as_well_as_their_noise_allows():
    mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.2, hold=4, monitor=qr.Homodyne())
    signal = mode.transform([1.0]).item()
    task = qr.tasks.Classify([[0.0], [1.0]] * 400, [0, 1] * 400, test=0.5)
    result = qr.evaluate(qr.Classifier(mode.replace(shots=1)), task, realizations=4, seed=0)
    best = stats.norm.cdf(-abs(signal) / 2 / np.sqrt(1 / mode.hold))
    assert result["error"].mean() == pytest.approx(best, abs=0.035)
    assert len(set(result["error"].values)) > 1


def test_each_class_is_split_alike_and_no_record_is_in_both_parts():
    task = qr.tasks.Classify(np.arange(60.0)[:, None], [0] * 48 + [1] * 10 + [2] * 2)
    data = task.data(0)
    assert np.bincount(data.y_test).tolist() == [12, 2, 1]
    assert sorted(np.ravel(data.x_train + data.x_test)) == list(range(60))
    np.testing.assert_array_equal(task.labels[np.ravel(data.x_test).astype(int)], data.y_test)
    assert set(np.ravel(task.data(1).x_test)) != set(np.ravel(data.x_test))


def test_it_is_compared_with_baselines_and_resumed(tmp_path):
    model, options = qr.Classifier(qr.IsingSpins(n_spins=3)), {"checkpoint": tmp_path / "run"}
    result = qr.compare(model, TONES, **options)
    assert result["error"].sel(model="model") == 0
    assert result["error"].sel(model="constant") == 0.5
    np.testing.assert_array_equal(qr.compare(model, TONES, **options)["error"], result["error"])


def test_mistakes_are_named():
    with pytest.raises(InputError, match="3 labels for 40 records"):
        qr.tasks.Classify(RECORDS, [0, 1, 0])
    with pytest.raises(InputError, match="unlike 'b'"):
        qr.tasks.Classify(RECORDS[:3], list("aab"))
    with pytest.raises(InputError, match="got one series"):
        qr.tasks.Classify(np.zeros(4), [0, 1, 0, 1])
    with pytest.raises(InputError, match="need a Classifier"):
        TONES.trial(qr.Cascade(qr.DelayLine(), qr.DelayLine()))
