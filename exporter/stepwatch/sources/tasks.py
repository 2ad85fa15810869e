"""Does the blocking work of following logs, in steps short enough to take turns. A step touches only its own task."""

import errno
import os
import stat
from collections.abc import Iterator

from stepwatch.runs.naming import LogFile
from stepwatch.sources.roots import Listing, Root
from stepwatch.sources.tail import Piece, Tail

SETTLED = 2.0  # seconds; a folder that changed more recently may change again without getting a new timestamp


class Task:
    """Holds the polling state of one path. `step` runs on the worker thread."""

    def __init__(self, root: Root, path: str) -> None:
        self.root, self.path = root, path
        self.due = 0.0
        self.error: OSError | None = None  # of the last step
        self.is_busy = False  # the last step left work undone
        self.is_cancelled = False

    @property
    def is_quiet(self) -> bool:
        """Whether the last step found nothing, and the next would be due in a tick."""
        return False

    def step(self, now: float) -> None:
        try:
            self.error = None
            self._step(now)
        except OSError as error:
            self.error, self.is_busy = error, False

    def _step(self, now: float) -> None:
        raise NotImplementedError


class FolderTask(Task):
    """Lists a folder whenever it has changed. A PATH that is a file, or is not there yet, begins as one of these."""

    def __init__(self, root: Root, path: str) -> None:
        super().__init__(root, path)
        self.listing: Listing | None = None  # left by a step for the follower to take
        self.owner = ""
        self.modified = 0.0
        self.entries = 0
        self._state: object = None
        self._pending: object = None  # the folder's state when the current scan began
        self._scan: tuple[Listing, Iterator[None]] | None = None

    def look_again(self) -> None:
        """Makes the next step list the folder even if it has not changed."""
        self._state = None

    def _step(self, now: float) -> None:
        if not self.is_busy:
            state, self._state = self._state, None
            status = os.stat(self.path, follow_symlinks=self.path == self.root.base)
            self.modified, self.owner = status.st_mtime, str(status.st_uid)
            if not stat.S_ISDIR(status.st_mode):
                if self.path != self.root.base:
                    raise FileNotFoundError(errno.ENOENT, "no longer a folder", self.path)
                self.listing = Listing({self.path: []})
                return
            current = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
            if current == state:
                self._state = state
                return
            self._pending = current if abs(now - status.st_mtime) > SETTLED else None
            self._scan = (listing := Listing()), self._list(listing)
        assert self._scan
        listing, scan = self._scan
        self.is_busy = next(scan, False) is None
        if not self.is_busy:
            self.listing, self.entries, self._scan, self._state = listing, listing.entries, None, self._pending

    def _list(self, listing: Listing) -> Iterator[None]:
        descriptor = self.root.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield from self.root.scan(self.path, listing, descriptor)
        finally:
            os.close(descriptor)


class LogTask(Task):
    """Reads one log, a piece at each step."""

    def __init__(self, root: Root, file: LogFile, rotations: list[str] | None, is_preview: bool = False) -> None:
        super().__init__(root, file.path)
        self.file, self.is_preview = file, is_preview
        self.tail = Tail(file.path, rotations, root.open)
        self.piece: Piece | None = None  # left by a step for the follower to take
        self.has_caught_up = False  # it has reached the end once, so whatever it reads now is live
        self.is_behind = True  # the core has been told to expect more
        self.is_polled_each_tick = False
        self.bytes_read = 0
        self.changed_at = 0.0
        self.missing_since: float | None = None
        self.preview: LogTask | None = None
        self._pieces: Iterator[Piece] = iter(())

    @property
    def is_quiet(self) -> bool:
        return self.is_polled_each_tick and not (self.piece or self.error or self.is_behind or self.tail.is_absent)

    def keep_only_last(self, size: int) -> None:
        self.tail.keep_only_last(size)
        self.is_busy = False

    def _step(self, now: float) -> None:
        if not self.is_busy:
            self._pieces = iter(())
            if not self.tail.has_changed():
                return
            self._pieces = self.tail.read()
        self.piece = next(self._pieces, None)
        if self.piece and not self.piece.remaining:
            next(self._pieces, None)  # lets it close the file
        self.is_busy = bool(self.piece and self.piece.remaining)
