"""Long runs of small systems, against QuTiP's propagators."""

import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.quantum.solvers.lindblad import Lindblad


@pytest.mark.parametrize("seed", range(12))
def test_random_systems_follow_their_propagators(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    size, samples = 2 + seed // 4, int(rng.integers(1, 4))
    hamiltonian, drive, seen = (qutip.rand_herm(size, 1, seed=rng) for _ in range(3))
    jumps = [qutip.Qobj(0.2 * rng.normal(size=(size, size, 2)) @ [1, 1j]) for _ in range(seed % 3)]
    state, hold = qutip.rand_dm(size, seed=rng), rng.uniform(0.1, 3)
    levels = rng.uniform(-1, 2, 1 if seed == 5 else 7)
    picks = rng.integers(len(levels), size=400)
    system = qr.OpenSystem(
        hamiltonian=hamiltonian,
        drives=[drive],
        jumps=jumps,
        initial=state,
        observables=[seen],
        hold=hold,
        samples=samples,
    )
    with monkeypatch.context() as patch:
        patch.delattr(Lindblad, "run")
        features, last = system.run(levels[picks])
    steps = [(hold / samples * qutip.liouvillian(hamiltonian + u * drive, jumps)) for u in levels]
    steps, vector, expected = [each.expm().full() for each in steps], state.full().T.ravel(), []
    for pick in picks.repeat(samples):
        expected.append(seen.full().ravel() @ (vector := steps[pick] @ vector))
    np.testing.assert_allclose(features.ravel(), np.real(expected), atol=1e-10)
    np.testing.assert_allclose(system.density_matrix(last).T.ravel(), vector, atol=1e-10)


@pytest.mark.parametrize("outlier", [1, 30, 3000])
def test_short_chunks_continue_a_long_run_whatever_the_inputs_range(outlier):
    pair = qr.CoupledQubits(frequencies=(0.1, -0.2), coupling=0.3, decay=0.1, drive=0.3, hold=3)
    inputs = np.random.default_rng(0).random(500)
    inputs[7] = outlier
    early, state = pair.run(inputs[:490])
    chunks = np.vstack([early, pair.run(inputs[490:], state)[0]])
    both = pair.transform(np.c_[inputs, inputs])  # Two columns are never tabulated.
    np.testing.assert_allclose(chunks, both, atol=1e-9)


@pytest.mark.parametrize("drive", [(0.3, 0), (0.3, 0.3), (1e-4, 0.3)])
def test_chances_that_are_zero_or_equal_draw_the_same_shots_in_any_chunks(drive):
    pair = qr.CoupledQubits(frequencies=(0, 0), decay=0.5, drive=drive, hold=1, shots=100, seed=0)
    inputs = np.random.default_rng(0).random(300) * (np.arange(300) % 150 > 90)
    chunks, state = [], None
    for part in np.split(inputs, 10):
        features, state = pair.run(part, state)
        chunks.append(features)
    np.testing.assert_array_equal(np.vstack(chunks), pair.transform(inputs))
