"""Dates the files of a folder, whose file server may keep another time than this machine."""

import os
from math import inf

from stepwatch.instant import Instant

TOLERANCE = 90.0  # seconds of difference that are taken for none, since NFS may show a change a minute late


class FolderClock:
    """A folder that has changed since its last poll shows the present time, as its file system sees it.

    A clock that is ahead needs no correction, since a time in the future is taken for now.
    """

    def __init__(self, lag: float = 0.0) -> None:
        self.lag = lag  # seconds by which the file system's clock is behind the wall clock
        self.changed_at = -inf  # when the folder last changed, on the monotonic clock
        self._polled_at = -inf
        self._inode: int | None = None

    def note_poll(self, change: os.stat_result | None, now: Instant) -> None:
        """`change` is the folder's status, if it differs from that at the last poll."""
        if change and change.st_ino == self._inode:
            lag = now.wall - change.st_ctime  # unlike the time of modification, no program can set this one
            is_behind = lag > now.monotonic - self._polled_at + TOLERANCE
            self.lag, self.changed_at = lag if is_behind else 0.0, now.monotonic
        elif change:
            self._inode, self.changed_at = change.st_ino, self.date(change.st_mtime, now)
        self._polled_at = now.monotonic

    def date(self, modified: float, now: Instant) -> float:
        """Converts a file's time to the monotonic clock."""
        return min(now.from_wall(modified + self.lag), now.monotonic)
