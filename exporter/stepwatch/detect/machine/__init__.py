"""The detectors of the machine's own findings."""

from stepwatch.detect.machine.base import MachineDetector
from stepwatch.detect.machine.hardware_fault import HardwareFault
from stepwatch.detect.machine.idle import IdleGpu
from stepwatch.detect.machine.incidents import UnclaimedIncidents
from stepwatch.detect.machine.mismatch import NvmlMismatch
from stepwatch.detect.machine.throttled import ThrottledGpu
from stepwatch.detect.machine.unresponsive import UnresponsiveNvml

# They are called in this order. Hardware faults come first, because one of them can explain why NVML hangs.
MACHINE_DETECTORS: tuple[type[MachineDetector], ...] = (
    HardwareFault,
    UnclaimedIncidents,
    ThrottledGpu,
    IdleGpu,
    UnresponsiveNvml,
    NvmlMismatch,
)
