"""The encoder and the delay line."""

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import qreverb as qr
from qreverb.errors import DivergenceError, InputError

LOOP = qr.GaussianLoop(n_modes=4, seed=0)
INPUTS = np.random.default_rng(0).uniform(-1, 2, (40, 2))
ENCODINGS = ["angle", "squeezing", "photons"]


@pytest.mark.parametrize(
    "reservoir",
    [
        *(qr.Encoded(LOOP, encoding) for encoding in ENCODINGS),
        *(qr.DelayLine(*settings) for settings in [(3, 3, 2), (1, 2), (1, 0), (5, 2, 1, 7)]),
    ],
)
def test_contract(reservoir):
    qr.testing.check_reservoir(reservoir, INPUTS)


def test_each_encoding_moves_its_own_parameter():
    u = np.linspace(-0.25, 1.25, 7)
    for encoding, expected in {
        "angle": qr.states.squeezed_thermal(0, 0.4, 1.5 * (u + 0.5)),
        "squeezing": qr.states.squeezed_thermal(0, 1.5 * (u + 0.5)),
        "photons": qr.states.squeezed_thermal(1.5 * (u + 0.5)),
    }.items():
        assert np.allclose(qr.Encoded(LOOP, encoding, depth=1.5, squeezing=0.4).states(u), expected)


def test_columns_become_separate_modes():
    encoded = qr.Encoded(LOOP)
    states = encoded.states(INPUTS)
    assert np.array_equal(states[:, 2:, 2:], encoded.states(INPUTS[:, 1]))
    assert not states[:, :2, 2:].any()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_input_has_a_physical_state_of_its_own(encoding):
    u = np.concatenate([[-1e119], np.linspace(-50, 50, 1001), [1e119]])
    states = qr.Encoded(LOOP, encoding).states(u)
    assert qr.states.is_physical(states).all()
    assert (np.diff(states[:, 0, 0]) * (-1 if encoding == "angle" else 1) > 0).all()


def test_an_encoder_needs_a_loop():
    with pytest.raises(InputError, match="takes numbers"):
        qr.Encoded(qr.EchoStateNetwork())


def test_the_delay_line_has_every_monomial_once():
    padded = np.concatenate([np.zeros((4, 2)), INPUTS])
    expected = PolynomialFeatures(3, include_bias=False).fit_transform(
        np.hstack([padded[4:], padded[2:-2], padded[:-4]])
    )
    features = qr.DelayLine(taps=3, degree=3, stride=2).transform(INPUTS)
    assert np.allclose(features[:, features[-1].argsort()], expected[:, expected[-1].argsort()])
    assert np.array_equal(qr.DelayLine(3, 3, 2, 11).transform(INPUTS), features[:, :11])


def test_the_delay_line_refuses_what_it_cannot_hold():
    with pytest.raises(InputError, match="max_features"):
        qr.DelayLine(taps=1000, degree=5).transform(INPUTS)
    with pytest.raises(DivergenceError, match="row 1"):
        qr.DelayLine(degree=3).transform([1, 1e119])
    with pytest.raises(InputError, match="state must come"):
        qr.DelayLine().run(INPUTS, qr.DelayLine().run(INPUTS[:, 0])[1])


def test_a_displacement_is_linear_in_each_column():
    found = qr.Encoded(qr.GaussianLoop(), "displacement", depth=3).states([[-7.0, 0.5]])
    np.testing.assert_array_equal(found, [np.c_[np.eye(4), [-21, 0, 1.5, 0]]])


def test_a_function_meets_the_inputs_as_they_are():
    loop, inputs = qr.GaussianLoop(n_modes=2, seed=0), np.linspace(3, 40, 200)
    encoded, states = (
        qr.Encoded(loop, qr.states.squeezed_thermal),
        qr.states.squeezed_thermal(inputs),
    )
    for shaped in (inputs, inputs[:, None]):
        np.testing.assert_array_equal(encoded.transform(shaped), loop.transform(states))
    model = qr.ReservoirComputer(encoded).fit(inputs[:150], inputs[:150])
    np.testing.assert_allclose(model.features(inputs[150:]), loop.transform(states)[150:])
    paired = qr.Encoded(loop, lambda u: qr.states.two_mode_squeezed_thermal(*u.T))
    assert paired.states([[1, 0.5]] * 3).shape == (3, 4, 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u: u, "what encoding returns must be covariance matrices"),
        (lambda u: np.eye(2), "a state for each step"),
        (lambda u: u[:, None, None] * np.eye(2), "not a physical state at step 1"),
    ],
)
def test_a_function_that_gives_no_states_is_named(function, message):
    with pytest.raises(qr.errors.InputError, match=message):
        qr.Encoded(qr.GaussianLoop(), function).transform([1.0, 0.5, 2.0])
