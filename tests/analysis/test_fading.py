import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import qreverb as qr
from qreverb.analysis import echo_state_test
from qreverb.errors import InputError

INPUTS = np.random.default_rng(0).normal(size=400)


@pytest.mark.parametrize(
    ("reservoir", "passed"),
    [
        (qr.EchoStateNetwork(seed=0), True),
        (qr.GaussianLoop(shots=100, seed=0), True),
        (qr.Chain([qr.GaussianLoop(seed=0), qr.EchoStateNetwork(seed=0)]), True),
        (qr.DelayLine(1, 0), True),
        (qr.EchoStateNetwork(feedback_gain=3, seed=0), False),
        (qr.EchoStateNetwork(feedback_gain=5, activation="softplus", seed=0), False),
    ],
)
def test_verdicts(reservoir, passed):
    result = echo_state_test(reservoir)
    assert result["passed"] == passed
    title = qr.plot.echo_state(result, ax=Figure().subplots()).get_title()
    assert title.startswith("forgets") == passed


def test_the_distance_falls_at_the_rate_of_the_loop():
    loop = qr.GaussianLoop(crystals=[[[1, 0], [0, 1]]] * 2, reflectivity=0.7)
    distance = echo_state_test(loop, qr.states.random(100, seed=0))["distance"].values
    np.testing.assert_allclose(distance[1:20] / distance[:19], 0.7)


@pytest.mark.parametrize(("kept", "passed"), [(0.9, True), (1.0, False)])
def test_noisy_records(kept, passed):
    runs = [lfilter([1], [1, -kept], INPUTS, zi=[start])[0] for start in (-5, 0, 5)]
    noisy = list(runs + np.random.default_rng(1).normal(0, 0.1, (3, 400)))
    assert echo_state_test(noisy, noise=0.1)["passed"] == passed
    assert echo_state_test(runs, noise=0)["passed"] == passed


def test_a_lasting_gap_shows_though_the_noise_hides_it_at_each_step():
    first, second = INPUTS + np.random.default_rng(1).normal(0, 0.5, (2, 400))
    apart = echo_state_test([first, second + 0.5], noise=0.5)
    assert apart["distance"].max() < apart["limit"]
    assert (apart["passed"], apart["washout"]) == (False, 400)
    assert echo_state_test([first, second], noise=0.5)["passed"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="two or more"):
        echo_state_test(INPUTS, noise=0)
    with pytest.raises(InputError, match="give noise"):
        echo_state_test([INPUTS, INPUTS])
    with pytest.raises(InputError, match="must vary"):
        echo_state_test(qr.DelayLine(), np.ones(50))
