"""Is the printed step time really the time since the start? runs/cumulative.py finds out; this says so."""

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding
from stepwatch.units import duration


class TimerNotReset:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self.finding: Finding | None = None

    def review(self) -> None:
        run = self._case.run
        if not (run.counter and run.last):
            return
        timer = run.counter.clock.timer
        if not timer.is_cumulative:
            if self.finding:
                self._case.withdraw(self.finding)
                self.finding = None
            return
        finding = self.finding = self.finding or self._case.open_at("timer_not_reset", run.last)
        finding.summary = f"The printed time ({duration(timer.printed)}) counts from the start and is never reset"
        if step := run.step_seconds:
            finding.details["step_seconds"] = step
            finding.summary += f"; a step really takes {duration(step)}"
            if (wait := run.data_seconds) is not None:
                finding.details["data_seconds"] = wait
                finding.summary += f", of which {duration(wait)} is the wait for data"
        finding.summary += "."
        finding.advice = (
            "The run is not slowing down. To print the true figure, take the start time again at the end of each step."
        )
