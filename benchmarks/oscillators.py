"""Oscillators and qubits against QuTiP and dynamiqs, each on its best solver.

    python -m benchmarks.oscillators [CASE ...]

Every solver of each peer is tried at the loosest tolerance that keeps the features within 1e-6 of
a tight QuTiP run, and the fastest one races. The search takes most of the time.
"""

import functools
import itertools
import os
import sys
import time
import warnings

import numpy as np
import qutip
from threadpoolctl import threadpool_limits

import qreverb as qr
from benchmarks.timing import race, report
from tests.reference import oscillators as reference

ACCURACY = 1e-6
TOLERANCES = 10.0 ** -np.arange(4, 12.5, 0.5)

PAIR = {"frequencies": (0.1, -0.2), "decay": (0.11, 0.13), "drive": (0.3, 0.1)}
TRIPLE = {"frequencies": (0.1, -0.2, 0.05), "decay": (0.11, 0.13, 0.12), "drive": (0.3, 0.1, 0.2)}
SIX = {"frequencies": np.linspace(-0.5, 0.5, 6), "decay": 0.12, "drive": np.linspace(0.6, 0.1, 6)}
LAB = {"frequencies": (10e9, 9e9), "coupling": 7e8, "decay": (17e6, 21e6), "drive": 5e5}


def cases():
    """Return each case's reservoir, the peers' cutoff and the number of inputs."""
    modes = functools.partial(qr.CoupledOscillators, coupling=0.3, hold=10)
    return {
        "linear": (modes(**PAIR), None, 10),
        "kerr-6": (modes(**PAIR, kerr=-0.06, cutoff=6), 6, 50),
        "kerr-10": (modes(**PAIR, kerr=-0.06, cutoff=10), 10, 20),
        "kerr-16": (modes(**PAIR, kerr=-0.06, cutoff=16), 16, 6),
        "kerr-3x6": (modes(**TRIPLE, kerr=-0.06, cutoff=6), 6, 6),
        "kerr-auto": (modes(**PAIR, kerr=-0.06), None, 10),
        "kerr-auto-50": (modes(**PAIR, kerr=-0.06), None, 50),
        "lab-frame": (modes(**LAB, dephasing=5e6, hold=100e-9, cutoff=9), 9, 2),
        "qubits-6": (qr.CoupledQubits(**SIX, coupling=0.3, hold=10), 2, 30),
        "qubits-2": (qr.CoupledQubits(**PAIR, coupling=0.3, hold=10), 2, 200),
    }


def qutip_solvers(system, cutoff):
    """Yield a name and a function of (tolerance, inputs) for each way to run QuTiP."""
    hamiltonian, drives, jumps, _ = reference.operators(system, cutoff)
    hamiltonian, drive = system.hold * hamiltonian, system.hold * sum(drives)
    jumps = [np.sqrt(system.hold) * jump for jump in jumps]
    vacuum = qutip.fock_dm(hamiltonian.dims[0], [0] * len(drives))

    def solve(method, form, parts, tolerance, inputs):
        options = {"method": method, "atol": tolerance / 100, "rtol": tolerance, "nsteps": 10**8}
        options |= {"matrix_form": form == "matrix form", "normalize_output": False}
        state, rows = vacuum, []
        for u in inputs:
            solver = qutip.MESolver(parts[0] + u * parts[1], parts[2], options=options)
            solver.start(state, 0)
            state = solver.step(1)
            rows.append(state.diag())
        return np.array(rows)

    free, driven = qutip.liouvillian(hamiltonian, jumps), qutip.liouvillian(drive)
    forms = {form: (free.to(form), driven.to(form), None) for form in ("dia", "csr")}
    forms["matrix form"] = hamiltonian.to("csr"), drive.to("csr"), [c.to("csr") for c in jumps]
    for method, form in itertools.product(["vern7", "dop853", "tsit5", "vern9", "adams"], forms):
        yield f"QuTiP {method}, {form}", functools.partial(solve, method, form, forms[form])


def dynamiqs_solvers(system, cutoff):
    """The same for dynamiqs, with the whole series compiled as one scan."""
    import dynamiqs as dq
    import jax

    dq.set_precision("double")
    hamiltonian, drives, jumps, _ = reference.operators(system, cutoff)
    vacuum = np.zeros(hamiltonian.shape, complex)
    vacuum[0, 0] = 1

    @functools.cache
    def compiled(method, layout, tolerance):
        free, drive, *losses = (
            dq.asqarray(one.full(), layout=getattr(dq, layout))
            for one in [system.hold * hamiltonian, system.hold * sum(drives)]
            + [np.sqrt(system.hold) * jump for jump in jumps]
        )
        solver = getattr(dq.method, method)(rtol=tolerance, atol=tolerance / 100, max_steps=10**8)
        options = {"method": solver, "save_states": False, "progress_meter": False}

        def step(state, u):
            result = dq.mesolve(free + u * drive, losses, state, np.array([0.0, 1.0]), **options)
            state = result.final_state.to_jax()
            return state, state.diagonal().real

        return jax.jit(lambda inputs: jax.lax.scan(step, vacuum, inputs)[1])

    @functools.cache
    def ready(method, layout, tolerance, length):
        return compiled(method, layout, tolerance).lower(np.zeros(length)).compile()

    def solve(method, layout, tolerance, inputs):
        started = time.process_time()
        function = ready(method, layout, tolerance, len(inputs))
        solve.compiling += time.process_time() - started
        return np.asarray(function(inputs))

    solve.compiling = 0.0
    layouts = ["dia", "dense"] if len(vacuum) <= 64 else ["dia"]
    for method, layout in itertools.product(["Tsit5", "Dopri8", "Dopri5"], layouts):
        yield f"dynamiqs {method}, {layout}", functools.partial(solve, method, layout)


def fastest(solvers, inputs, error):
    """Return the name and function of the fastest solver that is accurate enough."""
    best = np.inf, None, None
    for name, solve in solvers:
        # Start in the middle. Loosen while that is accurate, or else tighten until it is.
        index, direction = 5, 0
        while 0 <= index < len(TOLERANCES):
            tolerance = TOLERANCES[index]
            started = time.process_time() - getattr(solve.func, "compiling", 0)
            accurate = error(solve(tolerance, inputs)) <= ACCURACY
            seconds = time.process_time() - getattr(solve.func, "compiling", 0) - started
            if accurate and seconds < best[0]:
                best = seconds, f"{name}, rtol {tolerance:.0e}", functools.partial(solve, tolerance)
            step = -1 if accurate else 1
            if step == -direction or seconds > (1.5 if accurate else 1) * best[0]:
                break
            index, direction = index + step, step
    return best[1:]


def converged_cutoff(system, inputs):
    """Return the smallest cutoff that is accurate on these inputs."""
    exact = system.transform(inputs)
    errors = ((c, system.replace(cutoff=c).transform(inputs) - exact) for c in itertools.count(3))
    return next(cutoff for cutoff, error in errors if np.abs(error).max() <= ACCURACY / 2)


def compare(name, system, cutoff, length):
    inputs = np.random.default_rng(0).uniform(-1, 1, length)
    cutoff = cutoff or converged_cutoff(system, inputs)
    truth = reference.features(system, inputs, cutoff)

    def error(populations):
        n_modes, levels = len(system.frequencies), getattr(system, "levels", 2)
        return np.abs(reference.probabilities(populations, n_modes, levels) - truth).max()

    repeats = 1000 if name == "linear" else 1
    ours = np.random.default_rng(0).uniform(-1, 1, length * repeats)
    contenders = {"qreverb": lambda _: system.replace().transform(ours)}
    for solvers in (qutip_solvers, dynamiqs_solvers):
        peer, solve = fastest(solvers(system, cutoff), inputs, error)
        contenders[peer] = lambda _, solve=solve: solve(inputs)
    seconds = {peer: time / length for peer, time in race(contenders, rounds=3).items()}
    seconds["qreverb"] /= repeats
    mine = np.abs(system.transform(inputs) - truth).max()
    report(f"{name}, peers' cutoff {cutoff}, our difference {mine:.0e}, an input", seconds)


def two_threads():
    """Compare one thread with two on a large system, by the wall clock."""
    system = qr.CoupledOscillators(**PAIR, coupling=0.3, hold=2, kerr=-0.06, cutoff=32)
    seconds = {1: [], 2: []}
    for n_threads in [1, 2] * 5:
        with threadpool_limits(n_threads):
            started = time.perf_counter()
            system.transform([0.8, -0.5])
            seconds[n_threads].append(time.perf_counter() - started)
    print(f"threads, 1,024 states: two are {min(seconds[1]) / min(seconds[2]):.2f}x one")


def main(names=()):
    # XLA would spread over all cores, and its threads' waiting would count as CPU time.
    os.environ["NPROC"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the small cutoffs are meant
        for name, case in cases().items():
            if not names or name in names:
                with threadpool_limits(1):
                    compare(name, *case)
        if not names or "threads" in names:
            two_threads()


if __name__ == "__main__":
    main(sys.argv[1:])
