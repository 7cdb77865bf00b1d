"""Classical time series: accuracy beside baselines and reservoirpy, and speed."""

import functools
import time
import tracemalloc
import warnings
from unittest import mock

import numpy as np
from reservoirpy.nodes import Reservoir, Ridge

import qreverb as qr
from benchmarks.timing import race, report
from qreverb.classical import weights
from qreverb.learning import screening

# Dudas et al., npj Quantum Information 9, 64 (2023)
PAIR = {"frequencies": (10e9, 9e9), "coupling": 7e8, "decay": (17e6, 21e6), "hold": 100e-9}
PAIR |= {"drive": 5e5}
RESONANT = {"frequencies": (0.1, -0.2), "coupling": 0.3, "decay": 0.12, "drive": 0.2, "hold": 10}
AS_PUBLISHED = {"readout": "least_squares", "scale_inputs": False}


def show(title, values):
    print(f"\n{title}\n{values.to_pandas().to_string(float_format='{:.3g}'.format)}", flush=True)


def mackey_glass():
    task = qr.tasks.MackeyGlass(horizon=[1, 20, 100], train=1000)
    pair = qr.CoupledOscillators(**PAIR, levels=4, samples=10)
    result = qr.compare(qr.ReservoirComputer(pair, **AS_PUBLISHED), task, realizations=100)
    show("Mackey-Glass, RMSE over the range", result["nrmse"].mean("realization"))


def sine_square():
    sizes, systems = (2, 3, 4), {}
    kinds = {"published": PAIR, "linear": RESONANT, "Kerr": RESONANT | {"kerr": -0.06}}
    for name, settings in kinds.items():
        systems |= {f"{name}, {n**2}": qr.CoupledOscillators(**settings, levels=n) for n in sizes}
    for n in sizes:
        spread = {"frequencies": np.linspace(0.1, -0.2, n)}
        systems[f"qubits, {2**n}"] = qr.CoupledQubits(**RESONANT | spread)
    task = qr.tasks.SineSquare(washout=40, train=800, test=800)

    def case(states, shots):
        return qr.ReservoirComputer(states.replace(shots=shots), **AS_PUBLISHED), task

    grid = {"states": systems, "shots": [10**2, 10**4, 10**6, 10**8, None]}
    result = qr.sweep(case, grid, realizations=6, seed=0)
    show("Sine or square, accuracy", result["accuracy"].mean("realization"))
    baselines = qr.compare(*case(systems["published, 16"], None), realizations=6)
    show("Beside the baselines, at 16 features", baselines["accuracy"].mean("realization"))


def peer(n_units, seed, ridge, **settings):
    return Reservoir(n_units, seed=seed, **settings) >> Ridge(ridge)


def untuned():
    """The peer gets data scaled to [-1, 1], and its best of 12 settings on the test data."""
    tasks = {
        "Mackey-Glass, 20 ahead": qr.tasks.MackeyGlass(horizon=20),
        "Lorenz, 10 ahead": qr.tasks.Lorenz(horizon=10),
        "NARMA-10": qr.tasks.Narma(10),
        "Recall of 10 back": qr.tasks.DelayedRecall(10),
    }
    print("\nNMSE of 100 units: untuned on raw data; reservoirpy's defaults; its best")
    settings = [{}, {"sr": 0.9}, {"sr": 0.9, "lr": 0.3}, {"sr": 1.25, "lr": 0.3}]
    for name, task in tasks.items():
        ours, theirs = [], []
        for seed in range(5):
            trial = qr.trial(qr.ReservoirComputer(qr.EchoStateNetwork()), task, seed=seed)
            ours.append(trial.scores["error"])
            theirs.append(
                [
                    [
                        peer_error(task, trial.data, seed, ridge, each)
                        for ridge in (1e-9, 1e-6, 1e-3)
                    ]
                    for each in settings
                ]
            )
        theirs = np.mean(theirs, axis=0)
        print(f"{name:24} {np.mean(ours):9.2g} {theirs[0].min():9.2g} {theirs.min():9.2g}")


def peer_error(task, data, seed, ridge, settings):
    x, later, y = (
        each.reshape(len(each), -1) for each in (data.x_train, data.x_test, data.y_train)
    )
    middle, half = (x.max(0) + x.min(0)) / 2, np.ptp(x, axis=0) / 2
    model = peer(100, seed, ridge, **settings).fit((x - middle) / half, y, warmup=data.washout)
    estimate = model.run((later - middle) / half).reshape(data.y_test.shape)
    return task.score(data.y_test[data.gap :], estimate[data.gap :])["error"]


def fit_and_forecast(n_units):
    series = qr.tasks.MackeyGlass().data(seed=0).x_train[:, None]
    series = 2 * (series - series.min()) / np.ptp(series) - 1

    def ours(seed, readout=None):
        network = qr.EchoStateNetwork(n_units=n_units, seed=seed)
        model = qr.ReservoirComputer(network, readout=readout)
        model.fit(series[:-1], series[1:]).forecast(1000, limit=np.inf)

    def theirs(seed):
        model = peer(n_units, seed, 1e-6, sr=0.9, rc_connectivity=10 / n_units)
        model.fit(series[:-1], series[1:], warmup=100)
        value, (network, readout) = series[-1], model.nodes
        for _ in range(1000):
            value = readout.step(network.step(value))  # quicker than calling the model

    # The default readout also searches for its ridge strength, and makes trial forecasts.
    for name, readout in (("the same fixed ridge", qr.Ridge(1e-6)), ("our default readout", None)):
        contenders = {"qreverb": functools.partial(ours, readout=readout), "reservoirpy": theirs}
        report(f"Fit on 3,200 steps and forecast 1,000, {n_units} units, {name}", race(contenders))


def plainer_ways():
    """What two shortcuts of ours save, against the general solver and a library call."""
    series = qr.tasks.MackeyGlass().data(seed=0).x_train

    def fit(n_units, seed):
        network = qr.EchoStateNetwork(n_units=n_units, seed=seed)
        qr.ReservoirComputer(network).fit(series[:-1], series[1:]).predict(series[:1000])

    def without(n_units, *replaced):
        return mock.patch.object(*replaced)(functools.partial(fit, n_units))

    no_screening = screening, "screen", lambda *_: None
    by_eigvals = weights, "_radius_by_squaring", lambda w: abs(np.linalg.eigvals(w)).max()
    for n_units, name, replaced in (
        (300, "with no normal equations", no_screening),
        (1000, "with no normal equations", no_screening),
        (100, "with the spectral radius from eigvals", by_eigvals),
    ):
        contenders = {"qreverb": functools.partial(fit, n_units), name: without(n_units, *replaced)}
        report(f"Fit and predict, {n_units} units", race(contenders, calls=1 + 900 // n_units))


def capacity():
    network = qr.EchoStateNetwork(n_units=45, seed=0)
    qr.analysis.processing_capacity(network, steps=2000)
    tracemalloc.start()
    began = time.perf_counter()
    result = qr.analysis.processing_capacity(network, max_degree=5, steps=100_000)
    seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"Capacity to degree 5, 45 features, 100,000 steps: {seconds:.1f} s, {peak:.0f} MB")
    print(f"    total {float(result['total']):.1f}")


def main():
    with warnings.catch_warnings(action="ignore"):  # reservoirpy's solves are ill-conditioned
        for n_units in (100, 1000):
            fit_and_forecast(n_units)
        untuned()
    plainer_ways()
    capacity()
    mackey_glass()
    sine_square()


if __name__ == "__main__":
    main()
