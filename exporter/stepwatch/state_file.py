"""The SQLite file that holds the daemon's state, as JSON texts by name. Every call here may block on the disk."""

import fcntl
import json
import logging
import os
import sqlite3
from pathlib import Path

from stepwatch.errors import UserError

log = logging.getLogger(__name__)

VERSION = 2  # it added a value for each run, and fields with defaults to the others; so version 1 is read as it is
FILE = "state.db"


class StateFile:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}  # as they were when it was opened
        self._database: sqlite3.Connection | None = None
        self._lock: int | None = None

    @property
    def is_open(self) -> bool:
        return self._database is not None

    def write(self, values: dict[str, str | None]) -> None:
        """Writes all of them or none. A value of None is deleted."""
        assert self._database
        with self._database:
            for name, text in values.items():
                if text is None:
                    self._database.execute("DELETE FROM state WHERE name = ?", (name,))
                else:
                    self._database.execute("REPLACE INTO state VALUES (?, ?)", (name, text))

    def close(self) -> None:
        if self._database:
            self._database.close()
        if self._lock is not None:
            os.close(self._lock)
        self._database = self._lock = None

    def open(self, folder: Path) -> None:
        """Locks the folder and reads the file. A corrupt one is set aside."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise UserError(
                f"the state folder {folder} is in use by another stepwatch; give this one its own --state-dir"
            ) from None
        except OSError:
            log.warning("cannot lock %s, so make sure that no other stepwatch uses it", folder)
        path = folder / FILE
        try:
            self._load(path)
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorname != "SQLITE_ERROR":
                raise  # the disk's fault, not the file's
            assert self._database
            self._database.close()
            log.warning("%s is corrupt (%s); it is kept as %s.corrupt, and alerts may be sent again", path, error, FILE)
            path.replace(path.with_name(FILE + ".corrupt"))
            self._load(path)

    def _load(self, path: Path) -> None:
        self.values = {}
        if not path.exists():
            path.touch(0o600)  # it holds quoted log lines
        database = self._database = sqlite3.connect(path, check_same_thread=False)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            self.close()
            raise UserError(
                f"{path} was written by a newer stepwatch (state version {version}); upgrade, or use "
                "another --state-dir"
            )
        # Safe against kill -9, and no commit waits for the disk. Exclusive locking lets WAL work on NFS.
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL")
        if version:
            values = dict(database.execute("SELECT name, value FROM state"))
            for text in values.values():
                json.loads(text)
            self.values = values
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, "
            f"value TEXT); PRAGMA user_version = {VERSION}"
        )
