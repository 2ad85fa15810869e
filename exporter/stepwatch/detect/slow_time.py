"""Sums up how long a run's steps have been slow, and what that has cost."""

from dataclasses import dataclass

from stepwatch.detect.baseline import Level
from stepwatch.runs.timing import Sample

# A sample that takes this many times as long as the one before may hold a pause, so no more of it is counted.
STEEPEST_RISE = 5.0


@dataclass(slots=True)
class SlowTime:
    """It is stored under these field names."""

    lasted: float = 0.0
    lost: float = 0.0  # the part of that above the baseline
    uncounted: float = 0.0  # the part of that which is no longer wait for data, and which the time account lacks
    latest_step: float = 0.0
    share: float = 0.0  # of the time that is lost, by the mean or by the latest sample if that is more

    def add(self, sample: Sample, baseline: Level) -> None:
        step = min(sample.seconds, STEEPEST_RISE * max(self.latest_step, baseline.seconds))
        steps, excess, longer_wait = sample.span / sample.seconds, step - baseline.seconds, 0.0
        if sample.data_seconds is not None and baseline.data_seconds is not None:
            longer_wait = sample.data_seconds - baseline.data_seconds
        self.lasted, self.lost, self.latest_step = self.lasted + sample.span, self.lost + steps * excess, step
        self.uncounted += steps * (excess - longer_wait)
        self.share = max(self.lost / self.lasted, excess / step)

    def take_uncounted(self) -> float:
        """Scatter can make it negative, and then it is set against the next samples."""
        seconds = max(self.uncounted, 0.0)
        self.uncounted -= seconds
        return seconds
