"""Files of arrays, opened as records. NumPy's own formats are read here."""

import contextlib
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qreverb.core import InputError, checks
from qreverb.files.entries import choose
from qreverb.files.hdf5 import open_hdf5, open_netcdf
from qreverb.files.matlab import open_matlab
from qreverb.files.opening import reading
from qreverb.files.record import Record

_MAX_UNPACKED_BYTES = 2**26


@contextlib.contextmanager
def open_container(file: Path, name: str | None) -> Iterator[Record]:
    """Open the array of that name, or the only one."""
    with contextlib.ExitStack() as stack:
        with reading(file):
            record = OPENERS[file.suffix.lower()](file, name, stack)
        yield _guarded(file, record)


def _guarded(file: Path, record: Record) -> Record:
    """Name the file when a later read finds it damaged."""

    @contextlib.contextmanager
    def entry(step: int) -> Iterator[Record]:
        assert record.entry is not None
        with contextlib.ExitStack() as stack:
            with reading(file):
                one = stack.enter_context(record.entry(step))
            yield _guarded(file, one)

    return record._replace(read=reading(file)(record.read), entry=record.entry and entry)


def read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Return an NPY file in a zip, once its header is known to match its size."""
    size = archive.getinfo(name).file_size
    with archive.open(name) as member:
        _header(member, name, size)
        checks.memory(name, size / 8, "Uncompressed, it could be read in blocks")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def member_type(archive: zipfile.ZipFile, name: str) -> np.dtype[Any]:
    """Return the type of the elements of an NPY file in a zip."""
    with archive.open(name) as member:
        return np.dtype(_header(member, name, archive.getinfo(name).file_size)[2])


def _header(stream: IO[bytes], name: str, size: int) -> tuple[Any, ...]:
    """Return the shape, order and type of the NPY file of ``size`` bytes that begins here."""
    start, old = stream.tell(), npy.read_magic(stream) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
        stream
    )
    if dtype.hasobject:
        raise InputError(f"{name} holds Python objects, which are never unpickled")
    # More bytes may be further arrays, saved to the same open file. Their rows must not be lost.
    if (needed := stream.tell() - start + math.prod(shape) * dtype.itemsize) != size:
        raise ValueError(f"shape {shape} needs {needed} bytes, but there are {size}")
    return shape, "F" if fortran else "C", dtype


def _mapped(file: Path, source: str, start: int, size: int) -> Record:
    with file.open("rb") as stream:
        stream.seek(start)
        shape, order, dtype = _header(stream, source, size)
        offset = stream.tell()

    def whole() -> NDArray[Any]:
        return np.memmap(file, dtype, "r", offset, shape, order)

    # Pages stay in memory as long as their map does, so each block has a map of its own.
    return Record.of(source, whole())._replace(read=lambda index: np.asarray(whole()[index]))


def _open_npy(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    if name is not None:
        raise InputError(f"{file} holds one array with no name, but {name!r} was asked for")
    return _mapped(file, str(file), 0, file.stat().st_size)


def _open_npz(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    stream = stack.enter_context(file.open("rb"))
    archive = stack.enter_context(zipfile.ZipFile(stream))

    def open_one(name: str) -> Record:
        entry = archive.getinfo(f"{name}.npy")
        if entry.compress_type != zipfile.ZIP_STORED or entry.file_size <= _MAX_UNPACKED_BYTES:
            return Record.of(f"{file}:{name}", read_member(archive, entry.filename))
        # An entry begins with 30 bytes, which end with the lengths of two further fields.
        stream.seek(entry.header_offset)
        start = entry.header_offset + 30 + sum(struct.unpack("<26xHH", stream.read(30)))
        return _mapped(file, f"{file}:{name}", start, entry.file_size)

    names = [each.removesuffix(".npy") for each in archive.namelist() if each.endswith(".npy")]
    return choose(file, name, names, open_one)


OPENERS: dict[str, Callable[[Path, str | None, contextlib.ExitStack], Record]] = {
    ".npy": _open_npy,
    ".npz": _open_npz,
    ".mat": open_matlab,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), open_hdf5),
    **dict.fromkeys((".nc", ".nc4"), open_netcdf),
}
