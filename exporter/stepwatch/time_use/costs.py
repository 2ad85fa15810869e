"""Says in each finding what it has cost. Detectors of slow steps and stalls give their own time; this adds the rest."""

from collections.abc import Callable, Iterable
from functools import cache

from stepwatch.detect.base import FAILURE, VANISHED
from stepwatch.findings.finding import Finding
from stepwatch.runs.facts import RunFacts
from stepwatch.runs.job_size import gpu_count_of
from stepwatch.time_use.books import Books

_SPOIL_THE_STEPS = ("loss_nonfinite", "loss_diverged")


def write_costs(findings: Iterable[Finding], run: RunFacts, books: Callable[[], Books]) -> None:
    """`books` is called only if it is needed."""
    books, gpus = cache(books), gpu_count_of(run)
    for finding in findings:
        if finding.subject in (FAILURE, VANISHED):
            _set(finding, "lost_seconds", _cost_of_failure(finding, run, books()))
        elif finding.kind in _SPOIL_THE_STEPS and finding.started_at and (end := _end_of(finding, run)):
            _set(finding, "lost_seconds", end - finding.started_at)
        if gpus:
            _set(finding, "lost_gpu_seconds", gpus * finding.details.get("lost_seconds", 0.0))


def _cost_of_failure(finding: Finding, run: RunFacts, books: Books) -> float:
    """The downtime, start-up and redone steps that followed it. Until then, the steps since the last checkpoint."""
    if finding.attempt in books.restart_costs:
        return books.restart_costs[finding.attempt]
    if finding.attempt != run.attempt:
        return float(finding.details.get("lost_seconds", 0.0))  # it is older than the costs that are kept
    return books.kept_seconds - books.saved_seconds if run.last and books.saved_seconds is not None else 0.0


def _end_of(finding: Finding, run: RunFacts) -> float | None:
    """The last report while it held, if this is the attempt in which it did."""
    if finding.has_recovered:
        return finding.ended_at
    if finding.attempt != run.attempt or not (run.last and run.log):
        return None
    return run.log.time_of(run.last.timestamp or run.last.received) if not run.log.is_news else run.reported_at


def _set(finding: Finding, key: str, seconds: float) -> None:
    if seconds > 0:
        finding.details[key] = seconds
    else:
        finding.details.pop(key, None)
