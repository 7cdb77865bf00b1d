"""Sweeps: shared work, a second worker, and the cost of bookkeeping."""

import statistics
import tempfile
import time
from dataclasses import dataclass

import qreverb as qr
from benchmarks import transcription
from benchmarks.timing import race, report

DELAYS = {"delay": range(11)}


def case(delay):
    task = qr.tasks.Recall("determinant", delay=delay)
    return qr.presets.hybrid(task), task


def shared_work(realizations=5):
    def plain(seed):
        for index in range(realizations):
            for delay in DELAYS["delay"]:
                transcription.plain(realizations * seed + index, delay)

    def ours(seed):
        qr.sweep(case, DELAYS, realizations=realizations, seed=seed, workers=1)

    seconds = race({"qreverb": ours, "plain NumPy, point by point": plain}, rounds=3)
    report(f"11 delays, {realizations} realizations", seconds)


def draw(steps, rng):
    return qr.states.squeezed_thermal(*(rng.random((steps, 3)) * [5, 0.75, 6.28]).T)


def own_code(realizations=5):
    """With the user's function, the case is built and its inputs are drawn for each job."""

    def with_own_inputs(delay):
        model, task = case(delay)
        return model, task.replace(inputs=draw)

    def run(build):
        return lambda seed: qr.sweep(build, DELAYS, realizations=realizations, seed=seed, workers=1)

    seconds = race({"qreverb": run(case), "with the user's inputs": run(with_own_inputs)}, rounds=3)
    report(f"11 delays, {realizations} realizations", seconds)


def wall_seconds(*arguments, **options):
    began = time.perf_counter()
    qr.sweep(*arguments, seed=0, **options)
    return time.perf_counter() - began


def second_worker(realizations=300):
    def seconds(workers):
        return wall_seconds(case, DELAYS, realizations=realizations, workers=workers)

    cold = seconds(2)
    one, two = map(
        statistics.median, zip(*[(seconds(1), seconds(2)) for _ in range(3)], strict=True)
    )
    print(f"11 delays, {realizations} realizations: one worker {one:.1f} s")
    print(f"    {one / two:8.2f}x  with two, or {one / cold:.2f}x if the second has yet to start")


@dataclass(frozen=True)
class Nothing(qr.tasks.Task):
    """A task that takes no time, so that all the time is bookkeeping."""

    label: int

    def data(self, seed=None):
        raise NotImplementedError

    def score(self, truth, estimate):
        return {"error": self.label}

    def trial(self, model, seed=None):
        return qr.tasks.Trial(model, None, None, self.score(None, None))


def bookkeeping():
    model = case(0)[0]
    for points, realizations in ((1000, 100), (100_000, 1)):
        with tempfile.TemporaryDirectory() as folder:
            seconds = wall_seconds(
                lambda label: (model, Nothing(label)),
                {"label": range(points)},
                realizations=realizations,
                checkpoint=folder,
                workers=1,
            )
        each = seconds / points / realizations * 1e3
        print(
            f"{points} points × {realizations} empty jobs, with a checkpoint: {each:.2f} ms a job"
        )


def main():
    shared_work()
    own_code()
    second_worker()
    bookkeeping()


if __name__ == "__main__":
    main()
