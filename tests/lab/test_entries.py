"""Records as labs keep them: an entry a step, unequal shots, padding, traces and I/Q samples."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import qreverb as qr
from qreverb.errors import InputError
from qreverb.lab import shots

RNG = np.random.default_rng(0)
MIXING = np.array([[30.0, 9], [0, 50]])
STEPS = [np.round(RNG.normal(size=(300 + 17 * (step % 3), 2)) @ MIXING) for step in range(24)]
VACUUM = np.round(RNG.normal(size=(4000, 2)) * [20, 40])
pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    return tmp_path


def covariances(steps, vacuum=VACUUM):
    scales = vacuum.std(axis=0, ddof=1)
    return [np.cov((step / scales).T)[np.triu_indices(len(scales))] for step in steps]


def save_text(path, values, header="a,b"):
    np.savetxt(path, values, "%.12g", ",", header=header, comments="")


def as_files(pattern, save, name):
    def store():
        for step, samples in enumerate(STEPS):
            save(pattern.format(step + 1), samples)
        np.save("run/vacuum.npy", VACUUM)
        return name

    return store


def as_groups(name):
    def store():
        with h5py.File("run.h5", "w") as file:
            file["vacuum"] = VACUUM
            for step, samples in enumerate(STEPS):
                file[f"steps/step_{step}/samples"] = samples
        return name

    return store


def as_structs():
    structs = np.array([(samples, 4.2) for samples in STEPS], [("samples", "O"), ("power", "O")])
    savemat("run.mat", {"steps": structs})
    return "run.mat:steps.samples"


def as_structs_of_version_7_3():
    with h5py.File("run.mat", "w", userblock_size=512) as file:
        members = [file.create_dataset(f"#refs#/{i}", data=s.T).ref for i, s in enumerate(STEPS)]
        file.create_group("steps").attrs["MATLAB_class"] = np.bytes_("struct")
        file["steps"].create_dataset("samples", (len(STEPS), 1), h5py.ref_dtype)[:, 0] = members
    return "run.mat:steps.samples"


def as_cells():
    savemat("run.mat", {"steps": np.array(STEPS, object)})
    return "run.mat"


def as_archive():
    np.savez("run.npz", *STEPS)
    return "run.npz"


def as_one_table():
    numbers = np.repeat(range(len(STEPS)), [len(samples) for samples in STEPS])
    save_text("run.csv", np.c_[numbers, np.concatenate(STEPS)], "step,a,b")
    return "run.csv"


def padded(value, steps=STEPS):
    return np.array([np.r_[s, np.full((400 - len(s), 2), value)] for s in steps])


LAYOUTS = {
    "folder": as_files("run/step{}.npy", np.save, "run"),
    "pattern": as_files("run/s_{}_2027.csv", save_text, "run/s_*.csv"),
    "members": as_files("run/{}.npz", lambda p, s: np.savez(p, x=s, y=[1]), "run/*.npz:x"),
    "dated": as_files("run/2027-01-02_10-{:02}-00.npy", np.save, "run"),
    "group": as_groups("run.h5:steps"),
    "dataset": as_groups("run.h5:samples"),
    "datasets": as_groups("run.h5:/steps/*/samples"),
    "structs": as_structs,
    "structs 7.3": as_structs_of_version_7_3,
    "cells": as_cells,
    "archive": as_archive,
    "table": as_one_table,
    "list": lambda: STEPS,
    "zeros": lambda: padded(0).astype(np.int16),
    "nan": lambda: padded(np.nan),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_unequal_steps_gives_numpys_covariances(layout):
    found = qr.files.read_features(LAYOUTS[layout](), vacuum=VACUUM)
    np.testing.assert_allclose(found, covariances(STEPS), rtol=1e-10)


def test_entries_follow_the_axes():
    turned = [samples.T for samples in STEPS]
    found = qr.files.homodyne_covariances(turned, vacuum=VACUUM, axes="steps,modes,shots")
    np.testing.assert_allclose(found, covariances(STEPS))
    single = qr.files.homodyne_covariances([samples[:, 0] for samples in STEPS], hbar=2)
    np.testing.assert_allclose(single[:, 0], [samples[:, 0].var(ddof=1) for samples in STEPS])


@pytest.mark.parametrize("padding", [0, np.nan])
def test_padding_is_no_count_of_photons(padding):
    steps = [RNG.poisson(0.7, (len(samples), 2)) + 0.0 for samples in STEPS]
    for step in steps:
        step[-1] = 1  # Zeros next to the padding could not be told from it.
    expected = [[np.mean((s == n).all(axis=1)) for n in np.ndindex(2, 2)] for s in steps]
    for record in (steps, padded(padding, steps)):
        np.testing.assert_allclose(qr.files.photon_probabilities(record, 2), expected)


def test_a_dark_step_is_no_padding():
    counts = np.zeros((2, 500, 1))
    counts[1, 0] = 1
    np.testing.assert_allclose(qr.files.photon_probabilities(counts, 2)[:, 1], [0, 0.002])


@pytest.mark.parametrize("where", [np.s_[3, 100:140], np.s_[3, 250:, 1], np.s_[3, :20]])
@pytest.mark.parametrize("value", [0, 7])
def test_a_stuck_channel_is_refused(where, value):
    record = np.array([samples[:300] for samples in STEPS])
    record[where] = value
    with pytest.raises(InputError, match=r"step 3.*nothing was measured"):
        qr.files.homodyne_covariances(record, hbar=2)


def test_a_file_a_step_may_hold_features_or_states():
    states = qr.states.random(12, seed=0)
    for step, state in enumerate(states):
        save_text(f"run/row{step}.csv", [state.ravel()], "a,b,c,d")
        np.save(f"run/state{step}.npy", state)
    np.testing.assert_allclose(qr.files.read_features("run/row*"), states.reshape(12, 4))
    for name in ("run/row*", "run/state*"):
        np.testing.assert_allclose(qr.files.read_states(name), states)
    with pytest.raises(InputError, match=r"mixes names like row\*.csv and state\*.npy"):
        qr.files.read_array("run")


def test_missing_and_unclear_steps_are_named(folder):
    with pytest.raises(InputError, match="no numbered files"):
        qr.files.read_array("run")
    name = LAYOUTS["folder"]()
    with pytest.raises(InputError, match="single shots"):
        qr.files.read_features(name)
    (folder / "run" / "step10.npy").unlink()
    with pytest.raises(InputError, match=r"step9.npy is followed by step11.npy"):
        qr.files.read_features(name, vacuum=VACUUM)
    for step, channel in np.ndindex(3, 2):
        np.save(f"run/s{step}_ch{channel}.npy", STEPS[step][:, channel])
    with pytest.raises(InputError, match="tells all its steps apart"):
        qr.files.read_features("run/s?_ch*", hbar=2)
    np.savez("channels.npz", ch1=VACUUM[:, 0], ch2=VACUUM[:, 1])
    with pytest.raises(InputError, match="Name one of ch1, ch2"):
        qr.files.read_array("channels.npz")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["2024-03-05_8", "2024-03-05_9", "2024-03-05_10"], None),
        (["20240305_235958", "20240305_235959", "20240306_000000"], None),
        (["t_101558", "t_101559", "t_101600"], None),
        (["p0.9_s1", "p0.2_s2", "p0.5_s3"], None),
        (["2024-03-05_0000", "2024-03-05_0001", "2024-03-05_0003"], "missing"),
        (["240305_01_000", "240305_01_001", "240305_01_003"], "missing"),
        (["s10000", "s10001", "s10003"], "missing"),
        (["31-01-2024_23-59-58", "31-01-2024_23-59-59", "01-02-2024_00-00-01"], "missing"),
        (["s", "s (1)", "s (2)"], "no number"),
    ],
)
def test_names_give_the_order_or_an_error(names, cause):
    for step, name in enumerate(names):
        np.save(f"run/{name}.npy", [step])
    if cause is None:
        assert qr.files.read_array("run").ravel().tolist() == [0, 1, 2]
    else:
        with pytest.raises(InputError, match=cause):
            qr.files.read_array("run")


def test_columns_go_by_name_in_every_entry_and_in_the_vacuum():
    for step, samples in enumerate(STEPS):
        save_text(f"run/{step}.csv", *((samples[:, ::-1], "B,A") if step % 2 else (samples,)))
    save_text("vacuum.csv", VACUUM[:, ::-1], "b,a")
    for read in (qr.files.homodyne_covariances, qr.files.read_features):
        np.testing.assert_allclose(read("run", vacuum="vacuum.csv"), covariances(STEPS))


def test_labviews_axis_is_no_mode(folder):
    head = "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\n***End_of_Header***\t\n\t\n"
    head += "Channels\t2\t\t\nX0\t0.0\t0.0\t\nDelta_X\t0.001\t0.001\t\n***End_of_Header***\t\t\t\n"

    def save(name, samples, period):
        rows = (f"{i % period / 1000:f}\t{a:f}\t{b:f}\n" for i, (a, b) in enumerate(samples))
        (folder / name).write_text(head + "X_Value\tch0\tch1\tComment\n" + "".join(rows))

    steps = [samples[:300] for samples in STEPS]
    save("run.lvm", np.concatenate(steps), 300)
    save("vacuum.lvm", VACUUM, 10**6)
    found = qr.files.read_features("run.lvm", vacuum="vacuum.lvm", shots=300)
    np.testing.assert_allclose(found, covariances(steps))
    save_text("run.csv", np.c_[np.arange(7200) % 300, np.concatenate(steps)], "tick,a,b")
    with pytest.raises(InputError, match=r"mode 0.*only rise"):
        qr.files.read_features("run.csv", hbar=2, shots=300)


ENVELOPE = np.exp(-((np.arange(12) - 5) ** 2) / 8)


@pytest.mark.parametrize("at_once", [2**22, 1000])
@pytest.mark.parametrize("weights", [ENVELOPE, ENVELOPE * np.exp(1.3j * np.arange(12))])
def test_traces_are_projected_on_the_temporal_mode(weights, at_once, monkeypatch):
    monkeypatch.setattr(shots, "_SAMPLES_AT_ONCE", at_once)
    traces, blank = RNG.normal(size=(5, 200, 2, 12)), RNG.normal(size=(900, 2, 12))
    steps, vacuum = ((each @ weights.conj()).view(float) for each in (traces, blank))
    expected, options = covariances(steps, vacuum), {"temporal_mode": weights, "means": False}
    np.save("mode.npy", weights)

    def joined(each):
        return each.swapaxes(-1, -2).reshape(*each.shape[:-3], -1, 2)

    for record, zero, more in (
        (traces, blank, {"axes": "steps,shots,modes,time"}),
        (list(traces), blank[None], {"axes": "steps,shots,modes,time"}),
        (traces.T, blank.T, {"axes": "time,modes,shots,steps", "temporal_mode": "mode.npy"}),
        (joined(traces), joined(blank), {}),
    ):
        found = qr.files.read_features(record, vacuum=zero, **options | more)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((3, 50, 2, 12), {"axes": "steps,shots,modes,time"}, "needs a temporal mode"),
        ((3, 50, 2, 12), {"temporal_mode": ENVELOPE}, "steps,shots,modes,time"),
        ((3, 48, 12), {"temporal_mode": ENVELOPE}, "steps,shots,time"),
        ((3, 50, 9), {"temporal_mode": ENVELOPE, "axes": "steps,shots,time"}, "traces of 9"),
        ((3, 48, 2), {"temporal_mode": 0 * ENVELOPE}, "not all 0"),
    ],
)
def test_traces_that_do_not_fit_are_named(shape, options, cause):
    with pytest.raises(InputError, match=cause):
        qr.files.read_features(RNG.normal(size=shape), hbar=2, **options)


def test_clipping_shows_in_the_raw_traces():
    traces = RNG.normal(size=(3, 600, 12)).clip(-2, 2)
    with pytest.raises(InputError, match="clipped"):
        qr.files.read_features(traces, hbar=2, temporal_mode=ENVELOPE, axes="steps,shots,time")


def test_complex_samples_give_their_means_and_then_their_covariances():
    record = (RNG.normal(size=(6, 500, 4)) + RNG.normal(size=(6, 1, 4))).view(complex)
    pairs = record.view(float)
    expected = np.hstack([pairs.mean(1), [np.cov(s.T)[np.triu_indices(4)] for s in pairs]])
    savemat("a.mat", {"iq": record})
    with h5py.File("a.h5", "w") as file:
        file["iq"] = record.view([("real", float), ("imag", float)])
    for given in (record, "a.mat", "a.h5"):
        np.testing.assert_allclose(qr.files.read_features(given), expected)
    np.testing.assert_allclose(qr.files.read_features(record, means=False), expected[:, 4:])
    np.testing.assert_allclose(qr.files.read_features(record.mean(axis=1)), expected[:, :4])
    with pytest.raises(InputError, match='Give axes "steps,shots"'):
        qr.files.read_features(record[..., 0])
    with pytest.raises(InputError, match="real numbers"):
        qr.files.read_array("a.mat")


def test_means_are_in_units_of_the_vacuum_and_from_its_zero():
    found = qr.files.homodyne_covariances(STEPS, vacuum=VACUUM + 100, means=True)
    means = [(s.mean(axis=0) - VACUUM.mean(axis=0) - 100) / VACUUM.std(0, ddof=1) for s in STEPS]
    np.testing.assert_allclose(found, np.hstack([means, covariances(STEPS)]))


WORDS = ["Cat", "dog", "dog", "Cat", "hot dog"] * 3


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(WORDS),
        "Run of Monday\n\nclass\r\n" + "\r\n".join(WORDS).replace("Cat", "CAT ", 1),
        "step;label\n" + "\n".join(f"{i};{word}" for i, word in reversed(list(enumerate(WORDS)))),
    ],
)
def test_labels_as_people_write_them(folder, text):
    (folder / "labels.csv").write_text(text, "utf-8-sig")
    assert qr.files.read_labels("labels.csv").tolist() == WORDS


def test_labels_in_arrays_and_as_numbers(folder):
    np.save("words.npy", WORDS)
    np.savez("words.npz", record=VACUUM, y=WORDS)
    savemat("cells.mat", {"y": np.array(WORDS, object)})
    savemat("structs.mat", {"steps": np.array([(w, 1.0) for w in WORDS], [("y", "O"), ("x", "O")])})
    with h5py.File("words.h5", "w") as file:
        file["run/y"] = WORDS
    for name in ("words.npy", "words.npz:y", "cells.mat", "structs.mat:steps.y", "words.h5:y"):
        assert qr.files.read_labels(name).tolist() == WORDS
    (folder / "kets.txt").write_text("|g>\n|G>\n" * 5)
    assert qr.files.read_labels("kets.txt").tolist() == ["|g>", "|G>"] * 5
    np.savetxt("numbers.txt", [0, 1, 1, 0, 2, 2], header="class")
    savemat("numbers.mat", {"y": [0.0, 1, 1, 0, 2, 2]})
    for name in ("numbers.txt", "numbers.mat"):
        assert list(map(str, qr.files.read_labels(name))) == list("011022")
    (folder / "two.csv").write_text("step,power,label\n0,1.5,a\n1,2.5,\n2,1.5,b")
    with pytest.raises(InputError, match=r"two\.csv:label"):
        qr.files.read_labels("two.csv")
    with pytest.raises(InputError, match="row 2: the label is missing"):
        qr.files.read_labels("two.csv:label")
