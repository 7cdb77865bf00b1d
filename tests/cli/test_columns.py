"""The commands give a model the columns that it was trained on."""

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.cli import main

FRAME = pd.DataFrame(np.random.default_rng(0).random((100, 3)), columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_from_a_data_frame_finds_its_columns_by_name(capsys):
    qr.save(qr.ReservoirComputer(qr.Measured()).fit(FRAME, FRAME["a"]), "m.qrv")
    FRAME[["c", "b", "a"]].to_csv("run.csv", index=False)
    assert main(["predict", "m.qrv", "run.csv", "--out", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["estimate"], FRAME["a"], atol=1e-6)
    FRAME.rename(columns={"a": "d"}).to_csv("run.csv", index=False)
    assert main(["predict", "m.qrv", "run.csv"]) == 1
    assert "no column 'a'" in capsys.readouterr().err


def test_means_are_not_learned_from_features_that_have_none(capsys):
    np.save("states.npy", qr.states.displaced(qr.states.random(100, seed=0), FRAME[["a", "b"]]))
    np.save("shots.npy", np.random.default_rng(0).normal(size=(100, 50, 2)))
    command = "fit shots.npy --states states.npy --vacuum-variance 1 --model readout --out m.qrv"
    assert main([*command.split(), "--no-means"]) == 1
    assert "the states have means" in capsys.readouterr().err
