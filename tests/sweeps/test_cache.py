"""A cached result is the one that the call would give."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import qreverb as qr
from qreverb.gaussian import wishart
from qreverb.sweeps import cache as module
from qreverb.sweeps.cache import SweepCache
from tests.sweeps.cases import SHORT, small

NETWORK = qr.EchoStateNetwork(n_units=6, seed=0)


@pytest.mark.parametrize("limit", [0, 30_000, 2**27])
def test_random_calls_on_views_and_changing_buffers_give_what_plain_calls_do(limit, monkeypatch):
    monkeypatch.setattr(module, "MAX_KEPT_BYTES", limit)
    rng, cache, buffer = np.random.default_rng(0), SweepCache(), np.empty((8, 6))
    reservoirs = [
        qr.Measured(),
        NETWORK,
        NETWORK.replace(seed=1),
        qr.Chain([qr.Measured(), NETWORK]),
    ]
    views = [np.s_[:], np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[:, ::-1]]
    for _ in range(300):
        buffer[:] = np.random.default_rng(rng.integers(3)).random(buffer.shape)
        found, expected = buffer, buffer.copy()
        for _ in range(3):
            reservoir, view = reservoirs[rng.integers(4)], views[rng.integers(5)]
            found = cache.run(reservoir, found[view], None)[0]
            expected = reservoir.run(expected[view])[0]
            np.testing.assert_array_equal(found, expected)
        assert cache.n_bytes <= limit
    assert len(cache.numbers) == sum(len(entry.arrays) for entry in cache.entries.values())


def test_equal_descriptions_share_a_result_and_a_pickle_leaves_the_cache_behind():
    cache, inputs = SweepCache(), np.linspace(0, 1, 9)
    first = cache.run(NETWORK, inputs, None)[0]
    assert cache.run(NETWORK.replace(), inputs.copy(), None)[0] is first
    assert len(pickle.dumps(cache)) < 100


@pytest.mark.parametrize(
    "system",
    [
        qr.CoupledOscillators(frequencies=0, decay=1, drive=0.2, kerr=-0.1, hold=1, cutoff=9),
        qr.CoupledQubits(frequencies=(0, 0.2), coupling=0.3, decay=1, drive=0.2, hold=1),
    ],
)
def test_a_quantum_trajectory_serves_all_shots_and_delays(system, monkeypatch):
    def case(shots, delay):
        model = qr.ReservoirComputer(system.replace(shots=shots))
        return model, qr.tasks.DelayedRecall(delay, **SHORT)

    alone = qr.trial(*case(100, 1), seed=0).scores["error"]
    calls, kind = [], type(system.evolution)
    advance = kind.advance
    monkeypatch.setattr(kind, "advance", lambda *given: calls.append(1) or advance(*given))
    grid = {"shots": [10, 100, None], "delay": [0, 1]}
    result = qr.sweep(case, grid, realizations=1, seed=0, workers=1)
    assert result["error"].sel(shots=100, delay=1).item() == alone
    assert len(calls) == 2  # training and test


@dataclass(frozen=True, eq=False)
class Tampering(qr.tasks.Recall):
    """Writes into all that a fitted model shows."""

    def trial(self, model, seed=None):
        model, data, estimate, _ = super().trial(model, seed)
        for array in (model.link_.weights, model.readout_.weights, estimate, data.x_train):
            array *= 1 + self.delay
        return qr.tasks.Trial(model, data, estimate, {"error": model.predict(data.x_test).sum()})


def test_a_task_that_changes_its_model_does_not_change_the_next():
    def case(delay):
        return small()[0], Tampering("trace", delay, link_delay=0, **SHORT)

    result = qr.sweep(case, {"delay": [1, 2, 3]}, realizations=1, seed=0, workers=1)
    alone = [qr.trial(*case(delay), seed=0).scores["error"] for delay in (1, 2, 3)]
    assert result["error"].values.ravel().tolist() == alone


class Delegating(qr.tasks.Narma):
    """Writes into the data of one of our tasks."""

    def trial(self, model, seed=None):
        task = qr.tasks.MackeyGlass(**SHORT) if self.order == 2 else small()[1]
        found = task.trial(model, seed)
        for array in found.data[:4]:
            array *= 2
        return found


class Overwriting(qr.Ridge):
    def learn(self, design, targets):
        design.columns[:] *= 2
        targets *= 2
        return super().learn(design, targets)


@pytest.mark.parametrize("readout", [None, Overwriting(1.0)])
@pytest.mark.parametrize("task", [Delegating(2), Delegating(3), small()[1]])
def test_writing_into_data_and_features_does_not_reach_the_next_point(task, readout):
    def case(n_units):
        return qr.Cascade(NETWORK, NETWORK.replace(n_units=n_units), readout=readout), task

    result = qr.sweep(case, {"n_units": [3, 4]}, realizations=1, seed=0, workers=1)
    alone = [qr.trial(*case(n_units), seed=0).scores["error"] for n_units in (3, 4)]
    assert result["error"].values.ravel().tolist() == alone


def test_a_subclass_of_a_model_shares_its_reservoirs_work(monkeypatch):
    class Mine(qr.Cascade):
        pass

    calls, sample = [], wishart.sample_covariances
    monkeypatch.setattr(wishart, "sample_covariances", lambda *a: calls.append(1) or sample(*a))
    model = Mine(qr.GaussianLoop(n_modes=2), NETWORK)
    qr.sweep(lambda delay: (model, small(delay)[1]), {"delay": range(4)}, realizations=1, workers=1)
    assert len(calls) == 2
