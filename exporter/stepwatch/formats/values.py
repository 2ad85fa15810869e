"""Printed values to numbers in base units."""

import re
from collections.abc import Callable
from typing import Any

from stepwatch.units import BYTES, SECONDS

Convert = Callable[[Any], float | None]

COUNTER_LIMIT = 10**15  # a step or an epoch has at most 15 digits, which a float still holds exactly
# A number is taken for a Unix time only between these, which are in the years 2001 and 2286.
MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 1e9, 1e10
MIN_UNIX_MILLISECONDS, MAX_UNIX_MILLISECONDS = 1e12, 1e13

COUNTS = frozenset("step samples rank total_steps step_limit steps_per_epoch total_epochs skipped_steps".split())
_AMOUNT_AND_UNIT = re.compile(r"([\d.]+) ?(ms|us|[dhms])")
_MINUTES_AND_SECONDS = {f"{second // 60:02}:{second % 60:02}": float(second) for second in range(3600)}


def clock_seconds(text: str) -> float:
    """`1 day, 2:03:04`, `03:04` or `2h 3m`."""
    hours, _, rest = text.partition(":")
    if rest in _MINUTES_AND_SECONDS and hours.isdecimal():  # an ETA, which most reports have
        return int(hours) * 3600 + _MINUTES_AND_SECONDS[rest]
    if text[-1] in "hms":
        return sum(float(amount) * SECONDS[unit] for amount, unit in _AMOUNT_AND_UNIT.findall(text))
    if ", " in text:
        days, clock = text.split(", ")
        return int(days.split()[0]) * 86400 + clock_seconds(clock)
    seconds = 0.0
    for part in text.split(":"):
        seconds = seconds * 60 + float(part)
    return seconds


def count(value: Any) -> int:
    """For a value that no pattern has kept short."""
    if abs(number := int(value)) >= COUNTER_LIMIT:
        raise ValueError("too large for a counter")
    return number


def epoch(value: Any) -> float:
    """Whole, or the Trainer's fraction."""
    if not abs(number := float(value)) < COUNTER_LIMIT:
        raise ValueError("no epoch")
    return number


def rounding_error(text: str) -> float:
    """The worth of a number's last printed digit."""
    return 10.0 ** -len(text.partition(".")[2])


def converter(field: str, unit: str) -> Convert | None:
    """None where the unit is missing or does not fit the field: such a value is left out."""
    if field in COUNTS:
        return (lambda text: 1000 * int(text)) if unit == "k" else int
    if field == "epoch":
        return epoch
    if field == "timestamp":
        return unix_seconds
    if field == "memory_bytes":
        scale = BYTES.get(unit)
    elif field.startswith("phase:") or field.endswith("_seconds"):
        scale = SECONDS.get(unit)
    elif field == "mfu_ratio":
        return (lambda text: float(text) / 100) if unit == "%" else _ratio
    elif field.endswith("_per_second"):
        scale = {"k": 1e3, "m": 1e6}.get(unit, 1.0)
    elif field == "rate":
        return lambda text: 1 / float(text) if float(text) else 0.0
    else:
        scale = 1.0
    if scale is None:
        return None
    return float if scale == 1 else lambda text: float(text) * scale


def unix_seconds(text: str | float) -> float | None:
    """From seconds or milliseconds. Anything else is some other clock."""
    value = float(text)
    if MIN_UNIX_SECONDS < value < MAX_UNIX_SECONDS:
        return value
    return value / 1000 if MIN_UNIX_MILLISECONDS < value < MAX_UNIX_MILLISECONDS else None


def _ratio(text: str) -> float:
    """No model uses more than all of the hardware, so a figure above 1 is a percentage."""
    value = float(text)
    return value / 100 if value > 1 else value
