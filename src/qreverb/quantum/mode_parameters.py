"""Validation of the parameters that oscillators and qubits share."""

import math
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks
from qreverb.quantum.modes import Modes

type PerMode = Any
"""One number for all modes, or a sequence with one for each."""

_RANGES = {
    "decay": (0, math.inf),
    "kerr": (-math.inf, math.inf),
    "dephasing": (0, math.inf),
    "thermal": (0, math.inf),
    "efficiency": (0, 1),
}
_OWN_TERMS = {"coupling": "a shift is a frequency or a field", "cross_kerr": "that term is kerr"}
_PAIRS = "coupling", "cross_kerr", "squeezing"


def validated(system: Any) -> dict[str, Any]:
    """Return the mode parameters that ``system`` has, as numbers, tuples and arrays of its own."""
    frequencies = np.atleast_1d(checks.array("frequencies", system.frequencies))
    if frequencies.ndim != 1 or not frequencies.size:
        raise InputError(f"frequencies must hold one number a mode, got shape {frequencies.shape}")
    n_modes = len(frequencies)
    checks.memory(f"The couplings of {n_modes} modes", 100 * n_modes**2)
    values: dict[str, Any] = {
        name: per_site(name, getattr(system, name), n_modes, *span)
        for name, span in _RANGES.items()
        if hasattr(system, name)
    }
    values |= {n: _per_pair(n, getattr(system, n), n_modes) for n in _PAIRS if hasattr(system, n)}
    shared_loss = checks.flag("shared_loss", system.shared_loss)
    if shared_loss and np.ptp(values["thermal"]):
        raise InputError(f"thermal must be one number for a shared bath, got {values['thermal']}")
    return values | {
        "frequencies": tuple(frequencies.tolist()),
        "drive": _one_or_each("drive", checks.complex_array("drive", system.drive), n_modes),
        "shared_loss": shared_loss,
    }


def modes_of(system: Any) -> Modes:
    """Spell out validated parameters for each mode and pair."""
    n_modes = len(system.frequencies)
    names = "decay", "drive", "kerr", "dephasing", "thermal"
    values = {name: each(getattr(system, name, 0.0), n_modes) for name in names}
    for name in _PAIRS:
        if not np.ndim(matrix := getattr(system, name, 0.0)):
            upper = np.triu(np.full((n_modes, n_modes), matrix), 1)
            matrix = upper + _mirrored(name, upper)
        values[name] = tuple(map(tuple, np.asarray(matrix).tolist()))
    return Modes(frequencies=system.frequencies, shared_loss=system.shared_loss, **values)


def each(value: PerMode, n_modes: int) -> tuple[Any, ...]:
    """Return a validated parameter with one number a mode."""
    return value if isinstance(value, tuple) else (value,) * n_modes


def per_site(
    name: str, value: PerMode, count: int, low: float = -math.inf, high: float = math.inf
) -> PerMode:
    """Return one real number in ``[low, high]``, or a tuple of ``count``."""
    values = checks.array(name, value)
    for number in values.ravel().tolist():
        checks.number(name, number, low, high)
    return _one_or_each(name, values, count)


def counts_per_mode(name: str, value: PerMode, n_modes: int, low: int) -> PerMode:
    """Return one whole number of at least ``low``, or a tuple with one for each mode."""
    counts = checks.integers(name, value, low)
    _one_or_each(name, np.empty(np.shape(counts)), n_modes)
    return counts


def _one_or_each(name: str, values: Array, count: int) -> PerMode:
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} must be one number, or one for each of the {count} modes or qubits, "
            f"got shape {values.shape}"
        )
    return tuple(values.tolist()) if values.ndim else values.item()


def _per_pair(name: str, value: Any, n_modes: int) -> Any:
    matrix = (checks.array if name == "cross_kerr" else checks.complex_array)(name, value)
    if matrix.ndim:
        return pair_matrix(name, matrix, n_modes)
    if name == "squeezing" and n_modes == 1 and matrix:
        raise InputError("a number for squeezing is that of each pair. For one mode, give [[s]]")
    return matrix.item()


def pair_matrix(name: str, matrix: Array, count: int) -> Array:
    """Return a matrix with a rate for each pair, given both ways round."""
    if matrix.shape != (count, count):
        raise InputError(
            f"{name} must be one number or a {count} × {count} matrix, got shape {matrix.shape}"
        )
    if np.abs(matrix - _mirrored(name, matrix)).max() > 1e-10 * np.abs(matrix).max():
        kind = "Hermitian" if name == "coupling" and np.iscomplexobj(matrix) else "symmetric"
        raise InputError(f"{name} must be {kind}: give each pair's rate at [j, k] and [k, j]")
    if name in _OWN_TERMS and matrix.diagonal().any():
        raise InputError(f"{name} must have a zero diagonal: {_OWN_TERMS[name]}")
    return (matrix + _mirrored(name, matrix)) / 2


def _mirrored(name: str, matrix: Array) -> Array:
    return matrix.T.conj() if name == "coupling" else matrix.T
