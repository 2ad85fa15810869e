"""Reports a printed time that is really the time since the start.

runs/cumulative.py finds that out for the time of a step, and runs/epoch_timer.py for that of an epoch.
"""

import re

from stepwatch.detect.base import RunDetector
from stepwatch.findings.finding import Finding
from stepwatch.runs.events import CumulativeTimerFound
from stepwatch.units import duration

ADVICE = "The run is not slowing down. To print the true figure, take the start time again at the end of each {}."

_MEANT_TO_RUN_ON = re.compile(r"(?i)total|elapsed|wall|cumul|overall|so far|since")
_LOSS_TOTAL = re.compile(r"(?i)total[ _]?(?:loss|=)|loss[ _]?total")


class TimerNotReset(RunDetector):
    name = "timer_not_reset"
    wants = (CumulativeTimerFound,)

    def observe(self, event: CumulativeTimerFound) -> None:
        self.finding = self.open_at("timer_not_reset", event.record)
        self._describe(self.finding)

    def tick(self, now: float) -> None:
        if self.finding and self.run.last and self.run.has_cumulative_timer:
            self.finding = self.unless_ended(self.finding) or self.open_at("timer_not_reset", self.run.last)
            self._describe(self.finding)
        elif self.finding:
            self.findings.withdraw(self.finding)
            self.finding = None

    def _describe(self, finding: Finding) -> None:
        run = self.run
        assert run.counter
        summary = _summary(run.counter.clock.timer.printed)
        if step := run.step_seconds:
            finding.details["step_seconds"] = step
            summary += f"; a step really takes {duration(step)}"
            if (wait := run.data_seconds) is not None:
                finding.details["data_seconds"] = wait
                summary += f", of which {duration(wait)} is the wait for data"
        finding.summary, finding.advice = f"{summary}.", ADVICE.format("step")


class EpochTimerNotReset(RunDetector):
    name = "epoch_timer_not_reset"

    def tick(self, now: float) -> None:
        run = self.run
        timer = run.counter.epochs.timer if run.counter and run.last and not run.has_cumulative_timer else None
        if timer and timer.line and not _MEANT_TO_RUN_ON.search(_LOSS_TOTAL.sub("", timer.line.text)):
            finding = self.finding = self.unless_ended(self.finding) or self.open_at("timer_not_reset", timer.line)
            finding.summary, finding.advice = f"{_summary(timer.printed)}.", ADVICE.format("epoch")
            if seconds := run.epoch_seconds:
                finding.details["epoch_seconds"] = seconds
                finding.summary = f"{_summary(timer.printed)}; an epoch really takes {duration(seconds)}."
        elif self.finding:
            self.findings.withdraw(self.finding)
            self.finding = None


def _summary(printed: float) -> str:
    return f"The printed time ({duration(printed)}) counts from the start and is never reset"
