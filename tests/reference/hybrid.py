"""The hybrid paper's equations, transcribed with no thought for speed."""

import numpy as np
from scipy.linalg import block_diag


def loop_features(first, second, reflectivity, inputs):
    """Apply the full 4N x 4N symplectic matrix (Eq. 10) at every step."""
    width, size = len(first), inputs.shape[1]
    kept, passed = np.sqrt(reflectivity), np.sqrt(1 - reflectivity)
    full = np.block([[kept * first, -passed * first], [passed * second, kept * second]])
    loop, features = np.eye(width), []
    for state in inputs:
        fresh = block_diag(*[state] * (width // size), np.eye(width % size))
        joint = full @ block_diag(loop, fresh) @ full.T
        loop = joint[:width, :width]
        features.append(joint[width::2, width::2][np.triu_indices(width // 2)])
    return np.array(features)


def loop_outcomes(loop, inputs, noise):
    """Return each step's outcomes, a row a copy, by following every copy through the optics.

    ``noise(count)`` gives that many columns of fresh standard normals.
    """
    (first, second), width, size = loop.symplectics, 2 * loop.n_modes, inputs.shape[1]
    kept, passed = np.sqrt(loop.reflectivity), np.sqrt(1 - loop.reflectivity)
    waits = np.repeat(loop.input_delays or [0] * (size // 2), 2)
    light, outcomes, pulses = noise(width), [], []
    for state in [np.eye(size)] * waits.max() + list(inputs):
        root, mean = np.linalg.cholesky(state[:, :size]), state[:, size:].sum(axis=1)
        pulses.append([noise(size) @ root.T + mean for _ in range(width // size)])
        if len(pulses) <= waits.max():
            continue
        arrived = [
            pulses[-1 - wait][copy][:, i]
            for copy in range(width // size)
            for i, wait in enumerate(waits)
        ]
        fresh = np.c_[np.transpose(arrived), noise(width % size)]
        out = (passed * light + kept * fresh) @ second.T
        light = _mixed((kept * light - passed * fresh) @ first.T, 1 - loop.loss, noise)
        read = _mixed(out, 0.5, noise) if loop.detection == "heterodyne" else out[:, ::2]
        read = _mixed(read, loop.efficiency, noise)
        outcomes.append(read + np.sqrt(loop.electronic_noise) * noise(read.shape[1]))
    return np.array(outcomes)


def _mixed(light, share, noise):
    return np.sqrt(share) * light + np.sqrt(1 - share) * noise(light.shape[1])


def network_features(network, inputs):
    """Iterate Eq. 3, with a leak rate and a bias."""
    inputs = np.reshape(inputs, (len(inputs), -1))
    feedback, coercion, bias = network.matrices(inputs.shape[1])
    activation = np.tanh if network.activation == "tanh" else lambda x: np.logaddexp(0, x)
    units, features = np.zeros(network.n_units), []
    for step in inputs:
        update = activation(feedback @ units + coercion @ step + bias)
        units = (1 - network.leak_rate) * units + network.leak_rate * update
        features.append(units)
    return np.array(features)


def readout(features, targets, train):
    """Return the outputs at all steps of the pseudoinverse readout (Eq. 14) trained on some."""
    design = np.c_[features, np.ones(len(features))]
    return design @ np.linalg.lstsq(design[train], targets[train], rcond=None)[0]
