"""Single shots in blocks with the axes (steps, shots, modes), whatever their layout in a file."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError, checks
from qreverb.files.record import Record
from qreverb.gaussian.loop import MAX_MODES

AXES = "steps,shots,modes"

_ORDER = ("steps", "shots", "modes", "time")
_SAMPLES_AT_ONCE = 2**22


class Block(NamedTuple):
    """Some shots of some steps, in the stored type. Traces have time as a fourth axis."""

    source: str
    steps: slice
    first_shot: int
    values: NDArray[Any]

    def place(self, step: int, shot: int, mode: int) -> str:
        """Say where a sample of this block is."""
        return (
            f"{self.source}, step {self.steps.start + step}, shot {self.first_shot + shot}, "
            f"mode {mode} (from 0)"
        )


class Shots(NamedTuple):
    """A record of single shots.

    Attributes:
        source: Its name in messages.
        n_steps: Their number.
        n_modes: The same.
        blocks: Yields all samples, each step's first shot first, in blocks that lie together.
            Given a number of lags above 0, it goes through all steps for one range of shots before
            the next, and leaves room to keep that range of so many steps.
    """

    source: str
    n_steps: int
    n_modes: int
    blocks: Callable[[int], Iterator[Block]]


def by_step(record: Record, axes: str, shots: int | None, window: int | None = None) -> Shots:
    """Return a record's shots. ``window`` is the number of samples in each, if they are traces."""
    names = axis_names(axes)
    if "time" in names and window is None:
        raise InputError("a record with an axis of time needs a temporal mode to weigh it by")
    shots = None if shots is None else checks.integer("shots", shots, 1)
    if record.entry is None:
        whole = _arranged(record, names, shots, window)
        return Shots(record.source, whole.shape[0], whole.shape[2], partial(_blocks, whole))
    entry = record.entry

    def arranged(one: Record) -> Record:
        own = [name for name in names if name != "steps"]
        own = [name for name in own if name != "modes"] if len(one.shape) < len(own) else own
        return _arranged(one_step(one), ["steps", *own], shots, window)

    def blocks(lags: int) -> Iterator[Block]:
        waiting = deque((step, 0) for step in range(record.shape[0]))
        while waiting:
            step, done = waiting.popleft()
            with entry(step) as one:
                if (part := arranged(one)).shape[2] != n_modes:
                    raise InputError(f"{one.source} has {part.shape[2]} modes, the first {n_modes}")
                places = _places(part, lags)[done:]
                yield from (_read(part, *place, step) for place in places[: 1 if lags else None])
            if lags and places[1:]:
                waiting.append((step, done + 1))

    with entry(0) as first:
        n_modes = arranged(first).shape[2]
    return Shots(record.source, record.shape[0], n_modes, blocks)


def one_step(record: Record) -> Record:
    """Return a record with an axis of steps in front, of length 1."""
    return Record(record.source, (1, *record.shape), lambda index: record.read(index[1:])[None])


def axis_names(axes: str) -> list[str]:
    """Return the names in a text such as "steps, shots, modes"."""
    names = re.findall(r"\w+", str(axes).lower())
    if len(set(names)) < len(names) or not set(_ORDER[:2]) <= set(names) <= set(_ORDER):
        raise InputError(
            f"axes must name steps, shots, modes and perhaps time, in some order, got {axes!r}"
        )
    return names


def wrong_axes(source: str, n_steps: int, n_shots: int, n_modes: int) -> InputError:
    """Return the error for a record whose shape makes no sense."""
    return InputError(
        f"{source} cannot be {n_steps} steps of {n_shots} shots of {n_modes} modes. "
        'If its axes are in another order, give it, as in axes "steps,modes,shots"'
    )


def for_kernel(block: NDArray[Any]) -> NDArray[Any]:
    """Keep to a few types, since each is compiled apart, and copy only what is of another."""
    dtype = block.dtype.newbyteorder("=")
    if dtype not in (np.uint8, np.int16, np.float32):
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else float)
    block = np.ascontiguousarray(block, dtype).view()
    block.flags.writeable = False
    return block


def _arranged(record: Record, names: list[str], shots: int | None, window: int | None) -> Record:
    """Return the record with axes (steps, shots, modes), and time if it has a ``window``."""
    cut = window if window and "time" not in names else 1
    rows = shots and shots * cut
    if record.shots and rows not in (None, record.shots):
        raise InputError(f"{record.source} has {record.shots} rows a step, but shots is {shots}")
    if len(record.shape) == len(names):
        arranged = _transposed(record, names)
    elif (rows := record.shots or rows) and len(record.shape) in (1, 2) and "time" not in names:
        arranged = _split_rows(record, rows)
    else:
        raise InputError(
            f"{record.source} has shape {record.shape}, which does not fit the axes "
            f"{','.join(names)}. If it has a row for each shot, give shots. For a single mode, "
            'give axes "steps,shots", and for traces, "steps,shots,modes,time"'
        )
    if window:
        arranged = _with_time(arranged, window)
    n_steps, n_shots, n_modes = arranged.shape[:3]
    if 0 in arranged.shape or n_modes > MAX_MODES or shots not in (None, n_shots):
        raise wrong_axes(record.source, n_steps, n_shots, n_modes)
    return arranged


def _blocks(record: Record, lags: int) -> Iterator[Block]:
    return (_read(record, *place) for place in _places(record, lags))


def _places(record: Record, lags: int) -> list[tuple[slice, slice]]:
    """Return the steps and the shots of each block."""
    n_steps, n_shots, *rest = record.shape
    room = max(_SAMPLES_AT_ONCE // (lags + 1) // int(np.prod(rest)), 1)
    if record.column_major:
        step_stride = min(n_steps, room)
        shot_stride = room // step_stride
    else:
        shot_stride = min(n_shots, room)
        step_stride = room // shot_stride
    steps, shots = (
        [slice(begin, min(begin + stride, end)) for begin in range(0, end, stride)]
        for end, stride in ((n_steps, step_stride), (n_shots, shot_stride))
    )
    return sorted(itertools.product(steps, shots), key=lambda place: place[lags > 0].start)


def _read(record: Record, steps: slice, shots: slice, first_step: int = 0) -> Block:
    values = record.read((steps, shots, *[slice(None)] * (len(record.shape) - 2)))
    own = slice(first_step + steps.start, first_step + steps.stop)
    return Block(record.source, own, shots.start, values)


def _transposed(record: Record, names: list[str]) -> Record:
    """A record with no axis of modes has one mode."""
    present = [name for name in _ORDER if name in names]
    order, single = [names.index(name) for name in present], "modes" not in names

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        stored = record.read(tuple(index[_ORDER.index(name)] for name in names)).transpose(order)
        return stored[:, :, None] if single else stored

    shape = [record.shape[axis] for axis in order]
    shape[2:2] = [1] * single
    return Record(record.source, tuple(shape), read, record.column_major != (order[1] < order[0]))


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


def _with_time(record: Record, window: int) -> Record:
    """A record with no axis of time has one long trace a step, which is cut into shots."""
    n_steps, length, n_modes = record.shape[:3]
    if record.shape[3:] == (window,):
        return record
    if record.shape[3:] or length % window or n_modes == window:
        raise InputError(
            f"the temporal mode has {window} samples, but {record.source} has traces of "
            f"{record.shape[3 if record.shape[3:] else 1]}. It must be as long as an axis named "
            'time, as in axes "steps,shots,time", or else as the period of the shots in a trace'
        )

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        steps, shots, modes, _ = index
        block = record.read((steps, slice(shots.start * window, shots.stop * window), modes))
        return block.reshape(len(block), -1, window, n_modes).swapaxes(2, 3)

    return record._replace(shape=(n_steps, length // window, n_modes, window), read=read)
