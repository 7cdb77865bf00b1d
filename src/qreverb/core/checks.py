"""Validation of arguments. Each error names the argument, what it must be and what it was."""

import math
import numbers
import os
import reprlib
import sys
import warnings
from collections.abc import Collection
from decimal import Decimal
from inspect import currentframe
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from qreverb.errors import InputError, SizeError

type Array = NDArray[np.float64]

MAX_BYTES = 8 * 2**30
"""The most memory that one array, or one step of a job, may need."""
MAX_VALUE = 1e120
"""The largest number that is taken. Sums of squares of such numbers stay finite."""
MAX_LISTED = 10**6


def integer(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """Return a whole number in ``[low, high]``. Whole floats such as ``1e5`` count."""
    if not (_is_real(value) and low <= value <= high and value % 1 == 0):
        raise _wrong(name, f"a whole number{_span(low, high)}", value)
    return int(value)


def shots(value: Any, most: float) -> int | None:
    """Return a number of shots, or None for exact values. A sweep labels those with infinity."""
    is_exact = value is None or (isinstance(value, float) and value == math.inf)
    return None if is_exact else integer("shots", value, 1, most)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite real number in ``[low, high]``."""
    if not (_is_real(value) and low <= value <= high):
        raise _wrong(name, f"a finite number{_span(low, high)}", value)
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    """Return a finite real number in ``(0, high]``."""
    if not (_is_real(value) and 0 < value <= high):
        limit = "" if high == math.inf else f" of at most {high:g}"
        raise _wrong(name, f"a positive number{limit}", value)
    return float(value)


def probability(name: str, value: Any) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < number(name, value) < 1:
        raise _wrong(name, "a probability such as 0.95", value)
    return float(value)


def interval(name: str, value: Any, low: float = -math.inf) -> tuple[float, float]:
    """Return the ends of a range given as ``(smallest, largest)``."""
    ends = array(name, value)
    if ends.shape != (2,) or not low <= ends[0] <= ends[1]:
        raise _wrong(name, f"a pair (smallest, largest){_span(low, math.inf)}", value)
    return float(ends[0]), float(ends[1])


def flag(name: str, value: Any) -> bool:
    """Return True or False, and refuse what is merely truthy, such as ``"no"``."""
    if not isinstance(value, bool | np.bool_):
        raise _wrong(name, "True or False", value)
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return one of a few names."""
    if not isinstance(value, str) or value not in options:
        raise _wrong(name, "one of " + ", ".join(options), value)
    return str(value)


def path(name: str, value: Any) -> Path:
    """Return the path of a file or folder, with ``~`` expanded."""
    if not isinstance(value, str | os.PathLike):
        raise _wrong(name, "a path", value)
    return Path(value).expanduser()


def instance(name: str, value: Any, kind: Any, wanted: str) -> None:
    """Refuse what is not of this ``kind``."""
    if not isinstance(value, kind):
        raise _wrong(name, wanted, value)


def integers(
    name: str, value: Any, low: float = 0, high: float = math.inf
) -> int | tuple[int, ...]:
    """Return a whole number in ``[low, high]``, or a tuple of them for a list."""
    if not (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0):
        return integer(name, value, low, high)
    integer(f"the length of {name}", len(value), 0, MAX_LISTED)
    return tuple(integer(name, each, low, high) for each in value)


def places(name: str, value: Any) -> tuple[int, ...]:
    """Return one or more different indices as a tuple."""
    found = integers(name, value)
    found = (found,) if isinstance(found, int) else found
    if not 0 < len(set(found)) == len(found):
        raise _wrong(name, "one or more different places, counted from 0", value)
    return found


def memory(what: str, n_floats: float, hint: str = "") -> None:
    """Refuse a job whose ``n_floats`` float64 values would pass ``MAX_BYTES``."""
    if 8 * n_floats > MAX_BYTES:
        raise SizeError(
            f"{what} would need {min(8 * n_floats, 1e300) / 2**30:.3g} GiB, "
            f"and the limit is {MAX_BYTES / 2**30:g} GiB. {hint}".strip()
        )


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called the package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    depth = len(list(takewhile(lambda name: name.startswith("qreverb."), modules)))
    warnings.warn(message, category, stacklevel=depth + 1)


def as_numpy(name: str, value: Any) -> NDArray[Any]:
    """Return an array of any type, if it is rectangular and within the size limit."""
    if isinstance(value, range):
        memory(name, len(value))
    try:
        values = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length") from error
    memory(name, values.size)
    return values


def array(name: str, value: Any, finite: bool = True) -> Array:
    """Return finite real numbers as C-ordered float64, without a copy where none is needed."""
    values = as_numpy(name, value if type(value) is np.ndarray else _plain(name, value))
    if values.dtype.kind not in "biuf":
        if values.dtype.kind == "c":
            raise InputError(f"{name} must be real numbers. Complex data not supported")
        if not (values.dtype.hasobject and all(map(_is_number_type, set(map(type, values.flat))))):
            raise _wrong(name, "real numbers", value)
    # Numba would compile every kernel again for read-only arrays.
    values = values.astype(np.float64, order="C", copy=not values.flags.writeable)
    if finite and not _in_range(values):
        where = np.unravel_index((np.abs(values) < MAX_VALUE).argmin(), values.shape)
        wanted = f"below {MAX_VALUE:g} in size" if np.isfinite(values[where]) else "finite"
        place = f", but row {where[0]} holds" if where else ", got"
        found = "NaN" if np.isnan(values[where]) else values[where]
        raise InputError(f"{name} must be {wanted}{place} {found}")
    return values


def complex_array(name: str, value: Any) -> NDArray[Any]:
    """Return finite numbers: complex128 if any has an imaginary part, and otherwise float64."""
    if (values := as_numpy(name, value)).dtype.kind != "c":
        return array(name, value)
    real, imag = array(name, values.real), array(name, values.imag)
    return np.asarray(real + 1j * imag) if imag.any() else real


def _plain(name: str, value: Any) -> Any:
    """Mark missing values as NaN, and keep pandas' column types from reaching NumPy as objects."""
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    if hasattr(type(value), "toarray"):
        raise InputError(f"{name} must be dense, got a sparse matrix. Pass its toarray()")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        types = value.dtypes if value.ndim == 2 else [value.dtype]
        if all(each.kind in "biuf" for each in types):
            return value.to_numpy(np.float64, na_value=np.nan)
    return value


def _is_number_type(kind: type) -> bool:
    return issubclass(kind, numbers.Real | np.bool_ | Decimal)


def _in_range(values: Array) -> bool:
    """Each way is the quicker one at its size."""
    if values.size < 2000:
        return np.count_nonzero(np.abs(values) < MAX_VALUE) == values.size
    return bool(values.min() > -MAX_VALUE and values.max() < MAX_VALUE)


def shaped(name: str, value: Any, *shape: int, dtype: type = np.float64) -> Any:
    """Return a stored array if it has this shape and type, which kernels take on trust."""
    if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (shape, dtype):
        raise _wrong(name, f"a {dtype.__name__} array of shape {shape}", value)
    return value


def first_nonfinite(values: Array) -> tuple[int, ...] | None:
    """Return the index of the first NaN or infinity, if there is one."""
    finite = np.isfinite(values)
    if np.count_nonzero(finite) == values.size:
        return None
    return tuple(map(int, np.unravel_index(finite.argmin(), values.shape)))


def is_several(value: Any) -> TypeGuard[list[Any]]:
    """Tell a list of arrays, which is several series, from one series."""
    return isinstance(value, list | tuple) and len(value) > 0 and getattr(value[0], "ndim", 0) > 0


def series(name: str, value: Any, finite: bool = True) -> Array:
    """Return one series, with time on axis 0."""
    if is_several(value):
        raise InputError(
            f"{name} must be one series, but a list of arrays is several. "
            "Join steps into one series with np.stack"
        )
    values = array(name, value, finite)
    if values.ndim == 0:
        raise _wrong(name, "a series with time on axis 0", value)
    return values


def table(name: str, value: Any, finite: bool = True) -> Array:
    """Return one series with a row a step: (T,) becomes (T, 1) and (T, a, b) becomes (T, a b)."""
    values = series(name, value, finite)
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _is_real(value: Any) -> bool:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return real and -MAX_VALUE < value < MAX_VALUE


def _span(low: float, high: float) -> str:
    if high == math.inf:
        return "" if low == -math.inf else f" of at least {low:g}"
    return f" from {low:g} to {high:g}"


def _wrong(name: str, wanted: str, value: Any) -> InputError:
    return InputError(f"{name} must be {wanted}, got {' '.join(reprlib.repr(value).split())}")
