"""What a calibration found, and how sure that is."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from qreverb.core import Reservoir, checks


@dataclass(frozen=True, eq=False)
class Calibrated:
    """What ``calibrate`` found.

    Attributes:
        reservoir: The guess, with the fitted values.
        values: Those, by name, each in the shape of its guess.
        standard_errors: In the same shapes. That of a complex value holds the errors of its real
            and imaginary parts. They are infinite for what the record does not determine.
        correlation: Between the errors of all the numbers that were fitted.
        chi_squared: The weighted squared residuals, over what shot noise alone gives. About 1 is a
            good fit. NaN if the guess has no ``shots``.
        p_value: The chance that shot noise alone would give residuals so large, or drifting so.
        unexplained: The share of the features' variance that is left in the residuals.
        confounded: The groups of numbers that the record cannot tell apart. A group of one has no
            effect on the record.

    >>> mode = qr.CoupledOscillators(frequencies=0.3, decay=1, drive=0.5, hold=1)
    >>> device = mode.replace(shots=10**6, seed=0)
    >>> inputs = np.random.default_rng(0).random(100)
    >>> found = qr.calibrate(device, inputs, device.transform(inputs), vary=("decay", "drive"))
    >>> round(found.reservoir.drive, 1), found.standard_errors["drive"] < 0.01
    (0.5, True)
    >>> found.correlation.shape
    (2, 2)
    """

    reservoir: Reservoir = field(repr=False)
    values: dict[str, Any]
    standard_errors: dict[str, Any]
    correlation: xr.DataArray = field(repr=False)
    chi_squared: float
    p_value: float
    unexplained: float
    confounded: tuple[tuple[str, ...], ...]

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Return the lower and upper end of each parameter's confidence interval.

        Args:
            level: The chance that an interval holds the true value.

        Returns:
            ``(low, high)`` by name, each in the shape of the parameter.

        >>> mode = qr.CoupledOscillators(frequencies=0.3, decay=1, drive=0.5, hold=1)
        >>> device = mode.replace(shots=10**6, seed=0)
        >>> inputs = np.random.default_rng(0).random(100)
        >>> found = qr.calibrate(device, inputs, device.transform(inputs), vary="decay")
        >>> low, high = found.intervals(0.99)["decay"]
        >>> print(0.95 < low < high < 1.05)
        True
        """
        width = special.ndtri((1 + checks.probability("level", level)) / 2)
        reaches = {name: _times(width, error) for name, error in self.standard_errors.items()}
        return {
            name: (value - reaches[name], value + reaches[name])
            for name, value in self.values.items()
        }

    def __str__(self) -> str:
        lines = [
            f"{name} = {_text(value, 6)} ± {_text(self.standard_errors[name], 2)}"
            for name, value in self.values.items()
        ]
        if np.isfinite(self.chi_squared):
            lines.append(f"reduced χ² = {self.chi_squared:.3g}, p = {self.p_value:.2g}")
        lines.append(f"{self.unexplained:.2%} of the variance is unexplained")
        return "\n".join(lines + list(map(confusion, self.confounded)))


def confusion(group: tuple[str, ...]) -> str:
    """Say in words what a group of ``confounded`` means."""
    if len(group) == 1:
        return f"the record does not depend on {group[0]}"
    return f"the record cannot tell {', '.join(group[:-1])} and {group[-1]} apart"


def _times(factor: float, error: Any) -> Any:
    """A complex product would turn an infinite part into NaN."""
    parts = np.array(error, ndmin=1)
    return (factor * parts.view(float)).view(parts.dtype).reshape(np.shape(error))[()]


def _text(value: Any, digits: int) -> str:
    show = f"{{:.{digits}g}}".format
    return np.array2string(np.asarray(value), separator=", ", formatter={"all": show})
