"""The checkpoint of a sweep: finished jobs in a SQLite file, which a kill cannot tear."""

import contextlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

from qreverb import checks
from qreverb.errors import InputError
from qreverb.experiments.jobs import Job, Outcome

FORMAT = 1

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS cases (key TEXT PRIMARY KEY, description TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS jobs (
    seed TEXT, key TEXT, realization INTEGER, scores TEXT NOT NULL, failure TEXT NOT NULL,
    checksum INTEGER NOT NULL, PRIMARY KEY (seed, key, realization)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
"""


class Journal:
    """An open checkpoint. A job is known by its seed, its case's hash and its realization."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def drawn_seed(self, fresh: int) -> int:
        """Return the seed of calls that give none: ``fresh`` the first time, then always that."""
        with self.database:
            self.database.execute("INSERT OR IGNORE INTO settings VALUES ('seed', ?)", [fresh])
        row = self.database.execute("SELECT value FROM settings WHERE name = 'seed'").fetchone()
        return checks.integer("the checkpoint's seed", row and row[0])

    def describe(self, descriptions: dict[str, str]) -> None:
        """Record what each hash stands for."""
        with self.database:
            self.database.executemany(
                "INSERT OR IGNORE INTO cases VALUES (?, ?)", descriptions.items()
            )

    def finished(self, seed: int) -> dict[tuple[str, int], Outcome]:
        """Return the outcomes by (hash, realization). Damaged rows are left to run again."""
        rows = self.database.execute("SELECT * FROM jobs WHERE seed = ?", [str(seed)])
        return {
            (key, index): Outcome(json.loads(scores), failure)
            for _, key, index, scores, failure, checksum in rows
            if checksum == _checksum((str(seed), key, index, scores, failure))
        }

    def record(self, seed: int, jobs: list[Job], outcomes: list[Outcome]) -> None:
        """Add outcomes, all or none. Failures that may not recur are left to be run again."""
        rows = [
            (str(seed), job.case.key, job.realization, json.dumps(outcome.scores), outcome.failure)
            for job, outcome in zip(jobs, outcomes, strict=True)
            if outcome.final
        ]
        with self.database:
            self.database.executemany(
                "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)",
                [(*row, _checksum(row)) for row in rows],
            )


def _checksum(row: tuple[object, ...]) -> int:
    return zlib.crc32(ascii(row).encode())


@contextlib.contextmanager
def open_journal(checkpoint: str | os.PathLike[str] | None) -> Iterator[Journal]:
    """Open the checkpoint in a folder, as its only writer. None keeps it in memory."""
    file = (
        ":memory:" if checkpoint is None else checks.path("checkpoint", checkpoint) / "jobs.sqlite"
    )
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=0)) as database:
            # The lock lasts until the connection closes or its process dies.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(
                    f"checkpoint {file} has format {found}, from a newer qreverb. "
                    f"This one reads up to {FORMAT}"
                )
            database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            yield Journal(database)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        problem = "is in use by another sweep" if busy else f"cannot be used: {error}"
        raise InputError(f"checkpoint {file} {problem}") from error
