import numpy as np
import pytest
from scipy.linalg import block_diag, expm

import qreverb as qr
from qreverb.errors import DivergenceError, InputError


def explicit(network, states):
    """Evolve (q, p) by Hamilton's equations, with ħ = 1, and replace the ancillas at each step."""
    springs, hold, _ = network.springs
    total, kept, omega = len(springs), 2 * network.n_modes, network.frequency
    stiffness = np.diag(omega**2 + springs.sum(axis=1)) - springs
    flow = expm(
        hold * (np.kron(np.eye(total), [[0, 1], [0, 0]]) - np.kron(stiffness, [[0, 0], [1, 0]]))
    )
    units = np.tile([1 / np.sqrt(2 * omega), np.sqrt(omega / 2)], total)
    copies, size = network.n_ancillas // (states.shape[1] // 2), states.shape[1]
    mean, covariance, rows = np.zeros(kept), np.eye(kept), []
    for state in states:
        rest = 2 * total - kept - copies * size
        joint = block_diag(covariance, *[state[:, :-1]] * copies, np.eye(rest))
        mean = (
            flow @ (units * np.r_[mean, np.tile(state[:, -1], copies), np.zeros(rest)]) / units
        )[:kept]
        covariance = (flow @ (joint * np.outer(units, units)) @ flow.T / np.outer(units, units))[
            :kept, :kept
        ]
        rows.append(np.r_[mean[::2], covariance[::2, ::2][np.triu_indices(network.n_modes)]])
    return np.array(rows)


@pytest.mark.parametrize(
    ("settings", "n_modes"),
    [
        ({}, 1),
        ({"n_modes": 3, "n_ancillas": 3, "hold": 7, "frequency": 0.6}, 2),
        ({"n_ancillas": 2}, 1),
    ],
)
def test_it_follows_hamiltons_equations(settings, n_modes):
    network = qr.GaussianNetwork(shots=None, seed=1, **settings)
    shift = np.random.default_rng(0).normal(size=(200, 2 * n_modes))
    states = qr.states.displaced(qr.states.random(200, n_modes, seed=0), shift)
    np.testing.assert_allclose(network.transform(states), explicit(network, states), atol=1e-8)


def test_a_given_matrix_is_the_drawn_network_and_the_default_hold_forgets_soonest():
    network, states = qr.GaussianNetwork(n_modes=4, seed=0), qr.states.random(50, seed=0)
    matrix, hold, radius = network.springs
    given = qr.GaussianNetwork(coupling=matrix, hold=hold, seed=0)
    np.testing.assert_allclose(given.transform(states), network.transform(states))
    assert radius < given.replace(hold=2).springs.radius < 1


def test_with_a_displacement_all_capacity_is_linear():
    network = qr.GaussianNetwork(n_modes=3, n_ancillas=3, shots=None, seed=0)
    found = qr.analysis.processing_capacity(qr.Encoded(network, "displacement"), max_degree=3)
    assert found["rank"] == 3
    np.testing.assert_allclose(found["by_degree"], [3, 0, 0], atol=0.05)


def test_the_smoother_recalls_states_from_it():
    task = qr.tasks.Recall("state", 3)
    trial = task.trial(qr.Smoother(qr.GaussianNetwork(n_modes=4, n_ancillas=2, seed=0), delay=3), 0)
    _, low, high = trial.model.interval(trial.data.x_test)
    assert trial.scores["error"] < 0.01
    assert 0.92 < np.mean((low <= trial.data.y_test) & (trial.data.y_test <= high)) < 0.98


def test_intervals_allow_for_the_lasting_mean_that_a_network_hides():
    """The error of that mean changes slowly, so each network gives only a few draws of it."""
    shift = np.random.default_rng(0).normal(size=(2600, 2))
    moved, covered = qr.states.displaced(qr.states.random(2600, seed=0), shift), []
    for seed in range(8):
        network = qr.GaussianNetwork(n_modes=5, seed=seed)
        model = qr.Smoother(network, qr.states.means, 2, length=12).fit(moved[:2000])
        _, low, high = model.interval(moved[2000:])
        covered.append(np.mean((low <= shift[1998:-2]) & (shift[1998:-2] <= high)))
    assert np.mean(covered) > 0.9


def test_a_drawn_network_forgets():
    assert max(qr.GaussianNetwork(seed=seed).springs.radius for seed in range(5)) <= 0.99


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coupling": np.zeros((3, 3))}, "never forgets"),
        ({"coupling": np.ones((3, 3))}, "never forgets"),  # The difference of two modes is dark.
        ({"coupling": np.ones((3, 3)), "n_modes": 3}, "leaves 2 modes"),
        ({"coupling": -np.ones((2, 2))}, "each coupling"),
        ({"coupling": np.triu(np.ones((3, 3)))}, "symmetric"),
        ({"coupling": 0.1}, "coupling must be a pair"),
        ({"hold": 1e12}, "the phase within one hold"),
        ({"n_ancillas": 0}, "n_ancillas"),
        ({"shots": 7}, "at least 8"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        qr.GaussianNetwork(**settings)


def test_inputs_must_fit_the_ancillas_and_some_draw_must_forget():
    with pytest.raises(InputError, match="2-mode inputs"):
        qr.GaussianNetwork(seed=0).transform(qr.states.random(3, 2, seed=0))
    with pytest.raises(DivergenceError, match="fading memory"):
        qr.GaussianNetwork(n_modes=2, coupling=(0.1, 0.1)).transform(qr.states.random(3, seed=0))
