"""The true time of a step: from the printed figure, else the log's timestamps, else when its lines arrived."""

from dataclasses import dataclass
from math import inf

from stepwatch.formats.record import Record
from stepwatch.formats.values import unix_seconds
from stepwatch.runs.cumulative import CumulativeTimer
from stepwatch.runs.position import Position

TICKS_PER_SAMPLE = 6  # a coarse clock must run this many of its smallest units before its difference is used
ARRIVAL_RESOLUTION = 0.25  # seconds; how late a poll may see a line
SMOOTHING = 0.3  # tqdm's weight for the newest interval
PAUSES_IN_A_ROW = 3  # from here on a pause is part of every interval, and there is nothing better to measure


@dataclass(slots=True)
class Sample:
    """An estimate of the step time, from one report or from several close together."""

    seconds: float
    data_seconds: float | None
    span: float  # how much of the run's time it covers
    basis: str
    phases: dict[str, float] | None = None


_new = object.__new__


class StepClock:
    __slots__ = (
        *("_clock_falls", "_group", "_group_before", "_pauses", "_reading", "_seconds", "_smoothed", "_steps"),
        *("latest", "paused", "timer"),
    )

    def __init__(self) -> None:
        self.paused = False  # an evaluation, a checkpoint or a resume came since the last report
        self.latest: Sample | None = None
        self.timer = CumulativeTimer()
        self._pauses, self._clock_falls = 0, 0.0
        self._reading: float | None = None  # seconds into the epoch, by its mean at the last report
        self._seconds, self._steps = 0.0, 0  # gathered towards the next sample
        self._smoothed: tuple[float, float] | None = None  # tqdm's averages of steps and of seconds per frame
        self._group = self._group_before = _Arrival(-inf, 0, 0, False, -inf)

    def add(self, record: Record, last: Record | None, position: Position, arrived: float | None) -> Sample | None:
        """Also leaves the current step time in the record, where this report alone shows it."""
        advance = position.advance
        paused, self.paused = self.paused or position.new_epoch, False
        self._pauses = self._pauses + 1 if paused else 0
        if position.restarted:
            last = self._reading = self._smoothed = self.latest = None
        if record.vague_time:
            self._settle_vague_time(record, last, advance, arrived)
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
            # Most reports come this way, and filling the fields in here is quicker than the constructor.
            sample = _new(Sample)
            sample.seconds, sample.data_seconds, sample.basis = seconds, data, "printed"
            sample.span = seconds * (advance or position.stride or 1)
        if sample is None or (paused and self._holds_pause(sample.seconds, 1.1)):
            return None
        self.latest, sample.phases = sample, record.phases
        return sample

    def drop_span(self) -> None:
        """The job was down before the last report, which its log need not show."""
        self._group.paused = True
        self._seconds, self._steps = 0.0, 0

    def _holds_pause(self, seconds: float, tolerance: float) -> bool:
        return self._pauses < PAUSES_IN_A_ROW and self.latest is not None and seconds > tolerance * self.latest.seconds

    def _settle_vague_time(self, record: Record, last: Record | None, advance: int, arrived: float | None) -> None:
        """`time` may also be the time of day, or the time since the last report. The log's clocks tell which."""
        printed = record.step_seconds or 0
        if printed > 1e9:
            record.timestamp, record.step_seconds = record.timestamp or unix_seconds(printed), None
            return
        if last and record.timestamp and last.timestamp:
            gap, slack = record.timestamp - last.timestamp, 0.0 if record.timestamp % 1 else 1.0
        elif arrived is not None:
            gap, slack = arrived - self._group.at, ARRIVAL_RESOLUTION
            self._group = _Arrival(arrived, 0, 1, False, -inf)
        else:
            return
        if (
            advance > 1
            and gap > 2 * slack
            and abs(printed - gap) <= 0.15 * gap + slack
            and printed * advance > 1.5 * gap
        ):
            self.timer.covers_interval = True
            if last and last.span_seconds is None:
                last.step_seconds = None  # it was taken at its word
        if self.timer.covers_interval:
            record.span_seconds, record.step_seconds = printed, None

    def _unsmooth(self, record: Record, seconds: float, position: Position) -> Sample | None:
        """tqdm's average carries a pause on for twenty frames. Undone, the pause is one slow frame."""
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
            and steps / (record.step_limit or inf) > 0.02
            and span < 1
        )
        return Sample(span / steps, record.data_seconds, span, "printed") if span > 0 and not resumed else None

    def _derive(self, record: Record, last: Record | None, position: Position, arrived: float | None) -> Sample | None:
        """For a report with no step time of its own: from the best clock that it has."""
        advance = position.advance
        if record.step is None:
            return None
        if record.span_seconds is not None:
            return self._gather(record, record.span_seconds, advance, 0, "printed")
        if record.mean_seconds is not None:
            return self._from_epoch_mean(record, record.mean_seconds, None if position.new_epoch else last, advance)
        if (reading := record.clock_seconds) is not None:
            if not last or (before := last.clock_seconds) is None or (position.new_epoch and reading < before):
                return None
            if self._trusts_clock(_is_running(record, last, reading - before, advance)):
                return self._gather(record, reading - before, advance, _resolution(reading, before), "printed")
        if record.timestamp is not None:
            if last is None or last.timestamp is None:
                return None
            resolution = _resolution(record.timestamp, last.timestamp)
            return self._gather(record, record.timestamp - last.timestamp, advance, resolution, "timestamps")
        return None if arrived is None else self._by_arrival(record, advance, arrived)

    def _from_epoch_mean(self, record: Record, mean: float, last: Record | None, advance: int) -> Sample | None:
        """The mean times the steps so far is a clock, whose rounding error grows with the steps."""
        step, before = record.step or 0, self._reading
        if record.clock_seconds is not None:
            reading, resolution = record.clock_seconds, 1.0
        else:
            counts_from_zero = not record.is_frame and record.first_epoch == 0
            reading, resolution = mean * (step + counts_from_zero), record.mean_error * step
        self._reading = reading
        if last and before is not None:
            resolution = max(resolution, last.mean_error * (last.step or 0))
            return self._gather(record, reading - before, advance, resolution, "printed")
        self._seconds, self._steps = 0.0, 0
        if (step > 1 and step != record.steps_per_epoch) or not mean:
            return None
        record.step_seconds = mean  # of one step, or the epoch's sole report
        return Sample(mean, record.data_seconds, reading, "printed")

    def _trusts_clock(self, is_running: bool) -> bool:
        """A clock may be reset now and then, as after warm-up, but not twice in a few reports."""
        self._clock_falls = 0.9 * self._clock_falls if is_running else min(self._clock_falls + 1, 5)
        return is_running and self._clock_falls < 1.5

    def _gather(self, record: Record, seconds: float, steps: int, resolution: float, basis: str) -> Sample | None:
        """Adds a span to those before it, until together they are long enough for a clock this coarse."""
        if not steps or not -resolution <= seconds < inf:
            return None
        if seconds > 0 and seconds >= 2 * resolution and not (self._pauses and self._holds_pause(seconds / steps, 1.5)):
            record.step_seconds = seconds / steps
        if 0 < self._pauses < PAUSES_IN_A_ROW and (not self.latest or self._holds_pause(seconds / steps, 1.1)):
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
        """Reports that arrive together are a group. Whether it was a burst is known once the next one begins."""
        group, sample = self._group, None
        if arrived - group.at > 0.005:
            if self._group_before.is_live() and group.is_live() and not group.paused:
                pauses, self._pauses = self._pauses, 0
                sample = self._gather(record, group.at - group.since, group.steps, ARRIVAL_RESOLUTION, "arrival")
                self._pauses = pauses
            self._group_before, group = group, _Arrival(arrived, 0, 0, False, group.at)
            self._group = group
        group.steps += advance
        group.reports += 1
        group.paused |= not advance or 0 < self._pauses < PAUSES_IN_A_ROW
        return sample


@dataclass(slots=True)
class _Arrival:
    at: float
    steps: int
    reports: int
    paused: bool
    since: float  # when the group before it arrived

    def is_live(self) -> bool:
        return self.reports > 0 and not is_burst(self.reports, self.at - self.since)


def is_burst(reports: int, after_seconds: float) -> bool:
    """Whether reports that arrived together were held back, in a buffer or by a network file system."""
    return reports >= 50 or (reports >= 5 and after_seconds > 1)


def _is_outdated_mean(record: Record, last: Record, seconds: float, steps: int) -> bool:
    """Whether the time per step is just the clock beside it over all steps so far, and the pace has since changed."""
    clock, before = record.clock_seconds or 0, last.clock_seconds or 0
    if record.format != "generic" or not before or abs(seconds * (record.step or 0) - clock) > 0.02 * clock:
        return False
    return abs(clock - before - seconds * steps) > 0.05 * seconds * steps + _resolution(clock, before)


def _is_running(record: Record, last: Record, rise: float, steps: int) -> bool:
    """Whether `elapsed` is a running clock, and not the time since the last report."""
    if last.timestamp and record.timestamp and (gap := record.timestamp - last.timestamp) > 3:
        return rise > gap / 50
    # At this pace, the steps so far would explain next to nothing of the reading.
    is_stuck = rise * (record.step or 0) < 0.1 * steps * (record.clock_seconds or 0)
    return rise >= 0 and not (is_stuck and rise % 1 and steps > 1 and record.epoch is None)


def _resolution(reading: float, before: float) -> float:
    return 0.001 if reading % 1 or before % 1 else 1.0
