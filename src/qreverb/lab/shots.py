"""Records with the axes (steps, shots, modes), whatever their layout in the file."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError, checks
from qreverb.files.record import Record
from qreverb.gaussian.loop import MAX_MODES

AXES = "steps,shots,modes"

_SAMPLES_AT_ONCE = 2**22


class Block(NamedTuple):
    """Some shots of some steps, in the stored type."""

    source: str
    steps: slice
    first_shot: int
    values: NDArray[Any]

    def require(self, sound: NDArray[np.bool_], wanted: str) -> None:
        """Name the first sample that is not ``sound``."""
        if not sound.all():
            step, shot, mode = np.unravel_index(sound.argmin(), sound.shape)
            raise InputError(
                f"{self.source}, step {self.steps.start + step}, shot {self.first_shot + shot}, "
                f"mode {mode} (from 0): {self.values[step, shot, mode]} is not {wanted}"
            )


def by_step(record: Record, axes: str, shots: int | None) -> Record:
    """Return the record with axes (steps, shots, modes)."""
    names = axis_names(axes)
    shots = None if shots is None else checks.integer("shots", shots, 1)
    if record.shots and shots not in (None, record.shots):
        raise InputError(f"{record.source} has {record.shots} rows a step, but shots is {shots}")
    shots = record.shots or shots
    if len(record.shape) == len(names):
        arranged = _transposed(record, names)
    elif shots is not None and len(record.shape) in (1, 2):
        arranged = _split_rows(record, shots)
    else:
        raise InputError(
            f"{record.source} has shape {record.shape}, which does not fit the axes {axes}. If it "
            'has a row for each shot, give shots. For a single mode, give axes "steps,shots"'
        )
    _, n_shots, n_modes = arranged.shape
    if 0 in arranged.shape or n_modes > MAX_MODES or shots not in (None, n_shots):
        raise wrong_axes(arranged)
    return arranged


def axis_names(axes: str) -> list[str]:
    """Return the names in a text such as "steps, shots, modes"."""
    names = re.findall(r"\w+", str(axes).lower())
    if sorted(names) not in (["modes", "shots", "steps"], ["shots", "steps"]):
        raise InputError(f"axes must name steps, shots and modes in some order, got {axes!r}")
    return names


def wrong_axes(record: Record) -> InputError:
    """Return the error for a record whose shape makes no sense."""
    n_steps, n_shots, n_modes = record.shape
    return InputError(
        f"{record.source} cannot be {n_steps} steps of {n_shots} shots of {n_modes} modes. "
        'If its axes are in another order, give it, as in axes "steps,modes,shots"'
    )


def blocks(record: Record) -> Iterator[Block]:
    """Yield all samples, each step's first shot first, in blocks that lie together in storage."""
    n_steps, n_shots, n_modes = record.shape
    room = _SAMPLES_AT_ONCE // n_modes
    if record.column_major:
        step_stride = min(n_steps, room)
        shot_stride = room // step_stride
    else:
        shot_stride = min(n_shots, room)
        step_stride = room // shot_stride
    starts = itertools.product(range(0, n_steps, step_stride), range(0, n_shots, shot_stride))
    for step, shot in starts:
        steps = slice(step, min(step + step_stride, n_steps))
        shots = slice(shot, min(shot + shot_stride, n_shots))
        yield Block(record.source, steps, shot, record.read((steps, shots, slice(None))))


def for_kernel(block: NDArray[Any]) -> NDArray[Any]:
    """Keep to a few types, since each is compiled apart, and copy only what is of another."""
    dtype = block.dtype.newbyteorder("=")
    kept = (
        dtype
        if dtype in (np.uint8, np.int16, np.float32)
        else np.float32
        if dtype.itemsize < 4
        else float
    )
    block = np.ascontiguousarray(block, kept).view()
    block.flags.writeable = False
    return block


def _transposed(record: Record, names: list[str]) -> Record:
    order = [names.index(name) for name in AXES.split(",")[: len(names)]]

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        stored = record.read(tuple(index[axis] for axis in np.argsort(order)))
        return np.atleast_3d(stored.transpose(order))

    shape = (*(record.shape[axis] for axis in order), 1)[:3]
    return Record(record.source, shape, read, record.column_major != (order[1] < order[0]))


def _split_rows(record: Record, shots: int) -> Record:
    n_rows, n_modes = (*record.shape, 1)[:2]
    if n_rows % shots:
        raise InputError(f"{record.source} has {n_rows} rows, not a multiple of {shots} shots")

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        # A block is whole steps, or part of one.
        steps, part, modes = index
        rows = slice(steps.start * shots + part.start, (steps.stop - 1) * shots + part.stop)
        block = record.read((rows, modes)[: len(record.shape)])
        return block.reshape(steps.stop - steps.start, -1, n_modes)

    return Record(record.source, (n_rows // shots, shots, n_modes), read)
