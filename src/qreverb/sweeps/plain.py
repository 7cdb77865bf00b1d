"""A sweep's result as plain arrays. xarray takes as long to load as a small sweep takes to run."""

from __future__ import annotations  # so that help() works before xarray is loaded

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array

if TYPE_CHECKING:
    import xarray as xr


class Plain(NamedTuple):
    """What a Dataset is made of.

    Attributes:
        variables: Each as its axes and its values. The axes are the grid's, then "realization",
            and then any of the task.
        labels: Those of each axis.
        attrs: The Dataset's.
    """

    variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]]
    labels: dict[str, Any]
    attrs: dict[str, Any]

    @classmethod
    def of(cls, result: xr.Dataset) -> Plain:
        """Undo ``dataset``."""
        variables: Any = {name: (each.dims, each.values) for name, each in result.items()}
        labels = {str(axis): result[axis].values for axis in result.dims}
        return cls(variables, labels, result.attrs)

    @property
    def headline(self) -> str:
        """The name of the task's main score."""
        return self.attrs.get("score", "error")

    def dataset(self) -> xr.Dataset:
        """Return the result as users get it."""
        import xarray as xr

        return xr.Dataset(*self)

    def values(self, name: str) -> NDArray[Any]:
        """Return those of one variable."""
        return self.variables[name][1]


def mean_and_error(values: Array, good: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Return the mean over the ``good`` ones along the last axis, and its standard error.

    A score that is undefined in a realization that succeeded has no mean.
    """
    count = good.sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        mean = np.where(good, values, 0).sum(axis=-1) / count
        squares = np.where(good, values - mean[..., None], 0) ** 2
        return mean, np.sqrt(squares.sum(axis=-1) / (count - 1) / count)
