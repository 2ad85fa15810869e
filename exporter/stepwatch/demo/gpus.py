"""Simulates the NVML readings and kernel messages of the cards that run the simulated jobs."""

import random
from collections import Counter

from stepwatch.demo.jobs import DRIVER_FAULT, PLANS, Job
from stepwatch.demo.trainers import GIB
from stepwatch.gpus.readings import GpuProcess, GpuReading

MODEL, DRIVER, CUDA = "Simulated GPU 80GB", "550.0-simulated", "12.4"
CAPACITY, CONTEXT = round(79.19 * GIB), round(1.3 * GIB)
FULL_CLOCK, IDLE_CLOCK = 1980e6, 345e6
NO_SUCH_PID = 5_000_000  # above any that Linux gives

FAULTY = next(plan.gpus[0] for plan in PLANS if plan.fault == "driver")
_XIDS = {
    DRIVER_FAULT.start: f"119, pid={NO_SUCH_PID + FAULTY}, name=simulated, Timeout after 6s of waiting for RPC "
    f"response from GPU{FAULTY} GSP! Expected function 76 (GSP_RM_CONTROL).",
    DRIVER_FAULT.stop: "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
}


def kernel_line(second: int) -> str | None:
    """The kernel's message in this second of the round, if there is one."""
    return f"NVRM: Xid (PCI:{_bus(FAULTY)}): {_XIDS[second]}" if second in _XIDS else None


class Card:
    def __init__(self, index: int, job: Job) -> None:
        self._index, self._job = index, job
        self._random = random.Random(index)
        self._temperature = 60.0
        self._totals: Counter[str] = Counter()

    def read(self) -> GpuReading:
        """Advances the card by one second, and returns its reading."""
        job, index = self._job, self._index
        busy = job.is_running * (1 - job.wait / job.seconds) * self._random.uniform(0.96, 1)
        is_hot = job.is_running and job.speed < 1
        watts = 70 + 560 * busy * job.speed
        self._temperature += 0.1 * ((91 if is_hot else 30 + index % 3 + watts / 17) - self._temperature)
        used = round(job.memory + CONTEXT) if job.is_running else 0
        self._totals["energy_joules_total"] += round(watts)
        self._totals["throttled_seconds_total:sw_thermal"] += is_hot
        values = {
            "utilization_ratio": round(busy, 2),
            "memory_activity_ratio": round(0.45 * busy, 2),
            "memory_used_bytes": used,
            "memory_total_bytes": CAPACITY,
            "power_watts": round(watts),
            "power_limit_watts": 700,
            "temperature_celsius:gpu": round(self._temperature),
            "slowdown_temperature_celsius": 92,
            "clock_hertz:sm": FULL_CLOCK * job.speed if job.is_running else IDLE_CLOCK,
            "max_clock_hertz:sm": FULL_CLOCK,
            "clock_event_active:sw_thermal": int(is_hot),
            "clock_event_active:power_cap": 0,
            "ecc_errors_total:corrected": 0,
            "ecc_errors_total:uncorrected": 0,
            "pcie_link_width": 16,
            "pcie_max_link_width": 16,
            "pcie_replays_total": 0,
            **self._totals,
        }
        processes = [GpuProcess(NO_SUCH_PID + index, used, busy)] if used else []
        return GpuReading(index, f"GPU-simulated-{index}", MODEL, _bus(index), values, processes)


def _bus(index: int) -> str:
    return f"0000:{0x18 + 0x10 * index:02x}:00"
