"""The automatic cutoff: its worst error on random systems, and its speed.

python -m benchmarks.cutoff [SYSTEMS]
"""

import logging
import sys
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import qreverb as qr
from benchmarks.timing import race
from tests.reference.systems import converged, random_oscillators

PAIR = qr.CoupledOscillators(
    frequencies=(0.1, -0.2), coupling=0.3, decay=(0.11, 0.13), drive=1, hold=10
)
TRIPLE = PAIR.replace(frequencies=(0.1, -0.2, 0.05), decay=(0.11, 0.13, 0.12), coupling=0.05)
CASES = {
    "under a photon": PAIR.replace(drive=(0.3, 0.1), kerr=-0.06),
    "strong Kerr": PAIR.replace(drive=0.6, kerr=-0.5),
    "moderate Kerr": PAIR.replace(drive=0.6, kerr=-0.06),
    "weak Kerr": PAIR.replace(drive=0.8, kerr=-0.01),
    "weaker and brighter": PAIR.replace(drive=1.45, kerr=-0.003),
    "three modes": TRIPLE.replace(drive=0.4, kerr=-0.005),
    "three bright modes": TRIPLE.replace(drive=0.8, kerr=-0.001),
}
LIMITS = "mean_field", "cumulants"
INPUTS = np.random.default_rng(0).uniform(0, 1, 30)


def accuracy(count):
    for n_modes, photons, steps, share in (1, 20, 20, 1), (2, 1.5, 8, 10):
        cases = (
            random_oscillators(10**6 + n, n_modes, photons, steps) for n in range(count // share)
        )
        errors = np.array([np.abs(s.transform(u) - converged(s, u)).max() for s, u in cases])
        print(
            f"{len(errors)} systems of {n_modes} modes: median error {np.median(errors):.0e}, "
            f"worst {errors.max():.1e}, {(errors > 1e-6).sum()} above 1e-6",
            flush=True,
        )


def speed():
    for name, system in CASES.items():
        photons = system.replace(measure="photons").transform(INPUTS).sum(axis=1).max()
        _time(f"{name}, up to {photons:.2g} photons", system, (None, *LIMITS))
    many = {"frequencies": np.linspace(-1, 1, 50), "decay": 0.12, "coupling": 0.02}
    _time("50 modes", PAIR.replace(**many, drive=50, kerr=-1e-6, measure="photons"), LIMITS)


def _time(case, system, approximations):
    versions = {each or "full": system.replace(approximation=each) for each in approximations}
    runs = {name: lambda _, one=one: one.transform(INPUTS) for name, one in versions.items()}
    times = (f"{name} {1e3 * t / len(INPUTS):.2g}" for name, t in race(runs, rounds=3).items())
    print(f"{case}, ms an input: {', '.join(times)}", flush=True)


def main(count=1000):
    logging.getLogger("qreverb").setLevel("ERROR")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        speed()
        accuracy(count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
