import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reservoirpy.nodes import Reservoir

import qreverb as qr
from qreverb.errors import DivergenceError, InputError, SizeError
from tests.reference.hybrid import network_features

INPUTS = np.random.default_rng(0).normal(size=(200, 3))
PAPER = {"activation": "softplus", "scaling": "norm"}


@pytest.mark.parametrize("n_units", [1, 7, 45, 130])
@pytest.mark.parametrize(
    "settings", [{}, PAPER, {"leak_rate": 0.3, "bias": 2, "density": 0.5}, {"input_gain": 100}]
)
def test_features_match_the_equation(n_units, settings):
    network = qr.EchoStateNetwork(n_units=n_units, seed=0, **settings)
    assert_allclose(network.transform(INPUTS), network_features(network, INPUTS), atol=1e-12)


def test_features_match_reservoirpy():
    network = qr.EchoStateNetwork(n_units=120, leak_rate=0.4, seed=0)
    feedback, coercion, bias = network.matrices(3)
    peer = Reservoir(120, lr=0.4, W=feedback, Win=coercion, bias=bias)
    assert_allclose(network.transform(INPUTS), peer.run(INPUTS), atol=1e-12)


@pytest.mark.parametrize(("n_units", "density"), [(45, None), (45, 0.01), (200, 1), (400, None)])
def test_scaling(n_units, density):
    for seed in range(3):
        usual = qr.EchoStateNetwork(n_units=n_units, feedback_gain=0.8, density=density, seed=seed)
        assert np.abs(np.linalg.eigvals(usual.matrices(1)[0])).max() == pytest.approx(0.8, 1e-8)
    feedback, coercion, bias = usual.replace(input_gain=0.1, **PAPER).matrices(3)
    assert_allclose([np.linalg.norm(feedback, 2), np.linalg.norm(coercion, 2)], [0.8, 0.1])
    assert not bias.any()


@pytest.mark.parametrize("n_units", [160, 300])
def test_scaling_of_the_sparsest_networks(n_units):
    for seed in range(5):
        network = qr.EchoStateNetwork(n_units=n_units, feedback_gain=0.9, density=1e-3, seed=seed)
        feedback = network.matrices(1)[0]
        assert np.abs(np.linalg.eigvals(feedback)).max() == pytest.approx(0.9, 1e-6)


def test_density():
    feedback = qr.EchoStateNetwork(n_units=100, density=0.05).matrices(1)[0]
    assert np.count_nonzero(feedback) == 500


def test_flat_and_boolean_inputs():
    network, bits = qr.EchoStateNetwork(n_units=10), INPUTS[:, 0] > 0
    expected = network.transform(bits.astype(float)[:, None])
    for inputs in (bits, bits.tolist(), bits.astype(np.int16), bits.astype(np.float32)):
        assert_array_equal(network.transform(inputs), expected)


def test_divergence_names_the_same_step_whole_or_in_chunks():
    network = qr.EchoStateNetwork(activation="softplus", feedback_gain=3, seed=0)
    with pytest.raises(DivergenceError, match=r"at step \d+") as caught:
        network.transform(INPUTS)
    step = int(re.search(r"step (\d+)", str(caught.value))[1])
    state = network.run(INPUTS[:step])[1]
    with pytest.raises(DivergenceError, match=f"at step {step}"):
        network.run(INPUTS[step:], state)


def test_large_inputs_are_not_divergence():
    network = qr.EchoStateNetwork(seed=0, **PAPER)
    state = network.run([1e15])[1]
    assert np.isfinite(network.run(np.zeros(5), state)[0]).all()


def test_mistakes_are_named():
    network = qr.EchoStateNetwork()
    with pytest.raises(InputError, match="3 columns, got 2"):
        network.run(INPUTS[:, :2], network.run(INPUTS)[1])
    with pytest.raises(InputError, match="state must"):
        network.run(INPUTS, qr.GaussianLoop().start())
    with pytest.raises(InputError, match="activation must be one of tanh, softplus, got 'relu'"):
        qr.EchoStateNetwork(activation="relu")
    with pytest.raises(SizeError, match="density"):
        qr.EchoStateNetwork(n_units=100_000, density=1)
