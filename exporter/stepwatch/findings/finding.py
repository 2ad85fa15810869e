"""One episode of trouble."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from stepwatch.findings.kinds import Severity, Source


@dataclass(slots=True, eq=False)
class Finding:
    """A condition lasts while it is active, as a slowdown does. A failure happens once, and is held for a time.

    A run's findings are stored under these field names, so they must not change.
    """

    id: str
    kind: str
    severity: Severity
    source: Source = "log"

    # Its detector keeps these up to date.
    summary: str = ""  # one sentence with the numbers; quotes no log text
    # A failure's own text, already masked. It is log text, so only an output that may quote adds it to the summary.
    error: str = ""
    advice: str = ""  # the first thing to try
    evidence: list[str] = field(default_factory=list)  # quoted lines, already masked
    details: dict[str, Any] = field(default_factory=dict)  # `cause` and `uuid` are labels; the rest are numbers
    path: str | None = None
    line: int | None = None
    started_at: float | None = None
    report: int | None = None  # the run's count of reports when it was raised, which places it on a chart
    attempt: int | None = None  # of the run, when it was raised

    # Only the FindingLog changes these.
    subject: Hashable = None  # by which it can be looked up while it is active
    active: bool = True
    has_recovered: bool = False  # the trouble was seen to end; otherwise it ended with its run or its attempt
    ended_at: float | None = None
    ended_report: int | None = None
    publish_at: float = inf  # when it will have settled
    holds_until: float | None = None  # None for a condition

    def is_due(self, now: float) -> bool:
        """Whether it should be published at this moment."""
        return self.publish_at <= now and (self.active if self.holds_until is None else now < self.holds_until)
