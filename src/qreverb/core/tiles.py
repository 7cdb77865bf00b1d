"""Tiles: 8 × 8 blocks of a real matrix that Numba keeps in vector registers.

Numba vectorizes only innermost loops, so a sum over a number of terms known at run time goes
through memory once a term. A tile is a value like any other: it takes ``+``, ``-`` and ``*``
element by element, and LLVM maps it onto whatever vectors the processor has. So are *lanes*: one
row of a tile, such as eight columns of a matrix. Nothing here checks bounds.
"""

import ctypes
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.lib.stride_tricks import as_strided

from qreverb.core.checks import Array
from qreverb.core.compiled import INTERPRETED

WIDTH = 8

_ROW = ir.VectorType(ir.DoubleType(), WIDTH)
_ROWS = ir.ArrayType(_ROW, WIDTH)
_FUSE = ("contract", "nsz")


class _Tile(types.Type):  # type: ignore[misc]
    """Numba's name for a tile."""


class _Lanes(types.Type):  # type: ignore[misc]
    """Numba's name for lanes."""


_TILE, _LANES = _Tile("Tile"), _Lanes("Lanes")
register_model(_Tile)(lambda manager, kind: models.PrimitiveModel(manager, kind, _ROWS))
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _ROW))


def _primitive(result: Any, emit: Callable[..., Any]) -> Any:
    """Make a function for kernels out of one that emits its instructions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(builder, *arguments)
        return context.get_dummy_value() if value is None else value

    typings = (
        lambda context, a: (result(a), generate),
        lambda context, a, b: (result(a, b), generate),
        lambda context, a, b, c: (result(a, b, c), generate),
        lambda context, a, b, c, d: (result(a, b, c, d), generate),
    )
    return intrinsic(typings[emit.__code__.co_argcount - 2])


def _join(builder: Any, rows: Iterable[Any]) -> Any:
    return cgutils.pack_array(builder, list(rows))


def _split(builder: Any, tile: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, tile, WIDTH)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), WIDTH)(lanes))


def _repeat(builder: Any, number: Any) -> Any:
    row = builder.insert_element(_ROW(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffle(builder, row, row, [0] * WIDTH)


def _row_pointers(builder: Any, data: Any, start: Any, stride: Any) -> list[Any]:
    first = builder.gep(data, [start])
    rows = (builder.gep(first, [builder.mul(stride, stride.type(row))]) for row in range(WIDTH))
    return [builder.bitcast(row, _ROW.as_pointer()) for row in rows]


def _load(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    """Read the tile whose row r begins at ``data[start + r * stride]``."""
    rows = _row_pointers(builder, data, start, stride)
    return _join(builder, (builder.load(row, align=8, typ=_ROW) for row in rows))


def _store(builder: Any, data: Any, start: Any, stride: Any, tile: Any) -> None:
    """Write a tile where ``load`` would read it."""
    places = _row_pointers(builder, data, start, stride)
    for row, place in zip(_split(builder, tile), places, strict=True):
        builder.store(row, place, align=8)


def _load_lanes(builder: Any, data: Any, start: Any) -> Any:
    """Read the lanes that begin at ``data[start]``."""
    place = builder.bitcast(builder.gep(data, [start]), _ROW.as_pointer())
    return builder.load(place, align=8, typ=_ROW)


def _widen_lanes(builder: Any, data: Any, start: Any) -> Any:
    """Do the same for float32 data."""
    narrow = ir.VectorType(ir.FloatType(), WIDTH)
    place = builder.bitcast(builder.gep(data, [start]), narrow.as_pointer())
    return builder.fpext(builder.load(place, align=4, typ=narrow), _ROW)


def _gather_lanes(builder: Any, data: Any, places: Any, start: Any) -> Any:
    """Read ``data`` at the unsigned places that begin at ``places[start]``."""
    first, lanes = builder.gep(places, [start]), _ROW(ir.Undefined)
    for lane in range(WIDTH):
        place = builder.zext(builder.load(builder.gep(first, [start.type(lane)])), start.type)
        number = builder.load(builder.gep(data, [place]))
        lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
    return lanes


def _store_lanes(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    """Write lanes where ``load_lanes`` would read them."""
    builder.store(lanes, builder.bitcast(builder.gep(data, [start]), _ROW.as_pointer()), align=8)


def _down(builder: Any, data: Any, start: Any) -> Any:
    """Return the tile whose row r is filled with ``data[start + r]``."""
    first = builder.gep(data, [start])
    numbers = (builder.load(builder.gep(first, [start.type(row)])) for row in range(WIDTH))
    return _join(builder, (_repeat(builder, number) for number in numbers))


def _full(builder: Any, number: Any) -> Any:
    """Return the tile filled with one float."""
    return _join(builder, [_repeat(builder, number)] * WIDTH)


def _transpose(builder: Any, tile: Any) -> Any:
    """Return the transpose. Each round swaps one bit of the row index with that of the column."""
    rows = _split(builder, tile)
    for bit in (1, 2, 4):
        low = [lane - bit + WIDTH if lane & bit else lane for lane in range(WIDTH)]
        high = [lane + bit for lane in low]
        rows = [
            _shuffle(builder, rows[row & ~bit], rows[row | bit], high if row & bit else low)
            for row in range(WIDTH)
        ]
    return _join(builder, rows)


def _total(builder: Any, tile: Any) -> Any:
    """Return the sum of the elements."""
    rows = _split(builder, tile)
    while len(rows) > 1:
        rows = [builder.fadd(*pair) for pair in zip(rows[::2], rows[1::2], strict=True)]
    return _sum_lanes(builder, rows[0])


def _sum_lanes(builder: Any, row: Any) -> Any:
    """Return the sum of the lanes."""
    for bit in (4, 2, 1):
        row = builder.fadd(row, _shuffle(builder, row, row, [lane ^ bit for lane in range(WIDTH)]))
    return builder.extract_element(row, ir.IntType(32)(0))


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def of_lanes(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=_FUSE)

    def of_tiles(builder: Any, left: Any, right: Any) -> Any:
        pairs = zip(_split(builder, left), _split(builder, right), strict=True)
        return _join(builder, (of_lanes(builder, *pair) for pair in pairs))

    kinds = {_TILE: _primitive(_TILE, of_tiles), _LANES: _primitive(_LANES, of_lanes)}

    def choose(left, right):  # type: ignore[no-untyped-def]
        combine = kinds.get(left) if left == right else None
        return combine and (lambda left, right: combine(left, right))

    overload(symbol, jit_options={"forceinline": True})(choose)


def _pointer(context: Any, array: Any) -> Any:
    """Return an array's data. Unlike an array, a pointer is passed on with no reference count."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


def _strided(context: Any, matrix: Any) -> Any:
    """Return a matrix's pointer, its shape and its strides in floats: one type for every layout."""
    pair = types.UniTuple(types.intp, 2)
    result = types.Tuple([types.CPointer(matrix.dtype), pair, pair])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        in_bytes = cgutils.unpack_tuple(builder, array.strides)
        strides = _join(builder, (builder.ashr(each, each.type(3)) for each in in_bytes))
        return context.make_tuple(builder, result, [array.data, array.shape, strides])

    return result(matrix), generate


def aligned_empty(*shape: int) -> Array:
    """Return an array that begins on a cache line, so that lanes do not straddle two."""
    spare = np.empty((size := math.prod(shape)) + WIDTH)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(spare)) // 8 % WIDTH
    return spare[first : first + size].reshape(shape)


def aligned_zeros(*shape: int) -> Array:
    """Return the same, filled with zeros."""
    (array := aligned_empty(*shape)).fill(0)
    return array


def _flat(array: Any) -> Any:
    span = 1 + np.dot(np.subtract(array.shape, 1), array.strides) // array.itemsize
    return as_strided(array, [span if array.size else 0], [array.itemsize])


def _places(start: int, stride: int) -> Any:
    return start + stride * np.arange(WIDTH)[:, None] + np.arange(WIDTH)


if INTERPRETED:  # Then a pointer is a flat array, and a tile a square one.
    pointer: Any = _flat
    strided: Any = lambda view: (_flat(view), view.shape, np.array(view.strides) // 8)  # noqa: E731
    load: Any = lambda data, start, stride: data[_places(start, stride)]  # noqa: E731
    store: Any = lambda data, start, stride, tile: data.put(_places(start, stride), tile)  # noqa: E731
    down: Any = lambda data, start: load(data, start, 0).T  # noqa: E731
    full: Any = functools.partial(np.full, (WIDTH, WIDTH))
    transpose: Any = np.transpose
    total: Any = np.sum
    sum_lanes: Any = np.sum
    load_lanes: Any = lambda data, start: data[start : start + WIDTH].copy()  # noqa: E731
    widen_lanes: Any = lambda data, start: load_lanes(data, start).astype(float)  # noqa: E731
    gather_lanes: Any = lambda data, places, start: data[load_lanes(places, start)]  # noqa: E731
    store_lanes: Any = lambda data, start, lanes: store(data, start, 0, lanes)  # noqa: E731
    in_lanes: Any = functools.partial(np.full, WIDTH)
else:
    pointer = intrinsic(_pointer)
    strided = intrinsic(_strided)
    load = _primitive(_TILE, _load)
    store = _primitive(types.none, _store)
    down = _primitive(_TILE, _down)
    full = _primitive(_TILE, _full)
    transpose = _primitive(_TILE, _transpose)
    total = _primitive(types.float64, _total)
    sum_lanes = _primitive(types.float64, _sum_lanes)
    load_lanes = _primitive(_LANES, _load_lanes)
    widen_lanes = _primitive(_LANES, _widen_lanes)
    gather_lanes = _primitive(_LANES, _gather_lanes)
    store_lanes = _primitive(types.none, _store_lanes)
    in_lanes = _primitive(_LANES, _repeat)
    _define(operator.add, "fadd")
    _define(operator.sub, "fsub")
    _define(operator.mul, "fmul")
