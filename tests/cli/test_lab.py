import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.cli import main
from tests.reference.conditions import usual
from tests.reference.device import Device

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


def test_a_run_that_does_not_fit_ends_in_an_error_with_a_plot_and_no_table(folder, capsys):
    assert main([*FIT, "--quantity", "purity", "--plot", "fit.png"]) == 0
    np.save("other.npy", qr.GaussianLoop(n_modes=4, loss=0.1, seed=1).transform(STATES[:300]))
    capsys.readouterr()
    assert main(["predict", "m.qrv", "other.npy", "--out", "out.csv", "--plot", "run.svg"]) == 1
    assert main(["predict", "m.qrv", "other.npy"]) == 1
    printed = capsys.readouterr()
    assert printed.err.count("of 300 steps do not fit the calibration") == 2
    assert not printed.out
    assert {path.name for path in folder.glob("[fro]*")} == {"fit.png", "run.svg", "other.npy"}


def test_steps_that_do_not_fit_are_marked_in_the_table(capsys):
    assert main([*FIT, "--quantity", "purity"]) == 0
    np.save("run.npy", np.where(np.arange(1000)[:, None] == 500, -9999, RECORD[1500:]))
    assert main(["predict", "m.qrv", "run.npy", "--out", "out.csv"]) == 0
    assert "did not fit the calibration" in capsys.readouterr().err
    table = pd.read_csv("out.csv")
    assert table.loc[500, ["purity_delay0_low", "purity_delay0_high"]].tolist() == [0, 1]
    assert table["misfit"][500] > qr.Estimates.LIMIT > table["misfit"][np.r_[:500, 600:1000]].max()


@pytest.mark.parametrize("offset", [3, -2])
def test_an_offset_labels_each_row_by_its_input(offset):
    assert main([*FIT, "--quantity", "energy", "--delay", "2"]) == 0
    np.save("run.npy", RECORD[1500 - offset :])
    assert main(["predict", "m.qrv", "run.npy", "--offset", str(offset), "--out", "out.csv"]) == 0
    table = pd.read_csv("out.csv")
    assert table["step"].tolist() == list(range(max(-offset, 0), 1000))
    truth = qr.states.energy(STATES[1498 + table["step"]])
    assert np.corrcoef(table["energy_delay2"][20:], truth[20:])[0, 1] > 0.99


def test_classes_from_a_folder_of_iq_shots(folder, capsys):
    rng, centers = np.random.default_rng(0), {"ground": 0, "excited": 0.4, "=leaked": 0.4j}
    labels = rng.choice(list(centers), 300)
    (folder / "run").mkdir()
    for step, label in enumerate(labels, 1):
        noise = rng.normal(size=(rng.integers(150, 250), 2)).view(complex)
        np.save(f"run/shot{step}.npy", centers[label] + noise)
    np.savetxt("labels.txt", labels, "%s")
    command = ["fit", "run", "--labels", "labels.txt", "--out", "m.qrv", "--force"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["classes"] == sorted(centers)
    assert found["accuracy"]["readout"] == [np.trace(found["confusion"]) / found["held_out_steps"]]
    assert found["accuracy"]["readout"][0] > 0.9
    assert main([*command, "--plot", "fit.pdf"]) == 0
    assert "true \\ predicted" in capsys.readouterr().out
    assert main(["predict", "m.qrv", "run/shot*", "--out", "out.csv", "--plot", "run.png"]) == 0
    table = pd.read_csv("out.csv")
    assert table["step"].tolist() == list(range(1, 301))
    assert np.mean(table["label"] == np.char.replace(labels, "=", "'=")) > 0.9
    assert main(["predict", "m.qrv", "run", "--out", "run/shot7.npy", "--force"]) == 1


def test_classes_in_blocks_are_all_tested_and_recalled_at_a_delay():
    rng = np.random.default_rng(0)
    labels = np.repeat([3, 5, 8], 50)
    report = qr.fit_record(
        (labels[:, None] == [3, 5]) + rng.random((150, 2)) / 9, labels=labels
    ).report
    assert report["confusion"].values.tolist() == (10 * np.eye(3)).tolist()
    assert "random order" in report.advice[0]
    echoes = qr.DelayLine(3, 1).transform(bits := rng.integers(2, size=300))
    assert qr.fit_record(echoes[1:], labels=bits, delay=2, offset=-1).report["accuracy"][0] == 1
    with pytest.raises(qr.errors.InputError, match="'typo' occurs 1 times"):
        qr.fit_record(echoes, labels=np.where(np.arange(300), bits.astype(str), "typo"))


@pytest.mark.parametrize("model", ["smoother", "readout"])
def test_the_energy_of_displaced_light_is_refused(model, capsys):
    device, rng = Device(0, shots=2000), np.random.default_rng(0)
    np.save("states.npy", states := usual(500, rng))
    np.save("train.npy", 5 + device.samples(states, rng))
    np.save("run.npy", 5 + device.samples(states[:80], rng, displacement=2))
    np.save("vacuum.npy", 5 + rng.normal(size=(10**6, 4)))
    options = ["--vacuum", "vacuum.npy", "--force"]
    for quantity, code in (("purity", 0), ("energy", 1)):
        assert main([*FIT, *options, "--quantity", quantity, "--model", model]) == 0
        assert main(["predict", "m.qrv", "train.npy", *options]) == 0
        assert main(["predict", "m.qrv", "run.npy", *options]) == code
    assert "displaced" in capsys.readouterr().err
    assert main(["predict", "m.qrv", "run.npy", *options, "--no-means"]) == 0
    features = qr.files.homodyne_covariances("run.npy", vacuum="vacuum.npy")
    with pytest.raises(qr.errors.InputError, match="displaced"):
        qr.Estimates(qr.load("m.qrv")).push(features[10:])


@pytest.mark.parametrize("model", ["smoother", "cascade"])
def test_predict_finds_the_lags_in_the_model(model):
    shots = Device(0, n_modes=3, shots=500).copies(STATES[:2000], np.random.default_rng(0))
    np.save("train.npy", shots[:1500])
    np.save("run.npy", shots[1500:])
    errors, truth = [], qr.states.energy(STATES[1548:1998])
    for lags in "02":
        options = ["--vacuum-variance", "1", "--force"]
        choices = ["--quantity", "energy", "--delay", "2", "--model", model, "--lags", lags]
        assert main([*FIT, *options, *choices]) == 0
        assert main(["predict", "m.qrv", "run.npy", "--out", "out.csv", *options]) == 0
        _, estimate, low, high, _ = pd.read_csv("out.csv").to_numpy()[50:].T
        assert np.mean((low <= truth) & (truth <= high)) > 0.9
        errors.append(np.mean((estimate - truth) ** 2))
    assert errors[1] < errors[0]


@pytest.mark.parametrize("source", ["states.npy", "states.csv"])
def test_states_with_means_are_learned_from_raw_samples(source):
    rng = np.random.default_rng(0)
    moved = qr.states.displaced(STATES[:1300], rng.normal(size=(1300, 2)))
    shots, known = Device(0, shots=2000).copies(moved, rng), moved[:1000]
    columns = {"p": (1, 2), "xx": (0, 0), "pp": (1, 1), "mean_x": (0, 2), "xp": (0, 1)}
    pd.DataFrame({k: known[:, *at] for k, at in columns.items()}).to_csv("states.csv", index=False)
    np.save("states.npy", known)
    np.save("train.npy", shots[:1000])
    np.save("run.npy", shots[1000:])
    options = ["--vacuum-variance", "1", "--delay", "2", "--out", "m.qrv", "--plot", "fit.png"]
    assert main(["fit", "train.npy", "--states", source, *options]) == 0
    assert main(["predict", "m.qrv", "run.npy", "--out", "out.csv", *options[:2]]) == 0
    table, truth = pd.read_csv("out.csv")[20:], qr.states.means(moved[1018:-2])[:, 1]
    assert np.corrcoef(table["p1_delay2"], truth)[0, 1] > 0.8
    assert np.mean((table["p1_delay2_low"] <= truth) & (truth <= table["p1_delay2_high"])) > 0.9
