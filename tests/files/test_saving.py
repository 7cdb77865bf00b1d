import copy
import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

import qreverb as qr
from qreverb.errors import InputError, QreverbError, SizeError
from qreverb.files import encoding, saving
from qreverb.files.tags import TAGS
from tests.core.test_contract import Leaky
from tests.files.samples import LOOP, NETWORK, NUMBERS, STATES, fitted

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def samples():
    return {name: (model, inputs) for name, model, inputs in fitted()}


@pytest.fixture
def path(tmp_path, samples):
    qr.save(samples["cascade"][0], tmp_path / "model.qrv")
    return tmp_path / "model.qrv"


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(encoding, "_registered", {})


def repack(path, change, seal=False):
    """Write the zip again, with valid checksums and, if ``seal``, a valid digest."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    digest = members.pop("sha256")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.writestr("sha256", saving._digest(archive, list(members)) if seal else digest)


def replacing(old, new):
    def change(members):
        assert old in members["model.json"]
        members["model.json"] = members["model.json"].replace(old, new)

    return change


def test_every_model_comes_back_whole(samples, tmp_path):
    for model, inputs in samples.values():
        qr.save(model, tmp_path / "a")
        loaded = qr.load(tmp_path / "a")
        assert vars(loaded).keys() == vars(model).keys()
        for series in (None, 0):
            found, expected = (each.stream(series).push(inputs) for each in (loaded, model))
            np.testing.assert_array_equal(found, expected)


def test_a_loaded_model_forecasts_and_trains_on(samples, tmp_path):
    model, inputs = samples["all"]
    qr.save(model, tmp_path / "a")
    both = [qr.load(tmp_path / "a") for _ in range(2)]
    both[1].fit_ = model.fit_
    forecasts = [each.partial_fit(inputs[:-1], inputs[1:]).forecast(5) for each in both]
    np.testing.assert_array_equal(*forecasts)


def test_a_stream_goes_on_in_a_new_process(samples, tmp_path):
    expected = {}
    for name, (model, inputs) in samples.items():
        live = model.stream()
        live.push(inputs[:4])
        qr.save(live, tmp_path / f"{name}.qrv")
        np.save(tmp_path / f"{name}.npy", inputs[4:])
        expected[name] = live.push(inputs[4:])
    script = (
        "import sys, numpy as np, qreverb as qr\n"
        "for name in sys.argv[1:]:\n"
        "    np.save(name, qr.load(name + '.qrv').push(np.load(name + '.npy')))"
    )
    subprocess.run([sys.executable, "-c", script, *expected], cwd=tmp_path, check=True)
    for name, outputs in expected.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), outputs)


def test_matrices_are_stored_and_not_drawn_again(samples, path):
    model, inputs = samples["cascade"]
    repack(path, replacing(b'"seed": 0', b'"seed": 7'), seal=True)
    repack(path, replacing(b'"seed": 1', b'"seed": 8'), seal=True)
    np.testing.assert_array_equal(qr.load(path).predict(inputs), model.predict(inputs))


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("file", sorted(STORED.glob("model-*/*.qrv")), ids=lambda file: file.stem)
def test_stored_files_of_every_format_still_give_their_outputs(file, saved_again, tmp_path):
    thing, record = qr.load(file), np.load(file.with_suffix(".npz"))
    if saved_again:
        qr.save(thing, tmp_path / "again")
        thing = qr.load(tmp_path / "again")
    live = thing if "stream" in file.stem else thing.stream()
    if "forecast" in record:
        np.testing.assert_allclose(live.forecast(50), record["forecast"], rtol=1e-6)
    found = live.push(record["inputs"])
    if found.dtype.kind == "U":
        assert found.tolist() == record["outputs"].tolist()
    else:
        np.testing.assert_allclose(found, record["outputs"], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", ["cascade", "two-loops", "all", "sequences"])
def test_a_model_of_format_1_goes_on_as_one_that_is_fitted_now(samples, name):
    (model, inputs), old = samples[name], qr.load(STORED / "model-1" / f"{name}.qrv")
    new = copy.copy(model)
    targets = ["up"] if name == "sequences" else [inputs]
    found, expected = (each.partial_fit([inputs], targets) for each in (old, new))
    np.testing.assert_allclose(
        *(m.predict([inputs], raw=True) for m in (found, expected)), atol=1e-5
    )
    assert old.fit_.trained.pipeline.names == new.fit_.trained.pipeline.names


def test_files_do_not_depend_on_the_names_of_classes(path):
    script = (
        "import sys, qreverb as qr; from qreverb.files.tags import TAGS\n"
        "for kind in TAGS.values(): kind.__name__ = 'Renamed'\n"
        "qr.save(qr.load(sys.argv[1]), sys.argv[1])"
    )
    before = zipfile.Path(path, "model.json").read_text()
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert zipfile.Path(path, "model.json").read_text() == before


@dataclass(frozen=True)
class Drawn(qr.Reservoir):
    """Has no seed, so only its exported state can bring its gains back."""

    @cached_property
    def gains(self):
        return np.random.default_rng().random(3)

    def run(self, inputs, state=None):
        return np.outer(inputs, self.gains), None

    def export_state(self):
        return {"gains": self.gains}

    def import_state(self, values):
        vars(self).update(values)


def test_own_types_can_give_and_take_their_state(path):
    qr.register(Drawn)
    qr.save(reservoir := Drawn(), path)
    np.testing.assert_array_equal(qr.load(path).transform([1.0]), reservoir.transform([1.0]))


def test_the_stored_files_of_this_format_hold_every_type():
    texts = [
        zipfile.Path(file, "model.json").read_text()
        for file in STORED.glob(f"model-{saving.FORMAT}/*.qrv")
    ]
    assert [name for name in TAGS if f'"{name}"' not in "".join(texts)] == []


def spread(states):
    return states[:, 0, 0] - states[:, 1, 1]


@pytest.mark.parametrize(
    ("own", "build", "inputs"),
    [
        (Leaky, lambda: qr.ReservoirComputer(Leaky(3)).fit(NUMBERS, NUMBERS), NUMBERS),
        (spread, lambda: qr.Smoother(LOOP, spread).fit(STATES), STATES),
        (
            Ridge,
            lambda: qr.ReservoirComputer(NETWORK, readout=Ridge()).fit(NUMBERS, NUMBERS),
            NUMBERS,
        ),
    ],
)
def test_own_types_need_registering(own, build, inputs, path):
    model, before = build(), path.read_bytes()
    with pytest.raises(InputError, match=f"{own.__name__} cannot be saved until"):
        qr.save(model, path)
    assert path.read_bytes() == before
    qr.register(own)
    qr.save(model, path)
    np.testing.assert_array_equal(qr.load(path).predict(inputs), model.predict(inputs))
    encoding._registered.clear()
    with pytest.raises(InputError, match=f"'{own.__name__}'.*register"):
        qr.load(path)


def test_what_needs_pickle_is_refused(path):
    qr.register(SVR)
    with pytest.raises(InputError, match="without pickle"):
        qr.save(qr.ReservoirComputer(NETWORK, readout=SVR()).fit(NUMBERS, NUMBERS), path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(saving, "_digest", None)
    with pytest.raises(TypeError):
        qr.save(LOOP, path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("change", "seal", "cause"),
    [
        (replacing(b'"format": 2', b'"format": 3'), False, "format 3, from a newer"),
        (replacing(b'"shots": 1000', b'"shots": 2000'), False, "altered"),
        (replacing(b'"cascade"', b'"os.system"'), True, "not one of qreverb's types"),
        (replacing(b'"n_units": 5', b'"n_units": 50'), True, "not those of 50 units"),
        (
            lambda m: m.update({"0.npy": m["0.npy"].replace(b"(2, 4, 4)", b"(9999999,)")}),
            True,
            "damaged",
        ),
        (lambda m: m.update({"0.npy": m["0.npy"].replace(b"'<f8'", b"'|O' ")}), True, "unpickled"),
        (lambda m: m.update({"model.json": b"[" * 10**5}), True, "damaged"),
    ],
)
def test_changed_files_are_refused(path, change, seal, cause):
    repack(path, change, seal)
    with pytest.raises(InputError, match=cause):
        qr.load(path)


def test_an_oversized_file_is_refused_unread(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("big.npy", b"")
        archive.getinfo("big.npy").file_size = 2**40
    with pytest.raises(SizeError, match="limit"):
        qr.load(path)


def test_random_damage_gives_the_same_model_or_an_error(samples, path):
    (model, inputs), intact, rng = samples["cascade"], path.read_bytes(), np.random.default_rng(0)
    expected, refused = model.predict(inputs), 0
    for attempt in range(400):
        damaged = bytearray(intact[: rng.integers(len(intact))] if attempt < 50 else intact)
        for place in rng.integers(len(intact), size=int(attempt >= 50)):
            damaged[place] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(qr.load(path).predict(inputs), expected)
        except QreverbError:
            refused += 1
    assert 300 < refused < 400


@pytest.mark.parametrize("name", ["smoother", "all"])
def test_any_description_loads_or_gets_an_error_of_ours(samples, path, name):
    rng, refused = np.random.default_rng(0), 0
    strange = [None, -1, 1e300, "x", [], {}, {"array": 0}, {"array": 10**6}, {"type": "chain"}]

    def scramble(members):
        node = manifest = json.loads(members["model.json"])
        while True:
            key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else 0
            key = "content" if node is manifest else key
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.1:
                break
            node = node[key]
        node[key] = strange[rng.integers(len(strange))]
        members["model.json"] = json.dumps(manifest)

    qr.save(samples[name][0], path)
    intact = path.read_bytes()
    for _ in range(150):
        path.write_bytes(intact)
        repack(path, scramble, seal=True)
        try:
            qr.load(path)
        except QreverbError:
            refused += 1
    assert refused > 75
