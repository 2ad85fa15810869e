"""Unwraps logs that a container runtime or the journal has stored.

Each line of such a file is an envelope: it holds a piece of the program's output and the time when that arrived.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from stepwatch.text.timestamps import Timestamps

MAX_TIME_DIGITS = 19  # of the journal's time in microseconds; a longer number is damage, and could overflow a float

CRI = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)) (stdout|stderr) ([PF])\S* ?(.*)")
SYSLOG = re.compile(
    r"(?:(\d{4}-\d\d-\d\dT[\d:.+-]{8,22})|([A-Z][a-z]{2} [ \d]\d [\d:.]{8,15})) [\w.-]++ [\w.()-]++\[\d++\]: ?(.*)"
)


class Payload(NamedTuple):
    """Holds the piece of a program's output that one envelope carried."""

    stream: str
    text: str  # ends with a line feed unless the line goes on in the stream's next piece
    arrived: float | None


Envelope = Callable[[str], Payload | None]


def envelope_of(first_line: str, timestamps: Timestamps) -> Envelope | None:
    """Returns the function that unwraps a file with this first line, or None if the file is a plain log."""
    if SYSLOG.match(first_line) or first_line.startswith(("-- Logs begin", "-- Journal begins", "-- Boot ")):
        return lambda line: _unwrap_syslog(line, timestamps)
    if CRI.match(first_line):
        return _unwrap_cri
    if first_line.startswith('{"log":') and '"stream":' in first_line:
        return _unwrap_docker
    if first_line.startswith("{") and '"__REALTIME_TIMESTAMP"' in first_line:
        return _unwrap_journal_json
    if first_line.startswith(("__CURSOR=", "__REALTIME_TIMESTAMP=")):
        return _JournalExport()
    return None


def _parse_iso_time(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return None


def _unwrap_cri(line: str) -> Payload | None:
    if match := CRI.match(line):
        stamp, stream, tag, text = match.groups()
        return Payload(stream, text + "\n" if tag == "F" else text, _parse_iso_time(stamp))
    return None


def _unwrap_docker(line: str) -> Payload | None:
    try:
        entry = json.loads(line)
        return Payload(
            "stderr" if entry["stream"] == "stderr" else "stdout", str(entry["log"]), _parse_iso_time(entry["time"])
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _unwrap_syslog(line: str, timestamps: Timestamps) -> Payload:
    if match := SYSLOG.match(line):
        return Payload("journal", match[3] + "\n", timestamps.read(match[1] or match[2]))
    return Payload("journal", line + "\n", None)


def _unwrap_journal_json(line: str) -> Payload | None:
    try:
        entry = json.loads(line)
        message = entry["MESSAGE"]
        # journalctl writes a message that holds control characters as a list of bytes.
        text = bytes(message).decode(errors="replace") if isinstance(message, list) else message
        return Payload("journal", text + "\n", int(entry["__REALTIME_TIMESTAMP"]) / 1e6)
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


class _JournalExport:
    """Unwraps `journalctl -o export`, which prints one field on each line, with the time before the message."""

    def __init__(self) -> None:
        self._arrived: float | None = None

    def __call__(self, line: str) -> Payload | None:
        name, _, value = line.partition("=")
        if name == "__REALTIME_TIMESTAMP" and value.isdecimal() and len(value) <= MAX_TIME_DIGITS:
            self._arrived = int(value) / 1e6
        return Payload("journal", value + "\n", self._arrived) if name == "MESSAGE" else None
