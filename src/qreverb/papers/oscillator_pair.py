"""The oscillator paper's system, read literally, and the photon traces of its Figs. 3 and 4.

The drive is constant in the lab frame, the loss is one shared operator, and a factor of 2π stands
only where the paper prints one.
"""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.signal import find_peaks

import qreverb as qr

PAIR = qr.CoupledOscillators(
    frequencies=2 * np.pi * np.array([10e9, 9.5e9]),
    coupling=7e8,
    decay=2 * np.pi * np.array([17e6, 21e6]),
    drive=(1e6, 5e5),
    hold=100e-9,
    shared_loss=True,
    seed=0,
)

_SAMPLES, _FINE = 50, 400


def photon_trace(pair: qr.CoupledOscillators) -> xr.Dataset:
    """Return the photon numbers every 2 ns, with their range and mean between those samples."""
    times, photons = pair.replace(measure="photons").time_trace([1.0], _SAMPLES * _FINE)
    between = xr.DataArray(photons.reshape(_SAMPLES, _FINE, 2), dims=("time", "fine", "mode"))
    return xr.Dataset(
        {
            "photons": between.isel(fine=-1),
            "least": between.min("fine"),
            "most": between.max("fine"),
            "average": between.mean("fine"),
            "memory_time": ((), 1e9 * pair.memory_time(), {"units": "ns"}),
            "populated_states": pair.replace(samples=_SAMPLES * _FINE).populated_states([1.0]),
        },
        coords={
            "time": ("time", 1e9 * times[_FINE - 1 :: _FINE], {"units": "ns"}),
            "mode": ["a", "b"],
        },
    )


def draw_trace(trace: xr.Dataset, title: str, ax: Axes) -> None:
    """Draw the samples over a band that covers what lies between them."""
    for mode, color, marker in zip("ab", qr.plot.COLORS, "os", strict=False):
        one = trace.sel(mode=mode)
        ax.fill_between(one["time"], one["least"], one["most"], color=color, alpha=0.15, lw=0)
        ax.plot(one["time"], one["photons"], color=color, marker=marker, ms=3, label=f"mode {mode}")
    ax.set(title=title, xlabel="time (ns)", ylabel="mean photon number", xlim=(0, 100))
    ax.legend(frameon=False, loc="upper right", ncols=2)
    ax.margins(y=0.15)
    ax.set_ylim(bottom=0)


def peaks(trace: xr.Dataset) -> xr.DataArray:
    """Return those of mode a's samples that stand out by 1% of its largest value."""
    photons = trace["photons"].sel(mode="a")
    return photons[find_peaks(photons.values, prominence=0.01 * photons.values.max())[0]]
