"""Checks a printed step time against the log's other clocks, since it may time something other than one step."""

from stepwatch.formats.record import Record
from stepwatch.formats.values import unix_seconds
from stepwatch.runs.cumulative import CumulativeTimer
from stepwatch.runs.position import Position

LEAST_UNIX_TIME = 1e9  # no step takes this many seconds, so a larger `time` is a time of day

# These tell whether a figure that is only called `time` covers all steps since the last report.
LEAST_GAP_TICKS = 2  # smallest units of a clock; a shorter gap between reports is too coarse to compare with
INTERVAL_TOLERANCE = 0.15  # of the gap between reports; a figure this close to the gap may be the gap itself
INTERVAL_OVERRUN = 1.5  # times the gap; if the steps would have taken longer, the figure is not one step's time
ESTIMATE_FACTOR = 2  # the printed estimate rests on the whole run's mean, so it may be off by this much
# With no clock to check it by, a figure this long is not one step's if reports would then be this far apart. Few steps
# take so long, and those who train with them report more often.
UNLIKELY_STEP_SECONDS, UNLIKELY_GAP_SECONDS = 5, 200

# The printed times are compared with the timestamps over the first spans of this length, so that whole seconds will do.
SPAN_SECONDS, SPANS = 6, 5
# They are wrong if all but one of the spans are outside these shares of the time that passed.
LEAST_SHARE, GREATEST_SHARE = 0.7, 1.35


def resolve_vague_time(
    record: Record, position: Position, timer: CumulativeTimer, gap: tuple[float, float] | None
) -> bool:
    """Decides whether `time` is a step time, the time of day, or the time between reports, and corrects the record.

    `gap` is the time since the last report and its clock's smallest unit, if the log has a clock. Returns whether the
    figure seems to be no step time, and only the next reports can show what it is.
    """
    printed, is_doubtful = record.step_seconds or 0, False
    if printed > LEAST_UNIX_TIME:
        record.timestamp, record.step_seconds = record.timestamp or unix_seconds(printed), None
        return False
    if gap:
        if (covers := _covers_gap(printed, position.advance, *gap)) is not None:
            timer.covers_interval = covers
    elif printed and not (timer.covers_interval or timer.is_cumulative):
        is_doubtful = may_cover_interval(record, printed, position)
        # A timer that is never reset prints long times too, but they only rise within an epoch.
        has_fallen = printed <= timer.printed and not (position.new_epoch and position.stride)
        timer.covers_interval = is_doubtful and has_fallen
    if timer.covers_interval:
        record.span_seconds, record.step_seconds = printed, None
    return is_doubtful


def _covers_gap(printed: float, steps: int, gap: float, tick: float) -> bool | None:
    """Whether a `time` is that of all steps since the last report, `gap` seconds before. None if that does not tell."""
    if steps <= 1 or gap <= LEAST_GAP_TICKS * tick:
        return None
    if printed * steps > INTERVAL_OVERRUN * gap:
        return abs(printed - gap) <= INTERVAL_TOLERANCE * gap + tick or None
    return False if abs(printed * steps - gap) <= INTERVAL_TOLERANCE * gap else None


def may_cover_interval(record: Record, printed: float, position: Position) -> bool:
    """Whether a time is that of all steps since the last report, by the printed estimate or by what is likely."""
    steps = position.advance or record.step or 0
    if record.format != "generic" or record.data_seconds is not None or steps < ESTIMATE_FACTOR**2:
        return False
    step, total = position.step, position.total_steps
    if record.eta_seconds and step is not None and total and total > step:
        return 1 / ESTIMATE_FACTOR < record.eta_seconds / (total - step) * steps / printed < ESTIMATE_FACTOR
    return printed >= UNLIKELY_STEP_SECONDS and printed * steps >= UNLIKELY_GAP_SECONDS


class StampCheck:
    """Finds printed times that do not add up to the time between the reports.

    They may leave out the wait for data or the GPU's work, or be those of single steps that are not typical.
    """

    __slots__ = ("_passed", "_printed", "_shares")

    def __init__(self) -> None:
        self._printed = self._passed = 0.0
        self._shares: list[float] = []

    def add(self, printed: float, passed: float) -> bool | None:
        """Takes the seconds between two reports by each account. Returns whether the two agree, once that is known."""
        self._printed += printed
        self._passed += passed
        if self._passed >= SPAN_SECONDS:
            self._shares.append(self._printed / self._passed)
            self._printed = self._passed = 0.0
        if len(self._shares) < SPANS:
            return None
        return sum(LEAST_SHARE <= share <= GREATEST_SHARE for share in self._shares) > 1
