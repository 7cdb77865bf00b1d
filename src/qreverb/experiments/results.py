"""The results of a sweep, as an xarray Dataset."""

from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

import qreverb
from qreverb import checks
from qreverb.errors import InputError
from qreverb.experiments.grid import Grid
from qreverb.experiments.jobs import Outcome


def assemble(
    grid: Grid,
    columns: dict[str, list[Any]],
    outcomes: list[list[Outcome]],
    descriptions: list[str],
    seed: int,
) -> xr.Dataset:
    """Build the Dataset from the outcomes of each realization of each point.

    A failed realization scores infinity. xarray would skip a NaN, and its means would then cover
    only the survivors without saying so.
    """
    flat = [outcome for point in outcomes for outcome in point]
    axes, shape = (*grid.labels, "realization"), (*grid.shape, len(outcomes[0]))
    widths = tuple(map(len, columns.values()))
    variables: dict[str, Any] = {}
    for name in sorted({"error"}.union(*(outcome.scores for outcome in flat))):
        values = np.empty((len(flat), *widths))
        for row, outcome in enumerate(flat):
            values[row] = np.inf if outcome.failure else outcome.scores.get(name, np.nan)
        variables[name] = (*axes, *columns), values.reshape(shape + widths)
    variables["failure"] = axes, np.array([each.failure for each in flat], object).reshape(shape)
    variables["description"] = axes[:-1], np.array(descriptions, object).reshape(grid.shape)
    versions = {f"{name}_version": version(name) for name in ("numpy", "scipy", "numba")}
    return xr.Dataset(
        variables,
        coords={**grid.labels, "realization": np.arange(shape[-1]), **columns},
        attrs={"seed": seed, "qreverb_version": qreverb.__version__, **versions},
    )


def summarize(result: xr.Dataset, score: str = "error") -> xr.Dataset:
    """Return the ``mean`` and ``standard_error`` of a score, and how many realizations ``failed``.

    The first two cover the realizations that ``succeeded``, so show the failures beside them.
    """
    if not isinstance(result, xr.Dataset) or "realization" not in result.dims:
        raise InputError("result must be a Dataset from evaluate or sweep, with its realizations")
    checks.choice("score", score, [str(k) for k, v in result.items() if v.dtype.kind == "f"])
    good = result["failure"] == ""
    values, count = result[score].where(good), good.sum("realization")
    mean = values.sum("realization", min_count=1) / count.where(count > 0)
    variance = ((values - mean) ** 2).sum("realization", min_count=1) / (count - 1).where(count > 1)
    return xr.Dataset(
        {
            "mean": mean,
            "standard_error": (variance / count) ** 0.5,
            "succeeded": count,
            "failed": (~good).sum("realization"),
        },
        attrs=result.attrs,
    )
