"""Validation of the parameters that oscillators and qubits share."""

import math
from typing import Any, TypeAlias

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.quantum.modes import Modes

PerMode: TypeAlias = Any
"""One number for all modes, or a sequence with one for each."""

_RANGES = {
    "decay": (0, math.inf),
    "drive": (-math.inf, math.inf),
    "kerr": (-math.inf, math.inf),
    "dephasing": (0, math.inf),
    "thermal": (0, math.inf),
    "efficiency": (0, 1),
}


def validated(system: Any) -> dict[str, Any]:
    """Return the mode parameters that ``system`` has, as floats, tuples and arrays of its own."""
    frequencies = np.atleast_1d(checks.array("frequencies", system.frequencies))
    if frequencies.ndim != 1 or not frequencies.size:
        raise InputError(f"frequencies must hold one number a mode, got shape {frequencies.shape}")
    n_modes = len(frequencies)
    checks.memory(f"The couplings of {n_modes} modes", 100 * n_modes**2)
    values = {
        name: _per_mode(name, getattr(system, name), n_modes)
        for name in _RANGES
        if hasattr(system, name)
    }
    shared_loss = checks.flag("shared_loss", system.shared_loss)
    if shared_loss and np.ptp(values["thermal"]):
        raise InputError(f"thermal must be one number for a shared bath, got {values['thermal']}")
    return values | {
        "frequencies": tuple(frequencies.tolist()),
        "coupling": _coupling(system.coupling, n_modes),
        "shared_loss": shared_loss,
    }


def modes_of(system: Any) -> Modes:
    """Spell out validated parameters for each mode."""
    n_modes = len(system.frequencies)
    coupling = system.coupling * (1 - np.eye(n_modes))
    names = "decay", "drive", "kerr", "dephasing", "thermal"
    return Modes(
        frequencies=system.frequencies,
        coupling=tuple(map(tuple, coupling.tolist())),
        shared_loss=system.shared_loss,
        **{name: each(getattr(system, name, 0.0), n_modes) for name in names},
    )


def each(value: PerMode, n_modes: int) -> tuple[float, ...]:
    """Return a validated parameter with one number a mode."""
    return value if isinstance(value, tuple) else (value,) * n_modes


def _per_mode(name: str, value: PerMode, n_modes: int) -> float | tuple[float, ...]:
    values = checks.array(name, value)
    if values.shape not in ((), (n_modes,)):
        raise InputError(
            f"{name} must be one number, or one for each of the {n_modes} frequencies, "
            f"got shape {values.shape}"
        )
    numbers = tuple(checks.number(name, one, *_RANGES[name]) for one in values.ravel().tolist())
    return numbers if values.ndim else numbers[0]


def _coupling(value: Any, n_modes: int) -> float | Array:
    matrix = checks.array("coupling", value)
    if matrix.ndim == 0:
        return float(matrix)
    if matrix.shape != (n_modes, n_modes):
        raise InputError(
            f"coupling must be one number or a {n_modes} × {n_modes} matrix, "
            f"got shape {matrix.shape}"
        )
    if np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
        raise InputError("coupling must be symmetric: give each pair's rate at [j, k] and [k, j]")
    if matrix.diagonal().any():
        raise InputError("coupling must have a zero diagonal: shifts belong in frequencies")
    return (matrix + matrix.T) / 2
