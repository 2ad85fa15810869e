"""Plays the simulation in real time: writes its logs as files for the daemon to find, and hands over its readings."""

import asyncio
from functools import partial
from pathlib import Path

from stepwatch import clock
from stepwatch.demo.node import Node, NodeOutput
from stepwatch.instant import Instant
from stepwatch.monitor import Monitor
from stepwatch.service import Service
from stepwatch.threads import in_thread

ROTATE_AT = 2**20  # bytes; with one old file kept, the demo may run for ever
CATCH_UP = 30  # seconds. After a longer pause, as when the daemon was suspended, the simulation goes on where it was


class Player(Service):
    def __init__(self, monitor: Monitor, folder: Path, now: float) -> None:
        self._monitor, self._folder, self._node = monitor, folder, Node()
        self._at = now
        for output in self._node.history(now):
            output.feed_to(monitor)
            monitor.tick(Instant(output.at))
            self._write_logs(output)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.advance(clock.now().monotonic)

    async def advance(self, now: float) -> None:
        """Simulates each whole second up to `now`."""
        if now - self._at >= CATCH_UP:
            self._at = now - 1
        while self._at + 1 <= now:
            self._at += 1
            output = self._node.tick(self._at)
            output.feed_to(self._monitor)
            await in_thread(partial(self._write_logs, output), "demo")

    def _write_logs(self, output: NodeOutput) -> None:
        for name, text in output.logs.items():
            _append(self._folder / name, text)


def _append(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_size > ROTATE_AT:
        path.replace(f"{path}.1")
    with path.open("ab") as file:
        file.write(text.encode())
