"""Homodyne and photon-counting records against QuTiP's and dynamiqs's trajectories, at equal bias.

    python -m benchmarks.monitors [CASE ...]
    python -m benchmarks.monitors tune [CASE ...] [PEER ...]

The RMS bias of the mean features, against the Lindblad equation's window means, may be half the RMS
sampling error of 1,000 shots, however many are run. Within that bound each peer gets the smallest
cutoff, the longest step or loosest tolerance, and its fastest method and form. ``tune`` searches
for those, which is slow, and prints the rows of the two tables below.

Work that is done once does not count: compiling, and our preparing of a system's operators, which
is printed apart. With 1,000 shots the peers run only the start of the series, and only 100 of the
shots unless one batch of all is faster. Their times are scaled, with one set-up.
"""

import functools
import heapq
import itertools
import os
import random
import sys
import time
import warnings

import numpy as np
import qutip
from scipy.integrate import simpson
from threadpoolctl import threadpool_limits

import qreverb as qr
from benchmarks.monitor_peers import PEERS
from benchmarks.timing import race, report
from tests.reference import oscillators as reference

COMMON = {"decay": 1.0, "kerr": -0.3, "hold": 2.0, "samples": 4}
# The modes, and a cutoff at which they have converged.
MODES = {
    "one": ({"frequencies": (0.5,), "drive": 1.5}, 24),
    "two": ({"frequencies": (0.2, -0.2), "coupling": 0.7, "drive": (0.7, 0.8)}, 13),
}
CASES = [f"{monitor}-{modes}" for monitor in ("homodyne", "counting") for modes in MODES]

INPUTS = np.random.default_rng(0).uniform(0, 1, 1000)
PROBE = INPUTS[:20]  # The bias is measured on these.
LENGTHS = {1: (1000, 1000), 1000: (100, 20)}  # By shots: our inputs, and the peers'.
FAILURES = RuntimeError, ValueError, qutip.IntegratorException  # of a setting that is too loose

BOUNDS = {
    "homodyne-one": 0.0248,
    "homodyne-two": 0.0237,
    "counting-one": 0.0172,
    "counting-two": 0.0104,
}
# The method, steps a window or tolerance, cutoff and form, by case, shots and peer.
SETTINGS = {
    ("counting-one", 1, "QuTiP"): ("tsit5 series", 0.01, 12, "csr"),
    ("counting-one", 1, "dynamiqs"): ("Event Tsit5 Newton", 0.003, 12, "dia holds 10"),
    ("counting-one", 1000, "QuTiP"): ("diag holds", 0.03, 12, "dense"),
    ("counting-one", 1000, "dynamiqs"): ("Event Tsit5 Newton", 0.003, 12, "dia holds 100"),
    ("counting-two", 1, "QuTiP"): ("tsit5 series", 0.003, 9, "dia"),
    ("counting-two", 1, "dynamiqs"): ("Event Tsit5 Bisection", 0.003, 9, "dia holds 10"),
    ("counting-two", 1000, "QuTiP"): ("diag holds", 0.03, 9, "csr"),
    ("counting-two", 1000, "dynamiqs"): ("Event Tsit5 Newton", 0.003, 9, "dia holds 1"),
    ("homodyne-one", 1, "QuTiP"): ("platen holds 2", 12, 12, "csr"),
    ("homodyne-one", 1, "dynamiqs"): ("Rouchon1", 180, 12, "dia holds 10"),
    ("homodyne-one", 1000, "QuTiP"): ("platen holds 2", 12, 12, "csr"),
    ("homodyne-one", 1000, "dynamiqs"): ("Rouchon1", 180, 12, "dia holds 100"),
    ("homodyne-two", 1, "QuTiP"): ("euler series 4", 24, 9, "csr"),
    ("homodyne-two", 1, "dynamiqs"): ("Rouchon1", 64, 9, "dia holds 10"),
    ("homodyne-two", 1000, "QuTiP"): ("euler series 4", 24, 9, "csr"),
    ("homodyne-two", 1000, "dynamiqs"): ("Rouchon1", 64, 9, "dia holds 1000"),
}


class Case:
    def __init__(self, name):
        self.name = name
        self.monitor, modes = name.split("-")
        parameters, converged = MODES[modes]
        self.system = qr.CoupledOscillators(**parameters, **COMMON)
        self.truth = self.window_means(converged)

    def window_means(self, cutoff, points=8):
        """Return the exact mean record of the model with this cutoff."""
        hamiltonian, drives, jumps, _ = reference.operators(self.system, cutoff)
        signals = [c + c.dag() if self.monitor == "homodyne" else c.dag() * c for c in jumps]
        times = np.linspace(0, self.system.hold, self.system.samples * points + 1)
        state, rows = qutip.fock_dm(hamiltonian.dims[0], [0] * len(jumps)), []
        options = {"method": "vern7", "store_final_state": True}
        for u in PROBE:
            driven = hamiltonian + u * sum(drives)
            result = qutip.mesolve(driven, state, times, jumps, e_ops=signals, options=options)
            state, values = result.final_state, np.real(result.expect).T
            starts = range(0, len(times) - 1, points)
            rows += [simpson(values[i : i + points + 1], dx=times[1], axis=0) for i in starts]
        return np.reshape(rows, (len(PROBE), -1)) / (
            times[points] if self.monitor == "homodyne" else 1
        )

    def peer(self, name, setting):
        return PEERS[name][1](self.system, self.monitor, *setting)

    def ours(self, inputs, shots, seed):
        monitor = qr.Homodyne() if self.monitor == "homodyne" else qr.PhotonCounting()
        return self.system.replace(monitor=monitor, shots=shots, seed=seed).transform(inputs)

    def bias(self, solve, shots, bound, precision=0.3, patience=40):
        """Return the mean squared bias and its standard error, in units of the bound squared.

        Only products of different runs' errors enter, which removes the sampling variance. Runs
        are added until the result is precise or far above the bound, or the seconds are up.
        For homodyne, the vacuum's record from the same seed is subtracted: its mean is zero, and it
        has most of the noise.
        """
        errors, deadline = [], time.process_time() + patience
        while True:
            for seed in range(len(errors), max(4, len(errors) * 5 // 4)):
                error = solve(PROBE, shots, seed) - self.truth
                if self.monitor == "homodyne":
                    error -= solve(0 * PROBE, shots, seed)
                if not np.abs(error).max() < 1e3:
                    return np.inf, 0.0
                errors.append(error.ravel() / bound)
            runs, n = np.array(errors), len(errors)
            products = np.mean(runs * (runs.sum(axis=0) - runs), axis=1) / (n - 1)
            squared, spread = products.mean(), 2 * products.std(ddof=1) / np.sqrt(n)
            settled = squared > 1 + 4 * spread or (n >= 10 and spread < precision)
            if settled or time.process_time() > deadline:
                return squared, spread


def timings(runners, shots, rounds):
    """Return the seconds an input of each {name: (solve, number of inputs, shots that it runs)}."""
    contenders = {}
    for name, (solve, length, run) in runners.items():
        for count in {run, 1} if run < shots and "QuTiP" in name else {run}:
            contenders[name, count] = functools.partial(solve, INPUTS[:length], count)
    times, seconds = race(contenders, rounds), {}
    for name, (_, length, run) in runners.items():
        if run > 1 and (name, 1) in times:
            shot = (times[name, run] - times[name, 1]) / (run - 1)
            seconds[name] = (times[name, 1] + shot * (shots - 1)) / length
        else:
            seconds[name] = times[name, run] * shots / run / length
    return seconds


def search(case, peer, cutoff, bound):
    """Print the peer's best settings: the fastest untested one is tested until one passes."""
    methods, forms = PEERS[peer][0](case.system, case.monitor)
    plain = tuple(words[0] for words in forms)
    batch = 10 if case.monitor == "homodyne" else 50

    @functools.cache
    def solver(method, index, form):
        return case.peer(peer, (method, methods[method][index], cutoff, " ".join(form)))

    @functools.cache
    def seconds(shots, method, index, form):
        run = min(shots, max([batch] + [int(word) for word in form if word.isdigit()]))
        runner = solver(method, index, form), LENGTHS[shots][1], run
        try:
            return timings({peer: runner}, shots, rounds=1 if shots > 1 else 3)[peer]
        except FAILURES:
            return 0.0 if form == plain else np.inf  # The test of its bias will reject it.

    def passes(method, index):
        if (method, index) not in biases:
            try:
                squared, spread = case.bias(solver(method, index, plain), batch, bound)
            except FAILURES:
                squared, spread = np.inf, 0.0
            print(f"# {peer} {method}, {methods[method][index]}: {squared:.2f} ± {spread:.2f}")
            biases[method, index] = squared - spread  # A doubt goes to the peer.
        return biases[method, index] <= 1

    biases, reached = {}, dict.fromkeys(methods, 0)
    for shots in (1000, 1):
        queue = sorted((seconds(shots, *one, plain), *one) for one in reached.items())
        while not passes(*queue[0][1:]):
            _, method, index = heapq.heappop(queue)
            index += 2 if 100 < biases[method, index] < np.inf else 1
            if index < len(methods[method]):
                reached[method] = index
                heapq.heappush(queue, (seconds(shots, method, index, plain), method, index))
        (_, method, index), form = queue[0], plain
        for place, words in enumerate(forms):
            trials = [(*form[:place], word, *form[place + 1 :]) for word in words]
            if shots > 1 or not words[0].isdigit():
                form = min(trials, key=functools.partial(seconds, shots, method, index))
        setting = method, methods[method][index], cutoff, " ".join(form)
        milliseconds = 1e3 * seconds(shots, method, index, form)
        print(f"{(case.name, shots, peer)}: {setting},  # {milliseconds:.3g} ms an input")


def tune(case, peers):
    fine = ("platen holds 4", 32) if case.monitor == "homodyne" else ("vern7 series", 1e-4)
    solve = case.peer("QuTiP", (*fine, 18 // len(case.system.frequencies), "csr"))
    records = np.array([solve(PROBE, 1, seed) for seed in range(100)])
    bound = 0.5 * np.sqrt(records.var(axis=0, ddof=1).mean() / 1000)
    for cutoff in itertools.count(4):
        share = np.sqrt(np.mean((case.window_means(cutoff) - case.truth) ** 2)) / bound
        if share < 1:
            break
    print(f"{case.name!r}: {bound:.3g},  # The cutoff {cutoff} takes {share:.2f} of this bound.")
    for peer in peers:
        search(case, peer, cutoff, bound)


def compare(case):
    fresh = case.system.replace(monitor=qr.Homodyne(), shots=1, seed=0)
    runs = {
        "new": lambda _: fresh.replace(kerr=-0.3 + random.random() * 1e-9),
        "known": lambda _: fresh,
    }
    times = race({name: lambda n, f=f: f(n).transform(INPUTS) for name, f in runs.items()}, 3)
    print(f"{case.name}: preparing takes {times['new'] - times['known']:.2f} s")
    for shots, (ours, theirs) in LENGTHS.items():
        runners = {"qreverb": (case.ours, ours, shots)}
        for peer in PEERS:
            setting = SETTINGS[case.name, shots, peer]
            name = "{} {} at {}, cutoff {}, {}".format(peer, *setting)
            run = shots if setting[-1].endswith(" 1000") else min(shots, 100)
            runners[name] = case.peer(peer, setting), theirs, run
        report(f"{case.name}, {shots} shots, an input", timings(runners, shots, rounds=3))
        squared, spread = case.bias(case.ours, shots, BOUNDS[case.name], 0.05, patience=10)
        print(f"    our (bias / bound)² is {squared:.2f} ± {spread:.2f}", flush=True)


def main(names=()):
    # XLA would spread over all cores, and its threads' waiting would count as CPU time.
    os.environ["NPROC"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore")  # Steps that are too long overflow.
        for name in [name for name in CASES if name in names] or CASES:
            if "tune" in names:
                tune(Case(name), [peer for peer in PEERS if peer in names] or PEERS)
            else:
                compare(Case(name))


if __name__ == "__main__":
    main(sys.argv[1:])
