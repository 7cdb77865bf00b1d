import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.cli import main

STATES = qr.states.random(2500, seed=0)
RECORD = qr.GaussianLoop(n_modes=4, loss=0.1, seed=0).transform(STATES)
FIT = ["fit", "train.npy", "--states", "states.npy", "--out", "m.qrv"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("states.npy", STATES[:1500])
    np.save("train.npy", RECORD[:1500])
    np.savetxt("new.csv", RECORD[1500:], delimiter=",")
    return tmp_path


@pytest.mark.parametrize("model", ["smoother", "cascade", "readout"])
def test_estimates_come_with_calibrated_intervals(model, capsys):
    choices = ["--quantity", "Purity", "--delay", "1", "--delay", "2", "--model", model]
    assert main([*FIT, *choices, "--json"]) == 0
    errors = json.loads(capsys.readouterr().out)["error"]
    assert max(errors[model]) < 0.9 < min(errors["constant"])
    assert main(["predict", "m.qrv", "new.csv", "--out", "out.csv", "--level", "0.9"]) == 0
    table, truth = pd.read_csv("out.csv"), qr.states.purity(STATES[1498:-2])
    assert table["step"].tolist() == list(range(1000))
    inside = (table["purity_delay2_low"] <= truth) & (truth <= table["purity_delay2_high"])
    assert 0.85 < inside.mean() < 0.95


def test_states_have_a_column_an_element(capsys):
    assert main(FIT) == 0
    assert "95% intervals held" in capsys.readouterr().out
    assert main(["predict", "m.qrv", "new.csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = qr.load("m.qrv").predict([RECORD[1500:]])[0]
    np.testing.assert_allclose(table["x1p1_delay0"], expected[:, 0, 0, 1])


def test_photon_counts_with_classical_inputs_and_an_offset(capsys):
    rng = np.random.default_rng(0)
    drive = rng.uniform(0.3, 1, 800)
    pair = qr.CoupledOscillators(frequencies=(0, 0.5), decay=0.6, drive=0.4, hold=3)
    means = pair.replace(measure="photons").transform(drive)
    np.save("counts.npy", rng.poisson(means[3:, None], (797, 2000, 2)).astype(np.uint8))
    np.savetxt("drive.txt", drive)
    command = ["fit", "counts.npy", "--levels", "3", "--inputs", "drive.txt", "--out", "m.qrv"]
    assert main(command) == 1
    assert "Give offset -3" in capsys.readouterr().err
    assert main([*command, "--offset", "-3", "--delay", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["error"]["cascade"][0] < 0.2


def test_rows_are_answered_as_they_arrive():
    assert main([*FIT, "--quantity", "trace"]) == 0
    expected = qr.load("m.qrv").predict([RECORD[1500:1503]])[0].ravel()
    command = [sys.executable, "-m", "qreverb", "predict", "m.qrv", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        for step in range(3):
            print(*RECORD[1500 + step], sep=";", file=process.stdin, flush=True)
            if step == 0:
                assert process.stdout.readline().startswith("step,trace_delay0,trace_delay0_low")
            assert float(process.stdout.readline().split(",")[1]) == pytest.approx(expected[step])
    assert process.returncode == 0


def test_a_model_saved_from_python_works_too(capsys):
    qr.save(qr.Smoother(qr.Measured(), "energy", 2).fit(RECORD, states=STATES), "m.qrv")
    assert main(["predict", "m.qrv", "new.csv"]) == 0
    assert capsys.readouterr().out.startswith("step,energy_delay2,energy_delay2_low")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (FIT, "m.qrv exists"),
        ([*FIT[:-1], "states.npy", "--force"], "also uses it"),
        (["fit", "train.npy", "--out", "b.qrv"], "--states or --inputs"),
        (["fit", "new.csv", "--states", "states.npy", "--out", "b.qrv"], "1000 steps"),
        ([*FIT, "--force", "--hbar", "4"], "uncertainty"),
        ([*FIT, "--force", "--quantity", "entanglement"], "two or more modes"),
        (["predict", "m.qrv", "new.csv", "--out", "new.csv", "--force"], "also uses it"),
        (["predict", "m.qrv", "states.npy", "--out", "out.csv"], "takes 10 numbers"),
        (["predict", "m.qrv", "new.csv", "--level", "95"], "probability"),
        (["predict", "new.csv", "m.qrv"], "not a saved qreverb model"),
    ],
)
def test_mistakes_change_no_file(folder, command, cause, capsys):
    assert main(FIT) == 0
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(command) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_columns_are_found_by_name_and_steps_keep_their_labels(capsys):
    frame = pd.DataFrame(RECORD, columns=list("abcdefghij")).rename_axis("pulse")
    frame[:1500].to_csv("train.csv")
    frame[1500:][::-1][list("jihgfedcba")].to_csv("turned.csv")
    assert main(["fit", "train.csv", *FIT[2:], "--quantity", "trace"]) == 0
    assert "h, i, j of train.csv, in the order of pulse" in capsys.readouterr().out
    for name in ("new", "turned"):
        assert main(["predict", "m.qrv", f"{name}.csv", "--out", f"{name}.out"]) == 0
    expected, found = pd.read_csv("new.out"), pd.read_csv("turned.out")
    np.testing.assert_allclose(found, expected.assign(step=expected["step"] + 1500))


def test_inputs_and_targets_lose_their_steps_too(capsys):
    drive = np.random.default_rng(0).uniform(size=400)
    record = pd.DataFrame(qr.DelayLine(3, 1).transform(drive), columns=list("abc"))
    record.rename_axis("n").to_csv("train.csv")
    pd.DataFrame({"u": drive}).rename_axis("step")[::-1].to_csv("in.csv")
    command = ["fit", "train.csv", "--inputs", "in.csv", "--targets", "in.csv", "--out", "m.qrv"]
    assert main(command) == 1
    assert "give --time 'n'" in capsys.readouterr().err
    assert main([*command, "--time", "n", "--delay", "2", "--model", "readout", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["error"]["readout"][0] < 1e-12
    assert "the columns u of in.csv, in the order of step" in printed.err
    record.rename_axis("n")[::-1].to_csv("turned.csv")
    assert main(["predict", "m.qrv", "turned.csv", "--out", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[2:, 1], drive[:-2], atol=1e-6)
    assert main([*command, "--force", "--time", "m"]) == 1
    assert main(["predict", "m.qrv", "in.csv", "--time", "m"]) == 1
    assert capsys.readouterr().err.count("--time names the column") == 1


def test_a_saved_stream_keeps_its_names_and_intervals():
    model = qr.fit_record(RECORD, STATES, "purity", 2, model="cascade").model
    qr.save(model.stream(), "live.qrv")
    assert qr.Estimates(qr.load("live.qrv")).names[-2:] == ["purity_delay2_high", "misfit"]
    assert qr.Estimates(model.fit(RECORD, RECORD[:, 0])).names == ["estimate"]


def test_a_bad_first_row_leaves_the_old_output(folder, monkeypatch):
    assert main(FIT) == 0
    (folder / "kept.csv").write_text("old")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1,2\n")))
    assert main(["predict", "m.qrv", "-", "--out", "kept.csv", "--force"]) == 1
    assert (folder / "kept.csv").read_text() == "old"
