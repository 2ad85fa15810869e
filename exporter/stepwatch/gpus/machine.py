"""The GPUs of this machine and what is wrong with it, from NVML's readings and the kernel's messages."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from math import inf
from typing import Any

from stepwatch.findings import Finding
from stepwatch.gpus import conditions
from stepwatch.gpus.counts import Count, Counts
from stepwatch.gpus.docket import Docket, Identity
from stepwatch.gpus.faults import MAX_DEVICES, PROBLEMS, Fault, Faults, fault_of, recovery_of
from stepwatch.gpus.gpu import Gpu
from stepwatch.gpus.incidents import Incident, Incidents
from stepwatch.gpus.kernel import Event, KernelParser
from stepwatch.gpus.readings import LATE, GpuReading, NvmlReading, NvmlState
from stepwatch.gpus.xids import COMMON, RECOVERY_CHANGED, TEARDOWN
from stepwatch.settings import Settings

MISMATCH, NO_LIBRARY = "lib_rm_version_mismatch", "library_not_found"
NO_DRIVER = ("driver_not_loaded", "not_ready", "gpu_not_found")
NO_ACCESS = ("no_permission", "operating_system")
DRIVER_PATIENCE = 10  # timeouts, since an upgrade takes the driver away for minutes
REMOVAL_SECONDS = 60.0


class Machine:
    def __init__(self, settings: Settings) -> None:
        self.docket = Docket(settings)
        self.faults, self.incidents = Faults(self.docket), Incidents(self.docket)
        self.gpus: dict[str, Gpu] = {}  # by UUID
        self.driver_version = self.cuda_version = ""
        self.nvml_state: NvmlState = "starting"
        self.nvml_error = ""  # why it is not up
        self.nvml_errors: Counter[str] = Counter()
        self.read_at: float | None = None
        self.has_kernel_log: bool | None = None
        self.is_offline = False  # as in `check`, where the logs that were given belong together and nothing expires
        self.switch_errors = Counts()
        self._xids = Counts()
        self._has_events = False
        self._failing_since = self._removal_at = -inf
        self._parser = KernelParser()

    @property
    def settings(self) -> Settings:
        return self.docket.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.docket.settings = settings

    @property
    def findings(self) -> list[Finding]:
        return self.docket.findings

    def observe(self, snapshot: NvmlReading, now: float) -> None:
        self.driver_version, self.cuda_version = snapshot.driver_version, snapshot.cuda_version
        self.nvml_state, self.nvml_error, self.read_at, self._has_events = "up", "", now, snapshot.has_events
        self.nvml_errors.update(snapshot.errors)
        gpus = [gpu for reading in snapshot.gpus if (gpu := self._take(reading, now))]
        keys = {gpu.key for gpu in gpus}
        # A GPU that has dropped out of the list is still down, if it had a fault.
        for gpu in self.gpus.values():
            if gpu.key not in keys:
                self.docket.end(("throttled", gpu.key), now)
                self.docket.end(("idle", gpu.key), now)
                if gpu.key in self.faults.held and gpu.uuid:
                    gpu.drop_readings(is_up=False)
                    gpus.append(gpu)
        self.gpus = {gpu.uuid or gpu.key: gpu for gpu in gpus}
        for key in self.faults.held.keys() & {"", *(str(gpu.index) for gpu in gpus if gpu.is_up and gpu.uuid)}:
            self.faults.clear(key, now, list(PROBLEMS.keys() & self.faults.held[key].keys()))  # it has a name again
        if all(gpu.is_up is not None for gpu in gpus):
            self.faults.stop_doubting()
        for index, code in snapshot.xids:
            key = next((gpu.key for gpu in gpus if gpu.index == index), "")
            self.note(Event("xid", bus=key, code=code, source="nvml", at=now, is_live=True), now)

    def nvml_failed(self, error: str, now: float) -> None:
        """As a whole. `error` is NVML's name for it, or LATE."""
        if self.nvml_state not in ("failing", "hung"):
            self._failing_since = self.read_at if error == LATE and self.nvml_state == "up" and self.read_at else now
        had_gpus = any(identity.index_ is not None for identity in self.docket.identities.values())
        is_absent = error == NO_LIBRARY or (error in NO_DRIVER and not had_gpus)
        is_absent |= error in NO_ACCESS and not self.gpus
        self.nvml_state, self.nvml_error = "absent" if is_absent else "hung" if error == LATE else "failing", error
        if not is_absent and error != LATE:
            self.nvml_errors[error] += 1
        if error in PROBLEMS:
            self.faults.note("", error, replace(PROBLEMS[error], at=now))
        for gpu in self.gpus.values():
            gpu.drop_readings(is_up=False)
            if error == LATE:  # so that a new child which finds it still stuck does not begin a new wait
                gpu.troubled_since = gpu.troubled_since or self._failing_since

    def release(self) -> None:
        """Nothing is being asked of the GPUs."""
        self.nvml_state, self.nvml_error = "released", ""
        for gpu in self.gpus.values():
            gpu.drop_readings(is_up=None)
            gpu.troubled_since = None

    def is_in_the_way(self, now: float) -> bool:
        """Whether holding the GPUs open may keep somebody from resetting or removing one."""
        awaiting = self.faults.awaiting_reset(now)
        is_free = any(gpu.key in awaiting and not gpu.processes for gpu in self.gpus.values())
        return is_free or now < self._removal_at + REMOVAL_SECONDS

    def hear(self, line: str, now: float) -> None:
        """A line that the kernel has just logged."""
        if event := self._parser.parse(line):
            event.at, event.is_live = now, True
            self.note(event, now)

    def note(self, event: Event, now: float) -> None:
        seen = now if event.at is None else event.at
        if event.kind == "restart":
            self.faults.clear_events(event.at)
        elif event.kind == "address":
            if len(self.docket.identities) < MAX_DEVICES:
                self.docket.identities.setdefault(event.bus, Identity(uuid=event.detail))
        elif event.kind == "removal":
            self._removal_at = seen
        elif recovery_of(event) == 0:
            self._xids.add(event, now)
            self.faults.clear(event.bus, event.at)
        else:
            counts = self._xids if event.kind == "xid" else self.switch_errors if event.kind == "sxid" else None
            is_new = counts is None or counts.add(event, now)
            if (is_new or event.text) and not (event.kind == "xid" and event.code == TEARDOWN):
                self._judge(event, seen, now)

    def review(self, now: float) -> None:
        """Bring the findings up to date."""
        docket, timeout = self.docket, self.settings.gpu.timeout
        if self.nvml_state not in ("starting", "up"):
            self.faults.stop_doubting()
        self.faults.review(now)
        self.incidents.review(-inf if self.is_offline else now)
        for gpu in self.gpus.values():
            conditions.review_throttle(docket, gpu, now)
            conditions.review_idle(docket, gpu, now)
        error, since = self.nvml_error, self._failing_since
        patience = 0 if error == LATE else timeout * (DRIVER_PATIENCE if error in NO_DRIVER else 1)
        is_down = self.nvml_state in ("failing", "hung") and error not in (MISMATCH, *PROBLEMS)
        silent = [gpu for gpu in self.gpus.values() if gpu.is_silent and self.nvml_state == "up"]
        is_lasting = now - since >= patience or "unresponsive" in docket.open
        conditions.review_silence(docket, silent, error, since if is_down and is_lasting else None, now)
        conditions.review_mismatch(docket, since if error == MISMATCH else None, now)
        if not self.is_offline:
            docket.forget_ended(now - self.settings.limits.retention)

    def xid_counts(self) -> Iterator[tuple[str, str, int, int, float | None]]:
        """The GPU's index or else its address, its UUID, the code, the count, and when it last happened."""
        is_listening = self._has_events or self.has_kernel_log
        zeros = {(gpu.key, code): Count() for gpu in self.gpus.values() for code in COMMON if is_listening}
        for (key, code), count in (zeros | self._xids).items():
            index, uuid, _ = self.docket.identities.get(key, Identity())
            yield key if index is None else str(index), uuid, code, count.total, count.last_at

    def memory(self) -> dict[str, Any]:
        """What a restart must not lose, as long as the machine has not been rebooted."""
        held = self.faults.held
        return {
            "identities": self.docket.identities,
            "faults": {key: {name: asdict(fault) for name, fault in held[key].items()} for key in held},
            # To the nearest power of two, so that it is seldom written; it only has to show a fall to zero.
            "energy": {
                key: 1 << int(joules).bit_length() >> 1 for key in held if (joules := self.faults.energy.get(key))
            },
        }

    def restore(self, memory: dict[str, Any]) -> None:
        self.docket.identities = {key: Identity(*fields) for key, fields in memory["identities"].items()}
        self.faults.energy = memory["energy"]
        for key, faults in memory["faults"].items():
            self.faults.held[key] = {name: Fault(**fields) for name, fields in faults.items()}

    def _judge(self, event: Event, seen: float, now: float) -> None:
        is_broken = self.faults.is_critical(event.bus)
        if fault := fault_of(event):
            self.faults.note_event(event, fault, is_old=now - seen > self.settings.alerts.failure_hold)
            if fault.severity == "critical" and not fault.is_echo and not is_broken:
                self.incidents.excuse(event.bus, seen)
        if event.kind != "sxid" and event.code != RECOVERY_CHANGED:
            was_on_gpu = any(process.pid == event.pid for gpu in self.gpus.values() for process in gpu.processes)
            self.incidents.add(Incident(event, seen, seen, was_on_gpu, is_claimed=is_broken and event.kind == "xid"))

    def _take(self, reading: GpuReading, now: float) -> Gpu | None:
        gpu, problem = self._gpu_of(reading), reading.problem
        if problem in NO_ACCESS and gpu.is_up is None:
            return None  # the count includes GPUs that are not ours to open
        if not problem:
            gpu.take(reading, now)
            self.faults.examine(gpu, now)
        elif problem in PROBLEMS:
            gpu.drop_readings(is_up=False)
            self.faults.note(gpu.key, problem, replace(PROBLEMS[problem], at=now))
        else:
            gpu.problem, gpu.troubled_since = problem, gpu.troubled_since or now
            if now - gpu.troubled_since >= self.settings.gpu.timeout:
                gpu.drop_readings(is_up=False)
                gpu.is_silent = True
        return gpu

    def _gpu_of(self, reading: GpuReading) -> Gpu:
        identities, uuid, model, bus = self.docket.identities, reading.uuid, reading.model, reading.bus
        if not uuid:  # it cannot say who it is, but it could earlier
            key = next((key for key, known in identities.items() if known.index_ == reading.index), "")
            _, uuid, model = identities.get(key, Identity())
            bus = key if ":" in key else ""
        gpu = self.gpus.get(uuid or str(reading.index)) or Gpu(reading.index, uuid, model, bus)
        gpu.index = reading.index
        if uuid:
            identities[gpu.key] = Identity(gpu.index, uuid, gpu.model)
        return gpu
