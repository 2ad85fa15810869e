"""Finds and reads logs that are already written, for `check` and `parse`.

They may be given as files, folders, globs or standard input, and may be compressed.
"""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from stepwatch.errors import UserError
from stepwatch.runs.naming import LogFile, is_event_file, live_name, log_file_of
from stepwatch.settings import Settings
from stepwatch.sources.roots import Listing, Root, oldest_first, roots_of
from stepwatch.sources.scan_budget import ScanBudget
from stepwatch.text.binary import holds_text, kind_of
from stepwatch.text.quoting import printable

LOG_HELP = "A file, a folder, a glob, or - for standard input. It may be compressed with gzip, xz, bzip2 or zstd."

CHUNK = 256 * 1024
PIECE = 512  # bytes that are decompressed at a time, since the piece in which a file breaks off is lost
MAX_BINARY = 32  # chunks without text at a file's start, after which it is given up


class UnreadableError(UserError):
    """A file cannot be read, or not to its end."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"cannot read {printable(path)}: {reason}")
        self.path, self.reason = path, reason


class NotTextError(UnreadableError):
    """A file is whole, but it is no log."""


class Log(NamedTuple):
    file: LogFile
    paths: list[str]  # its rotations, oldest first, then the log itself
    is_named: bool
    is_doubtful: bool = False  # only its extension suggests that it is a log


def find_logs(paths: Sequence[str], settings: Settings, budget: ScanBudget) -> Iterator[tuple[Root, Log]]:
    """Yields the logs that the PATHs name or hold.

    It does so lazily, so that the runs found so far can raise a folder's allowance in the budget.
    """
    named: dict[str, list[Root]] = {}
    seen = {os.path.realpath(path) for path in paths}  # a file may be named, and also lie in a named folder
    for root in roots_of(paths, settings):
        if root.given == "-":
            yield root, Log(log_file_of("-", "stdin"), ["-"], is_named=True)
        elif os.path.isdir(root.base):
            is_empty = True
            for log in _search(root, budget):
                is_empty = False
                if (real := os.path.realpath(log.file.path)) not in seen:
                    seen.add(real)
                    yield root, log
            if is_empty and root.is_glob:
                raise UserError(f"cannot read {printable(root.given)}: no file matches")
        elif not os.path.exists(root.base) or root.is_glob:
            raise UserError(f"cannot read {printable(root.given)}: no such file or folder")
        else:
            named.setdefault(live_name(root.given), []).append(root)
    for live, roots in named.items():
        given = [root.given for root in roots]
        order = [path for path, _ in oldest_first(path for path in given if path != live)] + [live] * (live in given)
        root = roots[given.index(order[-1])]
        yield root, Log(root.file(root.base)._replace(path=root.given), order, is_named=True)


def _search(root: Root, budget: ScanBudget) -> Iterator[Log]:
    folders = [root.base]
    for folder in folders:
        listing = Listing()
        try:
            for _ in root.scan(folder, listing):
                pass
        except OSError as error:
            if folder == root.base:
                raise UserError(f"cannot read {printable(folder)}: {error.strerror}") from None
            print(f"stepwatch: passing over {printable(folder)}: {error.strerror}", file=sys.stderr)
        for path, rotations in sorted(listing.logs.items(), key=lambda item: (item[0] in listing.doubtful, item[0])):
            if path not in listing.doubtful or budget.take_file(root, folder):
                parts = [rotation for rotation, _ in oldest_first(rotations)] + [path] * os.path.exists(path)
                file = root.file(path)
                yield Log(file._replace(path=parts[-1]), parts, is_named=False, is_doubtful=path in listing.doubtful)
        folders += [path for path in sorted(listing.folders) if budget.take_folder(root, path)]


def read(path: str, advance: Callable[[int], object] = lambda _: None) -> Iterator[tuple[bytes, float]]:
    """Yields the file's text in pieces, each with the time at which the file was last written.

    `advance` is called with the number of bytes read from disk. A damaged file yields its whole lines before it raises.
    """
    try:
        with _Input(io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)) as file:
            modified = min(os.fstat(file.fileno()).st_mtime, time.time()) if file.seekable() else time.time()
            position = 0
            chunks = _chunks(path, file)
            for data in chunks if is_event_file(path) else _text_of(path, chunks):
                yield data, modified
                reached = file.tell() if file.seekable() else position + len(data)
                advance(reached - position)
                position = reached
    except OSError as error:
        raise UnreadableError(path, error.strerror or str(error)) from None


class _Input(io.BufferedReader):
    """Notes whether its reader stopped early, as Python's xz and bzip2 do without an error at a damaged stream."""

    has_more = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self.has_more = bool(data)
        return data


def decompressed(path: str, descriptor: int) -> Iterator[bytes]:
    """Yields the content of an open file, and leaves it open. Raises UnreadableError where it is damaged."""
    with _Input(io.FileIO(descriptor, closefd=False)) as file:
        yield from _chunks(path, file)


def _chunks(path: str, file: _Input) -> Iterator[bytes]:
    if not file.peek().isascii():  # no compressed file is ASCII, so most logs are spared the import
        from xopen import xopen

        unpacked = xopen(file, "rb", threads=0)  # with threads, it would start other programs
        if unpacked is not file:
            with unpacked:
                yield from _whole_lines(path, unpacked.read1)  # type: ignore[attr-defined]
            if file.has_more:
                raise UnreadableError(path, "its compressed data is followed by a part that is damaged")
            return
    yield from iter(lambda: file.read(CHUNK), b"")


def _whole_lines(path: str, decompress: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yields chunks that end with a line, since a line that is cut off may show a wrong figure."""
    data, reason = bytearray(), None
    try:
        while piece := decompress(PIECE):
            data += piece
            if len(data) >= CHUNK:
                end = _end_of_last_line(data) or len(data)
                yield bytes(data[:end])
                del data[:end]
    except EOFError:
        reason = "it is cut short, so the end of the log is missing"
    except Exception as error:  # each of xopen's libraries has a class of its own
        reason = f"it is damaged ({error}), so what was read of it may be wrong"
    if rest := data[: _end_of_last_line(data)] if reason else data:
        yield bytes(rest)
    if reason:
        raise UnreadableError(path, reason)


def _end_of_last_line(data: bytearray) -> int:
    return max(data.rfind(b"\n"), data.rfind(b"\r")) + 1


def _text_of(path: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Passes the chunks on once one of them holds text."""
    held: list[bytes] = []
    is_empty = True
    for data in chunks:
        if is_empty and (kind := kind_of(data)):
            raise NotTextError(path, f"it is {kind}")
        is_empty = False
        if holds_text(data):
            yield from (*held, data)
            yield from chunks
            return
        if data.strip(b"\0"):  # a log that was truncated while open begins with any number of these
            held.append(data)
        if len(held) > MAX_BINARY:
            break
    if not is_empty:
        raise NotTextError(path, "it is binary data, not text" if held else "it holds only NUL bytes")
