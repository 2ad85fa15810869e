"""One GPU: who it is, its latest reading, and what it has been doing lately."""

from collections import deque
from typing import NamedTuple

from stepwatch.gpus.readings import GpuProcess, GpuReading, MigDevice

WINDOW = 30  # readings behind a verdict
AVERAGED = 15.0  # seconds behind the exported utilisation: the usual time between scrapes
LONGEST_GAP = 60.0  # seconds; one reading says nothing of a longer time
LOADED, UNUSED = 0.5, 0.02  # utilisation
HELD_BYTES = 2**30  # in use by processes that cannot be seen; a desktop takes less

# Why clocks are held down, the most telling first. The power cap is routine under load, so it alone is no fault.
THROTTLES = {
    "hw_thermal": "is too hot",
    "sw_thermal": "is too hot",
    "power_brake": "is braked by its power supply",
    "hw_slowdown": "is slowed by its own protection against heat or power spikes",
    "power_cap": "is held at its power limit",
}
_FLAGS = {f"clock_event_active:{reason}": reason for reason in THROTTLES}


class Moment(NamedTuple):
    at: float
    utilization: float | None
    clock: float | None
    throttle: str | None


class Gpu:
    def __init__(self, index: int, uuid: str, model: str = "", bus: str = "") -> None:
        self.index, self.uuid, self.model, self.bus = index, uuid, model, bus
        self.is_up: bool | None = None  # None while nothing is being asked of it
        self.is_silent = False  # its `problem` has lasted for longer than the timeout
        self.problem = ""
        self.troubled_since: float | None = None
        self.values: dict[str, float] = {}
        self.processes: list[GpuProcess] = []
        self.mig: list[MigDevice] = []
        self.recent: deque[Moment] = deque(maxlen=WINDOW)
        self.busy_seconds = 0.0
        self.idle_since: float | None = None  # held and unused
        self.spinning_since: float | None = None

    @property
    def key(self) -> str:
        """Faults are filed by PCI address, since that is all the kernel log gives."""
        return self.bus or self.uuid or str(self.index)

    @property
    def name(self) -> str:
        return f"GPU {self.index}"

    def take(self, reading: GpuReading, now: float) -> None:
        values = self.values = reading.values
        self.processes, self.mig = reading.processes, reading.mig
        self.is_up, self.is_silent, self.problem, self.troubled_since = True, False, "", None
        busy = values.get("utilization_ratio")
        if busy and self.recent:
            self.busy_seconds += busy * min(max(now - self.recent[-1].at, 0), LONGEST_GAP)
        throttle = next((reason for flag, reason in _FLAGS.items() if values.get(flag)), None)
        self.recent.append(Moment(now, busy, values.get("clock_hertz:sm"), throttle))
        is_held = bool(self.processes) or values.get("memory_used_bytes", 0) >= HELD_BYTES
        is_idle = is_held and busy is not None and busy <= UNUSED
        is_spinning = (busy or 0) >= 0.99 and values.get("memory_activity_ratio", 1) <= 0.01
        self.idle_since = (self.idle_since or now) if is_idle else None
        self.spinning_since = (self.spinning_since or now) if is_spinning else None

    def drop_readings(self, is_up: bool | None) -> None:
        self.is_up, self.values, self.processes, self.mig = is_up, {}, [], []
        self.is_silent, self.idle_since, self.spinning_since = False, None, None
        self.recent.clear()

    def is_used_only_by(self, processes: list[GpuProcess]) -> bool:
        """NVML leaves out the processes of other containers, but their memory still shows as used."""
        listed = sum(process.memory_bytes or 0 for process in processes)
        has_unlisted = listed > 0 and self.values.get("memory_used_bytes", 0) - listed >= HELD_BYTES
        return len(processes) == len(self.processes) and not has_unlisted

    @property
    def utilization(self) -> float | None:
        """The mean of the last seconds, since one reading covers only a fraction of a second."""
        return _mean([moment.utilization for moment in self.recent if self.recent[-1].at - moment.at < AVERAGED])

    @property
    def load(self) -> float | None:
        """The mean utilisation of a whole window."""
        return _mean([moment.utilization for moment in self.recent]) if len(self.recent) == WINDOW else None

    @property
    def working_clock(self) -> float | None:
        """An idle GPU lowers its clock by itself, so only readings under load count."""
        return _mean([moment.clock for moment in self.recent if (moment.utilization or 0) >= LOADED])

    def throttle(self, readings: int, share: float) -> str | None:
        """The reason that held its clocks down, under load, in this share of its last readings."""
        moments = list(self.recent)[-readings:]
        # MIG gives no utilisation, so there a process stands for load.
        held = [
            moment.throttle
            for moment in moments
            if moment.throttle and (self.processes if moment.utilization is None else moment.utilization > UNUSED)
        ]
        for reasons in [reason for reason in held if reason != "power_cap"], held:
            if len(reasons) >= share * readings:
                return max(THROTTLES, key=reasons.count)
        return None

    def describe_throttle(self, reason: str, usual_clock: float | None) -> str:
        """As in `GPU 3 is too hot (91 °C) and runs at 1,005 MHz instead of 1,980 MHz`."""
        text = f"{self.name} {THROTTLES[reason]}"
        if reason == "power_cap" and (limit := self.values.get("power_limit_watts")):
            text += f" ({limit:,.0f} W)"
        elif "thermal" in reason and (heat := self.values.get("temperature_celsius:gpu")):
            text += f" ({heat:.0f} °C)"
        clock = self.values.get("clock_hertz:sm")
        if clock and usual_clock and clock < usual_clock:
            text += f" and runs at {clock / 1e6:,.0f} MHz instead of {usual_clock / 1e6:,.0f} MHz"
        return text


def throttle_advice(reason: str) -> str:
    if "thermal" in reason:
        return "Have the GPU's cooling checked: fans, dust, airflow and inlet temperature. The job is not at fault."
    if reason == "power_cap":
        return "See with `nvidia-smi -q -d POWER` whether the power limit was lowered, and ask the operator why."
    return "Have the machine's power supply, its cables and its cooling checked. The job is not at fault."


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
