"""Does a large share of the step go to waiting for data?"""

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding
from stepwatch.formats.record import Record
from stepwatch.runs.timing import Sample
from stepwatch.units import duration

# Enough samples over enough seconds. Fewer will do where each covers a long time.
EVIDENCE = ((12, 10.0), (4, 180.0))
RECOVERY = 12  # samples
RECOVERY_RATIO = 0.7  # of the threshold; well below it, so that the finding does not flap

ADVICE = (
    "The GPU is idle while it waits. Try more loader workers first, then cheaper augmentation, "
    "then the data on a local disk or in memory."
)


def is_wait_hidden(case: Casebook) -> bool:
    """Whether the GPUs are too busy for the wait to be holding them up: it overlaps with their work."""
    return case.gpu_idle_share is not None and case.gpu_idle_share < RECOVERY_RATIO * case.thresholds.data_bound


class DataBound:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self._score = 0
        self._lasted = 0.0
        self._onset: tuple[float | None, int | None] = None, None  # the time and the step
        self._finding: Finding | None = None
        self._is_confirmed = False  # the GPUs were seen idle while the finding held

    def add(self, record: Record, sample: Sample, data_seconds: float) -> None:
        share, threshold = data_seconds / sample.seconds, self._case.thresholds.data_bound
        if share > 1.05:
            return  # the two figures are not of the same steps
        if is_wait_hidden(self._case):
            share = 0.0
        if share >= threshold:
            if not self._score:
                self._onset = self._case.time_of(record), self._case.run.step
            self._score, self._lasted = min(self._score + 1, RECOVERY), self._lasted + sample.span
            is_proven = any(self._score >= samples and self._lasted >= seconds for samples, seconds in EVIDENCE)
            if is_proven and not (self._finding and self._finding.active):
                self._finding = self._case.open_at("data_bound", record)
                self._finding.started_at, step = self._onset
                self._finding.details.update({} if step is None else {"since_step": step})
                self._describe(self._finding, sample.seconds, data_seconds)
                self.review()
        elif self._score and (not self._finding or share < RECOVERY_RATIO * threshold):
            self._score = max(self._score - (1 if self._finding else 3), 0)
            if not self._score:
                self._recover(record)

    def review(self) -> None:
        if self._finding and self._case.gpu_idle_share is not None and not self._is_confirmed:
            if is_wait_hidden(self._case):  # it rested on the log alone, as when a daemon first reads one
                self._case.withdraw(self._finding)
                self._finding, self._score, self._lasted = None, 0, 0.0
            else:
                self._is_confirmed = True
        step, wait = self._case.run.step_seconds, self._case.run.data_seconds
        if self._finding and step and wait and self._case.thresholds.data_bound <= wait / step <= 1:
            self._describe(self._finding, step, wait)

    def _recover(self, record: Record) -> None:
        if self._finding:
            self._case.end_at(self._finding, record)
            if self._lasted < self._case.settings.alerts.condition_settle:
                self._finding.severity = "info"
        self._finding, self._lasted, self._is_confirmed = None, 0.0, False

    @staticmethod
    def _describe(finding: Finding, step: float, wait: float) -> None:
        finding.details.update(data_share=wait / step, data_seconds=wait, step_seconds=step)
        finding.summary = (
            f"{wait / step:.0%} of each step goes to waiting for data: {duration(wait)} of {duration(step)}."
        )
        finding.advice = ADVICE
