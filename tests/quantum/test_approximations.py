"""The mean field and the cumulants, against closed forms, SciPy, thewalrus and the full model."""

import warnings

import numpy as np
import pytest
import qutip
from scipy import integrate, stats
from thewalrus import quantum

import qreverb as qr
from qreverb.errors import AccuracyWarning, DivergenceError, InputError
from tests.reference import oscillators as reference
from tests.reference.systems import random_oscillators

PAIR = qr.CoupledOscillators(
    frequencies=(0.1, -0.2), coupling=0.3, decay=(0.4, 0.5), drive=(0.3, 0.2j), hold=2, seed=0
)
NONLINEAR = PAIR.replace(kerr=(-0.3, 0.2), cross_kerr=0.1, squeezing=[[0.03j, 0.02], [0.02, 0]])
NOISY = PAIR.replace(squeezing=[[0.05j, 0.04], [0.04, 0]], thermal=(0.05, 0.1), samples=2)
INPUTS = np.random.default_rng(0).uniform(-1, 1, 8)
MEASURES = "probabilities", "photons", "quadratures"
LIMITS = "mean_field", "cumulants"

quiet = pytest.mark.filterwarnings("ignore::qreverb.errors.AccuracyWarning")


def classical_amplitudes(system, inputs, samples):
    """Take the slopes from QuTiP's Lindblad equation, as those of ⟨a⟩ in a coherent state."""
    hamiltonian, drives, jumps, lowering = reference.operators(system, 16)
    slopes = [
        (
            1j * qutip.commutator(hamiltonian, a) + sum(_adjoint(c, a) for c in jumps),
            1j * qutip.commutator(sum(drives), a),
        )
        for a in lowering
    ]

    def slope(time, alpha, u):
        ket = qutip.tensor([qutip.coherent(16, each, method="analytic") for each in alpha])
        return [qutip.expect(free, ket) + u * qutip.expect(driven, ket) for free, driven in slopes]

    rows, times = [np.zeros(2, complex)], np.linspace(0, system.hold, samples + 1)
    for u in inputs:
        found = integrate.solve_ivp(
            slope, times[[0, -1]], rows[-1], "DOP853", times[1:], args=(u,), rtol=1e-9, atol=1e-11
        )
        rows += list(found.y.T)
    return np.array(rows)


def _adjoint(jump, operator):
    loss = jump.dag() * jump
    return jump.dag() * operator * jump - (loss * operator + operator * loss) / 2


def test_the_mean_field_is_the_motion_of_a_coherent_state():
    system = NONLINEAR.replace(approximation="mean_field", dephasing=0.1, thermal=0.2, samples=2)
    alpha = classical_amplitudes(system, INPUTS[:3], 2)[1:]
    found = system.replace(measure="quadratures").transform(INPUTS[:3])
    np.testing.assert_allclose(found.reshape(6, 4), 2 * alpha.view(float), atol=1e-6)
    first, second = stats.poisson.pmf(np.arange(3), 0.7 * np.abs(alpha.T[..., None]) ** 2)
    wanted = np.einsum("ti,tj->tij", first, second).reshape(3, -1)
    np.testing.assert_allclose(
        system.replace(efficiency=0.7).transform(INPUTS[:3]), wanted, atol=1e-6
    )


@pytest.mark.parametrize(
    "monitor", [qr.Homodyne(0.8, phase=0.4), qr.Heterodyne(), qr.PhotonCounting(0.5)]
)
@pytest.mark.parametrize("shots", [None, 20])
def test_the_mean_field_of_nearly_linear_modes_has_their_records_and_noise(monitor, shots):
    linear = PAIR.replace(monitor=monitor, shots=shots, samples=3)
    twin = linear.replace(kerr=1e-11, approximation="mean_field")
    np.testing.assert_allclose(twin.transform(INPUTS), linear.transform(INPUTS), atol=1e-8)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_mean_field_is_read_with_the_same_shots(measure):
    linear = PAIR.replace(measure=measure, shots=100)
    twin = linear.replace(kerr=1e-11, approximation="mean_field")
    np.testing.assert_allclose(twin.transform(INPUTS), linear.transform(INPUTS), atol=1e-8)


def test_a_bistable_mean_field_stays_on_its_branch_and_has_its_memory_time():
    mode = qr.CoupledOscillators(
        frequencies=3,
        decay=1,
        drive=1.6,
        kerr=-1,
        hold=80,
        measure="photons",
        approximation="mean_field",
    )
    # n ((ω + K n)² + κ² / 4) = 2 κ ε² u²
    low, _, high = np.sort(np.roots([1, -6, 9.25, -2 * 1.6**2 * 0.64]).real)
    photons = mode.transform([0.4, 0.6, 0.7, 0.8, 2, 1, 0.8])[:, 0]
    assert photons[[3, 6]] == pytest.approx([low, high], abs=1e-6)
    assert mode.memory_time(0.1) == pytest.approx(2)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("shared", [False, True])
def test_cumulants_are_exact_for_gaussian_states(measure, shared):
    system = NOISY.replace(measure=measure, efficiency=(0.8, 0.6), levels=(4, 3), drive=(0.2, 0.1j))
    system = system.replace(shared_loss=True, thermal=0.05) if shared else system
    features, state = (gaussian := system.replace(approximation="cumulants")).run(INPUTS[:3])
    exact, full = system.run(INPUTS[:3])
    np.testing.assert_allclose(features, exact, atol=1e-6)
    wanted = system.density_matrix(full, 6)
    np.testing.assert_allclose(gaussian.density_matrix(state, 6), wanted, atol=1e-5)
    assert np.trace(gaussian.density_matrix(state)) == pytest.approx(1, abs=1e-4)


@quiet
def test_cumulants_have_the_exact_photons_under_dephasing():
    system = NOISY.replace(dephasing=(0.2, 0.1), measure="photons", drive=0.2)
    gaussian = system.replace(approximation="cumulants").transform(INPUTS[:3])
    np.testing.assert_allclose(gaussian, system.transform(INPUTS[:3]), atol=1e-6)


def test_many_levels_of_a_bright_squeezed_mode_are_thewalruss():
    mode = qr.CoupledOscillators(
        frequencies=0.2, decay=1, drive=3, hold=9, squeezing=[[0.2]], approximation="cumulants"
    )
    alpha, number, pair, _ = mode.run([1])[1].quantum
    covariance = np.eye(2) * (1 + 2 * number.real) + 2 * np.array(
        [[pair.real, pair.imag], [pair.imag, -pair.real]]
    )
    wanted = quantum.density_matrix(2 * np.array([alpha.real, alpha.imag]), covariance, cutoff=150)
    found = mode.replace(levels=150).transform([1])[0]
    np.testing.assert_allclose(found, wanted.diagonal().real, atol=1e-9)
    assert found.argmax() > 80


@quiet
def test_both_converge_as_the_kerr_term_weakens():
    """With K n held fixed, so that the mean field stays as nonlinear as it is."""

    def errors(kerr):
        mode = qr.CoupledOscillators(
            frequencies=0.4,
            decay=1,
            drive=0.3 / kerr**0.5,
            kerr=-kerr,
            hold=2,
            measure="quadratures",
        )
        found = [mode.replace(approximation=each).transform(INPUTS) for each in LIMITS]
        return np.abs(found - mode.transform(INPUTS)).max(axis=(1, 2)) * kerr**0.5

    assert np.log(errors(0.02) / errors(0.005)) / np.log(4) == pytest.approx([1, 2], abs=0.15)


def test_cumulants_of_cross_kerr_modes_err_in_a_higher_order():
    system = PAIR.replace(kerr=(-0.01, 0.005), cross_kerr=0.01, drive=0.8, measure="photons")
    exact = system.transform(INPUTS)
    classical, gaussian = (
        np.abs(system.replace(approximation=each).transform(INPUTS) - exact).max()
        for each in LIMITS
    )
    assert gaussian < classical / 30


def test_cumulants_warn_when_they_fail_and_are_close_when_they_do_not():
    outcomes = []
    for seed in range(60):
        system, inputs = random_oscillators(seed, 1, 10, steps=10)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = system.replace(approximation="cumulants").transform(inputs)
        exact = system.transform(inputs)
        outcomes.append((bool(caught), np.abs(found - exact).max() / np.abs(exact).max()))
    silent = [error for warned, error in outcomes if not warned]
    assert 15 < len(silent) < 50
    assert max(silent) < 0.02
    transmon = {"drive": 0.003, "thermal": 0.01, "kerr": -20, "measure": "quadratures"}
    with pytest.warns(AccuracyWarning, match="left its range of validity"):
        PAIR.replace(**transmon, approximation="cumulants").transform(INPUTS)
    with pytest.warns(AccuracyWarning, match="left its range of validity"):
        NONLINEAR.replace(approximation="cumulants", drive=1).transform(INPUTS)


def test_fifty_modes_with_ten_thousand_photons():
    """Equal modes with equal couplings move as one, shifted by 49 g."""
    one = qr.CoupledOscillators(
        frequencies=0.49,
        decay=1,
        drive=60,
        kerr=-2e-5,
        hold=2,
        measure="photons",
        approximation="cumulants",
    )
    many = one.replace(frequencies=np.zeros(50), coupling=0.01).transform([1, 1, 0.2])
    assert many.max() > 1e4
    np.testing.assert_allclose(many, np.tile(one.transform([1, 1, 0.2]), 50), rtol=1e-4)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_noise_of_cumulants_is_that_of_the_full_model(measure):
    system = NOISY.replace(measure=measure, shots=1000, efficiency=0.8)
    gaussian = system.replace(approximation="cumulants")
    np.testing.assert_allclose(gaussian.noise(INPUTS[:2]), system.noise(INPUTS[:2]), atol=1e-8)


@pytest.mark.parametrize("approximation", LIMITS)
def test_an_amplifier_forgets_slowly_near_its_threshold_and_never_above(approximation):
    amplifier = PAIR.replace(frequencies=(0, 0), coupling=0, decay=1, approximation=approximation)
    assert amplifier.replace(squeezing=0.499).memory_time(1) == pytest.approx(1000)
    assert amplifier.replace(squeezing=3).memory_time(1) == np.inf


@pytest.mark.parametrize(
    "terms",
    [
        {"dephasing": (3, 1)},
        {"dephasing": 1, "decay": 0},
        {"dephasing": 3, "squeezing": [[0.1j]], "frequencies": 0.3, "decay": 1, "drive": 0},
    ],
)
def test_cumulants_remember_the_photons_that_dephasing_leaves(terms):
    system = PAIR.replace(**terms)
    found = system.replace(approximation="cumulants").memory_time()
    assert found == pytest.approx(system.memory_time(), rel=1e-4)


def test_a_mean_field_that_runs_away_is_an_error():
    with pytest.raises(DivergenceError, match="at step"):
        PAIR.replace(squeezing=3, hold=100, approximation="mean_field").transform(np.ones(9))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"approximation": "classical"}, "mean_field, cumulants"),
        ({"approximation": "mean_field", "cutoff": 5}, "has no cutoff"),
        ({"approximation": "cumulants", "monitor": qr.Homodyne()}, "monitor's records"),
    ],
)
def test_what_does_not_go_together_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        NONLINEAR.replace(**changes)


def test_compare_adds_the_twin_wherever_the_oscillators_are():
    mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, kerr=-1, hold=1, shots=1000)
    task, options = (
        qr.tasks.Narma(3, train=200, test=50),
        {"realizations": 2, "seed": 0, "workers": 1},
    )

    def cascade(first):
        return qr.Cascade(qr.SideBySide([first, qr.DelayLine(2)]), qr.EchoStateNetwork(n_units=5))

    result = qr.compare(cascade(mode.replace(cutoff=14)), task, **options)["error"]
    twin = cascade(mode.replace(approximation="mean_field"))
    wanted = qr.evaluate(twin, task, **options)["error"]
    np.testing.assert_array_equal(result.sel(model="mean_field"), wanted)
    assert (result.sel(model="model") != wanted).all()
    assert "mean_field" not in qr.compare(twin, task, **options)["model"]
