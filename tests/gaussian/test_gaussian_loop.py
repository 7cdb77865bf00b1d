import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

import qreverb as qr
from qreverb.errors import DivergenceError, InputError, SizeError
from qreverb.gaussian.crystals import generator
from tests.reference.hybrid import loop_features

LOOP = qr.GaussianLoop(n_modes=1, reflectivity=0.4, shots=None)
THERMAL = np.multiply.outer([3, 1, 1], np.eye(2))
KNOWN = [[1.8], [1.72], [1.288]]


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


def assert_matches_twin(loop, inputs):
    expected = loop_features(*loop.symplectics, loop.reflectivity, inputs)
    error = np.abs(loop.transform(inputs) - expected).max(1) / np.abs(expected).max(1)
    assert error.max() < 1e-10


@pytest.mark.parametrize(
    ("n_modes", "input_modes", "reflectivity", "steps"),
    [
        (1, 1, 0.4, 300),
        (2, 2, 0.9, 300),
        (9, 1, 0.4, 2500),
        (9, 2, 0.4, 333),
        (9, 1, 0.0, 200),
        (9, 4, 0.7, 200),
        (11, 5, 0.4, 200),
        (9, 1, 0.4, 20),
        (64, 3, 0.4, 140),
    ],
)
def test_features_match_the_full_matrix(n_modes, input_modes, reflectivity, steps):
    loop = qr.GaussianLoop(n_modes=n_modes, reflectivity=reflectivity, shots=None, seed=steps)
    assert_matches_twin(loop, qr.states.random(steps, input_modes, seed=0))


def test_barely_stable_loop_matches_the_full_matrix():
    drawn = (qr.GaussianLoop(seed=seed).symplectics for seed in range(20))
    crystals = next(pair for pair in drawn if radius(pair[0]) > 1.1)
    reflectivity = (1 - 1e-4) / radius(crystals[0]) ** 2
    loop = qr.GaussianLoop(crystals=crystals, reflectivity=reflectivity, shots=None)
    assert_matches_twin(loop, qr.states.random(6000, seed=0))


def test_crystal_that_cannot_be_diagonalized():
    shear = np.array([[1.0, 2.0], [0.0, 1.0]])
    loop = qr.GaussianLoop(crystals=(shear, shear), reflectivity=0.95, shots=None)
    assert_matches_twin(loop, qr.states.random(500, seed=0))


def test_perfect_mirror_hides_an_unstable_loop():
    loop = qr.GaussianLoop(crystals=[np.diag([9, 1 / 9]), np.eye(2)], reflectivity=1, shots=None)
    inputs = qr.states.random(1000, seed=0)
    assert_allclose(loop.transform(inputs)[:, 0], inputs[:, 0, 0])


def test_free_mode_turns_by_frequency_times_time():
    crystal = qr.GaussianLoop(n_modes=1, frequency=0.3, crystal_time=2).symplectics[0]
    assert_allclose(crystal, [[np.cos(0.6), np.sin(0.6)], [-np.sin(0.6), np.cos(0.6)]])


def test_crystal_follows_the_hamiltonian():
    swap = np.array([[0.0, 1.0], [1.0, 0.0]])
    quadratic = np.kron(np.eye(2) + 0.2 * swap, np.eye(2)) + np.kron(0.3 * swap, swap)
    expected = np.kron(np.eye(2), [[0, 1], [-1, 0]]) @ quadratic
    assert_allclose(generator(1.0, 0.2 * swap, 0.3 * swap), expected)
    loop = qr.GaussianLoop(n_modes=2, density=1, coupling=(0.2, 0.2), squeezing=(0.3, 0.3))
    assert_allclose(loop.symplectics[1], expm(expected))


@pytest.mark.parametrize(("n_modes", "reflectivity"), [(9, 0.4), (9, 0.95), (16, 0.4), (32, 0.9)])
def test_random_crystals_are_stable(n_modes, reflectivity):
    for seed in range(5):
        loop = qr.GaussianLoop(n_modes=n_modes, reflectivity=reflectivity, seed=seed)
        assert max(map(radius, loop.symplectics)) < reflectivity**-0.5


def test_redrawing_ends():
    with pytest.raises(DivergenceError, match="stable"):
        qr.GaussianLoop(n_modes=20, squeezing=(2, 3), seed=0).transform(THERMAL)


def test_no_state_leaks_between_calls_or_series():
    for features in (LOOP.transform(THERMAL), *LOOP.transform([THERMAL, THERMAL])):
        assert_allclose(features, KNOWN)
    head, state = LOOP.run(THERMAL[:1])
    assert_allclose(np.r_[head, LOOP.run(THERMAL[1:], state)[0]], KNOWN)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_input_type_does_not_matter(dtype):
    assert_array_equal(LOOP.transform(THERMAL.astype(dtype)), LOOP.transform(THERMAL))


def test_noise_is_independent_across_series_and_stages():
    loop = qr.GaussianLoop(n_modes=1, shots=50, seed=0)
    vacuum = np.tile(np.eye(2), (20_000, 1, 1))
    noise = np.hstack(qr.SideBySide([loop, loop]).transform([vacuum, vacuum])) - 1
    assert_allclose(np.cov(noise.T) * 50 / 2, np.eye(4), atol=0.04)


def test_omitted_seed_is_recorded():
    loop = qr.GaussianLoop()
    assert loop.seed != qr.GaussianLoop().seed
    assert_array_equal(qr.GaussianLoop(seed=loop.seed).transform(THERMAL), loop.transform(THERMAL))


def test_changing_the_given_crystals_later_changes_nothing():
    crystals = np.stack([np.eye(2)] * 2)
    loop = qr.GaussianLoop(crystals=crystals, shots=None)
    crystals *= 2
    assert_allclose(loop.transform(THERMAL), KNOWN)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [(np.eye(2) / 2, "hbar=1"), ([[2, 0.5], [0, 2]], "not symmetric"), (-np.eye(2), "uncertainty")],
)
def test_unphysical_input_names_its_step(matrix, cause):
    inputs = qr.states.random(30, seed=0)
    inputs[17] = matrix
    with pytest.raises(InputError, match=f"step 17.*{cause}") as caught:
        LOOP.transform(inputs)
    assert "the vacuum is the identity" in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shots": 8}, "shots must be at least 9"),
        ({"shots": 10.5}, "whole number"),
        ({"reflectivity": 1.1}, "reflectivity must be .* from 0 to 1, got 1.1"),
        ({"density": float("nan")}, "density"),
        ({"n_modes": 10**6}, "n_modes"),
        ({"seed": -1}, "seed"),
        ({"coupling": (0.3, 0.1)}, "coupling"),
        ({"crystals": [2 * np.eye(2)] * 2}, "symplectic"),
        ({"crystals": [np.diag([2, 0.5])] * 2}, "unstable"),
        ({"crystals": [np.eye(2)] * 2, "n_modes": 3}, "n_modes is 3"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        qr.GaussianLoop(**settings)


def test_misspelt_option_is_named():
    with pytest.raises(TypeError, match="reflectivty"):
        qr.GaussianLoop(reflectivty=0.9)
    with pytest.raises(InputError, match="reflectivty"):
        LOOP.replace(reflectivty=0.9)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(np.eye(2), r"state\[None\]"), (list(THERMAL), "np.stack"), (np.eye(4)[None], "do not fit")],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(InputError, match=message):
        LOOP.transform(inputs)


def test_too_long_a_run_is_refused():
    with pytest.raises(SizeError, match="chunks"):
        qr.GaussianLoop(n_modes=256).transform(np.tile(np.eye(2), (10**5, 1, 1)))
