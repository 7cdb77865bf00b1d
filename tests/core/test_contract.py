from dataclasses import dataclass

import numpy as np
import pytest

import qreverb as qr

STATES = qr.states.random(400, seed=0)
NUMBERS = np.random.default_rng(0).random(400)
DISPLACED = qr.states.displaced(STATES, np.c_[NUMBERS, -NUMBERS])
LOOP, NETWORK = qr.GaussianLoop(n_modes=3, seed=0), qr.EchoStateNetwork(n_units=20, seed=1)
MODES = {"frequencies": (0.1, -0.2), "coupling": 0.3, "decay": 0.4, "drive": 0.2, "hold": 2}
FLIP = np.array([[0, 1], [1, 0]])
QUBITS = qr.states.qubit(NUMBERS[:120].reshape(-1, 3))
SPINS = qr.IsingSpins(n_spins=4, seed=0)
KERR = qr.CoupledOscillators(**MODES, kerr=-0.2, samples=2, seed=0)
RESET = qr.OpenSystem(
    hamiltonian=np.kron(FLIP, FLIP), drives=np.diag(range(4)), hold=1, reset=qr.Reset(1), seed=0
)


@dataclass(frozen=True)
class Leaky(qr.Reservoir):
    """A reservoir as a user would write it."""

    seed: int = 0

    def run(self, inputs, state=None):
        rates = np.random.default_rng(self.seed).random(4)
        level, features = np.zeros(4) if state is None else state, np.empty((len(inputs), 4))
        for step, value in enumerate(inputs):
            features[step] = level = rates * level + np.sum(value)
        return features, level


@pytest.mark.parametrize(
    ("reservoir", "inputs"),
    [
        (LOOP, STATES),
        (LOOP.replace(shots=None, loss=0.1, efficiency=0.8), STATES),
        (LOOP.replace(shots=3), qr.states.random(400, 2, seed=0)),
        (LOOP.replace(lags=2, loss=0.1, efficiency=0.8), STATES),
        (LOOP.replace(lags=1, detection="heterodyne", shots=None), DISPLACED),
        (LOOP.replace(lags=3, input_delays=[2]), DISPLACED),
        (LOOP.replace(input_delays=[0, 1]), qr.states.random(400, 2, seed=0)),
        (qr.GaussianNetwork(n_modes=3, seed=0), DISPLACED),
        (qr.Encoded(LOOP, "displacement"), NUMBERS),
        (qr.Encoded(LOOP, qr.states.squeezed_thermal), NUMBERS),
        (NETWORK, NUMBERS),
        (NETWORK.replace(n_units=100, leak_rate=0.5), NUMBERS),
        (NETWORK.replace(activation="softplus", scaling="norm"), STATES),
        (qr.SideBySide([LOOP, LOOP, NETWORK]), STATES),
        (qr.Chain([LOOP, NETWORK]), STATES),
        (qr.Cascade(LOOP, NETWORK).fit(STATES, STATES).as_reservoir(), STATES),
        (qr.CoupledOscillators(**MODES), NUMBERS),
        (qr.CoupledOscillators(**MODES, samples=3, shots=100), NUMBERS.reshape(-1, 2)),
        (qr.CoupledOscillators(**MODES, kerr=-0.1, samples=2), NUMBERS * np.linspace(0, 2, 400)),
        (qr.CoupledOscillators(**MODES, dephasing=0.1, cutoff=12, shots=100), NUMBERS[:40]),
        (qr.CoupledQubits(**MODES, shots=100), NUMBERS),
        (qr.OpenSystem(hamiltonian=FLIP, drives=FLIP, observables=FLIP, hold=1, shots=9), NUMBERS),
        (SPINS, NUMBERS),
        (SPINS.replace(observables=("x", "yy", "z"), shots=50), NUMBERS.round()),
        (SPINS.replace(decay=0.1), QUBITS),
        (SPINS.replace(monitor=qr.Weak(0.5), observables=("x", "zz"), shots=3), QUBITS),
        (SPINS.replace(monitor=qr.Weak(0.5), samples=1, shots=10**6), NUMBERS),
        (SPINS.replace(monitor=qr.Rewind(3), shots=100), QUBITS),
        (RESET, NUMBERS[:40]),
        (RESET.replace(shots=1, initial=np.eye(4) / 4), NUMBERS[:40]),
        (RESET.replace(shots=2000, reset__to="input"), NUMBERS[:40]),
        (RESET.replace(shots=9, jumps=np.eye(4, k=1), monitor=qr.PhotonCounting()), NUMBERS[:40]),
        (KERR.replace(monitor=qr.Homodyne(0.8), shots=1), NUMBERS[:100] * np.linspace(0, 3, 100)),
        (KERR.replace(monitor=qr.PhotonCounting(0.8), shots=10**4), NUMBERS[:8]),
        (KERR.replace(monitor=qr.Heterodyne()), NUMBERS[:40]),
        (KERR.replace(monitor=qr.PhotonCounting(), shots=5, kerr=0), NUMBERS),
        (KERR.replace(monitor=qr.Rewind(1), measure="photons", shots=20), NUMBERS[:20]),
        (KERR.replace(measure="photons", shots=20), NUMBERS[:100] * np.linspace(0, 3, 100)),
        (KERR.replace(measure="quadratures", squeezing=0.05j, shots=20), NUMBERS[:20]),
        (KERR.replace(kerr=-1e-3, drive=1.5, shots=20), NUMBERS[:20]),
        (KERR.replace(approximation="mean_field", shots=20), NUMBERS),
        (KERR.replace(approximation="mean_field", monitor=qr.PhotonCounting()), NUMBERS),
        (KERR.replace(approximation="cumulants", kerr=0.01, measure="photons", shots=9), NUMBERS),
        (qr.CoupledQubits(**MODES, monitor=qr.Heterodyne(), shots=10), NUMBERS[:40]),
        (qr.Feedback(SPINS.replace(shots=100)), NUMBERS[:100]),
        (qr.Feedback(KERR.replace(monitor=qr.Homodyne(), shots=1), 0.1), NUMBERS[:40]),
        (qr.Feedback(LOOP), NUMBERS[:40].reshape(-1, 2)),
        (qr.Feedback(Leaky(), 0.01), NUMBERS),
        (Leaky(), NUMBERS),
    ],
)
def test_reservoirs_keep_the_contract(reservoir, inputs):
    qr.testing.check_reservoir(reservoir, inputs)


class Forgetful(Leaky):
    def run(self, inputs, state=None):
        return super().run(inputs)


class Unseeded(Leaky):
    def run(self, inputs, state=None):
        features, state = super().run(inputs, state)
        return features + np.random.default_rng().random(), state


class Overwriting(Leaky):
    def run(self, inputs, state=None):
        inputs *= 2
        return super().run(inputs, state)


class Mutating(Leaky):
    def run(self, inputs, state=None):
        features, after = super().run(inputs, state)
        if state is not None:
            state[:] = after
        return features, after


class NeverEmpty(Leaky):
    def run(self, inputs, state=None):
        features, state = super().run(inputs, state)
        return features if len(features) else np.empty(0), state


@pytest.mark.parametrize(
    ("broken", "rule"),
    [
        (Forgetful, "chunks must equal"),
        (Unseeded, "second run"),
        (Overwriting, "change its inputs"),
        (Mutating, "change the state"),
        (NeverEmpty, "empty chunks"),
    ],
)
def test_broken_reservoirs_are_caught(broken, rule):
    with pytest.raises(AssertionError, match=rule):
        qr.testing.check_reservoir(broken(), NUMBERS)


def test_own_reservoir_works_in_models_and_is_redrawn():
    task = qr.tasks.Recall("trace", 1, inputs=STATES)
    model = qr.Cascade(Leaky(), qr.SideBySide([Leaky(), NETWORK]))
    assert len(set(qr.evaluate(model, task, realizations=3, seed=0)["error"].values)) == 3
    assert qr.trial(model, task, seed=0).model.first.seed != 0


def test_an_annotation_that_only_a_type_checker_knows_is_left_alone():
    class Doubler(qr.Reservoir):
        def __init__(self, gain: Tensor = 2):  # noqa: F821
            self.gain = gain

        def run(self, inputs, state=None):
            return self.gain * np.reshape(inputs, (-1, 1)), None

    assert Doubler().replace(gain=3).transform([1]) == 3


@pytest.mark.parametrize("kind", [qr.GaussianLoop, qr.GaussianNetwork, qr.IsingSpins])
def test_the_label_of_exact_features_in_a_sweep_is_taken_back_as_shots(kind):
    assert kind(shots=np.float64("inf")).shots is None
