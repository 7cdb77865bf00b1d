import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.errors import InputError
from qreverb.sweeps import jobs
from tests.sweeps.cases import SHORT

MODEL, TASK = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=8)), qr.tasks.Narma(3, **SHORT)


def test_it_is_a_sweep_that_resumes(tmp_path, monkeypatch):
    options = {"realizations": 3, "seed": 1, "workers": 1}
    result = qr.compare(MODEL, TASK, checkpoint=tmp_path, **options)
    alone = qr.evaluate(MODEL, TASK, **options)
    assert result["error"].sel(model="model").values.tolist() == alone["error"].values.tolist()
    monkeypatch.setattr(jobs, "_trial", None)
    xr.testing.assert_identical(qr.compare(MODEL, TASK, checkpoint=tmp_path, **options), result)


def test_a_model_that_cannot_run_is_an_error_though_its_baselines_can():
    with pytest.raises(InputError, match="covariance matrices"):
        qr.compare(qr.Smoother(qr.GaussianLoop()), TASK, n_features=5, workers=1)


@pytest.mark.parametrize("n_features", [None, 5])
@pytest.mark.parametrize(
    "fails",
    [
        lambda estimate: True,
        lambda estimate: not np.ptp(estimate),
        lambda estimate: estimate[0] > 0,
    ],
    ids=["always", "for one baseline", "at times"],
)
def test_an_exception_from_your_own_code_arrives_as_it_is(fails, n_features):
    class Faulty(qr.tasks.DelayedRecall):
        def score(self, truth, estimate):
            return {"error": 1 / (not fails(estimate))}

    with pytest.raises(ZeroDivisionError):
        qr.compare(MODEL, Faulty(**SHORT), n_features=n_features, realizations=2, workers=1)


class Correlating(qr.tasks.Narma):
    def score(self, truth, estimate):
        found = np.corrcoef(truth, estimate)[0, 1] if np.ptp(estimate) else np.nan
        return super().score(truth, estimate) | {"correlation": found}


def test_a_further_score_may_be_undefined(tmp_path):
    for _ in range(2):  # The second resumes.
        result = qr.compare(MODEL, Correlating(3, **SHORT), workers=1, checkpoint=tmp_path)
    assert np.isfinite(result["error"]).all()
    assert result["model"][qr.summarize(result, "correlation")["mean"].isnull()] == ["constant"]
