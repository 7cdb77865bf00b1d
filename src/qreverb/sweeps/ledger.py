"""Which jobs of a sweep are done, and which of those in its checkpoint still hold.

No reading of the user's code can tell whether it will do what it did before, so it is judged by
what it does: one stored job of each such point is run again. If that comes out otherwise, the point
begins a new edition. Earlier editions stay in the checkpoint, and hold again if the edit is undone.
"""

import itertools
from collections.abc import Iterable, Iterator

from qreverb.sweeps.jobs import Job, Outcome
from qreverb.sweeps.journal import Journal
from qreverb.sweeps.points import Point


class Ledger:
    """The ``outcomes`` so far, by point and realization."""

    def __init__(self, journal: Journal, points: list[Point], seed: int, realizations: int) -> None:
        self.journal, self.points = journal, points
        self.seed, self.realizations = seed, realizations
        self.stored = journal.finished(seed)
        self.keys = [point.key for point in points]
        self.outcomes: list[dict[int, Outcome]] = [{} for _ in points]
        self.n_done = 0
        journal.describe((point.key, point.description) for point in points)

    def replays(self) -> list[Job]:
        """Return the jobs that must run before ``resume`` can judge the stored ones."""
        return _in_order(
            Job(point, index)
            for point in self.points
            if point.user_code
            for index in {min(self.stored[key]) for key in self._editions(point)}
        )

    def resume(self, replayed: dict[tuple[int, int], Outcome]) -> list[Point]:
        """Take the stored jobs that hold. Return the points that have some, but none that do."""
        changed = []
        for point in self.points:
            if point.user_code:
                editions = list(self._editions(point))
                holding = (key for key in editions if self._holds(key, point, replayed))
                self.keys[point.number] = key = next(holding, f"{point.key}.{len(editions)}")
                if editions and key not in editions:
                    changed.append(point)
            for index, outcome in self.stored.get(self.keys[point.number], {}).items():
                self._keep(Job(point, index), outcome)
        self.record(
            (Job(self.points[number], index), outcome)
            for (number, index), outcome in replayed.items()
            if index not in self.outcomes[number]
        )
        return changed

    def missing(self) -> list[Job]:
        """Return the jobs that are still to run."""
        return _in_order(
            Job(point, index)
            for point in self.points
            for index in range(self.realizations)
            if index not in self.outcomes[point.number]
        )

    def record(self, finished: Iterable[tuple[Job, Outcome]]) -> None:
        """Add outcomes. A failure is stored only if it must recur, which user code never must."""
        lasting = []
        for job, outcome in finished:
            self._keep(job, outcome)
            if outcome.final and not (outcome.failure and job.point.user_code):
                lasting.append((self.keys[job.point.number], job.realization, outcome))
        self.journal.record(self.seed, lasting)

    def _keep(self, job: Job, outcome: Outcome) -> None:
        if job.realization < self.realizations:
            self.outcomes[job.point.number][job.realization] = outcome
            self.n_done += 1

    def _editions(self, point: Point) -> Iterator[str]:
        keys = (f"{point.key}.{edition}" for edition in itertools.count())
        return itertools.takewhile(self.stored.__contains__, keys)

    def _holds(self, key: str, point: Point, replayed: dict[tuple[int, int], Outcome]) -> bool:
        first = min(self.stored[key])
        return self.stored[key][first].agrees(replayed[point.number, first])


def _in_order(jobs: Iterable[Job]) -> list[Job]:
    """Make neighbors of the jobs that can share the most: one realization, and a like start."""
    return sorted(jobs, key=lambda job: (job.realization, job.point.description))
