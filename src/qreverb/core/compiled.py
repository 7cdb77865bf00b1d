"""The settings of Numba and of memory that every kernel shares."""

import contextlib
import functools
import hashlib
import logging
import operator
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import lower_builtin, register_jitable

from qreverb.core.progress import Progress

INTERPRETED: bool = numba.config.DISABLE_JIT
"""Whether NUMBA_DISABLE_JIT asks for kernels to run as plain Python, as a debugger needs."""

# Division does not test for zero and sums may be reordered, or no loop would vectorize.
# NaN and infinity keep their meaning, so kernels can detect them.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first call and, if it can, cache it on disk."""
    if INTERPRETED:
        return np.errstate(all="ignore")(function)
    compiled = numba.njit(fastmath=_FAST_MATH, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder can be written to, not even the home.
        compiled.enable_caching()
        # Numba looks only at the kernel's own file, though it holds the code of those it calls.
        compiled._cache._cache_file._source_stamp = _all_kernels()
    return compiled


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function for kernels alone, in half the time: it needs no way in from Python."""
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy")(function)


def uncounted[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a subroutine that makes no arrays, and so need not count references to its own."""
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy", _nrt=False)(function)


def expanded[Function: Callable[..., Any]](function: Function) -> Function:
    """Paste a one-line function into its callers, so that no types compile it again."""
    return numba.njit(inline="always")(function)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function into its callers' loops, with its arithmetic in written order."""
    return numba.njit(forceinline=True, fastmath={"contract"}, **_OPTIONS)(function)


def _complex_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Multiply plainly, in code that has asked for fast arithmetic.

    Numba follows Python in testing each product for NaN, to recover infinities. No loop with such a
    test vectorizes, and the mean field of 50 modes takes six times as long.
    """
    from numba.cpython.numbers import complex_mul_impl

    if not context.fastmath:
        return complex_mul_impl(context, builder, signature, arguments)
    (a, b), (c, d) = (cgutils.unpack_tuple(builder, each, 2) for each in arguments)
    product = context.make_complex(builder, signature.return_type)
    product.real = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
    product.imag = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
    return product._getvalue()


for _operation in (operator.mul, operator.imul):
    lower_builtin(_operation, numba.complex128, numba.complex128)(_complex_product)


@functools.cache
def _all_kernels() -> str:
    """Return a hash of every file that has to do with compiled code."""
    sources = (file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (text for text in sources if b"core.compiled" in text or b"from numba" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why the first call is slow. Numba sends no event when the cache answers."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("qreverb.") and not self.announced:
            self.announced = True
            logging.getLogger("qreverb").warning(
                "qreverb: compiling for this machine. It takes some seconds, the first time only."
            )

    def on_end(self, ended: Any) -> None:
        Progress.compiled_at = time.monotonic()


event.register("numba:compile", _Announcer())

# glibc hands freed memory back to the system, to be faulted in again by the next realization,
# until it has once seen a larger block freed. This one is never touched, so it costs nothing.
np.empty(30 * 2**20, np.uint8)
