"""Measures for how much of its latest steps a run's GPUs had nothing to do.

CUDA calls return before the GPU has done their work. A program may therefore wait for its next batch while the GPU is
still busy with the last one, and only the GPU's idle time tells whether that wait costs anything.
"""

from collections import deque
from typing import NamedTuple

from stepwatch.detect.base import RunContext, RunDetector
from stepwatch.gpus.gpu import Gpu
from stepwatch.runs.events import GpuIdlenessMeasured, GpusLocated

LEAST_SECONDS = 6.0  # a reading covers a fraction of a second, so a few are needed
# The window is at least this long, and spans whole reports, so that a wait that comes in bursts is inside it.
WINDOW_SECONDS, WINDOW_REPORTS = 30.0, 4


class Reading(NamedTuple):
    at: float
    reports: int
    busy_seconds: dict[str, float]  # by GPU


class GpuIdleness(RunDetector):
    name = "gpu_idleness"
    wants = (GpusLocated,)

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._readings: deque[Reading] = deque()

    def observe(self, event: GpusLocated) -> None:
        is_measurable = self.run.last and all(gpu.is_used_only_by(own) for gpu, own in event.working.items())
        self.conclude(
            GpuIdlenessMeasured(self._measure(list(event.working) if is_measurable else [], self.run.records))
        )

    def _measure(self, gpus: list[Gpu], reports: int) -> float | None:
        """The idle share of the least busy GPU, since those that wait for it in a collective look busy."""
        readings = self._readings
        if not gpus or any(gpu.problem or gpu.utilization is None for gpu in gpus):
            readings.clear()
            return None
        latest = Reading(gpus[0].recent[-1].at, reports, {gpu.key: gpu.busy_seconds for gpu in gpus})
        if readings and readings[-1].busy_seconds.keys() != latest.busy_seconds.keys():
            readings.clear()
        if not readings or (latest.reports > readings[-1].reports and latest.at > readings[-1].at):
            readings.append(latest)
        while len(readings) > 1 and _spans_window(readings[1], readings[-1]):
            readings.popleft()
        first, last = readings[0], readings[-1]
        if last.at - first.at < LEAST_SECONDS:
            return None
        least_busy = min(last.busy_seconds[key] - first.busy_seconds[key] for key in last.busy_seconds)
        return 1 - least_busy / (last.at - first.at)


def _spans_window(first: Reading, last: Reading) -> bool:
    return last.at - first.at >= WINDOW_SECONDS and last.reports - first.reports >= WINDOW_REPORTS
