"""Feeds the machine from /dev/kmsg or a file of kernel messages, and stores its faults with the cursor."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError
from stepwatch.gpus.kernel import KernelParser, may_matter, prefix_of
from stepwatch.monitor import Monitor
from stepwatch.service import Service
from stepwatch.sources import files
from stepwatch.sources.kernel_readers import FileReader, Lines, Message, StreamReader, open_reader
from stepwatch.state import Store
from stepwatch.text.quoting import printable
from stepwatch.text.timestamps import Timestamps, find_timestamp
from stepwatch.threads import in_thread

log = logging.getLogger(__name__)

KMSG = Path("/dev/kmsg")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
INTERVAL = 2.0  # seconds

_UPTIME = re.compile(r"\[ *(\d{1,10}\.\d+)\]")


class KernelLogSource(Service):
    def __init__(self, monitor: Monitor, store: Store) -> None:
        self._monitor, self._machine, self._store = monitor, monitor.machine, store
        self._parser, self._timestamps = KernelParser(), Timestamps()
        self._reader: FileReader | StreamReader | None = None
        self._boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
        self._has_complained = False
        stored = {} if monitor.is_simulated else store.get("machine", {})
        self._path = Path(stored.get("path", KMSG))
        self._cursor: dict[str, Any] = stored.get("cursor", {})
        self._is_same_boot = stored.get("boot") == self._boot
        if self._is_same_boot:
            self._machine.restore(stored)

    async def run(self) -> None:
        while self._monitor.settings.kernel_log or not self._monitor.is_simulated:
            await self._poll()
            self._save()
            is_behind = self._machine.has_kernel_log and self._reader and self._reader.is_behind
            await asyncio.sleep(0 if is_behind else INTERVAL)

    async def close(self) -> None:
        self._save()

    async def _poll(self) -> None:
        path = self._monitor.settings.kernel_log or KMSG
        if path != self._path:
            if self._reader:
                self._reader.close()
            self._path, self._reader, self._cursor, self._has_complained = path, None, {}, False
        try:
            messages = await in_thread(self._read, "kernel log")
        except OSError as error:
            self._machine.has_kernel_log = False
            if not self._has_complained:
                self._has_complained = True
                level = logging.INFO if path == KMSG else logging.WARNING
                log.log(level, "cannot read %s (%s); see `stepwatch doctor`", printable(str(path)), error.strerror)
            return
        assert self._reader
        self._machine.has_kernel_log, now = True, time.time()
        for message in messages:
            self._hand_over(message, now)
        # Stored only with lines that matter: reading the others again is harmless, and writing each second is not.
        if messages or not self._cursor:
            self._cursor = self._reader.cursor
        for _ in range(self._reader.lost):
            self._monitor.error_counters.drop(
                "kernel_records", "kernel messages were overwritten before they were read"
            )
        self._reader.lost = 0

    def _read(self) -> list[Message]:
        self._reader = self._reader or open_reader(self._path, self._cursor, self._is_same_boot)
        return self._reader.read()

    def _hand_over(self, message: Message, now: float) -> None:
        if not (event := self._parser.parse(message.text)):
            return
        booted = now - time.monotonic()
        event.path, event.is_live = str(self._path), message.is_live
        event.at = now if message.is_live else min(self._time_of(message, booted, now), now)
        self._machine.note(event, now)
        if event.at < booted:
            self._machine.faults.clear_events(booted)

    def _time_of(self, message: Message, booted: float, now: float) -> float:
        if message.uptime is not None:
            return booted + message.uptime
        written = self._timestamps.written = message.written or now
        uptime = _UPTIME.search(prefix_of(message.text))
        # The time since boot is only a guess, since the file may be of another boot.
        return _dated(message.text, self._timestamps) or min(booted + float(uptime[1]) if uptime else now, written)

    def _save(self) -> None:
        if not self._monitor.is_simulated:
            where = {"boot": self._boot, "path": str(self._path), "cursor": self._cursor}
            self._store.put("machine", where | self._machine.memory())


def read_kernel_log(path: Path, monitor: Monitor, now: float) -> None:
    """All of a file, for `check`."""
    machine, parser, timestamps = monitor.machine, KernelParser(), Timestamps()
    machine.is_offline = True
    for number, (text, timestamps.written) in enumerate(_all_lines(path, now), 1):
        if may_matter(text) and (event := parser.parse(text)):
            event.at, event.path, event.line = _dated(text, timestamps), str(path), number
            machine.note(event, now)
    machine.review(now)


def _all_lines(path: Path, now: float) -> Iterator[tuple[str, float]]:
    """With the time at which the file was last written."""
    if os.path.exists(path) and path.is_char_device():  # /dev/kmsg has no end
        try:
            with closing(open_reader(path, {}, is_same_boot=False)) as reader:
                while reader.is_behind:
                    yield from ((message.text, now) for message in reader.read())
        except OSError as error:
            raise UserError(f"cannot read {printable(str(path))}: {error.strerror}") from None
        return
    lines, written = Lines(), now
    for data, written in files.read(str(path)):
        yield from zip(lines.split(data), repeat(written))
    yield from zip(lines.split(b"\n"), repeat(written))


def _dated(line: str, timestamps: Timestamps) -> float | None:
    stamp = find_timestamp(prefix_of(line))
    return timestamps.read(stamp[0]) if stamp else None
