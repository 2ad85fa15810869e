"""Finds that a run has made no progress for far longer than it ever pauses, and whether its processes hang."""

from dataclasses import replace
from typing import Any

from stepwatch.detect.base import RunContext, RunDetector
from stepwatch.findings.finding import Finding
from stepwatch.findings.kinds import Severity, Source
from stepwatch.runs.events import Stalled
from stepwatch.runs.readings import ProcessReading
from stepwatch.text.quoting import quote
from stepwatch.units import duration

# Watchdog and heartbeat threads do this much even in a hung job.
IDLE_CORES, IDLE_BYTES_PER_SECOND = 0.03, 10_000
LEAST_MEASURED_SECONDS = 10  # so that one tick of the CPU clock is not taken for work
STOPPED_SECONDS = 20.0  # a profiler stops a process for less
# A hang takes a silence of thresholds.hung_after, of this many usual gaps, and of this many times the longest pause.
HUNG_GAPS, HUNG_PAUSES = 3, 1.5
# The evidence must last this many times as long where it is weaker.
BEFORE_FIRST_STEP = 2  # a rank may be waiting for the others to be scheduled
WITH_HIDDEN_IO = 3  # the processes may be writing a checkpoint to a slow disk
WITH_SPINNING_GPU = 2  # a peer may be busy with an evaluation

_LOOK_AT_STACKS = (
    "Run `py-spy dump --pid` on each rank to see where it waits: usually on a peer, a data loader or a mount."
)
_ASK_SCHEDULER = "Ask the scheduler whether the job still runs. It may be hung, or have been killed without a word."


class Stall(RunDetector):
    name = "stall"

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._last_busy: ProcessReading | None = None  # the last reading at which the processes had done something
        self._last_io: ProcessReading | None = None  # likewise, for input and output alone
        self._stopped_at: float | None = None
        self._idle_before = 0.0  # seconds for which an earlier daemon had seen them idle
        self._hang: str | None = None  # what last showed the run to hang
        self._is_hang_restored = False  # an earlier daemon saw that, and this one has yet to watch for as long

    def tick(self, now: float) -> None:
        run = self.run
        if run.awaits_reports:
            self._review(now)
        if self.finding and run.has_ended:
            self._end(run.written_at)

    def save(self) -> dict[str, Any]:
        saved = super().save() | ({"hang": self._hang} if self._hang else {})
        if self._last_busy and self.run.processes:
            saved["idle_seconds"] = self.run.processes.at - self._last_busy.at
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._hang, self._is_hang_restored = saved.get("hang"), "hang" in saved
        # Some seconds are left to watch, since the processes may have gone back to work meanwhile.
        longest = max(self.run.thresholds.hung_after - LEAST_MEASURED_SECONDS, 0)
        self._idle_before = min(saved.get("idle_seconds", 0.0), longest)

    def _review(self, now: float) -> None:
        run = self.run
        is_server = not run.last and any(log.is_serving for log in run.logs.values())  # which owes no steps
        if is_server or run.is_gone:
            self._end(now)
            return
        silence, limit = now - run.alive_at, run.silence_limit
        hang = self._sign_of_hang(run.processes, silence) if run.processes and not run.processes.is_restored else None
        self._is_hang_restored &= run.has_stalled and not hang
        hang = self._hang = self._hang if self._is_hang_restored else hang
        # A log that fell silent long before it was first read is history.
        is_news = run.processes or run.arrived_at or self.finding or silence < limit + run.settings.alerts.failure_hold
        # An event file seldom shows an ending, so by itself its silence may as well mean that the job is done.
        may_be_done = run.write_delay and not (run.processes or (run.copies and run.copies.has_text))
        if hang or (silence > limit and is_news and not (run.is_buffered or may_be_done)):
            self._report(now, silence, hang)
        else:
            self._end(now)

    def _sign_of_hang(self, processes: ProcessReading, silence: float) -> str | None:
        """A clause that says what shows the run to hang, if anything does."""
        run, least = self.run, self.run.thresholds.hung_after
        if self._idle_before:
            self._last_busy, self._idle_before = replace(processes, at=processes.at - self._idle_before), 0.0
        self._last_busy = _last_active(self._last_busy, processes, counts_cpu=True)
        self._last_io = _last_active(self._last_io, processes, counts_cpu=False)
        self._stopped_at = (self._stopped_at or processes.at) if processes.is_stopped else None
        if self._stopped_at and min(silence, processes.at - self._stopped_at) > min(least, STOPPED_SECONDS):
            return "one of its processes is stopped by a signal or a debugger"
        least *= 1 if run.last else BEFORE_FIRST_STEP
        if run.is_buffered or silence < least:
            return None
        least = max(least, HUNG_GAPS * (run.report_gap or 0), HUNG_PAUSES * run.longest_pause) + run.write_delay
        if silence < least:
            return None
        if processes.at - self._last_busy.at >= (WITH_HIDDEN_IO * least if processes.is_opaque else least):
            return "its processes use no CPU" + ("" if processes.is_opaque else " and read and write nothing")
        spinning = ", ".join(str(gpu.gpu_index) for gpu in run.gpus if gpu.is_spinning)
        if spinning and min(silence, processes.at - self._last_io.at) >= WITH_SPINNING_GPU * least:
            return f"GPU {spinning} spins at 100% without touching memory, as in a collective that waits for a peer"
        return None

    def _report(self, now: float, silence: float, hang: str | None) -> None:
        run = self.run
        severity: Severity = "critical" if hang else "warning"
        if self.finding and self.finding.severity == "warning" and hang:
            self._end(now)  # an alert's labels are fixed, so a graver stall is another episode
        elif self.finding and not run.has_stalled:
            self._end(now)  # it went on while the daemon was down, and has stopped again
        finding = self.finding or self._open(now, severity)
        if severity != finding.severity:
            return
        finding.details.update(cause="hung" if hang else "silent", silent_seconds=round(silence))
        finding.details["lost_seconds"] = silence - (run.report_gap or 0)
        usual = f", where it usually reports every {duration(run.report_gap)}" if run.report_gap else ""
        since = f"since {run.position}" if run.last else "and no first step"
        why = hang or ("its processes are still busy" if run.processes else "its processes cannot be seen from here")
        finding.summary = f"No progress for {duration(silence)} {since}{usual}; {why}."
        finding.advice = _LOOK_AT_STACKS if run.processes else _ASK_SCHEDULER

    def _open(self, now: float, severity: Severity) -> Finding:
        run = self.run
        source: Source = "process" if severity == "critical" else "log"
        finding = self.finding = self.open("stall", now, severity=severity, source=source)
        finding.started_at = run.alive_at
        self.findings.publish_by(finding, now)  # the silence has already lasted far longer than a condition must
        if run.last:
            finding.line, finding.evidence = run.last.line, [quote(run.last.text)]
        self.conclude(Stalled())
        return finding

    def _end(self, at: float) -> None:
        """Only a sign of life makes it a recovery. The processes may as well have gone, or be busy to no purpose."""
        run, finding, self.finding = self.run, self.finding, None
        if finding and finding.started_at and run.alive_at > finding.started_at:
            finding.details["lost_seconds"] = max(run.alive_at - finding.started_at - (run.report_gap or 0), 0)
            self.findings.recover(finding, at)
        else:
            self.findings.end(finding, at)


def _last_active(before: ProcessReading | None, latest: ProcessReading, counts_cpu: bool) -> ProcessReading:
    """`latest` if the processes have worked since `before`, and `before` if not."""
    if before is None or latest.pids != before.pids:
        return latest
    seconds = max(latest.at - before.at, LEAST_MEASURED_SECONDS)
    has_computed = counts_cpu and latest.cpu_seconds - before.cpu_seconds > IDLE_CORES * seconds
    return latest if has_computed or latest.io_bytes - before.io_bytes > IDLE_BYTES_PER_SECOND * seconds else before
