"""Notices that a process has gone on to another event file, as for the next fold or trial."""

from stepwatch.runs.facts import RunFacts
from stepwatch.runs.readings import ProcessReading

MAX_WRITERS = 4096  # that are remembered


class EventWriters:
    def __init__(self) -> None:
        self._alive_at: dict[int, float] = {}  # by process: the last sign of life in any of its event files

    def has_moved_on(self, run: RunFacts, reading: ProcessReading) -> bool:
        """If so, that the process is alive says nothing of this run, whose silence is then no stall."""
        if not reading.pids:
            return False
        pid = min(reading.pids)
        latest = self._alive_at[pid] = max(self._alive_at.pop(pid, 0.0), run.reported_at or 0.0)
        if len(self._alive_at) > MAX_WRITERS:
            del self._alive_at[next(iter(self._alive_at))]
        return latest > (run.reported_at or latest) + run.write_delay + 2 * (run.report_gap or 0)
