"""A Gaussian channel with a memory, and its exact dynamics.

Each step maps the quadratures of the memory and of what enters linearly, and adds white noise::

    output = C memory + D entering + noise
    memory ← A memory + B entering + noise

What enters is as many copies of the input as fit, and then vacuum. With X its covariance and L
that of the memory, the output has C L Cᵀ + D X Dᵀ and L becomes A L Aᵀ + B X Bᵀ, each plus noise.

Long series go in blocks of steps. Within a block, the measurements are the response to the
block's own inputs plus what remains of L at its start. Both are matrix products over eight
blocks at once, and nothing is truncated, so a slow loop is as exact as a fast one.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, Description
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.products import ROWS, add_product, in_whole_lanes, multiply
from qreverb.core.threads import one_thread
from qreverb.core.tiles import WIDTH
from qreverb.gaussian.algebra import elements, from_elements, triangle

_BLOCK = 16  # steps
# The tables grow with the square of the input's size, and pay off only over many blocks.
_MAX_BLOCKED_SIZE, _MIN_BLOCKED_STEPS = 8, 8 * _BLOCK
_MAX_SMALL_OUTPUT = 24  # Up to here BLAS takes no threads, and limiting them would cost more.


@dataclass(frozen=True, eq=False)
class Channel(Description):
    """One step.

    Args:
        to_memory: [A B].
        to_output: [C D].
        memory_noise: The variance that is added to the memory's quadratures, to all or to each.
        output_noise: The same for all those of the output.
    """

    to_memory: Array
    to_output: Array
    memory_noise: float | Array = 0.0
    output_noise: float = 0.0

    @cached_property
    def blocks(self) -> tuple[Array, Array, Array, Array]:
        """A, B, C and D."""
        size, first, second = len(self.to_memory), self.to_memory, self.to_output
        return first[:, :size], first[:, size:], second[:, :size], second[:, size:]

    @cached_property
    def leaks(self) -> Array:
        """The ``memory_noise`` of each quadrature."""
        return self.memory_noise + np.zeros(len(self.to_memory))

    @property
    def remembers(self) -> bool:
        """Whether anything enters or leaves the memory. Direct detection does without."""
        return bool(self.to_memory.any() or self.blocks[2].any())

    @property
    def n_entering(self) -> int:
        """The number of modes that enter at each step."""
        return (self.to_memory.shape[1] - len(self.to_memory)) // 2

    @cached_property
    def tables(self) -> dict[int, _Tables]:
        """What a block of steps does, for each size of input met so far."""
        return {}


class _Tables(NamedTuple):
    """What a block does, for inputs of one size. Columns go by step, then by input element."""

    jump: Array  # A to the power of the block's length
    jump_transposed: Array
    views: Array  # C Aʲ, one below the other
    measured: Array  # what the block's last measurement holds of each input element
    stored: Array  # what L holds of each after the block


class _Room(NamedTuple):
    """Work arrays. Those that end in lanes hold one number of each of eight blocks."""

    covariance: Array
    product: Array
    values: Array  # the inputs' elements, in lanes
    injected: Array  # what they add to L, in lanes
    starts: Array  # L at the start, in lanes
    halves: Array  # C Aʲ L, in lanes, for as many steps as fill whole groups of ROWS
    outputs: Array  # one step's measurement, in lanes


def propagate(channel: Channel, inputs: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the upper triangles of the outputs' covariances, and L after the last step."""
    n_outputs = len(channel.to_output)
    measured = np.empty((len(inputs), n_outputs * (n_outputs + 1) // 2))
    covariance = covariance.copy()
    blocked = len(inputs) >= _MIN_BLOCKED_STEPS and inputs.shape[1] <= _MAX_BLOCKED_SIZE
    with one_thread() if blocked or n_outputs > _MAX_SMALL_OUTPUT else nullcontext():
        done = 0
        if blocked and channel.remembers:
            done = _propagate_blocks(channel, inputs, covariance, measured)
        elif blocked:
            done = len(inputs) - 1  # The last step also gives L.
            _respond_at_once(channel, inputs[:done], measured[:done])
        matrices = channel.to_memory, channel.to_output
        noise = channel.leaks, channel.output_noise
        _run_steps(*matrices, *noise, inputs[done:], covariance, measured[done:])
    return measured, covariance


def _respond_at_once(channel: Channel, inputs: Array, measured: Array) -> None:
    d = channel.blocks[3]
    responses = d @ input_basis(inputs.shape[1], channel.n_entering) @ d.T
    np.matmul(elements(inputs), elements(responses[:-1]), out=measured)
    measured += elements(responses[-1] + channel.output_noise * np.eye(len(d)))


def _propagate_blocks(channel: Channel, inputs: Array, covariance: Array, measured: Array) -> int:
    """Run all whole blocks, and return how many steps that was."""
    if (size := inputs.shape[1]) not in channel.tables:
        channel.tables[size] = _tabulate(channel, size)
    tables, width = channel.tables[size], len(covariance)
    room = _Room(
        covariance=in_whole_lanes(width, width),
        product=in_whole_lanes(width, width),
        values=in_whole_lanes(tables.stored.shape[1], WIDTH),
        injected=in_whole_lanes(len(tables.stored), WIDTH),
        starts=in_whole_lanes(width, width, WIDTH),
        halves=in_whole_lanes(ROWS * len(channel.to_output), width, WIDTH),
        outputs=in_whole_lanes(measured.shape[1], WIDTH),
    )
    room.covariance[:, :width], room.values[:] = covariance, 1  # the weight of the vacuum
    _run_blocks(tables, room, inputs[: (whole := len(inputs) // _BLOCK * _BLOCK)], measured)
    covariance[:] = room.covariance[:, :width]
    return whole


def input_basis(size: int, n_modes: int) -> Array:
    """Return X for each independent element of the input, and last the vacuum left over."""
    units = from_elements(np.eye(size * (size + 1) // 2))
    filled = 2 * n_modes // size * size
    basis = np.zeros((len(units) + 1, 2 * n_modes, 2 * n_modes))
    for slot in range(0, filled, size):
        basis[: len(units), slot : slot + size, slot : slot + size] = units
    basis[-1, filled:, filled:] = np.eye(2 * n_modes - filled)
    return basis


def _tabulate(channel: Channel, size: int) -> _Tables:
    a, b, c, d = channel.blocks
    powers = np.eye(len(a))[None]
    while len(powers) < _BLOCK:
        powers = np.concatenate([powers, powers @ (powers[-1] @ a)])
    views, basis = c @ powers, input_basis(size, channel.n_entering)

    def respond(to_input: Array, to_vacuum: Array) -> Array:
        """Both are by lag. Vacuum that leaks in is constant, like the last input element."""
        count, width = to_input.shape[1:]
        half = to_input.reshape(-1, width) @ basis.reshape(-1, width).T
        response = half.reshape(_BLOCK, -1, width) @ to_input.mT.copy()
        response = response.reshape(_BLOCK, count, len(basis), count)
        response[:, :, -1] += to_vacuum
        rows, columns = triangle(count)
        return np.ascontiguousarray(response[::-1, rows, :, columns].reshape(len(rows), -1))

    floor = channel.output_noise * np.eye(len(c))
    leaked = channel.leaks * views[:-1] @ views[:-1].mT
    measured = respond(np.concatenate([[d], views[:-1] @ b]), np.concatenate([[floor], leaked]))
    stored = respond(powers @ b, channel.leaks * powers @ powers.mT)
    jump, transposed = powers[-1] @ a, in_whole_lanes(*a.shape)
    transposed[:, : len(a)] = jump.T
    return _Tables(jump, transposed, np.concatenate(views), measured, stored)


@kernel
def _run_steps(
    to_memory: Array,
    to_output: Array,
    leaks: Array,
    output_noise: float,
    inputs: Array,
    covariance: Array,
    measured: Array,
) -> None:
    for t in range(len(inputs)):
        output = _transform(to_output, covariance, inputs[t])
        memory = _transform(to_memory, covariance, inputs[t])
        element = 0
        for i in range(len(output)):
            for j in range(i, len(output)):
                measured[t, element] = output[i, j] + output_noise * (i == j)
                element += 1
        for i in range(len(memory)):
            for j in range(len(memory)):
                covariance[i, j] = memory[i, j] + leaks[i] * (i == j)


@kernel
def _transform(matrix: Array, covariance: Array, state: Array) -> Array:
    """Return M (L ⊕ X) Mᵀ, where X is copies of ``state`` and then vacuum."""
    width, size = len(covariance), len(state)
    columns = np.empty((matrix.shape[1], len(matrix)))
    for i in range(len(columns)):
        for j in range(len(matrix)):
            columns[i, j] = matrix[j, i]
    product = columns.copy()
    np.dot(covariance, columns[:width], product[:width])
    for slot in range(width, len(columns) - size + 1, size):
        for i in range(size):
            for j in range(len(matrix)):
                product[slot + i, j] = 0
            for k in range(size):
                weight = state[min(i, k), max(i, k)]
                for j in range(len(matrix)):
                    product[slot + i, j] += weight * columns[slot + k, j]
    result = np.empty((len(matrix), len(matrix)))
    np.dot(matrix, product, result)
    return result


@kernel
def _run_blocks(tables: _Tables, room: _Room, inputs: Array, measured: Array) -> None:
    for first in range(0, len(inputs), WIDTH * _BLOCK):
        steps = min(WIDTH * _BLOCK, len(inputs) - first)
        _jump_blocks(tables, room, inputs[first : first + steps])
        _measure_blocks(tables, room, measured[first : first + steps])


@uncounted
def _jump_blocks(tables: _Tables, room: _Room, inputs: Array) -> None:
    """Advance L block by block, and keep its value at the start of each."""
    covariance, values, width = room.covariance, room.values, len(room.covariance)
    for t in range(len(inputs)):
        row = t % _BLOCK * (len(values) // _BLOCK)
        for i in range(inputs.shape[1]):
            for j in range(i, inputs.shape[1]):
                values[row, t // _BLOCK] = inputs[t, i, j]
                row += 1
    multiply(tables.stored, values, room.injected)
    for block in range(len(inputs) // _BLOCK):
        for i in range(width):
            for j in range(width):
                room.starts[i, j, block] = covariance[i, j]
        multiply(tables.jump, covariance, room.product)
        multiply(room.product, tables.jump_transposed, covariance)
        element = 0
        for i in range(width):
            for j in range(i, width):
                total = covariance[i, j] + room.injected[element, block]
                covariance[i, j] = covariance[j, i] = total
                element += 1


@uncounted
def _measure_blocks(tables: _Tables, room: _Room, measured: Array) -> None:
    halves, outputs, n_values = room.halves, room.outputs, len(room.values)
    n_readings = len(tables.views) // _BLOCK
    for step in range(_BLOCK):
        top, seen = step * n_readings, (step + 1) * (n_values // _BLOCK)
        if step % ROWS == 0:
            for column in range(len(room.starts)):
                multiply(tables.views[top:], room.starts[column], halves[:, column])
        multiply(tables.measured[:, n_values - seen :], room.values[:seen], outputs)
        element = 0
        for i in range(n_readings):
            half, rows = halves[top % len(halves) + i], outputs[element : element + n_readings - i]
            add_product(tables.views[top + i :], half, rows)
            element += n_readings - i
        for block in range(len(measured) // _BLOCK):
            for element in range(len(outputs)):
                measured[block * _BLOCK + step, element] = outputs[element, block]
