import h5py
import numpy as np
import pytest
from scipy.io import savemat

import qreverb as qr
from qreverb.errors import InputError
from qreverb.files import containers
from qreverb.lab import shots

RNG = np.random.default_rng(0)
GAINS = np.array([300, 500, 200])
RAW = (RNG.normal(size=(7, 600, 3)) @ RNG.uniform(0.5, 1, (3, 3)) * GAINS + 900).astype(np.int16)
VACUUM = (RNG.normal(size=(5000, 3)) * GAINS - 40).astype(np.int16)
UNITS = VACUUM.var(axis=0, ddof=1)
EXPECTED = np.array(
    [(np.cov(s.T) / np.sqrt(np.outer(UNITS, UNITS)))[np.triu_indices(3)] for s in RAW]
)


def store(folder, kind, values):
    """Write values as each program would, and return the name to read them by."""
    path = folder / f"run.{kind.split('-')[0]}"
    if kind.startswith("npy"):
        np.save(path, np.asfortranarray(values.astype(">f4")) if "-" in kind else values)
        return path
    if kind.startswith("npz"):
        (np.savez_compressed if "-" in kind else np.savez)(path, other=[1], samples=values)
    elif kind == "mat":
        savemat(path, {"run": {"samples": values, "note": "text"}, "other": 1.0})
    else:
        with h5py.File(path, "w", userblock_size=512 * (kind == "mat-7.3")) as file:
            data = values.T if kind == "mat-7.3" else values
            file.create_dataset("run/samples", data=data, compression="gzip")
            file["other"] = [1]
    return f"{path}:Samples"


KINDS = ["npy", "npy-fortran", "npz", "npz-compressed", "h5", "mat", "mat-7.3"]


@pytest.mark.parametrize("at_once", [2**22, 2000, 400])
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_and_block_size_gives_numpys_covariances(tmp_path, monkeypatch, kind, at_once):
    monkeypatch.setattr(shots, "_SAMPLES_AT_ONCE", at_once)
    monkeypatch.setattr(containers, "_MAX_UNPACKED_BYTES", at_once)
    found = qr.files.homodyne_covariances(store(tmp_path, kind, RAW), vacuum=VACUUM)
    np.testing.assert_allclose(found, EXPECTED, rtol=1e-12)


def test_other_layouts(tmp_path):
    turned = qr.files.read_features(
        RAW.transpose(2, 0, 1), vacuum=VACUUM, axes="Modes, steps, shots"
    )
    np.testing.assert_allclose(turned, EXPECTED, rtol=1e-12)
    np.savetxt(tmp_path / "a.csv", RAW.reshape(-1, 3), "%d", ";", header="a;b;c", comments="Run\n")
    rows = qr.files.read_features(tmp_path / "a.csv", vacuum=VACUUM, shots=600)
    np.testing.assert_allclose(rows, EXPECTED, rtol=1e-12)


@pytest.mark.parametrize("n_modes", [1, 20])
def test_a_large_offset_costs_no_digits(n_modes):
    samples = RNG.normal(size=(2, 700, n_modes)) + 1e8
    expected = [np.atleast_2d(np.cov(step.T))[np.triu_indices(n_modes)] for step in samples]
    found = qr.files.homodyne_covariances(samples, hbar=1)
    np.testing.assert_allclose(found, 2 * np.array(expected), atol=1e-10)


def test_a_dark_record_is_taken_off_the_vacuum():
    found = qr.files.homodyne_covariances(RAW, vacuum=VACUUM, dark=VACUUM / 2)
    np.testing.assert_allclose(found, EXPECTED / 0.75, rtol=1e-12)


def with_value(values, index, value):
    changed = values.astype(type(value) if isinstance(value, float) else values.dtype)
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("record", "options", "cause"),
    [
        (RAW, {}, "single shots"),
        (RAW, {"vacuum": VACUUM, "hbar": 2}, "one scale"),
        (RAW, {"vacuum": VACUUM[:, :2]}, "must have shape"),
        (RAW.transpose(0, 2, 1), {"hbar": 2}, "another order"),
        (with_value(RAW, (4, 17, 2), np.nan), {"hbar": 2}, "step 4, shot 17, mode 2"),
        (with_value(RAW, 6, 0), {"hbar": 2}, "step 6.*unfinished"),
        (RAW.clip(-2048, 2047), {"hbar": 2}, "clipped"),
        (RAW, {"levels": 2}, "not a count of photons"),
        (with_value(EXPECTED, (2, 4), np.nan), {}, "row 3, column 5"),
    ],
)
def test_bad_records_are_named(record, options, cause):
    with pytest.raises(InputError, match=cause):
        qr.files.read_features(record, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_short_is_refused(tmp_path, kind):
    name = store(tmp_path, kind, RAW)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        qr.files.read_array(name)


def test_pickles_and_unclear_names_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="never unpickled"):
        qr.files.read_array(tmp_path / "a.npy")
    store(tmp_path, "h5", RAW)
    with pytest.raises(InputError, match="Name one of other, run/samples"):
        qr.files.read_array(tmp_path / "run.h5")


def test_counts_give_the_oscillators_probabilities():
    pair = qr.CoupledOscillators(frequencies=(0, 0.3), decay=1, drive=(0.9, 0.4), hold=2)
    means = pair.replace(measure="photons").transform([1, 0.3, 0.7])
    counts = RNG.poisson(means[:, None], (3, 200_000, 2)).astype(np.uint8)
    found = qr.files.photon_probabilities(counts, levels=3)
    np.testing.assert_allclose(found, pair.transform([1, 0.3, 0.7]), atol=4e-3)


@pytest.mark.parametrize(
    "arrange",
    [lambda s: s, lambda s: s.T, lambda s: s.reshape(9, -1), lambda s: s[:, *np.triu_indices(4)]],
)
def test_states_in_any_layout_and_convention(tmp_path, arrange):
    states = qr.states.random(9, 2, seed=0)
    np.save(tmp_path / "a.npy", arrange(qr.states.to_convention(states, order="xxpp", hbar=1)))
    found = qr.files.read_states(tmp_path / "a.npy", order="xxpp", hbar=1)
    np.testing.assert_allclose(found, states, atol=1e-12)


@pytest.mark.parametrize("scale", [1, 0.0123])
def test_clipping_shows_in_floats_too(scale):
    with pytest.raises(InputError, match="clipped"):
        qr.files.homodyne_covariances(scale * RAW.clip(None, 2000).astype(float), hbar=2)


def table(folder, header, rows):
    np.savetxt(folder / "a.csv", rows, "%.12g", ",", header=header, comments="")
    return folder / "a.csv"


@pytest.mark.parametrize("counter", ["step", "Pulse no.", "idx", "t (ns)"])
def test_counters_order_the_rows_and_channels_named_t_stay(tmp_path, counter):
    rows = np.c_[np.arange(7), EXPECTED][::-1]
    found = qr.files.read_features(table(tmp_path, f"{counter},T_1,T_2,T (V),T,R_1,R_2", rows))
    np.testing.assert_allclose(found, EXPECTED)


@pytest.mark.parametrize("name", ["pulse", "index", "T", "time of flight"])
def test_measured_columns_stay_whatever_their_name(tmp_path, name):
    rows = np.c_[np.sin(np.arange(60) / 20), np.arange(60) % 25]
    np.testing.assert_allclose(qr.files.read_features(table(tmp_path, f"{name},saw", rows)), rows)


def test_a_counter_with_no_known_name_gets_a_question(tmp_path):
    rows = np.c_[np.arange(20)[::-1], RNG.normal(size=20)]
    path = table(tmp_path, "n,a", rows)
    with pytest.raises(InputError, match="'n' only rises or only falls"):
        qr.files.read_features(path)
    np.testing.assert_allclose(qr.files.read_features(path, time="N"), rows[::-1, 1:])
    np.testing.assert_allclose(qr.files.read_features(path, time=False), rows)
    np.testing.assert_allclose(qr.files.read_features(f"{path}:n,a"), rows)


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["23:58:01", "23:59:30", "00:00:02", "00:07:00"], [0, 1, 2, 3]),
        (["00:07:00", "00:00:02", "23:59:30", "23:58:01"], [3, 2, 1, 0]),
        (["9.5.2024", "8.5.2024", "2.5.2024", "30.4.2024"], [3, 2, 1, 0]),
        (["2024-05-02", "2024-05-01", "2024-05-04", "2024-05-03"], [1, 0, 3, 2]),
        ([0.1, 0.2, 0.1, 0.2], [0, 1, 2, 3]),
    ],
)
def test_times_order_the_rows(tmp_path, times, order):
    (tmp_path / "a.csv").write_text("time,a\n" + "".join(f"{t},{i}\n" for i, t in enumerate(times)))
    assert qr.files.read_features(tmp_path / "a.csv").ravel().tolist() == order


def test_missing_and_repeated_steps_are_named(tmp_path):
    for steps, cause in (([0, 1, 2, 5], "2 is followed by 5"), ([0, 1, 1, 2], "step 1 has 2 rows")):
        with pytest.raises(InputError, match=cause):
            qr.files.read_features(table(tmp_path, "step,a", np.c_[steps, EXPECTED[:4, 0]]))


def test_states_whose_index_starts_again_are_not_interleaved(tmp_path):
    states = qr.states.random(8, seed=0)
    path = table(tmp_path, "index,a,b,c,d", np.c_[np.arange(8) % 4, states.reshape(8, 4)])
    with pytest.raises(InputError, match="2 rows for each index"):
        qr.files.read_states(path)
    np.testing.assert_allclose(qr.files.read_states(path, time=False), states)


def test_a_column_of_steps_gives_the_shots(tmp_path):
    rows = np.c_[np.tile(np.arange(600), 7), np.arange(7).repeat(600), RAW.reshape(-1, 3)]
    path = table(tmp_path, "shot,step,a,b,c", rows)
    np.testing.assert_allclose(qr.files.read_features(path, vacuum=VACUUM), EXPECTED)
    with pytest.raises(InputError, match="600 rows a step"):
        qr.files.read_features(path, vacuum=VACUUM, shots=300)


def test_states_are_read_by_the_names_of_their_elements(tmp_path):
    states = qr.states.random(9, seed=0)
    rows = np.c_[range(9), states[:, 1, 1], states[:, 0, 1], states[:, 0, 0]]
    np.testing.assert_allclose(
        qr.files.read_states(table(tmp_path, "step,V_pp,xp,X1X1", rows)), states
    )
