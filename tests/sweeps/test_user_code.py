"""Whatever the user's code does, a point equals its case run alone."""

import functools
import importlib
import itertools
import multiprocessing
import os
import sqlite3
import sys
import time
import types
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, Ridge
from sklearn.svm import SVR

import qreverb as qr
from qreverb.errors import InputError, SweepWarning
from qreverb.gaussian import channel
from tests.sweeps.cases import SHORT, Logged, runs, small, wait_for, with_inputs

SETTINGS = {}
BUFFER = np.empty((600, 2, 2))
NETWORK = qr.EchoStateNetwork(n_units=6, seed=0)
NUMBERS = np.random.default_rng(0).random(120)


def alone(case, grid, realizations=3, seed=0):
    errors = [
        qr.trial(*case(**dict(zip(grid, values, strict=True))), seed=seed, realization=index)
        for values in itertools.product(*grid.values())
        for index in range(realizations)
    ]
    return [float(each.scores["error"]) for each in errors]


def errors_of(result):
    return result["error"].values.ravel().tolist()


def thermal(photons, steps, rng):
    return qr.states.squeezed_thermal(photons * rng.random(steps), 0.3, rng.random(steps))


def from_settings(steps, rng):
    time.sleep(0.001)  # so that another thread could get in between
    return thermal(SETTINGS["n"], steps, rng)


def into_buffer(steps, rng):
    BUFFER[:steps] = thermal(SETTINGS["n"], steps, rng)
    return BUFFER[:steps]


@dataclass(frozen=True)
class Amplified(qr.Reservoir):
    """Reads a shared setting, and writes into what one of our reservoirs returns."""

    inner: qr.Reservoir

    def run(self, inputs, state=None):
        features, state = self.inner.run(inputs, state)
        features **= 2
        features *= SETTINGS["n"]
        return np.tanh(features), state


@dataclass(frozen=True)
class Seeded(qr.tasks.Task):
    seed: int

    def data(self, seed=None):
        x = np.random.default_rng([self.seed, seed]).random(150)
        return qr.tasks.Data(x[:100], x[:100] ** 3, x[100:], x[100:] ** 3)

    def score(self, truth, estimate):
        estimate -= truth
        return {"error": np.mean(estimate**2)}


@dataclass(frozen=True)
class Projected(qr.Reservoir):
    fitted: PCA

    def run(self, inputs, state=None):
        return self.fitted.transform(np.power.outer(np.ravel(inputs), [1, 2, 3])), None


def on_numbers(reservoir, **options):
    return qr.ReservoirComputer(reservoir, **options), qr.tasks.DelayedRecall(0, **SHORT)


def on_long_series(inputs):
    task = qr.tasks.Recall("trace", 1, inputs=inputs, washout=20, train=540, test=40)
    return qr.presets.hybrid(task, n_modes=2, n_units=8), task


def frozen_with_readout(n):
    model = qr.ReservoirComputer(NETWORK, readout=SVR(C=n / 10)).fit(NUMBERS, NUMBERS**2)
    return on_numbers(model.as_reservoir())


def disguised(n):
    @functools.wraps(qr.states.purity)
    def quantity(states):
        return qr.states.purity(states) + 1e-6 * n * states[:, 0, 1]

    return qr.Smoother(qr.GaussianLoop(n_modes=2), quantity), qr.tasks.Recall("purity", **SHORT)


def executed(n):
    exec(f"def draw(steps, rng): return thermal({n}, steps, rng)", scope := {"thermal": thermal})
    return with_inputs(scope["draw"])


def with_a_generator(n):
    own = np.random.default_rng(n)
    return with_inputs(lambda steps, rng: thermal(own.random(), steps, rng))


def vectorized(n):
    photons, tools = np.vectorize(lambda u: u**n), types.ModuleType("tools")
    tools.run = thermal
    return with_inputs(lambda steps, rng: tools.run(photons(0.5), steps, rng))


CASES = {
    "own types": lambda n: small(n_units=4 + n),
    "closure": lambda n: with_inputs(lambda steps, rng: thermal(n, steps, rng)),
    "partial": lambda n: with_inputs(functools.partial(thermal, n)),
    "shared setting": lambda n: with_inputs(from_settings),
    "function with one buffer": lambda n: on_long_series(into_buffer),
    "array in one buffer": lambda n: on_long_series(into_buffer(600, np.random.default_rng(0))),
    "reservoir that writes": lambda n: on_numbers(Amplified(qr.Chain([NETWORK]))),
    "task with a seed": lambda n: (qr.ReservoirComputer(NETWORK), Seeded(n)),
    "readout that writes": lambda n: on_numbers(NETWORK, readout=Ridge(n, copy_X=False)),
    "fitted part": lambda n: on_numbers(Projected(PCA(1).fit(NUMBERS.reshape(-1, 3) ** n))),
    "generator of its own": with_a_generator,
    "frozen model": frozen_with_readout,
    "disguised function": disguised,
    "exec": executed,
    "vectorize, and a module with run": vectorized,
}


def any_case(kind, n, shift=0):
    SETTINGS["n"] = n + shift
    return CASES[kind](n + shift)


@pytest.mark.filterwarnings("ignore::qreverb.errors.SweepWarning")
@pytest.mark.parametrize("seed", range(12))
def test_random_grids_agree_with_the_cases_run_alone(seed, resume):
    """Later rounds resume the checkpoint with other points, realizations, workers and code."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(CASES), 4, replace=False).tolist()
    with ThreadPoolExecutor(3) as threads:
        for shift in (0, 0, 1, 0):
            axes = {"kind": rng.permutation(kinds)[:3], "n": 1 + rng.permutation(4)[:3]}
            grid = {name: axes[name].tolist() for name in rng.permutation(list(axes)).tolist()}
            workers = [{"workers": 1}, {"workers": 2}, {"executor": threads}][rng.integers(3)]
            case, count = functools.partial(any_case, shift=shift), int(rng.integers(1, 4))
            found = resume(case, grid, realizations=count, seed=seed, **workers)
            assert errors_of(found) == alone(case, grid, count, seed)


def test_every_kind_differs_from_point_to_point_and_runs_in_other_processes(resume):
    grid = {"kind": list(CASES), "n": [1, 2]}
    expected = alone(any_case, grid, 2)
    assert len(set(expected)) > 4 * (len(CASES) - 4)  # some kinds draw the same states
    assert np.diff(np.reshape(expected, (-1, 2, 2)), axis=1).all()
    assert errors_of(resume(any_case, grid, realizations=2, checkpoint=None)) == expected
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = resume(lambda **point: any_case(**point), grid, realizations=2, executor=pool)
    np.testing.assert_allclose(errors_of(found), expected, rtol=1e-6)


@pytest.mark.parametrize("readout", ["least_squares", Ridge()])
def test_our_part_of_the_work_is_still_shared(resume, monkeypatch, readout):
    calls, run_steps = [], channel._run_steps
    monkeypatch.setattr(channel, "_run_steps", lambda *given: calls.append(1) or run_steps(*given))

    def case(delay):
        model, task = on_long_series(functools.partial(thermal, 1))
        return model.replace(readout=readout), task.replace(delay=delay)

    resume(case, {"delay": range(4)}, realizations=1)
    assert len(calls) == 2  # training and test


def test_a_case_that_does_not_repeat_is_refused_unless_a_copy_stands_for_it(resume):
    def case(reservoir):
        sizes = itertools.count(1)
        return lambda: on_numbers(reservoir(qr.DelayLine(next(sizes), 1)), readout=Ridge())

    SETTINGS["n"] = 1
    with pytest.raises(InputError, match="another model or task when it was called again"):
        resume(case(Amplified), {})
    first = alone(lambda: on_numbers(qr.DelayLine(1, 1), readout=Ridge()), {})
    assert errors_of(resume(case(lambda line: line), {})) == first


def test_a_task_may_keep_a_log_in_one_of_its_fields(resume):
    @dataclass(frozen=True)
    class Noting(Seeded):
        seen: list

        def data(self, seed=None):
            self.seen.append(seed)
            return super().data(seed)

    task = Noting(0, [])
    result = resume(lambda: (qr.ReservoirComputer(NETWORK), task), {})
    assert (len(task.seen), result["failure"].values.tolist()) == (3, [""] * 3)


def test_a_setting_imported_from_a_module_is_shared_in_other_processes_too(resume):
    """A script's function is pickled with copies of its variables, and a module's by its name."""
    script = {"__name__": "__main__", "SETTINGS": SETTINGS, "build": CASES["shared setting"]}
    exec("def case(n):\n SETTINGS['n'] = n\n return build(n)", script)
    grid = {"n": [1, 2]}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = resume(script["case"], grid, executor=pool)
    assert errors_of(found) == pytest.approx(alone(script["case"], grid))


MODULE = """
import numpy as np, qreverb as qr
from pathlib import Path
GAIN = {variable}

class Mine(qr.Reservoir):
    power = {attribute}
    def bend(self, x): return np.sin({method} * x)
    def run(self, inputs, state=None):
        stored = float(Path(__file__).with_suffix(".txt").read_text())
        return self.bend(GAIN * stored * inputs[:, 0, 0] ** self.power).reshape(-1, 1), None

class Source:
    def __call__(self, steps, rng): return qr.states.random(steps, max_photons={call}, seed=rng)

class Task(qr.tasks.Recall):
    def score(self, truth, estimate): return super().score(truth, estimate) | {{"other": {score}}}

def case():
    task = Task("trace", inputs=Source(), washout=0, train=50, test=20)
    return qr.ReservoirComputer(qr.Chain([Mine(), qr.DelayLine(1, 2)])), task
"""
EDITS = ("variable", "attribute", "method", "call", "score", "file")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Return a function that installs ``mylab`` with one number changed, and imports it."""
    (folder := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(edit=None):
        numbers = {name: 1 + (name == edit) for name in EDITS}
        (folder / "mylab.py").write_text(MODULE.format(**numbers))
        (folder / "mylab.txt").write_text(str(numbers["file"]))
        sys.modules.pop("mylab", None)
        importlib.invalidate_caches()
        return importlib.import_module("mylab")

    yield install
    del sys.modules["mylab"]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gives_the_new_scores_and_loses_none_of_the_old(resume, library, edit, monkeypatch):
    before = resume(library().case, {})
    with pytest.warns(SweepWarning, match="no longer gives the stored results"):
        after = resume(library(edit).case, {})
    assert after.identical(resume(library(edit).case, {}, checkpoint=None))
    assert not after.identical(before)
    monkeypatch.setattr(qr, "__version__", "later")
    assert resume(library().case, {}).identical(before)


def test_an_edit_shows_even_if_the_replayed_score_is_the_same(resume):
    def case():
        class Coarse(Seeded):
            def score(self, truth, estimate):
                return {"error": 0.0}

        return qr.ReservoirComputer(Amplified(NETWORK)), Coarse(0)

    SETTINGS["n"] = 1
    resume(case, {})
    SETTINGS["n"] = 2
    with pytest.warns(SweepWarning, match="no longer gives"):
        resume(case, {})


def test_a_failure_of_the_users_code_is_never_stored(resume, log):
    class Picky(Logged):
        def trial(self, model, seed=None):
            if len(runs(log)) == SETTINGS["refused"]:
                SETTINGS["refused"] = None
                raise InputError("not this one")
            return super().trial(model, seed)

    SETTINGS["refused"] = 1
    failed = [resume(lambda: (small()[0], Picky(str(log))), {})["failure"] != "" for _ in range(2)]
    assert [int(each.sum()) for each in failed] == [1, 0]


@dataclass(frozen=True)
class Patient(Logged):
    """One point scores a setting of this module. They last until another process has run one."""

    first_process: int = 0

    def trial(self, model, seed=None):
        trial, log = super().trial(model, seed), Path(self.log)
        if os.getpid() == self.first_process and len(runs(log)) > 4:
            wait_for(lambda: any(process != self.first_process for *_, process in runs(log)))
        return trial._replace(scores={"error": SETTINGS.get("n", 0) * (self.label == 1)})


def test_a_process_that_sees_other_settings_at_any_point_is_not_used(resume, log):
    SETTINGS["n"], first = 5, os.getpid()
    with pytest.warns(SweepWarning, match="another result in another process"):
        result = resume(
            lambda label: (small()[0], Patient(str(log), label, 0.1, first)),
            {"label": range(3)},
            realizations=8,
            workers=2,
        )
    assert errors_of(result) == [0] * 8 + [5] * 8 + [0] * 8


def test_a_case_that_cannot_be_pickled_runs_in_this_thread(resume):
    database, grid = sqlite3.connect(":memory:"), {"n": [1, 2]}

    def case(n):
        return CASES[kind](*database.execute("SELECT ?", [n]).fetchone())

    kind = "closure"
    with pytest.warns(SweepWarning, match="cannot be sent"):
        assert errors_of(resume(case, grid, workers=2)) == alone(case, grid)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.raises(InputError, match="cannot be sent"):
            resume(case, grid, executor=pool, checkpoint=None)
        kind = "readout that writes"
        assert errors_of(resume(case, grid, executor=pool)) == pytest.approx(alone(case, grid))
    database.close()


def test_other_libraries_warnings_are_kept_whatever_the_filters(resume):
    def case():
        return on_numbers(NETWORK, readout=Lasso(1e-9, max_iter=2))

    with warnings.catch_warnings(action="ignore"):
        resume(case, {})
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert resume(case, {})["warning"].str.startswith("ConvergenceWarning").all()
