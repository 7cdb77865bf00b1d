import numpy as np
import pytest
from scipy.stats import binom

import qreverb as qr
from qreverb.analysis import eigentasks, processing_capacity, resolvable_capacity
from qreverb.errors import InputError

BIAS = np.random.default_rng(0).random(20_000)
# The heads among n tosses of a coin of uniform bias. The eigentasks are Legendre's polynomials,
# and 1 / (1 + β²) = n! (n + 1)! / ((n - k)! (n + k + 1)!), as for Durrmeyer's operator.
TOSSES = binom.pmf(np.arange(4), 3, BIAS[:, None])
RATIOS = 1 / np.array([3 / 5, 1 / 5, 1 / 35]) - 1


def measured(shots, seed=0, exact=TOSSES):
    return np.random.default_rng(seed).multinomial(shots, exact) / shots


@pytest.mark.parametrize(
    ("source", "shots"),
    [
        (TOSSES, None),
        (TOSSES[:, 1:], None),
        (measured(30), 30),
        ([measured(10, seed) for seed in range(3)], 10),
    ],
    ids=["exact", "one outcome unlisted", "frequencies", "repeats"],
)
def test_coin_tosses_have_the_closed_form(source, shots):
    result = eigentasks(source, shots=shots, washout=0)
    np.testing.assert_allclose(result["noise_to_signal"], RATIOS, rtol=0.05)
    assert abs(np.corrcoef(result["signals"].sel(eigentask=1), BIAS)[0, 1]) > 0.98


def test_signals_are_orthonormal_and_follow_from_the_weights():
    result = eigentasks(np.hstack([TOSSES, TOSSES[::-1]]), samples=2, washout=0)
    np.testing.assert_allclose(np.cov(result["signals"].T, ddof=0), np.eye(6), atol=1e-9)
    signals = np.hstack([TOSSES, TOSSES[::-1]]) @ result["weights"].values + result["bias"].values
    np.testing.assert_allclose(signals, result["signals"], atol=1e-9)


def test_noise_alone_has_no_eigentasks():
    flat = np.full((2000, 20), 0.05)
    for source in (measured(50, 0, flat), [measured(50, seed, flat) for seed in (1, 2)]):
        assert resolvable_capacity(eigentasks(source, shots=50), 1e12) == 0


def test_a_loop_agrees_with_its_records_and_with_the_capacity_at_finite_shots():
    loop = qr.Encoded(qr.GaussianLoop(n_modes=3, shots=100, seed=0))
    result, record = eigentasks(loop, BIAS), loop.transform(BIAS)
    predicted = resolvable_capacity(result, [1, 100])
    from_record = eigentasks(record, shots=100, kind="covariances")
    np.testing.assert_allclose(resolvable_capacity(from_record, [1, 100]), predicted, rtol=0.04)
    found = processing_capacity(record, BIAS, max_delay=[30, 20, 10])["total"]
    assert found == pytest.approx(predicted[1], rel=0.04)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (qr.EchoStateNetwork(n_units=5), {}, "no shots"),
        (qr.GaussianLoop(), {"shots": 10}, "resolvable_capacity"),
        (100 * TOSSES, {"shots": 100}, "Divide counts"),
        (TOSSES, {"samples": 3}, "do not divide"),
        (TOSSES, {"kind": "covariances"}, "upper triangles"),
        ([TOSSES, TOSSES], {}, "shots"),
        ([TOSSES, TOSSES[1:]], {"shots": 5}, "one shape"),
    ],
)
def test_mistakes_are_named(source, settings, message):
    with pytest.raises(InputError, match=message):
        eigentasks(source, **settings)
