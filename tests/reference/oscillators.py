"""Driven open systems written from their definitions, and solved by QuTiP."""

import itertools

import numpy as np
import qutip


def operators(system, cutoff):
    """Return H, each mode's drive, the jump operators and each mode's a, on a product space."""
    n_modes = len(system.frequencies)
    kappa, epsilon, kerr, gamma, thermal = (
        np.broadcast_to(getattr(system, name, 0.0), n_modes)
        for name in ("decay", "drive", "kerr", "dephasing", "thermal")
    )
    g, chi, s = (
        np.broadcast_to(getattr(system, name, 0.0), (n_modes, n_modes))
        for name in ("coupling", "cross_kerr", "squeezing")
    )
    sizes = np.broadcast_to(cutoff, n_modes).tolist()
    a = [qutip.expand_operator(qutip.destroy(size), sizes, j) for j, size in enumerate(sizes)]
    hamiltonian = sum(
        system.frequencies[j] * a[j].dag() * a[j] + kerr[j] / 2 * a[j].dag() ** 2 * a[j] ** 2
        for j in range(n_modes)
    )
    for j, k in itertools.combinations(range(n_modes), 2):
        half = g[j, k] * a[j].dag() * a[k] + s[j, k] * a[j].dag() * a[k].dag()
        hamiltonian += half + half.dag() + chi[j, k] * a[j].dag() * a[j] * a[k].dag() * a[k]
    for j in range(n_modes if np.ndim(getattr(system, "squeezing", 0)) else 0):
        hamiltonian += (s[j, j] * a[j].dag() ** 2 + np.conj(s[j, j]) * a[j] ** 2) / 2
    drives = [
        1j * np.sqrt(2 * kappa[j]) * (np.conj(epsilon[j]) * a[j] - epsilon[j] * a[j].dag())
        for j in range(n_modes)
    ]
    losses = [np.sqrt(kappa[j]) * a[j] for j in range(n_modes)]
    jumps = [np.sqrt(gamma[j]) * a[j].dag() * a[j] for j in range(n_modes) if gamma[j]]
    for j, loss in enumerate([sum(losses)] if system.shared_loss else losses):
        jumps.append(np.sqrt(1 + thermal[j]) * loss)
        if thermal[j]:
            jumps.append(np.sqrt(thermal[j]) * loss.dag())
    return hamiltonian, drives, jumps, a


def evolve(hamiltonian, drives, jumps, inputs, hold, samples=1, initial=None):
    """Return the density matrix at each sample. Time is measured in holds."""
    state = qutip.fock_dm(hamiltonian.dims[0], [0] * len(hamiltonian.dims[0]))
    state = state if initial is None else initial
    options = {"method": "vern9", "atol": 1e-12, "rtol": 1e-10, "nsteps": 10**8}
    jumps = [np.sqrt(hold) * jump.to("csr") for jump in jumps]
    states = []
    for u in inputs:
        weights = np.broadcast_to(u, len(drives))
        driven = hamiltonian + sum(w * drive for w, drive in zip(weights, drives, strict=True))
        times = np.linspace(0, 1, samples + 1)
        states += qutip.mesolve(
            hold * driven.to("csr"), state, times, jumps, options=options
        ).states[1:]
        state = states[-1]
    return np.array([one.full() for one in states])


def densities(system, inputs, cutoff):
    """Return the density matrices of coupled oscillators or qubits."""
    return evolve(*operators(system, cutoff)[:3], inputs, system.hold, system.samples)


def probabilities(populations, n_modes, levels):
    """Pick P(n_1, n_2, ...) with every n_j < levels from rows of all populations."""
    cutoff = round(populations.shape[1] ** (1 / n_modes))
    grid = populations.real.reshape(-1, *[cutoff] * n_modes)
    return grid[(..., *[slice(levels)] * n_modes)].reshape(len(grid), -1)


def features(system, inputs, cutoff):
    """Return the features that coupled oscillators or qubits must give."""
    populations = np.einsum("tii->ti", densities(system, inputs, cutoff))
    values = probabilities(populations, len(system.frequencies), getattr(system, "levels", 2))
    return values.reshape(len(inputs), -1)
