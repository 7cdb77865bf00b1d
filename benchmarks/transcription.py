"""The determinant task of the hybrid paper as people write it without qreverb.

Both versions do in bulk what NumPy can do in bulk, and loop only over time.
"""

import numpy as np
from reservoirpy.nodes import Reservoir, Ridge
from scipy.linalg import expm
from scipy.stats import wishart

WASHOUT, SPLIT, STEPS = 500, 3500, 4500
REFLECTIVITY, DENSITY, SHOTS, UNITS = 0.4, 7 / 9, 100_000, 45
FEEDBACK_GAIN, INPUT_GAIN = 0.1, 0.01


def draw_inputs(rng):
    thermal, squeezing = 1 + 2 * rng.uniform(0, 5, STEPS), rng.uniform(0, 0.75, STEPS)
    angle = rng.uniform(0, 2 * np.pi, STEPS)
    cosh, sinh = thermal * np.cosh(2 * squeezing), thermal * np.sinh(2 * squeezing)
    along, across = sinh * np.cos(angle), sinh * np.sin(angle)
    return np.array([[cosh + along, across], [across, cosh - along]]).T, thermal**2


def draw_crystal(rng, modes):
    form, scale = np.kron(np.eye(modes), [[0, 1], [-1, 0]]), 8 / max(modes - 1, 8)
    while True:
        kept = rng.random((2, modes, modes)) < DENSITY
        g, h = np.triu(rng.uniform([[[0.1]], [[0.2]]], [[[0.3]], [[0.4]]], kept.shape) * kept, 1)
        passive, active = np.eye(modes) + scale * (g + g.T), scale * (h + h.T)
        crystal = expm(form @ (np.kron(passive, np.eye(2)) + np.kron(active, [[0, 1], [1, 0]])))
        if np.sqrt(REFLECTIVITY) * np.abs(np.linalg.eigvals(crystal)).max() < 1:
            return crystal


def exact_covariances(rng, inputs, modes):
    first, second = draw_crystal(rng, modes), draw_crystal(rng, modes)[::2].copy()
    loop, fresh = np.eye(2 * modes), np.zeros((2 * modes, 2 * modes))
    slots = np.einsum("iaib->iab", fresh.reshape(modes, 2, modes, 2))
    measured = np.empty((len(inputs), modes, modes))
    for step, state in enumerate(inputs):
        slots[:] = state
        measured[step] = second @ ((1 - REFLECTIVITY) * loop + REFLECTIVITY * fresh) @ second.T
        loop = first @ (REFLECTIVITY * loop + (1 - REFLECTIVITY) * fresh) @ first.T
    return measured


def plain_loop(rng, inputs, modes=9):
    """A step loop, then batched Bartlett draws."""
    factors = np.linalg.cholesky(exact_covariances(rng, inputs, modes))
    bartlett, diagonal = np.zeros_like(factors), np.arange(modes)
    rows, columns = np.tril_indices(modes, -1)
    bartlett[:, rows, columns] = rng.standard_normal((len(inputs), len(rows)))
    bartlett[:, diagonal, diagonal] = np.sqrt(rng.chisquare(SHOTS - diagonal, (len(inputs), modes)))
    roots = factors @ bartlett
    return (roots @ roots.mT)[:, *np.triu_indices(modes)] / SHOTS


def draw_network(rng, units, n_inputs):
    feedback, coercion = rng.uniform(-1, 1, (units, units)), rng.uniform(-1, 1, (units, n_inputs))
    return (
        FEEDBACK_GAIN * feedback / np.linalg.norm(feedback, 2),
        INPUT_GAIN * coercion / np.linalg.norm(coercion, 2),
    )


def softplus(x):
    return np.logaddexp(0, x)


def plain_network(rng, inputs):
    feedback, coercion = draw_network(rng, UNITS, inputs.shape[1])
    features, units = inputs @ coercion.T, np.zeros(UNITS)
    for step, drive in enumerate(features):
        features[step] = units = softplus(feedback @ units + drive)
    return features


def plain_readout(features, targets):
    design = np.c_[features, np.ones(len(features))]
    return design @ np.linalg.lstsq(design[WASHOUT:SPLIT], targets[WASHOUT:SPLIT], rcond=None)[0]


def glued_loop(rng, inputs):
    upper = np.triu_indices(9)
    measured = exact_covariances(rng, inputs, 9)
    return (
        np.array([wishart.rvs(SHOTS, each, random_state=rng)[upper] for each in measured]) / SHOTS
    )


def glued_network(rng, inputs):
    feedback, coercion = draw_network(rng, UNITS, inputs.shape[1])
    return Reservoir(UNITS, W=feedback, Win=coercion, activation=softplus).run(inputs)


def glued_readout(features, targets):
    return Ridge(1e-9).fit(features[WASHOUT:SPLIT], targets[WASHOUT:SPLIT]).run(features)


def _realization(seed, delay, loop, network, readout):
    rng = np.random.default_rng(seed)
    inputs, determinants = draw_inputs(rng)
    early = loop(rng, inputs)
    link = readout(early, np.roll(inputs[:, [0, 0, 1], [0, 1, 1]], (delay + 1) // 2, axis=0))
    targets = np.roll(determinants, delay)[:, None]
    outputs = readout(np.c_[early, network(rng, link)], targets)
    return np.mean((outputs - targets)[SPLIT:] ** 2) / targets[SPLIT:].var()


def plain(seed, delay):
    """Return the test error of one realization, with NumPy alone."""
    return _realization(seed, delay, plain_loop, plain_network, plain_readout)


def glued(seed, delay):
    """Return the same, with ``scipy.stats.wishart`` at each step and reservoirpy."""
    return _realization(seed, delay, glued_loop, glued_network, glued_readout)
