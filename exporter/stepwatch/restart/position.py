"""How far a file has been read, in a form by which the same place can be found again."""

import hashlib

from stepwatch.events import FileVersion, LogChunk

KNOWN_BY = 256  # bytes before a position, by which it is recognised


class ReadPosition:
    __slots__ = ("_before", "offset", "version")

    def __init__(self) -> None:
        self.offset = 0  # in the newest of the log's rotations
        self.version: FileVersion | None = None
        self._before = b""

    def advance(self, chunk: LogChunk) -> None:
        if chunk.opens:
            self.offset, self._before = 0, b""
        self.offset += len(chunk.data)
        self._before = (self._before + chunk.data[-KNOWN_BY:])[-KNOWN_BY:]
        self.version = chunk.version or self.version

    @property
    def digest(self) -> str:
        """The bytes themselves are not stored, since they may hold a secret."""
        return _digest(self._before)

    def find(self, chunk: LogChunk, offset: int, digest: str) -> int | None:
        """How many of the next chunk's bytes come before a saved position. None if it does not hold that position."""
        start, before = (0, b"") if chunk.opens else (self.offset, self._before)
        length = offset - start
        is_there = 0 < length <= len(chunk.data) and _digest((before + chunk.data[:length])[-KNOWN_BY:]) == digest
        return length if is_there else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
