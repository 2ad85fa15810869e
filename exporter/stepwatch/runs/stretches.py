"""Sums up all the steps between two points of a run's history, so that thinning it loses nothing of their mean."""

from collections.abc import Sequence
from math import isnan, nan
from operator import truediv
from statistics import median_low
from typing import NamedTuple

from stepwatch.formats.record import Record
from stepwatch.runs.timing import Sample

BATCH = 48  # samples that are summed together, which is quicker than adding each by itself
RECENT = 15  # samples, whose median is the typical step time
SPIKE_RATIO = 1.5  # times the typical step time, above which a sample is a spike
MAX_PHASES = 4  # that are kept, in the order in which the log first names them


class Stretch(NamedTuple):
    """The steps from one point to the next, without evaluations and checkpoints. A run without steps has epochs here.

    Spikes are summed apart from the usual steps, since a few of them would hide a small change in all the others.
    """

    samples: float = 0.0
    usual_steps: float = 0.0
    usual_seconds: float = 0.0
    spike_steps: float = 0.0
    spike_seconds: float = 0.0
    usual_data_seconds: float = nan  # the wait in all of those steps together
    spike_data_seconds: float = nan
    # The rest are means, of one report in each batch. NaN stands for a figure that is not known.
    loss: float = nan
    samples_per_second: float = nan
    tokens_per_second: float = nan
    phase_1: float = nan  # the seconds in a step; the history has the phases' names
    phase_2: float = nan
    phase_3: float = nan
    phase_4: float = nan

    @property
    def steps(self) -> float:
        return self.usual_steps + self.spike_steps

    @property
    def seconds(self) -> float:
        return self.usual_seconds + self.spike_seconds

    @property
    def phases(self) -> tuple[float, ...]:
        return self[-MAX_PHASES:]


TIMING = Stretch._fields[: Stretch._fields.index("usual_data_seconds")]
_SUMS = Stretch._fields.index("loss")  # how many of the fields are sums


def joined(first: Stretch, second: Stretch, second_share: float = 0.5) -> Stretch:
    """`second_share` is its weight in the means."""
    return Stretch._make(
        b if isnan(a) else a if isnan(b) else a + b if index < _SUMS else a + second_share * (b - a)
        for index, (a, b) in enumerate(zip(first, second, strict=True))
    )


class StretchMeter:
    """Gathers the stretch that is still open. Append each sample to `samples`, and call `add_up` at BATCH of them."""

    __slots__ = ("_batches", "_open", "_recent", "phase_names", "samples")

    def __init__(self, phase_names: tuple[str, ...] = ()) -> None:
        self.samples: list[Sample] = []
        self.phase_names = phase_names
        self._open, self._batches = Stretch(), 0
        self._recent: list[float] = []

    def add_up(self, record: Record, loss: float | None) -> None:
        """`record` is the latest report."""
        phases = record.phases or {}
        if phases and len(self.phase_names) < MAX_PHASES:
            self.phase_names = tuple(dict.fromkeys([*self.phase_names, *phases]))[:MAX_PHASES]
        means = loss, record.samples_per_second or None, record.tokens_per_second or None
        figures = (nan if value is None else value for value in (*means, *map(phases.get, self.phase_names)))
        batch = Stretch(*self._take_samples(), *figures)
        self._batches += 1
        self._open = joined(self._open, batch, 1 / self._batches) if self._batches > 1 else batch

    def close(self, record: Record, loss: float | None) -> Stretch:
        """Returns the stretch that ends with this report, and opens the next."""
        self.add_up(record, loss)
        self._batches = 0
        return self._open

    def _take_samples(self) -> Sequence[float]:
        """Returns the sums of a Stretch."""
        samples, self.samples = self.samples, []
        if not samples:
            return Stretch()[:_SUMS]
        times = [sample.seconds for sample in samples]
        self._recent = (self._recent + times[-RECENT:])[-RECENT:]
        limit = SPIKE_RATIO * median_low(self._recent)
        spikes = [sample for sample in samples if sample.seconds > limit] if max(times) > limit else []
        steps, seconds, wait = _sums(samples, times)
        spike_steps, spike_seconds, spike_wait = _sums(spikes, [one.seconds for one in spikes]) if spikes else (0, 0, 0)
        usual = steps - spike_steps, seconds - spike_seconds
        return len(samples), *usual, spike_steps, spike_seconds, wait - spike_wait, spike_wait


def _sums(samples: list[Sample], times: list[float]) -> tuple[float, float, float]:
    """The steps, the seconds and the wait for data that these samples cover."""
    spans = [sample.span for sample in samples]
    if 0 in times:
        return 0.0, 0.0, nan  # a time so short that it was rounded away
    steps = sum(map(truediv, spans, times))
    waits = [wait for sample in samples if (wait := sample.data_seconds) is not None]
    return steps, sum(spans), steps * sum(waits) / len(waits) if waits else nan
