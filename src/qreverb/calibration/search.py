"""Finding the best fit among the false minima of a long record."""

import numpy as np

from qreverb.calibration.problem import Problem
from qreverb.calibration.record import Record
from qreverb.calibration.unknowns import Unknowns
from qreverb.core import Array, seeds
from qreverb.core.progress import Progress

_PARTS = 1, 2, 4, 12, 40  # steps
_RESTARTS, _RESTART_SPREAD = 30, 0.25
_CONFIRMATIONS, _SAME_VALLEY = 5, 1.02
_USUAL_ITERATIONS = 4


def search(unknowns: Unknowns, record: Record, progress: Progress) -> tuple[Problem, Array]:
    """Return the best values, and the problem with the weights that they give.

    The first steps from rest depend on the parameters almost linearly. So fits of a growing part
    of the record find their way where a fit of the whole would settle in a side valley. If the
    longest part is not explained, other starts are tried, until several have ended at the best.
    """
    best = guess = np.zeros(len(unknowns.labels))
    parts = [Problem(unknowns, record.beginning(steps), guess, progress) for steps in _PARTS]
    others = seeds.generator(0, "starts").normal(0, _RESTART_SPREAD, (_RESTARTS, len(guess)))
    simulations = _USUAL_ITERATIONS * (len(guess) + 1)
    progress.total = 2 * simulations * len(record.measured)
    found: list[tuple[float, Array]] = []
    for start in np.vstack([guess, others]).clip(unknowns.low, unknowns.high):
        progress.total += simulations * sum(len(part.record.measured) for part in parts)
        if parts[-1].cost(vector := start) == np.inf:
            continue
        for part in parts:
            vector = part.solve(vector, anchor=start)
        found.append((parts[-1].cost(vector), vector))
        least, best = min(found, key=lambda each: each[0])
        is_confirmed = sum(cost < least * _SAME_VALLEY for cost, _ in found) >= _CONFIRMATIONS
        if is_confirmed or Problem(unknowns, parts[-1].record, best, progress).explains(best):
            break
    for _ in range(2):  # The second has the weights of the first one's result.
        best = (problem := Problem(unknowns, record, best, progress)).solve(best)
    return problem, best
