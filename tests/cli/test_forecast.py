import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from qreverb.cli import main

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


@pytest.mark.parametrize("model", ["auto", "esn", "delay_line", "loop", "oscillators", "cascade"])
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
        (["--model", "magic"], "esn, loop"),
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


def test_the_method_is_chosen_and_named(folder, capsys):
    line = 1000 + 3 * np.arange(300) + np.random.default_rng(0).normal(size=300)
    write(folder, rows=[f"{1700 + step},{value}" for step, value in enumerate(line)])
    assert main(["forecast", "lake.csv", "--horizon", "4"]) == 0
    printed = capsys.readouterr().out
    assert "Read 300 rows of Level by Year, from 1700 to 1999, in steps of 1" in printed
    assert re.search(r"(\w+) \(chosen\)", printed)[1] == re.search(r"took (\w+)", printed)[1]
    assert float(written(folder)[4][1]) == pytest.approx(1000 + 3 * 303, abs=3)
    assert main(["forecast", "lake.csv", "--model", "last-value", "--force", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["chosen"], found["forecast"][0][1]) == ("last_value", line[-1])
    scores = {row["model"]: row["mae"] for row in found["held_out"]}
    assert scores["last_value (chosen)"] == pytest.approx(abs(np.diff(line))[-149:].mean())


@pytest.mark.parametrize("options", [[], ["--no-time"]])
def test_prices_with_the_newest_first_are_not_forecast_backwards(folder, options):
    days = pd.bdate_range("2021-01-04", periods=203).delete([10, 64, 130])
    write(
        folder,
        "date,price",
        [f"{day:%F},{100 + i + i % 3 / 2}" for i, day in enumerate(days)][::-1],
    )
    assert main(["forecast", "lake.csv", *options]) == 0
    time, price = written(folder)[1][:2]
    assert (time, round(float(price))) == ("201" if options else "2021-10-14", 301)


@pytest.mark.parametrize(
    ("fill", "rows"),
    [(-99.99, [3, 70]), (-999, [3]), (9999, [3]), (-200, [3, 4]), (1e30, [3]), (-32768, [3])],
)
def test_a_fill_value_is_named(folder, capsys, fill, rows):
    write(folder, rows=[f"{1700 + i},{fill if i in rows else WAVE[i]}" for i in range(300)])
    assert main(["forecast", "lake.csv"]) == 1
    assert f"row 4 (line 5), column 'Level': {fill:g} seems to" in capsys.readouterr().err
    if fill == 1e30:  # The option does the same for all, and this one is the hardest to forecast.
        assert main(["forecast", "lake.csv", "--keep-extremes"]) == 0


@pytest.mark.parametrize(
    "values",
    [
        np.where(np.arange(305) % 7, 1000 + WAVE, 0),
        np.where(np.arange(305) == 9, 500, WAVE),
        np.minimum(WAVE + 30, 99.9),
        np.where(WAVE > 50, 999, -999),
    ],
)
def test_days_off_spikes_and_limits_are_no_fill_values(folder, values):
    write(folder, "Level", list(map(str, values)))
    assert main(["forecast", "lake.csv"]) == 0


@pytest.mark.parametrize(
    ("header", "spelling", "options"),
    [
        ("when", "FY{0}", []),
        ("when", "Dez {0}", []),
        ("when", "{0}-W{1:02}", []),
        ("yr,mo", "{0},{1}", ["--column", "level"]),
        ("Rok,mo", "{0},{1}", ["--column", "level", "--time", "rok"]),
    ],
)
def test_no_advice_leads_to_a_forecast_backwards(folder, capsys, header, spelling, options):
    rows = [f"{spelling.format(2000 + i // 12, 20 + i % 12)},{i + i % 3 / 9}" for i in range(96)]
    write(folder, f"{header},level", rows[::-1])
    assert main(["forecast", "lake.csv", *options[:2]]) == 1
    assert "--no-time" in capsys.readouterr().err
    assert main(["forecast", "lake.csv", *options, "--no-time"]) == 0
    assert round(float(written(folder)[1][1])) == 96


@pytest.mark.parametrize(
    "index", [pd.period_range("2000-01", periods=96, freq="M"), range(1900, 1996)]
)
def test_a_parquet_files_index_orders_its_rows(folder, index):
    pd.DataFrame({"level": np.arange(96) + np.arange(96) % 3 / 9}, index)[::-1].to_parquet(
        "lake.pq"
    )
    assert main(["forecast", "lake.pq"]) == 0
    time, level = written(folder)[1][:2]
    assert (time in ("2008-01-01", "1996"), round(float(level))) == (True, 96)


@pytest.mark.parametrize(("units", "time"), [("days", "1960-10-27"), ("months", "300")])
def test_netcdf_times_are_dates_where_they_can_be(folder, units, time):
    times = "row", np.arange(300)[::-1], {"units": f"{units} since 1960-01-01"}
    xr.Dataset({"level": ("row", WAVE[299::-1])}, {"when": times}).to_netcdf("lake.nc")
    assert main(["forecast", "lake.nc"]) == 0
    assert written(folder)[1][0] == time
    assert float(written(folder)[1][1]) == pytest.approx(WAVE[300], abs=1e-3)


def test_a_column_that_may_be_the_time_gets_a_question(folder, capsys):
    write(folder, "Rok,Level", write(folder)[::-1])
    assert main(["forecast", "lake.csv", "--column", "level"]) == 1
    assert "give --time 'Rok'" in capsys.readouterr().err
    assert main(["forecast", "lake.csv", "--time", "rok"]) == 0
    assert written(folder)[1][0] == "2000"


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet", "nc"])
def test_any_table_is_forecast(folder, suffix):
    frame = pd.DataFrame({"level": WAVE[:300]}, pd.date_range("2020", periods=300, name="day"))
    writers = {"csv.gz": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
    writers.get(suffix, frame.to_xarray().to_netcdf)(f"lake.{suffix}")
    assert main(["forecast", f"lake.{suffix}:level"]) == 0
    header, (day, level, *_) = written(folder)
    assert (header[1], day) == ("level", "2020-10-27")
    assert float(level) == pytest.approx(WAVE[300], abs=1e-3)


def test_durations_put_the_rows_in_order(folder):
    write(folder, "time,level", [f"{pd.Timedelta(hours=6 * i)},{i}" for i in range(60)][::-1])
    assert main(["forecast", "lake.csv"]) == 0
    assert [round(float(cell)) for cell in written(folder)[1][:2]] == [360, 60]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (["1999,1", "2000,3", "2001,2", ",6"], [], "a blank on line 5"),
        (["1999,1", "1999,8", "2000,2", "2000,9"], [], "several series"),
        (["1999-01,1%", "1999-02,3%", "1999-03,2%"], [], "5% or 5 mV is no number"),
        (["1999-01,1", "1999-02,3", "1999-03,2"], ["--time", "level"], "the series itself"),
    ],
)
def test_a_table_that_is_no_series_gets_its_cause(folder, capsys, rows, options, cause):
    write(folder, rows=rows)
    assert main(["forecast", "lake.csv", *options]) == 1
    assert cause in capsys.readouterr().err
