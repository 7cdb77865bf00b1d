import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.polynomial import Legendre
from scipy.signal import lfilter, max_len_seq

import qreverb as qr
from qreverb.analysis import memory_capacity, processing_capacity
from qreverb.errors import AccuracyWarning, InputError

UNIFORM = np.random.default_rng(0).uniform(-1, 1, 20_000)
DRAWS = {
    "uniform": lambda rng, steps: rng.uniform(3, 8, steps),
    "normal": lambda rng, steps: rng.normal(size=steps),
    "skewed": lambda rng, steps: rng.exponential(size=steps),
}


def test_a_leaky_integrator_has_the_closed_form():
    result = memory_capacity(lfilter([1], [1, -0.8], UNIFORM), UNIFORM)
    expected = (1 - 0.8**2) * 0.8 ** (2 * np.arange(1, 9))
    np.testing.assert_allclose(result["capacity"].sel(delay=range(1, 9)), expected, atol=0.012)
    assert result["total"] == pytest.approx(0.8**2, abs=0.02)


def test_a_long_memory_counts_though_each_delay_is_too_faint_alone():
    """Fifty slow modes under noise. The capacity of each delay is p C⁻¹ p, with p their poles."""
    poles, rng = np.linspace(-0.995, 0.995, 50), np.random.default_rng(1)
    modes = np.column_stack([lfilter([1], [1, -pole], UNIFORM * 3**0.5) for pole in poles])
    covariance = 1 / (1 - np.outer(poles, poles)) + 8**2 * np.eye(50)
    responses = poles[:, None] ** np.arange(1, 1000)
    expected = np.sum(responses * np.linalg.solve(covariance, responses))
    result = memory_capacity(modes + rng.normal(0, 8, modes.shape), UNIFORM)
    assert result["total"] == pytest.approx(expected, rel=0.2)
    alone = result["capacity"].where(result["capacity"] > result["threshold"])
    assert alone.sum() < 0.8 * expected


def test_it_equals_regression_on_legendre_products():
    features = qr.EchoStateNetwork(n_units=12, input_gain=1, seed=0).transform(UNIFORM)
    design = np.column_stack([features, np.ones(len(features))])[1000:]
    expected = np.zeros((3, 5))
    for orders in itertools.product(range(4), repeat=5):
        if 0 < sum(orders) <= 3:
            factors = [Legendre.basis(n)(np.roll(UNIFORM, lag)) for lag, n in enumerate(orders)]
            target = np.prod(factors, axis=0)[1000:]
            fitted = design @ np.linalg.lstsq(design, target)[0]
            share = 1 - np.var(fitted - target) / np.var(target)
            expected[sum(orders) - 1, np.flatnonzero(orders)[-1]] += share * (share > 0.005)
    result = processing_capacity(features, UNIFORM, max_delay=4)
    np.testing.assert_allclose(result["capacity"], expected, atol=0.025)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("steps", [400, 5000])
def test_a_memoryless_system_and_noise_score_zero(draw, steps):
    degree = 3 if (draw, steps) == ("skewed", 5000) else 4  # At 4, those tails are refused.
    for seed in range(3):
        rng = np.random.default_rng(seed)
        inputs = DRAWS[draw](rng, steps)
        features = np.tanh(np.outer(inputs - inputs.mean(), rng.normal(size=8)) + rng.random(8))
        result = processing_capacity(features, inputs, max_degree=degree, max_delay=6)
        assert result["memory"] == 0 < result["unscaled_total"] <= result["rank"]
        assert memory_capacity(features, inputs)["total"] == 0
        assert processing_capacity(rng.normal(size=(steps, 8)), inputs, max_delay=6)["total"] == 0


@pytest.mark.parametrize(
    "reservoir",
    [
        qr.EchoStateNetwork(n_units=10, seed=0),
        qr.DelayLine(3, 3),
        qr.GaussianLoop(n_modes=3, shots=None, seed=0),
    ],
)
def test_the_total_nearly_fills_the_rank_and_never_passes_it(reservoir):
    result = processing_capacity(reservoir, max_degree=4, steps=10_000)
    assert 0.9 * result["rank"] < result["unscaled_total"] <= 1.005 * result["rank"]
    assert result["total"] == pytest.approx(min(result["unscaled_total"], result["rank"]))


@pytest.mark.parametrize(
    ("shots", "settings", "limit", "least", "most"),
    [
        (None, {}, "max_degree", 1, 3),
        (None, {"max_degree": 8}, "", 9.8, 10),
        (None, {"max_degree": 9, "max_delay": 2}, "max_delay", 4, 8),
        (None, {"max_delay": 2}, "max_degree, max_delay", 0.5, 2),
        (10, {"max_degree": 9}, "noise or other targets", 0.5, 6),
    ],
)
def test_a_total_below_the_rank_says_what_cut_it_short(shots, settings, limit, least, most):
    """The loop is linear in the states, which are no low polynomial of the angle."""
    loop = qr.GaussianLoop(n_modes=4, shots=shots, seed=0)
    features = loop.transform(qr.states.squeezed_thermal(0, 1, 2 * np.pi * UNIFORM))
    result = processing_capacity(features, UNIFORM, **settings)
    assert (result["limited_by"], result["rank"]) == (limit, 10)
    assert least < result["unscaled_total"] < most
    assert qr.plot.capacity(result, ax=Figure().subplots()).get_title().endswith(limit)


def test_a_memory_capacity_says_when_it_is_cut_short():
    line = qr.DelayLine(taps=6, degree=1)
    limits = [memory_capacity(line, max_delay=reach)["limited_by"] for reach in (3, 9)]
    assert limits == ["max_delay", ""]


def test_inputs_that_are_dependent_but_uncorrelated_are_not_scaled_to_fit():
    circle = np.column_stack([np.cos(np.pi * UNIFORM), np.sin(np.pi * UNIFORM)])
    with pytest.raises(InputError, match="depend on one another"):
        processing_capacity(qr.DelayLine(2, 2), circle)


@pytest.mark.parametrize(
    "inputs",
    [
        max_len_seq(15, length=5000)[0],
        list(itertools.accumulate(range(4999), lambda u, _: 4 * u * (1 - u), initial=0.123)),
        UNIFORM[:5000] * np.linspace(0.5, 1.5, 5000),
        UNIFORM[:5000] > 0.96,
    ],
    ids=["shift register", "logistic map", "growing strength", "rare spikes"],
)
def test_uncorrelated_inputs_that_would_lend_a_system_memory_are_refused(inputs):
    """The columns of noise leave the total far below the rank."""
    noise = np.random.default_rng(0).normal(size=(5000, 30))
    with pytest.raises(InputError, match="copy of the present input"):
        processing_capacity(np.column_stack([inputs, np.square(inputs), noise]), inputs)


@pytest.mark.parametrize("draw", DRAWS)
def test_a_noisy_copy_has_the_closed_form_on_other_distributions(draw):
    rng = np.random.default_rng(0)
    inputs = DRAWS[draw](rng, 10_000)
    noisy = np.roll(inputs, 2) + rng.normal(0, inputs.std(), 10_000)
    result = processing_capacity(noisy, inputs, max_delay=4)
    assert result["capacity"].sel(degree=1, delay=2) == result["total"]
    assert result["total"] == pytest.approx(0.5, abs=0.03)


def test_tails_so_heavy_that_a_capacity_looks_like_luck_are_refused():
    rng = np.random.default_rng(0)
    inputs = rng.lognormal(size=20_000)
    squares = inputs**2 + rng.normal(0, np.std(inputs**2) / 2, 20_000)
    with pytest.raises(InputError, match="tails are too heavy for degree 3"):
        processing_capacity(squares, inputs, max_delay=4)


def test_units_copies_and_constants_change_nothing():
    features = qr.DelayLine(3, 2).transform(UNIFORM)
    odd = np.column_stack([features * np.logspace(-150, 115, 9), features[:, 0], 0 * UNIFORM + 7])
    result = processing_capacity(odd, 1e-9 * UNIFORM + 3e-9, max_delay=4)
    assert result["rank"] == 9
    np.testing.assert_allclose(result["by_degree"], [3, 6, 0], atol=0.01)
    assert processing_capacity(np.ones(20_000), UNIFORM, max_delay=4)["total"] == 0


def test_bits_have_no_squares_and_columns_have_cross_terms():
    bits = (UNIFORM > 0).astype(int)
    parity = processing_capacity(bits ^ np.roll(bits, 2), bits, max_delay=4)["capacity"]
    assert parity.sel(degree=2, delay=2) == pytest.approx(1, abs=0.01) == parity.sum()
    pairs = UNIFORM.reshape(-1, 2)
    crossed = processing_capacity(pairs[:, 0] * np.roll(pairs[:, 1], 3), pairs, max_delay=4)
    assert crossed["capacity"].sel(degree=2, delay=3) == pytest.approx(1, abs=0.01)


def test_the_search_follows_long_memory_and_says_when_it_is_cut_short():
    inputs = UNIFORM[:4000]
    features = np.column_stack([np.roll(inputs, lag) ** 2 for lag in range(0, 80, 2)])
    assert processing_capacity(features, inputs, max_degree=2)["total"] > 39
    with pytest.warns(AccuracyWarning, match="degree 2 still has capacity at delay 70"):
        processing_capacity(features, inputs, max_degree=2, washout=70)


def test_shot_noise_costs_capacity():
    loop = qr.GaussianLoop(n_modes=4, seed=0)
    totals = [memory_capacity(loop.replace(shots=n))["total"] for n in (10, 1000, None)]
    assert totals[0] < totals[1] < totals[2]


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([UNIFORM], {}, "with the inputs"),
        ([UNIFORM, UNIFORM[1:]], {}, "as many steps"),
        ([UNIFORM, UNIFORM.cumsum()], {}, "correlation of 1.00 at lag 1"),
        ([UNIFORM, np.tile(UNIFORM[:200], 100)], {}, "at lag 200"),
        ([UNIFORM, np.stack([UNIFORM, -UNIFORM], 1)], {}, "columns 0 and 1"),
        ([UNIFORM, 0 * UNIFORM], {}, "constant"),
        ([UNIFORM.reshape(100, 200), UNIFORM[:100]], {}, "at least 1100 steps"),
        ([[1, np.nan], [1, 2]], {}, "row 1"),
        ([[], []], {}, "empty"),
        ([qr.ReservoirComputer(qr.DelayLine())], {}, "model's reservoir"),
        ([UNIFORM, UNIFORM], {"max_degree": 8, "max_delay": 100}, "targets"),
        ([UNIFORM, UNIFORM], {"max_delay": [3, 2]}, "one number or 3"),
        ([qr.DelayLine()], {"steps": 10**12}, "GiB"),
    ],
)
def test_mistakes_are_named(arguments, settings, message):
    with pytest.raises(InputError, match=message):
        processing_capacity(*arguments, **settings)
