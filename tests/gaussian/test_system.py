"""Any channel and detection make a reservoir."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.linalg import block_diag

import qreverb as qr
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.system import Detection


@dataclass(frozen=True)
class Arbitrary(qr.GaussianSystem):
    """The memory, what enters and the output have 2, 3 and 1 + ``seed`` modes."""

    seed: int
    shots: int | None = None

    @property
    def channel(self):
        matrix = 0.25 * np.random.default_rng(self.seed).normal(size=(6 + 2 * self.seed, 10))
        return Channel(matrix[:4], matrix[4:], memory_noise=0.3, output_noise=0.2)

    @property
    def detectors(self):
        return Detection(self.shots, efficiency=0.8, electronic_noise=0.1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_modes", [1, 2])
def test_a_channel_of_any_shape_follows_the_covariance_algebra(seed, n_modes):
    system, states = Arbitrary(seed), qr.states.random(150, n_modes, seed=seed)
    channel, memory, expected = system.channel, np.eye(4), []
    for state in states:
        joint = block_diag(memory, *[state] * (3 // n_modes), np.eye(2 * (3 % n_modes)))
        light = channel.to_output @ joint @ channel.to_output.T + 0.2 * np.eye(2 + 2 * seed)
        readings = 0.8 * light[::2, ::2] + (0.2 + 0.1) * np.eye(1 + seed)
        expected.append(readings[np.triu_indices(1 + seed)])
        memory = channel.to_memory @ joint @ channel.to_memory.T + 0.3 * np.eye(4)
    np.testing.assert_allclose(system.transform(states), expected, atol=1e-12)
    qr.testing.check_reservoir(system.replace(shots=50), states)


def test_the_loop_is_symplectic():
    """Only with the beam splitter's minus sign, which no single step's covariance shows."""
    channel, form = (
        qr.GaussianLoop(n_modes=3, seed=0).channel,
        np.kron(np.eye(6), [[0, 1], [-1, 0]]),
    )
    step = np.vstack([channel.to_memory, channel.to_output])
    np.testing.assert_allclose(step @ form @ step.T, form, atol=1e-12)
