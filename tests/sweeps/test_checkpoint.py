import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.errors import AccuracyWarning, InputError, QreverbError, SweepWarning
from qreverb.sweeps import jobs
from tests.sweeps.cases import Logged, logged, runs, small, truncated, wait_for, with_inputs

ROOT = Path(__file__).parents[2]


def stored_jobs(folder):
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite")) as database:
        return database.execute("SELECT count(*) FROM jobs").fetchone()[0]


def jobs_run(log):
    return [(label, seed) for label, seed, _ in runs(log)]


def test_only_new_jobs_run(resume, log):
    first = resume(logged(log), {"label": [0, 1]})
    xr.testing.assert_identical(resume(logged(log), {"label": [0, 1]}), first)
    assert len(runs(log)) == 6 + 2  # one job of each stored point is replayed
    larger = resume(logged(log), {"label": [2, 1, 0]}, realizations=5)
    assert (len(runs(log)), len(set(runs(log)))) == (15 + 4, 15)
    xr.testing.assert_identical(larger.sel(label=[0, 1], realization=range(3)), first)


def test_an_omitted_seed_is_kept(resume, log):
    first, again = (resume(logged(log), {"label": [0]}, seed=None) for _ in range(2))
    xr.testing.assert_identical(first, again)
    assert len(runs(log)) == 3 + 1


def test_jobs_of_our_own_types_are_not_even_replayed(resume, monkeypatch):
    first = resume(small, {"delay": [0, 1]})
    monkeypatch.setattr(jobs, "_trial", None)
    xr.testing.assert_identical(resume(small, {"delay": [0, 1]}), first)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: small(reflectivity=0.4 + n * 1e-12),
        lambda n: small(readout=qr.Ridge(n)),
        lambda n: with_inputs(qr.states.random(210, seed=n)),
    ],
    ids=["last digits", "nested", "array"],
)
def test_changed_parameters_are_never_stale(resume, build):
    resume(lambda: build(1), {})
    fresh = resume(lambda: build(2), {}, checkpoint=None)
    xr.testing.assert_identical(resume(lambda: build(2), {}), fresh)
    assert not np.array_equal(resume(lambda: build(1), {})["error"], fresh["error"])


def test_another_seed_is_not_stale(resume):
    resume(small, {}, seed=1)
    xr.testing.assert_identical(resume(small, {}), resume(small, {}, checkpoint=None))


def test_warnings_are_stored_and_raised_again(resume):
    """The second delay reuses the first one's trajectory, and must inherit its warning."""
    results = []
    for _ in range(2):
        with pytest.warns(AccuracyWarning, match=r"cutoff=4 .* of the jobs"):
            results.append(resume(truncated, {"delay": [0, 1], "cutoff": [4, "auto"]}))
    xr.testing.assert_identical(*results)
    warned = results[1]["warning"].str.startswith("AccuracyWarning: cutoff=4")
    assert warned.sel(cutoff="4").all()
    assert (results[1]["warning"].sel(cutoff="auto") == "").all()


def test_each_job_keeps_the_versions_that_computed_it(resume, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(np, "__version__", "1.9.9")
        resume(small, {}, realizations=2)
    assert resume(small, {}, realizations=2).attrs["numpy_version"] == "1.9.9"
    result = resume(small, {})
    assert ["numpy 1.9.9," in text for text in result["versions"].values] == [True, True, False]
    assert result.attrs["numpy_version"] == f"1.9.9, {np.__version__}"


class RunsOutOfMemory(Logged):
    def trial(self, model, seed=None):
        trial = super().trial(model, seed)
        if len(runs(Path(self.log))) == 1:
            raise MemoryError
        return trial


def test_a_failure_that_may_not_recur_is_tried_again(resume, log):
    def failures():
        result = resume(lambda: (small()[0], RunsOutOfMemory(str(log))), {})
        return int(qr.summarize(result)["failed"])

    assert (failures(), failures(), len(runs(log))) == (1, 0, 3 + 1 + 1)


SCRIPT = """
import sys
import qreverb as qr
from qreverb.sweeps import jobs
from tests.sweeps.cases import logged

jobs.SLICE_SECONDS = 0  # every job is a write, so that a kill is likely to land in one
qr.sweep(logged(sys.argv[1]), {"label": range(5)}, realizations=10**4, seed=0, workers=1,
         checkpoint=sys.argv[2])
"""


def test_kills_lose_no_finished_work_and_a_second_writer_is_refused(resume, log, tmp_path):
    folder = tmp_path / "kept"
    for _ in range(3):
        target = len(runs(log)) + 20
        with subprocess.Popen([sys.executable, "-c", SCRIPT, log, folder], cwd=ROOT) as process:
            try:
                wait_for(lambda target=target: len(runs(log)) >= target)
                with pytest.raises(InputError, match="in use by another sweep"):
                    resume(small, {})
            finally:
                process.kill()
        # A kill can cost the one job that was being written.
        assert len(set(jobs_run(log))) - 1 <= stored_jobs(folder) <= len(set(jobs_run(log)))
    count, n_stored = len(runs(log)), stored_jobs(folder)
    found = resume(logged(log), {"label": range(5)}, realizations=count)
    assert stored_jobs(folder) == 5 * count
    assert len(runs(log)) - count <= 5 * count - n_stored + 5  # and a replay for each point
    expected = resume(logged(log), {"label": range(5)}, realizations=count, checkpoint=None)
    xr.testing.assert_identical(found, expected)


def test_a_newer_format_is_refused(resume, tmp_path):
    resume(small, {})
    with contextlib.closing(sqlite3.connect(tmp_path / "kept" / "jobs.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99, from a newer"):
        resume(small, {})


def test_a_damaged_file_gives_the_right_result_or_an_error(resume, log, tmp_path):
    grid, file = {"label": range(10)}, tmp_path / "kept" / "jobs.sqlite"
    expected, intact = resume(logged(log), grid), file.read_bytes()
    used, rng, refused = (
        np.flatnonzero(np.frombuffer(intact, np.uint8)),
        np.random.default_rng(0),
        0,
    )
    for attempt in range(150):
        damaged = bytearray(intact[: rng.integers(len(intact))] if attempt < 20 else intact)
        for place in rng.choice(used, 0 if attempt < 20 else 6):
            damaged[place] = rng.choice([rng.integers(256), ord("0") + rng.integers(10)])
        file.write_bytes(damaged)
        try:
            xr.testing.assert_identical(resume(logged(log), grid), expected)
        except QreverbError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize(
    "folder", sorted(ROOT.glob("tests/stored/checkpoint-?")), ids=lambda f: f.name
)
def test_stored_checkpoints_of_every_format_resume_with_no_work(
    resume, tmp_path, folder, monkeypatch
):
    shutil.copytree(folder, tmp_path / "kept")
    monkeypatch.setattr(jobs, "_trial", None)
    stored = xr.load_dataset(folder / "result.nc")
    for _ in range(2):
        found = resume(small, {"delay": [0, 1]}, realizations=2, seed=None)
        np.testing.assert_array_equal(found["error"], stored["error"])
        assert found.attrs["qreverb_version"] == stored.attrs["qreverb_version"]


def test_format_1_keeps_the_narma_jobs_whose_definition_stands(resume, tmp_path):
    folder = ROOT / "tests/stored/checkpoint-1-narma"
    shutil.copytree(folder, tmp_path / "kept")
    model = qr.ReservoirComputer(qr.DelayLine(3, 1))

    def versions(**settings):
        def case(order):
            return model, qr.tasks.Narma(order, train=100, test=20, **settings)

        found = resume(case, {"order": [2, 10, 30]}, realizations=1)
        return [text.startswith("qreverb 0.1.0") for text in found["versions"].values.ravel()]

    with pytest.warns(SweepWarning, match="mixes jobs of qreverb 0.1.0, "):
        assert versions() == [False, True, False]
    with pytest.warns(SweepWarning):
        assert versions(coefficients=(0.3, 0.05, 1.5, 0.1)) == [True, False, True]


def test_format_1_is_not_trusted_on_the_users_code(resume, log, tmp_path):
    shutil.copytree(ROOT / "tests/stored/checkpoint-1", tmp_path / "kept")
    with pytest.warns(SweepWarning, match="its format, 1"):
        resume(logged(log), {"label": [0]})


@pytest.mark.parametrize("name", ["cascade", "smoother", "all"])
def test_format_1_keeps_the_jobs_of_a_fitted_model_as_reservoir(
    resume, tmp_path, monkeypatch, name
):
    shutil.copytree(ROOT / "tests/stored/checkpoint-1-frozen", tmp_path / "kept")
    monkeypatch.setattr(jobs, "_trial", None)
    model = qr.ReservoirComputer(qr.load(ROOT / f"tests/stored/model-1/{name}.qrv").as_reservoir())
    lengths = {"washout": 10, "train": 60, "test": 20}
    task = qr.tasks.Narma(3, **lengths) if name == "all" else qr.tasks.Recall("trace", **lengths)
    assert resume(lambda: (model, task), {}, realizations=1).attrs["qreverb_version"] == "0.1.0"
