"""Reports a printed step time that is really the time since the start. runs/cumulative.py finds that out."""

from stepwatch.detect.base import RunDetector
from stepwatch.findings.finding import Finding
from stepwatch.runs.events import CumulativeTimerFound
from stepwatch.units import duration

ADVICE = "The run is not slowing down. To print the true figure, take the start time again at the end of each step."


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
        summary = (
            f"The printed time ({duration(run.counter.clock.timer.printed)}) counts from the start and is never reset"
        )
        if step := run.step_seconds:
            finding.details["step_seconds"] = step
            summary += f"; a step really takes {duration(step)}"
            if (wait := run.data_seconds) is not None:
                finding.details["data_seconds"] = wait
                summary += f", of which {duration(wait)} is the wait for data"
        finding.summary, finding.advice = f"{summary}.", ADVICE
