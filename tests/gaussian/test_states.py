import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.optimize import minimize
from thewalrus import quantum as walrus
from thewalrus.decompositions import symplectic_eigenvals
from thewalrus.random import random_covariance
from thewalrus.symplectic import squeezing, two_mode_squeezing, xpxp_to_xxpp

from qreverb import states
from qreverb.errors import InputError, SizeError


@pytest.mark.parametrize("n_modes", [1, 2, 3, 5])
def test_measures_match_thewalrus(n_modes):
    first, second = states.random((2, 6), n_modes, max_photons=0.4, seed=n_modes)
    zero = np.zeros(2 * n_modes)
    pairs = [(xpxp_to_xxpp(a), xpxp_to_xxpp(b)) for a, b in zip(first, second, strict=True)]
    fidelity = [walrus.fidelity(zero, a, zero, b).real for a, b in pairs]
    assert_allclose(states.fidelity(first, second), fidelity, rtol=1e-7)
    eigenvalues = np.sort([symplectic_eigenvals(a) for a, _ in pairs])
    assert_allclose(states.symplectic_eigenvalues(first), eigenvalues, rtol=1e-10)
    assert_allclose(states.purity(first), 1 / eigenvalues.prod(1), rtol=1e-10)
    photons = [walrus.photon_number_mean_vector(zero, a).sum() for a, _ in pairs]
    assert_allclose(states.energy(first), np.add(photons, n_modes / 2))


@pytest.mark.parametrize(("n_modes", "side"), [(2, [0]), (2, [1]), (3, [1]), (4, [0, 3])])
def test_log_negativity_matches_thewalrus(n_modes, side):
    drawn = states.random(20, n_modes, max_photons=0.2, seed=0)
    nats = [walrus.log_negativity(xpxp_to_xxpp(each), side) for each in drawn]
    assert np.count_nonzero(nats) > 5
    assert_allclose(states.log_negativity(drawn, side), nats / np.log(2), atol=1e-10)


def test_families_match_thewalrus():
    one, two = squeezing(0.6, 1.1 + np.pi), two_mode_squeezing(0.4, 0)
    assert_allclose(states.squeezed_thermal(2, 0.6, 1.1), 5 * one @ one.T)
    expected = states.from_convention(2 * two @ two.T, order="xxpp")
    assert_allclose(states.two_mode_squeezed_thermal(0.5, 0.4), expected, atol=1e-14)


@pytest.mark.parametrize(("order", "hbar"), [("xpxp", 2), ("xxpp", 2), ("xxpp", 1), ("xpxp", 1)])
def test_entanglement_is_the_same_in_every_convention(order, hbar):
    squeezer = two_mode_squeezing(0.5, 0)
    foreign = squeezer @ squeezer.T * hbar / 2
    if order == "xpxp":
        foreign = foreign[[0, 2, 1, 3]][:, [0, 2, 1, 3]]
    ours = states.from_convention(foreign, order=order, hbar=hbar)
    assert states.log_negativity(ours) == pytest.approx(1.442695, abs=1e-6)
    assert_allclose(states.to_convention(ours, order=order, hbar=hbar), foreign)


def test_three_mode_conversion_matches_thewalrus():
    ours = states.random(n_modes=3, seed=0)
    assert_array_equal(states.to_convention(ours, order="xxpp"), xpxp_to_xxpp(ours))
    assert states.is_physical(states.from_convention(random_covariance(3), order="xxpp"))


def test_fidelity_of_pure_states():
    vacuum = states.vacuum()
    assert states.fidelity(vacuum, states.squeezed_thermal(0, 0.5)) == pytest.approx(0.886819)
    assert states.fidelity(vacuum, states.squeezed_thermal(1)) == pytest.approx(0.5)
    entangled = states.two_mode_squeezed_thermal(0, 0.5)
    assert states.fidelity(states.vacuum(2), entangled) == pytest.approx(0.786448)


@pytest.mark.parametrize("n_modes", [1, 2, 4])
@pytest.mark.parametrize("max_photons", [0, 1e-9, 3])
def test_fidelity_with_itself_is_one(n_modes, max_photons):
    drawn = states.random(200, n_modes, max_photons=max_photons, max_squeezing=1.2, seed=1)
    assert_allclose(states.fidelity(drawn, drawn), 1, atol=1e-7)
    stored = drawn.astype(np.float32)
    assert_allclose(states.fidelity(stored, stored), 1, atol=1e-4)


@pytest.mark.parametrize("n_modes", [1, 2, 3])
def test_fidelity_with_a_pure_state_is_the_overlap(n_modes):
    pure = states.random(200, n_modes, max_photons=0, seed=2)
    mixed = states.random(200, n_modes, seed=3)
    overlap = np.linalg.det((pure + mixed) / 2) ** -0.5
    assert_allclose(states.fidelity(pure, mixed), overlap, rtol=1e-9)
    assert_allclose(states.fidelity(mixed, pure), overlap, rtol=1e-9)


def test_fidelity_of_products_is_the_product():
    a, b, c, d = states.random(4, seed=4)
    product = states.fidelity(a, c) * states.fidelity(b, d)
    assert states.fidelity(block_diag(a, b), block_diag(c, d)) == pytest.approx(product)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3)])
def test_leading_axes_are_kept(shape):
    drawn = states.random(shape, 2, seed=0)
    for measure in (states.purity, states.energy, states.log_negativity, states.is_physical):
        assert np.shape(measure(drawn)) == shape
    assert np.shape(states.fidelity(drawn, states.vacuum(2))) == shape
    assert states.symplectic_eigenvalues(drawn).shape == (*shape, 2)
    assert_array_equal(states.make_physical(drawn), drawn)


@pytest.mark.parametrize("n_modes", [1, 2, 3])
@pytest.mark.parametrize("noise", [1e-3, 0.3, 30])
def test_projection_is_physical_and_never_moves_away_from_the_truth(n_modes, noise):
    truth = states.random(300, n_modes, max_photons=0.01, seed=5)
    error = np.random.default_rng(0).normal(0, noise, truth.shape)
    noisy = truth + error + error.mT
    projected = states.make_physical(noisy)
    form = np.kron(np.eye(n_modes), [[0, 1j], [-1j, 0]])
    assert_array_equal(states.is_physical(noisy), np.linalg.eigvalsh(noisy + form)[:, 0] > -1e-6)
    assert np.linalg.eigvalsh(projected + form).min() > -1e-12
    before, after = (np.linalg.norm(each - truth, axis=(1, 2)) for each in (noisy, projected))
    assert (after <= before + 1e-9).all()


def test_projection_of_a_small_violation_is_the_nearest_state():
    noisy = states.squeezed_thermal(0, 0.5, 1.0) - 0.01 * np.eye(2)
    nearest = minimize(
        lambda pure: np.linalg.norm(states.squeezed_thermal(0, *pure) - noisy), [0.5, 1.0]
    )
    assert np.linalg.norm(states.make_physical(noisy) - noisy) == pytest.approx(nearest.fun, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: states.purity(np.eye(2) / 2), "hbar=1"),
        (lambda: states.energy(xpxp_to_xxpp(states.random((), 2, max_photons=0, seed=0))), "xxpp"),
        (lambda: states.purity(np.eye(3)), "2k, 2k"),
        (lambda: states.purity(np.eye(2) + 0j), "real numbers"),
        (lambda: states.fidelity(np.eye(2), np.eye(4)), "broadcast"),
        (lambda: states.log_negativity(np.eye(2)), "both sides"),
        (lambda: states.log_negativity(np.eye(4), 2), "modes"),
        (lambda: states.squeezed_thermal(-1), "photons"),
        (lambda: states.from_convention(np.eye(2), order="xp"), "order"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_too_many_states_are_refused():
    with pytest.raises(SizeError):
        states.random(10**12)
