"""Keeps what is wrong with each GPU, as its readings and the kernel log show it, until it is reset."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from stepwatch.findings.kinds import Severity, Source
from stepwatch.gpus.gpu import Gpu
from stepwatch.gpus.kernel import KernelEvent
from stepwatch.gpus.names import GpuNames
from stepwatch.gpus.xids import REBOOT, RECOVERY_CHANGED, RESET, RESET_LATER, SERVICE, XIDS, xid_of
from stepwatch.text.quoting import quote

MAX_DEVICES = 64
SWITCH = "switch "  # begins the key of an NVSwitch, before its address
RESTARTED_ENERGY = 0.5  # of the last reading; an energy counter below this has started again from zero
FAILED_START_SECONDS = 2.0  # a reading that is older than a GPU's failure to start does not disprove it


@dataclass(slots=True)
class Fault:
    """One sign that a GPU is faulty. It is stored under these field names, so they must not change."""

    meaning: str
    action: str
    severity: Severity = "critical"
    blame: str = "hardware"
    xid: int | None = None
    is_echo: bool = False  # may only be the result of another GPU's fault
    source: Source = "nvml"
    at: float | None = None
    evidence: str = ""
    path: str | None = None
    line: int | None = None
    is_doubtful: bool = False  # old when it was first read, so the GPU may have been reset since


class FaultsChanged(NamedTuple):
    """Sent before and after faults are cleared, so that one that came and went between two ticks is still reported."""

    at: float | None


# What keeps a GPU from being read, by NVML's name for the error.
PROBLEMS = {
    "gpu_is_lost": Fault("it is lost to the driver", REBOOT),
    "reset_required": Fault("NVML refuses to read it until it is reset", RESET),
    "insufficient_power": Fault("it does not get enough power", "Have its power cables and supply checked."),
    "irq_issue": Fault("the kernel has trouble with its interrupts", "Reboot the machine, and check its firmware."),
}
# Faults that last while a reading is above zero. Only a reset brings one back to zero.
_SYMPTOMS = {
    "row_remap_failed": Fault(XIDS[64].meaning, SERVICE),
    "ecc_errors_total:uncorrected": Fault(XIDS[48].meaning, RESET),
    "recovery_action": Fault("", RESET),
    "row_remap_pending": Fault(XIDS[63].meaning, RESET_LATER, "warning"),
    "page_retirement_pending": Fault(XIDS[63].meaning, RESET_LATER, "warning"),
    "inforom_corrupt": Fault("its InfoROM is corrupt, so its ECC counts cannot be trusted", SERVICE, "warning"),
}
_FROM_KERNEL = {
    "fallen": Fault(XIDS[79].meaning, REBOOT),
    "init_failed": Fault("the driver could not start it", REBOOT, blame="driver"),
}
_RECOVERIES = {
    1: ("a reset", RESET),
    2: ("a reboot", "Drain the machine and reboot it."),
    3: ("its peer-to-peer traffic to be drained", "Stop the jobs that use NVLink or peer-to-peer, then look again."),
    4: ("it to be drained and reset", RESET),
    5: ("its IMEX domain to be recovered", "Restart the IMEX service on the machines of the domain."),
    6: ("a reset of its PCIe bus", RESET),
    7: ("a reboot", "Drain the machine and reboot it."),
}
_NEW_ACTION = re.compile(r" to 0x([0-9a-f]{1,8})")


def recovery_of(event: KernelEvent) -> int | None:
    """The recovery action that an Xid 154 asks for. 0 is the all-clear."""
    match = _NEW_ACTION.search(event.detail) if event.kind == "xid" and event.code == RECOVERY_CHANGED else None
    return int(match[1], 16) if match else None


def fault_of(event: KernelEvent) -> Fault | None:
    if action := recovery_of(event):
        return replace(_recovery(action), xid=event.code)
    if event.kind == "xid":
        xid = xid_of(event.code, event.detail)
        is_grave = xid.severity in ("warning", "critical")
        return (
            Fault(xid.meaning, xid.action, xid.severity, xid.blame, event.code) if xid.severity and is_grave else None
        )
    if event.kind == "sxid" and event.detail == "Fatal":
        return Fault(f"a link had a fatal error (SXid {event.code})", "Drain the machine, then reset all its GPUs.")
    return _FROM_KERNEL.get(event.kind)


def _recovery(action: int) -> Fault:
    wanted, advice = _RECOVERIES.get(action, (f"recovery action {action}", RESET))
    # Every GPU of the machine asks for the reboot that one of them needs.
    return Fault(f"the driver asks for {wanted}", advice, blame="driver", is_echo=advice != RESET)


class Faults:
    def __init__(self, names: GpuNames, notify: Callable[[FaultsChanged], None]) -> None:
        self._names, self._notify = names, notify
        self.held: dict[str, dict[str, Fault]] = {}  # by the GPU's key, then by what showed it, oldest first
        self.energy: dict[str, float] = {}  # each GPU's last energy counter, which starts again at a reset

    def note(self, key: str, name: str, fault: Fault) -> None:
        if key not in self.held and len(self.held) >= MAX_DEVICES:
            return
        faults = self.held.setdefault(key, {})
        fault.is_echo |= ":" not in key and not self._names.identity(key).uuid
        known = faults.setdefault(name, fault)
        known.is_doubtful &= fault.is_doubtful
        is_reading = name in _SYMPTOMS
        if is_reading or fault.severity == "critical" != known.severity or (fault.evidence and not known.evidence):
            faults[name] = replace(fault, at=known.at, is_doubtful=known.is_doubtful)

    def note_event(self, event: KernelEvent, fault: Fault, is_old: bool) -> None:
        key = SWITCH + event.bus if event.kind == "sxid" else event.bus
        where = replace(fault, source=event.source, at=event.at, path=event.path, line=event.line)
        self.note(key, f"{event.kind} {event.code}", replace(where, evidence=quote(event.text), is_doubtful=is_old))

    def examine(self, gpu: Gpu, now: float) -> None:
        """Notes the faults that a GPU's reading shows, and clears those that it shows to be over."""
        key, values = gpu.key, gpu.values
        energy, before = values.get("energy_joules_total"), self.energy.get(key, 0)
        if energy is not None:
            self.energy[key] = energy
        if faults := self.held.get(key):
            cured = [name for name in faults if name in PROBLEMS or (name in _SYMPTOMS and values.get(name) == 0)]
            has_restarted = energy is not None and energy < RESTARTED_ENERGY * before
            if cured or has_restarted:
                self.clear(key, now, [*cured, *(name for name in faults if name not in _SYMPTOMS)])
            elif not any(values.get(name) for name in _SYMPTOMS):
                self.clear(key, now, [name for name, fault in faults.items() if _is_disproved(name, fault, now)])
        for name, fault in _SYMPTOMS.items():
            if value := values.get(name):
                if name == "recovery_action":
                    fault = _recovery(int(value))
                elif name.startswith("ecc") and values.get("recovery_action") == 0:
                    fault = replace(fault, severity="warning", action=RESET_LATER)  # the driver has contained it
                self.note(key, name, replace(fault, at=now))

    def clear(self, key: str, at: float | None, names: list[str] | None = None) -> None:
        """Clears the named faults, or all of the GPU's if none is named."""
        if key not in self.held or names == []:
            return
        self._notify(FaultsChanged(at))
        self.held[key] = {name: fault for name, fault in self.held[key].items() if names and name not in names}
        if not self.held[key]:
            del self.held[key]
        self._notify(FaultsChanged(at))

    def clear_events(self, at: float | None) -> None:
        """Clears what was logged before all GPUs were reset. What NVML showed is left for its next reading."""
        for key, faults in list(self.held.items()):
            earlier = [name for name, fault in faults.items() if at is None or (fault.at or 0) <= at]
            self.clear(key, at, [name for name in earlier if name not in _SYMPTOMS and name not in PROBLEMS])

    def stop_doubting(self) -> None:
        """Believes the faults that were old when first read, once NVML has had its chance to disprove them."""
        for faults in self.held.values():
            for fault in faults.values():
                fault.is_doubtful = False

    def is_critical(self, key: str) -> bool:
        return any(fault.severity == "critical" for fault in self.held.get(key, {}).values())


def first_cause(faults: dict[str, Fault]) -> Fault:
    """The gravest fault. Among equals it is an Xid, which says the most, and then the earliest."""
    return max(
        faults.values(),
        key=lambda fault: (
            fault.severity == "critical",
            not fault.is_echo,
            fault.xid not in (None, RECOVERY_CHANGED),
        ),
    )


def _is_disproved(name: str, fault: Fault, now: float) -> bool:
    """Whether a GPU that answers and shows nothing wrong proves this fault to be over."""
    return fault.is_doubtful or (name.startswith("init_failed") and now > (fault.at or 0) + FAILED_START_SECONDS)
