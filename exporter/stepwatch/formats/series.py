"""Recognises reports by how a kind of line behaves as it repeats, where no single line proves training.

The lines of a kind are held back while its counter goes up. Once they show training (behaviour.py), the kind is
promoted: the held lines become reports, and so do its later ones. A kind is promoted only while the log has no report
that says as much.
"""

import re
from dataclasses import dataclass, field, replace

from stepwatch.formats.behaviour import MAX_ROWS, ROWS_WITH_SUM, ROWS_WITH_WORDS, Row, find_late_loss, judge
from stepwatch.formats.generic import GenericReader, kind_of
from stepwatch.formats.plans import MAX_VALUES, Learnt, Role
from stepwatch.formats.record import DetailLevel, Record
from stepwatch.formats.tokens import tokenize
from stepwatch.text.dates import MONTHS

MAX_WATCHED = 32  # kinds of line; at one more, the one that was seen longest ago is forgotten
MAX_LINE = 1000  # characters of a line that is watched, which bounds the memory of those held back
# Of every RETRY_EVERY lines of a kind only the first MAX_TRIES are looked at, so that a kind of chatter costs little.
MAX_TRIES, RETRY_EVERY = 4 * MAX_ROWS, 10_000
DATE_WITHIN = 30  # characters from the start of a line
FEW_TRIES = 12  # are enough for a kind without any known word in which nothing rises

_DATE_IN_WORDS = re.compile(rf"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|{'|'.join(MONTHS)})(?=[ ,-])")
_NOT_FINITE = re.compile(r"(?i)\b(?:nan|inf)\b")
_SPEAKS_OF_TRAINING = re.compile(r"(?<![a-z/])(?:[Tt]rain(?!ed)|TRAIN(?!ED)|[Ee]poch|[Ll]earning\b)|训练").search
_HAS_DECIMALS = re.compile(r"\.[0-9]").search
_HAS_DIGIT = re.compile("[0-9]").search


@dataclass(slots=True)
class _Kind:
    lines: int = 0
    waiting: list[tuple[str, int]] = field(default_factory=list)  # with their numbers, until there are enough to judge
    rows: list[Row] = field(default_factory=list)
    learnt: Learnt | None = None  # once it is promoted


class SeriesWatcher:
    """Watches one process's lines that are no reports by their words."""

    __slots__ = ("_ended_epochs", "_generic", "_kinds", "_level", "_proven", "_speaks_of_training", "wants_every_line")

    def __init__(self, generic: GenericReader, is_on: bool) -> None:
        self._generic = generic
        self._kinds: dict[int, _Kind] = {}
        self._ended_epochs: list[Record] = []  # by headings in a row, up to the number that shows training
        self._proven = 0 if is_on else _STEPS  # the level of the best report that was known by its words
        self._level = 0  # of the best report of any sort
        self._speaks_of_training = False
        self.wants_every_line = False  # a kind is promoted that holds no word by which its lines could be found

    def note_report(self, record: Record) -> None:
        """Notes a report that was known by its words. A bar without a loss may be anything's, and does not count."""
        if self._proven == _STEPS:
            return
        has_loss = record.loss is not None or record.loss_term is not None
        if (has_loss or not record.is_frame) and (level := _level_of(record)) > self._proven:
            self._proven, self._level = level, max(level, self._level)
            self._kinds.clear()
            self._generic.forget_usual()
            self.wants_every_line = False

    def watch(self, line: str, number: int, has_hint: bool) -> list[Record]:
        """Returns the reports that this line brings: none, its own, or also those that were held back."""
        if self._proven == _STEPS or len(line) > MAX_LINE:
            return []
        self._speaks_of_training = self._speaks_of_training or _speaks_of_training(line)
        if not (_HAS_DIGIT if has_hint or self.wants_every_line else _HAS_DECIMALS)(line):
            return []
        kind = self._kind_for(line)
        if kind.learnt:
            return self._read_promoted(kind, kind.learnt, line, number)
        kind.lines += 1
        if kind.lines % RETRY_EVERY > MAX_TRIES:
            kind.rows.clear()
            return []
        kind.waiting.append((line, number))
        if kind.lines < (ROWS_WITH_WORDS if has_hint else ROWS_WITH_SUM):
            return []
        learnt = None
        for text, at in kind.waiting:
            if len((tokens := tokenize(text)).values) <= MAX_VALUES:
                kind.rows.append(Row(text, at, tokens))
                learnt = learnt or judge(kind.rows, self._speaks_of_training)
        kind.waiting.clear()
        if not has_hint and kind.lines % RETRY_EVERY == FEW_TRIES and len(kind.rows) < ROWS_WITH_WORDS:
            kind.lines += MAX_TRIES
        return self._promote(kind, learnt, has_hint) if learnt else []

    def watch_headings(self, before: Record, heading: Record) -> list[Record]:
        """In a log that only heads its epochs, returns a report for each epoch that the next one's heading ends."""
        held = self._ended_epochs
        is_promoted = len(held) == ROWS_WITH_WORDS
        if self._proven >= _EPOCHS or self._level > (_EPOCHS if is_promoted else _LOSSES):
            return []
        if heading.epoch != (before.epoch or 0) + 1:
            if not is_promoted:
                held.clear()
            return []
        ended = replace(before, line=heading.line, text=heading.text, timestamp=heading.timestamp)
        if is_promoted:
            return [ended]
        held.append(ended)
        if len(held) < ROWS_WITH_WORDS:
            return []
        self._level = _EPOCHS
        return held

    def _kind_for(self, line: str) -> _Kind:
        line = _DATE_IN_WORDS.sub("", line[:DATE_WITHIN]) + line[DATE_WITHIN:]  # or the kind would change at midnight
        key = kind_of(_without_not_finite(line) if self._level else line)
        kind = self._kinds[key] = self._kinds.pop(key) if key in self._kinds else _Kind()
        if len(self._kinds) > MAX_WATCHED:
            del self._kinds[next(key for key, old in self._kinds.items() if not old.learnt)]
        return kind

    def _read_promoted(self, kind: _Kind, learnt: Learnt, line: str, number: int) -> list[Record]:
        """Once its loss is settled, the kind's template is the usual one, and its lines no longer come here."""
        if is_open := learnt.loss is None and len(kind.rows) < MAX_ROWS:
            kind.rows.append(Row(line, number, tokenize(line)))
            learnt = kind.learnt = learnt._replace(loss=find_late_loss(kind.rows))
        reports = self._reports(learnt, [(line, number)])
        if is_open:
            self._generic.forget_usual()
        return reports

    def _promote(self, kind: _Kind, learnt: Learnt, has_hint: bool) -> list[Record]:
        reports = self._reports(learnt, [(row.text, row.number) for row in kind.rows])
        self._generic.forget_usual()
        # Beside reports of epochs, only steps that name their epoch are sure to be those of the training.
        if not reports or _level_of(reports[-1]) <= self._level or (self._proven and reports[-1].epoch is None):
            kind.lines, kind.rows = MAX_TRIES, []
            return []
        kind.learnt, self._level = learnt, _level_of(reports[-1])
        self.wants_every_line |= not has_hint
        for held in reports[:-1]:  # these figures were handed on when their lines came
            held.epoch_seconds = held.held_out_loss = held.host_memory_bytes = None
        return reports

    def _reports(self, learnt: Learnt, lines: list[tuple[str, int]]) -> list[Record]:
        reports = []
        for line, number in lines:
            role, record = self._generic.read(line, learnt)
            if role is Role.REPORT:
                record.line, record.text = number, line
                reports.append(record)
        return reports


def _speaks_of_training(line: str) -> bool:
    lowered = line.lower()  # the words are much quicker to look for than the pattern
    has_word = "train" in lowered or "epoch" in lowered or "learning" in lowered or "训练" in line
    return has_word and bool(_SPEAKS_OF_TRAINING(line))


def _without_not_finite(line: str) -> str:
    lowered = line.lower().replace("info", "")  # likewise
    return _NOT_FINITE.sub("", line) if "nan" in lowered or "inf" in lowered else line


_LOSSES, _EPOCHS, _STEPS = 1, 2, 3  # what a report counts: nothing, epochs or steps


def _level_of(record: Record) -> int:
    return _STEPS if record.detail > DetailLevel.EPOCH else _LOSSES if record.epoch is None else _EPOCHS
