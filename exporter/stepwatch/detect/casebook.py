"""What a run's detectors share: the run, the settings and the findings so far."""

from typing import NamedTuple

from stepwatch.findings import KINDS, Finding, Severity, Source, finding_id
from stepwatch.formats.record import Record
from stepwatch.runs.run import Run
from stepwatch.runs.stream import LogStream
from stepwatch.settings import Settings
from stepwatch.text.quoting import quote

MAX_FINDINGS = 100  # of one run


class Explanation(NamedTuple):
    """A cause that the log cannot show, found on the run's GPUs."""

    cause: str
    uuid: str
    clause: str  # follows a semicolon in the finding's summary
    advice: str


class Casebook:
    def __init__(self, run: Run, settings: Settings) -> None:
        self.run = run
        self.findings: list[Finding] = []
        self.slow_gpu: Explanation | None = None
        self.gpu_idle_share: float | None = None  # of the latest steps; known only if the run has its GPUs to itself
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.settings, self.thresholds = settings, settings.thresholds
        self.rule = settings.rule_for(self.run.name)

    def open(self, kind: str, at: float, *, severity: Severity | None = None, source: Source = "log") -> Finding:
        """A condition that began to hold at `at`, by the daemon's clock."""
        severity = severity or KINDS[kind].severity
        identity = finding_id(self.run.name, self.run.attempt, kind, severity, self.run.records)
        finding = Finding(identity, kind, severity, source, path=self.run.main.file.path, started_at=at)
        finding.report = self.run.records
        finding.publish_at = at + self.settings.alerts.condition_settle
        self.findings.append(finding)
        if len(self.findings) > MAX_FINDINGS:
            self.findings.remove(next((old for old in self.findings if not old.active), self.findings[0]))
        return finding

    def open_at(
        self, kind: str, record: Record, *, severity: Severity | None = None, stream: LogStream | None = None
    ) -> Finding:
        """A condition that this report showed."""
        stream = stream or self.run.stream or self.run.main
        finding = self.open(kind, stream.seen, severity=severity)
        finding.path, finding.line = stream.file.path, record.line
        finding.started_at = self.time_of(record)
        finding.evidence = [quote(record.text)]
        return finding

    def time_of(self, record: Record) -> float | None:
        """A line without a timestamp that was already in the file has no known time."""
        stream = self.run.stream
        return record.timestamp or record.received or (stream.seen if stream and stream.live else None)

    def end_at(self, finding: Finding, record: Record) -> None:
        """This report showed that the condition is over."""
        if finding.active:
            finding.ended_report = self.run.records
        finding.end(self.time_of(record))

    def withdraw(self, finding: Finding) -> None:
        finding.withdraw()
        if finding in self.findings:
            self.findings.remove(finding)

    def active(self, kind: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind == kind and finding.active), None)

    def shown(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind not in self.rule.disable]

    def position(self) -> str:
        """Where the run stands, to follow `at` or `since`."""
        run = self.run
        if run.step is not None:
            return f"step {run.step:,}"
        return f"epoch {run.last.epoch:g}" if run.last and run.last.epoch is not None else f"report {run.records:,}"
