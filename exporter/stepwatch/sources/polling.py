"""Runs the follower's steps on a thread, so that a mount that hangs stops neither the scrape nor the other logs."""

import asyncio
import logging
import os
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stepwatch import clock
from stepwatch.sources.follower import TICK, Follower
from stepwatch.sources.tasks import LogTask, Task
from stepwatch.text.quoting import printable

log = logging.getLogger(__name__)

STUCK_AFTER = 3.0  # seconds in one step
LINGER = 1.0  # seconds for which the worker may poll quiet logs without waking the event loop
MAX_STUCK = 32  # threads that may be left waiting
NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "cifs", "smb", "ceph", "beegfs", "fuse", "weka")
MOUNTS = Path("/proc/self/mounts")
BUSY_STEPS = 4  # steps of long reads that end a round, so that live logs get their turn soon


class Worker:
    """Runs rounds of tasks on a daemon thread, since a thread that waits on a dead mount can never be joined."""

    def __init__(self, on_done: Callable[[], object]) -> None:
        self.todo: deque[Task] = deque()
        self.done: deque[Task] = deque()
        self.current: tuple[Task, float] | None = None
        self.linger_until = 0.0
        self._started = self._finished = 0
        self._on_done = on_done
        self._rounds: queue.SimpleQueue[float | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="logs", daemon=True).start()

    @property
    def is_working(self) -> bool:
        return self._started != self._finished

    def start(self, tasks: list[Task], at: float) -> None:
        self.todo.extend(tasks)
        self._started += 1
        self._rounds.put(at)

    def retire(self) -> None:
        """Makes the thread end once its current round returns."""
        self.linger_until = 0.0
        self._rounds.put(None)

    def _work(self) -> None:
        while (at := self._rounds.get()) is not None:
            time.sleep(min(max(at - _now(), 0), TICK))
            self._run_steps()
            # Waking the event loop costs three times as much as a look, so quiet logs are watched from here.
            while not self.todo and _now() + TICK < self.linger_until and all(task.is_quiet for task in self.done):
                self.todo, self.done = self.done, self.todo
                time.sleep(TICK)
                self._run_steps()
            self._finished += 1
            with suppress(RuntimeError):  # the loop has closed
                self._on_done()

    def _run_steps(self) -> None:
        busy, began = 0, time.monotonic()
        with suppress(IndexError):
            while busy < BUSY_STEPS and time.monotonic() - began < TICK:
                task = self.todo.popleft()
                self.current = task, time.monotonic()
                task.step()
                self.done.append(task)
                busy += task.is_busy
        self.current = None


class Poller:
    """Hands due tasks to a worker and their results to the follower, and replaces a worker that hangs."""

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.stuck: dict[Worker, str] = {}  # each hung worker, and the folder that is skipped until it returns
        self.polled_at = _now()
        self._loop = asyncio.get_running_loop()
        self._wake, self._round_done = asyncio.Event(), asyncio.Event()
        self._worker = self._new_worker()

    def hurry(self, path: str) -> None:
        self.follower.hurry(path, _now())
        self._worker.linger_until = 0.0
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._round(may_linger=True)
            wait = min(self.follower.next_due - _now(), LINGER)
            if wait > TICK and not self._worker.todo:
                await self._wait_for(self._wake, wait)

    async def drain(self) -> None:
        """Polls everything one last time, to read what was written in the final second."""
        self._worker.linger_until = 0.0
        await self._finish_round()
        for _ in range(2):  # the second pass reads the logs that the first one found
            self.follower.hurry_all(_now())
            while self.follower.next_due <= _now() or self._worker.todo:
                await self._round(may_linger=False)

    def _new_worker(self) -> Worker:
        return Worker(lambda: self._loop.call_soon_threadsafe(self._round_done.set))

    async def _wait_for(self, event: asyncio.Event, seconds: float) -> None:
        timer = self._loop.call_later(seconds, event.set)
        await event.wait()
        timer.cancel()
        event.clear()

    async def _round(self, may_linger: bool) -> None:
        for worker in [worker for worker in self.stuck if not worker.is_working]:
            log.info("%s answers again", printable(self.stuck.pop(worker)))
            await self._collect(worker)
        at = now = self.polled_at = _now()
        worker, follower, tasks = self._worker, self.follower, []
        if may_linger and not worker.todo and follower.next_due <= now + TICK:
            at = max(now, follower.next_due)  # the worker does the waiting
        for task in follower.due(at):
            if self.stuck and any(_is_below(task.path, folder) for folder in self.stuck.values()):
                follower.give_up_waiting(task, clock.now())
                follower.schedule(task, now + STUCK_AFTER)
            else:
                tasks.append(task)
        if tasks or worker.todo:
            worker.linger_until = min(follower.next_due, now + LINGER) if may_linger else 0.0
            worker.start(tasks, at)
            await self._finish_round()

    async def _finish_round(self) -> None:
        worker = self._worker
        while worker.is_working and worker is self._worker:
            await self._wait_for(self._round_done, STUCK_AFTER / 2)
            current = worker.current
            if current and time.monotonic() - current[1] > STUCK_AFTER and len(self.stuck) < MAX_STUCK:
                self._abandon(worker, current[0])
        await self._collect(worker)

    async def _collect(self, worker: Worker) -> None:
        while worker.done:
            task = worker.done.popleft()
            self.follower.finish(task, clock.now())
            if task.is_busy:
                await asyncio.sleep(0)

    def _abandon(self, worker: Worker, task: Task) -> None:
        """Replaces a worker that hangs in this task, and skips the task's mount or folder until it returns."""
        own_folder = isinstance(task, LogTask) and os.path.dirname(task.path)
        self.stuck[worker] = folder = _mount_of(task.path) or own_folder or task.path
        log.warning("%s does not answer; passing over it until it does", printable(folder))
        self.follower.give_up_waiting(task, clock.now())
        self._worker = self._new_worker()
        worker.retire()
        with suppress(IndexError):
            while True:
                self.follower.schedule(worker.todo.popleft(), 0.0)


def _is_below(path: str, folder: str) -> bool:
    return os.path.join(os.path.abspath(path), "").startswith(os.path.join(os.path.abspath(folder), ""))


def _now() -> float:
    return clock.now().monotonic


def _mount_of(path: str) -> str | None:
    """Returns the network mount that holds this path, if one does. Local disks do not hang as a whole."""
    # The kernel's table can be read without touching the mounts. It writes a space in a name as an octal escape.
    rows = [line.split() for line in os.fsdecode(MOUNTS.read_bytes()).split("\n") if line]
    types = {re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), row[1]): row[2] for row in rows}
    folder = max((folder for folder in types if _is_below(path, folder)), key=len, default="/")
    return folder if folder != "/" and types[folder].startswith(NETWORK_FILE_SYSTEMS) else None
