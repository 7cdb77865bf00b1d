"""Random streams, found by address and never by the order in which they are asked for."""

import functools
import secrets
import zlib
from typing import Any

import numpy as np

from qreverb.core import checks

RANDOM_STATES = 2**32
"""How many values scikit-learn's ``random_state`` can take."""


def resolve(seed: Any) -> int:
    """Return the seed, or a fresh one to record if it is None."""
    return secrets.randbits(63) if seed is None else checks.integer("seed", seed)


@functools.lru_cache(maxsize=256)
def derive(seed: int, *address: int | str) -> int:
    """Return the 63-bit seed at an address below ``seed``, such as (realization, stage)."""
    return int(_sequence(seed, address).generate_state(1, np.uint64)[0]) >> 1


def for_task(seed: int, realization: int) -> int:
    """Return the seed of a realization's data, which pairs sweeps, trials and comparisons."""
    return derive(seed, realization, "task")


def generator(seed: int, *address: int | str) -> np.random.Generator:
    """Return the stream at an address below ``seed``. Each distribution gets its own."""
    return np.random.Generator(np.random.PCG64(_sequence(seed, address)))


def _sequence(seed: int, address: tuple[int | str, ...]) -> np.random.SeedSequence:
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in address]
    return np.random.SeedSequence(seed, spawn_key=key)
