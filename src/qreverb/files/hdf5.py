"""HDF5 and NetCDF files, opened as records. xarray unpacks their values."""

import contextlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from qreverb.core import InputError
from qreverb.files.entries import choose
from qreverb.files.opening import pick
from qreverb.files.record import Record

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
# What NetCDF gives for a value that was never written, by its type.
_UNWRITTEN = {
    "int16": -32767,
    "int32": -2147483647,
    "float32": 15 * 2.0**119,
    "float64": 15 * 2.0**119,
}


def is_numbers(node: Any) -> bool:
    """Tell whether a node of an HDF5 file is an array that does not hold text or references."""
    return bool(getattr(node, "shape", None)) and node.dtype.kind not in "OS"


def open_root(file: Path, stack: contextlib.ExitStack) -> Any:
    """Open an HDF5 file until the ``stack`` closes."""
    import h5py

    return stack.enter_context(h5py.File(file, "r", rdcc_nbytes=2**26))


def open_hdf5(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    """Open the dataset or the numbered datasets of that name, or the only ones."""
    root = open_root(file, stack)
    if name and root.get(name, getlink=True) is not None:
        name = name.lstrip("/")
        if is_numbers(node := root.get(name)):
            return as_record(f"{file}:{name}", node)
        if not hasattr(node, "keys"):
            problem = "a link to nothing" if node is None else "not an array of numbers"
            raise InputError(f"{file}:{name} is {problem}")
    # A link is another name for a dataset, and no further one to choose from.
    paths: list[str] = []
    (root.visit_links if name else root.visit)(paths.append)
    arrays = [path for path in paths if is_numbers(root.get(path))]
    return choose(file, name, arrays, lambda path: as_record(f"{file}:{path}", root[path]))


def as_record(source: str, dataset: Any) -> Record:
    """Return a dataset's values. MATLAB and others store complex ones as pairs with names."""
    _check_sources(source, dataset)
    if dataset.dtype.names == ("real", "imag"):
        return Record(source, dataset.shape, lambda at: (z := dataset[at])["real"] + 1j * z["imag"])
    return _unpacked(Record.of(source, dataset), dataset.attrs)


def open_netcdf(file: Path, name: str | None, stack: contextlib.ExitStack) -> Record:
    """Open the variable of that name, or the only one that is no coordinate."""
    import h5py
    import xarray as xr

    options: dict[str, Any] = {"mask_and_scale": False, "decode_times": False, "cache": False}
    if h5py.is_hdf5(file):
        groups = xr.open_groups(file, engine="h5netcdf", decode_coords="all", **options)
    else:
        groups = {"/": xr.open_dataset(file, engine="scipy", decode_coords="all", **options)}
    arrays = {
        f"{path}/{key}".lstrip("/"): group[key]
        for path, group in groups.items()
        for key in (stack.enter_context(group).variables if name else stack.enter_context(group))
        if group[key].ndim and group[key].dtype.kind in "biufc"
    }
    array = arrays[name := pick(file, name, arrays)]
    fill = _UNWRITTEN.get(array.dtype.name)
    default = {"_FillValue": array.dtype.type(fill)} if fill else {}
    record = _unpacked(Record.of(f"{file}:{name}", array.variable), default | array.attrs)
    return record._replace(times=lambda: _times(array))


def _times(array: Any) -> Any:
    """Return the coordinate along the first axis: as dates, if they are of the usual calendar."""
    import xarray as xr

    along = [each for each in array.coords.values() if each.dims == array.dims[:1]]
    for axis in sorted(along, key=lambda each: " since " not in each.attrs.get("units", "")):
        values = axis.variable
        with contextlib.suppress(ValueError):
            values = xr.coders.CFDatetimeCoder(use_cftime=False).decode(values).load()
        return values.to_index().rename("time" if values.dtype.kind in "iuf" else axis.name)
    return None


def _unpacked(record: Record, attributes: Mapping[str, Any]) -> Record:
    """Apply a scale and an offset to each block, and give NaN for a fill value."""
    if not (packing := {key: attributes[key] for key in _PACKING if key in attributes}):
        return record
    import xarray as xr

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        block = record.read(index)
        axes = [f"axis_{axis}" for axis in range(block.ndim)]
        return xr.decode_cf(xr.Dataset({"block": (axes, block, packing)}))["block"].to_numpy()

    return record._replace(read=read)


def _check_sources(source: str, dataset: Any) -> None:
    """Refuse a virtual dataset with a part that no source fills, where HDF5 would give zeros."""
    import h5py

    if not dataset.is_virtual:
        return
    parts, here = dataset.virtual_sources(), Path(dataset.file.filename)
    if sum(part.vspace.get_select_npoints() for part in parts) < math.prod(dataset.shape):
        raise InputError(f"{source} is a virtual dataset, and part of it has no source")
    for part in parts:
        path = here if part.file_name == "." else here.parent / part.file_name
        if path.is_file():
            with h5py.File(path, "r") as other:
                if part.dset_name in other:
                    _check_sources(source, other[part.dset_name])
                    continue
        raise InputError(f"{source} is a virtual dataset of {path}:{part.dset_name}, which is gone")
