"""Times reports by when they arrived, and leaves out those that a buffer held back."""

from dataclasses import dataclass
from math import inf

ARRIVAL_RESOLUTION = 0.25  # seconds; how late a poll may see a line

# These find reports that were held back, whose arrival does not show when their steps ended.
SAME_ARRIVAL = 0.005  # seconds within which reports count as having arrived together
BURST_REPORTS = 50  # this many together are always a burst
LATE_BURST_REPORTS, LATE_BURST_SECONDS = 5, 1  # fewer are a burst too if they follow a silence this long


def is_burst(reports: int, after_seconds: float) -> bool:
    """Whether reports that arrived together were held back, in a buffer or by a network file system."""
    return reports >= BURST_REPORTS or (reports >= LATE_BURST_REPORTS and after_seconds > LATE_BURST_SECONDS)


@dataclass(slots=True)
class _Group:
    """Holds the counts of the reports that arrived together."""

    at: float
    steps: int
    reports: int
    paused: bool
    since: float  # when the group before it arrived

    def is_live(self) -> bool:
        """Whether its reports arrived as they were written, and were not held back."""
        return self.reports > 0 and not is_burst(self.reports, self.at - self.since)


class Arrivals:
    """Gathers one counter's reports into groups that arrived together."""

    __slots__ = ("_group", "_group_before")

    def __init__(self) -> None:
        self._group = self._group_before = _Group(-inf, 0, 0, False, -inf)

    def add(self, arrived: float, steps: int, follows_pause: bool) -> tuple[float, int] | None:
        """Returns the seconds and the steps of the group that this report closes, if that group can be timed."""
        group, span = self._group, None
        # A group is timed only when the next one begins, since only then is it known whether it was a burst.
        if arrived - group.at > SAME_ARRIVAL:
            if self._group_before.is_live() and group.is_live() and not group.paused:
                span = group.at - group.since, group.steps
            self._group_before, group = group, _Group(arrived, 0, 0, False, group.at)
            self._group = group
        group.steps += steps
        group.reports += 1
        group.paused |= not steps or follows_pause
        return span

    def gap_to(self, arrived: float) -> float:
        """Notes a report that is not to be timed, and returns the seconds since the one before it."""
        gap, self._group = arrived - self._group.at, _Group(arrived, 0, 1, False, -inf)
        return gap

    def drop_span(self) -> None:
        self._group.paused = True
