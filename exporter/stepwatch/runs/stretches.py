"""Sums up the steps between two points of a run's history, so that thinning it does not lose their mean."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import isnan, nan
from operator import truediv
from typing import NamedTuple

from stepwatch.formats.record import Record
from stepwatch.runs.timing import Sample

# The latest samples of a longer stretch stand for all of it, which keeps reading quick. That begins at 30,000 reports.
MAX_SAMPLES = 128
RECENT = 15  # samples at least, whose median is the typical step time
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
    # The rest are means, of the last report of each stretch that was joined into this one.
    # NaN stands for a figure that is not known.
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
SUMS = Stretch._fields.index("loss")  # how many of the fields are sums
_NO_SUMS = Stretch()[:SUMS]
_NO_PHASES = (nan,) * MAX_PHASES


def joined(first: Iterable[float], second: Iterable[float], weight: float) -> list[float]:
    """Adds figures in pairs, each with this weight. Where one of two is not known, the other stands."""
    return [b if isnan(a) else a if isnan(b) else weight * (a + b) for a, b in zip(first, second, strict=True)]


class StretchMeter:
    """Gathers the stretch that is still open. Append each sample to `samples`, and raise `count`."""

    __slots__ = ("_recent", "count", "phase_names", "samples")

    def __init__(self, phase_names: tuple[str, ...] = ()) -> None:
        self.samples: deque[Sample] = deque(maxlen=MAX_SAMPLES)
        self.count = 0
        self.phase_names = phase_names
        self._recent: deque[float] = deque(maxlen=RECENT)

    def close(self, record: Record, loss: float | None) -> Sequence[float]:
        """Returns the figures of the Stretch that ends with this report, and opens the next.

        Each of a run's first reports closes one, and bare figures are quicker to make than a Stretch.
        """
        sums = self._sum_one() if self.count == 1 else self._sum_samples() if self.count else _NO_SUMS
        self.samples.clear()
        self.count = 0
        rates = record.samples_per_second or nan, record.tokens_per_second or nan
        phases = self._phases(record.phases) if record.phases else _NO_PHASES
        return *sums, nan if loss is None else loss, *rates, *phases

    def _phases(self, phases: Mapping[str, float]) -> Sequence[float]:
        if len(phases) > len(self.phase_names):
            self.phase_names = tuple(dict.fromkeys([*self.phase_names, *phases]))[:MAX_PHASES]
        return *[phases.get(name, nan) for name in self.phase_names], *_NO_PHASES[len(self.phase_names) :]

    def _sum_one(self) -> Sequence[float]:
        """The same as `_sum_samples`, and quicker, for the stretches of which a short run is made."""
        sample, recent = self.samples[0], self._recent
        if not sample.seconds:
            return _NO_SUMS
        recent.append(sample.seconds)
        steps = sample.span / sample.seconds
        wait, no_wait = (nan, nan) if sample.data_seconds is None else (steps * sample.data_seconds, 0.0)
        if sample.seconds <= _spike_limit(recent):
            return 1, steps, sample.span, 0.0, 0.0, wait, no_wait
        return 1, 0.0, 0.0, steps, sample.span, no_wait, wait

    def _sum_samples(self) -> Sequence[float]:
        samples, scale = self.samples, self.count / len(self.samples)
        times = [sample.seconds for sample in samples]
        self._recent.extend(times[-RECENT:])
        limit = _spike_limit(times if len(times) > RECENT else self._recent)
        steps, seconds, wait = _sums(samples, times, scale)
        if max(times) <= limit:
            return self.count, steps, seconds, 0.0, 0.0, wait, nan if isnan(wait) else 0.0
        spikes = [sample for sample in samples if sample.seconds > limit]
        spike_steps, spike_seconds, spike_wait = _sums(spikes, [spike.seconds for spike in spikes], scale)
        usual = steps - spike_steps, seconds - spike_seconds
        return self.count, *usual, spike_steps, spike_seconds, wait - spike_wait, spike_wait


def _spike_limit(times: Collection[float]) -> float:
    return SPIKE_RATIO * sorted(times)[(len(times) - 1) // 2]


def _sums(samples: Iterable[Sample], times: list[float], scale: float) -> tuple[float, float, float]:
    """The steps, the seconds and the wait for data that these samples cover, times `scale`."""
    spans = [sample.span for sample in samples]
    try:
        steps = scale * sum(map(truediv, spans, times))
    except ZeroDivisionError:  # a time so short that it was rounded away
        return 0.0, 0.0, nan
    waits = [wait for sample in samples if (wait := sample.data_seconds) is not None]
    return steps, scale * sum(spans), steps * sum(waits) / len(waits) if waits else nan
