"""Does memory keep rising? A logged peak climbs as a staircase in healthy runs, so only persistence counts."""

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding
from stepwatch.formats.record import Record
from stepwatch.runs.run import ProcessReading
from stepwatch.units import duration, size

SETTLING = 30  # readings that are ignored
WINDOW = 20  # readings; each window scores +1 if the peak rose and -2 if not
PERSISTENT = 5
FAST_RISES, FAST_GROWTH = 20, 0.05
FRAME_SECONDS = 5.0  # a bar is read this often
HOST_SECONDS = 10.0
HOST_HORIZON = 24 * 3600


class Growth:
    """Follows a peak against a position: a count of steps, or of seconds."""

    def __init__(self) -> None:
        self.is_growing = False
        self.peak = self._window_peak = 0.0
        self.origin = self.now = self._fast_from = (0.0, 0.0)  # a position, and the memory there
        self._count = self._rises = self._score = 0
        self._window_end = SETTLING

    def add(self, position: float, amount: float, least_growth: float) -> None:
        self._count += 1
        if amount > self.peak:
            self._rise(position, amount, least_growth)
        else:
            self._rises = 0
            if self._count == 2:
                self.peak = amount  # the first reading may hold the search for the fastest kernels
        if self._count == self._window_end:
            self._window_end += WINDOW
            self._close_window(position, least_growth)

    def _rise(self, position: float, amount: float, least_growth: float) -> None:
        self._rises += 1
        self.peak, self.now = amount, (position, amount)
        if self._rises == 1:
            self._fast_from = self.now
        is_fast = self._rises > FAST_RISES and amount > (1 + max(FAST_GROWTH, least_growth)) * self._fast_from[1]
        if is_fast and not self.is_growing:
            self.is_growing, self._score, self.origin = True, PERSISTENT, self._fast_from

    def _close_window(self, position: float, least_growth: float) -> None:
        if self._window_peak:
            self._score = (
                min(self._score + 1, PERSISTENT + 1) if self.peak > self._window_peak else max(self._score - 2, 0)
            )
        self._window_peak = self.peak
        if not self._score:
            self.is_growing, self.origin = False, (position, self.peak)
        elif self._score >= PERSISTENT and self.peak > (1 + least_growth) * self.origin[1]:
            self.is_growing = True

    @property
    def slope(self) -> float:
        return (self.now[1] - self.origin[1]) / max(self.now[0] - self.origin[0], 1)


class GpuMemory:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self._growth = Growth()
        self._steps = self._read_at = 0
        self._finding: Finding | None = None

    def add(self, record: Record, amount: float, advance: int) -> None:
        self._steps += advance or 1
        if record.is_frame:
            if (self._steps - self._read_at) * (record.step_seconds or record.mean_seconds or 1) < FRAME_SECONDS:
                return
            self._read_at = self._steps
        self._growth.add(self._steps, amount, self._case.thresholds.memory_growth)
        if self._growth.is_growing:
            if not self._finding:
                self._finding = self._case.open_at("memory_growth", record)
                self.review()
        elif self._finding:
            self._case.end_at(self._finding, record)
            self._finding = None

    def review(self) -> None:
        if not (finding := self._finding) or not finding.active:
            return
        growth, run = self._growth, self._case.run
        finding.details.update(cause="gpu", memory_bytes=growth.peak, bytes_per_step=growth.slope)
        finding.summary = (
            f"GPU memory keeps rising: from {size(growth.origin[1])} to {size(growth.peak)} "
            f"in {growth.now[0] - growth.origin[0]:,.0f} steps"
        )
        rooms = [gpu.total_bytes - max(gpu.memory_bytes or 0, growth.peak) for gpu in run.gpus if gpu.total_bytes]
        if rooms and run.step_seconds and growth.slope > 0:
            finding.details["seconds_until_full"] = left = max(min(rooms), 0) / growth.slope * run.step_seconds
            finding.summary += f", so the card will be full in about {duration(left)}"
        finding.summary += "."
        finding.advice = (
            "Look for tensors that are kept from step to step with their graph, such as a loss added to a list "
            "or a running sum. Keep `.item()` or `.detach()` instead."
        )


class HostMemory:
    """Caches fill for hours in healthy jobs, so growth counts only if memory will run out before the run ends."""

    def __init__(self, case: Casebook) -> None:
        self._case = case
        self._growth = Growth()
        self._read_at = 0.0
        self._finding: Finding | None = None

    def review(self, processes: ProcessReading) -> None:
        run, growth = self._case.run, self._growth
        if not run.last or processes.at < self._read_at + HOST_SECONDS or processes.room_bytes is None:
            return
        self._read_at = processes.at
        growth.add(processes.at, processes.resident_bytes, self._case.thresholds.memory_growth)
        left = processes.room_bytes / growth.slope if growth.is_growing and growth.slope > 0 else None
        if left is None:
            if self._finding:
                self._finding.end(processes.at)
                self._finding = None
        elif self._finding or left < min(run.seconds_left or HOST_HORIZON, HOST_HORIZON):
            finding = self._finding = self._finding or self._case.open("memory_growth", processes.at, source="process")
            finding.details.update(cause="host", memory_bytes=growth.peak, seconds_until_full=left)
            finding.summary = (
                f"Host memory keeps rising: from {size(growth.origin[1])} to {size(growth.peak)} "
                f"in {duration(growth.now[0] - growth.origin[0])}, so it will run out in about {duration(left)}."
            )
            finding.advice = (
                "Look for results or samples that are kept from step to step, and for a data set held in Python "
                "lists, which each loader worker slowly copies."
            )
