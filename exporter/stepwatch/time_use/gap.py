"""The time from one report to the next, as it was measured."""

from typing import Any, NamedTuple

from stepwatch.runs.arrival import is_burst
from stepwatch.time_use.division import Dated, is_usual
from stepwatch.time_use.signs import MAX_SIGNS, Sign

SLOW_STEPS = 2.5  # by the time of this many steps a gap may be late too, since single steps vary more than their mean
SLOW_EPOCH = 0.25  # and by this share, where only epochs are reported


class Place(NamedTuple):
    """Where a run stands."""

    attempt: int
    epoch: int = 0  # these two are as in a Point
    step: int = 0
    overall: float | None = None  # the step over the whole run, or else the epoch
    counts_steps: bool = True


class Gap(NamedTuple):
    """The time up to a report. Reports that the clock cannot tell from it belong to the same gap.

    It is stored under these field names.
    """

    seconds: float
    steps: int
    place: Place
    signs: tuple[Dated, ...] = ()
    reports: int = 1
    printed_pace: float | None = None  # seconds a step, by the trainer's own timer
    wait_share: float | None = None  # of a step, where the trainer prints its wait for data
    opens_attempt: bool = False  # then `steps` leaves out those of its first report, which are not known yet
    is_new_epoch: bool = False
    is_opaque: bool = False  # it holds a restart that nothing dates

    @property
    def is_quiet(self) -> bool:
        """Whether nothing speaks of a pause in it."""
        is_special = self.opens_attempt or self.is_opaque
        return not (is_special or any(sign.use or sign.kind == "stall" for _, sign in self.signs))

    @property
    def believed_signs(self) -> tuple[Dated, ...]:
        """A line that a buffer held back was printed at some time before it arrived, so it loses its date."""
        if not is_burst(self.reports, self.seconds):
            return self.signs
        return tuple((None if at == self.seconds and not one.moment.stamped_at else at, one) for at, one in self.signs)

    @property
    def origin(self) -> tuple[int, int]:
        """The epoch and the step at which its steps began."""
        place = self.place
        return (place.epoch, max(place.step - self.steps, 0)) if place.counts_steps else (place.epoch - self.steps, 0)

    def holds_only_steps(self, work: float) -> bool:
        """`work` is how long they should have taken."""
        slack = SLOW_STEPS * work / self.steps if self.place.counts_steps and self.steps else SLOW_EPOCH * work
        return self.is_quiet and is_usual(self.seconds - slack, work)

    def with_report(self, instant: "Gap") -> "Gap":
        """Takes in the next gap, which took no time by the clock."""
        signs = (*self.signs, *((self.seconds, sign) for _, sign in instant.signs if sign.use))[:MAX_SIGNS]
        steps, reports = self.steps + instant.steps, self.reports + 1
        return self._replace(steps=steps, place=instant.place, signs=signs, reports=reports)

    def with_first_steps(self, following: "Gap | None") -> "Gap":
        """An attempt's first report has as many steps as the next, unless it counts fewer in all."""
        usual = following.steps // following.reports if following else 1
        first = max(min(usual, self.place.step - self.steps), 1) if self.place.counts_steps else 0
        return self._replace(steps=self.steps + first)

    def save(self) -> dict[str, Any]:
        return self._asdict() | {"signs": [(at, sign.save()) for at, sign in self.signs]}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Gap":
        signs = tuple((at, Sign.from_saved(sign)) for at, sign in saved["signs"])
        return cls(**saved)._replace(signs=signs, place=Place(*saved["place"]))
