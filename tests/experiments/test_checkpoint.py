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
from qreverb.errors import InputError, QreverbError
from tests.experiments.cases import SHORT, Logged, logged, runs, small, wait_for

ROOT = Path(__file__).parents[2]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def resume(tmp_path):
    def sweep(case, grid, **options):
        settings = {"realizations": 3, "seed": 0, "workers": 1, "checkpoint": tmp_path / "kept"}
        return qr.sweep(case, grid, **settings | options)

    return sweep


def stored_jobs(folder):
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite")) as database:
        return database.execute("SELECT count(*) FROM jobs").fetchone()[0]


def test_only_new_jobs_run(resume, log):
    first = resume(logged(log), {"label": [0, 1]})
    xr.testing.assert_identical(resume(logged(log), {"label": [0, 1]}), first)
    assert len(runs(log)) == 6
    larger = resume(logged(log), {"label": [2, 1, 0]}, realizations=5)
    assert len(runs(log)) == len(set(runs(log))) == 15
    xr.testing.assert_identical(larger.sel(label=[0, 1], realization=range(3)), first)


def test_an_omitted_seed_is_kept(resume, log):
    first, again = (resume(logged(log), {"label": [0]}, seed=None) for _ in range(2))
    xr.testing.assert_identical(first, again)
    assert len(runs(log)) == 3


def with_inputs(inputs):
    task = qr.tasks.Recall("trace", delay=1, inputs=inputs, **SHORT)
    return qr.presets.hybrid(task, n_modes=2, n_units=8), task


def sampler(photons):
    return lambda steps, rng: qr.states.squeezed_thermal(photons * rng.random(steps), 0.3, 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: small(reflectivity=0.4 + n * 1e-12),
        lambda n: small(readout=qr.Ridge(n)),
        lambda n: with_inputs(qr.states.random(210, seed=n)),
        lambda n: with_inputs(sampler(n)),
    ],
    ids=["last digits", "nested", "array", "closure"],
)
def test_changed_parameters_are_never_stale(resume, build):
    resume(lambda: build(1), {})
    fresh = resume(lambda: build(2), {}, checkpoint=None)
    xr.testing.assert_identical(resume(lambda: build(2), {}), fresh)
    assert not np.array_equal(resume(lambda: build(1), {})["error"], fresh["error"])


def test_another_seed_is_not_stale(resume):
    resume(small, {}, seed=1)
    xr.testing.assert_identical(resume(small, {}), resume(small, {}, checkpoint=None))


def test_edited_code_is_not_stale(resume):
    def case(power):
        scope = {"qr": qr, "np": np, "__name__": "__main__"}
        exec(
            "class Mine(qr.Reservoir):\n"
            "    def run(self, inputs, state=None):\n"
            f"        return np.reshape(inputs, (-1, 4)) ** {power}, None",
            scope,
        )
        return lambda: (qr.ReservoirComputer(scope["Mine"]()), small(delay=0)[1])

    assert resume(case(1), {})["error"].max() < 1e-20 < resume(case(2), {})["error"].min()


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

    assert (failures(), failures(), len(runs(log))) == (1, 0, 4)


SCRIPT = """
import sys
import qreverb as qr
from qreverb.experiments import jobs
from tests.experiments.cases import logged

jobs.SLICE_SECONDS = 0  # every job is a write, so that a kill is likely to land in one
qr.sweep(logged(sys.argv[1]), {"label": range(5)}, realizations=10**4, seed=0, workers=1,
         checkpoint=sys.argv[2])
"""


def test_kills_lose_no_finished_work_and_a_second_writer_is_refused(resume, log, tmp_path):
    folder = tmp_path / "kept"
    for kills in range(1, 4):
        target = len(runs(log)) + 20
        with subprocess.Popen([sys.executable, "-c", SCRIPT, log, folder], cwd=ROOT) as process:
            try:
                wait_for(lambda target=target: len(runs(log)) >= target)
                with pytest.raises(InputError, match="in use by another sweep"):
                    resume(small, {})
            finally:
                process.kill()
        # Each kill can cost the one job that was being written.
        assert len(runs(log)) - kills <= stored_jobs(folder) <= len(runs(log))
    count = len(runs(log)) // 5 + 2
    found = resume(logged(log), {"label": range(5)}, realizations=count)
    assert stored_jobs(folder) == 5 * count >= len(runs(log)) - 3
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
    "folder", sorted(ROOT.glob("tests/stored/checkpoint-*")), ids=lambda f: f.name
)
def test_stored_checkpoints_of_every_format_resume_with_no_work(resume, tmp_path, folder):
    shutil.copytree(folder, tmp_path / "kept")
    found = resume(small, {"delay": [0, 1]}, realizations=2, seed=None)
    assert stored_jobs(tmp_path / "kept") == 4
    np.testing.assert_array_equal(found["error"], xr.load_dataset(folder / "result.nc")["error"])


@pytest.mark.parametrize(
    "where", ["import mylab\ndef draw(n, rng):", "def draw(n, rng):\n import mylab"]
)
def test_an_edited_module_is_not_stale(resume, tmp_path, monkeypatch, where):
    monkeypatch.syspath_prepend(tmp_path)

    def errors(photons):
        (tmp_path / "mylab.py").write_text(
            "import qreverb as qr\n"
            f"def states(n): return qr.states.random(n, max_photons={photons}, seed=0)"
        )
        sys.modules.pop("mylab", None)
        exec(f"{where}\n return mylab.states(n)", scope := {"__name__": "__main__"})
        return resume(lambda: with_inputs(scope["draw"]), {})["error"]

    assert not np.array_equal(errors(1), errors(100))
    del sys.modules["mylab"]
