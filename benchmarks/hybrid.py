"""The hybrid reservoir computer and its parts, beside NumPy, SciPy and reservoirpy."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
from reservoirpy.nodes import Reservoir

import qreverb as qr
from benchmarks import transcription
from benchmarks.timing import race, report

TASK = qr.tasks.Recall("determinant", delay=5)


def realization(seed):
    return TASK.trial(qr.presets.hybrid(TASK, seed=seed), seed).scores["error"]


def whole_realization():
    plain = {"qreverb": realization, "plain NumPy": lambda seed: transcription.plain(seed, 5)}
    report("One realization", race(plain, rounds=9, calls=10))
    glued = {"qreverb": realization, "SciPy and reservoirpy": lambda s: transcription.glued(s, 5)}
    with warnings.catch_warnings(action="ignore"):  # its normal equations are ill-conditioned
        report("One realization", race(glued, rounds=3, calls=5))
    for name, function in plain.items():
        errors = [function(seed) for seed in range(30)]
        print(f"    mean error of {name}: {np.mean(errors):.3f} ± {np.std(errors) / 30**0.5:.3f}")


def network(n_units, density):
    """Both get the same weights, which are drawn before the clock starts."""
    inputs = np.random.default_rng(0).normal(size=(4500, 3))
    settings = {"activation": "softplus", "scaling": "norm"} if density == 1 else {}
    ours = qr.EchoStateNetwork(n_units=n_units, density=density, seed=0, **settings)
    feedback, coercion, bias = ours.matrices(3)
    if density < 1:
        from scipy.sparse import csr_array

        feedback = csr_array(feedback)
    activation = transcription.softplus if density == 1 else "tanh"
    peer = Reservoir(n_units, W=feedback, Win=coercion, bias=bias, activation=activation)
    np.testing.assert_allclose(ours.transform(inputs), peer.run(inputs), atol=1e-10)
    contenders = {"qreverb": lambda _: ours.run(inputs), "reservoirpy": lambda _: peer.run(inputs)}
    seconds = race(contenders, rounds=5, calls=max(1, 400 // n_units))
    report(f"Network of {n_units} {ours.activation} units, density {density}", seconds)


def loop(n_modes, steps):
    inputs = TASK.data(seed=0).x_train[:steps]
    contenders = {
        "qreverb": lambda seed: qr.GaussianLoop(n_modes=n_modes, seed=seed).run(inputs),
        "plain NumPy": lambda s: transcription.plain_loop(
            np.random.default_rng(s), inputs, n_modes
        ),
    }
    report(f"Loop of {n_modes} modes, {steps} steps", race(contenders, rounds=3))


def streaming():
    trial = qr.trial(qr.presets.hybrid(TASK), TASK, seed=0)
    live, inputs = trial.model.stream(), trial.data.x_test
    one_step = race({"push": lambda index: live.push(inputs[index % 1000][None])}, calls=2000)
    print(f"One step through stream().push: {one_step['push'] * 1e6:.0f} µs")
    tracemalloc.start()
    for chunk in range(1, 1001):
        live.push(inputs)
        if chunk in (10, 1000):
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            print(f"Peak memory after streaming {1000 * chunk:,} steps: {peak:.2f} MB")
    tracemalloc.stop()


def start_up():
    def seconds(*arguments, **environment):
        began = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        return time.perf_counter() - began

    print(f"Python and import qreverb: {seconds('-c', 'import qreverb'):.2f} s")
    print(f"qreverb --help: {seconds('-m', 'qreverb', '--help'):.2f} s")
    recall = "-m", "qreverb", "recall", "entanglement", "--delay", "5"
    with tempfile.TemporaryDirectory() as cache:
        for state in ("with compilation", "cached"):
            print(f"qreverb recall, {state}: {seconds(*recall, NUMBA_CACHE_DIR=cache):.1f} s")


def main():
    whole_realization()
    for n_units in (45, 300, 1000):
        for density in (1, 0.1):
            network(n_units, density)
    for n_modes, steps in ((3, 20), (32, 3500), (64, 1000)):
        loop(n_modes, steps)
    streaming()
    start_up()


if __name__ == "__main__":
    main()
