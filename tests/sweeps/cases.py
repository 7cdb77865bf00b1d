"""Small cases for the tests of sweeps. Workers import them from here."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import qreverb as qr

SHORT = {"washout": 20, "train": 150, "test": 40}


def small(delay=1, shots=1000, **settings):
    task = qr.tasks.Recall("trace", delay=delay, **SHORT)
    return qr.presets.hybrid(task, shots=shots, **{"n_modes": 2, "n_units": 8} | settings), task


def with_inputs(inputs, delay=1):
    task = qr.tasks.Recall("trace", delay=delay, inputs=inputs, **SHORT)
    return qr.presets.hybrid(task, n_modes=2, n_units=8), task


def truncated(delay, cutoff):
    mode = qr.CoupledOscillators(frequencies=0, decay=1, drive=1, kerr=-0.1, hold=1, cutoff=cutoff)
    return qr.ReservoirComputer(mode), qr.tasks.DelayedRecall(delay, washout=5, train=30, test=10)


@dataclass(frozen=True)
class Logged(qr.tasks.Task):
    """Scores its own seed, and notes each run and its process in a file."""

    log: str
    label: int = 0
    seconds: float = 0.0

    def data(self, seed=None):
        raise NotImplementedError

    def score(self, truth, estimate):
        raise NotImplementedError

    def trial(self, model, seed=None):
        time.sleep(self.seconds)
        with Path(self.log).open("a") as file:
            file.write(f"{self.label} {seed} {os.getpid()}\n")
        return qr.tasks.Trial(model, None, None, {"error": seed % 1000 + self.label})


def logged(log, seconds=0.0):
    """Return a case over the axis "label"."""
    return lambda label: (small()[0], Logged(str(log), label, seconds))


def runs(log):
    """Return (label, seed, process) for each run so far."""
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
