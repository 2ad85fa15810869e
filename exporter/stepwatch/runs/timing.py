"""Works out the true step time: from the printed figure, else the log's timestamps, else when its lines arrived."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

from stepwatch.formats.record import Record
from stepwatch.formats.values import unix_seconds
from stepwatch.runs.cumulative import CumulativeTimer
from stepwatch.runs.position import Position

TICKS_PER_SAMPLE = 6  # a coarse clock must run this many of its smallest units before its difference is used
ARRIVAL_RESOLUTION = 0.25  # seconds; how late a poll may see a line
SMOOTHING = 0.3  # tqdm's weight for the newest interval
# From this many reports on, a pause is part of every interval, and there is nothing better to measure.
PAUSES_IN_A_ROW = 3

# After a pause, a step time above these multiples of the latest sample is taken to include the pause.
SAMPLE_PAUSE_RATIO = 1.1  # it gives no sample
RECORD_PAUSE_RATIO = 1.5  # a derived time is left out of the record too
TICKS_PER_RECORD = 2  # smallest units of a clock; a shorter span is too coarse to be one record's step time

# These tell what a figure that is only called `time` means.
LEAST_UNIX_TIME = 1e9  # no step takes this many seconds, so a larger figure is a time of day
LEAST_GAP_TICKS = 2  # smallest units of a clock; a shorter gap between reports is too coarse to compare with
INTERVAL_TOLERANCE = 0.15  # of the gap between reports; a figure this close to the gap may be the gap itself
INTERVAL_OVERRUN = 1.5  # times the gap; if the steps would have taken longer, the figure is not one step's time

# A bar's first frame is the jump to a checkpoint's step if it covers this much of the bar in this little time.
RESUME_SHARE = 0.02  # of the bar's steps
RESUME_SECONDS = 1  # for the whole jump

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

# These find reports that were held back, whose arrival does not show when their steps ended.
SAME_ARRIVAL = 0.005  # seconds within which reports count as having arrived together
BURST_REPORTS = 50  # this many together are always a burst
LATE_BURST_REPORTS, LATE_BURST_SECONDS = 5, 1  # fewer are a burst too if they follow a silence this long


@dataclass(slots=True)
class Sample:
    """An estimate of the step time, from one report or from several close together."""

    seconds: float
    data_seconds: float | None
    span: float  # how much of the run's time it covers
    basis: str
    phases: dict[str, float] | None = None


def save_samples(samples: Iterable[Sample]) -> list[tuple[float, float | None, float, str]]:
    return [(sample.seconds, sample.data_seconds, sample.span, sample.basis) for sample in samples]


def restore_samples(saved: Iterable[list[Any]]) -> list[Sample]:
    return [Sample(*fields) for fields in saved]


_new = object.__new__


class StepClock:
    """Turns one counter's reports into samples of the step time, and leaves out the pauses between steps."""

    __slots__ = (
        *("_clock_resets", "_epoch_seconds", "_group", "_group_before", "_pauses", "_seconds", "_smoothed", "_steps"),
        *("latest", "paused", "timer"),
    )

    def __init__(self) -> None:
        self.paused = False  # an evaluation, a checkpoint or a resume came since the last report
        self.latest: Sample | None = None
        self.timer = CumulativeTimer()
        self._pauses, self._clock_resets = 0, 0.0  # reports in a row that followed a pause, and recent resets
        self._epoch_seconds: float | None = None  # seconds into the epoch, by its mean at the last report
        self._seconds, self._steps = 0.0, 0  # gathered towards the next sample
        self._smoothed: tuple[float, float] | None = None  # tqdm's averages of steps and of seconds per frame
        self._group = self._group_before = _ArrivalGroup(-inf, 0, 0, False, -inf)

    def add(self, record: Record, last: Record | None, position: Position, arrived: float | None) -> Sample | None:
        """Returns the sample that this report completes, if any.

        Also writes the current step time into the record, where this report alone shows it.
        """
        advance = position.advance
        paused, self.paused = self.paused or position.new_epoch, False
        self._pauses = self._pauses + 1 if paused else 0
        if position.restarted:
            last = self._epoch_seconds = self._smoothed = self.latest = None
        if record.vague_time:
            self._resolve_vague_time(record, last, advance, arrived)
        seconds = record.step_seconds
        if seconds is not None and (
            not 0 < seconds < inf
            or (record.clock_seconds and last and _is_outdated_mean(record, last, seconds, advance))
        ):
            seconds = record.step_seconds = None
        if seconds is None:
            sample = self._derive(record, last, position, arrived)
        elif record.smoothed:
            sample = self._unsmooth(record, seconds, position)
        elif (seconds := self.timer.correct(record, last, seconds, position)) is None:
            return None
        else:
            data = record.data_seconds
            if record.excludes_data and data:
                seconds += data
            # Most reports come this way, and filling the fields in here is quicker than the constructor. That leaves
            # `phases` unset, without even its default, so it must be assigned below before the sample is returned.
            sample = _new(Sample)
            sample.seconds, sample.data_seconds, sample.basis = seconds, data, "printed"
            sample.span = seconds * (advance or position.stride or 1)
        if sample is None or (paused and self._includes_pause(sample.seconds, SAMPLE_PAUSE_RATIO)):
            return None
        self.latest, sample.phases = sample, record.phases
        return sample

    def drop_span(self) -> None:
        """Discards the time measured towards the next sample, because the job was down before the last report.

        The log itself need not show that the job was down.
        """
        self._group.paused = True
        self._seconds, self._steps = 0.0, 0

    def _includes_pause(self, seconds: float, tolerance: float) -> bool:
        """Whether a step time is so far above the latest sample that it seems to include a pause."""
        return self._pauses < PAUSES_IN_A_ROW and self.latest is not None and seconds > tolerance * self.latest.seconds

    def _resolve_vague_time(self, record: Record, last: Record | None, advance: int, arrived: float | None) -> None:
        """Decides from the log's clocks whether `time` is a step time, the time of day, or the time between reports."""
        printed = record.step_seconds or 0
        if printed > LEAST_UNIX_TIME:
            record.timestamp, record.step_seconds = record.timestamp or unix_seconds(printed), None
            return
        if last and record.timestamp and last.timestamp:
            gap, slack = record.timestamp - last.timestamp, 0.0 if record.timestamp % 1 else 1.0
        elif arrived is not None:
            gap, slack = arrived - self._group.at, ARRIVAL_RESOLUTION
            self._group = _ArrivalGroup(arrived, 0, 1, False, -inf)
        else:
            return
        if (
            advance > 1
            and gap > LEAST_GAP_TICKS * slack
            and abs(printed - gap) <= INTERVAL_TOLERANCE * gap + slack
            and printed * advance > INTERVAL_OVERRUN * gap
        ):
            self.timer.covers_interval = True
            if last and last.span_seconds is None:
                last.step_seconds = None  # its figure was mistaken for the time of one step
        if self.timer.covers_interval:
            record.span_seconds, record.step_seconds = printed, None

    def _unsmooth(self, record: Record, seconds: float, position: Position) -> Sample | None:
        """Undoes tqdm's moving average, to get the step time of the latest frame alone."""
        # The average carries a pause on for twenty frames. Once it is undone, the pause is one slow frame.
        before, steps = self._smoothed, position.advance
        if record.opens_bar:
            before, steps = (0.0, 0.0), record.step or 0
        if before is None or not steps or (position.new_epoch and not record.opens_bar):
            self._smoothed = (steps, steps * seconds) if steps and not position.new_epoch else None
            return Sample(seconds, record.data_seconds, seconds * (steps or 1), "printed")
        mean_steps = SMOOTHING * steps + (1 - SMOOTHING) * before[0]
        self._smoothed = mean_steps, mean_steps * seconds
        span = (mean_steps * seconds - (1 - SMOOTHING) * before[1]) / SMOOTHING
        resumed = (  # the bar jumped from zero to the checkpoint's step
            record.opens_bar
            and steps > 1
            and seconds * steps < record.bar_seconds
            and steps / (record.step_limit or inf) > RESUME_SHARE
            and span < RESUME_SECONDS
        )
        return Sample(span / steps, record.data_seconds, span, "printed") if span > 0 and not resumed else None

    def _derive(self, record: Record, last: Record | None, position: Position, arrived: float | None) -> Sample | None:
        """Works out a sample for a report that prints no step time, from the best clock that the report has."""
        advance = position.advance
        if record.step is None:
            return None
        if record.span_seconds is not None:
            return self._accumulate(record, record.span_seconds, advance, 0, "printed")
        if record.mean_seconds is not None:
            return self._from_epoch_mean(record, record.mean_seconds, None if position.new_epoch else last, advance)
        if (reading := record.clock_seconds) is not None:
            if not last or (before := last.clock_seconds) is None or (position.new_epoch and reading < before):
                return None
            if self._trusts_clock(_is_running(record, last, reading - before, advance)):
                return self._accumulate(record, reading - before, advance, _resolution(reading, before), "printed")
        if record.timestamp is not None:
            if last is None or last.timestamp is None:
                return None
            resolution = _resolution(record.timestamp, last.timestamp)
            return self._accumulate(record, record.timestamp - last.timestamp, advance, resolution, "timestamps")
        return None if arrived is None else self._by_arrival(record, advance, arrived)

    def _from_epoch_mean(self, record: Record, mean: float, last: Record | None, advance: int) -> Sample | None:
        """Works out a sample from the mean step time since the epoch began."""
        # The mean multiplied by the steps so far serves as a clock, whose rounding error grows with the steps.
        step, before = record.step or 0, self._epoch_seconds
        if record.clock_seconds is not None:
            reading, resolution = record.clock_seconds, 1.0
        else:
            counts_from_zero = not record.is_frame and record.first_epoch == 0
            reading, resolution = mean * (step + counts_from_zero), record.mean_error * step
        self._epoch_seconds = reading
        if last and before is not None:
            resolution = max(resolution, last.mean_error * (last.step or 0))
            return self._accumulate(record, reading - before, advance, resolution, "printed")
        self._seconds, self._steps = 0.0, 0
        if (step > 1 and step != record.steps_per_epoch) or not mean:
            return None
        record.step_seconds = mean  # the mean covers one step, or this is the epoch's only report
        return Sample(mean, record.data_seconds, reading, "printed")

    def _trusts_clock(self, is_running: bool) -> bool:
        """Counts the printed clock's resets, and returns whether it can be used for this report."""
        self._clock_resets = RESET_DECAY * self._clock_resets if is_running else min(self._clock_resets + 1, MAX_RESETS)
        return is_running and self._clock_resets < DISTRUSTED_RESETS

    def _accumulate(self, record: Record, seconds: float, steps: int, resolution: float, basis: str) -> Sample | None:
        """Adds a span to those before it, until together they are long enough for a clock this coarse."""
        if not steps or not -resolution <= seconds < inf:
            return None
        if (
            seconds > 0
            and seconds >= TICKS_PER_RECORD * resolution
            and not (self._pauses and self._includes_pause(seconds / steps, RECORD_PAUSE_RATIO))
        ):
            record.step_seconds = seconds / steps
        if 0 < self._pauses < PAUSES_IN_A_ROW and (
            not self.latest or self._includes_pause(seconds / steps, SAMPLE_PAUSE_RATIO)
        ):
            return None
        self._seconds += seconds
        self._steps += steps
        if self._seconds <= 0 or self._seconds < TICKS_PER_SAMPLE * resolution:
            return None
        sample = Sample(self._seconds / self._steps, record.data_seconds, self._seconds, basis)
        self._seconds, self._steps = 0.0, 0
        if record.step_seconds is None and not self._pauses:
            record.step_seconds = sample.seconds
        return sample

    def _by_arrival(self, record: Record, advance: int, arrived: float) -> Sample | None:
        """Works out a sample from when reports arrived. Those that arrive together form a group."""
        group, sample = self._group, None
        # A group is timed only when the next one begins, since only then is it known whether it was a burst.
        if arrived - group.at > SAME_ARRIVAL:
            if self._group_before.is_live() and group.is_live() and not group.paused:
                pauses, self._pauses = self._pauses, 0
                sample = self._accumulate(record, group.at - group.since, group.steps, ARRIVAL_RESOLUTION, "arrival")
                self._pauses = pauses
            self._group_before, group = group, _ArrivalGroup(arrived, 0, 0, False, group.at)
            self._group = group
        group.steps += advance
        group.reports += 1
        group.paused |= not advance or 0 < self._pauses < PAUSES_IN_A_ROW
        return sample


@dataclass(slots=True)
class _ArrivalGroup:
    """Holds the counts of the reports that arrived together."""

    at: float
    steps: int
    reports: int
    paused: bool
    since: float  # when the group before it arrived

    def is_live(self) -> bool:
        """Whether its reports arrived as they were written, and were not held back."""
        return self.reports > 0 and not is_burst(self.reports, self.at - self.since)


def is_burst(reports: int, after_seconds: float) -> bool:
    """Whether reports that arrived together were held back, in a buffer or by a network file system."""
    return reports >= BURST_REPORTS or (reports >= LATE_BURST_REPORTS and after_seconds > LATE_BURST_SECONDS)


def _is_outdated_mean(record: Record, last: Record, seconds: float, steps: int) -> bool:
    """Whether the time per step is just the clock beside it over all steps so far, and the pace has since changed."""
    clock, before = record.clock_seconds or 0, last.clock_seconds or 0
    if record.format != "generic" or not before or abs(seconds * (record.step or 0) - clock) > MEAN_TOLERANCE * clock:
        return False
    return abs(clock - before - seconds * steps) > PACE_CHANGE * seconds * steps + _resolution(clock, before)


def _is_running(record: Record, last: Record, rise: float, steps: int) -> bool:
    """Whether `elapsed` is a running clock, and not the time since the last report."""
    if last.timestamp and record.timestamp and (gap := record.timestamp - last.timestamp) > LEAST_TIMESTAMP_GAP:
        return rise > gap / MAX_CLOCK_LAG
    # The figure is stuck if, at this pace, the steps so far would explain next to nothing of it.
    is_stuck = rise * (record.step or 0) < STUCK_SHARE * steps * (record.clock_seconds or 0)
    return rise >= 0 and not (is_stuck and rise % 1 and steps > 1 and record.epoch is None)


def _resolution(reading: float, before: float) -> float:
    """Returns a clock's smallest unit in seconds, judging by whether two of its readings have fractions."""
    return 0.001 if reading % 1 or before % 1 else 1.0
