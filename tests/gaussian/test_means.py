"""States with means."""

import numpy as np
import pytest
from thewalrus import quantum as walrus

import qreverb as qr
from qreverb import states
from qreverb.errors import InputError


def drawn(count, n_modes, seed):
    shift = np.random.default_rng(seed).normal(size=(count, 2 * n_modes))
    return states.displaced(states.random(count, n_modes, seed=seed), shift)


def theirs(state):
    converted = states.to_convention(state, order="xxpp", hbar=1)
    return states.means(converted), states.covariance(converted)


@pytest.mark.parametrize("n_modes", [1, 2, 3])
def test_fidelity_and_energy_equal_thewalrus(n_modes):
    first, second = drawn(5, n_modes, 0), drawn(5, n_modes, 1)
    for others in (second, states.covariance(second)):
        expected = [
            walrus.fidelity(*theirs(a), *theirs(b), hbar=1).real
            for a, b in zip(first, others, strict=True)
        ]
        np.testing.assert_allclose(states.fidelity(first, others), expected, rtol=1e-6)
        np.testing.assert_allclose(states.fidelity(others, first), expected, rtol=1e-6)
    photons = [walrus.photon_number_mean_vector(*theirs(each), hbar=1).sum() for each in first]
    np.testing.assert_allclose(states.energy(first), np.add(photons, n_modes / 2))


def test_coherent_states():
    alpha, beta = 0.3 + 1j, -0.5 + 0.2j
    a, b = (states.displaced(states.vacuum(), [2 * z.real, 2 * z.imag]) for z in (alpha, beta))
    assert states.fidelity(a, b) == pytest.approx(np.exp(-(abs(alpha - beta) ** 2)))
    assert states.energy(a) == pytest.approx(abs(alpha) ** 2 + 0.5)


@pytest.mark.parametrize(
    "function",
    [states.purity, states.log_negativity, states.symplectic_eigenvalues, states.is_physical],
)
def test_a_mean_changes_no_property_of_the_covariance(function):
    moved = drawn(6, 2, 0).reshape(2, 3, 4, 5)
    np.testing.assert_array_equal(function(moved), function(states.covariance(moved)))


def test_means_add_broadcast_and_survive():
    moved = drawn(4, 2, 0)
    again = states.displaced(moved, np.ones((3, 1, 4)))
    np.testing.assert_allclose(states.means(again), np.tile(states.means(moved) + 1, (3, 1, 1)))
    noisy = moved * [0.1, 0.1, 0.1, 0.1, 1]
    mended = states.make_physical(noisy)
    assert states.is_physical(mended).all()
    np.testing.assert_array_equal(states.means(mended), states.means(moved))
    there = states.to_convention(moved, order="xxpp", hbar=0.5)
    np.testing.assert_allclose(states.from_convention(there, order="xxpp", hbar=0.5), moved)


@pytest.mark.parametrize("shift", [1.0, [1.0], [1, 2, 3], 1j, np.ones((3, 2))])
def test_a_shift_of_another_shape_is_refused(shift):
    with pytest.raises(InputError, match="shift"):
        states.displaced(states.random(4, seed=0), shift)


@pytest.mark.parametrize("preset", ["hybrid", "quantum_only", "smoother", "tomography"])
@pytest.mark.parametrize("quantity", ["state", "energy"])
def test_models_recall_displaced_states(preset, quantity):
    task = qr.tasks.Recall(quantity, 1, inputs=drawn(1500, 1, 0))
    trial = task.trial(getattr(qr.presets, preset)(task, seed=0), 0)
    truth = trial.data.y_test
    constant = task.score(truth, 0 * truth + truth.mean(axis=0))["error"]
    # A linear readout cannot square a mean.
    share = 0.7 if (preset, quantity) == ("quantum_only", "energy") else 0.2
    assert trial.scores["error"] < share * constant


def test_an_ellipse_lies_around_the_mean():
    line = qr.plot.ellipses(states.displaced(2 * np.eye(2), [5, 3])).lines[-1]
    np.testing.assert_allclose(line.get_xydata().mean(axis=0), [5, 3], atol=0.01)


def test_a_link_of_displaced_states_feeds_a_second_loop():
    moved, loop = drawn(600, 1, 0), qr.GaussianLoop(n_modes=4, seed=0)
    models = qr.Cascade(loop, loop), qr.ReservoirComputer(loop)
    estimates = (each.fit(moved[1:500], moved[:499]).predict(moved[500:]) for each in models)
    deep, shallow = (states.fidelity(each, moved[499:-1]).mean() for each in estimates)
    assert deep > shallow > 0.8
