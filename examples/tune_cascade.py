"""Tune oscillators cascaded into a network, and a network alone, to forecast Mackey-Glass.

It needs Optuna: pip install ".[tune]"
"""

import numpy as np

import qreverb as qr

TASK = qr.tasks.MackeyGlass(horizon=[1, 20, 100], train=1000)
PUBLISHED = np.array([6.1e-4, 6.7e-3, 5.3e-2])  # Dudas et al., npj Quantum Inf. 9, 64 (2023)
PAIR = qr.CoupledOscillators(
    frequencies=(10e9, 9e9), coupling=7e8, decay=(17e6, 21e6), drive=5e5, hold=100e-9
)
READOUT_SIZE = 160
NETWORK = {
    "feedback_gain": (0.5, 2.0),
    "input_gain": (0.1, 5.0, "log"),
    "leak_rate": (0.03, 1.0, "log"),
    "bias": (0.0, 1.5),
}
# The network is driven by the oscillators' own forecasts.
FIRST_STAGE = {
    "levels": (2, 4),
    "samples": (1, 4),
    "task__link_horizon": [(0, reach, 2 * reach) for reach in (2, 5, 10, 20, 30, 40)],
}


def cascade(levels, samples, **network):
    second = qr.EchoStateNetwork(n_units=READOUT_SIZE - levels**2 * samples, **network)
    return qr.Cascade(PAIR.replace(levels=levels, samples=samples), second, scale_inputs=False)


def network_alone(**network):
    reservoir = qr.EchoStateNetwork(n_units=READOUT_SIZE, **network)
    return qr.ReservoirComputer(reservoir, scale_inputs=False)


def worst_horizon(result):
    return (result["nrmse"].mean("realization") / PUBLISHED).max()


if __name__ == "__main__":
    for build, space in (cascade, FIRST_STAGE | NETWORK), (network_alone, NETWORK):
        tuned = qr.tune(build, TASK, space, trials=150, realizations=16, objective=worst_horizon)
        print(tuned)
        print(
            build.__name__, "RMSE over range:", qr.summarize(tuned.result, "nrmse")["mean"].values
        )
