"""Each feature at three sizes, cold and warm, beside a peer or a plain baseline, with its memory.

    python -m benchmarks.survey [FEATURE ...]

The parameters differ from those of the other benchmarks, and nothing was tuned to them. Each cell
runs in a new process, and "first" is its first call there, with compiled code in the cache.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import qreverb as qr
from benchmarks.papers import measure
from benchmarks.timing import announce, race

RNG = np.random.default_rng(7)
MODES = {"frequencies": (0.4, -0.1), "coupling": 0.17, "decay": (0.3, 0.2), "drive": (0.15, 0.25)}
FEATURES = {}


def feature(unit, *sizes):
    """Register a function of a size that returns our job, a peer's name and its builder."""
    return lambda build: FEATURES.setdefault(build.__name__, (build, unit, sizes))


@feature("states", 10, 1000, 10_000)
def fidelity(count):
    a, b = qr.states.random((2, count), 2, seed=1)

    def peer():
        from thewalrus import quantum

        pairs = qr.states.to_convention(np.stack([a, b], 1)[:200], order="xxpp")
        zero = np.zeros(4)
        return lambda: [quantum.fidelity(zero, x, zero, y) for x, y in pairs], count / len(pairs)

    return lambda: qr.states.fidelity(a, b), "thewalrus", peer


@feature("steps of 6 modes", 30, 3000, 30_000)
def loop(steps):
    states = qr.states.random(steps, seed=1)

    def peer():
        from benchmarks.transcription import plain_loop

        return lambda: plain_loop(np.random.default_rng(RNG.integers(2**31)), states, 6), 1

    # A new seed each time, since the last few crystals are remembered.
    return lambda: qr.GaussianLoop(n_modes=6, seed=RNG.integers(2**31)).run(states), "NumPy", peer


@feature("units, fit and predict", 20, 150, 1500)
def network(n_units):
    x, y = RNG.uniform(-1, 1, (2, 4000, 2))

    def ours():
        qr.ReservoirComputer(qr.EchoStateNetwork(n_units=n_units, seed=2)).fit(x, y).predict(x)

    def peer():
        from reservoirpy.nodes import Reservoir, Ridge

        settings = {"sr": 0.85, "rc_connectivity": 10 / n_units, "seed": 2}
        return lambda: (Reservoir(n_units, **settings) >> Ridge(1e-6)).fit(x, y).run(x), 1

    return ours, "reservoirpy", peer


@feature("rows of 70 features", 200, 5000, 50_000)
def readout(rows):
    x, y = RNG.normal(size=(rows, 70)), RNG.normal(size=(rows, 2))

    def peer():
        return lambda: np.linalg.lstsq(np.c_[x, np.ones(rows)], y), 1

    return lambda: qr.LeastSquares().train(x, y), "lstsq", peer


def against_qutip(system, steps, cutoff):
    inputs = RNG.uniform(0, 1, steps)

    def peer():
        from benchmarks.oscillators import qutip_solvers

        solve = dict(qutip_solvers(system, cutoff))["QuTiP vern7, csr"]
        return lambda: solve(1e-6, inputs[:30]), steps / len(inputs[:30])

    return lambda: system.run(inputs), "QuTiP", peer


@feature("inputs", 10, 1000, 10_000)
def linear_modes(steps):
    return against_qutip(qr.CoupledOscillators(**MODES, hold=4), steps, 7)


@feature("inputs", 10, 200, 2000)
def kerr_modes(steps):
    return against_qutip(qr.CoupledOscillators(**MODES, hold=4, kerr=0.2, dephasing=0.02), steps, 7)


@feature("inputs to 3 qubits", 10, 1000, 10_000)
def qubits(steps):
    system = qr.CoupledQubits(
        frequencies=(0.4, -0.1, 0), coupling=0.17, decay=0.2, drive=0.3, hold=4
    )
    return against_qutip(system, steps, 2)


@feature("steps", 400, 4000, 40_000)
def smoother(steps):
    states = qr.states.random(steps, seed=1)
    model = qr.Smoother(qr.GaussianLoop(n_modes=6, shots=30_000, loss=0.1, seed=3), "purity", 4)
    return lambda: model.fit(states).interval(states), None, None


@feature("delays of 3-mode inputs", 2, 20, 60)
def wide_smoother(delay):
    states = qr.states.random(3000, 3, seed=1)
    model = qr.Smoother(qr.GaussianLoop(shots=30_000, seed=3), "energy", delay)
    return lambda: model.fit(states).predict(states[:1000]), None, None


@feature("modes with one lag", 2, 6, 14)
def two_time(n_modes):
    states = qr.states.random(3000, seed=1)
    model = qr.Smoother(qr.GaussianLoop(n_modes=n_modes, lags=1, loss=0.1, seed=3), "purity", 4)
    return lambda: model.fit(states).interval(states[:1000]), None, None


@feature("oscillators, new", 3, 12, 60)
def springs(n_modes):
    inputs = RNG.random(3000)

    def ours():
        device = qr.GaussianNetwork(n_modes=n_modes, n_ancillas=2, seed=RNG.integers(2**31))
        qr.Encoded(device, "displacement").run(inputs)

    return ours, None, None


@feature("spins, 4 samples", 3, 6, 9)
def spins(n_spins):
    inputs, settings = RNG.random(400), {"samples": 4, "hold": 3.0, "disorder": 0.5, "seed": 3}

    def peer():
        from benchmarks.spins import numpy_loop, prepare

        system = qr.IsingSpins(n_spins=n_spins, **settings)
        run, part = prepare(numpy_loop, system), inputs[: 4000 // 2**n_spins]
        return lambda: run(part), len(inputs) / len(part)

    return lambda: qr.IsingSpins(n_spins=n_spins, **settings).run(inputs), "NumPy", peer


def running(system, steps):
    inputs = RNG.random(steps)
    return lambda: system.run(inputs), None, None


@feature("spins, weakly measured", 2, 4, 7)
def weak(n_spins):
    return running(qr.IsingSpins(n_spins=n_spins, monitor=qr.Weak(0.4), shots=500, seed=3), 300)


@feature("steps of 4 spins", 30, 3000, 30_000)
def feedback(steps):
    return running(qr.Feedback(qr.IsingSpins(n_spins=4, samples=2, seed=3)), steps)


@feature("shots, 100 inputs", 1, 100, 10_000)
def records(shots):
    monitored = {"monitor": qr.Heterodyne(0.7), "shots": shots, "seed": 3}
    return running(qr.CoupledOscillators(**MODES, hold=4, kerr=0.2, **monitored), 100)


@feature("modes, 100 inputs", 2, 8, 30)
def cumulants(n_modes):
    modes = MODES | {"frequencies": np.linspace(-1, 1, n_modes), "decay": 0.3, "drive": 1.0}
    limit = {"approximation": "cumulants", "measure": "quadratures"}
    return running(qr.CoupledOscillators(**modes, hold=4, kerr=1e-3, **limit), 100)


@feature("trials", 5, 30, 300)
def tune(trials):
    model, task = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=40)), qr.tasks.Narma(5)
    space = {"reservoir__feedback_gain": (0.1, 1.2), "reservoir__input_gain": (0.01, 1.0, "log")}
    return lambda: qr.tune(model, task, space, trials=trials, seed=3, workers=1), None, None


@feature("steps of one Kerr mode", 40, 400, 4000)
def calibrate(steps):
    mode = {"frequencies": -0.2, "decay": 0.4, "drive": 0.3, "hold": 2, "shots": 3000, "seed": 3}
    inputs, guess = RNG.random(steps), qr.CoupledOscillators(**mode, kerr=0.25)
    record = guess.replace(kerr=0.3, decay=0.35).transform(inputs)
    return lambda: qr.calibrate(guess, inputs, record, vary=("kerr", "decay")), None, None


@feature("modes", 3, 7, 22)
def design(n_modes):
    device, task = qr.GaussianLoop(n_modes=n_modes, seed=3), qr.tasks.Recall("energy", 3)
    return lambda: qr.design.optimize_loop(device, task), None, None


@feature("steps", 2000, 20_000, 200_000)
def capacity(steps):
    reservoir = qr.EchoStateNetwork(n_units=30, seed=2)
    return lambda: qr.analysis.processing_capacity(reservoir, steps=steps), None, None


@feature("steps of 2,000 shots", 10, 500, 5000)
def homodyne(steps):
    samples = RNG.integers(-3000, 3000, (steps, 2000, 5), np.int16)

    def peer():
        return lambda: [np.cov(step.T) for step in samples], 1

    return lambda: qr.files.homodyne_covariances(samples, hbar=2), "np.cov", peer


@feature("steps of 2,000 shots", 10, 500, 5000)
def counts(steps):
    photons = RNG.integers(0, 4, (steps, 2000, 2), np.uint8)

    def plain(step):
        kept = step[(step[:, 0] < 3) & (step[:, 1] < 3)]
        return np.bincount(3 * kept[:, 0] + kept[:, 1], minlength=9) / len(step)

    return (
        lambda: qr.files.photon_probabilities(photons, 3),
        "NumPy",
        lambda: (lambda: list(map(plain, photons)), 1),
    )


@feature("rows of 10 columns", 100, 10_000, 100_000)
def table(rows):
    np.savetxt("table.csv", RNG.normal(size=(rows, 10)), "%.9g", ",")

    def peer():
        import pandas as pd

        return lambda: pd.read_csv("table.csv", header=None), 1

    return lambda: qr.files.read_array("table.csv"), "pandas", peer


@feature("units, save and load", 20, 150, 1500)
def saving(n_units):
    series = RNG.random(2000)
    model = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=n_units)).fit(series, series)
    return lambda: (qr.save(model, "model.qrv"), qr.load("model.qrv")), None, None


def cell(name, size):
    """Print the measurements of one feature at one size. A slow peer is timed on a part."""
    ours, peer_name, peer = FEATURES[name][0](size)
    began = time.perf_counter()
    ours()
    first, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    contenders, scale = {"ours": lambda _: ours()}, 0
    if peer:
        theirs, scale = peer()
        contenders["peer"] = lambda _: theirs()
    seconds = race(contenders, rounds=3)
    ratio = f"{scale * seconds['peer'] / seconds['ours']:.1f}x {peer_name}" if peer else ""
    print(json.dumps([first, seconds["ours"], peak / 1e3, ratio]))


def commands(folder, scale):
    """Yield each command with inputs of ``scale`` times the usual size."""
    steps, count = int(4000 * scale), f"--realizations={int(20 * scale)}"
    states = qr.states.random(steps, seed=1)
    np.savez(folder / "run.npz", x=qr.GaussianLoop(n_modes=6, seed=3).transform(states), s=states)
    np.savetxt(folder / "a.csv", qr.tasks.Lorenz(train=steps).data(1).x_train[:, 0])
    record, model = f"{folder}/run.npz:x", folder / "m.qrv"
    yield "recall", "purity", "--delay=3", "--n-modes=6", count
    yield (
        "run",
        Path(__file__).parents[1] / "examples/baselines.toml",
        count,
        f"--out={folder}/a.nc",
    )
    yield "forecast", folder / "a.csv", "--horizon=12", f"--out={folder}/b.csv"
    yield "fit", record, f"--states={folder}/run.npz:s", "--delay=4", "--out", model
    yield "predict", model, record
    np.save(folder / "lags.npy", qr.GaussianLoop(n_modes=4, lags=1, seed=3).transform(states))
    known = f"--states={folder}/run.npz:s"
    yield "fit", folder / "lags.npy", "--lags=1", known, "--delay=4", f"--out={folder}/lags.qrv"


def main(names=()):
    announce()
    print(f"{'':42}{'first, s':>10}{'warm, ms':>10}{'peak, MB':>10}  against")
    for name, (_, unit, sizes) in FEATURES.items():
        for size in sizes if not names or name in names else ():
            with tempfile.TemporaryDirectory() as folder:
                script = f"from benchmarks import survey; import os, tests; os.chdir({folder!r}); "
                command = [
                    sys.executable,
                    "-W",
                    "ignore",
                    "-c",
                    f"{script}survey.cell({name!r}, {size})",
                ]
                first, warm, peak, ratio = json.loads(
                    subprocess.check_output(command).splitlines()[-1]
                )
            label = f"{name}, {size:,} {unit}"
            print(f"{label:42}{first:10.2f}{1e3 * warm:10.2f}{peak:10.0f}  {ratio}", flush=True)
    for scale in (0.1, 1, 10) if not names or "commands" in names else ():
        with tempfile.TemporaryDirectory() as folder:
            for command in commands(Path(folder), scale):
                seconds, peak = measure(*command)
                print(
                    f"{f'qreverb {command[0]}, {scale} x usual':42}{seconds:10.2f}{peak:20.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
