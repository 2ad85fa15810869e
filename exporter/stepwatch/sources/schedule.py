"""Keeps the tasks in a queue by when each is due, and knows which of them the daemon's readiness waits for."""

import heapq
from collections.abc import Callable
from itertools import count

from stepwatch.sources.tasks import Task


class Schedule:
    def __init__(self, on_cancel: Callable[[Task], object]) -> None:
        self._on_cancel = on_cancel
        self.starting: set[Task] = set()  # found at start, and not yet read
        self._queue: list[tuple[float, int, Task]] = []
        self._order = count()

    @property
    def next_due(self) -> float:
        return self._queue[0][0] if self._queue else float("inf")

    def add(self, task: Task, at: float) -> None:
        task.due = at
        heapq.heappush(self._queue, (at, next(self._order), task))

    def hurry(self, task: Task, now: float) -> None:
        """Brings a waiting task forward to now."""
        if task.due > now:
            self.add(task, now)

    def cancel(self, task: Task) -> None:
        task.is_cancelled = True
        self.starting.discard(task)
        self._on_cancel(task)

    def take_due(self, now: float) -> list[Task]:
        tasks = []
        while self._queue and self._queue[0][0] <= now:
            due, _, task = heapq.heappop(self._queue)
            if due == task.due and not task.is_cancelled:
                task.due = -1.0
                tasks.append(task)
        return tasks
