"""Tune oscillators cascaded into a network with Optuna, to forecast Mackey-Glass.

    pip install optuna
    python examples/tune_cascade.py [TRIALS]

The search sees only the validation series. The series of seed 0 are kept for the final score.
"""

import sys

import numpy as np
import optuna

import qreverb as qr

TASK = qr.tasks.MackeyGlass(horizon=[1, 20, 100], train=1000)
PUBLISHED = np.array([6.1e-4, 6.7e-3, 5.3e-2])  # Dudas et al., npj Quantum Inf. 9, 64 (2023)
PAIR = qr.CoupledOscillators(
    frequencies=(10e9, 9e9), coupling=7e8, decay=(17e6, 21e6), drive=5e5, hold=100e-9
)
READOUT_SIZE = 160
VALIDATION = {"seed": 1, "realizations": 16}


def network(trial, n_units):
    return qr.EchoStateNetwork(
        n_units=n_units,
        feedback_gain=trial.suggest_float("feedback_gain", 0.5, 2),
        input_gain=trial.suggest_float("input_gain", 0.1, 5, log=True),
        leak_rate=trial.suggest_float("leak_rate", 0.03, 1, log=True),
        bias=trial.suggest_float("bias", 0, 1.5),
    )


def cascade(trial):
    levels, samples = trial.suggest_int("levels", 2, 4), trial.suggest_int("samples", 1, 4)
    second = network(trial, READOUT_SIZE - levels**2 * samples)
    model = qr.Cascade(PAIR.replace(levels=levels, samples=samples), second, scale_inputs=False)
    # The network is driven by the oscillators' own forecasts.
    reach = trial.suggest_int("link_horizon", 1, 40)
    return model, TASK.replace(link_horizon=[0, reach, 2 * reach])


def network_alone(trial):
    return qr.ReservoirComputer(network(trial, READOUT_SIZE), scale_inputs=False), TASK


def errors(model, task, **options):
    return qr.evaluate(model, task, **options)["nrmse"].mean("realization").values


def tune(build, n_trials):
    """Return the case whose worst horizon is best, relative to the published errors."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: max(errors(*build(trial), **VALIDATION) / PUBLISHED), n_trials)
    print(study.best_params)
    return build(study.best_trial)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for build in (cascade, network_alone):
        best = tune(build, int(sys.argv[1]) if sys.argv[1:] else 150)
        print(build.__name__, "RMSE over range:", errors(*best, seed=0, realizations=100))
