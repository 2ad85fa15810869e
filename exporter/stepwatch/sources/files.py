"""Finds and reads logs that are already written, for `check` and `parse`.

They may be given as files, folders, globs, `.gz` files or standard input.
"""

import gzip
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO, NamedTuple

from stepwatch.errors import UserError
from stepwatch.runs.naming import LogFile, live_name, log_file_of
from stepwatch.settings import Settings
from stepwatch.sources.roots import Listing, Root, oldest_first, roots_of
from stepwatch.sources.scan_budget import ScanBudget
from stepwatch.text.quoting import printable

CHUNK = 256 * 1024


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
    """Yields the file's bytes in pieces, each with the time at which the file was last written.

    `advance` is called with the number of bytes read from disk.
    """
    try:
        with ExitStack() as stack:
            raw: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            modified = min(os.fstat(raw.fileno()).st_mtime, time.time()) if raw.seekable() else time.time()
            file = stack.enter_context(gzip.open(raw)) if path.endswith(".gz") else raw
            position = 0
            while data := file.read(CHUNK):
                yield data, modified
                reached = raw.tell() if raw.seekable() else position + len(data)
                advance(reached - position)
                position = reached
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {printable(path)}: {getattr(error, 'strerror', None) or error}") from None
