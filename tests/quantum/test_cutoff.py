"""The automatic cutoff keeps its promise, in both of its frames."""

import logging

import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.core import progress
from qreverb.errors import SizeError
from qreverb.quantum import displaced
from qreverb.quantum.solvers import growth
from tests.reference import oscillators as reference
from tests.reference.systems import converged, random_oscillators

BRIGHT = qr.CoupledOscillators(
    frequencies=(0.1, -0.2), coupling=0.3, decay=(0.11, 0.13), drive=0.8, hold=10, kerr=-0.01
)
INPUTS = np.random.default_rng(0).random(12)


def is_moving(state):
    return bool(state.frame[0].size)


@pytest.fixture
def always_moving(monkeypatch):
    monkeypatch.setattr(growth.Growth, "_is_moving_cheaper", lambda *_: True)
    monkeypatch.setattr(growth, "may_move", lambda *_: True)


@pytest.mark.parametrize(("n_modes", "photons", "count"), [(1, 12, 120), (2, 0.7, 16)])
def test_random_systems_are_within_the_promise(n_modes, photons, count):
    for seed in range(count):
        system, inputs = random_oscillators(seed, n_modes, photons, steps=20 // n_modes**2)
        error = np.abs(system.transform(inputs) - converged(system, inputs)).max()
        assert error < 1e-6, seed


def test_random_systems_are_within_it_in_the_moving_frame(always_moving):
    for seed in range(1, 80, 2):
        system, inputs = random_oscillators(seed, 1, 20, steps=10)
        features, state = (system := system.replace(dephasing=0)).run(inputs)
        assert is_moving(state)
        assert np.abs(features - converged(system, inputs)).max() < 1e-6, seed


def test_a_barely_damped_mode_whose_lost_tail_returns():
    mode = qr.CoupledOscillators(
        frequencies=0.026, decay=0.018, drive=9.5, kerr=0.12, hold=1, measure="photons"
    )
    inputs = np.random.default_rng(1).uniform(-1, 1, 12)
    assert mode.transform(inputs) == pytest.approx(converged(mode, inputs, 30), abs=1e-6)


def test_the_promise_does_not_rest_on_inputs_of_at_most_one():
    """Pauses and weak inputs come between the strong ones. These systems are barely damped."""
    scale = 1000
    for seed in range(40, 60):
        system, inputs = random_oscillators(seed, 1, 12, steps=12)
        inputs *= np.random.default_rng(seed).random(12) >= 0.4
        rescaled = system.replace(drive=np.array(system.drive) / scale)
        features = rescaled.transform(scale * inputs)
        assert np.abs(features - converged(system, inputs)).max() < 1e-6, seed
        later, _ = rescaled.run(scale * inputs[5:], rescaled.run(scale * inputs[:5])[1])
        np.testing.assert_allclose(later, features[5:], atol=1e-12)


def test_a_mode_near_bistability():
    mode = qr.CoupledOscillators(
        frequencies=1.5, decay=1, drive=2.15, kerr=-0.05, hold=20, measure="photons"
    )
    wanted = mode.replace(cutoff=76).transform(np.ones(40))
    assert mode.transform(np.ones(40)) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        {"cross_kerr": 0.03, "efficiency": (0.7, 1), "levels": (4, 2)},
        {"thermal": 0.02, "shared_loss": True, "measure": "photons"},
        {"squeezing": [[0.02j, 0.03], [0.03, 0]], "coupling": 0.3j, "measure": "quadratures"},
    ],
)
def test_the_moving_frame_is_qutips_model(terms, always_moving):
    system = BRIGHT.replace(decay=0.6, drive=(0.3, 0.2j), kerr=(-0.05, 0.08), hold=2, samples=2)
    system, inputs = system.replace(**terms), [[1, 0.5], [-0.7, 1]]
    features, state = system.run(inputs)
    assert is_moving(state)
    assert features == pytest.approx(converged(system, inputs), abs=1e-6)
    wanted = reference.densities(system, inputs, 11)[-1]
    assert np.abs(system.density_matrix(state, 11) - wanted).max() < 1e-4
    assert np.trace(system.density_matrix(state)) == pytest.approx(1, abs=1e-8)


def test_bright_weak_modes_move_and_chunks_equal_a_whole_run(tmp_path):
    features, state = BRIGHT.run(INPUTS[:7])
    assert is_moving(state)
    assert len(state.quantum) < 300
    assert features[:3] == pytest.approx(
        BRIGHT.replace(cutoff=(22, 14)).transform(INPUTS[:3]), abs=1e-6
    )
    state, rows = None, []
    for one in INPUTS[:7]:
        row, state = BRIGHT.run([one], state)
        rows.append(row[0])
    np.testing.assert_allclose(rows, features, atol=1e-12)


def test_the_moving_frame_is_left_once_the_state_has_spread(monkeypatch):
    monkeypatch.setattr(growth, "_SMALL", 20)
    mode = qr.CoupledOscillators(frequencies=0, decay=0.02, drive=8, kerr=0.02, hold=1, levels=20)
    inputs = np.r_[np.ones(3), np.zeros(25)]
    assert is_moving(mode.run(inputs[:1])[1])
    features, state = mode.run(inputs)
    assert not is_moving(state)
    assert features == pytest.approx(converged(mode, inputs, 40), abs=1e-6)
    state, rows = None, []
    for one in inputs:
        row, state = mode.run([one], state)
        rows.append(row[0])
    np.testing.assert_allclose(rows, features, atol=1e-12)


def test_a_moving_state_goes_on_in_a_system_that_cannot_move():
    mode = qr.CoupledOscillators(
        frequencies=0, decay=1, drive=5, kerr=1e-3, hold=1, measure="photons"
    )
    state, fixed = mode.run([0.5])[1], mode.replace(cutoff=50)
    assert is_moving(state)
    wanted = fixed.replace(dephasing=1).run([0.3], fixed.run([0.5])[1])[0]
    assert mode.replace(dephasing=1).run([0.3], state)[0] == pytest.approx(wanted, abs=1e-6)


def test_the_moving_frame_is_entered_when_the_inputs_grow():
    mode = qr.CoupledOscillators(
        frequencies=0.2, decay=1, drive=0.1, kerr=1e-4, hold=1, measure="quadratures"
    )
    assert not is_moving(mode.run([1])[1])
    features, state = mode.run([1, 130])
    assert is_moving(state)
    assert features == pytest.approx(mode.replace(cutoff=330).transform([1, 130]), abs=1e-6)


def test_photons_that_no_fixed_space_holds_are_solved_if_they_stay_coherent():
    system = BRIGHT.replace(drive=60, kerr=-1e-7, measure="photons")
    features = system.transform(INPUTS[:3])
    assert features.max() > 1e4
    gaussian = system.replace(approximation="cumulants").transform(INPUTS[:3])
    assert features == pytest.approx(gaussian, rel=1e-8)
    with pytest.raises(SizeError, match="photons"):
        system.replace(kerr=-1e-4, decay=1e-3, drive=600).transform(np.ones(50))


def test_displacements_are_unitary_and_make_coherent_states():
    for alpha in (0, 0.3j, -2 + 1j):
        wanted = qutip.displace(90, alpha).full()[:30, :12]
        np.testing.assert_allclose(displaced.displacement(alpha, 30, 12), wanted, atol=1e-12)
    far = displaced.displacement(30j, 2000, 60)
    np.testing.assert_allclose(far.conj().T @ far, np.eye(60), atol=1e-8)


@pytest.mark.parametrize(
    "system",
    [
        BRIGHT,
        BRIGHT.replace(drive=0.1, kerr=-0.5),
        BRIGHT.replace(approximation="mean_field"),
        qr.CoupledQubits(frequencies=(0, 1, 2), decay=1, drive=1, hold=1),
        qr.IsingSpins(n_spins=2, decay=0.1, samples=1),
        qr.IsingSpins(n_spins=2, monitor=qr.Rewind(1)),
        qr.Feedback(qr.IsingSpins(n_spins=2)),
        BRIGHT.replace(drive=0.1, kerr=-0.5, monitor=qr.Homodyne(), shots=1),
    ],
)
def test_a_long_run_tells_the_time_left(system, monkeypatch, caplog):
    inputs = np.tile(INPUTS / 2, 6)
    system.transform(inputs[:1])
    caplog.clear()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with caplog.at_level(logging.WARNING, "qreverb"):
        system.transform(inputs)
    assert "% done, about 0:00:" in caplog.messages[0]
    assert len(caplog.messages) < 25


def test_an_oscillator_far_above_its_threshold_is_refused_at_once():
    with pytest.raises(SizeError, match="squeezing amplifies"):
        BRIGHT.replace(kerr=1e-4, squeezing=1).transform(INPUTS)
