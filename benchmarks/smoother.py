"""The smoother beside the hybrid: accuracy, coverage, predicted error, design and time."""

import time
from dataclasses import dataclass

import numpy as np

import qreverb as qr
from benchmarks.timing import race
from qreverb.papers.smoother_gain import case

TASKS = ["state", "trace", "determinant", "entanglement"]
OPTIONS = {"realizations": 100, "seed": 0}


def row(title, values, style=".3g"):
    print(f"{title:52}", *(f"{float(value):13{style}}" for value in values), flush=True)


def gains():
    grid = {"quantity": TASKS, "model": ["hybrid", "smoother", "tomography"]}
    error = qr.sweep(case, grid | {"delay": [0, 2, 5, 20]}, **OPTIONS)["error"].mean("realization")
    hybrid, smoother, tomography = error.transpose("model", ...)
    row("Smoother's error at delay 5", smoother.sel(delay=5))
    row("Tomography's error", tomography.sel(delay=5))
    for delay in (0, 2, 5):
        row(f"Gain at delay {delay}", (hybrid / smoother).sel(delay=delay))
    row("Error at delay 20 over error at delay 5", smoother.sel(delay=20) / smoother.sel(delay=5))
    few = qr.sweep(case, grid | {"shots": [1000]}, **OPTIONS)["error"].mean("realization")
    row("Gain at delay 5 with 1,000 shots", few[:, 0, 0] / few[:, 1, 0])
    return smoother.sel(delay=5).values, tomography.sel(delay=5).values


@dataclass(frozen=True, eq=False)
class Audited(qr.tasks.Recall):
    """Also scores the coverage of 95% intervals, and the predicted error."""

    def trial(self, model, seed=None):
        trial = super().trial(model, seed)
        _, low, high = trial.model.interval(trial.data.x_test)
        trial.scores["coverage"] = np.mean((low <= trial.data.y_test) & (trial.data.y_test <= high))
        trial.scores["predicted"] = qr.design.predict_error(model.first, self)
        return trial


def audit(lags=0):
    def audited(quantity, shots):
        task = Audited(quantity, 5)
        return qr.presets.smoother(task, shots=shots, lags=lags), task

    result = qr.sweep(audited, {"quantity": TASKS, "shots": [10**3, 10**5]}, **OPTIONS)
    for shots, one in result.groupby("shots"):
        one = one.squeeze("shots")
        for name in ("mean", "min", "max"):
            found = getattr(one["coverage"], name)("realization")
            row(f"Coverage at {shots:,} shots, {name} over the loops", found, ".1%")
        means = one[["predicted", "error"]].mean("realization")
        row(f"Predicted over sampled error at {shots:,} shots", means["predicted"] / means["error"])
    return result["error"].mean("realization")


def design(random_errors):
    for title, bounds in (("", {}), (" with R = 0.4", {"reflectivity": (0.4, 0.4)})):
        errors, seconds = [], []
        for task in (qr.tasks.Recall(quantity, 5) for quantity in TASKS):
            began = time.perf_counter()
            loop = qr.design.optimize_loop(qr.GaussianLoop(seed=0), task, **bounds)
            seconds.append(time.perf_counter() - began)
            result = qr.evaluate(qr.Smoother(loop, task.quantity, 5), task, **OPTIONS)
            errors.append(result["error"].mean())
        row(f"Further gain from a designed loop{title}", random_errors / errors)
        row("    seconds to design it", seconds)


def two_time(plain, tomography):
    print("With lags=2")
    errors = audit(lags=2)
    row("Error at delay 5", errors.sel(shots=10**5))
    row("Over tomography's", errors.sel(shots=10**5) / tomography)
    for shots in plain["shots"].values:
        row(f"Gain over lags=0 at {shots:,} shots", (plain / errors).sel(shots=shots))

    def direct(quantity, lags):
        model, task = case(quantity, "tomography")
        return model.replace(first__lags=lags), task

    grid = {"quantity": TASKS, "lags": [0, 2]}
    errors = qr.sweep(direct, grid, realizations=20, seed=0)["error"].mean("realization")
    row("Gain of tomography from the same lags", errors.sel(lags=0) / errors.sel(lags=2))


def speed():
    def ratio(quantity, models):
        contenders = {
            model: lambda seed, model=model: qr.trial(*case(quantity, model), seed=seed)
            for model in models
        }
        seconds = race(contenders, rounds=5, calls=5)
        return seconds[models[0]] / seconds[models[1]]

    for models in (("smoother", "hybrid"), ("two-time smoother", "smoother")):
        row("Time of a realization, {} over {}".format(*models), (ratio(q, models) for q in TASKS))


def main():
    print(" " * 52, *(f"{name:>13}" for name in TASKS))
    random_errors, tomography = gains()
    plain = audit()
    design(random_errors)
    two_time(plain, tomography)
    speed()


if __name__ == "__main__":
    main()
