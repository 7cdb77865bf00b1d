"""Tables from files of any format."""

import gzip
from dataclasses import replace
from pathlib import Path
from typing import Any

import charset_normalizer

from qreverb.core import checks
from qreverb.files.frames import READERS, TOO_LARGE
from qreverb.files.opening import Source, locate, reading
from qreverb.files.table import Table
from qreverb.files.text import parse_table

# A table has too few letters to tell its language by, so none are sampled, and the first of these
# encodings that fits is taken.
_DECODING: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252", "latin_1"],
    "steps": 1,
    "chunk_size": 0,
}
_UNPACKED_UNCHECKED = 2**26  # bytes


def read_table(path: Source, *, separator: str | None = None, decimal: str | None = None) -> Table:
    """Read a table. What is ambiguous gets an error, and no row of data is dropped.

    Titles and notes above the header, a row of units, comment lines and empty rows are passed over.

    Args:
        path: The file, as for ``read_array``.
        separator: ",", ";", "|", "tab" or "space". By default it is found from the file.
        decimal: "." or ",". By default it is found from the numbers.

    Returns:
        A table. It has the ``names`` of its columns and of its ``time``, if it has one.
        ``column(name)`` gives numbers of shape (T,), ``numbers(names)`` of shape (T, n), and
        ``text(name)`` the cells as text.

    >>> np.savetxt("run.csv", ["Date;Gain", "3.1.2024;1,5"], "%s")
    >>> table = qr.files.read_table("run.csv")
    >>> table.column("gain"), table.text(table.time)
    (array([1.5]), ['3.1.2024'])
    """
    file, name = locate(checks.path("path", path))
    file.stat()  # A missing file is not a damaged one.
    if (suffix := file.suffix.lower()) in READERS:
        with reading(file):
            table, name = READERS[suffix](file, name, decimal)
    else:
        text, is_plain = decode(file)
        table = parse_table(text, str(file), separator, decimal, file if is_plain else None)
    wanted = [name] if name in table.names else name.split(",") if name else []
    return replace(table, picked=[table.find(each) for each in wanted])


def decode(file: Path) -> tuple[str, bool]:
    """Return a file's text, and whether the file holds just that in UTF-8."""
    if is_packed := file.suffix.lower() == ".gz":
        with reading(file), gzip.open(file) as stream:
            data = stream.read(_UNPACKED_UNCHECKED)
            # Seeking unpacks without keeping, and stops at the end.
            checks.memory(
                f"reading {file}", size := stream.seek(checks.MAX_BYTES // 8 + 1), TOO_LARGE
            )
            data = data if size == len(data) else gzip.decompress(file.read_bytes())
    else:
        checks.memory(f"reading {file} as text", file.stat().st_size, TOO_LARGE)
        data = file.read_bytes()
    text: Any = charset_normalizer.from_bytes(data, **_DECODING).best()
    return str(text), text.encoding == "utf_8" and not is_packed and file.is_file()
