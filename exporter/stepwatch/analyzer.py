"""One run and its detectors: passes each thing that the logs say to those who need it, and tells attempts apart."""

from math import inf

from stepwatch.detect.buffering import Buffering
from stepwatch.detect.casebook import Casebook
from stepwatch.detect.data_bound import DataBound
from stepwatch.detect.ending import Ending
from stepwatch.detect.failures import FLUSH
from stepwatch.detect.join import Join
from stepwatch.detect.memory import GpuMemory, HostMemory
from stepwatch.detect.slowdown import Slowdown
from stepwatch.detect.straggler import Straggler
from stepwatch.detect.timer import TimerNotReset
from stepwatch.errors import ErrorCounters
from stepwatch.findings import Finding
from stepwatch.formats.custom import CustomFormat
from stepwatch.formats.marks import Mark
from stepwatch.formats.record import Record
from stepwatch.formats.tracebacks import ErrorLine
from stepwatch.gpus.machine import Machine
from stepwatch.runs.counters import StepCounter
from stepwatch.runs.naming import LogFile
from stepwatch.runs.run import ENDINGS, Run
from stepwatch.runs.stream import LogStream
from stepwatch.runs.timing import Sample
from stepwatch.settings import Settings
from stepwatch.text.framing import Line

OLD_COPY = 2 * 86_400.0  # seconds by which a file is newer than its last report; far beyond any time zone's doing


class RunAnalyzer:
    def __init__(
        self, name: str, settings: Settings, custom: list[CustomFormat], machine: Machine, error_counters: ErrorCounters
    ) -> None:
        self.run = Run(name)
        self.case = Casebook(self.run, settings)
        self.remembered_baseline: float | None = None
        self._custom, self._machine, self._error_counters = custom, machine, error_counters
        self._generation = 0
        self._is_old_copy = False
        self._reports = 0  # in the bytes in hand, of any rank
        self._arrived_at: float | None = None
        self._buffering = Buffering(self.case)
        self._begin_attempt()
        self._learn_anew(None)

    def _begin_attempt(self) -> None:
        self.is_routine = False  # since the last review, a healthy job has only reported more steps
        self.ending = Ending(self.case)
        self._straggler = Straggler(self.case)
        self._host_memory = HostMemory(self.case)
        self._join = Join(self.case, self._machine)

    def _learn_anew(self, last_baseline: float | None) -> None:
        self._slowdown = Slowdown(self.case, last_baseline)
        self._data_bound = DataBound(self.case)
        self._gpu_memory = GpuMemory(self.case)
        self._timer = TimerNotReset(self.case)

    def _unlearn(self) -> None:
        """The reports so far were misleading, and so is what this attempt's detectors made of them."""
        for finding in self.case.findings[:]:
            if finding.holds_until is None and finding.line and (finding.active or self.run.attempt == 1):
                self.case.withdraw(finding)
        self.run.baseline_seconds = None
        self._learn_anew(None)

    def rename(self, name: str) -> None:
        """Before it is first exported, a run takes the name of its main file, which may not be the first one read."""
        self.run.name = name
        self.configure(self.case.settings)

    def configure(self, settings: Settings) -> None:
        self.case.configure(settings)
        self._slowdown.configure()

    def stream(self, file: LogFile) -> LogStream:
        if file.path not in self.run.streams:
            self.run.streams[file.path] = LogStream(file, self, self._custom, self._error_counters)
        return self.run.streams[file.path]

    def feed(self, file: LogFile, data: bytes, seen: float, live: bool) -> None:
        run, stream = self.run, self.stream(file)
        if not (live or stream.lines):  # a file that a watched run has just begun is news, and not history
            live = any(other.live and seen > other.seen - FLUSH for other in run.streams.values())
        if file.generation > self._generation:
            if run.last or self.ending.failures.errors:
                stream.seen, stream.live = seen, True  # the earlier attempt's own files date its end
                self._restart(stream)
            self._generation = file.generation
        pauses, records, self._reports = stream.pauses, run.records, 0
        stream.feed(data, seen, live)
        run.log_tail = data[-200:]
        self.is_routine &= live and run.records > records and not run.has_finished
        self.is_routine &= not any(finding.active for finding in self.case.findings)
        self._is_old_copy = not live and seen - ((run.last and run.last.timestamp) or seen) > OLD_COPY
        # Until the first step, any output is a sign of life.
        if self._reports or stream.pauses != pauses or not run.last:
            if live and run.last and self._arrived_at:
                self.ending.liveness.note_gap(seen - run.alive_at)
            run.alive_at = max(run.alive_at, seen)
        if run.records != records:
            run.reported_at = seen
            if live and self._arrived_at:
                self._buffering.arrival(run.records - records, seen - self._arrived_at, seen)
        if live and (run.records != records or not self._arrived_at):
            self._arrived_at = seen

    def next_file(self, file: LogFile, seen: float, continues: bool) -> None:
        stream = self.stream(file)
        stream.next_file(continues)
        # A rerun with `>`. Its other file may have been overwritten a moment ago, and already hold its own end.
        if not continues and self.run.state in ENDINGS and seen > self.run.written_at + FLUSH:
            stream.seen, stream.live = seen, True
            self._restart(stream)

    def finish(self, file: LogFile) -> None:
        """The file is complete, so its last line needs no line feed."""
        stream = self.stream(file)
        stream.finish()
        if self.run.last and not self.run.reported_at:
            self.run.reported_at = self.run.alive_at = stream.seen

    def report(self, stream: LogStream, counter: StepCounter, record: Record, sample: Sample | None) -> None:
        if stream.file.generation < self._generation:
            return
        self._reports += 1
        run = self.run
        try:
            if counter is not run.counter and run.is_led_by(stream, counter):
                self._follow(stream, counter)
            if counter is run.counter:
                if counter.position.restarted or self.ending.failures.errors or self.ending.liveness.vanished:
                    self._consider_restart(stream, counter, record)
                self._advance(counter, record, sample)
            elif record.loss is not None and not (run.last and run.last.loss is not None):
                run.note_loss(record, record.loss)
            self.ending.nonfinite.add(stream, record)
            if record.rank is not None and record.data_seconds is not None:
                self._straggler.add(stream, record, record.rank, record.data_seconds)
        except Exception:
            self._error_counters.error("detectors")

    def figures(self, stream: LogStream, record: Record) -> None:
        if record.loss is not None and (
            record is self.run.last or not (self.run.last and self.run.last.loss is not None)
        ):
            self.run.note_loss(record, record.loss)
        self.ending.nonfinite.add(stream, record)

    def mark(self, stream: LogStream, mark: Mark, line: Line) -> None:
        run, failures = self.run, self.ending.failures
        if stream.file.generation < self._generation or not failures.are_before(stream):
            return
        if mark is Mark.SILENCED:
            self._buffering.silence()
        elif mark is Mark.FINISHED and not failures.has_died():
            failures.dismiss()
            run.said_finished = True
        elif mark is Mark.START and self.ending.has_come():
            self._restart(stream)

    def error(self, stream: LogStream, error: ErrorLine, line: int, rank: int | None) -> None:
        if stream.file.generation < self._generation:
            return
        if self.ending.failures.is_another_death(stream, error, rank):
            self._restart(stream)
        self.is_routine = False
        self.ending.failures.add(stream, error, line, rank)
        if error.is_sure:
            self.ending.failures.review(stream.seen)  # while the run still stands at the step where it died

    def review(self, now: float, is_final: bool = False) -> None:
        """Bring the state and the findings up to date. `is_final`: no more will be read, as in `check`."""
        try:
            self.run.state = self.ending.review(now, is_final, self._buffering)
            self.is_routine = self.run.state == "running" and not self.ending.failures.errors
            if self.run.processes and not self.run.is_over:
                self._host_memory.review(self.run.processes)
            self._join.review(now, self.ending.failures.finding or self.ending.liveness.vanished)
            for detector in self._slowdown, self._data_bound, self._gpu_memory, self._timer, self._straggler:
                detector.review()
            if self.run.state in ENDINGS or self.run.is_gone:
                self._end_conditions(self.run.written_at)
        except Exception:
            self._error_counters.error("detectors")

    def publishable(self) -> list[Finding]:
        """Conditions of a run that shows no life are in the report only."""
        if self._is_old_copy:
            return []
        is_over = self.run.is_over
        return [f for f in self.case.shown() if not is_over or f.holds_until is not None or f.kind == "stall"]

    def _follow(self, stream: LogStream, counter: StepCounter) -> None:
        run = self.run
        goes_on = bool(
            run.stream and (counter.position.restarted or stream.file.generation > run.stream.file.generation)
        )
        if run.counter and not goes_on:
            self._unlearn()
        run.follow(stream, counter, goes_on)

    def _consider_restart(self, stream: LogStream, counter: StepCounter, record: Record) -> None:
        went_back = counter.position.restarted and self.run.last is not None
        if self.ending.failures.errors and self.ending.failures.are_before(stream):
            if self.ending.failures.is_restart(stream, record, went_back):
                self._restart(stream)
        elif self.ending.failures.errors and went_back:
            failures = self.ending.failures  # they lie ahead, in another file
            self._restart(stream, ends_failures=False)
            self.ending.failures = failures
        elif went_back or self.ending.liveness.vanished:
            self._restart(stream)

    def _advance(self, counter: StepCounter, record: Record, sample: Sample | None) -> None:
        run = self.run
        if record.timestamp and run.last and run.last.timestamp:
            self.ending.liveness.note_gap(record.timestamp - run.last.timestamp)
        if is_newly_cumulative := counter.clock.timer.is_cumulative and not self._timer.finding:
            run.samples.clear()  # they took the printed time at its word
            run.history.forget("step_seconds", "data_seconds")
            self._unlearn()
        run.add(counter, record, sample)
        if is_newly_cumulative:
            self._timer.review()
        if sample:
            if self.remembered_baseline and sample.basis == "arrival":
                self._slowdown.remember(self.remembered_baseline)
                self.remembered_baseline = None
            self._slowdown.add(record, sample)
            if sample.data_seconds is not None:
                self._data_bound.add(record, sample, sample.data_seconds)
        elif record.step is None and not run.samples and counter.epochs.fresh:
            self._slowdown.add(record, counter.epochs.fresh)
        if record.memory_bytes:
            self._gpu_memory.add(record, record.memory_bytes, counter.position.advance)

    def _restart(self, stream: LogStream, ends_failures: bool = True) -> None:
        run = self.run
        if ends_failures:
            self.ending.failures.review(inf)
        for finding in self.case.findings:
            if finding.active and (ends_failures or finding is not self.ending.failures.finding):
                finding.ended_report = finding.report if finding is self.ending.failures.finding else run.records
                finding.end(stream.seen if stream.live else None)
                if not stream.live:
                    finding.holds_until = None  # when it happened is not known, only that it is over
        last_baseline = run.baseline_seconds
        run.restart()
        if run.counter:
            run.counter.clock.drop_span()
        self.remembered_baseline = None
        self._buffering.finding = None
        if stream.live and run.is_gone:
            run.processes = None
        self._begin_attempt()
        self._learn_anew(last_baseline)

    def _end_conditions(self, at: float) -> None:
        self.ending.liveness.recover(at)
        for finding in self.case.findings:
            if finding.active and finding.holds_until is None:
                finding.ended_report = self.run.records
                finding.end(at)
