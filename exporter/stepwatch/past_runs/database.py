"""The history's SQLite file: its tables and its version. Every call here may block on the disk.

It keeps SQLite's default rollback journal. A write-ahead log needs memory that all writers share, and a home folder is
often shared by several machines.
"""

import sqlite3
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.text.quoting import printable

VERSION = 1
LOCK_SECONDS = 10.0  # for which another process's write is waited for

# A run's report and view have tables of their own, so that listing the runs need not read past them.
SCHEMA = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, state TEXT NOT NULL, word TEXT NOT NULL,
        tone TEXT NOT NULL, ended_at REAL NOT NULL, wall_seconds REAL, step INTEGER, step_seconds REAL,
        goodput_ratio REAL, trouble TEXT, severity TEXT
    )""",
    "CREATE INDEX runs_by_end ON runs (ended_at)",
    "CREATE TABLE reports (id INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, json TEXT NOT NULL)",
    "CREATE TABLE views (id INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, stored BLOB NOT NULL)",
    f"PRAGMA user_version = {VERSION}",
)


def connect(path: Path) -> sqlite3.Connection:
    """Opens a file that exists. Transactions are begun by hand."""
    # Even a reader asks to write, since it may have to undo the half of a write that a killed process has left.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, uri=True, timeout=LOCK_SECONDS, isolation_level=None)


def has_tables(database: sqlite3.Connection, path: Path) -> bool:
    """False for a new file. Refuses a newer release's."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise UserError(
            f"{printable(str(path))} was written by a newer stepwatch (history version {version}); upgrade, or use "
            "another --state-dir"
        )
    return bool(version)
