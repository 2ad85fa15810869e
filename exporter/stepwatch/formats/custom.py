"""Reads lines with the user's own patterns from the configuration file."""

import re
from dataclasses import dataclass

from stepwatch.formats.record import PUBLIC, DetailLevel, Record
from stepwatch.formats.values import Convert, clock_seconds, converter, count
from stepwatch.text.timestamps import Timestamps, find_timestamp

# `elapsed_seconds` is a clock that keeps running, and `phase_NAME` a part of the step.
GROUPS = (*(name for name in PUBLIC if name != "phases"), "elapsed_seconds")


@dataclass(frozen=True)
class CustomFormat:
    """Holds one configured pattern and a converter for each of its named groups."""

    name: str
    pattern: re.Pattern[str]
    converters: dict[str, Convert]

    @classmethod
    def compile(cls, name: str, regex: str, units: dict[str, str]) -> "CustomFormat":
        """Builds a format from its configuration. Raises ValueError, with the reason, if the pattern cannot work."""
        try:
            pattern = re.compile(regex)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if not {"step", "epoch"} & pattern.groupindex.keys():
            raise ValueError("needs a group (?P<step>...) or (?P<epoch>...)")
        if stray := units.keys() - pattern.groupindex.keys():
            raise ValueError(f"has a unit for {min(stray)!r}, which is not one of its groups")
        converters = {}
        for group in pattern.groupindex:
            if group not in GROUPS and not group.startswith("phase_"):
                raise ValueError(f"unknown group {group!r}; use phase_NAME or one of {', '.join(GROUPS)}")
            unit = units.get(group, "b" if group == "memory_bytes" else "s").lower()
            field = "rate" if group == "step_seconds" and unit == "it/s" else group.replace("phase_", "phase:", 1)
            if not (convert := converter(field, unit)):
                raise ValueError(f"{units[group]!r} is no unit for {group}")
            converters[group] = count if convert is int else convert
        return cls(name, pattern, converters)

    def read(self, line: str, timestamps: Timestamps) -> Record | None:
        """Returns the line's record, or None if the pattern does not match or gives neither a step nor an epoch."""
        if not (match := self.pattern.search(line)):
            return None
        record = Record()
        record.format = record.counter_key = self.name
        if stamp := find_timestamp(match.groupdict().get("timestamp") or line):
            record.timestamp = timestamps.read(stamp[0])
        for group, text in match.groupdict().items():
            try:
                value = (
                    clock_seconds(text)
                    if ":" in text and group.endswith("_seconds")
                    else self.converters[group](text.replace(",", ""))
                )
            except (TypeError, ValueError, OverflowError):
                continue  # the group took no part in the match, or holds no number
            if group.startswith("phase_") and value is not None:
                record.phases = {**(record.phases or {}), group.removeprefix("phase_"): value}
            elif group != "timestamp" or not stamp:
                setattr(record, "clock_seconds" if group == "elapsed_seconds" else group, value)
        if record.step is None:
            record.detail = DetailLevel.EPOCH
        return record if record.step is not None or record.epoch is not None else None
