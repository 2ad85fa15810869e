"""Did the run die? It holds the errors since the last step, until steps dismiss them or they are believed."""

import re
from math import inf

from stepwatch.detect.cascade import Error, root_of
from stepwatch.detect.casebook import Casebook
from stepwatch.detect.failure_summary import describe
from stepwatch.findings import Finding, finding_id
from stepwatch.formats.record import Record
from stepwatch.formats.signatures import PREFACE, RECOVERED, STOPPED, Weight
from stepwatch.formats.signatures.crashes import CUT_SHORT, LONE_EXCEPTION
from stepwatch.formats.signatures.launchers import ROOT_CAUSE
from stepwatch.formats.tracebacks import ErrorLine
from stepwatch.runs.stream import LogStream

MAX_ERRORS = 128
MAX_HINTS = 8
OVERDUE = 3  # reports that must be missing before an error that may have been handled is believed
UNKNOWN_PACE = 60.0  # seconds of silence to wait instead, where the run has shown no pace yet
STARTING = 600.0  # likewise, where its processes are seen to live: compiling takes minutes and prints nothing
GRACE = 60.0  # seconds for which a job may go on stepping after the scheduler's signal
FLUSH = 5.0  # seconds within which another file's steps may be a dying process's last output
OLDER = 60.0  # likewise, where only the files' times of last writing are known
RERUN = 20.0  # seconds of quiet after a death, from which another error is not part of its cascade
BELOW_REPORT = 6  # lines
CHATTER = 300  # lines of other output that show a job to have outlived an error which it may have handled

_RANK = re.compile(r"(?<![\w-])(?:\[rank|[Rr]ank(?: |: ?| ?= ?))(\d{1,6})\b")


class Failures:
    """The errors since the last step of one attempt."""

    def __init__(self, case: Casebook) -> None:
        self._case = case
        self.errors: list[Error] = []
        self.finding: Finding | None = None
        self._hints: list[Error] = []
        self._preface: list[Error] = []  # the job's ending, from a report that stands above its output
        self._latest: Error | None = None  # repeats are not kept in `errors`
        self._is_flushing = False
        self._root: Error | None = None  # None whenever it must be chosen anew

    def add(self, stream: LogStream, what: ErrorLine, line: int, rank: int | None) -> None:
        signature = what.signature
        # Libraries print exceptions that they caught as they are imported.
        is_noise = signature is LONE_EXCEPTION and not self._case.run.last
        if signature.kind == RECOVERED:
            self._recover(stream)
        elif signature.kind == PREFACE:
            self._preface, self.errors = self.errors, []
        elif not (what.is_hint or is_noise):
            self._latest = self._error(stream, what, line, rank)
            self._keep(self._latest)
        elif signature.weight is Weight.SPECIFIC or is_noise:
            self._hints = [*self._fresh_hints(), self._error(stream, what, line, rank)][-MAX_HINTS:]
            self._root = None

    def _error(self, stream: LogStream, what: ErrorLine, line: int, rank: int | None) -> Error:
        named, local = (what.signature.number(group, what.text) for group in ("rank", "local_rank"))
        if named is not None or local is not None or (what.signature.final and "slurmstepd" in what.text):
            rank = named  # a launcher speaks of another process than itself
        elif rank is None and (match := _RANK.search(what.text[:300])):
            rank = int(match[1])
        at = stream.seen, stream.live, stream.timestamp_of(what.text[:300])
        return Error(what, stream, line, rank, local, *at, self._case.run.records, stream.resumes)

    def _keep(self, error: Error) -> None:
        for old in self.errors:
            if (
                old.signature is error.signature
                and (old.stream, old.rank, old.what.is_sure, old.what.raised)
                == (error.stream, error.rank, error.what.is_sure, error.what.raised)
                and not old.reports_since
            ):
                return
        self.errors.append(error)
        self._root = None
        if len(self.errors) > MAX_ERRORS:
            # What many ranks said is kept for the first of them.
            first = {kept.signature: kept for kept in reversed(self.errors)}
            self.errors.remove(
                min(reversed(self.errors), key=lambda kept: (first[kept.signature] is kept, kept.weight))
            )

    def _fresh_hints(self) -> list[Error]:
        return [hint for hint in self._hints if hint.records == self._case.run.records]

    def _recover(self, stream: LogStream) -> None:
        """Skipping a batch can still leave the other ranks waiting, so what was handled stays as a hint."""
        handled = [error for error in self.errors if error.stream is stream and not error.what.is_sure]
        self._hints = [*self._hints, *(error for error in handled if error.weight is Weight.SPECIFIC)][-MAX_HINTS:]
        self._drop(handled)

    def _drop(self, errors: list[Error]) -> None:
        if errors:
            self.errors, self._root = [error for error in self.errors if error not in errors], None
        if not (self.errors or self._preface):
            self._withdraw()

    def _withdraw(self) -> None:
        if self.finding:
            self._case.withdraw(self.finding)
            self.finding = None

    def dismiss(self) -> None:
        self._drop(self.errors)

    def are_before(self, stream: LogStream) -> bool:
        """Whether what the stream says now came after the errors. History is not read in order across files."""
        return all(
            error.stream is stream or stream.seen > error.seen + (FLUSH if error.live else OLDER)
            for error in self.errors
        )

    def is_restart(self, stream: LogStream, record: Record, went_back: bool) -> bool:
        """Take a new report into account. Steps that go on dismiss an error; after a death they are a new attempt."""
        if went_back:
            if not self.has_died():
                self.dismiss()  # a search for a batch size, or for the best trial, starts over
            return True
        if self._is_late_output(stream, record) or any(
            self._is_in_grace(error, stream, record) for error in self.errors
        ):
            return False
        has_died, processes = self.has_died(), self._case.run.processes
        if has_died and processes and not processes.pids and stream.seen > processes.at + 1:
            return True
        outlived = []
        for error in self.errors:
            error.was_resumed |= not error.reports_since and error.stream.resumes > error.resumes
            error.reports_since += 1
            # A dying job may still draw a frame, finish its step, or report from another rank.
            is_whole = not record.is_frame or record.step == (record.steps_per_epoch or record.step_limit)
            is_same_voice = error.stream is stream and (error.rank or 0) == (record.rank or 0) and is_whole
            is_from_import = not (error.records or error.signature.final)
            if error.reports_since >= (1 if is_same_voice and (is_from_import or not has_died) else OVERDUE):
                outlived.append(error)
        if any(error.ended_the_attempt for error in outlived):
            return True
        self._drop(outlived)
        return False

    def _is_late_output(self, stream: LogStream, record: Record) -> bool:
        """`torchrun --tee` buffers the ranks' steps, and writes them right below its own closing report."""
        report = next(
            (error for error in self.errors if error.signature is ROOT_CAUSE and error.stream is stream), None
        )
        if not report or (report.live and stream.seen > report.seen + FLUSH):
            return False
        self._is_flushing |= record.line - report.line <= BELOW_REPORT
        return self._is_flushing

    def is_another_death(self, stream: LogStream, what: ErrorLine, rank: int | None) -> bool:
        """A process dies only once, so this is a rerun's, which neither announced itself nor took a step."""
        deaths = [error for error in self.errors if error.what.is_sure] if what.uncaught else []
        if not deaths or what.signature.weight < Weight.OWN:
            return False
        is_specific = what.signature.weight is Weight.SPECIFIC
        was_stopped = all(error.signature.kind == STOPPED and error.stream is stream for error in deaths)
        if was_stopped and is_specific and not what.continues:
            return True
        is_same_process = is_specific and rank is None and all(error.rank is None for error in deaths)
        is_later = stream.live and stream.seen > deaths[-1].seen + RERUN
        return is_later and (is_same_process or self._case.run.is_gone)

    def _is_in_grace(self, error: Error, stream: LogStream, record: Record) -> bool:
        if error.signature.kind != "preempted" or not error.is_the_jobs_end:
            return False
        if error.live:
            return stream.seen < error.seen + GRACE
        if record.timestamp and error.timestamp:
            return abs(record.timestamp - error.timestamp) < GRACE
        run = self._case.run
        is_unbroken = error.stream is stream and stream.resumes == error.resumes and record.is_frame
        return is_unbroken and (run.records - error.records) * (run.report_gap or 1) < GRACE

    def is_final(self) -> bool:
        return any(error.signature.final for error in self.errors)

    def has_died(self) -> bool:
        return any(error.what.is_sure for error in self.errors)

    def review(self, now: float) -> str | None:
        """The kind that ended the run, or STOPPED. None also while an error may still turn out to be handled."""
        if self.errors and self._were_outlived():
            self.dismiss()
        errors = [*self.errors, *self._preface]
        if not errors or not self._latest:
            return None
        is_new = self._root is None or bool(self._preface)  # whose steps are read after it
        root = self._root = self._root or root_of(errors, self._fresh_hints())
        if root.signature.kind == STOPPED or self._came_at_exit(root):
            self._withdraw()
            return STOPPED if root.signature.kind == STOPPED else None
        case, run = self._case, self._case.run
        if not self.finding:
            self.finding, is_new = case.open(root.signature.kind, root.seen), True
            self.finding.id = finding_id(run.name, run.attempt, "failure", run.records)
        if is_new:
            describe(self.finding, case, root, [*errors, *self._fresh_hints()])
        first = next((error for error in errors if error.what.is_sure), errors[0])
        doubt = self._doubt()
        believed_at = (
            (first.seen if first.what.is_sure else max(first.seen, run.alive_at)) + doubt if doubt else first.seen
        )
        self.finding.publish_at = max(first.seen + case.settings.alerts.failure_settle, believed_at)
        self.finding.holds_until = max(self._latest.seen, believed_at) + case.settings.alerts.failure_hold
        return self.finding.kind if now >= believed_at else None

    def _doubt(self) -> float:
        """For how long the job may yet show that it handled the error."""
        run = self._case.run
        if run.is_gone or self._preface or any(error.is_the_jobs_end for error in self.errors):
            return 0.0
        if self.has_died():
            return OVERDUE * run.report_gap if run.processes and run.report_gap else 0.0
        return OVERDUE * run.report_gap if run.report_gap else STARTING if run.processes else UNKNOWN_PACE

    def _came_at_exit(self, root: Error) -> bool:
        """The work was done, and the process then tripped over its own clean-up or was told to go."""
        run = self._case.run
        if run.share_done == 1 and root.signature.kind == "preempted" and not root.is_the_jobs_end:
            return True
        if run.share_done == 1 and not self.has_died() and root.weight <= Weight.PEER:
            return True  # a worker whose parent has left
        is_native = root.signature.kind == "crash" and not root.what.raised and root.signature is not CUT_SHORT
        is_done = run.said_finished and run.share_done in (None, 1)
        return is_done and root.weight <= Weight.SUSPICION and (is_native or root.signature.kind == "preempted")

    def _were_outlived(self) -> bool:
        run, latest = self._case.run, self._latest
        if not latest:
            return False
        if not self.has_died() and latest.stream.lines - latest.line > CHATTER:
            return not any(error.is_believed for error in self.errors)
        # Errors in an old `.err` that was read after the steps which came later in the `.out`.
        lead = run.stream
        if not lead or not run.last or any(error.live or error.stream is lead for error in self.errors):
            return False
        stepped_since = (run.last.timestamp or 0) > (latest.timestamp or inf) + OLDER
        if (run.has_finished or stepped_since) and not self.has_died():
            return True
        if run.has_finished and run.attempt > 1 and lead.seen > latest.seen:
            return True  # a requeued job, whose earlier attempt died
        return lead.lines - run.last.line < 3 and lead.seen > latest.seen + OLDER
