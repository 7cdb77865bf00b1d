"""The loop's moments against copies that are followed one by one."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import hadamard

import qreverb as qr
from qreverb.errors import InputError
from qreverb.gaussian.layout import Layout
from tests.reference.device import two_time
from tests.reference.hybrid import loop_outcomes

NOISY = {"loss": 0.2, "efficiency": 0.7, "electronic_noise": 0.3}
SETTINGS = [
    {},
    NOISY,
    {"detection": "heterodyne", **NOISY},
    {"input_delays": (0, 1)},
    {"input_delays": (3, 1), **NOISY},
    {"reflectivity": 1, "input_delays": (0, 2)},
]


def pairs(steps, displaced=False):
    states = qr.states.random(steps, 2, seed=1)
    shift = np.random.default_rng(1).normal(size=(steps, 4))
    return qr.states.displaced(states, shift) if displaced else states


def exact_outcomes(loop, states, shots=1024):
    """Columns of a Hadamard matrix have the exact means and products of independent normals."""

    columns = iter(hadamard(shots).T[1:])
    return loop_outcomes(
        loop,
        states,
        lambda count: np.array([next(columns) for _ in range(count)]).reshape(count, shots).T,
    )


def features_of(outcomes, lags, displaced, freedom=0):
    if not displaced:
        return two_time(outcomes, lags)
    means, shots = outcomes.mean(axis=1), outcomes.shape[1]
    return np.c_[means, two_time(outcomes - means[:, None], lags) * shots / (shots - freedom)]


@pytest.mark.parametrize("displaced", [False, True])
@pytest.mark.parametrize("lags", [0, 1, 3])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_exact_moments(settings, lags, displaced):
    loop = qr.GaussianLoop(n_modes=5, shots=None, lags=lags, seed=0, **settings)
    states = pairs(9, displaced)
    expected = features_of(exact_outcomes(loop, states), lags, displaced)
    np.testing.assert_allclose(loop.transform(states), expected, atol=1e-10)
    assert loop.sizes == qr.GaussianSystem.sizes.func(loop)
    assert expected.shape[1] == loop.n_features + displaced * loop.sizes.readings


def test_long_series_with_delays_equal_their_steps():
    loop = qr.GaussianLoop(n_modes=5, shots=None, input_delays=(2, 0), seed=0, **NOISY)
    states = pairs(300)
    np.testing.assert_allclose(
        loop.transform(states), loop.replace(lags=1).transform(states)[:, :15]
    )


@pytest.mark.parametrize("displaced", [False, True])
@pytest.mark.parametrize("settings", [{}, NOISY, {"input_delays": (0, 1), **NOISY}], ids=str)
def test_the_noise_is_that_of_explicit_copies(settings, displaced):
    """All features of three steps, jointly. With so few shots, they are far from normal."""
    shots, runs, rng = 30, 4000, np.random.default_rng(0)
    loop = qr.GaussianLoop(n_modes=2, shots=shots, lags=2, seed=0, **settings)
    states = pairs(5, displaced)
    ours = np.array([loop.run(states, loop.start(run))[0][2:].ravel() for run in range(runs)])
    outcomes = loop_outcomes(loop, states, lambda count: rng.normal(size=(runs * shots, count)))
    theirs = np.array(
        [features_of(each, 2, displaced, 1)[2:].ravel() for each in np.split(outcomes, runs, 1)]
    )
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-4
    # In the frame where the copies' noise is white, a lost correlation shows at full size.
    root = np.linalg.cholesky(np.cov(theirs.T))
    white = np.linalg.solve(root, (ours - theirs.mean(axis=0)).T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 * np.sqrt(2 / runs)
    assert np.abs(np.cov(white) - np.eye(len(white))).max() < 0.15


def test_without_lags_a_mean_has_its_steps_noise_and_leaves_the_covariance_unbiased():
    loop, steps = qr.GaussianLoop(n_modes=2, shots=5, seed=0), 40_000
    states = np.broadcast_to(pairs(1, displaced=True), (steps, 4, 5))
    exact, found = loop.replace(shots=None).transform(states)[-1], loop.transform(states)[50:]
    np.testing.assert_allclose(found.mean(axis=0), exact, atol=0.02 * exact.max())
    np.testing.assert_allclose(
        5 * np.cov(found[:, :2].T)[[0, 0, 1], [0, 1, 1]], exact[2:], atol=0.03 * exact.max()
    )
    assert found[:, 2].var() == pytest.approx(2 * exact[2] ** 2 / 4, rel=0.05)


@pytest.mark.parametrize("shots", [1e6, 1e15])
def test_the_noise_falls_with_any_number_of_shots(shots):
    loop, vacuum = qr.GaussianLoop(n_modes=1, lags=1, seed=0), np.tile(np.eye(2), (4000, 1, 1))
    errors = loop.replace(shots=shots).transform(vacuum) - [1, 0]
    np.testing.assert_allclose(shots * np.mean(errors**2, axis=0), [2, 1], rtol=0.1)


def test_a_plain_input_after_a_displaced_one_has_mean_zero():
    loop, states = qr.GaussianLoop(n_modes=2, seed=0), pairs(6, displaced=True)
    states[3:, :, -1] = 0
    later, _ = loop.run(states[3:, :, :-1], loop.run(states[:3])[1])
    np.testing.assert_allclose(later, loop.transform(states)[3:])


@pytest.mark.parametrize("lags", range(5))
def test_a_width_and_lags_fix_the_layout(lags):
    layouts = [Layout(count, lags, means) for count in range(1, 40) for means in (False, True)]
    by_width = {each.n_features: each for each in layouts}
    assert len(by_width) == len(layouts)
    assert all(Layout.of(width, lags) == by_width.get(width) for width in range(max(by_width)))
    assert all(Layout.of_windows(each.n_moments, lags) == each for each in layouts)


def test_a_window_is_the_covariance_of_the_last_outcomes():
    outcomes, layout = np.random.default_rng(0).normal(size=(6, 20, 3)), Layout(3, 2, True)
    matrices = layout.matrices(layout.windows(features_of(outcomes, 2, True)))
    window = np.hstack(outcomes[-3:])
    np.testing.assert_allclose(matrices[-1, 1:, 1:], np.cov(window.T, bias=True))
    np.testing.assert_allclose(matrices[-1, 0, 1:], window.mean(axis=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": -1}, "lags must be a whole number from 0 to 16"),
        ({"lags": 2, "shots": 40}, "shots must be at least 81"),
        ({"detection": "direct"}, "homodyne, heterodyne"),
        ({"detection": "heterodyne", "shots": 17}, "at least 18"),
        ({"input_delays": 1}, "a delay for each mode"),
        ({"input_delays": (0, -1)}, "input_delays must be a whole number"),
        ({"input_delays": (0, 1, 1)}, r"each mode of an input \(2\)"),
        ({"input_delays": (0, 10**6)}, "modes that wait"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        qr.GaussianLoop(**settings).transform(pairs(3))
