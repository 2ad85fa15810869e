"""Counts each Xid once, though NVML and the kernel log may both report it."""

from dataclasses import dataclass

from stepwatch.gpus.kernel import KernelEvent

MAX_COUNTERS = 1024  # pairs of a device and a code, so that a log full of different ones cannot fill the memory
DUPLICATE_SECONDS = 30.0  # within this time, the other source's report is of the same fault


@dataclass(slots=True)
class Count:
    total: int = 0
    last_at: float | None = None
    lead: int = 0  # how many more the kernel log has lately reported than NVML; negative if NVML is ahead
    counted_at: float = 0.0


class Counts(dict[tuple[str, int], Count]):
    """Maps a device's key and an Xid code to its count."""

    def add(self, event: KernelEvent, now: float) -> bool:
        """Counts a live event. Returns False if the other source has already reported it."""
        key = event.bus, event.code
        if key not in self and len(self) >= MAX_COUNTERS:
            return True
        count = self.setdefault(key, Count())
        if event.is_live:
            side = 1 if event.source == "kernel" else -1
            lead = count.lead if now - count.counted_at < DUPLICATE_SECONDS else 0
            count.lead = lead + side
            if lead * side < 0:
                return False
            count.total, count.counted_at = count.total + 1, now
        count.last_at = max(count.last_at or 0, event.at or 0) or None
        return True
