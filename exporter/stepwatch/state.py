"""Keeps what a restart must not lose. Everything else is read again from the logs."""

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from stepwatch.instant import shift_times
from stepwatch.state_file import StateFile

log = logging.getLogger(__name__)

RUN = "run "  # begins the name of each run's value
RETRY_SECONDS = 3.0  # after a write has failed
HUNG_SECONDS = 10.0  # for which a write may take before the state counts as not being saved
CLOSE_SECONDS = 0.5  # for the last write; what is left of the five seconds that SIGTERM allows


class Store:
    """JSON values by name, written by a thread of their own so that a slow disk never holds up the event loop.

    When the folder cannot be written, the daemon says so and goes on without it.
    """

    def __init__(self, folder: Path | None) -> None:
        """Blocks while it reads the file, so make it before the event loop starts."""
        self._folder, self._file = folder, StateFile()
        self._unsaved: dict[str, str | None] = {}  # None is to be deleted
        self._writing_since: float | None = None
        self._has_failed, self._is_closing = not folder, False
        self._changed = threading.Condition()
        if folder:
            try:
                self._file.open(folder)
            except (OSError, sqlite3.Error) as error:
                self._note_failure(error)
        self._values = dict(self._file.values)
        self._writer = threading.Thread(target=self._write_until_closed, name="state", daemon=True)
        self._writer.start()

    @property
    def is_saving(self) -> bool:
        since = self._writing_since
        return not self._has_failed and (since is None or time.monotonic() - since < HUNG_SECONDS)

    def get(self, name: str, default: Any = None) -> Any:
        return json.loads(self._values[name]) if name in self._values else default

    def put(self, **values: Any) -> None:
        """Returns at once. Values that are put together are written together, and only if they have changed."""
        self._put_texts({name: json.dumps(value) for name, value in values.items()})

    def runs(self) -> dict[str, str]:
        """The JSON of each saved run, by the key of its files."""
        return {json.loads(name[len(RUN) :]): text for name, text in self._values.items() if name.startswith(RUN)}

    def put_run(self, key: str, text: str | None) -> None:
        """Like `put`. None deletes the run."""
        self._put_texts({RUN + json.dumps(key): text})  # a path need not be UTF-8, but SQLite's text must

    def shift_times(self, seconds: float, timeless: Collection[str]) -> None:
        """Moves every stored time, in one write. The values named in `timeless` are left as they are."""
        self.put(**shift_times({name: self.get(name) for name in self._values if name not in timeless}, seconds))

    def wait_until_saved(self, seconds: float) -> None:
        """Blocks until all that was put is on disk, the disk has failed, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unsaved or not self.is_saving, seconds)

    def close(self, seconds: float = CLOSE_SECONDS) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._writer.join(seconds)

    def _put_texts(self, texts: dict[str, str | None]) -> None:
        if not (changes := {name: text for name, text in texts.items() if self._values.get(name) != text}):
            return
        for name, text in changes.items():
            if text is None:
                del self._values[name]
            else:
                self._values[name] = text
        with self._changed:
            self._unsaved.update(changes)
            self._changed.notify_all()

    def _write_until_closed(self) -> None:
        is_last = False
        while self._file.is_open and not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._unsaved or self._is_closing)
                batch, is_last = dict(self._unsaved), self._is_closing
            is_written = not batch or self._write(batch)
            with self._changed:
                if is_written:
                    self._unsaved = dict(self._unsaved.items() - batch.items())
                self._changed.notify_all()
                if not is_written:
                    self._changed.wait_for(lambda: self._is_closing, RETRY_SECONDS)
        self._file.close()  # also if it never opened, since its folder may be locked all the same

    def _write(self, batch: dict[str, str | None]) -> bool:
        self._writing_since = time.monotonic()
        try:
            self._file.write(batch)
            self._has_failed = False
        except sqlite3.Error as error:
            self._note_failure(error)
        self._writing_since = None
        return not self._has_failed

    def _note_failure(self, error: Exception) -> None:
        if not self._has_failed:
            reason = error.strerror if isinstance(error, OSError) else error
            outlook = "going on, but a restart may repeat or lose notifications"
            log.warning("cannot save state in %s (%s); %s", self._folder, reason, outlook)
        self._has_failed = True
