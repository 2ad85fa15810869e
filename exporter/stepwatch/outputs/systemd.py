"""Implements sd_notify(3), by which the daemon reports its state to systemd."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    """Sends one datagram to the socket that systemd names. Does nothing if it names none."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
            channel.sendto("\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_seconds() -> float | None:
    """How often to ping systemd's watchdog, which is half its timeout. None if it does not watch this process."""
    microseconds, pid = os.environ.get("WATCHDOG_USEC", ""), os.environ.get("WATCHDOG_PID")
    return int(microseconds) / 2e6 if microseconds.isdecimal() and pid in (None, str(os.getpid())) else None
