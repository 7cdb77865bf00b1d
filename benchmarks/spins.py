"""Ising spins against NumPy loops, qulacs and Qiskit Aer, all on the exact density matrix.

    python -m benchmarks.spins [CASE ...]

Everyone's set-up counts. The peers run only the start of the series, so their time a step is that
of their steps plus their set-up spread over the full length. The circuit simulators get the exact
propagator as one dense gate. All must agree with the plain NumPy loop to 1e-9.
"""

import itertools
import os
import sys

import numpy as np

import qreverb as qr
from benchmarks.timing import race, report

ACCURACY = 1e-9
# For each number of spins, the length of the series and the samples that a peer takes of it.
LENGTHS = {5: (2000, 2000), 6: (2000, 500), 7: (2000, 100), 8: (2000, 30), 10: (100, 4)}
CASES = {f"{n}x{samples}": (n, samples) for samples in (10, 1) for n in LENGTHS}


def operators(spins):
    """Return the propagator from one sample to the next, and each z and zz on each basis state."""
    n = len(spins.fields)
    index, bits = np.arange(2**n), 1 << np.arange(n)[::-1]
    z = np.where(index[:, None] & bits, -1.0, 1.0)
    hamiltonian = np.diag(z @ spins.fields)
    pairs = list(itertools.combinations(range(n), 2))
    for i, j in pairs:
        hamiltonian[index, index ^ bits[i] ^ bits[j]] = spins.couplings[i][j]
    energies, vectors = np.linalg.eigh(hamiltonian)
    phases = energies * spins.hold / spins.samples
    cosine, sine = ((vectors * part(phases)) @ vectors.T for part in (np.cos, np.sin))
    return cosine - 1j * sine, np.column_stack([z, *(z[:, i] * z[:, j] for i, j in pairs)])


def numpy_loop(propagator, samples):
    """Return a function from the inputs to the populations at each sample, as all peers do."""
    adjoint, half = propagator.conj().T.copy(), len(propagator) // 2

    def run(inputs):
        state, rows = np.zeros_like(propagator), np.empty((len(inputs), samples, 2 * half))
        state[0, 0] = 1
        for row, ket in zip(rows, np.sqrt([1 - inputs, inputs]).T, strict=True):
            rest = state[:half, :half] + state[half:, half:]
            state = (np.outer(ket, ket)[:, None, :, None] * rest[:, None]).reshape(state.shape)
            for sample in range(samples):
                state = propagator @ state @ adjoint
                row[sample] = state.diagonal().real
        return rows

    return run


def numpy_factored(propagator, samples):
    """Keep only the other spins' state σ. A sample is the diagonal of V σ V†, V = Uᵏ (ψ ⊗ 1)."""
    half = len(propagator) // 2
    powers = np.concatenate(list(itertools.accumulate([propagator] * samples, np.matmul)))
    columns = np.stack([powers[:, :half], powers[:, half:]]).view(float).reshape(2, -1)

    def run(inputs):
        rest, rows = np.zeros((half, half), complex), np.empty((len(inputs), len(powers)))
        rest[0, 0] = 1
        for row, ket in zip(rows, np.sqrt([1 - inputs, inputs]).T, strict=True):
            right = (ket @ columns).view(complex).reshape(-1, half)
            left = right @ rest
            row[:] = np.vecdot(left.view(float), right.view(float))
            left, right = (one[-2 * half :].reshape(2, half, half) for one in (left, right))
            rest = left[0] @ right[0].conj().T + left[1] @ right[1].conj().T
        return rows

    return run


def qulacs_circuit(propagator, samples):
    """The reset and the rotation are one channel. The first spin is the last qubit."""
    import qulacs
    from qulacs.gate import CPTP, DenseMatrix

    n = len(propagator).bit_length() - 1
    gate = DenseMatrix(list(range(n)), propagator)

    def run(inputs):
        state, rows = qulacs.DensityMatrix(n), []
        for ket in np.sqrt([1 - inputs, inputs]).T:
            channel = CPTP([DenseMatrix(n - 1, np.outer(ket, bra)) for bra in np.eye(2)])
            channel.update_quantum_state(state)
            for _ in range(samples):
                gate.update_quantum_state(state)
                rows.append(state.get_matrix().diagonal().real.copy())
        return np.array(rows)

    return run


def aer_circuit(propagator, samples):
    """The whole series is one circuit, which saves its probabilities and is not transpiled."""
    from qiskit import QuantumCircuit
    from qiskit.circuit.library import UnitaryGate
    from qiskit_aer import AerSimulator

    n = len(propagator).bit_length() - 1
    gate = UnitaryGate(propagator, check_input=False)
    options = {"max_parallel_threads": 1, "fusion_enable": False, "zero_threshold": 0.0}
    simulator = AerSimulator(method="density_matrix", **options)

    def run(inputs):
        circuit, labels = QuantumCircuit(n), []
        for angle in 2 * np.arcsin(np.sqrt(inputs)):
            circuit.reset(n - 1)
            circuit.ry(angle, n - 1)
            for _ in range(samples):
                circuit.append(gate, range(n), copy=False)
                labels.append(str(len(labels)))
                circuit.save_probabilities(label=labels[-1])
        saved = simulator.run(circuit, shots=1).result().data()
        return np.array([saved[label] for label in labels])

    return run


PEERS = {
    "NumPy loop": numpy_loop,
    "NumPy loop, factored": numpy_factored,
    "qulacs": qulacs_circuit,
    "Qiskit Aer": aer_circuit,
}


def prepare(peer, spins):
    """Do a peer's set-up, and return its function from inputs to features."""
    propagator, signs = operators(spins)
    run = peer(propagator, spins.samples)
    return lambda inputs: (run(inputs).reshape(-1, len(signs)) @ signs).reshape(len(inputs), -1)


def compare(n_spins, samples):
    spins = qr.IsingSpins(n_spins=n_spins, samples=samples)
    length, taken = LENGTHS[n_spins]
    inputs = np.random.default_rng(0).uniform(0, 1, length)
    start = inputs[: max(2, taken // samples)]
    # At ten spins a circuit simulator needs seconds for each sample.
    peers = [name for name in PEERS if "NumPy" in name or n_spins < 10 or samples == 1]

    features = {}
    contenders = {"qreverb": lambda _: features.update(qreverb=spins.replace().transform(inputs))}
    for name in peers:
        run = prepare(PEERS[name], spins)
        contenders[name] = lambda _, name=name, run=run: features.update({name: run(start)})
        contenders[name, "set-up"] = lambda _, name=name: prepare(PEERS[name], spins)
    times = race(contenders, rounds=3)
    seconds = {name: times[name] / len(start) + times[name, "set-up"] / length for name in peers}
    seconds["qreverb"] = times["qreverb"] / length
    report(f"{n_spins} spins, {samples} samples, {length} steps, a step", seconds)

    truth = features.pop("NumPy loop")
    errors = {name: np.abs(one[: len(start)] - truth).max() for name, one in features.items()}
    print("    differences:", "; ".join(f"{name} {error:.0e}" for name, error in errors.items()))
    assert all(error <= ACCURACY for error in errors.values())


def main(names=()):
    os.environ["QULACS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    for name, case in CASES.items():
        if not names or name in names:
            compare(*case)


if __name__ == "__main__":
    main(sys.argv[1:])
