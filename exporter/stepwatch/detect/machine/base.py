"""What every detector of the machine is given."""

from collections.abc import Hashable
from typing import NamedTuple

from stepwatch.detect.detector import Detector
from stepwatch.findings.finding import Finding
from stepwatch.findings.kinds import KINDS, Severity, Source
from stepwatch.findings.log import FindingLog
from stepwatch.gpus.machine import Machine


class MachineContext(NamedTuple):
    machine: Machine
    findings: FindingLog


class MachineDetector(Detector):
    def __init__(self, context: MachineContext) -> None:
        self.machine, self.findings = context

    def get_or_open(
        self, subject: Hashable, kind: str, source: Source, at: float | None, severity: Severity | None = None
    ) -> Finding:
        """The subject's active finding, or a new one that began at `at`."""
        if finding := self.findings.get(subject):
            return finding
        # Episodes in a kernel log without dates are told apart by their order.
        identity = self.machine.settings.host, subject, severity, at, None if at else len(self.findings)
        finding = self.findings.open(identity, kind, severity or KINDS[kind].severity, source, subject)
        finding.started_at = at
        return finding

    def end(self, subject: Hashable, at: float | None, has_recovered: bool = True) -> None:
        """`has_recovered` is false where the trouble can merely no longer be seen."""
        (self.findings.recover if has_recovered else self.findings.end)(self.findings.get(subject), at)

    def subjects(self, topic: str) -> list[tuple[str, str]]:
        """The subjects of the active findings about single GPUs, each of which is this topic and a GPU's key."""
        subjects = (finding.subject for finding in self.findings if finding.active)
        return [subject for subject in subjects if isinstance(subject, tuple) and subject[0] == topic]

    def end_for_unlisted_gpus(self, topic: str, now: float) -> None:
        listed = {gpu.key for gpu in self.machine.gpus.values()}
        for subject in self.subjects(topic):
            if subject[1] not in listed:
                self.end(subject, now, has_recovered=False)
