"""The process that calls NVML. It prints a reading as a line of JSON at each interval, until its input is closed.

Each GPU is read by a thread of its own, so that a call that never returns hides only that GPU.
Only pynvml and the standard library are imported, since this process counts towards the daemon's memory.
"""

import json
import os
import select
import signal
import sys
import threading
import time
from typing import Any

import pynvml

from stepwatch.sources.nvml.calls import Caller, Unreadable, name_of
from stepwatch.sources.nvml.device import Device

FIRST_READING = 2.0  # seconds to wait for all GPUs before the first reading
SHUTDOWN_SECONDS = 3.0  # seconds for a clean shutdown once the input is closed
MAX_EVENTS = 1000  # Xids in one reading
XID_WAIT = 0.1  # seconds to wait for Xid events, so that a call that hangs does not hold up the reading
THREADS_WAIT = 0.5  # seconds for the threads to finish at the end; NVML is not shut down under one that has not


class Worker(threading.Thread):
    """Does its work once each time that it is asked, unless it is still busy."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._asked, self._busy = threading.Lock(), threading.Lock()
        self._asked.acquire()
        self.start()

    def ask(self) -> None:
        if self._busy.acquire(blocking=False):
            self._asked.release()

    def wait(self, deadline: float) -> bool:
        """Waits for the work to be done, and returns whether it was by the deadline."""
        if is_done := self._busy.acquire(timeout=max(deadline - time.monotonic(), 0)):
            self._busy.release()
        return is_done

    def run(self) -> None:
        while self._asked.acquire():
            self.work()
            self._busy.release()

    def work(self) -> None:
        raise NotImplementedError


class GpuReader(Worker):
    def __init__(self, device: Device) -> None:
        self.device = device
        self.readings: list[dict[str, Any]] = []
        super().__init__()

    def work(self) -> None:
        self.readings = [self.device.read()]

    def take(self) -> dict[str, Any]:
        """Returns the GPU's new reading, or one that says "late" if its calls have not returned."""
        return self.readings.pop() if self.readings else self.device.identity | {"problem": "late"}


class XidListener(Worker):
    """Collects Xid events. NVML keeps no history of them, so only those after registering are seen."""

    def __init__(self, devices: list[Device]) -> None:
        self._devices, self._caller = devices, Caller()
        self._set: Any = None
        self._tried: set[int] = set()
        self.indexes: dict[bytes, int] = {}  # by handle
        self.xids: list[tuple[int, int]] = []
        super().__init__()

    def work(self) -> None:
        call, kind = self._caller.call, pynvml.nvmlEventTypeXidCriticalError
        try:
            self._set = self._set or call(pynvml.nvmlEventSetCreate)
            for index, device in enumerate(self._devices if self._set else ()):
                if index not in self._tried and (handle := device.handle):
                    self._tried.add(index)
                    call(pynvml.nvmlDeviceRegisterEvents, handle, kind, self._set)
                    if not self._caller.error:
                        self.indexes[bytes(handle)] = index
            while (
                self.indexes
                and len(self.xids) < MAX_EVENTS
                and (event := call(pynvml.nvmlEventSetWait_v2, self._set, 0))
            ):
                if event.eventType == kind and bytes(event.device) in self.indexes:
                    self.xids.append((self.indexes[bytes(event.device)], event.eventData))
        except Unreadable:
            pass  # that GPU's own reader reports it


def send(message: dict[str, Any]) -> None:
    """Writes one line of JSON to the daemon."""
    sys.stdout.write(json.dumps(message, separators=(",", ":")) + "\n")
    sys.stdout.flush()


def drain(items: Any) -> list[Any]:
    """Empties a list or set and returns its items. It takes one at a time, since another thread may be adding."""
    return [items.pop() for _ in range(len(items))][::-1]


def serve(interval: float) -> None:
    pynvml.nvmlInit()
    count, system = pynvml.nvmlDeviceGetCount(), Caller()
    driver = system.call(pynvml.nvmlSystemGetDriverVersion) or ""
    cuda = system.call(pynvml.nvmlSystemGetCudaDriverVersion)
    versions = {"driver_version": driver, "cuda_version": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else ""}
    major = driver.partition(".")[0]
    devices = [Device(index, int(major) if major.isdecimal() else 0, interval) for index in range(count)]
    readers, listener = [GpuReader(device) for device in devices], XidListener(devices)
    wait_seconds = max(interval, FIRST_READING)
    while True:
        began = time.monotonic()
        for reader in readers:
            reader.ask()
        for reader in readers:
            reader.wait(began + wait_seconds)
        listener.ask()
        listener.wait(time.monotonic() + min(interval, XID_WAIT))
        gpus, errors = [reader.take() for reader in readers], [e for device in devices for e in drain(device.errors)]
        send(
            versions
            | {"gpus": gpus, "xids": drain(listener.xids), "errors": errors, "has_events": bool(listener.indexes)}
        )
        wait_seconds = min(interval, 1) / 2
        if select.select([sys.stdin], [], [], max(began + interval - time.monotonic(), 0))[0]:
            break
    deadline = time.monotonic() + THREADS_WAIT
    if all(worker.wait(deadline) for worker in (*readers, listener)):
        pynvml.nvmlShutdown()


def main() -> None:
    # Signals to the whole group or unit are meant for the daemon, which ends this process in good order.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    threading.excepthook = _exit_on_error
    threading.Thread(target=_end_with_daemon, daemon=True).start()
    try:
        serve(float(sys.argv[1]))
    except pynvml.NVMLError as error:
        send({"failed": name_of(error.value)})
    except Unreadable as error:
        send({"failed": error.args[0]})
    os._exit(0)  # a thread may be stuck in the driver


def _end_with_daemon() -> None:
    """Exits soon after the input closes, even if the daemon was killed while NVML is stuck in starting."""
    select.select([sys.stdin], [], [])
    time.sleep(SHUTDOWN_SECONDS)
    os._exit(0)


def _exit_on_error(failure: Any) -> None:
    """Exits when a thread raises, so that a bug in it is not mistaken for a GPU that hangs."""
    sys.excepthook(failure.exc_type, failure.exc_value, failure.exc_traceback)
    os._exit(1)


if __name__ == "__main__":
    main()
