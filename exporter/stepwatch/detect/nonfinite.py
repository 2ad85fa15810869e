"""Is the loss NaN or infinite, however the trainer disguises it?"""

from math import isfinite

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding
from stepwatch.formats.record import Record
from stepwatch.runs.stream import LogStream

LASTING = 3  # reports; fewer are a batch that overflowed and was skipped

ADVICE = (
    "Nothing is being learnt from here on. Resume from a checkpoint before the loss began to climb, with a lower "
    "learning rate or gradient clipping, and check the inputs for NaN."
)


class NonFiniteLoss:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self.finding: Finding | None = None
        self._first: Record | None = None
        self._latest: Record | None = None
        self._reports = 0
        self._finite = 0.0

    def add(self, stream: LogStream, record: Record) -> None:
        loss = record.loss if record.loss is not None else record.loss_term
        if loss and isfinite(loss):
            self._finite = loss
            if self._first and (record.rank, record.counter_key) == (self._first.rank, self._first.counter_key):
                self._recover(record)
        elif disguise := self._disguise(record, loss):
            self._raise(stream, record, disguise)

    def _disguise(self, record: Record, loss: float | None) -> str | None:
        if loss is None:
            # Megatron-LM leaves the loss out of a report whose steps were all skipped.
            is_stuck = record.skipped_steps and record.loss_scale is not None and record.loss_scale <= 1
            return "overflows at every step, with the loss scale at its minimum," if is_stuck else None
        if loss:
            return "is infinite" if loss == loss else "is NaN"
        if record.gradient_norm is not None:
            return None if isfinite(record.gradient_norm) else "is NaN, which the trainer prints as 0,"
        # Hugging Face Trainer leaves NaN out of its mean, and older releases print no gradient norm.
        return "is NaN, which the trainer prints as 0," if record.beside_bar and (self._finite > 0.05) else None

    def _raise(self, stream: LogStream, record: Record, disguise: str) -> None:
        if record is self._latest:
            return
        self._latest, self._reports = record, self._reports + 1
        alerts = self._case.settings.alerts
        if not self.finding:
            self._first, self.finding = record, self._case.open_at("loss_nonfinite", record, stream=stream)
            where = (
                f"epoch {record.epoch:g}" if record.step is None and record.epoch is not None else self._case.position()
            )
            self.finding.summary, self.finding.advice = f"The loss {disguise} since {where}.", ADVICE
            self.finding.details.update({} if record.rank is None else {"rank": record.rank})
            self.finding.publish_at = stream.seen + max(
                alerts.failure_settle, LASTING * (self._case.run.report_gap or 0)
            )
        if self._reports == LASTING:
            self.finding.publish_at = min(self.finding.publish_at, stream.seen + alerts.failure_settle)
        # It outlasts the run, which may well go on to its normal end.
        self.finding.holds_until = stream.seen + max(
            alerts.failure_hold, 2 * LASTING * (self._case.run.report_gap or 0)
        )

    def _recover(self, record: Record) -> None:
        if self.finding and self._reports < LASTING:
            self._case.withdraw(self.finding)
        elif self.finding:
            self.finding.holds_until = None
            self._case.end_at(self.finding, record)
        self.finding = self._first = self._latest = None
        self._reports = 0
