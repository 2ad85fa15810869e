"""Measures the pace of a run that counts no steps. An epoch's time is never reported as a step time."""

from collections import deque

from stepwatch.formats.record import Record
from stepwatch.runs.position import Position
from stepwatch.runs.timing import TICKS_PER_SAMPLE, Sample
from stepwatch.stats import middle

RECENT = 6  # samples behind the current pace


class EpochClock:
    """Times one counter's epochs, by the log's timestamps or else by when its lines arrived."""

    __slots__ = ("_epoch", "_recent", "_since", "fresh")

    def __init__(self) -> None:
        self.fresh: Sample | None = None  # the time of an epoch, if the last report completed a measurement
        self._epoch: float | None = None
        self._recent: deque[Sample] = deque(maxlen=RECENT)
        self._since: tuple[float, float] | None = None  # the time and epoch at which this measurement began

    def add(self, record: Record, arrived: float | None, interrupted: bool) -> None:
        """Takes the next report, and sets `fresh` if it completes a measurement."""
        # Evaluations are not left out of an epoch's time, since the estimate of the time left must include them.
        self.fresh, at = None, record.timestamp or arrived
        before, self._epoch = self._epoch, record.epoch
        # Only an epoch's first report is timed. The log's first count of samples may come from mid-epoch.
        if (
            at is None
            or record.epoch is None
            or record.epoch == before
            or (before is None and record.samples is not None)
        ):
            return
        seconds, epochs = (at - self._since[0], record.epoch - self._since[1]) if self._since else (-1, -1)
        if interrupted or seconds < 0 or epochs <= 0:
            self._recent.clear()
            self._since = at, record.epoch
        elif seconds >= TICKS_PER_SAMPLE:
            self.fresh = Sample(seconds / epochs, None, seconds, "timestamps" if record.timestamp else "arrival")
            self._recent.append(self.fresh)
            self._since = at, record.epoch

    def save(self) -> list[float]:
        """The recent times that were taken from arrival."""
        return [sample.seconds for sample in self._recent if sample.basis == "arrival"]

    def restore(self, saved: list[float]) -> None:
        self._recent.extend(Sample(seconds, None, seconds, "arrival") for seconds in saved)

    @property
    def seconds(self) -> float | None:
        return middle([sample.seconds for sample in self._recent]) if self._recent else None

    def seconds_left(self, position: Position) -> float | None:
        seconds, done, total = self.seconds, position.share_done, position.total_epochs
        return seconds * total * (1 - done) if seconds and total and done is not None else None
