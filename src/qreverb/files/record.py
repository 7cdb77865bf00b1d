"""An array that may be larger than memory."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, InputError, checks


class Record(NamedTuple):
    """An array that is read a block at a time.

    Attributes:
        source: Its name in messages.
        shape: Its shape, as the program that wrote it shows it.
        read: Returns the block at a tuple of slices, one for each axis, in the stored type.
        column_major: Whether the first axis varies fastest in storage, as MATLAB's does.
        names: Of a table's columns.
        labels: Its rows' steps or times, as written.
        shots: Its rows a step, if it shows that there are several.
        key: The column that put its rows in order.
        times: Returns the coordinate along its first axis, where the format has one.
        entry: Opens one step, if each is stored on its own. Their shapes may then differ.
    """

    source: str
    shape: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]
    column_major: bool = False
    names: tuple[str, ...] = ()
    labels: Sequence[str] = ()
    shots: int | None = None
    key: str | None = None
    times: Callable[[], Any] = lambda: None
    entry: Entry | None = None

    @classmethod
    def of(cls, source: str, values: Any) -> Record:
        """Wrap an array, a memory map or an HDF5 dataset."""
        typed = isinstance(getattr(values, "dtype", None), np.dtype)
        if not typed or isinstance(values, np.ma.MaskedArray):
            is_complex = not typed and checks.as_numpy(source, values).dtype.kind == "c"
            values = np.asarray(values) if is_complex else checks.array(source, values)
        if values.dtype.kind not in "biufc":
            raise InputError(f"{source} must hold numbers, got {values.dtype}")
        column_major = isinstance(values, np.ndarray) and np.isfortran(values)
        return cls(source, values.shape, lambda index: np.asarray(values[index]), column_major)

    def is_complex(self) -> bool:
        """Tell whether it holds complex numbers."""
        return self.read((slice(0, 1),) * len(self.shape)).dtype.kind == "c"

    def load_steps(self) -> Array:
        """Return all of it as ``load`` does, if no step has several rows."""
        if self.shots:
            raise InputError(
                f"{self.source} has {self.shots} rows for each {self.key}, and must have one. "
                "If the rows are consecutive steps, give --no-time"
            )
        values = self.load()
        # A table with one row is the entry of one step.
        return values[:, 0] if self.entry and self.shape[1:-1] == (1,) else values

    def load(self, as_pairs: bool = False) -> Array:
        """Return all of it as float64. Complex numbers are refused, or come ``as_pairs``."""
        checks.memory(self.source, math.prod(self.shape))
        stored = self.read((slice(None),) * len(self.shape))
        if (is_complex := stored.dtype.kind == "c") and not as_pairs:
            raise InputError(f"{self.source} must hold real numbers, got {stored.dtype}")
        values = np.array(stored, complex if is_complex else float, order="C").view(float)
        if (where := checks.first_nonfinite(values)) is not None:
            place = f"index {list(where)} (from 0)"
            if len(where) in (1, 2):
                place = f"row {where[0] + 1}, column {(*where, 0)[1] + 1}"
            raise InputError(f"{self.source}, {place}: the value is missing ({values[where]})")
        return values


type Entry = Callable[[int], AbstractContextManager[Record]]
