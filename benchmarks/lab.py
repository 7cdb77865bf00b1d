"""A lab's jobs: reducing a large homodyne record, and estimating as the rows arrive."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qreverb as qr
from benchmarks.timing import race, report

SHAPE = 1120, 100_000, 9


def large_record(folder):
    path = Path(folder) / "record.npy"
    block = np.random.default_rng(0).normal(0, 1000, (10, *SHAPE[1:])).astype(np.int16)
    record = np.lib.format.open_memmap(path, "w+", np.int16, SHAPE)
    for step in range(0, len(record), len(block)):
        record[step : step + len(block)] = block
    contenders = {
        "qreverb": lambda _: qr.files.homodyne_covariances(path, hbar=2),
        "np.cov step by step": lambda _: [np.cov(step.T) for step in np.load(path, "r")],
    }
    report(f"A record of {record.nbytes / 1e9:.2f} GB", race(contenders, rounds=3))

    def by_step(_, lags=2):
        steps = np.load(path, "r")
        return [np.cov(np.hstack(steps[t - lags : t + 1]).T) for t in range(lags, len(steps))]

    contenders = {
        "qreverb": lambda _: qr.files.homodyne_covariances(path, hbar=2, lags=2),
        "np.cov window by window": by_step,
    }
    report("The same with two lags", race(contenders, rounds=1))
    script = (
        f"import qreverb as qr; qr.files.homodyne_covariances({str(path)!r}, hbar=2, lags=2)\n"
        "print(*(line for line in open('/proc/self/status') if 'HWM' in line), end='')"
    )
    print("    peak memory of the whole process: ", end="", flush=True)
    subprocess.run([sys.executable, "-c", script], check=True)


def latency():
    states = qr.states.random(4000, seed=0)
    record = qr.GaussianLoop(seed=0).transform(states)
    for name in ("cascade", "smoother"):
        model = qr.fit_record(record, states, "purity", 5, model=name).model
        live, table = model.stream(), qr.Estimates(model)
        pushes = {"estimate": live.push, "with its interval": table.push}
        steps = {
            what: lambda i, push=push: push(record[i % 4000][None]) for what, push in pushes.items()
        }
        for what, seconds in race(steps, calls=500).items():
            print(f"One step of the {name}, {what}: {seconds * 1e6:.0f} µs")


def main():
    with tempfile.TemporaryDirectory() as folder:
        large_record(folder)
    latency()


if __name__ == "__main__":
    main()
