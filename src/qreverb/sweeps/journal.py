"""The checkpoint of a sweep: finished jobs in a SQLite file, which a kill cannot tear."""

import contextlib
import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qreverb.core import InputError, checks
from qreverb.sweeps.jobs import Outcome
from qreverb.sweeps.points import key_of

FORMAT = 2

_TABLES = (
    "cases (key TEXT PRIMARY KEY, description TEXT NOT NULL)",
    """jobs (
        seed TEXT, key TEXT, realization INTEGER, scores TEXT NOT NULL, failure TEXT NOT NULL,
        warnings TEXT NOT NULL, versions TEXT NOT NULL, fingerprint TEXT NOT NULL,
        checksum INTEGER NOT NULL, PRIMARY KEY (seed, key, realization)
    ) WITHOUT ROWID""",
    "settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL)",
)

type Entry = tuple[str, int, Outcome]
"""A key, a realization and its outcome."""


class Journal:
    """An open checkpoint. A job is known by its seed, its case's key and its realization."""

    def __init__(self, database: sqlite3.Connection, found_format: int) -> None:
        self.database, self.upgraded = database, found_format == 1
        with database:
            database.execute("BEGIN")
            if self.upgraded:
                database.execute("ALTER TABLE jobs RENAME TO jobs_1")
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            if self.upgraded:
                self._take_in_format_1()
            database.execute(f"PRAGMA user_version = {FORMAT}")

    def drawn_seed(self, fresh: int) -> int:
        """Return the seed of calls that give none: ``fresh`` the first time, then always that."""
        with self.database:
            self.database.execute("INSERT OR IGNORE INTO settings VALUES ('seed', ?)", [fresh])
        row = self.database.execute("SELECT value FROM settings WHERE name = 'seed'").fetchone()
        return checks.integer("the checkpoint's seed", row and row[0])

    def describe(self, descriptions: Iterable[tuple[str, str]]) -> None:
        """Record what each key stands for."""
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO cases VALUES (?, ?)", descriptions)

    def finished(self, seed: int) -> dict[str, dict[int, Outcome]]:
        """Return the outcomes by key and realization. Damaged rows are left to run again."""
        found: dict[str, dict[int, Outcome]] = {}
        rows = self.database.execute("SELECT * FROM jobs WHERE seed = ?", [str(seed)])
        for stored, key, index, scores, *texts, fingerprint in _intact(rows):
            if stored == str(seed):
                failure, warnings, versions = map(sys.intern, texts)
                outcome = Outcome(
                    json.loads(scores), failure, warnings, versions, float(fingerprint)
                )
                found.setdefault(key, {})[index] = outcome
        return found

    def record(self, seed: int, entries: Iterable[Entry]) -> None:
        """Add outcomes, all or none."""
        with self.database:
            self._insert((str(seed), key, index, *_fields(each)) for key, index, each in entries)

    def _insert(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self.database.executemany(
            "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((*row, _checksum(row)) for row in rows),
        )

    def _take_in_format_1(self) -> None:
        """Only qreverb 0.1.0 wrote it, with no warnings and no other library's version."""
        from qreverb.sweeps.migration import from_format_1  # It loads every type of the package.

        moved = {}
        for key, text in self.database.execute("SELECT * FROM cases").fetchall():
            if key == key_of(str(text)) and (current := from_format_1(text)) != text:
                moved[key] = key_of(current)
                self.database.execute("REPLACE INTO cases VALUES (?, ?)", [moved[key], current])
        versions = "qreverb 0.1.0, numpy unknown, scipy unknown, numba unknown"
        rows = _intact(self.database.execute("SELECT * FROM jobs_1"))
        self._insert(
            (seed, moved.get(key, key), *job, "", versions, "0.0") for seed, key, *job in rows
        )
        self.database.execute("DROP TABLE jobs_1")


def _fields(outcome: Outcome) -> tuple[str, ...]:
    texts = outcome.failure, outcome.warnings, outcome.versions
    return json.dumps(outcome.scores), *texts, repr(outcome.fingerprint)


def _intact(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    return (row[:-1] for row in rows if row[-1] == _checksum(row[:-1]))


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
            yield Journal(database, found)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        problem = "is in use by another sweep" if busy else f"cannot be used: {error}"
        raise InputError(f"checkpoint {file} {problem}") from error
