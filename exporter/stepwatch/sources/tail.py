"""Follows one log through renames, truncations and overwrites.

A position is recognised by content as well as by inode, since inodes are reused and a truncated file may
already have regrown. No descriptor is kept between polls: it would pin disk space, and opening the file again
is also what makes NFS check it.
"""

import errno
import gzip
import os
import stat
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from stepwatch.events import Opens
from stepwatch.runs.naming import live_name
from stepwatch.sources.roots import oldest_first

CHUNK = 256 * 1024
MARK = 256  # bytes kept from the start of the file and from just before the offset
BANNER = 4096  # so little may well be the same in the next file
FRESH_ZEROS = 8


class Piece(NamedTuple):
    data: bytes
    modified: float
    opens: Opens
    remaining: int  # bytes after it, as far as is known


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int


class Cursor(NamedTuple):
    inode: int = 0
    offset: int = 0
    head: bytes = b""
    edge: bytes = b""

    def fits(self, descriptor: int) -> bool:
        return (
            os.pread(descriptor, len(self.edge), self.offset - len(self.edge)) == self.edge
            and os.pread(descriptor, len(self.head), 0) == self.head
        )

    def after(self, data: bytes) -> "Cursor":
        head = (self.head + data[:MARK])[:MARK] if len(self.head) == self.offset else self.head
        return Cursor(self.inode, self.offset + len(data), head, (self.edge + data[-MARK:])[-MARK:])


class Tail:
    def __init__(self, path: str, rotations: list[str] | None, vet: Callable[[str, int], None]) -> None:
        """`rotations`: those that a listing just found. `vet` raises OSError for an open file that must not be read."""
        self.path = path
        self.modified = 0.0
        self.exists = True  # the log or any rotation of it
        self.is_absent = False  # the log itself
        self._vet = vet
        self._vetted: tuple[int, int] | None = None  # until another file begins, which may have the same inode
        self._listed = rotations
        self._current = path  # a rotation, while the writer has not moved on from it
        self._cursor = Cursor()
        self._finished: deque[Cursor] = deque(maxlen=8)
        self._opens: Opens = ""
        self._state: object = None
        self._folder_state: object = None
        self._is_first = True
        self._skip_to: int | None = None

    def has_changed(self) -> bool:
        return self._look() != self._state

    def look_again(self) -> None:
        self._state = None

    def keep_only_last(self, size: int) -> None:
        """Pass over all but the end of what is waiting. Takes effect with the next `read`."""
        self._skip_to, self._state = size, None

    def read(self) -> Iterator[Piece]:
        """All that is new, oldest first. May be abandoned, or fail with OSError, at any point without loss."""
        state, before, self._state = self._look(), self._state, None
        self.exists, self.is_absent = state != (None, None), state[0] is None
        if self._skip_to is not None:
            self._skip(self._skip_to)
        for path, is_new in [(self.path, False)] if before and self._has_only_grown(state[0]) else self._itinerary():
            with suppress(FileNotFoundError):
                yield from self._read_packed(path) if path.endswith(".gz") else self._read_plain(path, is_new)
        self._state, self._is_first = state, False

    def _has_only_grown(self, state: Stamp | None) -> bool:
        """So it seems, which saves opening it twice. If not, the read fails and the next one looks closer."""
        cursor = self._cursor
        is_same = state and state.inode == cursor.inode and self._current == self.path
        return bool(state and is_same and state.size > cursor.offset > BANNER)

    def _look(self) -> tuple[Stamp | None, Stamp | None]:
        return _state_of(self.path), _state_of(self._current) if self._current != self.path else None

    @contextmanager
    def _open(self, path: str) -> Iterator[tuple[int, os.stat_result]]:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file", path)
            if (status.st_dev, status.st_ino) != self._vetted:
                self._vet(path, descriptor)
                self._vetted = status.st_dev, status.st_ino
            yield descriptor, status
        finally:
            os.close(descriptor)

    def _fit(self, path: str, cursor: Cursor) -> os.stat_result | None:
        with suppress(FileNotFoundError), self._open(path) as (descriptor, status):
            return status if cursor.fits(descriptor) else None
        return None

    def _itinerary(self) -> list[tuple[str, bool]]:
        """The files to read, and whether each is to be read from its start."""
        cursor = self._cursor
        here = self._fit(self._current, cursor) if cursor.offset else None
        if here and here.st_ino == cursor.inode:
            if self._current == self.path and (cursor.offset > BANNER or not self._has_folder_changed()):
                return [(self.path, False)]
            if self._current != self.path and not self._has_folder_changed():
                return [(self._current, False), (self.path, True)]
        rotations = oldest_first(self._rotations())
        self.exists |= bool(rotations)
        unread = {path: status.st_mtime for path, status in rotations if self._is_unread(path, status)}
        paths = [*unread, self.path]
        # A rename and a copy both hold what was read so far, and are older than the live file.
        for start, path in enumerate(paths if cursor.offset else ()):
            if not path.endswith(".gz") and self._fit(path, cursor):
                return [(path, index > 0) for index, path in enumerate(paths[start:])]
            if cursor.offset <= BANNER and unread.get(path, 0) > self.modified:
                break  # a whole file came in between, so a later one fits only by its banner
        if cursor.offset:
            self._begin(0, "overwrite")
        return [(path, True) for path in paths]

    def _has_folder_changed(self) -> bool:
        return _state_of(os.path.dirname(self.path) or ".") != self._folder_state

    def _rotations(self) -> list[str]:
        folder, name = os.path.split(self.path)
        listed, self._listed = self._listed, None
        if listed is not None:
            return listed
        self._folder_state = _state_of(folder or ".")
        with suppress(FileNotFoundError, PermissionError):
            return [
                os.path.join(folder, other)
                for other in os.listdir(folder or ".")
                if other.startswith(name) and other != name and live_name(other) == name
            ]
        return []

    def _is_unread(self, path: str, status: os.stat_result) -> bool:
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return False
        if path.endswith(".gz"):  # packed later, it holds what was already read
            return self._is_first and status.st_mtime > self.modified
        is_mine = status.st_ino == self._cursor.inode
        return (is_mine or status.st_mtime >= self.modified) and not any(
            (done.offset == status.st_size or done.inode == status.st_ino)
            and self._fit(path, done)
            and not (is_mine and self._fit(path, self._cursor))
            for done in self._finished
        )

    def _begin(self, inode: int, opens: Opens) -> None:
        if self._cursor.offset:
            self._opens = opens
            if opens == "rotation":  # otherwise the file is gone, and another may take its inode
                self._finished.append(self._cursor)
        self._cursor, self._current, self._vetted = Cursor(inode), self.path, None

    def _read_plain(self, path: str, is_new: bool) -> Iterator[Piece]:
        with self._open(path) as (descriptor, status):
            # Between logrotate's copy and its truncation, the live file still begins with what the copy holds.
            if is_new and not (path == self.path and self._cursor.offset and self._cursor.fits(descriptor)):
                if not status.st_size:
                    return  # the writer may still be on the renamed file
                self._begin(status.st_ino, "rotation")
            self._cursor, self._current = self._cursor._replace(inode=status.st_ino), path
            while data := self._next_bytes(descriptor, status.st_size):
                if not self._cursor.fits(descriptor):
                    raise OSError(errno.EAGAIN, "changed while it was read", path)
                self._cursor, self.modified = self._cursor.after(data), max(self.modified, status.st_mtime)
                opens, self._opens = self._opens, ""
                yield Piece(data, status.st_mtime, opens, max(status.st_size - self._cursor.offset, path != self.path))

    def _next_bytes(self, descriptor: int, size: int) -> bytes:
        offset = self._cursor.offset
        data = os.pread(descriptor, max(min(CHUNK, size - offset), 0), offset)
        if len(data) == CHUNK and not data.strip(b"\0"):
            # The hole that a writer without O_APPEND leaves after a truncation may be gigabytes long.
            with suppress(OSError):
                beyond = os.lseek(descriptor, offset, os.SEEK_DATA) - CHUNK
                if beyond > offset:
                    self._cursor = self._cursor.after(data)._replace(offset=beyond)
        if offset + len(data) == size and data.endswith(bytes(FRESH_ZEROS)):
            return data.rstrip(b"\0")  # a network file system shows zeros until the real bytes arrive
        return data

    def _read_packed(self, path: str) -> Iterator[Piece]:
        with self._open(path) as (descriptor, status), suppress(EOFError, gzip.BadGzipFile, zlib.error):
            self._begin(0, "rotation")
            self.modified = status.st_mtime
            file: IO[bytes] = os.fdopen(descriptor, "rb", closefd=False)
            with file, gzip.open(file) as packed:
                while data := packed.read(CHUNK):
                    opens, self._opens = self._opens, ""
                    yield Piece(data, status.st_mtime, opens, status.st_size)
            self._opens = "rotation"

    def _skip(self, keep: int) -> None:
        with suppress(FileNotFoundError), self._open(self.path) as (descriptor, status):
            start = max(status.st_size - keep, 0)
            if start > self._cursor.offset or self._current != self.path:
                start += os.pread(descriptor, keep, start).find(b"\n") + 1 if start else 0
                mark = min(MARK, start)
                head, edge = os.pread(descriptor, mark, 0), os.pread(descriptor, mark, start - mark)
                self._cursor = Cursor(status.st_ino, start, head, edge)
                self._current, self._opens = self.path, "overwrite"
            self.modified, self._listed, self._is_first = status.st_mtime, [], False
        self._skip_to = None


def _state_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
