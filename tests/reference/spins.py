"""Spins, resets and weak measurements, written from their definitions on whole density matrices."""

import functools
import itertools

import numpy as np
import qutip
from scipy.linalg import expm

PAULI = {
    "x": np.array([[0, 1], [1, 0]]),
    "y": np.array([[0, -1j], [1j, 0]]),
    "z": np.diag([1, -1]),
}


def on(n_qubits, factors):
    """Return the product of ``{qubit: matrix}``."""
    return functools.reduce(np.kron, [factors.get(qubit, np.eye(2)) for qubit in range(n_qubits)])


def strings(names, n_qubits):
    return [
        on(n_qubits, {qubit: PAULI[letter] for letter, qubit in zip(name, qubits, strict=True)})
        for name in names
        for qubits in itertools.combinations(range(n_qubits), len(name))
    ]


def hamiltonian(spins):
    pairs = spins.couplings[np.triu_indices(spins.n_spins, 1)]
    terms = zip([*pairs, *spins.fields], strings(["xx", "z"], spins.n_spins), strict=True)
    return sum(weight * term for weight, term in terms)


def channel(hamiltonian, jumps, time):
    """Return the function that evolves a matrix, which need not be a state."""
    if not len(jumps):
        step = expm(-1j * time * hamiltonian)
        return lambda matrix: step @ matrix @ step.conj().T
    generator = qutip.liouvillian(qutip.Qobj(hamiltonian), list(map(qutip.Qobj, jumps))).full()
    step = expm(time * generator)
    return lambda matrix: (step @ matrix.ravel("F")).reshape(matrix.shape, order="F")


def encoded(value, mixed=False):
    if np.ndim(value):
        return value
    ket = np.sqrt([1 - value, value])
    return np.diag(ket**2) if mixed else np.outer(ket, ket)


def replaced(density, dims, site, state):
    """Apply the Kraus operators |r⟩⟨k| of putting one site into a state."""
    weights, kets = np.linalg.eigh(np.pad(state, (0, dims[site] - 2)))
    before, after = np.eye(int(np.prod(dims[:site]))), np.eye(int(np.prod(dims[site + 1 :])))
    result = 0
    for (weight, ket), old in itertools.product(
        zip(weights, kets.T, strict=True), np.eye(dims[site])
    ):
        kraus = np.kron(np.kron(before, np.outer(ket, old)), after)
        result = result + weight * kraus @ density @ kraus.conj().T
    return result


def weighed(density, qubit, axis, strength, power=0):
    """Integrate (V / g)^power K(V) ρ K(V) over one qubit's outcome V, on a grid."""
    values, vectors = np.linalg.eigh(on(len(density).bit_length() - 1, {qubit: PAULI[axis]}))
    outcomes = np.arange(-strength - 10, strength + 10, 0.25)
    roots = (2 * np.pi) ** -0.25 * np.exp(-((outcomes - strength * values[:, None]) ** 2) / 4)
    factors = 0.25 * roots * (outcomes / strength) ** power @ roots.T
    return vectors @ (factors * (vectors.conj().T @ density @ vectors)) @ vectors.conj().T


def run(spins, inputs, axis=None, powers=None):
    """Return the density matrix at each sample, after any weak reading along ``axis``.

    ``powers`` maps (sample's index, qubit) to the power of its outcome. The last trace is then the
    mean of that product of outcomes.
    """
    count = spins.n_spins
    rates, lower = np.broadcast_to(spins.decay, count), np.array([[0, 1], [0, 0]])
    jumps = [np.sqrt(rate) * on(count, {j: lower}) for j, rate in enumerate(rates) if rate]
    evolve = channel(hamiltonian(spins), jumps, spins.hold / spins.samples)
    density, densities = np.diag(np.eye(2**count)[0]), []
    for value in inputs:
        density = replaced(density, (2,) * count, 0, encoded(value, spins.mixed))
        for _ in range(spins.samples):
            density = evolve(density)
            for qubit in range(count if axis else 0):
                power = (powers or {}).get((len(densities), qubit), 0)
                density = weighed(density, qubit, axis, spins.monitor.strength, power)
            densities.append(density)
    return np.array(densities)


def features(spins, inputs):
    columns = []
    for name in spins.observables:
        densities = run(spins, inputs, name[0] if spins.monitor else None)
        columns.append(np.einsum("tij,kji->tk", densities, strings([name], spins.n_spins)).real)
    return np.hstack(columns).reshape(len(inputs), -1)
