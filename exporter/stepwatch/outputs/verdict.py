"""A run in a sentence or two, for people."""

from stepwatch.analyzer import RunAnalyzer
from stepwatch.detect.data_bound import is_wait_hidden
from stepwatch.detect.join import memory_gap
from stepwatch.findings import SEVERITIES, Finding
from stepwatch.runs.run import Run
from stepwatch.units import duration

_ENDINGS = {"finished": "Finished", "stopped": "Stopped by Ctrl-C"}


def worst(findings: list[Finding]) -> Finding | None:
    """The active finding that most needs attention; of equals, the latest."""
    active = [finding for finding in reversed(findings) if finding.active and finding.severity != "info"]
    return max(active, key=lambda finding: SEVERITIES.index(finding.severity), default=None)


def verdict(analyzer: RunAnalyzer) -> str:
    run, findings = analyzer.run, analyzer.case.shown()
    if finding := worst(findings):
        return finding.summary
    if not run.last:
        return f"{_ENDINGS[run.state]}." if run.state in _ENDINGS else "No training progress in this log."
    if run.state in _ENDINGS:
        return f"{_ENDINGS[run.state]} at {analyzer.case.position()}."
    is_clean = all(finding.severity == "info" for finding in findings)
    text = ("Healthy" if is_clean else "Recovered") + (" as far as the log goes" if run.state == "unknown" else "")
    if not (step := run.step_seconds):
        return f"{text}. The log shows no timing; `stepwatch serve` takes it from when the lines arrive."
    text += f": a step takes {duration(step)}{_where_it_goes(run, step)}."
    if (run.data_seconds or 0) >= analyzer.case.thresholds.data_bound * step and is_wait_hidden(analyzer.case):
        text += " The GPU stays busy during that wait, so a faster loader would gain little."
    if left := run.seconds_left:
        text += f" At this pace it ends {duration(left)} after its last report."
    return f"{text} {gap}" if (gap := memory_gap(run)) else text


def _where_it_goes(run: Run, step: float) -> str:
    if (wait := run.data_seconds) is not None:
        return (
            ", with next to no wait for data"
            if wait < 0.02 * step
            else f", of which {wait / step:.0%} is the wait for data"
        )
    work = sum(run.phases.values())
    if 0.5 * step < work <= 1.1 * step:
        parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in run.phases.items())
        return f", and computes for {duration(work)} of that ({parts}), so it is not waiting for data"
    return ""
