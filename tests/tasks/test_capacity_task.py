import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.cli import main
from qreverb.errors import InputError
from qreverb.sweeps import jobs

TASK = qr.tasks.Capacity(2, steps=2000)


def test_a_sweep_of_delay_lines_has_their_known_capacities(tmp_path, monkeypatch):
    def run():
        options = {"realizations": 2, "seed": 0, "workers": 1, "checkpoint": tmp_path}
        return qr.sweep(lambda n: (qr.DelayLine(n, 2), TASK), {"n": [1, 2, 4]}, **options)

    result, taps = run(), np.array([1, 2, 4])
    assert result["total"].dims == ("n", "realization")
    wanted = np.c_[taps, taps * (taps + 1) / 2]
    np.testing.assert_allclose(result["by_degree"].mean("realization"), wanted, rtol=0.03)
    np.testing.assert_allclose(qr.summarize(result)["mean"], wanted.sum(axis=1), rtol=0.03)
    np.testing.assert_allclose(result["memory"][:, 0], wanted.sum(axis=1) - 2, atol=0.2)
    assert not result["truncated"].any()
    monkeypatch.setattr(jobs, "_trial", None)
    xr.testing.assert_identical(run(), result)


def test_it_is_the_analysis_of_each_realization():
    found = qr.trial(qr.GaussianLoop(n_modes=2), TASK, seed=0, realization=1)
    reservoir, seed = found.model.reservoir, qr.core.seeds.for_task(0, 1)
    wanted = qr.analysis.processing_capacity(reservoir, max_degree=2, steps=2000, seed=seed)
    np.testing.assert_allclose(found.scores["by_degree"], wanted["by_degree"])
    assert qr.trial(qr.DelayLine(1, 3), TASK, seed=0).scores["truncated"]


def test_an_experiment_file_prints_the_total(tmp_path, capsys):
    (file := tmp_path / "capacity.toml").write_text(
        'realizations = 1\n[task]\ntype = "Capacity"\nsteps = 2000\n[model]\ntype = "DelayLine"\n'
        "degree = 1\n[grid]\nmodel.taps = [3]"
    )
    assert main(["run", str(file), "--out", str(tmp_path / "out.nc")]) == 0
    assert "Mean total" in (printed := capsys.readouterr().out)
    assert " 3.00" in printed


def test_what_has_no_single_reservoir_or_needs_targets_is_refused():
    with pytest.raises(InputError, match="one reservoir"):
        qr.trial(qr.Cascade(qr.DelayLine(), qr.DelayLine()), TASK, seed=0)
    with pytest.raises(InputError, match="no targets"):
        qr.compare(qr.DelayLine(), TASK)
