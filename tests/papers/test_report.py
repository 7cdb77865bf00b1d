import csv
import re

import numpy as np
import pytest
import xarray as xr

import qreverb as qr
from qreverb.cli import main


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    assert main(["reproduce", "--out", str(folder), "--realizations", "1", "--workers", "1"]) == 0
    return folder


def read_claims(folder):
    with (folder / "claims.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_every_figure_has_a_picture_data_and_claims(out):
    for name in qr.papers.FIGURES:
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert list(out.glob(f"{name}-*.nc"))
    assert {row["figure"] for row in read_claims(out)} == set(qr.papers.FIGURES)


def test_the_report_stands_alone_and_lists_every_claim(out):
    page, claims = (out / "report.html").read_text(encoding="utf-8"), read_claims(out)
    assert re.findall(r'(?:src|href)="(?!data:|#)', page) == []
    assert page.count("<img") == len(qr.papers.FIGURES)
    holding = [row["holds"] for row in claims].count("True")
    assert page.count('class="yes"') == holding
    assert page.count('class="no"') == len(claims) - holding
    assert f"{holding} of {len(claims)} claims hold" in page


def test_the_data_is_what_the_public_api_gives(out):
    task = qr.tasks.Recall("determinant", delay=3)
    expected = qr.evaluate(qr.presets.quantum_only(task), task, realizations=1, seed=0, workers=1)
    saved = xr.load_dataset(out / "hybrid-4-determinant.nc").sel(delay=3, model="quantum only")
    np.testing.assert_array_equal(saved["error"], expected["error"])


def test_verdicts_follow_the_data(out):
    names = ("trace", "state", "determinant", "entanglement")
    results = {name: xr.load_dataset(out / f"hybrid-4-{name}.nc") for name in names}

    def first_two_verdicts():
        return [bool(claim.holds) for claim in qr.papers.FIGURES["hybrid-4"].claims(results)][:2]

    assert first_two_verdicts() == [False, False]
    for result in results.values():
        result["paper_error" if "paper_error" in result else "error"].loc[:, "hybrid"] = 1e-9
    assert first_two_verdicts() == [True, True]


def test_one_figure_alone_and_no_overwriting(tmp_path, capsys):
    command = ["reproduce", "Oscillators-2", "--out", str(tmp_path / "new")]
    assert main(command) == 0
    assert [path.name for path in (tmp_path / "new").glob("*.png")] == ["oscillators-2.png"]
    assert main(command) == 1
    assert main([*command, "--force"]) == 0
    assert main(["reproduce", "hybrid-7", "--out", str(tmp_path / "other")]) == 1
    assert "one of hybrid-2" in capsys.readouterr().err
    assert not (tmp_path / "other").exists()
