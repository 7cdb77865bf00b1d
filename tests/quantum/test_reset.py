import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.errors import InputError
from tests.reference import spins as reference

RNG = np.random.default_rng(0)
INPUTS = RNG.random((6, 2))
DIMS = (2, 3, 2)
H, DRIVE, SEEN = (qutip.rand_herm(list(DIMS), density=0.5, seed=seed) for seed in range(3))
JUMP = 0.3 * qutip.expand_operator(qutip.destroy(3), DIMS, 1)
INITIAL = qutip.rand_dm(list(DIMS), seed=0)
ZERO = np.diag([1.0, 0.0])


def test_the_saved_run_of_hu_et_al():
    """Nat. Commun. 15, 7491 (2024): the half-life and the fixed point that their code gives."""
    rng = np.random.RandomState(17462)
    fields, _, couplings = 2 * (1 + rng.randn(6)), rng.randn(6), rng.rand(6, 6)
    x, z = reference.PAULI["x"], reference.PAULI["z"]
    hamiltonian = sum(field * reference.on(6, {j: x}) for j, field in enumerate(fields))
    for j, k in (0, 2), (0, 3), (1, 4), (1, 5), (2, 3), (4, 5):
        hamiltonian = hamiltonian + couplings[j, k] * reference.on(6, {j: z, k: z})
    reset = qr.Reset(sites=(2, 3, 4, 5))
    system = qr.OpenSystem(
        hamiltonian=hamiltonian, drives=reference.on(6, {0: x}), hold=1, reset=reset
    )
    assert np.log(2) * system.memory_time() == pytest.approx(10.857942363926, rel=1e-8)
    populations = system.density_matrix(system.run(np.zeros(400))[1]).diagonal().real
    np.testing.assert_allclose(
        populations[::16], [0.27566246, 0.25238232, 0.24638125, 0.22557396], atol=2e-8
    )


@pytest.mark.parametrize("sites", [(1,), (2, 0)])
@pytest.mark.parametrize("jumps", [[], [JUMP]])
@pytest.mark.parametrize(
    ("to", "drives"), [("zero", [DRIVE, SEEN]), ("input", []), ("input", [DRIVE])]
)
def test_any_sites_of_any_system(to, drives, jumps, sites):
    system = qr.OpenSystem(
        hamiltonian=H,
        drives=drives,
        jumps=jumps,
        observables=SEEN,
        initial=INITIAL,
        hold=0.7,
        samples=2,
        reset=qr.Reset(sites, to=to),
    )
    inputs = INPUTS[:, : len(drives) or len(sites)]
    density, densities = INITIAL.full(), []
    for row in inputs:
        for site, value in zip(sites, np.resize(row, len(sites)), strict=True):
            if to == "input":
                density = reference.replaced(density, DIMS, site, reference.encoded(value))
        driven = sum((u * drive for u, drive in zip(row, drives, strict=False)), H).full()
        for _ in range(2):
            density = reference.channel(driven, [each.full() for each in jumps], 0.35)(density)
            densities.append(density)
        for site in sites if to == "zero" else ():
            density = reference.replaced(density, DIMS, site, ZERO)
    features, state = system.run(inputs)
    expected = np.einsum("tij,ji->t", densities, SEEN.full()).real
    np.testing.assert_allclose(features.ravel(), expected, atol=1e-9)
    np.testing.assert_allclose(system.density_matrix(state), density, atol=1e-9)
    populations = np.einsum("tii->ti", densities).real.reshape(-1, *DIMS)
    outcomes = np.einsum(populations, [3, 0, 1, 2], [3, *sites]).reshape(6, -1)
    np.testing.assert_allclose(
        system.replace(observables=None).transform(inputs), outcomes, atol=1e-9
    )


def test_a_long_closed_run_with_two_inputs_is_the_open_one():
    """The evolved observables of a complex Hamiltonian, against the Lindblad solver."""
    closed = qr.OpenSystem(
        hamiltonian=H,
        observables=[SEEN, DRIVE],
        hold=1,
        samples=12,
        reset=qr.Reset((2, 0), to="input"),
    )
    states = qr.states.qubit(RNG.normal(0, 0.5, (100, 2, 3)))
    expected = closed.replace(jumps=1e-7 * JUMP).transform(states)
    np.testing.assert_allclose(closed.transform(states), expected, atol=1e-9)


@pytest.mark.parametrize("shots", [1, 10**6])
def test_one_copys_outcomes_are_correlated_through_its_memory(shots):
    """A qubit that the reset leaves alone keeps its value, and the reset's qubit reads it."""
    copy = np.kron(np.diag([0, 1]), reference.PAULI["x"])
    initial = np.diag([0.3, 0, 0.7, 0])
    system = qr.OpenSystem(
        hamiltonian=0 * copy,
        drives=copy,
        initial=initial,
        hold=np.pi / 2,
        reset=qr.Reset(1),
        shots=shots,
        seed=0,
    )
    ones = np.array(system.transform([np.ones(3)] * 300))[..., 1]
    np.testing.assert_allclose(ones, ones[:, :1].repeat(3, axis=1), atol=1e-8)
    assert abs(ones.mean() - 0.7) < 4 * np.sqrt(0.21 / shots / 300)
    assert shots * ones.var() == pytest.approx(0.21, rel=0.3)
    assert system.measurement_time(3) == pytest.approx(shots * 3 * system.hold)


def test_an_open_system_can_be_the_ising_spins():
    spins = qr.IsingSpins(
        n_spins=3, samples=2, observables=("x", "zz"), monitor=qr.Weak(0.4), seed=0
    )
    shared = {name: getattr(spins, name) for name in ("hold", "samples", "observables", "monitor")}
    own = qr.OpenSystem(
        hamiltonian=reference.hamiltonian(spins), reset=qr.Reset(0, to="input"), **shared
    )
    np.testing.assert_allclose(
        own.transform(INPUTS[:, 0]), spins.transform(INPUTS[:, 0]), atol=1e-12
    )


def test_weak_measurement_of_driven_qubits():
    qubit = qr.CoupledQubits(
        frequencies=0.4, decay=0.2, drive=1, hold=1, monitor=qr.Weak(0.8), seed=0
    )
    drive, density, expected = -np.sqrt(0.4) * reference.PAULI["y"], ZERO, []
    for value in INPUTS[:, 0]:
        evolve = reference.channel(
            np.diag([0, 0.4]) + value * drive, [np.sqrt(0.2) * np.eye(2, k=1)], 1
        )
        density = reference.weighed(evolve(density), 0, "z", 0.8)
        expected.append([(density[0, 0] - density[1, 1]).real])
    np.testing.assert_allclose(qubit.transform(INPUTS[:, 0]), expected, atol=1e-9)
    noisy = np.mean(qubit.replace(shots=32).transform([INPUTS[:, 0]] * 100), axis=0)
    np.testing.assert_allclose(noisy, expected, atol=4 * np.sqrt(2.6 / 3200))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reset": qr.Reset(3)}, "sites must be from 0 to 2"),
        ({"reset": (0, 1)}, "a Reset"),
        ({"dims": None}, "12 basis states.*Give dims"),
        ({"dims": (2, 2)}, r"12 basis states, but dims is \(2, 2\)"),
        ({"dims": (3, 4), "hamiltonian": H}, "QuTiP operators have the subsystems"),
        ({"drives": []}, "at least one operator"),
        ({"monitor": qr.Weak(1)}, "need qubits"),
        ({"monitor": qr.Weak(1), "observables": SEEN}, "name its observables"),
        ({"monitor": qr.Homodyne()}, "there are none"),
        ({"monitor": qr.Homodyne(), "jumps": JUMP, "observables": SEEN}, "no observables"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    system = qr.OpenSystem(hamiltonian=H, drives=DRIVE, hold=1, reset=qr.Reset(0))
    with pytest.raises(InputError, match=message):
        system.replace(**changes)
