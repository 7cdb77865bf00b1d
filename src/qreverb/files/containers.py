"""NPY, NPZ, HDF5 and MATLAB files, opened as records."""

import contextlib
import math
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qreverb import checks
from qreverb.errors import InputError, QreverbError
from qreverb.files import cells
from qreverb.files.record import Record

DAMAGE = (
    *(ValueError, TypeError, LookupError, OverflowError, RuntimeError, OSError, EOFError),
    *(SyntaxError, TokenError, struct.error, zipfile.BadZipFile, zlib.error),
)
"""What the libraries raise on a file that is not what it claims to be."""

_MAX_UNPACKED_BYTES = 2**26
_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


@contextlib.contextmanager
def open_container(file: Path, name: str | None) -> Iterator[Record]:
    """Open the array of that name, or the only one."""
    with contextlib.ExitStack() as stack:
        with _reading(file):
            record = OPENERS[file.suffix.lower()](file, name, stack)
        yield record._replace(read=_reading(file)(record.read))


def read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Return an NPY file in a zip, once its header is known to match its size."""
    size = archive.getinfo(name).file_size
    with archive.open(name) as member:
        _header(member, name, size)
        checks.memory(name, size / 8, "Uncompressed, it could be read in blocks")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (QreverbError, PermissionError):
        raise
    except DAMAGE as error:
        raise InputError(
            f"{file} is damaged, cut short, or not a {file.suffix} file of numbers: {error}"
        ) from error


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
    with file.open("rb") as stream, zipfile.ZipFile(stream) as archive:
        names = [each.removesuffix(".npy") for each in archive.namelist() if each.endswith(".npy")]
        name = _pick(file, name, names)
        entry = archive.getinfo(f"{name}.npy")
        if entry.compress_type != zipfile.ZIP_STORED or entry.file_size <= _MAX_UNPACKED_BYTES:
            return Record.of(f"{file}:{name}", read_member(archive, entry.filename))
        # An entry begins with 30 bytes, which end with the lengths of two further fields.
        stream.seek(entry.header_offset)
        start = entry.header_offset + 30 + sum(struct.unpack("<26xHH", stream.read(30)))
        return _mapped(file, f"{file}:{name}", start, entry.file_size)


def _open_hdf5(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    import h5py

    def is_numbers(node: Any) -> bool:
        if not isinstance(node, h5py.Dataset) or not node.shape or node.dtype.kind in "OS":
            return False
        kind = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
        return kind.startswith(_MATLAB_NUMBERS) and "MATLAB_empty" not in node.attrs

    root = stack.enter_context(h5py.File(file, "r", rdcc_nbytes=2**26))
    paths: list[str] = []
    root.visit(paths.append)
    name = _pick(file, name, [path for path in paths if path[0] != "#" and is_numbers(root[path])])
    return Record.of(f"{file}:{name}", root[name])


def _open_matlab(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    import h5py

    name = name and name.replace(".", "/")
    if h5py.is_hdf5(file):  # version 7.3, which stores the axes in reverse
        stored = _open_hdf5(file, name, stack)
        shape = stored.shape[::-1]
        record = Record(stored.source, shape, lambda index: stored.read(index[::-1]).T, True)
    else:
        record = _open_older_matlab(file, name)
    if len(record.shape) == 2 and 1 in record.shape:
        column = record.shape[1] == 1
        return Record(
            record.source,
            (math.prod(record.shape),),
            lambda index: record.read((*index, slice(1)) if column else (slice(1), *index)).ravel(),
        )
    return record


def _open_older_matlab(file: Path, name: str | None) -> Record:
    from scipy.io import matlab

    try:
        listed = {each: (shape, kind) for each, shape, kind in matlab.whosmat(file)}
        structs = [each for each, (_, kind) in listed.items() if kind == "struct"]
        loaded = matlab.loadmat(file, variable_names=structs, mat_dtype=True)
        fields = dict(field for each in structs for field in _fields(each, loaded[each]))
        plain = [each for each, (_, kind) in listed.items() if kind.startswith(_MATLAB_NUMBERS)]
        name = _pick(file, name, [*plain, *fields])
        if name in fields:
            return Record.of(f"{file}:{name}", fields[name])
        shape, kind = listed[name]
        checks.memory(f"{file}:{name}", math.prod(shape), "Save it with -v7.3")
        values = matlab.loadmat(file, variable_names=[name])[name]
    except matlab.MatReadError as error:
        raise ValueError(error) from error
    # MATLAB stores whole doubles as small integers, whose range is not a converter's.
    widened = kind == "double" and values.dtype.kind in "iu"
    return Record.of(f"{file}:{name}", values.astype(float) if widened else values)


def _fields(path: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the arrays of numbers in a struct, and in those within it."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield path, value
    elif isinstance(value, np.ndarray) and value.size == 1:
        for name in value.dtype.names or ():
            yield from _fields(f"{path}/{name}", value[name].item())


OPENERS = {
    ".npy": _open_npy,
    ".npz": _open_npz,
    ".mat": _open_matlab,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _open_hdf5),
}


def _pick(file: Path, wanted: str | None, names: Collection[str]) -> str:
    """Return the one array that is meant: by its path, in any letter case, or by its last part."""
    path = (wanted or "").lstrip("/")
    keys: list[Any] = [str, cells.folded, lambda name: cells.folded(name.rpartition("/")[2])]
    for key in keys[:2] if "/" in path else keys:
        found = [name for name in names if not path or key(name) == key(path)]
        if len(found) == 1:
            return found[0]
    if not names:
        raise InputError(f"{file} holds no array of numbers")
    problem = f"has no single array {wanted!r}" if wanted else "holds several arrays"
    listed = ", ".join(sorted(names)[:20])
    raise InputError(f"{file} {problem}. Name one of {listed}, as in {file}:{min(names)}")
