"""Looks for what could be slowing a run on its GPUs: lowered clocks, or another process. A slowdown then names it."""

from stepwatch.detect.base import RunContext, RunDetector
from stepwatch.gpus.gpu import Gpu, throttle_advice
from stepwatch.gpus.readings import GpuProcess
from stepwatch.runs.events import GpusLocated, SlowGpuFound
from stepwatch.runs.readings import SlowGpu
from stepwatch.units import size

# A throttle counts if it shows in this share of so many readings: few, so that it is known when the slowdown is.
THROTTLED_SHARE, RECENT_READINGS = 0.5, 10
CAPPED_CLOCK = 0.9  # of the run's best clock; above it, the power cap is the routine one
ACTIVE_UTILIZATION = 0.1  # from which a neighbour costs the run something


class SlowGpuCause(RunDetector):
    name = "slow_gpu"
    wants = (GpusLocated,)

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._best_clocks: dict[str, float] = {}
        self._first_neighbours: dict[str, set[int]] = {}  # that were on each GPU when the run came

    def observe(self, event: GpusLocated) -> None:
        causes = [self._throttling(gpu) for gpu in event.working]
        if self.run.has_processes:
            causes += [self._sharing(gpu, own) for gpu, own in event.working.items()]
        self.conclude(SlowGpuFound(next(filter(None, causes), None)))

    def _throttling(self, gpu: Gpu) -> SlowGpu | None:
        clock, current = gpu.working_clock, gpu.values.get("clock_hertz:sm")
        best = self._best_clocks[gpu.key] = max(self._best_clocks.get(gpu.key, 0), clock or 0)
        reason = gpu.throttle(RECENT_READINGS, THROTTLED_SHARE)
        has_slowed = clock and current and max(clock, current) < CAPPED_CLOCK * best
        if not reason or (reason == "power_cap" and not has_slowed):
            return None
        if (known := self.run.slow_gpu) and known.uuid == gpu.uuid and not gpu.throttle(readings=1, share=1):
            return known  # the latest reading is not throttled, so its temperature and clock would explain nothing
        usual = best if current and current < CAPPED_CLOCK * best else gpu.values.get("max_clock_hertz:sm")
        return SlowGpu("gpu_throttled", gpu.uuid, gpu.describe_throttle(reason, usual), throttle_advice(reason))

    def _sharing(self, gpu: Gpu, own: list[GpuProcess]) -> SlowGpu | None:
        instances, pids = {process.instance for process in own}, self.run.attempt_pids
        others = [p for p in gpu.processes if p.pid not in pids and p.instance in instances and p not in own]
        earlier = self._first_neighbours.setdefault(gpu.key, {process.pid for process in others})
        # Where NVML does not say how busy each process is, only a newcomer can explain a change.
        active = [
            p
            for p in others
            if (p.pid not in earlier if p.utilization is None else p.utilization >= ACTIVE_UTILIZATION)
        ]
        if not active:
            return None
        other = max(active, key=lambda process: (process.utilization or 0, process.memory_bytes or 0))
        takes = [f"{other.utilization:.0%} of its time"] if other.utilization else []
        takes += [f"{size(other.memory_bytes)} of its memory"] if other.memory_bytes else []
        clause = f"{gpu.name} is shared with process {other.pid}" + f", which takes {' and '.join(takes)}" * bool(takes)
        advice = f"Find the owner with `ps -fp {other.pid}`, and move one of the two to a free GPU."
        return SlowGpu("gpu_shared", gpu.uuid, clause, advice)
