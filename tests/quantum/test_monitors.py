import numpy as np
import pytest
import qutip
from scipy import stats

import qreverb as qr
from qreverb.errors import AccuracyWarning, InputError, SizeError
from qreverb.quantum import copies
from qreverb.quantum.solvers import trajectories
from tests.reference import oscillators, records

MONITORS = [qr.Homodyne(0.8, phase=0.7), qr.Heterodyne(0.9), qr.PhotonCounting(0.7)]
INPUTS = [1.0, 0.4]
MODE = qr.CoupledOscillators(
    frequencies=0.3, decay=1, drive=0.8, kerr=-1, hold=2, samples=2, seed=0
)
PAIR = {"frequencies": (0.4, -0.3), "coupling": 0.6, "decay": (1, 0.5), "hold": 2, "seed": 0}
# Each system, and a cutoff at which it has converged.
SYSTEMS = {
    "Kerr": (MODE, 14),
    "linear": (MODE.replace(kerr=0, drive=0.4j), 14),
    "warm": (MODE.replace(thermal=0.1, dephasing=0.3, efficiency=0.9, drive=0.5), 16),
    "squeezed": (MODE.replace(squeezing=[[0.4j]], drive=0.1), 16),
    "pair": (qr.CoupledOscillators(**PAIR, drive=(0.3, 0), kerr=-3, cross_kerr=-2), 6),
    "linear pair": (qr.CoupledOscillators(**PAIR, drive=(0.1, 0.1j)), 6),
    "shared": (qr.CoupledQubits(**PAIR, drive=1, shared_loss=True, dephasing=0.2), 2),
    "qubits": (qr.CoupledQubits(**PAIR, drive=(1, 0.5)), 2),
}


def exact_moments(system, cutoff, inputs=INPUTS):
    hamiltonian, drives, jumps, lowering = oscillators.operators(system, cutoff)
    rates = np.broadcast_to(system.decay, len(lowering)) * getattr(system, "efficiency", 1)
    watched = [np.sqrt(rate) * a for rate, a in zip(rates, lowering, strict=True)]
    watched = [sum(watched)] if system.shared_loss else watched
    return records.moments(system, hamiltonian, sum(drives), jumps, watched, inputs)


def assert_moments(system, means, covariance, runs=500):
    """Each run is the mean of many records. All its moments must be within their own errors."""
    drawn = np.reshape(system.transform([np.array(INPUTS)] * runs), (runs, -1))
    scaled = np.sqrt(system.shots) * (drawn - means)
    assert (np.abs(scaled.mean(axis=0)) < 4 * np.sqrt(covariance.diagonal() / runs)).all()
    pairs = scaled[:, :, None] * scaled[:, None]
    assert (np.abs(pairs.mean(axis=0) - covariance) < 4.5 * pairs.std(axis=0) / runs**0.5).all()


@pytest.mark.parametrize("monitor", MONITORS)
@pytest.mark.parametrize("name", SYSTEMS)
def test_records_follow_the_master_equation_and_the_regression_theorem(name, monitor):
    system = SYSTEMS[name][0].replace(monitor=monitor)
    means, covariance = exact_moments(system, SYSTEMS[name][1])
    np.testing.assert_allclose(system.transform(INPUTS).ravel(), means, atol=2e-5)
    assert_moments(system.replace(shots=8), means, covariance)


@pytest.mark.parametrize("monitor", MONITORS)
@pytest.mark.parametrize("shots", [1, 10**9])
def test_any_jump_operators_from_a_mixed_state(monitor, shots):
    """A strong, Hermitian jump operator makes a telegraph signal, far from independent noise."""
    hamiltonian, drive = (qutip.rand_herm(3, density=1, seed=seed) / 4 for seed in range(2))
    jumps, initial = [0.3 * qutip.destroy(3), qutip.num(3)], qutip.rand_dm(3, seed=0)
    system = qr.OpenSystem(
        hamiltonian=hamiltonian,
        drives=drive,
        jumps=jumps,
        initial=initial,
        hold=1,
        samples=2,
        seed=0,
    ).replace(monitor=monitor.replace(channels=1))
    means, covariance = records.moments(
        system, hamiltonian, drive, jumps, jumps[1:], INPUTS, initial
    )
    np.testing.assert_allclose(system.transform(INPUTS).ravel(), means, atol=1e-9)
    assert covariance[0, len(means) // 2] > 0.1 * covariance[0, 0]
    assert_moments(system.replace(shots=shots), means, covariance, 1500 if shots == 1 else 150)


@pytest.mark.parametrize("monitor", MONITORS)
def test_a_long_record_has_the_steady_states_correlations(monitor):
    """One copy keeps its state from hold to hold. Resonance fluorescence is antibunched."""
    qubit = qr.CoupledQubits(frequencies=0.5, decay=1, drive=0.6, hold=0.7, monitor=monitor, seed=0)
    means, covariance = exact_moments(qubit, 2, np.ones(24))
    record = qubit.replace(shots=1).transform(np.ones(200_000))[20:]
    width = record.shape[1]
    windows = np.hstack([record[:-2], record[1:-1], record[2:]])
    size = covariance[-1, -1]
    np.testing.assert_allclose(record.mean(axis=0), means[-width:], atol=0.012 * size**0.5)
    expected = covariance[-3 * width :, -3 * width :]
    np.testing.assert_allclose(np.cov(windows.T), expected, atol=0.015 * size)
    assert np.abs(expected[:width, width : 2 * width]).max() > 0.04 * size


@pytest.mark.parametrize("seed", range(12))
def test_bias_is_below_the_sampling_error_of_a_thousand_records(seed):
    rng = np.random.default_rng(seed)
    size, rates = rng.integers(2, 5), 10 ** rng.uniform(-1, 0.7, 4)
    hamiltonian, drive, *jumps = (
        rates[:, None, None] ** 0.7 * (rng.normal(size=(4, size, size, 2)) @ [1, 1j]) / size
    )
    system = qr.OpenSystem(
        hamiltonian=hamiltonian + hamiltonian.conj().T,
        drives=drive + drive.conj().T,
        jumps=jumps,
        hold=rng.uniform(0.3, 3),
        monitor=MONITORS[seed % 3],
        seed=seed,
    )
    runs = np.array(system.replace(shots=1000).transform([np.array(INPUTS)] * 40))
    assert (np.abs(runs.mean(axis=0) - system.transform(INPUTS)) < runs.std(axis=0)).all()


HOPS, LEVELS = np.eye(6, k=1) + np.eye(6, k=-1), [qutip.basis(3, level) for level in range(3)]
DARK, LOW, HIGH = LEVELS
SURPRISES = {
    "bright from rest": MODE.replace(frequencies=0, decay=0.05, drive=10, kerr=-5, samples=1),
    "a distant loss": qr.OpenSystem(
        hamiltonian=0 * HOPS, drives=HOPS, jumps=np.diag([0, 0, 0, 0, 1], 1), hold=8
    ),
    "shelving": qr.OpenSystem(
        hamiltonian=np.zeros((3, 3)),
        drives=LOW @ HIGH.dag() + HIGH @ LOW.dag(),
        jumps=[LOW @ HIGH.dag(), 0.15 * LOW @ DARK.dag(), 0.15 * DARK @ LOW.dag()],
        hold=30,
    ),
    "a five-photon resonance": MODE.replace(frequencies=6, kerr=-3, decay=0.02, drive=7, hold=20),
    "a hot qubit": qr.OpenSystem(
        hamiltonian=0.2 * qutip.sigmaz(),
        drives=qutip.sigmax(),
        jumps=[2 * qutip.sigmam(), 1.5 * qutip.sigmap()],
        hold=4,
    ),
    "photon pairs": MODE.replace(frequencies=(0, 0), kerr=0, drive=0, squeezing=0.4, samples=1),
    "a pump": qr.OpenSystem(
        hamiltonian=qutip.num(12),
        drives=qutip.position(12),
        jumps=[0.7 * qutip.create(12), qutip.destroy(12)],
        hold=3,
    ),
}


@pytest.mark.parametrize("monitor", [qr.Homodyne(), qr.PhotonCounting()])
@pytest.mark.parametrize("name", SURPRISES)
def test_steps_and_shells_allow_for_where_the_state_is_going(name, monitor):
    system = SURPRISES[name].replace(monitor=monitor, seed=0)
    runs = np.array(system.replace(shots=1000).transform([np.ones(1)] * 20))
    assert (np.abs(runs.mean(axis=0) - system.transform([1])) <= runs.std(axis=0, ddof=1)).all()


@pytest.mark.parametrize("monitor", MONITORS)
@pytest.mark.parametrize("name", ["pair", "shared", "warm", "squeezed"])
def test_a_ket_has_the_same_record_alone_in_the_lanes(name, monitor, monkeypatch):
    def record(is_single):
        monkeypatch.setattr(trajectories, "suits_single", lambda *_: is_single)
        copies._trajectories.cache_clear()
        system = SYSTEMS[name][0].replace(monitor=monitor, shots=1)
        return system.transform(np.linspace(0, 4, 12))

    np.testing.assert_allclose(record(True), record(False), atol=1e-7)


def test_a_memory_fills_through_a_buffer_that_stays_nearly_empty():
    system = qr.CoupledOscillators(
        frequencies=(0, 0), coupling=0.06, decay=(4, 0), drive=(0.03, 0), hold=300, seed=0
    ).replace(monitor=qr.PhotonCounting(), shots=1)
    exact, found = (
        each.density_matrix(each.run(np.ones(5))[1], (1, 8))
        for each in (system, system.replace(kerr=1e-9))
    )
    assert exact[4, 4] > 0.05
    np.testing.assert_allclose(found, exact, atol=2e-3)


def test_pumping_passes_through_states_that_are_never_filled():
    weak = 0.01 * HOPS * np.outer(*[[0, 0, 1, 1, 0, 0]] * 2)
    jumps = [np.diag(row, -1) for row in np.eye(5)[[0, 1, 3, 4]]]
    system = qr.OpenSystem(hamiltonian=0 * weak, drives=weak, jumps=jumps, hold=1500, seed=0)
    clicks = system.replace(monitor=qr.PhotonCounting(), shots=400).transform([1])
    np.testing.assert_allclose(clicks, [[1, 1, *[-np.expm1(-0.6)] * 2]], atol=0.08)


def test_a_small_part_of_the_initial_state_is_kept():
    ket, number = (qutip.basis(8, 0) + 0.01 * qutip.basis(8, 6)).unit(), qutip.num(8)
    system = qr.OpenSystem(
        hamiltonian=number, drives=number, jumps=qutip.destroy(8), initial=ket, hold=0.1, seed=0
    ).replace(monitor=qr.PhotonCounting(), shots=1)
    found = system.density_matrix(system.run([1])[1])[6, 6]
    assert found == pytest.approx(1e-4 * np.exp(-0.6), rel=0.01)


def test_dim_light_keeps_its_coincidences():
    """After a click, weakly driven light has g² times its usual photons."""
    dim = MODE.replace(drive=0.003, monitor=qr.PhotonCounting(), shots=1)
    exact, found = (
        np.diag(each.density_matrix(each.run(np.ones(9))[1], 3)).real
        for each in (dim.replace(shots=None, cutoff=6), dim)
    )
    assert found[2] / found[1] ** 2 == pytest.approx(exact[2] / exact[1] ** 2, rel=0.02)


def test_each_channel_can_have_its_own_phase():
    pair = SYSTEMS["pair"][0].replace(samples=1)
    both = pair.replace(monitor=qr.Heterodyne()).transform(INPUTS) * np.sqrt(2)
    found = pair.replace(monitor=qr.Homodyne(channels=(1, 0), phase=(np.pi / 2, 0)))
    np.testing.assert_allclose(found.transform(INPUTS), both[:, [3, 0]], atol=1e-9)
    with pytest.raises(InputError, match="phase must"):
        found.replace(monitor__channels=0)


def test_single_records_reach_spaces_too_large_for_a_density_matrix():
    linear = MODE.replace(frequencies=(0, 0), kerr=0, drive=4, hold=3, monitor=qr.Homodyne())
    bright = linear.replace(kerr=1e-9, shots=1)
    record, state = bright.run([1])
    np.testing.assert_allclose(record, linear.transform([1]), atol=4 * np.sqrt(2 / 3))
    with pytest.raises(SizeError, match="basis states"):
        bright.density_matrix(state)


@pytest.mark.parametrize("monitor", MONITORS)
@pytest.mark.parametrize("samples", [1, 7])
def test_means_over_long_windows_are_the_same_on_both_solvers(monitor, samples):
    system = MODE.replace(kerr=0, frequencies=9, drive=2, hold=30, samples=samples, monitor=monitor)
    np.testing.assert_allclose(
        system.replace(kerr=1e-12).transform(INPUTS), system.transform(INPUTS), atol=1e-7
    )


def test_a_linear_modes_record_is_gaussian_or_poisson():
    steady = MODE.replace(kerr=1e-9, frequencies=0, drive=0.5, samples=1, shots=1)
    current = steady.replace(monitor=qr.Homodyne()).transform(np.ones(5000))[20:, 0]
    assert stats.kstest(current, stats.norm(-2 * np.sqrt(2), np.sqrt(0.5)).cdf).pvalue > 1e-3
    clicks = steady.replace(monitor=qr.PhotonCounting()).transform(np.ones(5000))[20:, 0]
    assert not (clicks % 1).any()
    frequencies = np.bincount(clicks.astype(int), minlength=12)[:12] / len(clicks)
    np.testing.assert_allclose(frequencies, stats.poisson(4).pmf(range(12)), atol=0.02)


def test_a_bright_linear_mode_needs_no_fock_space():
    bright = MODE.replace(kerr=0, frequencies=0, drive=1e4, hold=100, monitor=qr.PhotonCounting())
    clicks = bright.replace(shots=10**12).transform(np.ones(2000))[1:]
    assert clicks.mean() == pytest.approx(8e8 * 50, rel=1e-9)
    assert 1e12 * clicks.var() == pytest.approx(8e8 * 50, rel=0.1)


DIM = {
    "qubit": qr.CoupledQubits(frequencies=0, decay=1, drive=4e-4, hold=5, seed=0),
    "mode": MODE.replace(drive=5e-4, samples=1, hold=5),
}


@pytest.mark.parametrize("name", DIM)
def test_clicks_too_rare_for_the_followed_copies_still_have_their_noise(name):
    system, inputs = DIM[name].replace(monitor=qr.PhotonCounting()), np.ones(300)
    expected = 10**6 * system.transform(inputs)[-1, 0]
    clicks = 10**6 * system.replace(shots=10**6).transform(inputs)[5:, 0]
    assert 3 < expected < 10
    assert clicks.mean() == pytest.approx(expected, rel=0.1)
    assert clicks.var() == pytest.approx(expected, rel=0.3)


def test_photon_pairs_keep_their_correlation_or_warn():
    twins = SURPRISES["photon pairs"].replace(monitor=qr.PhotonCounting(), shots=10**6, hold=5)
    assert np.corrcoef(twins.replace(squeezing=0.02).transform(np.zeros(60))[3:].T)[0, 1] > 0.5
    with pytest.warns(AccuracyWarning, match="pairs lose their correlation"):
        twins.replace(squeezing=0.002).transform(np.zeros(3))


@pytest.mark.parametrize("shots", [2000, 10**4, 10**9])
@pytest.mark.parametrize("chance", [1e-6, 4e-4, 0.01])
def test_rare_outcomes_of_a_reset_are_binomial_in_chunks_too(chance, shots):
    flip = np.array([[0, 1], [1, 0]])
    system = qr.OpenSystem(
        hamiltonian=np.kron(flip, flip) * np.arcsin(chance**0.5),
        hold=1,
        reset=qr.Reset(1, to="input"),
        shots=shots,
        seed=0,
    )
    frequencies = system.transform(np.zeros(600))
    np.testing.assert_allclose(frequencies.sum(axis=1), 1)
    counts, expected = shots * frequencies[:, 1], shots * chance
    assert counts.mean() == pytest.approx(expected, abs=4 * np.sqrt(expected / 600))
    if expected < 0.1:
        assert np.median(counts) == 0
    else:
        assert counts.var() == pytest.approx(expected, rel=0.3)
    later, _ = system.run(np.zeros(20), system.run(np.zeros(7))[1])
    np.testing.assert_allclose(later, frequencies[7:27], rtol=1e-9)


def test_a_monitor_and_a_reset_work_together():
    flip, lower = np.array([[0, 1], [1, 0]]), np.kron(np.eye(2), np.eye(2, k=1))
    system = qr.OpenSystem(
        hamiltonian=np.kron(flip, flip),
        jumps=lower,
        hold=1,
        samples=2,
        reset=qr.Reset(0, to="input"),
        seed=0,
    )
    counted = system.replace(monitor=qr.PhotonCounting())
    rates = (
        system.replace(observables=lower.T @ lower, samples=400).transform(INPUTS).reshape(4, -1)
    )
    np.testing.assert_allclose(counted.transform(INPUTS).ravel(), rates.mean(axis=1) / 2, atol=1e-3)
    mean = np.mean(counted.replace(shots=1000).transform([np.array(INPUTS)] * 10), axis=0)
    np.testing.assert_allclose(mean, counted.transform(INPUTS), atol=0.02)


def test_the_state_is_that_of_the_copies():
    one = MODE.replace(monitor=qr.Homodyne(), shots=1)
    assert np.linalg.eigvalsh(one.density_matrix(one.run(INPUTS)[1]))[-1] == pytest.approx(1)
    many = one.replace(shots=1000)
    expected = MODE.density_matrix(MODE.run(INPUTS)[1], 6)
    np.testing.assert_allclose(many.density_matrix(many.run(INPUTS)[1], 6), expected, atol=0.03)


@pytest.mark.parametrize("first", [None, 1, 2, 5000])
@pytest.mark.parametrize("then", [None, 3, 9000])
def test_copies_cannot_go_on_from_a_state_without_them(first, then):
    system = MODE.replace(monitor=qr.Homodyne(), drive=0.1)
    state = system.replace(shots=first).run([1])[1]
    if (first, then) in [(None, None), (5000, 9000)]:
        assert system.replace(shots=then).run([1], state)[0].shape == (1, 2)
        return
    with pytest.raises(InputError, match="state must come from this"):
        system.replace(shots=then).run([1], state)


def test_limits_are_kept():
    system = MODE.replace(monitor=qr.Homodyne(), shots=1)
    with pytest.warns(AccuracyWarning, match="cutoff=3") as caught:
        system.replace(cutoff=3).transform(INPUTS)
    assert caught[0].filename == __file__
    with pytest.raises(SizeError, match="photons"):
        system.replace(drive=1e3, kerr=1e-9).transform(INPUTS)
    with pytest.raises(SizeError, match="radians"):
        system.replace(frequencies=1e12).transform(INPUTS)
    with pytest.raises(InputError, match="channels must be from 0 to 0"):
        system.replace(monitor__channels=1)
    with pytest.raises(InputError, match="monitor must be None or one of"):
        system.replace(monitor=qr.Homodyne)
