"""Decodes an event file's bytes into the same reports and marks that formats/decoder.py gets from a log's lines.

An entry counts as a line. The scalars of one step are separate entries, so a report is handed out once it has the
figures that the one before it had, or else when the next step begins.
"""

import logging
from collections.abc import Iterator
from math import isfinite

from stepwatch.errors import ErrorCounters
from stepwatch.formats.asides import Asides
from stepwatch.formats.decoder import Amendment, Decoded, SideFigures
from stepwatch.formats.marks import Mark
from stepwatch.formats.record import DetailLevel, Record
from stepwatch.formats.tensorboard.framing import EntryFramer
from stepwatch.formats.tensorboard.lead import Lead, LeadChooser, Moment
from stepwatch.formats.tensorboard.scalars import read_event
from stepwatch.formats.tensorboard.tags import Claim, Tag, describe, series_in, tells_of_episodes

log = logging.getLogger(__name__)

MAX_TAGS = 2000  # of one file whose meaning is remembered, and again of those that mean something


class EventDecoder:
    def __init__(self, name: str, folder: str, is_held_out: bool, error_counters: ErrorCounters) -> None:
        """`folder` is the name of the file's folder, and `is_held_out` says that it is an evaluation's."""
        self.asides = Asides()
        self.opened_at: float | None = None  # the wall time of the first event
        self.reported_at: float | None = None  # and of the latest report
        self.has_episodes = False  # an agent is being trained
        self.is_series = False  # the file holds one series of `add_scalars`
        self._name, self._folder, self._is_held_out, self._error_counters = name, folder, is_held_out, error_counters
        self._framer, self._chooser = EntryFramer(), LeadChooser()
        self._tags: dict[bytes, Tag] = {}  # those that mean something
        self._ignored: set[bytes] = set()
        self._moment: Moment | None = None
        self._record: Record | None = None  # of that moment, once it is handed out
        self._expected: set[Tag] = set()  # that the last report was made from
        self._has_finished = False

    @property
    def lines(self) -> int:
        return self._framer.entries

    @property
    def damage(self) -> str | None:
        return self._framer.damage

    def feed(self, data: bytes, written_at: float) -> Iterator[Decoded]:
        for entry in self._framer.feed(data):
            try:
                if event := read_event(entry):
                    self.opened_at = self.opened_at or event.at
                    for raw, value in event.scalars:
                        if raw not in self._ignored and (tag := self._tags.get(raw) or self._learn(raw)):
                            yield from self._add(tag, value, event.step, event.at)
            except Exception:
                self._error_counters.error("formats")

    def finish(self) -> Iterator[Decoded]:
        if self._framer.is_within_entry:
            log.warning("%s ends within an entry, which was left out: it is still being written, or cut", self._name)
        return self._close()

    def next_file(self, continues: bool) -> None:
        self._framer = EntryFramer()

    def _learn(self, raw: bytes) -> Tag | None:
        tag = describe(raw, self._folder, self._is_held_out)
        if not (tag.claim or tag.field or tag.is_held_out or tag.is_closing):
            if len(self._ignored) < MAX_TAGS:
                self._ignored.add(raw)
            return None
        if len(self._tags) >= (MAX_TAGS if tag.claim < Claim.MEAN else 2 * MAX_TAGS):  # a loss may still come
            self._error_counters.drop("tags", f"{self._name} has over {MAX_TAGS:,} tags; the rest are not read")
            return None
        self.has_episodes |= tells_of_episodes(tag)
        self.is_series |= bool(series_in(self._folder, raw.decode(errors="replace")))
        return self._tags.setdefault(raw, tag)

    def _add(self, tag: Tag, value: float, step: int, at: float | None) -> Iterator[Decoded]:
        if tag.is_closing:
            yield from self._close()
            self._has_finished = True
            yield Mark.FINISHED
            return
        moment = self._moment
        if moment and moment.step == step and tag.claim and not tag.field and tag in moment.values:
            yield Mark.PAUSE  # a sign of life, although the script does not count its steps
        elif not moment or moment.step != step:
            yield from self._close()
            self._has_finished &= not moment or tag.claim < Claim.TERM
            moment = self._moment = Moment(step, at, self.lines)
        if self._has_finished:
            return  # the closing summary repeats the loss as a mean over the whole run
        moment.values[tag] = value
        lead = self._chooser.lead
        if not lead and tag.claim >= Claim.PLAIN and step > 1:  # it leaves no doubt, and the next may be hours away
            self._chooser.follow(tag, moment)
            lead = self._chooser.lead
        if lead and self._record and (tag.field or tag in lead.terms or tag is lead.tag):
            yield Amendment(_with_figures(self._record, lead, moment), None)
        elif lead and not self._record and lead.tag in moment.values and self._expected <= moment.values.keys():
            yield self._report(lead, moment)

    def _close(self) -> Iterator[Decoded]:
        """No more scalars belong to the moment."""
        moment, self._moment = self._moment, None
        if not (moment and moment.values):
            return
        is_new = self._chooser.review(moment)
        if (lead := self._chooser.lead) and lead.tag in moment.values:
            if is_new or not self._record:
                yield self._report(lead, moment)
            self._expected = {tag for tag in moment.values if (tag.field and not tag.is_held_out) or tag in lead.terms}
        self._record = None
        if (loss := moment.figure("held_out_loss")) is not None:
            text = _text(moment, [tag for tag in moment.values if tag.field == "held_out_loss"])
            yield SideFigures(Record(moment.entry, text, timestamp=moment.at, held_out_loss=loss), None)
        if moment.has_evaluation:
            yield Mark.PAUSE

    def _report(self, lead: Lead, moment: Moment) -> Record:
        has_gone_back = moment.step < lead.last.step
        if moment is not lead.last:
            lead.add(moment)
        record = self._record = Record(moment.entry, format="tensorboard", timestamp=moment.at, first_epoch=0)
        if lead.counts_epochs:
            record.counter_key, record.detail, record.epoch = f"{lead.tag.name} epochs", DetailLevel.EPOCH, moment.step
        else:
            record.counter_key, record.step = lead.tag.name, max(moment.step, 0)
            record.detail = DetailLevel.FULL if lead.tag.claim > Claim.PROGRESS else DetailLevel.COUNTER
            record.per_epoch = has_gone_back  # one process wrote the whole file, so this is no restart
        self.reported_at = moment.at
        return _with_figures(record, lead, moment)


def _with_figures(record: Record, lead: Lead, moment: Moment) -> Record:
    values = moment.values
    if len(lead.terms) > 1:
        record.loss_term = sum(values.get(tag, 0.0) for tag in lead.terms)
    elif lead.tag.claim > Claim.PROGRESS:
        record.loss = _short(values[lead.tag])
    for tag, value in reversed(values.items()):  # of two tags for one figure, the first counts
        if tag.field == "epoch":
            if record.step is not None and isfinite(value):
                record.epoch = int(value) if value.is_integer() else _short(value)
        elif tag.field and not tag.is_held_out:
            setattr(record, tag.field, _short(value))
    record.text = _text(moment, [tag for tag in values if tag in (lead.tag, *lead.terms) or tag.field])
    return record


def _short(value: float) -> float:
    """Without the digits that come only from widening 32 bits to 64."""
    return float(f"{value:.7g}")


def _text(moment: Moment, tags: list[Tag]) -> str:
    """What stands for the line in a finding's evidence."""
    return ", ".join([f"step {moment.step}", *(f"{tag.name} {moment.values[tag]:.4g}" for tag in tags)])
