"""Ising spins on a GPU, against our CPU and against dynamiqs, JAX and CuPy on the same card.

    python -m benchmarks.gpu [CASE ...]

It needs the "gpu" extra, dynamiqs, and JAX for CUDA. Everyone works in double precision, from NumPy
inputs to NumPy features, and all must agree to 1e-9. Set-up is shown apart, and compiling is not
counted. The peers get the exact propagator, found on the card, and read z and zz off the diagonal.
In dynamiqs and JAX the whole series is one compiled scan. Times are those of the clock.
"""

import functools
import itertools
import os
import statistics
import sys
import time

import numpy as np

import qreverb as qr
from benchmarks.spins import ACCURACY, matrices
from qreverb.core.threads import n_threads

LENGTH = 1000
# For each number of spins, the steps that are timed of a loop on the whole matrix, and of the CPU.
TAKEN = {8: (1000, 1000), 9: (1000, 1000), 10: (200, 60), 11: (40, 20)}
CASES = {f"{n}x{samples}": (n, samples) for samples in (10, 1) for n in TAKEN}


def operators(spins, arrays):
    """Return the propagator from one sample to the next, and each z and zz on each basis state."""
    hamiltonian, signs = map(arrays.asarray, matrices(spins))
    energies, vectors = arrays.linalg.eigh(hamiltonian)
    return (vectors * arrays.exp(-1j * spins.hold / spins.samples * energies)) @ vectors.T, signs


def kets_of(inputs):
    return np.sqrt([1 - inputs, inputs]).T


def cupy_loop(spins):
    """U ρ U†, one product after the other."""
    import cupy

    propagator, signs = operators(spins, cupy)
    adjoint, half = propagator.conj().T.copy(), len(propagator) // 2

    def run(inputs):
        kets, rows = (
            cupy.asarray(kets_of(inputs)),
            cupy.empty((len(inputs), spins.samples, 2 * half)),
        )
        state = cupy.zeros_like(propagator)
        state[0, 0] = 1
        for row, first in zip(
            rows, kets[:, :, None, None, None] * kets[:, None, None, :, None], strict=True
        ):
            rest = state[:half, :half] + state[half:, half:]
            state = (first * rest[:, None]).reshape(state.shape)
            for sample in range(spins.samples):
                state = propagator.dot(state).dot(adjoint)
                row[sample] = state.diagonal().real
        return (rows @ signs).get()

    return run


def dynamiqs_scan(spins):
    """U ρ U† on dynamiqs's arrays. Its solvers would need many products for each sample."""
    import dynamiqs as dq
    import jax

    propagator, signs = operators(spins, jax.numpy)
    dims = 2, len(propagator) // 2
    propagator = dq.asqarray(propagator, dims=dims)
    scan = functools.partial(_compiled(_dynamiqs_steps, 0), spins.samples, propagator, signs)
    return lambda inputs: np.asarray(scan(kets_of(inputs) + 0j))


def _dynamiqs_steps(samples, propagator, signs, kets):
    import dynamiqs as dq
    import jax

    adjoint = propagator.dag()

    def step(state, ket):
        state, rows = dq.tensor(dq.todm(ket[:, None]), dq.ptrace(state, 1)), []
        for _ in range(samples):
            state = propagator @ state @ adjoint
            rows.append(state.to_jax().diagonal().real)
        return state, jax.numpy.stack(rows)

    return jax.lax.scan(step, dq.fock_dm(propagator.dims, (0, 0)), kets, unroll=4)[1] @ signs


def jax_factored(spins):
    """Keep only the other spins' state σ, as we do. A sample is the diagonal of V σ V†."""
    import jax

    propagator, signs = operators(spins, jax.numpy)
    powers = jax.numpy.concatenate(
        list(itertools.accumulate([propagator] * spins.samples, jax.numpy.matmul))
    )
    scan = functools.partial(_compiled(_factored_steps), *jax.numpy.hsplit(powers, 2), signs)
    return lambda inputs: np.asarray(scan(kets_of(inputs)))


def _factored_steps(from_zero, from_one, signs, kets):
    import jax

    half = from_zero.shape[1]

    def step(rest, ket):
        right = ket[0] * from_zero + ket[1] * from_one
        left = right @ rest
        row = (left * right.conj()).real.sum(axis=1).reshape(-1, 2 * half)
        left, right = (one[-2 * half :].reshape(2, half, half) for one in (left, right))
        return left[0] @ right[0].conj().T + left[1] @ right[1].conj().T, row

    start = jax.numpy.zeros((half, half), complex).at[0, 0].set(1)
    return jax.lax.scan(step, start, kets, unroll=4)[1] @ signs


@functools.cache
def _compiled(function, *static):
    import jax

    return jax.jit(function, static_argnums=static)


def timed(prepare, inputs, rounds):
    """Return the features, the median seconds a step, and those of the set-up.

    Set-up is the time that a first run takes more than a later one, with whatever it keeps.
    """
    prepare()(inputs)
    firsts, laters = [], []
    for _ in range(rounds):
        began = time.perf_counter()
        (run := prepare())(inputs)
        between = time.perf_counter()
        features = run(inputs)
        firsts.append(between - began)
        laters.append(time.perf_counter() - between)
    first, later = statistics.median(firsts), statistics.median(laters)
    return features.reshape(len(inputs), -1), later / len(inputs), first - later


def compare(n_spins, samples):
    spins = qr.IsingSpins(n_spins=n_spins, samples=samples, seed=0)
    inputs, (whole, on_cpu) = np.random.default_rng(0).uniform(0, 1, LENGTH), TAKEN[n_spins]
    contenders = {
        "qreverb": (lambda: spins.replace(device="gpu").transform, LENGTH, 3),
        f"qreverb on {n_threads()} CPU threads": (lambda: spins.replace().transform, on_cpu, 1),
        "dynamiqs": (lambda: dynamiqs_scan(spins), whole, 3),
        "CuPy loop": (lambda: cupy_loop(spins), whole, 3),
        "JAX, factored": (lambda: jax_factored(spins), LENGTH, 3),
    }
    print(f"{n_spins} spins, {samples} samples: ms a step, ms of set-up, times our step, times our")
    print(f"    whole run of {LENGTH} steps, and the difference")
    found = {}
    for name, (prepare, steps, rounds) in contenders.items():
        features, step, set_up = found[name] = timed(prepare, inputs[:steps], rounds)
        ours, our_step, our_set_up = found["qreverb"]
        ratio = (LENGTH * step + set_up) / (LENGTH * our_step + our_set_up)
        error = np.abs(features - ours[:steps]).max()
        times = f"{step * 1e3:9.3f} {set_up * 1e3:7.0f} {step / our_step:7.1f}x {ratio:7.1f}x"
        print(f"    {times}  {error:.0e}  {name}", flush=True)
        assert error <= ACCURACY


def main(names=()):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would leave CuPy little memory.
    try:
        import cupy

        card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError) as error:
        print(f"Skipped, for lack of a GPU: {error}")
        return
    import dynamiqs as dq

    dq.set_device("gpu")
    dq.set_precision("double")
    print(card)
    for name, case in CASES.items():
        if not names or name in names:
            compare(*case)


if __name__ == "__main__":
    main(sys.argv[1:])
