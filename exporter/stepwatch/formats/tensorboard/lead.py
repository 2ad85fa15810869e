"""Chooses the tag whose steps are the run's, by how the tags behave, and works out what those steps count."""

from dataclasses import dataclass, field

from stepwatch.formats.tensorboard.tags import Claim, Tag

TAKEOVER_POINTS = 3  # of another tag with none of the followed one between, which show that it is logged more often
SILENT_GAPS = 5  # times its longest gap, after which the followed tag has ceased, and a lesser one may take over
PLOTTED_SECONDS = 2.0  # a curve without a loss that was all written within this time was only drawn, not trained
KERAS_LOSS = "epoch_loss"
UNIT_POINTS = 5  # by which it is settled whether the steps are epochs


@dataclass(slots=True)
class Moment:
    """The scalars that were logged in a row under one step number."""

    step: int
    at: float | None
    entry: int  # the number of its first
    values: dict[Tag, float] = field(default_factory=dict)

    @property
    def has_evaluation(self) -> bool:
        return any(tag.is_held_out for tag in self.values)

    def figure(self, name: str) -> float | None:
        return next((value for tag, value in self.values.items() if tag.field == name), None)


class Lead:
    """The followed tag."""

    def __init__(self, tag: Tag, first: Moment, before: "Lead | None") -> None:
        self.tag, self.last = tag, first
        self.terms = [other for other in first.values if other.claim is Claim.TERM] if tag.claim is Claim.TERM else []
        # A run never goes from steps to epochs, which say less. One that was resumed begins at a later epoch.
        may_be_epoch = before.counts_epochs if before else first.step <= 1 or tag.name == KERAS_LOSS
        self.counts_epochs: bool = may_be_epoch and _is_epoch(tag, first)
        self.points = 1
        self.longest_gap = 0.0

    def add(self, moment: Moment) -> None:
        """Takes the tag's next point, which may not have all its scalars yet."""
        last, self.last = self.last, moment
        self.points += 1
        if moment.at and last.at:
            self.longest_gap = max(self.longest_gap, moment.at - last.at)
        if self.points <= UNIT_POINTS and self.counts_epochs:
            self.counts_epochs = moment.step - last.step <= 1 and _is_epoch(self.tag, last)

    def gives_way_to(self, tag: Tag, moment: Moment, points: int) -> bool:
        """`points` are those of the other tag since the followed one's last."""
        own = self.tag.claim
        if tag.claim > own and (own is Claim.PROGRESS or self.tag in moment.values):
            return True
        if points < TAKEOVER_POINTS:
            return False
        if tag.claim >= min(own, Claim.MEAN) or (tag.claim is Claim.TERM and self.counts_epochs):
            return True
        silence = (moment.at or 0) - (self.last.at or 0)
        return tag.claim > Claim.PROGRESS and silence > SILENT_GAPS * self.longest_gap > 0


class LeadChooser:
    def __init__(self) -> None:
        self.lead: Lead | None = None
        self._points: dict[Tag, int] = {}  # of other tags, since the followed one's last
        self._began_at: float | None = None

    def review(self, moment: Moment) -> bool:
        """Takes a moment that is complete. Returns whether one of its tags is followed from here on."""
        lead, self._began_at = self.lead, self._began_at or moment.at
        if lead and lead.tag in moment.values:
            self._points.clear()
        best = max(moment.values, key=lambda tag: tag.claim)
        if not best.claim or (lead and best is lead.tag):
            return False
        if not lead:
            if best.claim is Claim.PROGRESS and (moment.at or 0) - (self._began_at or 0) < PLOTTED_SECONDS:
                return False
        else:
            points = self._points[best] = self._points.get(best, 0) + 1
            if not lead.gives_way_to(best, moment, points):
                return False
        self.follow(best, moment)
        return True

    def follow(self, tag: Tag, moment: Moment) -> None:
        self.lead = Lead(tag, moment, self.lead)
        self._points.clear()


def _is_epoch(tag: Tag, moment: Moment) -> bool:
    """Whether a point that is one step from the next looks like an epoch's. Nobody evaluates after every batch."""
    if (epoch := moment.figure("epoch")) is not None:
        return epoch == moment.step and (tag.unit == "epoch" or moment.has_evaluation)
    return tag.unit == "epoch" or (not tag.unit and moment.has_evaluation)
