import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import LocalCluster

import qreverb as qr
from qreverb.cli import main
from qreverb.errors import InputError, QreverbError
from tests.sweeps.cases import small

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))

CLEAN = """realizations = 2
seed = 3

[task]
type = "Recall"
quantity = "trace"
washout = 20
train = 150
test = 40

[model]
type = "hybrid"
n_modes = 2
n_units = 8

[grid]
task.delay = [0, 2]
model.shots = [1e3, inf]
"""


@pytest.fixture
def run(tmp_path):
    def run_text(text, **options):
        (tmp_path / "experiment.toml").write_bytes(text.encode())
        return qr.run_experiment(tmp_path / "experiment.toml", workers=1, **options)

    return run_text


@pytest.fixture(scope="module")
def expected():
    grid = {"delay": [0, 2], "shots": [1000, None]}
    return qr.sweep(small, grid, realizations=2, seed=3, workers=1)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[task]", "[Task]").replace("n_modes", "N_Modes").replace("hybrid", "Hybrid"),
        CLEAN.replace("task.delay", '"task.delay"'),
    ],
    ids=["clean", "windows", "letter case", "quoted key"],
)
def test_a_file_gives_what_python_does(run, expected, text):
    xr.testing.assert_identical(run(text), expected)


def test_nested_types_and_whole_models_as_an_axis(run):
    text = """
    [task]
    type = "Narma"
    [[grid.model]]
    label = "small"
    type = "ReservoirComputer"
    reservoir = { type = "EchoStateNetwork", n_units = 5 }
    [[grid.model]]
    type = "ReservoirComputer"
    reservoir.type = "SideBySide"
    reservoir.reservoirs = [{ type = "EchoStateNetwork" }, { type = "DelayLine" }]
    """
    result = run(text, realizations=1, seed=0)
    assert result["model"].values.tolist() == ["small", "ReservoirComputer"]
    model = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=5))
    assert result["error"][0, 0] == qr.trial(model, qr.tasks.Narma(), seed=0).scores["error"]


def test_the_checkpoint_lies_beside_the_file(run, tmp_path):
    run('checkpoint = "kept"\n' + CLEAN)
    assert (tmp_path / "kept" / "jobs.sqlite").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_modes = 2", "reflectivty = 0.9", "reflectivty"),
        ("model.shots", "model.shoots", "shoots"),
        ("washout", "washoot", "'washoot'. Did you mean 'washout'"),
        ("realizations", "realisations", "'realisations'. Did you mean 'realizations'"),
        ('"hybrid"', '"hybird"', "Did you mean 'hybrid'"),
        ('"hybrid"', '"sweep"', "unknown type 'sweep'"),
        ('"hybrid"', '"os.system"', "unknown type"),
        ('quantity = "trace"', "", "needs quantity"),
        ('type = "Recall"', "", "task must be a table with a type"),
        ("task.delay", "delay", "such as task.delay"),
        ("[0, 2]", "2", "list of values"),
        ("n_units = 8", "n_units = 8\nN_units = 9", "given twice"),
        ("seed = 3", "seed: 3", "line 2"),
        ("[0, 2]", "[" * 5000 + "]" * 5000, "not TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named(run, old, new, message):
    with pytest.raises(InputError, match=message):
        run(CLEAN.replace(old, new))


def test_random_edits_give_a_result_or_an_error_of_ours(run):
    rng, lines, refused = np.random.default_rng(0), CLEAN.splitlines(), 0
    values = ["-1", "nan", "inf", "1e300", '""', '"x"', "true", "[]", "[[]]", "{}", "[{}]"]
    values += ["2027-01-01", '{type = "Ridge"}', '[{type = "hybrid"}, 1]', '"Cascade"', "[nan]"]
    keys = ["type", "grid", "model", "task", "checkpoint.a", "readout", "task.type", "model.a.b"]
    for _ in range(400):
        edited = list(lines)
        row = rng.integers(len(lines))
        key = rng.choice(keys) if rng.random() < 0.3 else lines[row].partition(" = ")[0]
        edited[row] = f"{key} = {rng.choice(values)}"
        try:
            run("\n".join(edited))
        except QreverbError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_run(example):
    result = qr.run_experiment(example, realizations=1, workers=1, checkpoint=None)
    assert np.isfinite(result["error"]).all()


def test_command_saves_prints_and_keeps_files(expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("memory.toml").write_text(CLEAN)
    assert main(["run", "memory.toml", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["results"]
    assert [row["mean"] for row in rows] == pytest.approx(expected["error"].values.mean(-1).ravel())
    xr.testing.assert_identical(xr.load_dataset("memory.nc"), expected)
    assert main(["run", "memory.toml"]) == 1
    assert main(["run", "memory.toml", "--out", "memory.toml", "--force"]) == 1
    assert main(["run", "missing.toml"]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 3
    assert Path("memory.toml").read_text() == CLEAN


def test_command_runs_on_a_scheduler(expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("memory.toml").write_text(CLEAN)
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        assert main(["run", "memory.toml", "--scheduler", cluster.scheduler_address]) == 0
        assert cluster.scheduler.n_tasks > 0
    assert "±" in capsys.readouterr().out
    xr.testing.assert_identical(xr.load_dataset("memory.nc"), expected)
