"""Tables: how fast they are read, and how good their forecasts are on real series."""

import importlib
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.holtwinters import ExponentialSmoothing

import qreverb as qr
from benchmarks.timing import race, report

N_ORIGINS = 24


def real_series():
    """Yield each series' name, values, season by the calendar, and horizon."""

    def load(name):
        return importlib.import_module(f"statsmodels.datasets.{name}").load_pandas().data

    yield "CO2 at Mauna Loa", load("co2")["co2"].resample("MS").mean().interpolate(), 12, 12
    yield "El Niño temperature", load("elnino").drop(columns="YEAR").stack(), 12, 12
    yield "Electrical equipment", load("elec_equip").iloc[:, 0], 12, 12
    yield "German inflation", load("interest_inflation")["Dp"], 4, 8
    names = {"realgdp": "GDP", "realinv": "investment", "cpi": "prices", "m1": "money"}
    for column, name in (names | {"unemp": "unemployment"}).items():
        yield f"US {name}", load("macrodata")[column], 4, 8
    yield "Sunspots", load("sunspots")["SUNACTIVITY"], 1, 6
    yield "Nile", load("nile")["volume"], 1, 6


def damped_ets(past, season, horizon):
    """Take no season, an additive or a multiplicative one, whichever has the best AICc."""
    kinds = [None, "add", "mul"][: 1 if season == 1 else 2 + (past.min() > 0)]
    with warnings.catch_warnings(action="ignore"):
        fits = [
            ExponentialSmoothing(past, "add", True, kind, seasonal_periods=kind and season).fit()
            for kind in kinds
        ]
    return min(fits, key=lambda fit: fit.aicc).forecast(horizon)


def forecasts():
    """From each origin in a series' last 30%, every method starts anew on the values before it."""
    print("Mean absolute error over that of the better naive forecast and of damped ETS, and the")
    print("coverage of the 80% band")
    rows = []
    for name, series, season, horizon in real_series():
        values = series.to_numpy(float)
        ends = np.unique(
            np.linspace(0.7 * len(values), len(values) - horizon, N_ORIGINS).astype(int)
        )
        pasts, truth = [values[:end] for end in ends], values[ends[:, None] + np.arange(horizon)]
        ours = [qr.outlook(None, past, horizon) for past in pasts]
        forecast, low, high = (
            [each[part] for each in ours] for part in ("forecast", "low", "high")
        )
        error, last_value, last_season, ets = (
            abs(truth - np.array(each)).mean()
            for each in (
                forecast,
                [past[-1:] for past in pasts],
                [np.resize(past[-season:], horizon) for past in pasts],
                [damped_ets(past, season, horizon) for past in pasts],
            )
        )
        coverage = np.mean((np.array(low) <= truth) & (truth <= np.array(high)))
        rows.append((error / min(last_value, last_season), error / ets, coverage))
        print("    {:22}{:6.2f}{:6.2f}{:6.0%}".format(name, *rows[-1]), flush=True)
    means = *np.exp(np.log(rows).mean(axis=0))[:2], np.mean(rows, axis=0)[2]
    print("    {:22}{:6.2f}{:6.2f}{:6.0%}".format("Means (geometric)", *means))


def reading(folder):
    styles = {
        "10 columns": (10, {}),
        "1 column": (1, {}),
        "1,000 columns": (1000, {}),
        "10 columns, decimal commas": (10, {"sep": ";", "decimal": ","}),
        "10 columns, gzip": (10, {"compression": "gzip"}),
    }
    for name, (width, options) in styles.items():
        path = folder / ("a.csv" + ".gz" * ("compression" in options))
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10**6 // width, width)))
        frame.add_prefix("x").to_csv(path, index=False, float_format="%.9g", **options)
        contenders = {
            "qreverb": lambda _, path=path: qr.files.read_array(path),
            "pandas": lambda _, path=path, told=options: pd.read_csv(path, **told).to_numpy(),
        }
        report(f"A million numbers in {name}", race(contenders, rounds=15))


def million_rows(folder):
    times = pd.date_range("2020", periods=10**6, freq="min", name="time")
    values = np.random.default_rng(0).normal(size=10**6).cumsum() + 9 * np.sin(times.hour / 3.82)
    pd.DataFrame({"load": values}, times).to_csv(folder / "a.csv")
    script = (
        "from qreverb.cli import main; main(['forecast', 'a.csv', '--horizon=24', '--force'])\n"
        "print(*(line.split()[1] for line in open('/proc/self/status') if 'HWM' in line))"
    )
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder)
    seconds, peak = time.perf_counter() - start, int(printed.split()[-1]) / 1000
    print(f"qreverb forecast on a million dated rows: {seconds:.1f} s, {peak:.0f} MB")


def main():
    forecasts()
    with tempfile.TemporaryDirectory() as folder:
        reading(Path(folder))
        million_rows(Path(folder))


if __name__ == "__main__":
    main()
