"""One file's bytes to what they say: reports with their true timing, marks and errors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from stepwatch.errors import ErrorCounters
from stepwatch.formats.blocks import NEARBY
from stepwatch.formats.custom import CustomFormat
from stepwatch.formats.keywords import NO_MATCHES, KeywordMatches, find_keywords
from stepwatch.formats.marks import Mark, Marker
from stepwatch.formats.plans import Role
from stepwatch.formats.reader import Reader
from stepwatch.formats.record import DetailLevel, Record
from stepwatch.formats.tracebacks import ErrorLine, ErrorReader
from stepwatch.runs.counters import CounterSelector, StepCounter, is_repeat
from stepwatch.runs.naming import LogFile
from stepwatch.runs.timing import Sample
from stepwatch.text.framing import Batch, Framer, Line
from stepwatch.text.prefixes import may_have_prefix, strip_prefix
from stepwatch.text.timestamps import Timestamps, find_timestamp

MAX_RANKS = 1024  # in one file

_NAMES_EPOCH = re.compile(r"\b[Ee]poch\W{1,3}\d")


@dataclass(frozen=True, slots=True)
class Source:
    """The lines behind one prefix."""

    reader: Reader
    errors: ErrorReader
    rank: int | None


class Listener(Protocol):
    def report(self, stream: "LogStream", counter: StepCounter, record: Record, sample: Sample | None) -> None: ...

    def figures(self, stream: "LogStream", record: Record) -> None:
        """A loss or the like, from a line that adds to the last report or stands beside it."""

    def mark(self, stream: "LogStream", mark: Mark, line: Line) -> None: ...

    def error(self, stream: "LogStream", error: ErrorLine, line: int, rank: int | None) -> None: ...


class LogStream:
    def __init__(
        self, file: LogFile, listener: Listener, custom: Sequence[CustomFormat], error_counters: ErrorCounters
    ) -> None:
        self.file = file
        self.seen = 0.0  # when the text in hand arrived, or for history when the file was last written
        self.live = False
        self.lines = 0
        self.pauses = 0  # lines that showed an evaluation or a checkpoint
        self.resumes = 0  # of those, the ones in which a checkpoint was loaded
        self.planned: dict[Mark, int] = {}
        self._listener, self._custom, self._error_counters = listener, custom, error_counters
        self._shows_framework = self._shows_server = False
        self._timestamps = Timestamps()
        self._framer = Framer(self._timestamps, error_counters)
        self._arrived: float | None = None
        self._received: float | None = None
        self._sources: dict[int | None, Source] = {}
        self._processes: dict[int, CounterSelector] = {}
        self._prefixed: tuple[int, int | None] = (0, None)  # the last line with a prefix, and its rank

    @property
    def is_training(self) -> bool:
        """A training framework or a GPU library has shown itself, and not in an inference server."""
        return self._shows_framework and not self.is_serving

    @property
    def is_serving(self) -> bool:
        """A trainer may start a server too, as for rollouts, but then it reports steps."""
        return self._shows_server and not any(process.counter for process in self._processes.values())

    def feed(self, data: bytes, seen: float, live: bool) -> None:
        self.seen = self._timestamps.written = seen
        self.live = live
        self._read(self._framer.feed(data))

    def finish(self) -> None:
        self._read(self._framer.finish())

    def next_file(self, continues: bool) -> None:
        """The log was rotated, and `continues` in a new file; or it was overwritten, and its last line is cut off."""
        if continues:
            self._framer.rotate()
        else:
            self._framer = Framer(self._timestamps, self._error_counters)

    def timestamp_of(self, text: str) -> float | None:
        stamp = find_timestamp(text)
        return self._timestamps.read(stamp[0]) if stamp else self._arrived

    def _read(self, batches: Iterable[Batch]) -> None:
        plain = self._source(None)
        plain_generic = plain.reader.generic
        for lines, received in batches:
            self._received = received
            self._arrived = received or (self.seen if self.live else None)
            number = self.lines
            for number, text in lines:
                try:
                    source, generic = plain, plain_generic
                    match = generic.usual.match(text)  # the usual report has no prefix to look for
                    if not match and (may_have_prefix(text) or number == self._prefixed[0]):
                        text, rank = self._unprefix(text, number)
                        source = self._source(rank)
                        generic = source.reader.generic
                        match = generic.usual.match(text)
                    if match and (record := generic.fill(generic.usual.plan, match.groups())):
                        self._report(source, record, number, text)
                    elif source.errors.remaining or source.reader.wants_every_line or self._custom:
                        self._line(source, number, text, find_keywords(text))
                    elif (matches := find_keywords(text)) is NO_MATCHES:
                        continue
                    elif matches.only_pauses:
                        self.pauses += 1
                    elif matches.only_shows_framework:
                        self._shows_framework = True
                    else:
                        self._line(source, number, text, matches)
                except Exception:
                    self._error_counters.error("formats")
            self.lines = number

    def _unprefix(self, text: str, number: int) -> tuple[str, int | None]:
        text, rank = strip_prefix(text)
        if rank is not None:
            self._prefixed = number, rank
        # The later frames of a bar share the line, and so the prefix, of its first.
        return text, self._prefixed[1] if number == self._prefixed[0] else None

    def _source(self, rank: int | None) -> Source:
        if rank not in self._sources:
            if len(self._sources) > MAX_RANKS:
                self._error_counters.drop(
                    "ranks", f"{self.file.name} has over {MAX_RANKS} ranks; the rest are read as one"
                )
                return self._sources[None]
            self._sources[rank] = Source(Reader(self._timestamps, self._custom), ErrorReader(), rank)
        return self._sources[rank]

    def _line(self, source: Source, number: int, text: str, matches: KeywordMatches) -> None:
        """A line that is not the usual report."""
        errors, marker = source.errors, matches.marker_for(text) if matches.markers else None
        may_report = matches.hints_progress or source.reader.wants_every_line or self._custom
        if may_report and self._progress(source, number, text, matches, marker):
            return
        may_fail = matches.signatures or matches.opens_traceback or errors.remaining
        if may_fail and (error := errors.read(text, matches.opens_traceback, matches.signatures)):
            self._shows_framework |= error.is_training
            self._interrupt(started=False, sure=error.is_sure)
            self._listener.error(self, error, number, self.file.rank if source.rank is None else source.rank)
        elif marker and not (errors.remaining and text.startswith(" ")):
            self._mark(marker, (number, text))

    def _progress(self, source: Source, number: int, text: str, matches: KeywordMatches, marker: Marker | None) -> bool:
        """Whether the line has been dealt with. An error or an ending may hold numbers, but is no report."""
        is_message = matches.opens_traceback or (marker is not None and marker.mark is Mark.FINISHED)
        is_message |= bool(matches.signatures) and any(row.fits(text) for row in matches.signatures)
        is_done = False
        for reading in source.reader.read(text, number, frames_only=is_message):
            if isinstance(reading, str):
                self._line(source, number, reading, find_keywords(reading))
            elif reading[0] is Role.REPORT:
                self._report(source, reading[1], reading[1].line or number, reading[1].text or text)
            else:
                self._take(source, *reading, (number, text))
                continue
            is_done = True
        return is_done

    def _take(self, source: Source, role: Role, record: Record, line: Line) -> None:
        """What a line says that is no report of its own."""
        if role in (Role.PAUSE, Role.NOTHING):
            self.pauses += role is Role.PAUSE
            known = self._processes.get(source.rank or self.file.rank or 0)
            if known and known.counter and _NAMES_EPOCH.search(line[1]):
                known.counter.position.note_epoch_line()
        else:
            record.line, record.text = line
            process = self._process(source.rank or self.file.rank or 0)
            counter = process.counter
            if role is Role.BESIDE:
                process.hold(record)
                self._listener.figures(self, record)
            elif (
                counter
                and (last := counter.position.last)
                and record.step in (None, last.step)
                and line[0] - last.line <= NEARBY
            ):
                last.fill_from(record)
                self._listener.figures(self, last)

    def _process(self, rank: int) -> CounterSelector:
        if rank not in self._processes:
            if len(self._processes) > MAX_RANKS:
                return self._process(next(iter(self._processes)))
            self._processes[rank] = CounterSelector()
        return self._processes[rank]

    def _report(self, source: Source, record: Record, number: int, text: str) -> None:
        record.line, record.text = number, text
        if record.rank is None:
            record.rank = self.file.rank if source.rank is None else source.rank
        if (heading := source.reader.blocks.heading) and record.epoch is None and record.detail >= DetailLevel.COUNTER:
            record.epoch, record.total_epochs = heading.epoch, heading.total_epochs
            record.per_epoch |= record.opens_bar
        process = self._processes.get(record.rank or 0) or self._process(record.rank or 0)
        counter = process.counter
        if not (counter and process.is_next(counter, record)) and not (counter := self._counter_for(process, record)):
            return
        position = counter.position
        last = position.last
        if process.beside and record.is_frame:
            counter.name_after(process.beside)
            process.attach_figures(record)
        position.add(record, process.interrupted)
        if process.started and last is None and counter.replaces:
            position.restarted = True
        process.interrupted = process.started = False
        if counter.pauses != self.pauses:
            counter.pauses, counter.clock.paused = self.pauses, True
        sample = counter.clock.add(record, last, position, self._arrived)
        if record.steps_per_epoch and record.eta_seconds and record.format == "generic" and record.step_seconds:
            position.settle_eta(record, record.eta_seconds, record.step_seconds)
        record.received = self._received
        counter.records += 1
        self._listener.report(self, counter, record, sample)

    def _counter_for(self, process: CounterSelector, record: Record) -> StepCounter | None:
        """None if the record is no new report: it repeats one, or its counter is not followed."""
        last = process.counter.position.last if process.counter else None
        is_anew = process.started or (process.counter and process.counter.position.awaits_closing_frame)
        if last and record.step == last.step and not is_anew and is_repeat(last, record):
            if process.beside and record.is_frame:
                process.attach_figures(record)
            last.absorb(record)
            self._listener.figures(self, last)
            return None
        if not (counter := process.counter_for(record)):
            self.pauses += record.is_frame or record.detail < DetailLevel.COUNTER
            is_summary = record.detail is DetailLevel.EPOCH and not record.is_frame
            if is_summary and process.counter and (first := process.pass_over(process.counter, record)):
                self._report(self._sources[None], first, first.line, first.text)
                return self._counter_for(process, record)
            if not record.is_frame and record.loss is not None:
                self._listener.figures(self, record)
            return None
        if not counter.position.last:
            counter.position.planned_steps = self.planned.get(Mark.PLANNED_STEPS)
            counter.position.planned_epochs = self.planned.get(Mark.PLANNED_EPOCHS)
        if record.step is None:
            counter.epochs.add(record, self._arrived, process.interrupted)
        return counter if process.interrupted or not counter.position.is_stale(record) else None

    def _mark(self, marker: Marker, line: Line) -> None:
        mark = marker.mark
        if mark in (Mark.PAUSE, Mark.RESUME):
            self.pauses += 1
            self.resumes += mark is Mark.RESUME
        elif mark is Mark.FRAMEWORK:
            self._shows_framework = True
        elif mark is Mark.SERVING:
            self._shows_server = True
        elif mark in (Mark.PLANNED_STEPS, Mark.PLANNED_EPOCHS):
            if marker.pattern and (match := marker.pattern.search(line[1][:4000])):
                self.planned[mark] = int(match[match.lastindex or 0].replace(",", "")[:15] or 0)
        else:
            self._shows_framework |= mark is not Mark.FINISHED
            self._interrupt(started=mark is Mark.START, sure=True)
            self._listener.mark(self, mark, line)

    def _interrupt(self, started: bool, sure: bool) -> None:
        for process in self._processes.values():
            process.interrupted |= sure
            process.started |= started
