"""QuTiP's and dynamiqs's trajectory solvers, each as a function of (inputs, shots, seed).

Each returns the mean record, a row an input. A setting is a method, a rung, a cutoff and a form.
The rung is the number of steps a window, or else the tolerance. The form changes only the speed.
"""

import functools
import itertools

import numpy as np
import qutip

from tests.reference import oscillators as reference

STEPS = (4, 8, 12, 16, 24, 32, 44, 64, 88, 128, 180, 256, 360, 512)
TOLERANCES = (3e-1, 1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5)


def qutip_choices(system, monitor):
    """Return each method's rungs, loosest first, and the choices for each word of the form."""
    layouts, spans = [("csr", "dia", "dense")], ("holds", "series")
    if monitor == "homodyne":
        methods = [*itertools.product(["platen"], spans, [2, 4]), ("explicit1.5", "series", 2)]
        methods += [("euler", "series", 4), ("rouchon", "series", 2)]
        return {f"{name} {span} {reads}": STEPS for name, span, reads in methods}, layouts
    methods = itertools.product(["vern7", "vern9", "tsit5", "adams"], spans)
    return dict.fromkeys(["diag holds", *map(" ".join, methods)], TOLERANCES), layouts


def qutip_solver(system, monitor, method, rung, cutoff, layout):
    """Step an SSESolver or MCSolver, which costs less than collecting their result objects.

    "holds" has a solver with a constant Hamiltonian for each input, shared by all shots. "series"
    has one with a stepped coefficient. QuTiP does not integrate the homodyne signal, so that is
    read 2 or 4 times a window and summed by the trapezoidal rule.
    """
    method, span, *reads = method.split()
    hamiltonian, drives, jumps, _ = reference.operators(system, cutoff)
    hamiltonian, drive, *jumps = (one.to(layout) for one in [hamiltonian, sum(drives), *jumps])
    signals = np.array([(jump + jump.dag()).full() for jump in jumps])
    vacuum = qutip.basis(hamiltonian.dims[0], [0] * len(jumps), dtype="dense")
    reads = int(*reads)
    window = system.hold / system.samples

    def make(hamiltonian):
        if monitor == "homodyne":
            options = {"method": method, "dt": window / rung}
            return qutip.SSESolver(hamiltonian, jumps, heterodyne=False, options=options)
        options = {"method": method, "norm_tol": rung, "norm_steps": 100}
        options |= {} if method == "diag" else {"rtol": rung, "atol": rung / 10, "nsteps": 10**6}
        return qutip.MCSolver(hamiltonian, jumps, options=options)

    def homodyne(solver, state, length):
        kets, noise = [state.full()[:, 0]], []
        for time in np.arange(1, length * system.samples * reads + 1) * window / reads:
            state, increment = solver.step(time, copy=False, wiener_increment=True)
            ket = state.data.as_ndarray()[:, 0]
            ket /= np.sqrt(np.vdot(ket, ket).real)  # In place, which keeps longer steps stable.
            kets.append(ket.copy())
            noise.append(increment)
        kets = np.array(kets)
        signal = np.vecdot(kets, kets @ signals).real.T
        record = (signal[1:] + signal[:-1]) / 2 + np.array(noise) * reads / window
        return state.copy(), record.reshape(-1, reads, len(jumps)).mean(axis=1)

    def counting(solver, _, length):
        state = solver.step(length * system.hold)
        record = np.zeros((length * system.samples, len(jumps)))
        for time, mode in solver._integrator.collapses:
            record[min(int(time / window), len(record) - 1), mode] += 1
        return state, record

    def solve(inputs, shots, seed):
        if span == "holds":
            stretches = ((make(hamiltonian + u * drive), 1) for u in inputs)
        else:
            # At an edge, a method that looks at both ends of its step does best with the mean.
            edges = np.add.outer(np.arange(len(inputs) + 1) * system.hold, [-1e-8, 1e-8])
            padded = np.pad(inputs, 1, mode="edge")
            weight = 0.5 if method in ("platen", "explicit1.5") else 0
            values = np.column_stack([padded[1:] - weight * np.diff(padded), padded[1:]])
            steps = qutip.coefficient(values.ravel(), tlist=edges.ravel(), order=0)
            stretches = [(make(qutip.QobjEvo([hamiltonian, [drive, steps]])), len(inputs))]
        seeds, states, means = np.random.SeedSequence(seed), [vacuum] * shots, []
        for solver, length in stretches:
            total = 0
            for shot, child in enumerate(seeds.spawn(shots)):
                solver.start(states[shot], 0, child)
                advance = homodyne if monitor == "homodyne" else counting
                states[shot], record = advance(solver, states[shot], length)
                total += record
            means.append(total / shots)
        return np.reshape(means, (len(inputs), -1))

    return solve


def dynamiqs_choices(system, monitor):
    """The same for dynamiqs. Event finds clicks by a root finder, or else by short steps."""
    layouts = ("dia", "dense") if len(system.frequencies) == 1 else ("dia",)  # It is far behind.
    forms = [layouts, ("holds", "series"), ("10", "1", "100", "1000")]
    if monitor == "homodyne":
        return dict.fromkeys(["EulerMaruyama", "Rouchon1", "Rouchon1 normalized"], STEPS[5:]), forms
    fixed = dict.fromkeys(["EulerJump", "Event dtmax"], STEPS[5:])
    return fixed | dict.fromkeys(
        ["Event Tsit5 Newton", "Event Tsit5 Bisection", "Event Dopri8 Newton"], TOLERANCES[2:]
    ), forms


def dynamiqs_solver(system, monitor, method, rung, cutoff, form):
    """Compile the whole series, as a scan over "holds" or as one "series" with a stepped drive.

    The number in the form is the size of the batches in which the shots run.
    """
    import dynamiqs as dq
    import jax
    import optimistix

    dq.set_precision("double")
    layout, span, batch = form.split()
    hamiltonian, drives, jumps, _ = reference.operators(system, cutoff)
    hamiltonian, drive, *jumps = (
        dq.asqarray(one.full(), layout=getattr(dq, layout))
        for one in [hamiltonian, sum(drives), *jumps]
    )
    vacuum = np.eye(hamiltonian.shape[0], 1, dtype=complex)
    window = system.hold / system.samples
    match method.split():
        case ["Rouchon1", *normalized]:
            solver = dq.method.Rouchon1(dt=window / rung, normalize=bool(normalized))
        case ["Event", "dtmax"]:
            solver = dq.method.Event(dq.method.Tsit5(rtol=1e-2, atol=1e-3), dtmax=window / rung)
        case ["Event", name, finder]:
            between = getattr(dq.method, name)(rtol=rung, atol=rung / 10)
            falling = {"flip": True} if finder == "Bisection" else {}
            finder = getattr(optimistix, finder)(rtol=rung, atol=rung, **falling)
            solver = dq.method.Event(between, root_finder=finder)
        case _:
            solver = getattr(dq.method, method)(dt=window / rung)

    def stretch(hamiltonian, state, key, length):
        times = window * np.arange(length * system.samples + 1)
        options = {"keys": key[None], "method": solver, "save_states": False}
        if monitor == "homodyne":
            result = dq.dssesolve(hamiltonian, jumps, state, tuple(times.tolist()), **options)
            record = result.measurements[0]
        else:
            saves = times[[0, -1]] if "Event" in method else (0.0, float(times[-1]))
            most = 32 + 16 * length
            result = dq.jssesolve(hamiltonian, jumps, state, saves, nmaxclick=most, **options)
            clicks = jax.numpy.nan_to_num(result.clicktimes[0], nan=2 * times[-1])
            # EulerJump gives a click the time at which its step starts.
            edges = times + (1e-9 if "Event" in method else -1e-9)
            record = jax.numpy.diff(jax.vmap(jax.numpy.searchsorted, (0, None))(clicks, edges))
        return result.final_state.unit().to_jax().reshape(vacuum.shape), record.T.astype(float)

    def shot(inputs, key):
        if span == "series":
            stepped = dq.pwc(system.hold * np.arange(len(inputs) + 1) - 1e-9, inputs, drive)
            return stretch(hamiltonian + stepped, vacuum, key, len(inputs))[1]
        holds = inputs, jax.random.split(key, len(inputs))
        return jax.lax.scan(
            lambda state, one: stretch(hamiltonian + one[0] * drive, state, one[1], 1),
            vacuum,
            holds,
        )[1]

    @functools.partial(jax.jit, static_argnums=1)
    def solve(inputs, shots, seed):
        size = min(shots, int(batch))
        keys = jax.random.split(jax.random.key(seed), (shots // size, size))
        records = jax.lax.map(jax.vmap(functools.partial(shot, inputs)), keys)
        return records.mean(axis=(0, 1)).reshape(len(inputs), -1)

    return lambda inputs, shots, seed: np.asarray(solve(inputs, shots, seed))


PEERS = {"QuTiP": (qutip_choices, qutip_solver), "dynamiqs": (dynamiqs_choices, dynamiqs_solver)}
