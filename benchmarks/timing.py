"""Timing that stays fair on a noisy machine."""

import functools
import statistics
import time

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info, threadpool_limits


@functools.cache
def announce():
    """Say once what the timings depend on most. OPENBLAS_CORETYPE can force an old kernel."""
    libraries = (each for each in threadpool_info() if each["user_api"] == "blas")
    kernels = {f"{each['internal_api']} {each.get('architecture', '')}" for each in libraries}
    print(f"Processor: {get_host_cpu_name()}. BLAS kernel: {', '.join(kernels)}", flush=True)


def race(contenders, rounds=7, calls=1):
    """Return the median seconds a call for each of ``{name: function(index)}``, on one core.

    All are warmed up first. They take turns, so a slow spell of the machine hits them alike, and
    each gets the same indices to use as seeds. The clock is this process's CPU time.
    """
    announce()
    seconds = {name: [] for name in contenders}
    with threadpool_limits(1):
        for function in contenders.values():
            function(rounds * calls)
        time.sleep(0.3)  # Idle BLAS threads spin for a while, which would count as CPU time.
        for round_ in range(rounds):
            for name, function in contenders.items():
                start = time.process_time()
                for call in range(calls):
                    function(round_ * calls + call)
                seconds[name].append((time.process_time() - start) / calls)
    return {name: statistics.median(values) for name, values in seconds.items()}


def report(case, seconds):
    """Print each peer's time as a ratio to that of the contender named "qreverb"."""
    ours = seconds["qreverb"]
    print(f"{case}: qreverb {ours * 1e3:.3g} ms")
    for name, theirs in seconds.items():
        if name != "qreverb":
            print(f"    {theirs / ours:8.1f}x  {name}, {theirs * 1e3:.4g} ms", flush=True)
