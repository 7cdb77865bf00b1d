"""A Gaussian channel with a memory, and its exact dynamics.

Each step maps the quadratures of the memory and of what enters linearly, and adds white noise::

    output = C memory + D entering + noise
    memory ← A memory + B entering + noise

What enters is as many copies of the input as fit, and then vacuum. With X its covariance and L
that of the memory, the output has C L Cᵀ + D X Dᵀ and L becomes A L Aᵀ + B X Bᵀ, each plus noise.

Long series go in blocks of steps. Within a block, the measurements are the response to the
block's own inputs plus what remains of L at its start. Both are large matrix products over all
blocks at once, and nothing is truncated, so a slow loop is as exact as a fast one.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qreverb.core import Array, Description
from qreverb.core.compiled import kernel
from qreverb.core.threads import one_thread
from qreverb.gaussian.algebra import elements, from_elements

_BLOCK = 16  # steps
# The tables grow with the square of the input's size, and pay off only over many blocks.
_MAX_BLOCKED_SIZE, _MIN_BLOCKED_STEPS = 8, 8 * _BLOCK
_FLOATS_AT_ONCE = 2**15  # so that the work arrays stay in the processor's cache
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
    def n_entering(self) -> int:
        """The number of modes that enter at each step."""
        return (self.to_memory.shape[1] - len(self.to_memory)) // 2

    @cached_property
    def tables(self) -> dict[int, "_Tables"]:
        """What a block of steps does, for each size of input met so far."""
        return {}


class _Tables(NamedTuple):
    """What a block does, for inputs of one size. Rows of inputs go by step, then by element."""

    jump: Array  # A to the power of the block's length
    views: Array  # C Aʲ
    measured: Array  # what the block's last measurement holds of each input element
    stored: Array  # what L holds of each after the block


def propagate(channel: Channel, inputs: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the upper triangles of the outputs' covariances, and L after the last step."""
    n_outputs = len(channel.to_output)
    measured = np.empty((len(inputs), n_outputs * (n_outputs + 1) // 2))
    covariance = covariance.copy()
    blocked = len(inputs) >= _MIN_BLOCKED_STEPS and inputs.shape[1] <= _MAX_BLOCKED_SIZE
    with one_thread() if blocked or n_outputs > _MAX_SMALL_OUTPUT else nullcontext():
        done = _propagate_blocks(channel, inputs, covariance, measured) if blocked else 0
        matrices = channel.to_memory, channel.to_output
        noise = channel.leaks, channel.output_noise
        _run_steps(*matrices, *noise, inputs[done:], covariance, measured[done:])
    return measured, covariance


def _propagate_blocks(channel: Channel, inputs: Array, covariance: Array, measured: Array) -> int:
    """Run all whole blocks, as many at once as the cache holds. Return how many steps that was."""
    if (size := inputs.shape[1]) not in channel.tables:
        channel.tables[size] = _tabulate(channel, size)
    tables = channel.tables[size]
    n_elements, whole = len(tables.measured) // _BLOCK, len(inputs) // _BLOCK * _BLOCK
    at_once = max(_FLOATS_AT_ONCE // covariance.size // 8, 2) * 8 * _BLOCK
    for begin in range(0, whole, at_once):
        steps = slice(begin, min(begin + at_once, whole))
        _run_blocks(*tables, n_elements, inputs[steps], covariance, measured[steps])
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
        response = to_input[:, None] @ basis @ to_input[:, None].mT.copy()
        response[:, -1] += to_vacuum
        return elements(response[::-1]).reshape(_BLOCK * len(basis), -1)

    floor = channel.output_noise * np.eye(len(c))
    leaked = channel.leaks * views[:-1] @ views[:-1].mT
    measured = respond(np.concatenate([[d], views[:-1] @ b]), np.concatenate([[floor], leaked]))
    stored = respond(powers @ b, channel.leaks * powers @ powers.mT)
    return _Tables(powers[-1] @ a, views, measured, stored)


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
def _run_blocks(
    jump: Array,
    views: Array,
    responses: Array,
    stored: Array,
    n_elements: int,
    inputs: Array,
    covariance: Array,
    measured: Array,
) -> None:
    """Run whole blocks. Work arrays have the block as their last axis."""
    values = _gather(inputs, n_elements)
    n_blocks, n_modes, width = values.shape[1], views.shape[1], len(jump)
    injected = np.empty((n_blocks, stored.shape[1]))
    np.dot(values.T, stored, injected)
    starts = _jump_blocks(jump, injected, covariance)
    half = np.empty((n_modes, width * n_blocks))
    old, new = np.empty((measured.shape[1], n_blocks)), np.empty((n_blocks, measured.shape[1]))
    for step in range(_BLOCK):
        np.dot(views[step], starts, half)
        element = 0
        for i in range(n_modes):
            rows = old[element : element + n_modes - i]
            np.dot(views[step][i:], half[i].reshape(width, n_blocks), rows)
            element += n_modes - i
        seen = (step + 1) * n_elements
        np.dot(values[:seen].T, responses[len(responses) - seen :], new)
        for block in range(n_blocks):
            for element in range(measured.shape[1]):
                measured[block * _BLOCK + step, element] = old[element, block] + new[block, element]


@kernel
def _gather(inputs: Array, n_elements: int) -> Array:
    """Return each block's input elements as a column. The vacuum left over has weight 1."""
    values = np.ones((_BLOCK * n_elements, len(inputs) // _BLOCK))
    for t in range(len(inputs)):
        row = t % _BLOCK * n_elements
        for i in range(inputs.shape[1]):
            for j in range(i, inputs.shape[1]):
                values[row, t // _BLOCK] = inputs[t, i, j]
                row += 1
    return values


@kernel
def _jump_blocks(jump: Array, injected: Array, covariance: Array) -> Array:
    """Advance ``covariance`` block by block, and return its value at the start of each."""
    width, n_blocks = len(jump), len(injected)
    starts = np.empty((width, width * n_blocks))
    half, jump_transposed = np.empty((width, width)), jump.T.copy()
    for block in range(n_blocks):
        for i in range(width):
            for j in range(width):
                starts[i, j * n_blocks + block] = covariance[i, j]
        np.dot(jump, covariance, half)
        np.dot(half, jump_transposed, covariance)
        element = 0
        for i in range(width):
            for j in range(i, width):
                covariance[j, i] = covariance[i, j] = covariance[i, j] + injected[block, element]
                element += 1
    return starts
