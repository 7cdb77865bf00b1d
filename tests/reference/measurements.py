"""Records with noise that our own simulator had no part in, for several kinds of device.

Each function returns the true reservoir, its inputs, the names to fit, and a function that takes a
generator and draws the features.
"""

import warnings

import numpy as np
import qutip
from scipy import signal

import qreverb as qr
from tests.reference import hybrid, oscillators, spins


def of_oscillators(steps=60, shots=10_000):
    """QuTiP's density matrices, counted."""
    truth = qr.CoupledOscillators(
        frequencies=(0.1, -0.2),
        coupling=0.3,
        decay=0.4,
        drive=(0.3, 0.1),
        kerr=-0.5,
        hold=3,
        shots=shots,
    )
    inputs = np.random.default_rng(0).uniform(0, 1, steps)
    chances = oscillators.features(truth, inputs, 7).clip(0)
    chances = np.c_[chances, (1 - chances.sum(axis=1)).clip(0)]
    return (
        truth,
        inputs,
        ("kerr", "coupling", "decay"),
        lambda rng: rng.multinomial(shots, chances)[:, :-1] / shots,
    )


def of_spins(steps=60, shots=1000, n_spins=3):
    """QuTiP's propagator, and all spins read along z in each shot."""
    couplings = np.triu(np.random.default_rng(1).uniform(0.2, 0.6, (n_spins, n_spins)), 1)
    truth = qr.IsingSpins(
        n_spins=n_spins,
        coupling=couplings + couplings.T,
        field=0.8,
        decay=0.05,
        samples=3,
        shots=shots,
    )
    inputs = np.random.default_rng(0).uniform(0, 1, steps)
    chances = np.einsum("tii->ti", spins.run(truth, inputs)).real.clip(0)
    values = np.array([each.diagonal() for each in spins.strings(["z", "zz"], n_spins)]).T
    return (
        truth,
        inputs,
        ("coupling", "field", "decay"),
        lambda rng: (rng.multinomial(shots, chances) @ values).reshape(steps, -1) / shots,
    )


def of_a_loop(steps=60, shots=2000, lags=0):
    """Single copies, followed through the optics. With no lags, each step has other copies."""
    crystals = qr.GaussianLoop(n_modes=3, reflectivity=0.7, seed=0).symplectics
    truth = qr.GaussianLoop(
        crystals=crystals, reflectivity=0.5, loss=0.2, efficiency=0.8, shots=shots, lags=lags
    )
    inputs = np.array(
        [np.diag([s, 1.5 / s]) for s in np.random.default_rng(0).uniform(0.2, 6, steps)]
    )
    upper = np.triu_indices(3)
    # The outcomes are linear in the noise, so unit vectors for it give their covariance.
    columns = iter(np.eye(40 * (steps + 1)))
    roots = hybrid.loop_outcomes(
        truth,
        inputs,
        lambda n: np.array([next(columns) for _ in range(n)]).reshape(n, 40 * (steps + 1)).T,
    )
    roots = np.linalg.cholesky(roots.mT @ roots)

    def draw(rng):
        if not lags:
            outcomes = rng.standard_normal((steps, shots, 3)) @ roots.mT
            return (outcomes.mT @ outcomes)[:, *upper] / shots
        outcomes = hybrid.loop_outcomes(truth, inputs, lambda n: rng.standard_normal((shots, n)))
        earlier = np.concatenate([rng.standard_normal((1, shots, 3)), outcomes[:-1]])
        return (
            np.c_[(outcomes.mT @ outcomes)[:, *upper], (outcomes.mT @ earlier).reshape(steps, -1)]
            / shots
        )

    return truth, inputs, ("loss", "efficiency", "reflectivity"), draw


def of_a_monitored_qubit(steps=40, shots=200):
    """QuTiP's quantum jumps, counted in windows."""
    truth = qr.CoupledQubits(
        frequencies=0.5,
        decay=1,
        drive=1,
        hold=1,
        samples=2,
        monitor=qr.PhotonCounting(),
        shots=shots,
    )
    inputs = np.random.default_rng(0).uniform(0, 1, steps)
    hamiltonian, (drive,), jumps, _ = oscillators.operators(truth, 2)
    held = qutip.coefficient(np.append(inputs, 0), tlist=np.arange(steps + 1.0), order=0)
    options = {"progress_bar": False, "store_final_state": False, "max_step": 0.25}

    def draw(rng):
        found = qutip.mcsolve(
            [hamiltonian, [drive, held]],
            qutip.basis(2),
            [0, steps],
            jumps,
            ntraj=shots,
            seeds=int(rng.integers(2**31)),
            options=options,
        )
        counts = np.histogram(np.concatenate(found.col_times), 2 * steps, (0, steps))[0]
        return counts.reshape(steps, 2) / shots

    return truth, inputs, ("drive", "decay"), draw


def of_a_drifting_mode(offset, steps=400, memory=50, samples=1, common=False):
    """Our own exact quadratures, with slow offsets of so many times the shot noise."""
    truth = qr.CoupledOscillators(
        frequencies=0.3, decay=0.5, drive=0.4, hold=1.5, measure="quadratures", samples=samples
    )
    inputs = np.random.default_rng(0).uniform(0, 1, steps)
    exact, kept = truth.transform(inputs), np.exp(-1 / memory)

    def draw(rng):
        kicks = rng.standard_normal((steps, 1 if common else exact.shape[1]))
        kicks[1:] *= np.sqrt(1 - kept**2)
        offsets = offset * signal.lfilter([1], [1, -kept], kicks, axis=0)
        return exact + 0.01 * (rng.standard_normal(exact.shape) + offsets)

    return truth.replace(shots=10_000), inputs, ("drive", "decay"), draw


def coverage(device, count):
    """Fit records from guesses that are 20% off. Return the errors in standard errors, and χ²."""
    (truth, inputs, names, draw), rows, chi_squared = device, [], []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        guess = truth.replace(**{name: _off(getattr(truth, name), rng) for name in names})
        with warnings.catch_warnings(action="ignore"):  # One good fit in 1,000 is called bad.
            found = qr.calibrate(guess, inputs, draw(rng), vary=names)
        misses = np.hstack([np.ravel(found.values[name] - getattr(truth, name)) for name in names])
        errors = np.hstack([np.ravel(found.standard_errors[name]) for name in names])
        rows.append(misses[errors > 0] / errors[errors > 0])
        chi_squared.append(found.chi_squared)
    return np.array(rows), np.array(chi_squared)


def _off(value, rng):
    factors = rng.choice([0.8, 1.2], np.shape(value))
    return value * (np.triu(factors) + np.triu(factors, 1).T if np.ndim(value) == 2 else factors)
