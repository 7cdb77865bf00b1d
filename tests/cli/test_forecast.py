import csv
import json

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.cli import main
from qreverb.errors import InputError
from qreverb.files.timeline import Timeline

WAVE = 50 + 20 * np.sin(0.3 * np.arange(305))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, header="Year,Level", rows=None):
    rows = rows or [f"{1700 + step},{value:.9f}" for step, value in enumerate(WAVE[:300])]
    (folder / "lake.csv").write_text("\n".join([header, *rows]))
    return rows


def written(folder):
    with (folder / "lake-forecast.csv").open() as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("model", ["esn", "loop", "oscillators", "cascade"])
def test_the_forecast_begins_with_the_first_value_not_seen(folder, model, capsys):
    write(folder)
    assert main(["forecast", "lake.csv", "--horizon", "5", "--model", model]) == 0
    header, *rows = written(folder)
    assert header == ["Year", "Level", "low_80", "high_80"]
    assert [row[0] for row in rows] == ["2000", "2001", "2002", "2003", "2004"]
    np.testing.assert_allclose([float(row[1]) for row in rows], WAVE[300:], atol=0.3)
    assert "delay_line" in capsys.readouterr().out
    assert (folder / "lake-forecast.png").read_bytes().startswith(b"\x89PNG")


def test_newest_first_and_decimal_commas_change_nothing(folder, capsys):
    command = ["forecast", "lake.csv", "--column", "LEVEL", "--horizon", "2", "--json", "--force"]
    rows = write(folder)
    assert main(command) == 0
    clean = json.loads(capsys.readouterr().out)
    write(
        folder, "A lake\n\nYear;Level", [r.replace(",", ";").replace(".", ",") for r in rows[::-1]]
    )
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out) == clean


def test_a_name_is_not_a_formula(folder):
    write(folder, "Year,=$x_$")
    assert main(["forecast", "lake.csv"]) == 0
    assert written(folder)[0][1] == "'=$x_$"


def test_a_missing_row_is_named(folder, capsys):
    rows = write(folder)
    write(folder, rows=rows[:50] + rows[51:])
    assert main(["forecast", "lake.csv"]) == 1
    assert "1749 (line 51) is followed by 1751" in capsys.readouterr().err
    assert main(["forecast", "lake.csv", "--no-time"]) == 0
    assert written(folder)[1][0] == "300"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--column", "depth"], "It has: Year, Level"),
        (["--horizon", "0"], "horizon"),
        (["--horizon", "200"], "too short"),
        (["--model", "magic"], "one of esn"),
        (["--out", "lake.csv", "--force"], "also uses it"),
        (["--out", "a.png"], "also uses it"),
    ],
)
def test_mistakes_write_nothing(folder, arguments, cause, capsys):
    write(folder)
    before = (folder / "lake.csv").read_bytes()
    assert main(["forecast", "lake.csv", *arguments]) == 1
    assert cause in capsys.readouterr().err
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def timeline(folder, header, cells):
    write(folder, f"{header},value", [f"{cell},1.5" for cell in cells])
    return Timeline.of(qr.files.read_table("lake.csv"))


@pytest.mark.parametrize(
    ("frequency", "spelling"),
    [
        *(("D", each) for each in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y")),
        *(("MS", each) for each in ("%Y-%m", "%d/%m/%Y", "%m/%Y", "%b %Y", "%b-%y", "%Y%m")),
        *(("D", "%Y%m%d"), ("ME", "%Y-%m-%d"), ("B", "%Y-%m-%d"), ("h", "%d.%m.%Y %H:%M")),
    ],
)
def test_dates_in_any_spelling_go_on_alike(folder, frequency, spelling):
    dates = pd.date_range("2021-01-01", periods=62, freq=frequency)
    found = timeline(folder, "date", dates[:60].strftime(spelling))
    assert list(found.following(2)) == list(dates[60:])


def test_years_and_months_in_two_columns(folder):
    found = timeline(folder, "Year,Month", [f"{y},{m}" for y in (1999, 2000) for m in range(1, 13)])
    assert list(found.following(1)) == [pd.Timestamp("2001-01-01")]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [([1, 2, 2, 3], "2 .line 3. is followed by 2"), (["2020-01-01", "soon", "later"], "spelling")],
)
def test_bad_times_are_named(folder, cells, cause):
    with pytest.raises(InputError, match=cause):
        timeline(folder, "time", cells)


@pytest.mark.parametrize(
    ("header", "cells", "following"),
    [
        ("Period", ["Aug 2020", "Jul 2020", "Jun 2020"], "2020-09-01"),
        ("Week ending", ['"Jan 19, 2020"', '"Jan 12, 2020"', '"Jan 05, 2020"'], "2020-01-26"),
        ("Quarter", ["1981Q1", "1980Q4", "1980Q3"], "1981-04-01"),
        ("Jahr", range(2010, 2000, -1), "2011"),
        ("No.,Year", [f"{row},{2010 - row}" for row in range(9)], "2011"),
        ("time", [f"2024-06-09 0{hour}:00:00-07:00" for hour in (5, 6, 7)], "2024-06-09 08:00:00"),
        ("Date,Time", [f"2024-06-09,0{hour}:00" for hour in (5, 6, 7)], "2024-06-09 08:00:00"),
        (
            "time",
            [f"2024-{d}T00:00:00+0{z}:00" for d, z in (("03-30", 1), ("03-31", 1), ("04-01", 2))],
            "2024-04-02",
        ),
        ("time", ["11:17", "11:18", "11:19"], "11:20:00"),
        ("t (s)", ["2.5e-13", "5e-13", "7.5e-13"], "1e-12"),
    ],
)
def test_times_under_other_names_and_spellings(folder, header, cells, following):
    found = timeline(folder, header, cells)
    assert found.spelled(found.following(1)) == [following]
