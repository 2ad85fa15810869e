"""Decides when to poll each log and folder, and feeds what was read to the core. It makes no blocking call itself."""

import errno
import heapq
import logging
import os
from collections import Counter
from itertools import count

from stepwatch.events import Event, FileVersion, LogChunk, LogFound, LogGone
from stepwatch.instant import Instant
from stepwatch.monitor import KEEP_DELETED, Monitor
from stepwatch.sources.roots import Listing, Root, roots_of
from stepwatch.sources.scan_budget import MAX_FOLDERS, UNPROVEN, ScanBudget
from stepwatch.sources.tail import CHUNK, Piece
from stepwatch.sources.tasks import FolderTask, LogTask, Task
from stepwatch.text.quoting import printable

log = logging.getLogger(__name__)

TICK = 0.15  # seconds between polls of a log that is being written
LONG_LOG = 8 * 2**20  # bytes of history from which the end is read first
PREVIEW = 2**20  # bytes from the end of a long log that are shown until its history has been read
RECENT = 600.0  # seconds after its last change for which a log or folder is polled more often
_REASONS = {errno.EACCES: "permission", errno.EPERM: "permission", errno.EMFILE: "descriptors"}
MAX_WARNINGS = 20  # unreadable paths that are logged, so that a tree of them cannot flood the daemon's log
EVICTION_RETRY = 60  # seconds until the logs are searched again for one to drop, after none could be
MAX_RELISTED = 5000  # entries; a larger folder is too costly to list again for each run that is found in it

# Seconds between polls.
ACTIVE_FOLDER_INTERVAL, IDLE_FOLDER_INTERVAL = 1.0, 30.0
IDLE_LOG_INTERVAL = 1.0
IDLE_BACKOFF = 10  # a log's interval grows with the time since it changed, divided by this

# The intervals are stretched to keep within these rates, so that polling costs the same however much is watched.
FOLDER_POLLS_PER_SECOND = 200
ENTRIES_PER_SECOND = 2000  # of one folder
ACTIVE_LOG_POLLS_PER_SECOND, IDLE_LOG_POLLS_PER_SECOND = 4000, 400


class Follower:
    """Keeps a task for each watched log and folder, in a queue by when each is due. The `Poller` runs them."""

    def __init__(self, monitor: Monitor, now: Instant) -> None:
        self._monitor = monitor
        self.roots: list[Root] = []
        self.folders: dict[tuple[Root, str], FolderTask] = {}  # two globs may share a folder
        self.logs: dict[str, LogTask] = {}
        self.failing: dict[str, str] = {}  # paths that cannot be read, and why
        self.bytes_read = 0
        self._queue: list[tuple[float, int, Task]] = []
        self._order = count()
        self._starting: set[Task] = set()  # found at start, and not yet read
        self._budget = ScanBudget()
        self._doubtful: set[str] = set()  # logs that count against the scan budget
        self._runs: set[str] = set()  # logs that have shown training
        self._overfull: set[FolderTask] = set()  # folders with more files than could be followed
        self._owners: Counter[str] = Counter()
        self._next_eviction = self._wall_offset = 0.0
        self.configure(now)

    def configure(self, instant: Instant) -> None:
        """Applies the PATHs of the settings. Logs that are still watched keep their read position."""
        now, self._wall_offset = instant
        settings = self._monitor.settings
        self.roots = roots_of(settings.paths, settings)
        roots = {root.given: root for root in self.roots}
        for task in [*self.folders.values(), *self.logs.values()]:
            root = roots.get(task.root.given)
            if isinstance(task, FolderTask) or not root or root.excludes(task.path):
                self._drop(task, now)
        for root in self.roots:
            self._add(FolderTask(root, root.base), now, is_starting=True)

    @property
    def is_ready(self) -> bool:
        return not self._starting

    @property
    def next_due(self) -> float:
        return self._queue[0][0] if self._queue else float("inf")

    def due(self, now: float) -> list[Task]:
        """Takes the tasks that are due off the queue, and returns them."""
        tasks = []
        while self._queue and self._queue[0][0] <= now:
            due, _, task = heapq.heappop(self._queue)
            if due == task.due and not task.is_cancelled:
                task.due = -1.0
                tasks.append(task)
        return tasks

    def schedule(self, task: Task, at: float) -> None:
        task.due = at
        heapq.heappush(self._queue, (at, next(self._order), task))

    def hurry(self, path: str, now: float) -> None:
        """Brings the next poll of a folder or a log forward to now."""
        for task in (self.logs.get(path), *(self.folders.get((root, path)) for root in self.roots)):
            if task and task.due > now:
                self.schedule(task, now)

    def give_up_waiting(self, task: Task) -> None:
        """Stops a task that hangs from keeping the daemon from being ready."""
        self._starting.discard(task)

    def finish(self, task: Task, instant: Instant) -> None:
        """Handles the result of the task's last step, and schedules its next one."""
        now, self._wall_offset = instant
        if task.is_cancelled:
            return
        if task.error or task.path in self.failing:
            self._note_error(task)
        if isinstance(task, LogTask):
            wait = self._finish_log(task, now)
        else:
            assert isinstance(task, FolderTask)
            wait = self._finish_folder(task, now)
        if not task.is_busy:
            self._starting.discard(task)
        if not task.is_cancelled:
            self.schedule(task, now if task.is_busy else (now + wait) // TICK * TICK + TICK / 2)

    def _note_error(self, task: Task) -> None:
        error = task.error
        if not error or error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EAGAIN):
            self.failing.pop(task.path, None)
            return
        if task.path not in self.failing and len(self.failing) < MAX_WARNINGS:
            log.warning("cannot read %s: %s", printable(task.path), error.strerror)
        self.failing[task.path] = _REASONS.get(error.errno or 0, "other")

    def _finish_folder(self, task: FolderTask, now: float) -> float:
        """Handles a folder's new listing, if it has one, and returns the seconds until its next poll."""
        is_root = task.path == task.root.base
        if isinstance(task.error, FileNotFoundError) and not is_root:
            self._drop(task, now)
        elif listing := task.listing:
            task.listing = None
            self._take_listing(task, listing, now)
        is_active = is_root or now + self._wall_offset - task.modified < RECENT or self._budget.holds_runs(task.path)
        return max(
            ACTIVE_FOLDER_INTERVAL if is_active else IDLE_FOLDER_INTERVAL,
            len(self.folders) / FOLDER_POLLS_PER_SECOND,
            task.entries / ENTRIES_PER_SECOND,
        )

    def _take_listing(self, folder: FolderTask, listing: Listing, now: float) -> None:
        taken = [
            *(self._take_folder(folder, path, now) for path in listing.folders),
            *(self._take_log(folder, path, listing, now) for path in sorted(listing.logs)),
        ]
        if (listing.is_truncated or not all(taken)) and folder not in self._overfull:
            self._overfull.add(folder)
            reason = "holds too many files to follow them all; name the logs with a glob"
            self._monitor.error_counters.drop("files", f"{printable(folder.path)} {reason}")

    def _take_folder(self, parent: FolderTask, path: str, now: float) -> bool:
        """Starts watching a subfolder. Returns False if a limit does not allow it."""
        if (parent.root, path) not in self.folders:
            if len(self.folders) >= MAX_FOLDERS or not self._budget.take_folder(parent.root, path):
                return False
            self._add(FolderTask(parent.root, path), now, parent in self._starting)
        return True

    def _take_log(self, folder: FolderTask, path: str, listing: Listing, now: float) -> bool:
        """Starts following a listed log. Returns False if a limit does not allow it."""
        root = folder.root
        if task := self.logs.get(path):
            task.root = root
            if task.tail.is_absent:  # while the log itself is missing, its own polls cannot notice a new rotation
                task.tail.look_again()
                self.hurry(path, now)
            return True
        if path in listing.doubtful and not self._budget.has_room_for_file(root, folder.path):
            return False
        file = root.file(path, folder.owner)
        if len(self.logs) >= self._monitor.settings.limits.files and not self._make_room(file.owner, now):
            return False
        if path in listing.doubtful:
            self._doubtful.add(path)
            self._budget.take_file(root, folder.path)
        self._add(LogTask(root, file, None if path == root.base else listing.logs[path]), now, folder in self._starting)
        return True

    def _make_room(self, owner: str, now: float) -> bool:
        """Tries to drop the stalest log of the owner who has the most, and returns whether it did.

        The log is dropped only if it is older than the retention, or its owner has at least two more than `owner`.
        """
        ((top_owner, most),) = self._owners.most_common(1)
        is_fair = most <= self._owners[owner] + 1
        if is_fair and now < self._next_eviction:
            return False
        theirs = (task for task in self.logs.values() if task.file.owner == top_owner)
        stalest = min(theirs, key=lambda task: task.changed_at)
        if is_fair and now - (stalest.changed_at or now) < self._monitor.settings.limits.retention:
            self._next_eviction = now + EVICTION_RETRY
            return False
        self._drop(stalest, now)
        return True

    def _finish_log(self, task: LogTask, now: float) -> float:
        """Feeds what was read from a log to the core, and returns the seconds until its next poll."""
        piece, task.piece = task.piece, None
        if piece and self._needs_rereading(task):
            self._start_over(task, now)
        elif piece:
            self._feed(task, piece, now)
        elif task.is_behind:
            self._send(LogChunk(task.file, b"", task.tail.modified, is_preview=task.is_preview), now)
        task.is_behind = bool(piece and piece.remaining)
        if not task.is_busy and not task.error:
            task.has_caught_up = True
            if task.preview:
                self._starting.discard(task.preview)
                task.preview.is_cancelled, task.preview = True, None
        if task.tail.exists or task.is_cancelled:
            task.missing_since = None
        elif task.missing_since is None:
            task.missing_since = now
            self._send(LogGone(task.file), now)
        elif now - task.missing_since > KEEP_DELETED and not task.is_preview:
            self._drop(task, now)
        idle, log_count = now - task.changed_at, len(self.logs)
        # An idle log is looked at less often, and the more so the more logs there are.
        slowest = max(TICK if idle < RECENT else IDLE_LOG_INTERVAL, log_count / IDLE_LOG_POLLS_PER_SECOND)
        wait = min(max(idle / IDLE_BACKOFF, TICK, log_count / ACTIVE_LOG_POLLS_PER_SECOND), slowest)
        task.is_polled_each_tick = wait <= TICK
        return wait

    def _needs_rereading(self, task: LogTask) -> bool:
        """Whether the core has forgotten the file's history, and the file is a run's or short enough to read again."""
        is_worth_it = task.path in self._runs or task.bytes_read < UNPROVEN
        return task.has_caught_up and not self._monitor.remembers(task.file) and is_worth_it

    def _start_over(self, task: LogTask, now: float) -> None:
        """Reads the log again from its start, and the other files of its run too."""
        files = self.logs.values() if task.path in self._runs else [task]
        for old in [other for other in files if other.file.key == task.file.key]:
            old.is_cancelled = True
            new = self.logs[old.path] = LogTask(old.root, old.file, None)
            self._send(LogFound(new.file), now)
            self.schedule(new, now)

    def _feed(self, task: LogTask, piece: Piece, now: float) -> None:
        is_live = task.has_caught_up
        task.changed_at = now if is_live else min(piece.modified - self._wall_offset, now)
        task.bytes_read += len(piece.data)
        self.bytes_read += len(piece.data)
        written_at, is_behind = None if is_live else piece.modified, piece.remaining > 0
        version = FileVersion(piece.inode, piece.modified)
        self._send(LogChunk(task.file, piece.data, written_at, piece.opens, is_behind, task.is_preview, version), now)
        if task.is_preview:
            return
        if task.path not in self._runs and self._monitor.is_run(task.file):
            self._note_run(task, now)
        if not is_live and piece.remaining > LONG_LOG and not task.preview:
            self._preview(task, now)
        elif task.path not in self._runs and piece.remaining > CHUNK and task.bytes_read > UNPROVEN:
            task.keep_only_last(CHUNK)

    def _preview(self, task: LogTask, now: float) -> None:
        """Starts a second task on the end of a long log, to show its current state while its history is read."""
        preview = task.preview = LogTask(task.root, task.file, [], is_preview=True)
        preview.keep_only_last(PREVIEW)
        if task in self._starting:
            self._starting.remove(task)
            self._starting.add(preview)
        self.schedule(preview, now)

    def _note_run(self, task: LogTask, now: float) -> None:
        self._runs.add(task.path)
        self._budget.note_run(task.root, task.path)
        folder = self._folder_of(task)
        if folder and folder in self._overfull and folder.entries < MAX_RELISTED:
            folder.look_again()

    def _add(self, task: Task, now: float, is_starting: bool) -> None:
        if isinstance(task, LogTask):
            self.logs[task.path] = task
            self._owners[task.file.owner] += 1
            self._send(LogFound(task.file), now)
        elif isinstance(task, FolderTask):
            self.folders[task.root, task.path] = task
        if is_starting:
            self._starting.add(task)
        self.schedule(task, now)

    def _drop(self, task: Task, now: float) -> None:
        task.is_cancelled = True
        self._starting.discard(task)
        self.failing.pop(task.path, None)
        if isinstance(task, FolderTask):
            del self.folders[task.root, task.path]
            self._overfull.discard(task)
            self._budget.return_folder(task.root, task.path)
        elif isinstance(task, LogTask):
            del self.logs[task.path]
            self._owners -= Counter([task.file.owner])
            self._runs.discard(task.path)
            self._send(LogGone(task.file), now)
            if task.path in self._doubtful:
                self._doubtful.remove(task.path)
                self._budget.return_file(task.root, os.path.dirname(task.path))
            if folder := self._folder_of(task):
                folder.look_again()

    def _send(self, event: Event, now: float) -> None:
        self._monitor.feed(event, Instant(now, self._wall_offset))

    def _folder_of(self, task: LogTask) -> FolderTask | None:
        return self.folders.get((task.root, os.path.dirname(task.path) or "."))
