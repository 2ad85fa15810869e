"""Finds a working GPU whose clocks are held down by heat or by its power supply."""

from stepwatch.detect.machine.base import MachineDetector
from stepwatch.gpus.gpu import WINDOW, Gpu, throttle_advice

# The share of throttled readings that begins a finding, and the lower one that keeps it, so that it does not flap.
BEGINNING_SHARE, KEEPING_SHARE = 0.8, 0.3
FULL_SPEED = 0.95  # of the greatest clock; some cards flag a thermal limit that costs nothing


class ThrottledGpu(MachineDetector):
    name = "gpu_throttled"

    def tick(self, now: float) -> None:
        self.end_for_unlisted_gpus("throttled", now)
        for gpu in self.machine.gpus.values():
            self._review(gpu, now)

    def _review(self, gpu: Gpu, now: float) -> None:
        subject = "throttled", gpu.key
        reason = gpu.throttle(WINDOW, KEEPING_SHARE if self.findings.get(subject) else BEGINNING_SHARE)
        clock, greatest = gpu.working_clock, gpu.values.get("max_clock_hertz:sm")
        if not reason or reason == "power_cap" or (clock and greatest and clock >= FULL_SPEED * greatest):
            self.end(subject, now, has_recovered=bool(gpu.is_up))
            return
        finding = self.get_or_open(subject, "gpu_throttled", "nvml", now)
        self.findings.publish_condition(finding, since=finding.started_at or now)
        finding.summary, finding.advice = f"{gpu.describe_throttle(reason, greatest)}.", throttle_advice(reason)
        finding.details = {"reason": reason, **self.machine.names.details(gpu.key)}
