"""Turns a run's time account into the blocks of a timeline and the rows of its legend."""

from collections.abc import Iterator, Mapping
from math import floor
from typing import NamedTuple

from stepwatch.outputs.page.scales import Reading, Tick, round_interval, spaced
from stepwatch.time_use.account import USE_NAMES, USES, Period, TimeAccount, Use
from stepwatch.units import duration

INTERVALS = 6  # between the ticks of the time axis, at most
UNITS = (86400, "days"), (3600, "h"), (60, "min"), (1, "s")
LEAST_UNITS = 3  # of the wall time, for a unit to be that of the axis
LEAST_ATTEMPT_DISTANCE = 22  # percent of the width; the labels of closer attempts would overlap on a phone
LEAST_SHARE = 0.005  # a smaller one would be rounded to 0%
USES_IN_A_READING = 3


class Share(NamedTuple):
    use: Use
    seconds: float
    ratio: float
    start: float  # the sum of the ratios before it

    @property
    def name(self) -> str:
        return USE_NAMES[self.use]

    @property
    def percent(self) -> str:
        return f"{self.ratio:.0%}" if self.ratio >= LEAST_SHARE else "<1%"


class Block(NamedTuple):
    """A rectangle, in percent of the timeline's size."""

    use: Use
    x: float
    y: float
    width: float
    height: float


class Timeline(NamedTuple):
    blocks: list[Block]
    ticks: list[Tick]
    attempts: list[Tick]  # where each begins, if there are several
    readings: list[Reading]


def shares_of(seconds: Mapping[Use, float]) -> list[Share]:
    """In the fixed order of the uses, so that a row keeps its place while the page updates."""
    shares, total, start = [], sum(seconds.values()), 0.0
    for use in filter(seconds.get, USES):
        shares.append(Share(use, seconds[use], seconds[use] / total, start))
        start += seconds[use] / total
    return shares


def timeline_of(account: TimeAccount) -> Timeline:
    """Each period is a column as wide as its time. Its uses are stacked, since their order in it is not known."""
    wall, elapsed = account.wall_seconds, 0.0
    blocks: list[Block] = []
    readings: list[Reading] = []
    starts: dict[int, float] = {}
    for period in account.timeline:
        seconds = sum(period.seconds.values())
        left, right = round(100 * elapsed / wall, 2), round(100 * (elapsed + seconds) / wall, 2)
        blocks += _column(period, left, round(right - left, 2))
        readings.append(Reading(round((left + right) / 2, 2), _in_words(period, elapsed, account)))
        if period.seconds.keys() != {"down"}:  # the gap before an attempt is no part of it
            starts.setdefault(period.attempt, round(100 * (elapsed + period.seconds.get("down", 0)) / wall, 2))
        elapsed += seconds
    attempts = [Tick(at, f"attempt {attempt}") for attempt, at in starts.items()] if len(starts) > 1 else []
    return Timeline(blocks, _ticks(wall), spaced(attempts, LEAST_ATTEMPT_DISTANCE), readings)


def _column(period: Period, left: float, width: float) -> Iterator[Block]:
    for share in shares_of(period.seconds):
        top, bottom = round(100 * (1 - share.start - share.ratio)), round(100 * (1 - share.start))
        if width and bottom > top:
            yield Block(share.use, left, top, width, bottom - top)


def _in_words(period: Period, elapsed: float, account: TimeAccount) -> str:
    """Such as "From 2 h, attempt 2: training 50 min, checkpoints 4 min"."""
    parts = [f"From {duration(elapsed)}" if elapsed else "From the start"]
    if account.timeline[0].attempt != account.timeline[-1].attempt:
        parts.append(f"attempt {period.attempt}")
    largest = sorted(shares_of(period.seconds), key=lambda share: -share.seconds)[:USES_IN_A_READING]
    return f"{', '.join(parts)}: {', '.join(f'{share.name} {duration(share.seconds)}' for share in largest)}"


def _ticks(wall: float) -> list[Tick]:
    size, unit = next((one for one in UNITS if wall >= LEAST_UNITS * one[0]), UNITS[-1])
    interval = round_interval(wall / size / INTERVALS)
    values = (index * interval for index in range(floor(wall / size / interval) + 1))
    return [Tick(round(100 * value * size / wall, 1), f"{value:g} {unit}" if value else "0") for value in values]
