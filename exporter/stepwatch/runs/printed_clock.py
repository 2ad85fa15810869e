"""Checks a figure such as `elapsed`, which may be a running clock or the time since the last report."""

from stepwatch.formats.record import Record

# A printed clock may be reset once, as after warm-up. A count of its recent resets shows whether it does so regularly.
RESET_DECAY = 0.9  # of the count is kept at each report in which the clock runs on
DISTRUSTED_RESETS = 1.5  # the count from which the clock is not used; one reset alone stays below it
MAX_RESETS = 5  # caps the count, so that a clock which runs on is soon trusted again

# These tell a running clock from a figure that is the time since the last report.
LEAST_TIMESTAMP_GAP = 3  # seconds; timestamps that are closer together are too coarse to check a clock against
MAX_CLOCK_LAG = 50  # a running clock rises by more than the timestamps' gap divided by this
STUCK_SHARE = 0.1  # of the reading; a figure whose pace explains less of it over all steps is not running

# These find a printed step time that is only the mean since the start.
MEAN_TOLERANCE = 0.02  # of the clock; the time multiplied by all steps is this close to it
PACE_CHANGE = 0.05  # of the printed time; once the latest steps differ by more, the mean is out of date


class PrintedClock:
    """Counts the resets of one counter's printed clock."""

    __slots__ = ("_resets",)

    def __init__(self) -> None:
        self._resets = 0.0

    @property
    def is_reset_each_time(self) -> bool:
        return self._resets >= DISTRUSTED_RESETS

    def runs_on(self, record: Record, last: Record, rise: float, steps: int) -> bool:
        """Whether the clock's rise since the last report is the time of the steps between the two."""
        is_running = _is_running(record, last, rise, steps)
        self._resets = RESET_DECAY * self._resets if is_running else min(self._resets + 1, MAX_RESETS)
        return is_running and self._resets < DISTRUSTED_RESETS


def is_outdated_mean(record: Record, last: Record, seconds: float, steps: int) -> bool:
    """Whether the time per step is just the clock beside it over all steps so far, and the pace has since changed."""
    clock, before = record.clock_seconds or 0, last.clock_seconds or 0
    if record.format != "generic" or not before or abs(seconds * (record.step or 0) - clock) > MEAN_TOLERANCE * clock:
        return False
    return abs(clock - before - seconds * steps) > PACE_CHANGE * seconds * steps + resolution_of(clock, before)


def resolution_of(reading: float, before: float) -> float:
    """Returns a clock's smallest unit in seconds, judging by whether two of its readings have fractions."""
    return 0.001 if reading % 1 or before % 1 else 1.0


def _is_running(record: Record, last: Record, rise: float, steps: int) -> bool:
    if last.timestamp and record.timestamp and (gap := record.timestamp - last.timestamp) > LEAST_TIMESTAMP_GAP:
        return rise > gap / MAX_CLOCK_LAG
    # The figure is stuck if, at this pace, the steps so far would explain next to nothing of it.
    is_stuck = rise * (record.step or 0) < STUCK_SHARE * steps * (record.clock_seconds or 0)
    return rise >= 0 and not (is_stuck and rise % 1 and steps > 1 and record.epoch is None)
