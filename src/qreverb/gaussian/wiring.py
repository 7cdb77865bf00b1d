"""Channels with delay lines: before their input, or behind their output.

Both only move the elements of a channel's matrices. So a derivative by the new matrices is taken
back to the old ones by gathering, as the functions named ``before_`` do.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array
from qreverb.gaussian.channel import Channel


def delayed(channel: Channel, delays: Sequence[int]) -> Channel:
    """Return the channel that gets mode j of each copy of its input ``delays[j]`` steps late."""
    if not any(delays):
        return channel
    ends, lines = _lines(channel, delays)
    joint = np.eye(channel.to_memory.shape[1] + len(lines))
    to_memory = np.vstack([channel.to_memory @ joint[ends], joint[lines]])
    leaks = np.pad(channel.leaks, (0, len(lines)))
    return Channel(to_memory, channel.to_output @ joint[ends], leaks, channel.output_noise)


def before_delays(
    channel: Channel, delays: Sequence[int], by_memory: Array, by_output: Array
) -> tuple[Array, Array]:
    """Take derivatives by the matrices of ``delayed(channel, delays)`` back to ``channel``."""
    ends, _ = _lines(channel, delays)
    return by_memory[: len(channel.to_memory), ends], by_output[:, ends]


def windowed(channel: Channel, lags: int) -> Channel:
    """Return the channel whose output is that of the last ``lags`` + 1 steps, oldest first.

    The output's noise is new at each step. So each window is right, but not how two are related.
    """
    if not lags:
        return channel
    size, n_outputs = len(channel.to_memory), len(channel.to_output)
    joint = np.eye(channel.to_memory.shape[1] + lags * n_outputs)
    held = slice(size, size + lags * n_outputs)
    own, past = np.delete(joint, held, 0), joint[held]
    window = np.vstack([past, channel.to_output @ own])
    to_memory = np.vstack([channel.to_memory @ own, window[n_outputs:]])
    return Channel(to_memory, window, np.pad(channel.leaks, (0, len(past))), channel.output_noise)


def before_window(channel: Channel, by_memory: Array, by_output: Array) -> tuple[Array, Array]:
    """Take derivatives by the matrices of ``windowed(channel, lags)`` back to ``channel``."""
    size, n_outputs = len(channel.to_memory), len(channel.to_output)
    held = slice(size, len(by_memory))
    by_newest = by_output[-n_outputs:] + (by_memory[-n_outputs:] if held.stop > size else 0)
    return np.delete(by_memory[:size], held, 1), np.delete(by_newest, held, 1)


def _lines(channel: Channel, delays: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return what feeds each column of the channel, and each quadrature of the delay lines.

    These are places in the new joint vector: the memory, the delay lines, and what enters.
    """
    size, copies = len(channel.to_memory), channel.n_entering // len(delays)
    waits = np.tile(np.repeat(delays, 2), copies)
    ends = np.r_[:size, size + waits.sum() : channel.to_memory.shape[1] + waits.sum()]
    lines: list[int] = []
    for column, wait in enumerate(waits, size):
        for _ in range(wait):
            lines.append(ends[column])
            ends[column] = size + len(lines) - 1
    return ends, np.array(lines, np.intp)
