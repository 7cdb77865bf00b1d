import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

import qreverb as qr
from qreverb.errors import AccuracyWarning, QreverbError
from tests.sweeps.cases import Logged, logged, runs, small, truncated, wait_for

LABELS = {"label": range(4)}


def kill_a_worker(log):
    """Kill the first other process that finishes a job. It is then in the middle of a batch."""
    others = wait_for(lambda: [process for *_, process in runs(log) if process != os.getpid()])
    os.kill(others[0], signal.SIGKILL)


def test_one_and_two_workers_give_the_same_distinct_scores():
    one, two = (qr.evaluate(*small(), realizations=4, seed=0, workers=count) for count in (1, 2))
    xr.testing.assert_identical(one, two)
    assert len(set(one["error"].values)) == 4


def test_threads_give_the_same_result():
    with ThreadPoolExecutor(3) as executor:
        found = qr.sweep(small, {"delay": [0, 1]}, realizations=9, seed=0, executor=executor)
    expected = qr.sweep(small, {"delay": [0, 1]}, realizations=9, seed=0, workers=1)
    xr.testing.assert_identical(found, expected)


def test_a_process_pool_gives_the_same_result_or_says_that_it_died(tmp_path):
    log = tmp_path / "log"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        found = qr.evaluate(*small(), realizations=4, seed=0, executor=executor)
        xr.testing.assert_identical(found, qr.evaluate(*small(), realizations=4, seed=0, workers=1))
        with ThreadPoolExecutor(1) as killer:
            killer.submit(kill_a_worker, log)
            with pytest.raises(QreverbError, match="a worker process died"):
                qr.sweep(logged(log, 0.05), LABELS, executor=executor)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_dask_gives_the_same_result_and_warnings(client):
    def run(**options):
        with pytest.warns(AccuracyWarning, match="cutoff=4"):
            return qr.evaluate(*truncated(1, 4), realizations=4, seed=0, **options)

    xr.testing.assert_identical(run(executor=client), run(workers=1))


def test_dask_survives_a_killed_worker(client, log, tmp_path):
    with ThreadPoolExecutor(1) as killer:
        killed = killer.submit(kill_a_worker, log)
        found = qr.sweep(logged(log, 0.02), LABELS, realizations=15, seed=0, executor=client)
        killed.result()
    expected = qr.sweep(logged(tmp_path / "alone"), LABELS, realizations=15, seed=0, workers=1)
    xr.testing.assert_identical(found["error"], expected["error"])


class Deadly(Logged):
    def trial(self, model, seed=None):
        if self.label == 2:
            os._exit(1)
        return super().trial(model, seed)


def test_a_job_that_kills_its_dask_worker_fails_alone(client, log):
    result = qr.sweep(
        lambda label: (small()[0], Deadly(str(log), label)), LABELS, realizations=1, executor=client
    )
    killed = result["failure"].str.contains("killed its worker").values.ravel()
    assert killed.tolist() == (result["failure"] != "").values.ravel().tolist() == [0, 0, 1, 0]


def test_a_restart_of_dask_gets_a_message(client, log):
    with ThreadPoolExecutor(1) as other:
        other.submit(lambda: wait_for(lambda: runs(log)) and client.restart())
        with pytest.raises(QreverbError, match="restarted or closed"):
            qr.sweep(logged(log, 0.3), LABELS, executor=client)


class KillsItsProcess(Logged):
    """The first other process dies. This one waits until a second has taken its place."""

    def trial(self, model, seed=None):
        trial, log = super().trial(model, seed), Path(self.log)
        others = lambda: {process for *_, process in runs(log)} - {self.label}  # noqa: E731
        if os.getpid() == self.label:
            wait_for(lambda: len(runs(log)) < 15 or len(others()) > 1)
        elif len(others()) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return trial


def test_a_local_process_that_dies_is_replaced(tmp_path):
    task = KillsItsProcess(str(tmp_path / "log"), os.getpid(), 0.02)
    found = qr.evaluate(small()[0], task, realizations=40, seed=0, workers=2)
    alone = Logged(str(tmp_path / "alone"), os.getpid())
    expected = qr.evaluate(small()[0], alone, realizations=40, seed=0, workers=1)
    xr.testing.assert_identical(found["error"], expected["error"])
    assert len({process for *_, process in runs(tmp_path / "log")}) == 3


class KillsOtherProcesses(Logged):
    """This process holds its second job until another has died twice, in one batch and alone."""

    def trial(self, model, seed=None):
        trial, log = super().trial(model, seed), Path(self.log)
        first = runs(log)[0]
        deaths = lambda: [s for _, s, p in runs(log) if p != first[2] and s != first[1]]  # noqa: E731
        if seed != first[1] and os.getpid() == first[2]:
            wait_for(lambda: len(deaths()) > 1)
        elif seed != first[1]:
            os._exit(1)
        return trial


def test_a_job_that_kills_local_processes_fails_and_is_kept_from_this_one(log):
    result = qr.evaluate(
        small()[0], KillsOtherProcesses(str(log), 0, 0.6), realizations=3, workers=2
    )
    assert result["failure"].str.contains("killed its worker").values.tolist() == [0, 0, 1]


class CountsThreads(Logged):
    def trial(self, model, seed=None):
        counts = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
        return qr.tasks.Trial(model, None, None, {"error": max(counts)})


INTERRUPTED = """
import signal, sys
import qreverb as qr
from tests.sweeps.cases import Logged, small

class Endless(Logged):
    def trial(self, model, seed=None):
        super().trial(model, seed)
        while True:
            pass

signal.signal(signal.SIGINT, signal.default_int_handler)
qr.evaluate(small()[0], Endless(sys.argv[1]), realizations=2, workers=2)
"""


def test_ctrl_c_does_not_wait_for_the_jobs_in_hand(tmp_path):
    command, root = [sys.executable, "-c", INTERRUPTED, tmp_path / "log"], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: len(runs(tmp_path / "log")) == 2)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_workers_end_with_a_sweep_that_is_killed(log):
    command, root = [sys.executable, "-c", INTERRUPTED, log], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: len(runs(log)) == 2)
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    assert children
    wait_for(lambda: not any(map(is_at_work, children)), 20)


def is_at_work(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_blas_has_one_thread_in_jobs():
    with threadpool_limits(2), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = qr.evaluate(small()[0], CountsThreads(""), realizations=1, executor=pool)
    assert result["error"].item() == 1


def test_blas_has_one_thread_in_a_later_thread_too():
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            result = qr.evaluate(small()[0], CountsThreads(""), realizations=1, executor=executor)
            assert result["error"].item() == 1
        assert CountsThreads("").trial(None).scores["error"] == 2


SCRIPT = """
import os, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
import qreverb as qr

PARENT = os.getpid()

@dataclass(frozen=True)
class Mine(qr.Reservoir):
    def run(self, inputs, state=None):
        if os.getpid() != PARENT:
            Path("reached").touch()
        elif not Path("reached").exists():
            time.sleep(0.1)
        return np.reshape(inputs, (len(inputs), 4)), None

print("top level")
task = qr.tasks.Recall("trace", washout=0, train=20, test=5)
result = qr.evaluate(qr.ReservoirComputer(Mine()), task, realizations=300, workers=2)
print(bool(result["error"].max() < 1e-20), Path("reached").exists())
"""


def test_a_plain_script_with_its_own_reservoir_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "top level\nTrue True\n"
