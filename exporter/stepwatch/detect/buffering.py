"""Finds that a log arrives too late to be watched, and names the setting that cures it."""

from stepwatch.detect.base import RunContext, RunDetector
from stepwatch.formats.marks import Mark
from stepwatch.runs.arrival import is_burst
from stepwatch.runs.events import AttemptStarted, BufferingChanged, LogWritten, Marked
from stepwatch.units import duration

LATE_SECONDS = 5.0  # between bursts; a shorter delay hides nothing that matters
LEAST_BURSTS = 2  # one may be a hiccup of the file system
PROMPT_ARRIVALS = 3  # in a row, which show that it is cured
SAME_WRITE_SECONDS = 0.01  # pieces that come closer together are parts of one burst
WORKING_CORES = 0.2  # with less, the job may only be waiting to start

UNBUFFER = "Set PYTHONUNBUFFERED=1 (or run `python -u`; under Slurm also `srun --unbuffered`)."
USE_TQDM = "Pass `callbacks=[TQDMProgressBar()]` to the Trainer, or set TTY_COMPATIBLE=1."


class Buffering(RunDetector):
    name = "output_buffered"
    wants = (LogWritten, Marked, AttemptStarted)

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._bursts = self._prompt_arrivals = 0
        self._is_silenced = False

    def observe(self, event: LogWritten | Marked | AttemptStarted) -> None:
        if isinstance(event, LogWritten):
            if event.reports and event.after_seconds is not None and not event.log.events:
                self._note_arrival(event.reports, event.after_seconds, event.log.seen)
        elif isinstance(event, Marked):
            self._is_silenced |= event.mark is Mark.SILENCED
        else:
            self.finding = None

    def tick(self, now: float) -> None:
        """Before the first report, only the start-up banner or the processes can show it."""
        run = self.run
        if run.last or self.finding or not run.awaits_reports:
            return
        waited, processes = now - run.alive_at, run.processes
        is_working_unseen = processes and processes.is_buffered and processes.cores > WORKING_CORES
        if self._is_silenced and waited > LATE_SECONDS:
            self._report(now, "Lightning's Rich progress bar writes nothing to a file until training ends.", USE_TQDM)
        elif is_working_unseen and waited > run.thresholds.hung_after:
            summary = f"The job has worked for {duration(waited)} without a report, and Python is buffering its output."
            self._report(now, summary, UNBUFFER)

    def _note_arrival(self, reports: int, after_seconds: float, at: float) -> None:
        if after_seconds > LATE_SECONDS and is_burst(reports, after_seconds):
            self._bursts, self._prompt_arrivals = self._bursts + 1, 0
            if self._bursts >= LEAST_BURSTS or (self.run.processes and self.run.processes.is_buffered):
                burst = f"{reports} reports after {duration(after_seconds)}"
                self._report(at, f"The log is written in bursts ({burst}), so trouble shows late.", UNBUFFER)
        elif after_seconds > SAME_WRITE_SECONDS:
            self._prompt_arrivals += 1
            if self._prompt_arrivals >= PROMPT_ARRIVALS:
                self._recover(at)

    def _report(self, at: float, summary: str, advice: str) -> None:
        self.finding = self.finding or self.open("output_buffered", at)
        self.finding.summary, self.finding.advice = summary, advice
        self.conclude(BufferingChanged(is_buffered=True))

    def _recover(self, at: float) -> None:
        self._bursts = 0
        if self.finding:
            self.findings.recover(self.finding, at)
            self.finding = None
            self.conclude(BufferingChanged(is_buffered=False))
