import numpy as np
import pytest
import qutip
from scipy import sparse
from threadpoolctl import threadpool_limits

import qreverb as qr
from qreverb.errors import InputError, SizeError
from tests.reference import oscillators as reference

INPUTS = np.random.default_rng(0).uniform(-1, 1, (4, 2))
X, Z, LOWER = np.array([[0, 1], [1, 0]]), np.diag([1, -1]), np.array([[0, 1], [0, 0]])
QUBIT = qr.OpenSystem(hamiltonian=Z, drives=X, jumps=LOWER, hold=1, seed=0)


def random_operator(rng, size, filled, hermitian=False):
    matrix = (rng.normal(size=(size, size, 2)) @ [1, 1j]) * (rng.random((size, size)) < filled)
    matrix = matrix + matrix.conj().T if hermitian else matrix
    return qutip.Qobj(matrix / np.sqrt(size * filled))


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize(("size", "filled"), [(2, 1), (7, 1), (8, 0.5), (17, 1), (27, 0.04)])
def test_random_operators_match_qutip(size, filled, unit):
    rng = np.random.default_rng(size)
    hamiltonian, *drives = (unit * random_operator(rng, size, filled, True) for _ in range(3))
    observables = [random_operator(rng, size, filled, True) for _ in range(2)]
    jumps = [random_operator(rng, size, filled) for _ in range(2)]
    jumps += [qutip.qdiags(rng.normal(size=size)), qutip.qdiags(np.exp(1j * rng.normal(size=size)))]
    jumps = [0.4 * unit**0.5 * jump for jump in jumps]
    initial = qutip.rand_dm(size, seed=size)
    system = qr.OpenSystem(
        hamiltonian=hamiltonian, drives=drives, jumps=jumps, observables=observables,
        initial=initial, hold=1.3 / unit, samples=3,
    )  # fmt: skip
    densities = reference.evolve(hamiltonian, drives, jumps, INPUTS, system.hold, 3, initial)
    means = np.einsum("kij,tji->tk", [one.full() for one in observables], densities).real
    features, state = system.run(INPUTS)
    assert features == pytest.approx(means.reshape(4, -1), abs=1e-8)
    assert np.abs(system.density_matrix(state) - densities[-1]).max() < 1e-8


@pytest.mark.parametrize("convert", [np.ndarray.tolist, sparse.csr_array, qutip.Qobj])
def test_operators_of_any_kind(convert):
    system = qr.OpenSystem(
        hamiltonian=convert(Z), drives=[convert(X)], jumps=convert(LOWER), hold=1
    )
    assert np.array_equal(system.transform([1, 2]), QUBIT.transform([1, 2]))


@pytest.mark.parametrize(("decay", "drive", "hold"), [(1e8, 5000, 1e-8), (1, 0.5, 1)])
def test_units_do_not_matter(decay, drive, hold):
    a = qutip.destroy(15)
    mode = qr.OpenSystem(
        hamiltonian=0 * a, drives=1j * drive * np.sqrt(2 * decay) * (a - a.dag()),
        jumps=np.sqrt(decay) * a, observables=a.dag() * a, hold=hold,
    )  # fmt: skip
    assert mode.transform([1]).item() == pytest.approx(0.309636, abs=1e-6)


@pytest.mark.parametrize("rate", [0, 1e-3, 1, 1e4])
@pytest.mark.parametrize("frequency", [0, 1, 1e4])
def test_stiff_and_fast_motion_follow_the_closed_form(frequency, rate):
    system = QUBIT.replace(
        hamiltonian=frequency * Z / 2, jumps=np.sqrt(rate) * LOWER, observables=[X, Z],
        initial=np.array([1, 1]) / np.sqrt(2),
    )  # fmt: skip
    times, values = system.time_trace([0, 0], samples=7)
    wanted = [np.cos(frequency * times) * np.exp(-rate * times / 2), -np.expm1(-rate * times)]
    assert values == pytest.approx(np.transpose(wanted), abs=1e-8)


def test_shots_of_observables_have_their_quantum_variance():
    observable = np.array([[2, 1j], [-1j, 0]])
    system = QUBIT.replace(observables=[observable, np.eye(2)], hold=60)
    density = system.density_matrix(system.run([1])[1])
    mean, square = (np.trace(density @ one).real for one in (observable, observable @ observable))
    draws = system.replace(shots=10).transform(np.ones(4000))
    assert draws.mean(axis=0) == pytest.approx([mean, 1], abs=0.02)
    assert draws.var(axis=0) == pytest.approx([(square - mean**2) / 10, 0], rel=0.1, abs=1e-12)


@pytest.mark.parametrize("shared_loss", [False, True])
@pytest.mark.parametrize("n_qubits", [1, 2, 5])
def test_qubits_match_qutip(n_qubits, shared_loss):
    rng = np.random.default_rng(n_qubits)
    qubits = qr.CoupledQubits(
        frequencies=rng.normal(size=n_qubits), coupling=0.4, decay=rng.random(n_qubits),
        drive=rng.normal(size=n_qubits), dephasing=0.1, thermal=0.2, shared_loss=shared_loss,
        hold=1.5, samples=2,
    )  # fmt: skip
    inputs = rng.normal(size=(3, n_qubits))
    wanted = reference.features(qubits, inputs, 2)
    assert qubits.transform(inputs) == pytest.approx(wanted, abs=1e-8)
    populated = (wanted.reshape(6, -1).max(axis=0) > 0.05).sum()
    assert qubits.populated_states(inputs, 0.05) == populated


@pytest.mark.parametrize("n_qubits", [2, 5])
def test_memory_time_of_qubits(n_qubits):
    qubits = qr.CoupledQubits(frequencies=np.zeros(n_qubits), decay=3e6, drive=1, hold=1e-6)
    assert qubits.memory_time() == pytest.approx(2 / 3e6)
    assert qubits.replace(shared_loss=True).memory_time() == np.inf
    assert qubits.replace(decay=0).memory_time() == np.inf


def test_threads_give_the_same_result():
    qubits = qr.CoupledQubits(
        frequencies=np.arange(9) / 9, coupling=0.1, decay=1, drive=1, hold=0.1
    )
    alone = qubits.transform([1, -0.5])
    with threadpool_limits(2):
        assert np.array_equal(qubits.transform([1, -0.5]), alone)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hamiltonian": LOWER}, "hamiltonian must be Hermitian"),
        ({"hamiltonian": np.ones(3)}, "square matrix"),
        ({"hamiltonian": Z * np.nan}, "finite"),
        ({"hamiltonian": [qutip.sigmaz(), [qutip.sigmax(), np.cos]]}, "constant"),
        ({"drives": []}, "at least one"),
        ({"drives": [X, LOWER]}, r"drives\[1\] must be Hermitian"),
        ({"jumps": [np.eye(3)]}, r"jumps\[0\] must be 2 × 2"),
        ({"initial": [1, 1]}, "normalized"),
        ({"initial": np.diag([2, -1])}, "negative eigenvalue"),
    ],
)
def test_bad_operators_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        QUBIT.replace(**changes)


def test_huge_jobs_are_refused_at_once():
    with pytest.raises(SizeError, match="GiB"):
        QUBIT.replace(hamiltonian=sparse.eye_array(10**6))
    with pytest.raises(SizeError, match="30 qubits"):
        qr.CoupledQubits(frequencies=np.zeros(30), decay=1, drive=1, hold=1)
    with pytest.raises(SizeError, match=r"radians.*2π"):
        QUBIT.replace(hamiltonian=1e10 * Z).transform([1])


def test_commuting_observables_share_their_shots():
    """A Bell pair, read in a rotated basis. ZZ, ZI and IZ commute, and XX needs another setting."""
    x, z, one = qutip.sigmax(), qutip.sigmaz(), qutip.qeye(2)
    turn = qutip.rand_unitary([2, 2], seed=0)
    products = [z & one, x & x, one & z, z & z, (z & one) + 2 * (one & z)]
    still = 0 * (one & one)
    system = qr.OpenSystem(
        hamiltonian=still,
        drives=still,
        observables=[turn @ each @ turn.dag() for each in products],
        initial=turn @ qutip.bell_state(),
        hold=1,
        shots=100,
        seed=0,
    )
    first, crossed, second, both, mixed = system.transform(np.zeros(4000)).T
    np.testing.assert_allclose([second, mixed / 3], [first, first], atol=1e-12)
    np.testing.assert_allclose([crossed, both], 1)
    assert first.std() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_random_commuting_observables_have_the_covariance_of_one_shot(seed):
    rng = np.random.default_rng(seed)
    turn, state = qutip.rand_unitary(12, seed=seed).full(), qutip.rand_dm(12, seed=seed).full()
    spectra = rng.integers(-2, rng.integers(0, 4, (4, 1)), (4, 12))
    observables = turn * spectra[:, None] @ turn.conj().T
    settings = {"hamiltonian": 0 * state, "drives": 0 * state, "initial": state, "hold": 1}
    system = qr.OpenSystem(observables=observables, shots=50, samples=20_000, seed=0, **settings)
    found = system.transform([0]).reshape(-1, 4)
    chances = np.diag(turn.conj().T @ state @ turn).real
    np.testing.assert_allclose(found.mean(axis=0), spectra @ chances, atol=0.01)
    expected = np.cov(spectra, aweights=chances, bias=True)
    np.testing.assert_allclose(50 * np.cov(found.T), expected, atol=0.05 * expected.max())


def test_an_observable_that_fits_two_groups_is_read_in_the_larger():
    flip, projectors = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), map(np.diag, np.eye(3))
    settings = {"hamiltonian": flip, "drives": flip, "initial": [0.6, 0, 0.8], "hold": 1}
    system = qr.OpenSystem(observables=[flip, *projectors], shots=100, **settings)
    np.testing.assert_allclose(system.transform(np.zeros(20))[:, 1:].sum(axis=1), 1)


def test_projectors_frequencies_sum_to_one_and_other_settings_are_independent():
    flip = np.array([[0, 1], [1, 0]])
    observables = [np.diag([1, 0]), flip, np.diag([0, 1])]
    settings = {"hamiltonian": 0 * flip, "drives": flip, "initial": [0.6, 0.8j], "hold": 1}
    system = qr.OpenSystem(observables=observables, shots=100, seed=0, **settings)
    lower, crossed, upper = system.transform(np.zeros(4000)).T
    np.testing.assert_allclose(lower + upper, 1)
    assert lower.mean() == pytest.approx(0.36, abs=0.003)
    assert abs(np.corrcoef(lower, crossed)[0, 1]) < 0.06


@pytest.mark.parametrize("name", ["drives", "jumps", "observables", "initial"])
def test_qutip_objects_of_another_space_are_refused(name):
    pair, swapped = qutip.qeye([2, 3]), qutip.qeye([3, 2])
    settings = {"hamiltonian": pair, "drives": pair, "hold": 1}
    other = qutip.basis([3, 2], [0, 0]) if name == "initial" else [pair, swapped]
    with pytest.raises(InputError, match=rf"same subsystems.*\[3, 2\] in {name}"):
        qr.OpenSystem(**settings | {name: other})
    flat = qr.OpenSystem(**settings | {name: qutip.qeye(6) / 6})
    assert flat.transform([1]).sum() > 0
    qubits = {"hamiltonian": qutip.qeye(4), "drives": qutip.qeye(4), "hold": 1}
    with pytest.raises(InputError, match="got a QuTiP super"):
        qr.OpenSystem(**qubits | {name: qutip.to_super(qutip.qeye(2)) / 4})


@pytest.mark.parametrize(("hold", "steps"), [(1e5, 1), (20, 5000)])
def test_the_trace_does_not_drift(hold, steps):
    """The drift is linear in time, so this is 1e-6 in 1e9 decay times."""
    x, z, lower = np.array([[0, 1], [1, 0]]), np.diag([1, -1]), np.array([[0, 1], [0, 0]])
    qubit = qr.OpenSystem(hamiltonian=0.3 * z, drives=0.3 * x, jumps=lower, hold=hold)
    last = qubit.transform(np.ones(steps))[-1]
    assert last.sum() == pytest.approx(1, abs=1e-10)
    assert last[1] == pytest.approx(0.09 / (0.25 + 6 * 0.09), abs=1e-9)
