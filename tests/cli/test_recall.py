import json

import pytest

import qreverb as qr
from qreverb.cli import main

QUICK = ["--realizations", "3", "--train", "400", "--test", "100", "--washout", "50"]


def test_table_has_every_model(capsys):
    assert main(["recall", "entanglement", "--delay", "5", *QUICK]) == 0
    table = capsys.readouterr().out
    models = "hybrid", "quantum_only", "classical_only", "smoother", "two_time", "tomography"
    assert all(word in table for word in (*models, "±"))


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (["--lags", "0"], False),
        (["--shots", "20"], False),
        (["--n-modes", "13"], False),
        (
            ["--n-modes", "2", "--lags", "3", "--detection", "Heterodyne", "--input-delay", "1"],
            True,
        ),
    ],
)
def test_the_two_time_smoother_is_left_out_where_it_is_slow_or_singular(options, shown, capsys):
    assert main(["recall", "state", *options, *QUICK]) == 0
    assert ("two_time" in capsys.readouterr().out) == shown


def test_a_narrow_terminal_gets_a_row_for_each_model(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "60")
    assert main(["recall", "trace", "--n-modes", "2", *QUICK]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if "_only" in line]
    assert [row.count("±") for row in rows] == [1, 1]


def test_json_equals_the_library(capsys):
    physical = ["--shots", "1e3", "--n-modes", "4", "--reflectivity", "0.5", "--seed", "7"]
    assert main(["recall", "trace", "--delay", "2", "--json", *physical, *QUICK]) == 0
    rows = {row["model"]: row for row in json.loads(capsys.readouterr().out)["results"]}
    task = qr.tasks.Recall("trace", 2, washout=50, train=400, test=100)
    model = qr.presets.hybrid(task, shots=1000, n_modes=4, reflectivity=0.5)
    errors = qr.evaluate(model, task, realizations=3, seed=7)["error"].values
    assert rows["hybrid"]["mean"] == pytest.approx(errors.mean())
    assert rows["hybrid"]["standard_error"] == pytest.approx(errors.std(ddof=1) / 3**0.5)


@pytest.mark.parametrize("quantity", ["state", "purity"])
def test_plot_is_written_and_not_overwritten(quantity, tmp_path, capsys):
    command = ["recall", quantity, "--plot", str(tmp_path / "a.png"), *QUICK]
    assert main(command) == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err


def test_failures_are_counted(capsys):
    assert main(["recall", "trace", "--feedback-gain", "30", *QUICK]) == 0
    output = capsys.readouterr().out
    assert "3 of 3 failed" in output
    assert "diverged at step" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "quantity"),
        (["entropy"], "one of state"),
        (["trace", "--delay", "-1"], "delay"),
        (["trace", "--delay", "x"], "delay"),
        (["trace", "--shots", "3"], "shots must be at least"),
        (["trace", "--shots", "many"], "shots"),
        (["trace", "--reflectivty", "0.9"], "reflectivty"),
        (["trace", "--realizations", "0"], "realizations"),
        (["entanglement", "--n-modes", "1"], "do not fit"),
        (["trace", "--plot", "missing/a.png"], "folder"),
        (["trace", "--plot", "a.txt"], ".png"),
    ],
)
def test_mistakes_get_one_line(arguments, cause, capsys):
    assert main(["recall", *arguments]) != 0
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err.lower()
