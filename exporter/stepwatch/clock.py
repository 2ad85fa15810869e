"""Reads the system's clocks. The core never does; it is given the result."""

import time
from pathlib import Path
from typing import NamedTuple

from stepwatch.instant import Instant

# Less of a difference is only the time between reading the two clocks, and must not move every time that is shown.
LEAST_STEP_SECONDS = 1.0
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Boot(NamedTuple):
    """The system's monotonic clock counts from the boot, so two daemons of one boot can compare their wall clocks."""

    id: str  # empty if the system does not tell
    began: float  # on the clock of `Instant.monotonic`


class Clock:
    def __init__(self) -> None:
        self._origin = time.time() - time.monotonic()
        self._wall_offset = 0

    def now(self) -> Instant:
        monotonic = self._origin + time.monotonic()
        offset = time.time() - monotonic
        if abs(offset - self._wall_offset) > LEAST_STEP_SECONDS:
            self._wall_offset = round(offset)  # whole seconds, so that a log's whole-second timestamps stay whole
        return Instant(monotonic, self._wall_offset)

    def boot(self) -> Boot:
        return Boot(BOOT_ID.read_text().strip() if BOOT_ID.exists() else "", self._origin)


_clock = Clock()
now, boot = _clock.now, _clock.boot
