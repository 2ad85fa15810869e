"""Is a run that says nothing hung, gone, merely buffered, or out of sight?"""

import re
from math import inf

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding, Severity
from stepwatch.formats.record import DetailLevel
from stepwatch.runs.run import ProcessReading
from stepwatch.text.quoting import quote
from stepwatch.units import duration

IDLE_CORES = 0.03  # watchdog and heartbeat threads use a little even in a hung job
IDLE_BYTES_PER_SECOND = 10_000
STOPPED_SECONDS = 20.0
LAST_WORDS = 3.0  # seconds for a dead process's output to be read
WELL_SHORT = 0.9  # of the planned steps
AFTER_EPOCH = 60.0  # seconds for a last test and checkpoint

_FAREWELL = re.compile(rb"(?i)\b(?:done|finished|completed?|exiting|stopping|reached|converged|goodbye)\b.*\s*\Z")


class Liveness:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self.longest_gap = 0.0
        self.stall: Finding | None = None
        self.vanished: Finding | None = None
        self._busy: ProcessReading | None = None  # the last reading at which the processes had done something
        self._io: ProcessReading | None = None  # likewise, for input and output alone
        self._stopped_at: float | None = None
        self._is_excused = False

    def note_gap(self, seconds: float) -> None:
        """A pause that ended well. One that was a stall must not raise the limit for the next."""
        if seconds > self.longest_gap and not self.stall:
            self.longest_gap = seconds

    def silence_limit(self) -> float:
        """Healthy runs pause for up to 34 of their usual gaps, and nothing announces the first evaluation's length."""
        return max(self._case.thresholds.silent_after, 30 * (self._case.run.report_gap or 0), 2 * self.longest_gap)

    def review(self, now: float, is_buffered: bool) -> None:
        """For a run that has shown no ending."""
        run = self._case.run
        if not run.last and any(stream.is_serving for stream in run.streams.values()):
            self.recover(now)  # an inference server owes no steps
            return
        processes, silence = run.processes, now - run.alive_at
        if processes and not processes.pids:
            self.recover(now)
            has_said_all = now >= max(processes.at, run.written_at) + LAST_WORDS
            if has_said_all and not (self.vanished or self._is_excused) and self._was_cut_short(processes):
                self._vanish(processes)
            return
        hang = self._hang(processes, silence, is_buffered) if processes else None
        limit = self.silence_limit()
        # A log that fell silent long before it was first read is history.
        is_news = processes or self.stall or silence < limit + self._case.settings.alerts.failure_hold
        if hang or (silence > limit and is_news and not is_buffered):
            self._stall(now, silence, hang)
        else:
            self.recover(now)

    def recover(self, now: float) -> None:
        if self.stall:
            self.stall.end(now)
            self.stall = None

    def excuse(self) -> None:
        """Something else explains why the processes went."""
        if self.vanished:
            self._case.withdraw(self.vanished)
        self.vanished, self._is_excused = None, True

    def _hang(self, processes: ProcessReading, silence: float, is_buffered: bool) -> str | None:
        """What shows that it hangs, if anything does."""
        run, least = self._case.run, self._case.thresholds.hung_after
        self._busy, self._io = _active(self._busy, processes, IDLE_CORES), _active(self._io, processes, None)
        self._stopped_at = (self._stopped_at or processes.at) if processes.is_stopped else None
        gap = run.report_gap or 0
        if self._stopped_at and min(silence, processes.at - self._stopped_at) > min(least, STOPPED_SECONDS):
            return "one of its processes is stopped by a signal or a debugger"
        # Before the first step a rank may be waiting for the others to be scheduled.
        least = max(least if run.last else 2 * least, 3 * gap, 1.5 * self.longest_gap)
        if is_buffered or silence < least:
            return None
        # Unseen, they may be writing a checkpoint to a slow disk.
        if processes.at - self._busy.at >= (3 * least if processes.is_opaque else least):
            return "its processes use no CPU" + ("" if processes.is_opaque else " and read and write nothing")
        spinning = [str(gpu.index) for gpu in run.gpus if gpu.is_spinning]
        if spinning and min(silence, processes.at - self._io.at) >= 2 * least:
            return (
                f"GPU {', '.join(spinning)} spins at 100% without touching memory, as in a collective "
                "that waits for a peer"
            )
        return None

    def _stall(self, now: float, silence: float, hang: str | None) -> None:
        case, run = self._case, self._case.run
        severity: Severity = "critical" if hang else "warning"
        if self.stall and self.stall.severity == "warning" and hang:
            self.recover(now)
        if not self.stall:
            self.stall = case.open("stall", now, severity=severity, source="process" if hang else "log")
            # The silence has already lasted far longer than a condition must.
            self.stall.started_at, self.stall.publish_at = run.alive_at, now
            if run.last:
                self.stall.line, self.stall.evidence = run.last.line, [quote(run.last.text)]
        if severity != self.stall.severity:
            return
        self.stall.details.update(cause="hung" if hang else "silent", silent_seconds=round(silence))
        usual = f", where it usually reports every {duration(run.report_gap)}" if run.report_gap else ""
        since = f"since {case.position()}" if run.last else "and no first step"
        why = hang or ("its processes are still busy" if run.processes else "its processes cannot be seen from here")
        self.stall.summary = f"No progress for {duration(silence)} {since}{usual}; {why}."
        self.stall.advice = (
            "Run `py-spy dump --pid` on each rank to see where it waits: usually on a peer, a data loader or a mount."
            if run.processes
            else "Ask the scheduler whether the job still runs. It may be hung, or have been killed without a word."
        )

    def _was_cut_short(self, gone: ProcessReading) -> bool:
        run = self._case.run
        if not (run.last and run.counter and run.stream) or (run.share_done or 1) >= WELL_SHORT:
            return False
        if (run.steps_left or inf) <= (run.counter.position.stride or run.counter.position.advance):
            return False  # no further report was due
        if run.stream.lines > run.last.line and _FAREWELL.search(run.log_tail):
            return False
        # Early stopping exits after an epoch's evaluation, often without a word.
        if run.counter.detail <= DetailLevel.SUMMARY:  # then every report ends an epoch
            return gone.at - run.written_at > max(AFTER_EPOCH, (run.report_gap or 0) / 4)
        left_in_epoch = (run.last.steps_per_epoch or inf) - (run.last.step or 0)
        at_epoch_end = 0 <= left_in_epoch < max(run.counter.position.stride, 2)
        return not (at_epoch_end or run.stream.pauses > run.counter.pauses)

    def _vanish(self, gone: ProcessReading) -> None:
        case, run = self._case, self._case.run
        assert run.last
        finding = self.vanished = case.open("vanished", gone.at, source="process")
        finding.publish_at = gone.at + case.settings.alerts.failure_settle
        finding.holds_until = gone.at + case.settings.alerts.failure_hold
        finding.line, finding.evidence = run.last.line, [quote(run.last.text)]
        finding.summary = (
            f"The run's processes are gone at {case.position()}, {run.share_done:.0%} of the way, and it "
            "left no ending."
        )
        finding.advice = (
            "It was killed outright, most often for lack of host memory: look in the kernel log "
            "and at the scheduler's or the pod's exit status."
        )


def _active(before: ProcessReading | None, now: ProcessReading, idle_cores: float | None) -> ProcessReading:
    """`now` if the processes have worked since `before`, and `before` if not."""
    if before is None or now.pids != before.pids:
        return now
    # At least ten seconds' worth, so that one tick of the CPU clock is not taken for work.
    seconds = max(now.at - before.at, 10)
    has_computed = idle_cores is not None and now.cpu_seconds - before.cpu_seconds > idle_cores * seconds
    return now if has_computed or now.io_bytes - before.io_bytes > IDLE_BYTES_PER_SECOND * seconds else before
