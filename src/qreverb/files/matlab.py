"""MATLAB files, opened as records."""

import contextlib
import math
import re
import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import checks
from qreverb.files import hdf5
from qreverb.files.entries import choose
from qreverb.files.record import Record

_NUMBERS = re.compile(r"double|single|logical|sparse|u?int\d+")
_COMPRESSED = 15  # the type of such a variable in a file before version 7.3
_TOO_LARGE = "Save it with -v7.3"


def open_matlab(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    """Open the array or the struct's field of that name, or the only one. Vectors become flat.

    The members of a struct array or a cell array are named by their places, as in run/1/samples.
    """
    import h5py

    name = name and name.replace(".", "/")
    if not h5py.is_hdf5(file):
        return _open_older(file, name)
    root = hdf5.open_root(file, stack)
    paths: list[str] = []
    root.visit(paths.append)
    arrays = dict(each for path in paths if path[0] != "#" for each in _arrays(path, root[path]))

    def open_one(path: str) -> Record:
        stored = hdf5.as_record(f"{file}:{path}", arrays[path])  # with its axes in reverse

        def read(index: tuple[slice, ...]) -> NDArray[Any]:
            return stored.read(index[::-1]).T

        return _flat(Record(stored.source, stored.shape[::-1], read, True))

    return choose(file, name, arrays, open_one)


def _flat(record: Record) -> Record:
    if len(record.shape) != 2 or 1 not in record.shape:
        return record
    column = record.shape[1] == 1
    return Record(
        record.source,
        (math.prod(record.shape),),
        lambda index: record.read((*index, slice(1)) if column else (slice(1), *index)).ravel(),
    )


def _arrays(path: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Yield a node of a version 7.3 file if it is an array of numbers, or those that it refers to.

    Sparse matrices, function handles and objects hold datasets too, but not their values.
    """

    def kind(each: Any, default: str) -> str:
        return np.bytes_(each.attrs.get("MATLAB_class", default)).decode()

    def is_array(each: Any) -> bool:
        has_values = hdf5.is_numbers(each) and "MATLAB_empty" not in each.attrs
        return has_values and bool(_NUMBERS.fullmatch(kind(each, "double")))

    parts = path.split("/")
    owners = (node.file["/".join(parts[:depth])] for depth in range(1, len(parts)))
    if any(kind(each, "struct") != "struct" or "MATLAB_sparse" in each.attrs for each in owners):
        return
    if is_array(node):
        yield path, node
    elif hasattr(node, "dtype") and "ref" in (node.dtype.metadata or ()):
        owner, _, field = (path, "", "") if kind(node, "") == "cell" else path.rpartition("/")
        for place, reference in enumerate(node[()].ravel(), 1):
            if reference and is_array(member := node.file[reference]):
                yield f"{owner}/{place}/{field}".strip("/"), member


def _open_older(file: Path, name: str | None) -> Record:
    from scipy import sparse
    from scipy.io import matlab

    def open_one(path: str) -> Record:
        shape, kind = (members[path].shape, "double") if path in members else listed[path]
        checks.memory(f"{file}:{path}", math.prod(shape), _TOO_LARGE)
        if (values := members.get(path)) is None:
            values = matlab.loadmat(file, variable_names=[path], spmatrix=False)[path]
        values = values.toarray() if sparse.issparse(values) else values
        # MATLAB stores whole doubles as small integers, whose range is not a converter's.
        widened = kind == "double" and values.dtype.kind in "iu"
        return _flat(Record.of(f"{file}:{path}", values.astype(float) if widened else values))

    loaded = load_older(file, ("struct", "cell"))
    members = dict(member for each in loaded for member in _members(each, loaded[each]))
    # What function handles refer to is listed as bytes, under a name that no user can give.
    listed = {each: rest for each, *rest in matlab.whosmat(file) if each[:1].isalpha()}
    plain = [each for each, (_, kind) in listed.items() if _NUMBERS.fullmatch(kind)]
    return choose(file, name, [*plain, *members], open_one)


def load_older(file: Path, kinds: Collection[str], **options: Any) -> dict[str, Any]:
    """Return the variables of these classes in a file before version 7.3, if they fit in memory."""
    from scipy.io import matlab

    try:
        listed = matlab.whosmat(file)
        names = [name for name, _, kind in listed if kind in kinds and name[:1].isalpha()]
        sizes = zip(listed, _unpacked_sizes(file), strict=False)
        checks.memory(str(file), sum(n for (name, *_), n in sizes if name in names) / 8, _TOO_LARGE)
        loaded = matlab.loadmat(file, variable_names=names, spmatrix=False, **options)
    except matlab.MatReadError as error:
        raise ValueError(error) from error
    return {name: loaded[name] for name in names}


def _unpacked_sizes(file: Path) -> Iterator[int]:
    """Yield the bytes of each variable. Of a struct, SciPy lists only the shape."""
    with file.open("rb") as stream:
        # The header ends with the byte order. Version 4 has none, and nothing compressed or nested.
        layout = {b"IM": "<II", b"MI": ">II"}.get(stream.read(128)[126:])
        while layout and (tag := stream.read(8)):
            kind, size = struct.unpack(layout, tag)
            end = stream.tell() + size
            if kind == _COMPRESSED:
                tag = zlib.decompressobj().decompress(stream.read(min(size, 4096)), 8)
            yield struct.unpack(layout, tag)[1]
            stream.seek(end)


def _members(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arrays of numbers in a struct or a cell array, and in those within it."""
    if value.dtype.kind in "biufc":
        yield path, value
    elif type(value) is np.ndarray and value.dtype.hasobject:  # Handles and objects are subclasses.
        for place, member in enumerate(value.ravel(order="F"), 1):
            own = f"{path}/{place}" if value.size > 1 else path
            if value.dtype.names is None:
                yield from _members(own, member)
            for name in value.dtype.names or ():
                yield from _members(f"{own}/{name}", member[name])
