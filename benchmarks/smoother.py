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
    return smoother.sel(delay=5).values


@dataclass(frozen=True, eq=False)
class Audited(qr.tasks.Recall):
    """Also scores the coverage of 95% intervals, and the predicted error."""

    def trial(self, model, seed=None):
        trial = super().trial(model, seed)
        _, low, high = trial.model.interval(trial.data.x_test)
        trial.scores["coverage"] = np.mean((low <= trial.data.y_test) & (trial.data.y_test <= high))
        trial.scores["predicted"] = qr.design.predict_error(model.first, self)
        return trial


def audit():
    def audited(quantity, shots):
        task = Audited(quantity, 5)
        return qr.presets.smoother(task, shots=shots), task

    result = qr.sweep(audited, {"quantity": TASKS, "shots": [10**3, 10**5]}, **OPTIONS)
    for shots, one in result.groupby("shots"):
        one = one.squeeze("shots")
        for name in ("mean", "min", "max"):
            found = getattr(one["coverage"], name)("realization")
            row(f"Coverage at {shots:,} shots, {name} over the loops", found, ".1%")
        means = one[["predicted", "error"]].mean("realization")
        row(f"Predicted over sampled error at {shots:,} shots", means["predicted"] / means["error"])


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


def speed():
    def ratio(quantity):
        contenders = {
            model: lambda seed, model=model: qr.trial(*case(quantity, model), seed=seed)
            for model in ("hybrid", "smoother")
        }
        seconds = race(contenders, rounds=5, calls=5)
        return seconds["smoother"] / seconds["hybrid"]

    row("Time for a realization over the hybrid's", map(ratio, TASKS))


def main():
    print(" " * 52, *(f"{name:>13}" for name in TASKS))
    random_errors = gains()
    audit()
    design(random_errors)
    speed()


if __name__ == "__main__":
    main()
