"""Where matrix products are done: on the CPU by NumPy, or on an NVIDIA card by CuPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import InputError

type OnDevice = Any
"""An array of NumPy or of CuPy."""


class Device(NamedTuple):
    """All that differs between the two.

    Attributes:
        arrays: The module that makes its arrays.
        csr: Takes a sparse matrix there.
        dots: Gives the dot products of real arrays along their last axis.
        fetch: Brings an array back as NumPy's.
        free_bytes: Tells how much more memory can be taken there.
    """

    arrays: Any
    csr: Callable[[Any], Any]
    dots: Callable[[OnDevice, OnDevice], OnDevice]
    fetch: Callable[[OnDevice], NDArray[Any]]
    free_bytes: Callable[[], float]

    def check_room(self, n_floats: float) -> None:
        """Refuse a job that the card has no room for at present."""
        if 8 * n_floats > (free := self.free_bytes()):
            # None of our own errors, which a checkpoint would keep as the job's lasting result.
            raise MemoryError(
                f"The system would need {8 * n_floats / 2**30:.3g} GiB, and the GPU has "
                f"{free / 2**30:.3g} GiB free. Take fewer samples, or run fewer workers"
            )


CPU = Device(np, sparse.csr_array, np.vecdot, np.asarray, lambda: np.inf)


def check_installed() -> None:
    """Name the extra that a GPU needs. The card is left alone, since only workers may have one."""
    try:
        import cupy  # noqa: F401
    except ImportError as error:
        raise InputError('device="gpu" needs CuPy: install qreverb with its "gpu" extra') from error


def named(name: str) -> Device:
    """Return a device, if this machine has it."""
    return CPU if name == "cpu" else _gpu()


def _gpu() -> Device:
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        # None of our own errors either, so that the same checkpoint can resume on another machine.
        raise RuntimeError(f'device="gpu" found no NVIDIA card that works: {error}') from error

    def free_bytes() -> float:
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    return Device(cupy, csr_matrix, lambda a, b: (a * b).sum(axis=-1), cupy.asnumpy, free_bytes)
