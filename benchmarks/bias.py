"""The bias of monitored records, against the master equation, on systems that strain the solver.

    python -m benchmarks.bias [SYSTEM ...]

It is the RMS over the features, in units of the sampling error of 1,000 shots.
"""

import sys
import time

import numpy as np
import qutip

import qreverb as qr

INPUTS = np.array([1, 0.3, 0.8])
SECONDS, FEWEST_RUNS = 4, 20

X, Y, Z, LOWER = qutip.sigmax(), qutip.sigmay(), qutip.sigmaz(), qutip.destroy(2)
A, HOPS = qutip.destroy(20), np.eye(6, k=1) + np.eye(6, k=-1)


def mode(**changes):
    return qr.CoupledOscillators(**{"frequencies": 0.2, "decay": 1, "hold": 3} | changes)


def qubits(**changes):
    return qr.CoupledQubits(**{"frequencies": 0.3, "decay": 1, "drive": 0.5} | changes)


def system(drive, jumps, hold):
    return qr.OpenSystem(hamiltonian=0 * drive, drives=drive, jumps=jumps, hold=hold)


def leap(target, source):
    return qutip.projection(3, target, source)


SYSTEMS = {
    "kerr": mode(drive=1.5, kerr=-0.3, hold=12),
    "pair": mode(frequencies=(0.2, -0.2), coupling=0.7, drive=0.75, kerr=-0.3, samples=4),
    "blockade": mode(drive=1, kerr=-8),
    "bistable": mode(frequencies=3, drive=1.6, kerr=-0.6, hold=8),
    "bright": mode(drive=2.5, kerr=-0.005),
    "from-rest": mode(decay=0.05, drive=10, kerr=-5),
    "multiphoton": mode(frequencies=15, decay=0.03, drive=2.5, kerr=-10, hold=30),
    "hot": mode(drive=0.5, thermal=4, hold=1.5),
    "dephased": mode(drive=1, dephasing=1),
    "squeezed": mode(drive=0.2, kerr=-0.3, squeezing=[[0.8]], hold=5),
    "photon-pairs": mode(frequencies=(0, 0), drive=0, squeezing=0.4, hold=1.9),
    "memory": mode(
        frequencies=(0, 0), coupling=0.2, decay=(4, 0), drive=(0.05, 0), kerr=(0, -1e-3), hold=40
    ),
    "two-photon": system(0.75 * (A**2 + A.dag() ** 2), [0.6 * A**2, 0.5 * A], 4),
    "pumped": system(0.2 * (A + A.dag()), [0.7 * A.dag(), A], 3),
    "qubit": qubits(hold=40),
    "four-qubits": qubits(frequencies=(0, 0.3, -0.2, 0.5), coupling=0.5, hold=5),
    "four-ports": system(0.7 * X, [0.5 * LOWER] * 4, 30),
    "hot-qubit": system(X, [2 * LOWER, 1.5 * LOWER.dag()], 8),
    "depolarized": system(2 * X, [LOWER, 0.6 * X, 0.6 * Y, 0.6 * Z], 8),
    "zeno": system(X, [2 * Z], 3),
    "superradiant": system(qutip.jmat(5, "x"), [0.5 * qutip.jmat(5, "-")], 2),
    "distant-loss": system(HOPS, [np.diag([0, 0, 0, 0, 1], 1)], 8),
    "shelving": system(leap(1, 2) + leap(2, 1), [leap(1, 2), leap(1, 0) / 7, leap(0, 1) / 7], 40),
}


def bias(watched):
    """Return the bias, less what the runs' own noise adds, and that noise."""
    noisy, runs = watched.replace(shots=1000, seed=0), []
    deadline = time.process_time() + SECONDS
    while len(runs) < FEWEST_RUNS or time.process_time() < deadline:
        runs.append(noisy.run(INPUTS, noisy.start(len(runs)))[0])
    errors, spreads = np.mean(runs, axis=0) - watched.transform(INPUTS), np.std(runs, 0, ddof=1)
    errors = errors[spreads > 0] / spreads[spreads > 0]  # A lossless mode never clicks.
    return np.sqrt(max(np.mean(errors**2) - 1 / len(runs), 0)), len(runs) ** -0.5


def main(names=()):
    print(f"{'':14} {'homodyne':12} counting")
    for name in names or SYSTEMS:
        watched = (SYSTEMS[name].replace(monitor=m) for m in (qr.Homodyne(), qr.PhotonCounting()))
        print(f"{name:14}", *("{:.2f} ± {:.2f} ".format(*bias(one)) for one in watched), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
