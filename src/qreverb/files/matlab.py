"""MATLAB files, opened as records."""

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qreverb.core import checks
from qreverb.files import hdf5
from qreverb.files.opening import pick
from qreverb.files.record import Record

_NUMBERS = re.compile(r"double|single|logical|sparse|u?int\d+")


def open_matlab(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    """Open the array or the struct's field of that name, or the only one. Vectors become flat."""
    import h5py

    name = name and name.replace(".", "/")
    if h5py.is_hdf5(file):  # version 7.3, which stores the axes in reverse
        stored = hdf5.open_hdf5(file, name, stack, _is_array)
        shape = stored.shape[::-1]
        record = Record(stored.source, shape, lambda index: stored.read(index[::-1]).T, True)
    else:
        record = _open_older(file, name)
    if len(record.shape) == 2 and 1 in record.shape:
        column = record.shape[1] == 1
        return Record(
            record.source,
            (math.prod(record.shape),),
            lambda index: record.read((*index, slice(1)) if column else (slice(1), *index)).ravel(),
        )
    return record


def _is_array(node: Any) -> bool:
    """Sparse matrices, function handles and objects hold datasets too, but not their values."""

    def kind(each: Any, default: str) -> str:
        return np.bytes_(each.attrs.get("MATLAB_class", default)).decode()

    if not hdf5.is_numbers(node) or "MATLAB_empty" in node.attrs or node.name.startswith("/#"):
        return False
    parts = node.name.split("/")
    owners = (node.file["/".join(parts[:depth])] for depth in range(2, len(parts)))
    return bool(_NUMBERS.fullmatch(kind(node, "double"))) and all(
        kind(owner, "struct") == "struct" and "MATLAB_sparse" not in owner.attrs for owner in owners
    )


def _open_older(file: Path, name: str | None) -> Record:
    from scipy import sparse
    from scipy.io import matlab

    try:
        # What function handles refer to is listed as bytes, under a name that no user can give.
        listed = {each: rest for each, *rest in matlab.whosmat(file) if each[:1].isalpha()}
        structs = [each for each, (_, kind) in listed.items() if kind == "struct"]
        loaded = matlab.loadmat(file, variable_names=structs)
        fields = dict(field for each in structs for field in _fields(each, loaded[each]))
        plain = [each for each, (_, kind) in listed.items() if _NUMBERS.fullmatch(kind)]
        name = pick(file, name, [*plain, *fields])
        shape, kind = (fields[name].shape, "double") if name in fields else listed[name]
        checks.memory(f"{file}:{name}", math.prod(shape), "Save it with -v7.3")
        values = (fields if name in fields else matlab.loadmat(file, variable_names=[name]))[name]
    except matlab.MatReadError as error:
        raise ValueError(error) from error
    values = values.toarray() if sparse.issparse(values) else values
    # MATLAB stores whole doubles as small integers, whose range is not a converter's.
    widened = kind == "double" and values.dtype.kind in "iu"
    return Record.of(f"{file}:{name}", values.astype(float) if widened else values)


def _fields(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arrays of numbers in a struct, and in those within it."""
    if value.dtype.kind in "biufc":
        yield path, value
    elif type(value) is np.ndarray and value.size == 1:  # Handles and objects are subclasses.
        for name in value.dtype.names or ():
            yield from _fields(f"{path}/{name}", value[name].item())
