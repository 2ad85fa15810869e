"""From findings to alerts: settling, fixed labels, holding and resolving."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from stepwatch.findings import KINDS, Finding, alert_name

KEEP_RESOLVED = 300.0  # seconds; Alertmanager wants to be told more than once
KEEP_FAILURES, MAX_FAILURES = 7 * 86_400.0, 500  # beyond that, so that a restarted daemon knows them in the logs
NEARLY_DUE = 10.0  # seconds; a repeat that is still settling already keeps its alert from running out
REDISCOVERY = 180.0  # seconds in which a restarted daemon may find a condition again, once it has read the logs
HISTORY_SETTLED = 60.0  # seconds after the start, by which a failure that was already in a log is due
LONGEST_REREADING = 3600.0  # on a busy site, some new log is nearly always being read

Owner = dict[str, str]  # the labels of a run or of the machine


@dataclass
class Alert:
    """Plain data, since it is stored."""

    id: str  # of the finding that began it
    labels: dict[str, str]  # fixed for the episode
    starts_at: float
    summary: str = ""
    advice: str = ""
    evidence: list[str] = field(default_factory=list)
    holds_until: float | None = None
    ends_at: float | None = None

    @property
    def name(self) -> str:
        return alert_name(self.labels["kind"])

    @property
    def notifies(self) -> bool:
        return self.labels["severity"] != "info"

    @property
    def is_withdrawn(self) -> bool:
        """A failure that turned out to be nothing."""
        return self.ends_at is not None and self.holds_until is not None and self.ends_at < self.holds_until

    @property
    def subject(self) -> tuple[str | None, ...]:
        """A later finding with the same subject is a repeat."""
        return _subject(self.labels)


def _subject(labels: dict[str, str]) -> tuple[str | None, ...]:
    gpu = None if "run" in labels else labels.get("uuid")
    # Any other kind's cause is an explanation, which may differ when the same trouble is found again.
    memory = labels.get("cause") if labels["kind"] == "memory_growth" else None
    return labels.get("run"), gpu, labels["kind"], labels["severity"], memory


class AlertTracker:
    """What is published now."""

    def __init__(self) -> None:
        self.firing: dict[str, Alert] = {}
        self.resolved: list[Alert] = []  # oldest first
        self.totals: Counter[str] = Counter(dict.fromkeys(KINDS, 0))
        self._behind: dict[str, list[Finding]] = {}  # the findings that keep each alert up
        self._restored_at = self._reread_at = 0.0
        self._told: set[tuple[object, ...]] = set()  # failures that had come and gone before the restart
        self._held_when_read: dict[str, float] = {}

    def restore(self, alerts: Iterable[Alert], now: float) -> None:
        self._restored_at = self._reread_at = now
        for alert in alerts:
            if alert.ends_at is None:
                self.firing[alert.id] = alert
            else:
                self.resolved.append(alert)
            if alert.holds_until is not None and alert.holds_until <= now and not alert.is_withdrawn:
                self._told |= {(alert.subject, alert.id), (alert.subject, alert.summary)}

    def review(self, now: float, findings: Iterable[tuple[Owner, Finding]], is_complete: bool) -> None:
        """`findings` are all that may be published. `is_complete`: no log's history is still being read."""
        by_finding = {finding.id: key for key, behind in self._behind.items() for finding in behind}
        by_subject = {alert.subject: key for key, alert in self.firing.items()}
        current: dict[str, list[Finding]] = {}
        for owner, finding in findings:
            key = finding.id if finding.id in self.firing else by_finding.get(finding.id)
            if key is None and finding.holds_until and finding.is_due(now + NEARLY_DUE):
                key = by_subject.get(_subject(_labels(owner, finding)))
            if not finding.is_due(now if key is None else max(now, finding.publish_at)):
                continue
            if key is None:
                labels = _labels(owner, finding)
                key = by_subject.get(subject := _subject(labels))
                if key is None:
                    if self._was_told(subject, finding):
                        continue
                    key = by_subject[subject] = self._publish(finding, labels, now)
            current.setdefault(key, []).append(finding)
        if not is_complete and now < self._restored_at + LONGEST_REREADING:
            self._reread_at = now
        for key, alert in list(self.firing.items()):
            if key in current:
                self._update(alert, current[key])
            elif not self._is_held(alert, now):
                alert.ends_at = max(min(now, alert.holds_until or now), alert.starts_at)
                self.resolved.append(self.firing.pop(key))
                self._behind.pop(key, None)
        self._forget_old(now)

    def _was_told(self, subject: tuple[str | None, ...], finding: Finding) -> bool:
        """History is dated by its file, so an old failure looks new if anything was printed after it."""
        if finding.holds_until is None or finding.publish_at >= self._restored_at + HISTORY_SETTLED:
            return False
        if self._told.isdisjoint({(subject, finding.id), (subject, finding.summary)}):
            return False
        # Unless it goes on, as a loss that stays NaN does.
        return finding.holds_until < self._held_when_read.setdefault(finding.id, finding.holds_until) + HISTORY_SETTLED

    def _publish(self, finding: Finding, labels: dict[str, str], now: float) -> str:
        # A condition that comes back is another episode, which must not overlap the first.
        earlier = (alert.ends_at or 0 for alert in self.resolved if alert.id == finding.id)
        self.firing[finding.id] = Alert(finding.id, labels, min(max([finding.publish_at, *earlier]), now))
        self.totals[finding.kind] += 1
        return finding.id

    def _forget_old(self, now: float) -> None:
        older = [alert for alert in self.resolved if now >= (alert.ends_at or 0) + KEEP_RESOLVED]
        failures = [alert for alert in older if alert.holds_until and now < alert.holds_until + KEEP_FAILURES]
        for alert in failures:
            alert.evidence = []  # the bulk of what is stored
        lately = [alert for alert in self.resolved if now < (alert.ends_at or 0) + KEEP_RESOLVED]
        self.resolved = failures[-MAX_FAILURES:] + lately

    def _update(self, alert: Alert, findings: list[Finding]) -> None:
        self._behind[alert.id], latest = findings, findings[-1]
        alert.summary, alert.advice, alert.evidence = latest.summary, latest.advice, latest.evidence
        alert.holds_until = max((finding.holds_until for finding in findings if finding.holds_until), default=None)

    def _is_held(self, alert: Alert, now: float) -> bool:
        """A failure outlives its run, its log and the daemon. It goes early only if it turned out to be nothing."""
        behind = self._behind.get(alert.id)
        if alert.holds_until is not None:
            return now < alert.holds_until and (not behind or any(finding.holds_until for finding in behind))
        return behind is None and now < self._reread_at + REDISCOVERY


def _labels(owner: Owner, finding: Finding) -> dict[str, str]:
    blame = {key: str(finding.details[key]) for key in ("cause", "uuid") if finding.details.get(key)}
    return {"kind": finding.kind, "severity": finding.severity, **blame, **owner}
