"""Each format gives the numbers that its writer meant, or a message with the cause."""

import gzip
import stat
import sys
import zipfile
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from scipy import sparse

from qreverb.core import checks
from qreverb.errors import InputError, SizeError
from qreverb.files import read_array, read_features, read_labels, read_table
from qreverb.files.output import replacing

VALUES = np.random.default_rng(0).uniform(1, 9, (12, 2)).round(3)
FRAME = pd.DataFrame(VALUES, columns=["a", "b (m/s)"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_tdms(path, *groups, values=VALUES, properties=None):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment(
            [
                nptdms.ChannelObject(group, name, column.copy(), properties)
                for group in groups or ["run"]
                for name, column in zip(FRAME, values.T, strict=True)
            ]
        )


def write_ods(path):
    """As LibreOffice does, it ends with a million empty rows that are written once."""
    head = (f'office:value-type="string"><text:p>{name}</text:p' for name in FRAME)
    rows = [head, *([f'office:value-type="float" office:value="{v}"' for v in r] for r in VALUES)]
    cells = ("".join(f"<table:table-cell {c}></table:table-cell>" for c in row) for row in rows)
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    body += (
        '<table:table-row table:number-rows-repeated="1048563">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Run">{body}</table:table>')


WRITERS = {
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "a.xlsm": lambda path: FRAME.to_excel(path, index=False),
    "a.ods": write_ods,
    "a.parquet": FRAME.to_parquet,
    "a.tdms": write_tdms,
}


@pytest.mark.parametrize("name", WRITERS)
def test_tables_in_other_formats(name):
    WRITERS[name](name)
    assert np.array_equal(read_array(name), VALUES)
    assert np.array_equal(read_features(f"{name}:b (m/s),A"), VALUES[:, ::-1])
    assert read_table(name).names == list(FRAME)


@pytest.mark.parametrize("name", [*WRITERS, "a.nc"])
def test_a_file_cut_short_is_refused(name):
    WRITERS.get(name, FRAME[["a"]].to_xarray().to_netcdf)(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    with pytest.raises(InputError, match="cut short"):
        read_array(name)


@pytest.mark.parametrize("name", WRITERS)
def test_a_huge_table_is_refused(name, monkeypatch):
    WRITERS[name](name)
    monkeypatch.setattr(checks, "MAX_BYTES", 400)
    with pytest.raises(SizeError):
        read_array(name)


def test_a_long_packed_file_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr("qreverb.files.tables._UNPACKED_UNCHECKED", 10)
    Path("a.txt.gz").write_bytes(gzip.compress(b"1 2\n" * 9) + gzip.compress(b"3 4\n"))
    assert read_array("a.txt.gz").tolist() == [[1, 2]] * 9 + [[3, 4]]


@pytest.mark.parametrize(
    ("name", "library"),
    [("a.xlsx", "python_calamine"), ("a.parquet", "pyarrow.parquet"), ("a.tdms", "nptdms")],
)
def test_a_missing_library_is_named(name, library, monkeypatch):
    WRITERS[name](name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"qreverb\[files\]"):
        read_array(name)


def test_sheets_are_picked_by_name_unless_one_has_the_data():
    with pd.ExcelWriter("a.xlsx") as book:
        pd.Series(["Notes", "by us", 2024]).to_excel(
            book, sheet_name="Notes", index=False, header=False
        )
        FRAME.assign(typed="0,5").to_excel(book, sheet_name="Run 1", index=False)
    assert np.array_equal(read_array("a.xlsx"), np.c_[VALUES, np.full(12, 0.5)])
    with pd.ExcelWriter("a.xlsx", mode="a") as book:
        (2 * FRAME).to_excel(book, sheet_name="Run 2", index=False)
    with pytest.raises(InputError, match=r"several sheets\. Name one of Run 1, Run 2"):
        read_array("a.xlsx")
    assert np.array_equal(read_array("a.xlsx:run 2/a"), 2 * VALUES[:, :1])


def test_a_missing_value_has_its_place_in_any_table():
    holed = FRAME.astype("Float64").mask(VALUES[3, 0] == VALUES)
    holed.to_parquet("a.parquet")
    holed.to_excel("a.xlsx", startrow=2)
    for name, place in (("a.parquet", "row 4"), ("a.xlsx", r"row 4 \(line 7\)")):
        with pytest.raises(InputError, match=f"{place}, column 'a': the value is missing"):
            read_array(name)


def test_tdms_channels_are_scaled_and_grouped():
    scaling = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear"}
    scaling |= {"NI_Scale[0]_Linear_Slope": 1e-3, "NI_Scale[0]_Linear_Y_Intercept": 2.0}
    counts = np.round(1000 * VALUES).astype(np.int16)
    write_tdms("a.tdms", "run", "vacuum", values=counts, properties=scaling)
    np.testing.assert_allclose(read_array("a.tdms:vacuum"), VALUES + 2)
    np.testing.assert_allclose(read_array("a.tdms:run/a"), VALUES[:, :1] + 2)
    with pytest.raises(InputError, match="several groups"):
        read_array("a.tdms")


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.nc", {"engine": "scipy"}), ("a.nc", {"group": "run"}), ("a.h5", {"engine": "h5netcdf"})],
)
def test_packed_values_are_unpacked(name, options):
    packing = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 5.0, "_FillValue": -32767}
    holed = np.where(VALUES[3, 1] == VALUES, np.nan, VALUES)
    data = xr.Dataset({"x": (("t", "c"), VALUES), "holed": (("t", "c"), holed)}, {"t": range(12)})
    data.to_netcdf(name, encoding=dict.fromkeys(data, packing), **options)
    np.testing.assert_allclose(read_array(f"{name}:x"), VALUES)
    with pytest.raises(InputError, match="row 4, column 2: the value is missing"):
        read_array(f"{name}:holed")


def test_coordinates_are_no_data_unless_named():
    xr.Dataset({"x": ("t", VALUES[:, 0])}, {"t": np.arange(12) / 2}).to_netcdf("a.nc")
    assert np.array_equal(read_array("a.nc"), VALUES[:, 0])
    assert np.array_equal(read_array("a.nc:t"), np.arange(12) / 2)


def test_links_lead_to_their_targets():
    with h5py.File("b.h5", "w") as file:
        file["far"] = [4.0]
    with h5py.File("a.h5", "w") as file:
        file["real/data"], file["other/x"], file["other/gone"] = [1.0], [2.0], [3.0]
        file["x"], file["via"] = h5py.SoftLink("/real/data"), h5py.SoftLink("/real")
        file["twin"], file["gone"] = file["real/data"], h5py.SoftLink("/nowhere")
        file["outside"] = h5py.ExternalLink("b.h5", "far")
    names = "/x", "x", "X", "twin", "via/data", "outside"
    assert [read_array(f"a.h5:{name}").item() for name in names] == [1, 1, 1, 1, 1, 4]
    for name, cause in (("gone", "link to nothing"), ("/data", "no single"), ("real", "no single")):
        with pytest.raises(InputError, match=cause):
            read_array(f"a.h5:{name}")


def test_a_virtual_dataset_needs_all_its_sources():
    with h5py.File("part.h5", "w") as file:
        file["x"] = [1.0, 2.0]
    with h5py.File("a.h5", "w") as file:
        for name, size, source in (("whole", 2, "x"), ("half", 4, "x"), ("renamed", 2, "y")):
            layout = h5py.VirtualLayout((size,), float)
            layout[:2] = h5py.VirtualSource("part.h5", source, (2,))
            file.create_virtual_dataset(name, layout)
    assert read_array("a.h5:whole").tolist() == [1, 2]
    for name, cause in (("half", "has no source"), ("renamed", "part.h5:y, which is gone")):
        with pytest.raises(InputError, match=cause):
            read_array(f"a.h5:{name}")
    Path("part.h5").unlink()
    with pytest.raises(InputError, match="is gone"):
        read_array("a.h5:whole")


def test_matlabs_complex_and_sparse_arrays():
    eye = sparse.csc_matrix(np.eye(2))
    scipy.io.savemat("a.mat", {"run": {"iq": [1 + 2j, 3], "eye": eye}, "top": eye})
    with pytest.raises(InputError, match="real numbers, got complex"):
        read_array("a.mat:run.iq")
    for name in ("run.eye", "top"):
        assert np.array_equal(read_array(f"a.mat:{name}"), np.eye(2))


def test_matlabs_function_handles_are_no_numbers():
    samples = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    with pytest.raises(InputError, match="no array of numbers"):
        read_array(samples / "sqr.mat")


@pytest.mark.parametrize(
    "marks",
    [
        {"MATLAB_class": np.bytes_("function_handle")},
        {"MATLAB_class": np.bytes_("double"), "MATLAB_sparse": 2},
    ],
)
def test_the_parts_of_a_matlab_object_are_no_numbers(marks):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["s/data"], file["s/ir"] = [[1.0]], [[0]]
        file["s"].attrs.update(marks)
    for name in ("a.mat", "a.mat:s", "a.mat:data", "a.mat:s.ir"):
        with pytest.raises(InputError, match="array of numbers"):
            read_array(name)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o664, 0o600, 0o666, 0o444])
def test_a_replaced_file_keeps_its_mode(mode):
    Path("a").touch()
    Path("a").chmod(mode)
    with replacing("a") as draft:
        draft.write_text("new")
    assert (stat.S_IMODE(Path("a").stat().st_mode), Path("a").read_text()) == (mode, "new")


@pytest.mark.parametrize("is_packed", [False, True])
def test_of_an_older_matlab_file_only_what_fits_is_loaded(is_packed, monkeypatch):
    words, large = np.array(["on", "off"] * 5, object), np.zeros(10**4)
    scipy.io.savemat("beside.mat", {"x": large, "y": words}, do_compression=is_packed)
    scipy.io.savemat("within.mat", {"run": {"x": large, "y": words}}, do_compression=is_packed)
    assert read_labels("within.mat:run.y").tolist() == words.tolist()
    monkeypatch.setattr(checks, "MAX_BYTES", 10**4)
    assert read_labels("beside.mat:y").tolist() == words.tolist()
    for read in (read_labels, read_array):
        with pytest.raises(SizeError, match=r"within\.mat would need"):
            read("within.mat:run.y")


def test_accents_match_however_they_are_stored():
    rows = [f"{step},{word}" for step, word in enumerate(["été"] * 5 + ["e\u0301te\u0301"] * 5)]
    Path("a.csv").write_text("\n".join(["step,pe\u0301riode", *rows]), "utf-8")
    assert read_labels("a.csv:Période").tolist() == ["été"] * 10
