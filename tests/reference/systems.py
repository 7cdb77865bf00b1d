"""Random oscillators from many regimes, and their features on far more levels than they need."""

import itertools
import warnings

import numpy as np

import qreverb as qr
from qreverb.errors import AccuracyWarning


def random_oscillators(seed, n_modes, most_photons, steps):
    """Return a system and its inputs. Half have weak Kerr terms, and many are barely damped."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    def sometimes(value, otherwise=0.0):
        return value if rng.random() < 0.15 else otherwise

    decay, rate = between(0.003, 3) * rng.uniform(0.7, 1.3, n_modes), between(0.05, 6)
    kerr = rng.choice([-1, 1]) * (decay.min() * between(0.003, 1) if seed % 2 else between(0.01, 5))
    photons_in_resonance = -kerr * rng.integers(1, 6) / 2 * np.ones(n_modes)
    inputs = rng.uniform(rng.choice([-1, 0]), 1, steps)
    inputs = sometimes(np.sign(inputs - inputs.mean()), inputs)
    linear = qr.CoupledOscillators(
        frequencies=sometimes(photons_in_resonance, rate * rng.normal(0, 1, n_modes)),
        coupling=rate * rng.random(),
        decay=decay,
        drive=rng.uniform(0.3, 1, n_modes) * np.exp(sometimes(6j) * rng.random(n_modes)),
        hold=1,
        samples=rng.choice([1, 3]),
        measure="photons",
    )
    peak = linear.transform(inputs).reshape(-1, n_modes).sum(axis=1).max()
    system = linear.replace(
        drive=np.array(linear.drive) * np.sqrt(between(0.05, most_photons) / peak),
        kerr=kerr,
        cross_kerr=sometimes(kerr * rng.uniform(-1, 1)),
        squeezing=sometimes(np.diag(decay) * rng.uniform(0, 0.2)),
        dephasing=sometimes(decay * between(0.03, 1)),
        thermal=sometimes(between(0.01, 0.2)),
        efficiency=sometimes(rng.uniform(0.3, 1), 1.0),
        measure=rng.choice(["probabilities", "probabilities", "photons", "quadratures"]).item(),
        levels=rng.choice([2, 3, 5]),
    )
    return system, inputs


def converged(system, inputs, first=6):
    """Return the features once a fifth more levels change none by 2e-8."""
    last = np.inf
    with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
        for cutoff in itertools.accumulate(itertools.repeat(first), lambda n, _: n + 1 + n // 5):
            features = system.replace(cutoff=cutoff).transform(inputs)
            if np.abs(features - last).max() < 2e-8:
                return features
            last = features
    raise AssertionError
