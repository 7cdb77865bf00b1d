"""Tables as they are really saved give the clean file's numbers, or a message with the cause."""

import io

import numpy as np
import pandas as pd
import pytest

from qreverb.core import checks
from qreverb.errors import InputError, SizeError
from qreverb.files import follow_table, read_array, read_features, read_table

CLEAN = "date,x,y\n2024-01-13,1234.5,-0.25\n2024-01-14,2.125,3\n2024-02-01,7,4e-3\n"
NUMBERS = [[1234.5, -0.25], [2.125, 3], [7, 0.004]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "old mac with a title": ("Run 7\n\n" + CLEAN).replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "capitals": CLEAN.upper(),
    "units in names": CLEAN.replace("x,y", "X (mV),y [s]"),
    "row of units": CLEAN.replace("y\n", "y\n,mV,(counts)\n"),
    "group names": "when,signal,signal\n" + CLEAN,
    "title": "Run 7, second try\n\n" + CLEAN,
    "padded title": "Run 7,,\n,,\n" + CLEAN,
    "export details": "Shots,1000\nGain,2.5\nDate,2024-01-01\n\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "comments": "# a, b\n" + CLEAN.replace("3\n", "3\n% 1,2,3\n") + "// end\n",
    "commented header": "# " + CLEAN,
    "empty rows": "\n" + CLEAN.replace("25\n", "25\n\n  \n,,\n") + ",,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "dollars": CLEAN.replace(",1234", ",$1234").replace(",7,", ",$7,"),
    "minus sign": CLEAN.replace(",-", ",−"),
    "fortran": CLEAN.replace("4e-3", "4.0D-03"),
    "other dates": CLEAN.replace("2024-01-13", "13 Jan 2024").replace("2024-01-14", "14.01.2024"),
    "ruled header": "  RUN 7\n=====\n"
    + CLEAN.replace(",", "  ").replace("y\n", "y\n----  -- --\n"),
    "markdown": "| date | x | y |\n|---|--:|--:|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.splitlines()[1:]),
    "oscilloscope": CLEAN.replace("y\n", "y,Start,Increment\n,Volt,Volt,-1e-3,1e-5\n"),
    "units after spaces": CLEAN.replace("x,y", "x (mV),y [s]").replace(",", " "),
    "a title with a quote": '"Run 7\n' + CLEAN,
    "wrapped names": CLEAN.replace("x,y", '"x\n(mV)",y'),
    "footnotes": CLEAN + "\nSource: the lab\nSee also run 8,,\n",
    "remarks in the first row": CLEAN.replace("y\n", "y,note\n").replace("25\n", '25,"a\nb,c,d"\n'),
    "remarks": CLEAN.replace("y\n", "y,note\n").replace(",3\n", ',3,"lock, lost\nagain"\n'),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "run.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / "run.csv", **options)

    return read


@pytest.mark.parametrize("name", SAME)
def test_spellings_give_the_same_numbers(read, name):
    table = read(SAME[name])
    assert table.numbers(["x", "y"]).tolist() == table.numbers().tolist() == NUMBERS
    assert table.text(table.time)[2] == "2024-02-01"


ONLY_IN_FILES = {"old mac", "byte-order mark", "wrapped names", "footnotes", "oscilloscope"}


@pytest.mark.parametrize("name", [n for n in SAME if n not in ONLY_IN_FILES and "remarks" not in n])
def test_following_gives_the_same_numbers(name):
    text = io.StringIO(SAME[name], newline=None)
    assert [row.numbers()[0].tolist() for row in follow_table(text, "input", 2)] == NUMBERS


def test_following_does_not_read_ahead():
    lines = iter(["A title\n", "0;1\n", "1.5;2\n", "3,4\n"])
    assert next(follow_table(lines, "input", 2)).numbers().tolist() == [[1.5, 2]]
    assert list(lines) == ["3,4\n"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n2.5\n", [[1], [2.5]]),
        (
            "Length,5,,0.1,7\nUnit,V,,0.2,8\nGain,2,,0.3,9\n" + ",,,0.4,1\n" * 9,
            [[0.1, 7], [0.2, 8], [0.3, 9], *[[0.4, 1]] * 9],
        ),
        ("value\n1,5\n2\n", [[1.5], [2]]),
        ("Run 3\nsignal\n1\n2\n", [[1], [2]]),
        ("a,b\n1,5\n2,25\n", [[1, 5], [2, 25]]),
        ("1.5,2\n3,4\n", [[1.5, 2], [3, 4]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n4,5,6\n", [[0, 1, 2], [4, 5, 6]]),
        ("1,5 2,5\n3,5 4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("A long title here\n1 2\n3 4\n", [[1, 2], [3, 4]]),
        ("month,sold\nJan 2024,5\nFeb 2024,6\n", [[5], [6]]),
        ("Year,count\n1700,5\n1701,11\n", [[1700, 5], [1701, 11]]),
        (",0\n1821,269\n1822,321\n", [[1821, 269], [1822, 321]]),
        ("a;b\n1.234;0,5\n2;3\n", [[1234, 0.5], [2, 3]]),
        ("a;b\n1,5;0.5\n2;3\n", [[1.5, 0.5], [2, 3]]),
        ("t,name,v\n0,a b,1\n1,c,2\n", [[0, 1], [1, 2]]),
        ("v\n1\n# a note\n2\n", [[1], [2]]),
    ],
)
def test_small_tables(read, text, expected):
    assert read(text).numbers().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.125", ""), r"row 2 \(line 3\), column 'x': the value is missing"),
        (CLEAN.replace("1234.5,-0.25", "n/a,NaN"), r"row 1 \(line 2\), column 'x'.*missing"),
        (CLEAN.replace("1234.5,-0.25", "lost,lost"), r"row 1 .*'lost' is not a finite number"),
        (CLEAN.replace("2.125", "1e999"), "row 2.*inf"),
        ("a,b\n1,2\n#N/A,3\n4,5\n", r"row 2 \(line 3\), column 'a'.*#N/A"),
        ("NaN\n1\n2\n", r"row 1 \(line 1\), column 1"),
        ("1.5,\n1.5,2\n2.5,3\n", r"row 1 \(line 1\), column 2"),
        ("oops,1.5\n1.5,2\n2.5,3\n", "line 1 is neither a header"),
        ("1.5,2\n2.5,3\na,b\n3.5,4\n", "row 3.*'a' is not a finite number"),
        ("v\n1\n\n2\n", "line 3 is empty"),
        ('v\n1\n""\n2\n', "line 3 is empty"),
        ("v\n1\n2\nlost\n", "row 3.*'lost' is not a finite number"),
        ("a,b\n1,2\n3\n4,5\n", r"row 2 \(line 3\), column 'b': the value is missing"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "line 3 has too few cells"),
        ("a,b\n1,2\n3,4,5\n4,5\n", "line 3 has more cells"),
        ("a,b\n" + "1,2\n" * 50 + "1,2,3,4\n", "line 52"),
        ("a,b\n1,nan\n2,nan\n", "row 1.*column 'b': the value is missing"),
        ("a,b\n1,5 mV\n2,6 mV\n", "'5 mV' is not a finite number"),
        ("a,b\n1,(5)\n2,(6)\n", r"'\(5\)' is not a finite number"),
        ("a,b\n" + "1,\n" * 50 + "1,2\n", "row 1.*column 'b': the value is missing"),
        ("a;b\n" + "1;2\n" * 50 + "1;1.234\n", "row 51.*'1.234' may have a decimal mark"),
        (CLEAN + "Source: the lab, 2024, 7\n", "line 5 is no row of data"),
        ("a,b\n1.5,2\n2.5,1\nOVLD,\n", "line 4 is no row of data"),
        (CLEAN + "\nmin,max,mean\n0.5,11.5,6\n", "line 6.*'max' is not"),
        ("t,v\n167288799999200.12\n1672884000,197.42\n", "number|missing|decimal"),
        ("year,v\n1700,5,5\n1701,6,5\n", "line 1 is neither a header for 3 columns"),
        (CLEAN + "Total,1243.625,2.754\n", "line 5 is no row of data"),
        ("1,5\n2,25\n", "'1,5' may be one number with a decimal comma, or two"),
        ("a;b\n1,234;5\n", "'1,234' may have a decimal mark or a thousands mark"),
        ("a;b\n1.234;5\n", "'1.234' may have a decimal mark"),
        ("a;b\n1,5;1\n2.5;1\n", "row 2.*has the decimal mark '.', unlike"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n', "quote on line 3 is never closed"),
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(text).numbers()
    assert "run.csv" in str(caught.value)


def test_options_settle_what_is_ambiguous(read):
    assert read("1,5\n2,25\n", separator=",").numbers().tolist() == [[1, 5], [2, 25]]
    assert read("1,5\n2,25\n", decimal=",").numbers().tolist() == [[1.5], [2.25]]
    assert read("a;b\n1,234;5\n", decimal=".").column("a") == 1234
    assert read("a\tb\n1,234\t5\n", decimal=",", separator="tab").column("a") == 1.234


def test_columns_are_found_by_name(read):
    table = read("Sun Activity,n,N,gain (µV)\n1,2,3,4\n,5,6,7\n".encode("latin-1"))
    assert [table.find(name) for name in ("sun_activity", "n", "N", "GAIN", 2)] == [0, 1, 2, 3, 2]
    assert table.column("N").tolist() == [3, 6]
    with pytest.raises(InputError, match=r"no column 'm'\. It has: Sun Activity, n, N"):
        table.find("m")
    with pytest.raises(InputError, match="2 columns named 'a'"):
        read("a,a\n1,2\n").find("a")


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_and_numpy_write_comes_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(2, 90), rng.integers(2, 6))) * 10.0 ** rng.integers(
        -9, 9
    )
    separator, decimal = [(",", "."), (";", ","), ("\t", ",")][seed % 3]
    pd.DataFrame(values).to_csv(tmp_path / "a", sep=separator, decimal=decimal, index=seed % 2)
    np.savetxt(tmp_path / "b", values, header="Some notes\nover lines")
    for name in "ab":
        assert np.array_equal(read_array(tmp_path / name)[:, -values.shape[1] :], values)
        assert np.array_equal(read_features(tmp_path / name), values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("names", [["Température", "Débit"], ["°C", "t (µs)"], ["Preis €", "m²"]])
@pytest.mark.parametrize("n_rows", [1, 3000])
def test_names_survive_any_encoding(read, encoding, names, n_rows):
    mark = "\ufeff" * (encoding == "utf-16-be")
    table = read((mark + "\t".join(names) + "\r\n1.5\t2" * n_rows).encode(encoding))
    assert table.names == names
    assert table.numbers().tolist() == [[1.5, 2]] * n_rows


@pytest.mark.parametrize("name", ["pulse", "T", "step", "time", "phase"])
@pytest.mark.parametrize(
    "first", [np.arange(60) % 25, np.arange(60)[::-1], np.sin(np.arange(60) / 30)]
)
def test_an_array_has_every_number_in_the_files_order(tmp_path, name, first):
    values = np.c_[first, np.cos(np.arange(60))]
    np.savetxt(tmp_path / "a.csv", values, delimiter=",", header=f"{name},y", comments="")
    assert np.array_equal(read_array(tmp_path / "a.csv"), values)
    assert np.array_equal(read_array(f"{tmp_path}/a.csv:y,{name}"), values[:, ::-1])


def test_a_large_file_is_checked_to_its_end(read):
    """pandas reads it in pieces, each of which finds its own types."""
    rows = ["1234,5;2"] * 700_000
    rows[350_000], rows[-2] = "", "1.234,5;2"
    assert (read("\n".join(["a;b", *rows])).numbers() == np.tile([1234.5, 2], (699_999, 1))).all()
    rows[600_000] = "1;2;3"
    with pytest.raises(InputError, match="line 600002 has more cells"):
        read("\n".join(["a;b", *rows]))


def test_a_huge_file_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr(checks, "MAX_BYTES", 100)
    with pytest.raises(SizeError, match="NPY or HDF5"):
        read(CLEAN)


@pytest.mark.parametrize("first", [900, 995])
def test_counts_that_pass_a_thousand_with_a_point_get_a_question(read, first):
    counts = list(range(first, 1020))
    text = "\n".join(["day\tsold", *(f"{n}\t" + f"{n:,}".replace(",", ".") for n in counts)])
    with pytest.raises(InputError, match=r"'1\.000' may have a decimal mark or a thousands mark"):
        read(text).column("sold")
    assert read(text, decimal=",").column("sold").tolist() == counts
    assert read(text + "\n1020\t0.5").column("sold")[-2:].tolist() == [1.019, 0.5]
