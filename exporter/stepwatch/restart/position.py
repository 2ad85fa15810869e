"""How far a file has been read, in a form by which the same place can be found again."""

from zlib import crc32

from stepwatch.events import FileVersion, LogChunk


class ReadPosition:
    __slots__ = ("checksum", "offset", "version")

    def __init__(self) -> None:
        self.offset = 0  # in the newest of the log's rotations
        # Of all the bytes before the offset, since a rerun may end with the same traceback in the same place.
        self.checksum = 0
        self.version: FileVersion | None = None

    def advance(self, chunk: LogChunk) -> None:
        if chunk.opens:
            self.offset = self.checksum = 0
        self.offset += len(chunk.data)
        self.checksum = crc32(chunk.data, self.checksum)
        if chunk.settled:
            self.offset, self.checksum = chunk.settled
        self.version = chunk.version or self.version

    def find(self, chunk: LogChunk, offset: int, checksum: int) -> int | None:
        """How many of the next chunk's bytes come before a saved position. None if it does not hold that position."""
        start, so_far = (0, 0) if chunk.opens else (self.offset, self.checksum)
        length = offset - start
        is_there = 0 < length <= len(chunk.data) and crc32(chunk.data[:length], so_far) == checksum
        return length if is_there else None
