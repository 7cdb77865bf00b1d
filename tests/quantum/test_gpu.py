"""Each test runs with NumPy standing in for CuPy, and again on a card if this machine has one."""

import gc
import pickle
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import qutip
from scipy import sparse

import qreverb as qr
from qreverb.errors import InputError, QreverbError
from qreverb.quantum.solvers import closed, kraus
from tests.reference import spins as reference

RNG = np.random.default_rng(0)
NUMBERS = RNG.random(12)
STATES = qr.states.qubit(RNG.normal(0, 0.5, (12, 3)))  # some pure, and some mixed
SPINS = qr.IsingSpins(n_spins=4, disorder=0.3, samples=3, hold=2, seed=1)
AXES = ("z", "xx", "y", "zz", "x", "yy")
TASK = qr.tasks.Narma(2, washout=10, train=80, test=20)
RESET = qr.Reset((2, 0), to="input")
FED = qr.OpenSystem(hamiltonian=qutip.rand_herm([2, 3, 2], seed=0), hold=1, reset=RESET)


@pytest.fixture
def stand_in(monkeypatch):
    """Return CUDA's runtime, as a CuPy that is NumPy shows it."""
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (2**34, 2**34))
    cupy = ModuleType("cupy")
    cupy.__getattr__ = lambda name: getattr(np, name)
    cupy.ndarray = type("ndarray", (), {})  # Other libraries ask whether an array is CuPy's.
    cupy.cuda, cupy.asnumpy = SimpleNamespace(runtime=runtime), np.asarray
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", sparse)
    return runtime


@pytest.fixture
def card():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("no GPU")
    return cupy


@pytest.fixture(params=["stand_in", "card"])
def gpu(request, monkeypatch):
    """Batches are short, so that each run takes several."""
    request.getfixturevalue(request.param)
    monkeypatch.setattr(closed, "_MOST_STEPS", 5)


@pytest.mark.parametrize("inputs", [NUMBERS, STATES])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"observables": (*AXES, "xy"), "mixed": True},
        {"observables": "x", "samples": 1, "n_spins": 1},
        {"observables": AXES, "coupling": 0},
        {"observables": AXES, "monitor": qr.Weak(0.6), "samples": 1, "n_spins": 2},
        {"observables": "zz", "monitor": qr.Weak(0.6), "samples": 7, "n_spins": 2},
    ],
)
def test_features_are_the_definitions(gpu, monkeypatch, changes, inputs):
    monkeypatch.delattr(kraus, "advance")  # Nothing may fall back to the CPU's kernel.
    spins = SPINS.replace(device="gpu", **changes)
    features, state = spins.run(inputs)
    assert type(features) is type(state.quantum) is np.ndarray
    np.testing.assert_allclose(features, reference.features(spins, inputs), atol=1e-11)
    last = reference.run(spins, inputs, spins.monitor and "z")[-1]
    found = spins.density_matrix(state).reshape(-1, *last.shape)[0]
    np.testing.assert_allclose(found, last, atol=1e-11)


@pytest.mark.parametrize(
    ("system", "inputs"),
    [
        (SPINS.replace(shots=50), NUMBERS.round()),
        (SPINS.replace(shots=1000, observables=AXES), STATES),
        (SPINS.replace(shots=50, monitor=qr.Rewind(2)), NUMBERS),
        (FED.replace(initial=qutip.rand_dm([2, 3, 2], seed=0)), STATES.reshape(6, 2, 2, 2)),
        (FED.replace(shots=50, samples=2), NUMBERS),
    ],
)
def test_a_run_with_its_shots_is_the_cpus_and_can_change_sides(gpu, system, inputs):
    expected, moved = system.transform(inputs), system.replace(device="gpu")
    np.testing.assert_allclose(moved.transform(inputs), expected, atol=1e-11)
    chunks, state = [], None
    for each, chunk in zip([moved, moved, system, moved], np.split(inputs, [1, 1, 4]), strict=True):
        features, state = each.run(chunk, state)
        chunks.append(features)
    np.testing.assert_allclose(np.vstack(chunks), expected, atol=1e-11)


def test_diagnostics_and_scores_are_the_cpus(gpu):
    spins = SPINS.replace(n_spins=2, device="gpu")
    assert spins.memory_time() == pytest.approx(spins.replace(device="cpu").memory_time())
    ours, cpus = (
        qr.evaluate(each, TASK, realizations=2, seed=0, workers=1)["error"]
        for each in (spins.replace(shots=100), spins.replace(shots=100, device="cpu"))
    )
    np.testing.assert_allclose(ours, cpus, rtol=1e-9)


def test_what_a_gpu_stored_serves_without_one(gpu, tmp_path, monkeypatch):
    spins, options = SPINS.replace(device="gpu"), {"seed": 0, "workers": 1, "realizations": 2}
    model = qr.ReservoirComputer(spins, readout=qr.Ridge(1e-3)).fit(NUMBERS, NUMBERS**2)
    qr.save(model, tmp_path / "model.qrv")
    expected = model.predict(NUMBERS)
    stored = qr.evaluate(spins, TASK, checkpoint=tmp_path / "jobs", **options)
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_allclose(qr.load(tmp_path / "model.qrv").predict(NUMBERS), expected, 1e-9)
    monkeypatch.delattr(kraus, "advance")  # No job may run again.
    assert qr.evaluate(SPINS, TASK, checkpoint=tmp_path / "jobs", **options).identical(stored)


def test_a_pickle_holds_nothing_of_the_card(gpu):
    features = (spins := SPINS.replace(device="gpu")).transform(NUMBERS)
    pickled = pickle.dumps(spins)
    assert b"cupy" not in pickled
    np.testing.assert_allclose(pickle.loads(pickled).transform(NUMBERS), features, atol=1e-13)


@pytest.mark.parametrize(
    ("changes", "inputs"),
    [
        ({"n_spins": 9, "observables": AXES}, STATES),
        ({"n_spins": 9, "observables": ("x", "zz"), "shots": 1000}, NUMBERS),
        ({"n_spins": 9, "monitor": qr.Weak(0.3)}, NUMBERS),
        ({"n_spins": 10, "shots": 1000, "mixed": True}, NUMBERS),
        ({"n_spins": 11}, NUMBERS[:5]),
    ],
)
def test_large_systems_are_the_cpus_and_give_their_memory_back(card, changes, inputs):
    spins = SPINS.replace(**changes)
    gc.collect()
    used = card.get_default_memory_pool().used_bytes()
    features, state = spins.replace(device="gpu").run(inputs)
    assert card.get_default_memory_pool().used_bytes() == used
    expected, last = spins.run(inputs)
    np.testing.assert_allclose(features, expected, atol=1e-11)
    np.testing.assert_allclose(state.quantum, last.quantum, atol=1e-11)


@pytest.mark.parametrize(
    ("system", "changes", "message"),
    [
        (SPINS, {"device": "cuda"}, "one of cpu, gpu"),
        (SPINS, {"decay": 0.1}, "no decay"),
        (SPINS, {"monitor": qr.Weak(1), "shots": 10}, "single shots"),
        (FED, {"drives": FED.hamiltonian}, "no decay, jumps or drives"),
        (FED, {"jumps": FED.hamiltonian}, "no decay, jumps or drives"),
        (FED, {"shots": 10}, "single shots"),
        (SPINS, {}, "needs CuPy.*gpu. extra"),
    ],
)
def test_what_cannot_use_a_gpu_is_refused_at_once(monkeypatch, system, changes, message):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=message):
        system.replace(**{"device": "gpu"} | changes)


def _no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"getDeviceCount": _no_driver}, "no NVIDIA card.*InsufficientDriver"),
        ({"memGetInfo": lambda: (2**20, 2**34)}, "GiB free"),
    ],
)
def test_a_missing_or_full_card_is_named_and_can_be_resumed(stand_in, tmp_path, fault, message):
    spins, sound = SPINS.replace(device="gpu"), dict(vars(stand_in))
    options = {"realizations": 2, "seed": 0, "workers": 1, "checkpoint": tmp_path}
    vars(stand_in).update(fault)
    with pytest.raises(QreverbError, match=message):
        qr.evaluate(spins, TASK, **options)
    vars(stand_in).update(sound)
    assert np.isfinite(qr.evaluate(spins, TASK, **options)["error"]).all()
