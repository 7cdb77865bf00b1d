"""The zero and the scale of each detector, from records with the signal blocked."""

from typing import Any

from qreverb.core import Array, InputError
from qreverb.files.arrays import open_record
from qreverb.files.record import Record
from qreverb.lab.sampling import Sampler
from qreverb.lab.shots import AXES, axis_names, one_step


def vacuum_moments(vacuum: Any, dark: Any, signal: Record, sampler: Sampler) -> tuple[Array, Array]:
    """Return the vacuum's mean and variance in each channel of the ``signal``, in its own units."""
    zero, variances = _moments("vacuum", vacuum, signal, sampler)
    if dark is not None:
        variances = variances - _moments("dark", dark, signal, sampler)[1]
    if variances.min() <= 0:
        problem = "no noise" if dark is None else "no more noise than the dark record"
        raise InputError(f"mode {variances.argmin()} (from 0) of the vacuum record has {problem}")
    return zero, variances


def _moments(name: str, given: Any, signal: Record, sampler: Sampler) -> tuple[Array, Array]:
    n_modes = sampler.arranged(signal).n_modes
    with open_record(given, name, signal.names) as record:
        steps, axes = _as_steps(record, axis_names(sampler.axes), n_modes)
        sampler = sampler._replace(axes=axes, shots=None)
        if (count := sampler.arranged(steps).n_modes) != n_modes:
            raise InputError(f"{record.source} has {count} modes, the record {n_modes}")
        if record.is_complex() != signal.is_complex():
            raise InputError(f"{record.source} and the record must both be complex, or both real")
        found = sampler.reduce(steps)
    shares = found.shots / found.shots.sum()
    return shares @ found.means, shares @ found.variances


def _as_steps(record: Record, names: list[str], n_modes: int) -> tuple[Record, str]:
    """Return a record that is laid out like the signal, or like one step of it, and its axes."""
    shape, within = record.shape, [name for name in names if name != "steps"]
    if "time" not in names and not record.entry:
        if record.shots:
            return record, AXES
        if len(shape) == 1 or shape[1:] == (n_modes,):
            return one_step(record), AXES if shape[1:] else "steps,shots"
    if record.entry or len(shape) == len(names):
        return record, ",".join(names)
    if len(shape) == len(within) and ("modes" not in within or n_modes in shape):
        return one_step(record), ",".join(["steps", *within])
    raise InputError(f"{record.source} must have shape (shots, {n_modes}), got {shape}")
