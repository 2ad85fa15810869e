"""Finds that a run's processes take ever more of the host's memory, and will run out before the run ends.

Growth alone is no finding, because caches fill for hours in healthy jobs.
"""

from typing import Any

from stepwatch.detect.base import HOST_MEMORY, RunContext, RunDetector
from stepwatch.detect.growth import Growth
from stepwatch.runs.facts import RunFacts
from stepwatch.units import duration, size

READ_EVERY_SECONDS = 10.0  # so that a window of readings covers minutes
HORIZON_SECONDS = 24 * 3600  # a straight line says little about what is further off

ADVICE = (
    "Look for results or samples that are kept from step to step, and for a data set held in Python "
    "lists, which each loader worker slowly copies."
)


def horizon_of(run: RunFacts) -> float:
    """The seconds within which running out of memory would matter to the run."""
    return min(run.seconds_left or HORIZON_SECONDS, HORIZON_SECONDS)


class HostMemory(RunDetector):
    name = "host_memory_growth"

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._growth = Growth()
        self._first_read_at = self._read_at = 0.0

    def save(self) -> dict[str, Any]:
        if not self._read_at:
            return {}
        return super().save() | {"first_read_at": self._first_read_at, "growth": self._growth.save()}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        if saved:
            self._first_read_at = self._read_at = saved["first_read_at"]
            self._growth.restore(saved["growth"])

    def tick(self, now: float) -> None:
        run, processes, growth = self.run, self.run.processes, self._growth
        if not processes or processes.room_bytes is None or run.is_over or not run.last:
            return
        if processes.at < self._read_at + READ_EVERY_SECONDS:
            return
        self._read_at, self.finding = processes.at, self.unless_ended(self.finding)
        self._first_read_at = self._first_read_at or processes.at
        growth.add(processes.at - self._first_read_at, processes.resident_bytes, run.thresholds.memory_growth)
        if not (growth.is_growing and growth.slope > 0):
            self.findings.recover(self.finding, processes.at)
            self.finding = None
            return
        left = processes.room_bytes / growth.slope
        is_urgent = left < horizon_of(run)
        if is_urgent and not self.finding and not self.findings.get(HOST_MEMORY):  # the log may have shown it first
            self.finding = self.open("memory_growth", processes.at, source="process", subject=HOST_MEMORY)
        if finding := self.finding:
            finding.details.update(cause="host", memory_bytes=growth.peak, seconds_until_full=left)
            finding.summary = (
                f"Host memory keeps rising: from {size(growth.origin.amount)} to {size(growth.peak)} "
                f"in {duration(growth.distance)}, so it will run out in about {duration(left)}."
            )
            finding.advice = ADVICE
