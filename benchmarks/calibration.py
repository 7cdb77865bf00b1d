"""How often the intervals of ``calibrate`` hold the truth, on records from QuTiP and single copies.

python -m benchmarks.calibration [RECORDS]
"""

import functools
import logging
import sys
import time

import numpy as np

from tests.reference import measurements

DEVICES = {
    "two Kerr modes, 10,000 shots": measurements.of_oscillators,
    "two Kerr modes, 30 shots": functools.partial(measurements.of_oscillators, 60, 30),
    "three spins": measurements.of_spins,
    "five spins": functools.partial(measurements.of_spins, 30, n_spins=5),
    "loop": measurements.of_a_loop,
    "loop with lags": functools.partial(measurements.of_a_loop, lags=1),
    "clicks of a qubit": measurements.of_a_monitored_qubit,
    "a mode with no drift": functools.partial(measurements.of_a_drifting_mode, 0),
    "a drift of 0.2 times the noise": functools.partial(measurements.of_a_drifting_mode, 0.2),
    "a drift as large as the noise": functools.partial(measurements.of_a_drifting_mode, 1),
    "a drift of 0.2 that all features share": functools.partial(
        measurements.of_a_drifting_mode, 0.2, samples=4, common=True
    ),
}


def main(count=60, names=DEVICES):
    logging.getLogger("qreverb").setLevel("ERROR")
    for name in names:
        device, started = DEVICES[name](), time.process_time()
        scores, chi_squared = measurements.coverage(device, count)
        covered = (np.abs(scores) < 1.96).mean(axis=0)
        print(
            f"{name}: {covered.mean():.1%} covered, the worst parameter {covered.min():.0%}. "
            f"Worst miss {np.abs(scores).max():.1f} errors, mean χ² {chi_squared.mean():.3f}, "
            f"{(time.process_time() - started) / count:.2g} s a record",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
