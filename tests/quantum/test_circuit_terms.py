"""Complex rates, cross-Kerr, squeezing, sizes for each mode, and the shot noise of moments."""

import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.errors import InputError, SizeError
from tests.reference import oscillators as reference

INPUTS = np.array([1.0, -0.4, 0.7])
PAIR = qr.CoupledOscillators(
    frequencies=(0.3, -0.2), coupling=0.4, decay=(0.8, 0.5), drive=0.2, hold=1.5, seed=0
)
TERMS = [
    {"drive": (0.2j, 0.1 - 0.1j), "coupling": 0.3 + 0.2j},
    {"coupling": [[0, 0.4j], [-0.4j, 0]], "kerr": -0.2, "drive": 0.2j},
    {"cross_kerr": -0.7},
    {"squeezing": 0.1 - 0.05j},
    {"squeezing": 0.1, "drive": 0, "coupling": 0},
    {"squeezing": [[0.1j, 0.05], [0.05, 0]], "drive": 0, "cross_kerr": [[0, 0.5], [0.5, 0]]},
]


@pytest.mark.parametrize("terms", TERMS)
def test_terms_are_within_the_promise_of_qutip(terms):
    system = PAIR.replace(**terms, levels=(4, 2))
    populations = np.einsum("tii->ti", reference.densities(system, INPUTS, 12)).real
    expected = populations.reshape(3, 12, 12)[:, :4, :2].reshape(3, -1)
    np.testing.assert_allclose(system.transform(INPUTS), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:cutoff")
def test_each_mode_keeps_its_own_cutoff():
    system = PAIR.replace(**TERMS[3], kerr=-0.3, cutoff=(5, 2), levels=(3, 2))
    expected = reference.densities(system, INPUTS, (5, 2))[-1]
    np.testing.assert_allclose(system.density_matrix(system.run(INPUTS)[1]), expected, atol=1e-8)
    assert PAIR.density_matrix(PAIR.run(INPUTS)[1], (4, 3)).shape == (12, 12)


def test_complex_rates_of_qubits():
    qubits = qr.CoupledQubits(
        frequencies=(0, 0.2, 0.1), coupling=0.3j, decay=0.2, drive=(1, 1j, -0.5), hold=2
    )
    np.testing.assert_allclose(
        qubits.transform(INPUTS), reference.features(qubits, INPUTS, 2), atol=1e-8
    )


def test_two_mode_squeezed_vacuum():
    pump = PAIR.replace(frequencies=(0, 0), coupling=0, decay=0, squeezing=0.1j, measure="photons")
    expected = np.sinh(0.15 * np.arange(1, 4)) ** 2
    np.testing.assert_allclose(pump.transform(INPUTS), np.c_[expected, expected], atol=1e-6)
    twins = pump.replace(shots=1).transform([INPUTS[:2]] * 40)
    assert np.any(twins)
    assert not np.diff(twins).any()


def test_an_amplifier_forgets_more_slowly_and_then_not_at_all():
    amplifier = PAIR.replace(frequencies=(0, 0), coupling=0, decay=1, squeezing=0.3)
    assert amplifier.memory_time() == pytest.approx(1 / (0.5 - 0.3))
    assert amplifier.replace(squeezing=0.6).memory_time() == np.inf
    with pytest.raises(SizeError, match="squeezing amplifies"):
        amplifier.replace(squeezing=0.6).transform(np.zeros(100))


@pytest.fixture(scope="module", params=[{}, {"squeezing": 0.25j, "kerr": -1.0, "coupling": 0.1}])
def settled(request):
    """A system, and QuTiP's density matrix after 12 inputs of 1."""
    system = PAIR.replace(**request.param, hold=4)
    density = reference.densities(system.replace(hold=48), [1], 9)[-1]
    return system, qutip.Qobj(density, dims=[[9, 9]] * 2)


@pytest.mark.parametrize("measure", ["photons", "quadratures"])
def test_moments_get_the_noise_of_their_state(measure, settled):
    kept, (system, density) = np.array([0.9, 0.6]), settled
    system = system.replace(measure=measure, efficiency=kept, shots=7)
    lowering = reference.operators(system, 9)[3]
    if measure == "photons":
        operators, gains, same_run = [a.dag() * a for a in lowering], kept, 1
    else:
        operators = [phase * a + (phase * a).dag() for a in lowering for phase in (1, -1j)]
        gains, same_run = np.sqrt(kept).repeat(2), np.tile(np.eye(2), (2, 2))
    means = np.array(qutip.expect(operators, density))
    products = np.real([[qutip.expect(a * b, density) for a in operators] for b in operators])
    lost = gains * (1 - gains) * means if measure == "photons" else 1 - gains**2
    expected = same_run * np.outer(gains, gains) * (products - np.outer(means, means)) + np.diag(
        lost
    )
    features = system.replace(samples=100).transform(np.ones(162))[12:].reshape(-1, len(means))
    size = expected.max()
    np.testing.assert_allclose(features.mean(axis=0), gains * means, atol=0.015 * size**0.5)
    np.testing.assert_allclose(7 * np.cov(features.T), expected, atol=0.05 * size)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coupling": [[0, 1j], [1j, 0]]}, "Hermitian"),
        ({"squeezing": [[0, 1j], [-1j, 0]]}, "symmetric"),
        ({"cross_kerr": np.eye(2)}, "zero diagonal"),
        ({"cross_kerr": 1j}, "real"),
        ({"levels": (2, 2, 2)}, "one for each of the 2"),
        ({"cutoff": ("auto", 3)}, "'auto' for all modes or a number for each"),
        ({"levels": (2, 4), "cutoff": (5, 3)}, "to hold the levels"),
        ({"frequencies": 0, "decay": 1, "squeezing": 0.1}, r"\[\[s\]\]"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        PAIR.replace(**changes)
