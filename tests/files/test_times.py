"""Times are continued as their owner would continue them, or get a message with the cause."""

import numpy as np
import pandas as pd
import pytest

import qreverb as qr
from qreverb.errors import InputError
from qreverb.files.timeline import Timeline


@pytest.fixture
def timeline(tmp_path):
    def timeline(header, cells, order=None):
        rows = [f"{cell};1.5" for cell in cells]
        (tmp_path / "a.csv").write_text("\n".join([f"{header};value", *rows]), encoding="utf-8")
        table = qr.files.read_table(tmp_path / "a.csv")
        return Timeline.of(table, table.find(table.time), order)

    return timeline


DAYS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y%m%d", "%a, %d %B %Y")
MONTHS = ("%Y-%m", "%d/%m/%Y", "%m/%Y", "%b %Y", "%b-%y", "%Y%m", "%YM%m", "%d%b%Y", "%Y %B")
HOURS = ("%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%y %I:%M:%S%p")


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("frequency", "spelling"),
    [
        *(("D", each) for each in DAYS),
        *(("MS", each) for each in MONTHS),
        *(("5h", each) for each in HOURS),
        *((each, "%Y-%m-%d") for each in ("ME", "B", "W", "4W", "30D", "QE", "YS-APR", "BME")),
        *((each, "%Y-%m-%d") for each in ("SMS", "SME", "WOM-1FRI")),
        *((each, "%Y-%m-%d %H:%M:%S.%f") for each in ("bh", "250ms")),
    ],
)
def test_dates_in_any_spelling_go_on_alike(timeline, frequency, spelling, backwards):
    dates = pd.date_range("2016-01-01", periods=90, freq=frequency)
    found = timeline("date", dates[:70].strftime(spelling)[:: -1 if backwards else 1])
    assert list(found.following(20)) == list(dates[70:])
    assert found.rows[0] == 69 * backwards


def local(start, periods, frequency, zone="America/New_York"):
    return pd.date_range(start, periods=periods, freq=frequency, tz=zone)


def months(start, end, spelling):
    return pd.date_range(start, end, freq="MS").strftime(spelling)


@pytest.mark.parametrize(
    ("header", "cells", "following"),
    [
        ("Period", ["Aug 2020", "Jul 2020", "Jun 2020"], "2020-09-01"),
        ("Week ending", ["Jan 19, 2020", "Jan 12, 2020", "Jan 5th, 2020"], "2020-01-26"),
        ("Quarter", ["1981Q1", "1980Q4", "1980Q3"], "1981Q2"),
        ("Year;Quarter", [f"{y};{q}" for y in (2018, 2019) for q in "1234"], "2020Q1, 2020Q2"),
        ("Year;Quarter", [f"{y};Q{q}" for y in (2018, 2019) for q in "1234"], "2020Q1"),
        ("Year;Month", months("1999-01", "2000-12", "%Y;%m"), "2001-01-01"),
        ("Month;Year", months("1999-01", "2000-12", "%B;%Y"), "2001-01-01"),
        ("Year;Month;Day;Hour", [f"2024;2;28;{h}" for h in (22, 23, 24)], "2024-02-29 01:00:00"),
        ("Jahr", range(2010, 2000, -1), "2011"),
        ("No.;Year", [f"{row};{2010 - row}" for row in range(9)], "2011"),
        ("Date;Time", [f"2024-06-09;0{hour}:00" for hour in (5, 6, 7)], "2024-06-09 08:00:00"),
        ("Time;Date", [f"2{hour}:00;2024-06-09" for hour in (1, 2, 3)], "2024-06-10 00:00:00"),
        ("t (s)", ["2.5e-13", "5e-13", "7.5e-13"], "1e-12"),
        ("time", [1_700_000_000, 1_700_000_060, 1_700_000_120], "1700000180"),
        ("fetched;date", [f"2024-05-01;2020-01-0{day}" for day in "321"], "2020-01-04"),
        # Clocks
        ("time", [f"20230105T0{hour}00" for hour in "123"], "2023-01-05 04:00:00"),
        ("time", [f"Thu Jan 5 0{hour}:00:00 2023" for hour in "123"], "2023-01-05 04:00:00"),
        ("time", [f"2023-01-05 0{hour}:00:00 EST" for hour in "123"], "2023-01-05 04:00:00"),
        ("time", ["23:00:00", "24:00:00", "25:00:00"], "26.0"),
        ("time", ["11:17", "11:18", "11:19"], "11:20:00"),
        ("time", ["22:00", "23:00", "00:00", "01:00"], "02:00:00"),
        ("time", ["1:00 AM", "12:00 AM", "11:00 PM"], "02:00:00"),
        ("time", ["2024-06-09 23:00", "2024-06-10", "2024-06-10 01:00"], "2024-06-10 02:00:00"),
        ("time", local("2024-06-09 05:00", 3, "h"), "2024-06-09 08:00:00"),
        ("time", local("2024-03-09", 3, "D"), "2024-03-12"),
        ("time", local("2024-03-28", 48, "h", "Asia/Jerusalem"), "2024-03-30 01:00:00"),
        ("time", local("2021-03-10", 240, "h").tz_localize(None), "2021-03-20 01:00:00"),
        ("time", local("2021-11-07", 20, "15min").tz_localize(None), "2021-11-07 04:00:00"),
        ("time", local("2021-08-01", 153, "D").tz_convert(None), "2022-01-01 05:00:00"),
        # Calendars
        (
            "date",
            months("2010-01", "2019-12", "%Y-%m-30")
            .str.replace("02-30", "02-28")
            .map(lambda day: day.replace("-28", "-29") if day[:4] in ("2012", "2016") else day),
            "2020-01-30, 2020-02-29, 2020-03-30",
        ),
        ("date", [f"2020-{m:02}-{14 + m * m % 3}" for m in range(1, 13)], "2021-01, 2021-02"),
        ("date", pd.bdate_range("2024-01-02", "2024-03-01").delete([9, 34]), "2024-03-04"),
        ("date", months("1960-01", "1975-12", "%b-%y"), "1976-01-01"),
        ("date", months("1950-01", "1965-12", "%b-%y"), "1966-01-01"),
        ("date", months("1930-01", "2019-12", "%d/%m/%y"), "2020-01-01"),
        ("date", [f"01/01/{year}" for year in range(2009, 2020)], "2020-01-01"),
    ],
)
def test_times_under_other_names_and_calendars(timeline, header, cells, following):
    found = timeline(header, cells)
    assert ", ".join(found.spell(found.following(following.count(",") + 1))) == following


def test_two_readings_that_differ_get_a_question(timeline):
    cells = [f"01/04/{year}" for year in range(2009, 2020)]
    with pytest.raises(InputError, match="may end on 2019-04-01 or on 2019-01-04"):
        timeline("date", cells)
    assert timeline("date", cells, "dmy").following(1)[0] == pd.Timestamp("2020-04-01")
    assert timeline("date", cells, "mdy").following(1)[0] == pd.Timestamp("2020-01-04")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1, 2, 2, 3], r"2 \(line 3\) is followed by 2"),
        (["2020-01-01", "soon", "2020-01-03"], r"one spelling: 'soon' \(line 3\)"),
        (["2020-02-28", "2020-02-29", "2020-02-30"], "do not exist"),
        ([f"03/{day:02}" for day in range(1, 32)], "spelled like '03/01'"),
        (pd.date_range("2024", periods=60).delete(20).astype(str), "01-20 .* by 2024-01-22"),
        (pd.date_range("2024", periods=60, freq="W").delete(1).astype(str), "01-07 .* 2024-01-21"),
        (pd.date_range("2024", periods=60, freq="h").delete(2).astype(str), "01:00:00 .* 03:00"),
        (months("2020-01", "2024-01", "%Y-%m").delete(3), "2020-03 .* by 2020-05"),
        (pd.bdate_range("2024", periods=200).delete(range(5, 30)).astype(str), "01-05 .* 2024-02"),
        ([f"2024-{m:02}-{d:02}" for m in range(1, 13) for d in (1, 11, 21)], "not evenly"),
    ],
)
def test_bad_times_are_named(timeline, cells, cause):
    with pytest.raises(InputError, match=cause):
        timeline("time", cells)


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_rows_come_back_in_order(timeline, seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("1990") + pd.Timedelta(days=rng.integers(9000))
    dates = pd.date_range(start, periods=81, freq=rng.choice(["D", "W", "MS", "B"]))
    order = rng.permutation(80)
    found = timeline("date", dates[order].strftime(DAYS[seed % 3]))
    assert np.array_equal(order[found.rows], np.arange(80))
    assert found.following(1)[0] == dates[80]
