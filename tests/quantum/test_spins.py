import itertools

import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.errors import InputError
from tests.reference import spins as reference

RNG = np.random.default_rng(0)
NUMBERS = RNG.random(300)
STATES = qr.states.qubit(RNG.normal(0, 0.5, (300, 3)))  # some pure, and some mixed
SPINS = qr.IsingSpins(n_spins=3, disorder=0.3, samples=3, hold=2, seed=1)
AXES = ("z", "xx", "y", "zz", "x", "yy")


@pytest.mark.parametrize("inputs", [NUMBERS, STATES, NUMBERS[:2], STATES[:2], NUMBERS[:40].round()])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"n_spins": 5, "samples": 10},
        {"observables": (*AXES, "xy", "zy"), "samples": 8, "n_spins": 4},
        {"observables": AXES, "samples": 1, "mixed": True},
        {"n_spins": 1, "observables": ("x", "y", "z")},
        {"coupling": 0, "observables": AXES},
    ],
)
def test_features_are_the_definitions(changes, inputs):
    spins = SPINS.replace(**changes)
    features, state = spins.run(inputs)
    densities = reference.run(spins, inputs)
    operators = reference.strings(spins.observables, spins.n_spins)
    expected = np.tensordot(densities, operators, ([1, 2], [2, 1])).real.reshape(len(inputs), -1)
    np.testing.assert_allclose(features, expected, atol=1e-11)
    np.testing.assert_allclose(spins.density_matrix(state), densities[-1], atol=1e-11)


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("decay", [0, (0.1, 0, 0.3)])
@pytest.mark.parametrize("monitor", [None, qr.Weak(0.6)])
def test_decay_and_back_action_are_the_definitions(monitor, decay, samples):
    spins = SPINS.replace(observables=AXES, monitor=monitor, decay=decay, samples=samples)
    features, state = spins.run(STATES[:8])
    np.testing.assert_allclose(features, reference.features(spins, STATES[:8]), atol=1e-9)
    if monitor:
        last = [reference.run(spins, STATES[:8], axis)[-1] for axis in "zxy"]
        np.testing.assert_allclose(spins.density_matrix(state), last, atol=1e-9)


def test_draws_have_their_ranges_and_follow_the_seed():
    draws = [qr.IsingSpins(coupling=3, field=2, disorder=0.5, seed=seed) for seed in range(200)]
    couplings = np.array([each.couplings[np.triu_indices(5, 1)] for each in draws])
    fields = np.array([each.fields for each in draws])
    np.testing.assert_allclose([couplings.min(), couplings.max()], [-1.5, 1.5], atol=0.02)
    np.testing.assert_allclose([fields.min(), fields.max()], [1.5, 2.5], atol=0.02)
    given = SPINS.replace(coupling=SPINS.couplings, field=SPINS.fields, disorder=0, seed=9)
    np.testing.assert_allclose(given.transform(NUMBERS), SPINS.transform(NUMBERS), atol=1e-12)


def test_shots_have_the_covariance_of_reading_all_spins_along_each_axis():
    spins = SPINS.replace(observables=AXES, samples=1, shots=20, mixed=False, decay=0.4)
    inputs = np.full(12_000, 0.3)
    density = reference.run(spins, inputs[:40])[-1]
    operators = np.array(reference.strings(AXES, 3))
    means = np.einsum("ij,kji->k", density, operators).real
    products = np.einsum("ij,ajk,bki->ab", density, operators, operators).real
    axes = np.repeat([name[0] for name in AXES], 3)
    expected = (products - np.outer(means, means)) * (axes[:, None] == axes)
    features = spins.transform(inputs)[40:]
    np.testing.assert_allclose(features.mean(axis=0), means, atol=0.01)
    np.testing.assert_allclose(20 * np.cov(features.T), expected, atol=0.06)


@pytest.mark.parametrize(
    ("axis", "shots", "decay"), [("z", 1, 0), ("x", 10, 0), ("y", 3, 0), ("z", 10**6, 0.2)]
)
def test_weak_records_have_the_moments_of_the_kraus_operators(axis, shots, decay):
    """All means and covariances of two steps of two samples, also between different times."""
    settings = {"observables": (axis, axis * 2), "monitor": qr.Weak(0.9), "decay": decay}
    spins = SPINS.replace(n_spins=2, samples=2, hold=1, coupling=4, shots=shots, **settings)
    outcomes = [[(t, q) for q in qubits] for t in range(4) for qubits in ([0], [1], [0, 1])]

    def moment(factors):
        powers = {each: factors.count(each) for each in factors}
        return reference.run(spins, STATES[:2], axis, powers)[-1].trace().real

    means = np.array([moment(each) for each in outcomes])
    products = np.reshape(
        [moment(a + b) for a, b in itertools.product(outcomes, repeat=2)], (12, 12)
    )
    covariance = products - np.outer(means, means)
    records = np.reshape(spins.transform([STATES[:2]] * 1500), (-1, 12))
    scale = np.sqrt(covariance.diagonal())
    scaled = np.sqrt(shots) * (records - means) / scale
    expected = covariance / np.outer(scale, scale)
    assert axis == "y" or np.abs(np.triu(expected, 3)).max() > 0.2  # correlations worth testing
    assert np.abs(scaled.mean(axis=0)).max() < 4 / np.sqrt(1500)
    pairs = scaled[:, :, None] * scaled[:, None]
    assert (np.abs(pairs.mean(axis=0) - expected) < 4.5 * pairs.std(axis=0) / np.sqrt(1500)).all()


def test_a_weak_measurement_lies_between_none_and_a_projective_one():
    free = SPINS.transform(NUMBERS[:20])
    np.testing.assert_allclose(
        SPINS.replace(monitor=qr.Weak(0)).transform(NUMBERS[:20]), free, atol=1e-11
    )
    strong = SPINS.replace(monitor=qr.Weak(1e6), shots=1)
    features, state = strong.run(NUMBERS[:20])
    np.testing.assert_allclose(np.abs(features), 1, atol=1e-4)
    last = np.einsum("ij,kji->k", strong.density_matrix(state), reference.strings("z", 3))
    np.testing.assert_allclose(last, features[-1, -6:-3], atol=1e-4)


def test_rewinding_replays_the_washout_from_rest():
    features = SPINS.replace(monitor=qr.Rewind(4)).transform(STATES[:9])
    expected = [reference.features(SPINS, STATES[max(t - 4, 0) : t + 1])[-1] for t in range(9)]
    np.testing.assert_allclose(features, expected, atol=1e-11)


@pytest.mark.parametrize("washout", [None, 0, 3, 50])
def test_measurement_time_counts_every_replay(washout):
    spins = SPINS.replace(observables=("z", "zz", "x"), shots=7)
    spins = spins if washout is None else spins.replace(monitor=qr.Rewind(washout))
    reach = 10 if washout is None else washout
    holds = sum(min(step, reach) + sample / 3 for step in range(10) for sample in (1, 2, 3))
    assert spins.measurement_time(10) == pytest.approx(7 * 2 * holds * spins.hold)
    assert spins.within(spins.measurement_time(10), 10).shots == 7
    online = spins.replace(monitor=qr.Weak(1)).within(1000, steps=10)
    assert (online.shots, online.measurement_time(10)) == (25, 1000)
    with pytest.raises(InputError, match="one shot of 10 steps takes"):
        spins.within(1, steps=10)


@pytest.mark.parametrize("changes", [{}, {"n_spins": 4}, {"decay": 0.1}, {"monitor": qr.Weak(0.5)}])
def test_memory_time_is_that_of_the_steps_channel(changes):
    spins = SPINS.replace(**changes)
    size, count = 2**spins.n_spins, spins.n_spins
    jumps = [np.sqrt(0.1) * reference.on(count, {j: np.eye(2, k=1)}) for j in range(count)]
    evolve = reference.channel(reference.hamiltonian(spins), jumps if spins.decay else [], 2 / 3)

    def step(matrix):
        matrix = reference.replaced(matrix, (2,) * count, 0, reference.encoded(0.3))
        for _ in range(3):
            matrix = evolve(matrix)
            for qubit in range(count if spins.monitor else 0):
                matrix = reference.weighed(matrix, qubit, "z", 0.5)
        return matrix.ravel()

    rates = np.linalg.eigvals([step(each) for each in np.eye(size**2).reshape(-1, size, size)])
    assert spins.memory_time(0.3) == pytest.approx(-2 / np.log(np.sort(abs(rates))[-2]), rel=1e-7)
    assert SPINS.replace(coupling=0).memory_time() == np.inf


def test_past_qubit_states_are_recalled_by_fidelity():
    task = qr.tasks.QubitRecall([0, 1, 100], mixed=True, train=1000, test=300)
    spins = qr.IsingSpins(observables=("x", "y", "z"), seed=0)
    _, data, estimate, scores = task.trial(qr.ReservoirComputer(spins), seed=0)
    true, found = data.x_test[:-1], qr.states.qubit(estimate[1:, 1])
    fidelities = [
        qutip.fidelity(*map(qutip.Qobj, pair)) ** 2 for pair in zip(true, found, strict=True)
    ]
    one_step = task.score(data.y_test[1:], estimate[1:])["fidelity"][1]
    assert one_step == pytest.approx(np.mean(fidelities), abs=1e-7)
    blind = task.score(data.y_test, 0 * estimate)["error"][0]
    assert scores["error"][0] < 0.01 * blind
    assert scores["error"][1] < 0.1 * blind
    assert scores["error"][2] > 0.9 * blind


def test_models_take_density_matrices_as_they_are():
    spins = SPINS.replace(observables=("x", "y", "z"))
    for states in (STATES, STATES.real):
        model = qr.ReservoirComputer(spins).fit(states[:200], qr.states.bloch(states[:200]))
        np.testing.assert_allclose(
            model.features(states[200:]), spins.transform(states)[200:], atol=1e-11
        )
    result = qr.compare(qr.ReservoirComputer(spins), qr.tasks.QubitRecall(1, train=300, test=50))
    assert (
        result["error"].sel(model="delay_line")
        < 1e-6
        < 0.4
        < result["error"].sel(model="polynomial")
    )


def test_models_take_a_small_overshoot_and_refuse_a_large_one():
    model = qr.ReservoirComputer(SPINS).fit(
        np.append(NUMBERS, [0, 1]) * 10, np.append(NUMBERS, [0, 1])
    )
    np.testing.assert_allclose(model.predict([10.5, -1]), model.predict([10, 0]), atol=1e-9)
    with pytest.raises(InputError, match="outside the range of training by 100%"):
        model.predict([5, 20])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([0.5, 1.01], "from 0 to 1.*row 1 holds 1.01"),
        ([-0.2], "from 0 to 1"),
        (np.zeros((3, 2)), "must have one number"),
        (np.array([np.eye(2) / 2, np.eye(2)]), "row 1 has a trace other than 1"),
        (np.array([[[0.5, 0.3], [0, 0.5]]]), "not Hermitian"),
        (np.array([[[0.5, 0.6j], [-0.6j, 0.5]]]), "negative eigenvalue"),
        (np.zeros((3, 4, 4)), "density matrices of shape"),
    ],
)
def test_what_no_qubit_can_encode_is_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        SPINS.transform(inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_spins": 12}, "from 1 to 11"),
        ({"n_spins": 1}, "no pairs"),
        ({"coupling": np.triu(np.ones((3, 3)), 1)}, "symmetric"),
        ({"observables": ("z", "zzz")}, "one or two letters"),
        ({"observables": "xy", "shots": 10}, "one axis"),
        ({"monitor": qr.Homodyne()}, "Weak"),
        ({"monitor": qr.Weak(0), "shots": 5}, "nothing but noise"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        SPINS.replace(**changes)


def test_diagnostics_keep_the_back_action_of_the_samples():
    weak = SPINS.replace(monitor=qr.Weak(1))
    np.testing.assert_allclose(weak.response([0.3])[0], weak.transform([0.3])[0, -6:])
    np.testing.assert_allclose(SPINS.response(STATES[:1])[0], SPINS.transform(STATES[:1])[0, -6:])
    assert SPINS.replace(coupling=0).populated_states(NUMBERS) == 2
    with pytest.raises(InputError, match="samples=3"):
        weak.time_trace(NUMBERS)


def test_qutips_density_matrices_are_inputs_and_kets_are_named():
    spins, states = qr.IsingSpins(n_spins=2, seed=0), [qutip.rand_dm(2, seed=n) for n in range(4)]
    expected = spins.transform(np.array([state.full() for state in states]))
    np.testing.assert_array_equal(spins.transform(states), expected)
    for kets in np.array([[0.6, 0.8j]]), [qutip.rand_ket(2, seed=0)]:
        with pytest.raises(InputError, match="not kets"):
            spins.transform(kets)


def test_memory_time_is_taken_midway_and_ends_with_a_rewind():
    spins = qr.IsingSpins(n_spins=3, seed=1)
    assert spins.memory_time() == spins.memory_time(0.5) > 2 * spins.hold
    assert spins.replace(monitor=qr.Rewind(1)).memory_time() == 2 * spins.hold
