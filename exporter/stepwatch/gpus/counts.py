"""Counts each Xid once, though NVML and the kernel log may both tell of it."""

from dataclasses import dataclass

from stepwatch.gpus.kernel import KernelEvent

MAX_COUNTERS = 1024
TWINS = 30.0  # seconds within which the other source's report is of the same fault


@dataclass(slots=True)
class Count:
    total: int = 0
    last_at: float | None = None
    lead: int = 0  # how many more the kernel log has told of than NVML, lately
    heard_at: float = 0.0


class Counts(dict[tuple[str, int], Count]):
    """By the device's key and the code."""

    def add(self, event: KernelEvent, now: float) -> bool:
        """False if it has been counted already."""
        key = event.bus, event.code
        if key not in self and len(self) >= MAX_COUNTERS:
            return True
        count = self.setdefault(key, Count())
        if event.is_live:
            side = 1 if event.source == "kernel" else -1
            lead = count.lead if now - count.heard_at < TWINS else 0
            count.lead = lead + side
            if lead * side < 0:
                return False
            count.total, count.heard_at = count.total + 1, now
        count.last_at = max(count.last_at or 0, event.at or 0) or None
        return True
