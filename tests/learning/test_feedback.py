import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import DivergenceError, InputError

INPUTS = np.random.default_rng(0).random((30, 2))
SPINS = qr.IsingSpins(n_spins=3, samples=2, shots=20, seed=0)
MODES = qr.CoupledOscillators(
    frequencies=(0, 1), decay=1, drive=1, hold=1, shots=1, monitor=qr.Homodyne(), seed=0
)


def by_hand(reservoir, inputs, gains, low=-np.inf, high=np.inf):
    rows, state = [np.zeros(len(gains))], reservoir.start(3)
    for given in inputs:
        features, state = reservoir.run(np.clip([given + rows[-1] @ gains], low, high), state)
        rows.append(features[0])
    return rows[1:]


@pytest.mark.parametrize(
    ("reservoir", "inputs", "shape", "limits"),
    [(MODES, INPUTS, (2, 2), ()), (MODES, INPUTS, (2,), ()), (SPINS, INPUTS[:, 0], (12,), (0, 1))],
)
def test_the_noisy_features_are_added_to_the_next_input(reservoir, inputs, shape, limits):
    weights = np.random.default_rng(1).normal(size=shape)
    fed = qr.Feedback(reservoir, -0.2, weights=weights)
    expected = by_hand(reservoir, inputs, -0.2 * weights, *limits)
    np.testing.assert_allclose(fed.run(inputs, fed.start(3))[0], expected, atol=1e-12)


def test_no_gain_changes_nothing():
    loop = qr.GaussianLoop(n_modes=2, seed=0)
    for given, plain in (SPINS, SPINS), (loop, qr.Encoded(loop)):
        features = qr.Feedback(given, gain=0).transform(INPUTS[:, 0])
        np.testing.assert_allclose(features, plain.transform(INPUTS[:, 0]), atol=1e-9)


def test_feedback_gives_memory_to_a_system_that_has_none():
    one_spin = qr.IsingSpins(n_spins=1, observables=("z", "x", "y"), samples=1, seed=0)
    task = qr.tasks.DelayedRecall(1, train=300, test=100)
    plain = qr.SideBySide([one_spin, one_spin])
    fed = qr.SideBySide([qr.Feedback(one_spin, 0.1, weights=[1, 0, 0]), one_spin])
    errors = [task.trial(qr.ReservoirComputer(each), 0).scores["error"] for each in (plain, fed)]
    assert errors[0] > 0.9 > 0.3 > errors[1]


def test_default_weights_follow_the_reservoirs_seed():
    def weights(seed):
        """The modes' exact response does not depend on the seed."""
        return qr.Feedback(MODES.replace(shots=None, seed=seed)).transform(INPUTS)

    np.testing.assert_array_equal(weights(0), weights(0))
    assert np.abs(weights(0) - weights(1)).max() > 0.01


def test_mistakes_are_named():
    with pytest.raises(InputError, match="from 0 to 1"):
        qr.Feedback(SPINS).transform([0.5, 2])
    with pytest.raises(InputError, match="cannot be states"):
        qr.Feedback(qr.GaussianLoop()).transform(qr.states.random(5))
    with pytest.raises(InputError, match=r"weights must have shape \(12,\)"):
        qr.Feedback(SPINS, weights=[1, 2]).transform([0.5])
    with pytest.raises(DivergenceError, match="ran away at step 29"):
        qr.Feedback(qr.DelayLine(taps=1, degree=1), 2, weights=[1]).transform(np.ones(100))
