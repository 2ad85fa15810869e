"""The card under test: a real one, or the stand-in library scripted to follow the jobs."""

import importlib.metadata
import os
import sys
from pathlib import Path

from hardware.smi import Smi
from support.cards import xid
from support.nvml import GIB, Nvml, uuid_of

KMSG = Path("/dev/kmsg")
JOB_BYTES = 3 * GIB  # what the stand-in charges each job


class RealCard:
    job_flags = ()

    def __init__(self, index):
        self.smi, self.env = Smi(index), {}
        (self.uuid,) = self.smi.fields("uuid")
        self.kernel_log = KMSG if _can_open(KMSG) else None

    def description(self):
        name, driver, persistence = self.smi.fields("name", "driver_version", "persistence_mode")
        return (
            f"{name}, driver {driver}, persistence mode {persistence.lower()}, "
            f"PyTorch {importlib.metadata.version('torch')}, kernel log {'read' if self.kernel_log else 'not readable'}"
        )

    def follow(self, jobs):
        """A real driver sees the jobs by itself."""


class StandInCard:
    job_flags = ("--rehearsal",)
    # By a job's trouble: the percent of time with a kernel running, and with memory traffic.
    ACTIVITY = (("slow_loader", (25, 8)), ("gpu_hang", (100, 0)), ("host_hang", (0, 0)))
    XIDS = (("illegal_access", 31), ("device_assert", 43))

    def __init__(self, folder):
        self._nvml, self._faulted = Nvml(folder / "nvml"), set()
        self._nvml.add()
        self.uuid, self.env, self.kernel_log = uuid_of(0), self._nvml.env, folder / "kernel.log"
        self.kernel_log.touch()
        variables = [f"{name}={value}" for name, value in self.env.items()]
        self.smi = Smi("0", ("env", *variables, sys.executable, "-m", "hardware.stand_in_smi"))
        self.follow([])

    def follow(self, jobs):
        running = [job for job in jobs if job.is_running]
        activity = dict(self.ACTIVITY).get(running[0].trouble, (97, 30)) if running else (0, 0)
        self._nvml.answer(0, {"UtilizationRates": activity, "MemoryInfo": (80 * GIB, len(running) * JOB_BYTES, 0)})
        shares = {job.pid: activity[0] // len(running) for job in running}
        self._nvml.hold(0, {job.pid: JOB_BYTES for job in running}, shares)
        for job in set(jobs) - self._faulted:
            if (code := dict(self.XIDS).get(job.trouble)) and "CUDA error" in job.said:
                self._faulted.add(job)
                self._nvml.xid(0, code)
                with self.kernel_log.open("a") as log:
                    print(xid(code, pid=job.pid), file=log)


def _can_open(path):
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
