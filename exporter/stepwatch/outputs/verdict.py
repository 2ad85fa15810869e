"""Sums a run up in a sentence or two, for people."""

from collections.abc import Sequence

from stepwatch.findings.kinds import SEVERITIES
from stepwatch.units import duration, size
from stepwatch.views import FindingView, RunView

NO_WAIT = 0.02  # of the step; a shorter wait for data is not worth a figure
WORK_SHARES = 0.5, 1.1  # of the step; phases that add up to a share between these account for it
MEMORY_GAP = 1.25  # NVML's figure over the framework's, from which people start to suspect a leak

_ENDINGS = {"finished": "Finished", "stopped": "Stopped by Ctrl-C"}


def worst(findings: Sequence[FindingView]) -> FindingView | None:
    """The active finding that most needs attention; of equals, the latest."""
    active = [finding for finding in reversed(findings) if finding.active and finding.severity != "info"]
    return max(active, key=lambda finding: SEVERITIES.index(finding.severity), default=None)


def verdict(run: RunView) -> str:
    """The summary of the run's worst finding or, if it has none, how the run ended or how it is doing."""
    if finding := worst(run.findings):
        return finding.summary
    if not run.has_stepped:
        return f"{_ENDINGS[run.state]}." if run.state in _ENDINGS else "No training progress in this log."
    if run.state in _ENDINGS:
        return f"{_ENDINGS[run.state]} at {run.position}."
    is_clean = all(finding.severity == "info" for finding in run.findings)
    text = ("Healthy" if is_clean else "Recovered") + (" as far as the log goes" if run.state == "unknown" else "")
    if not (step := run.step_seconds):
        return f"{text}. The log shows no timing; `stepwatch serve` takes it from when the lines arrive."
    text += f": a step takes {duration(step)}{_step_breakdown(run, step)}."
    if run.is_wait_hidden:
        text += " The GPU stays busy during that wait, so a faster loader would gain little."
    if left := run.seconds_left:
        text += f" At this pace it ends {duration(left)} after its last report."
    return f"{text} {gap}" if (gap := memory_gap(run)) else text


def memory_gap(run: RunView) -> str | None:
    """A sentence for those who compare the log's memory figure with nvidia-smi's, where the two differ much."""
    own, charged = run.memory_bytes, max((gpu.memory_bytes or 0 for gpu in run.gpus), default=0)
    if not own or charged < MEMORY_GAP * own:
        return None
    return (
        f"The framework counts {size(own)} of GPU memory and NVML {size(charged)}: the other {size(charged - own)} "
        "are the allocator's cache and the CUDA context, not a leak."
    )


def _step_breakdown(run: RunView, step: float) -> str:
    """A clause that says how the step's time is spent, or "" if the log does not show it."""
    if (wait := run.data_seconds) is not None:
        if wait < NO_WAIT * step:
            return ", with next to no wait for data"
        return f", of which {wait / step:.0%} is the wait for data"
    work = sum(run.phases.values())
    if WORK_SHARES[0] * step < work <= WORK_SHARES[1] * step:
        parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in run.phases.items())
        return f", and computes for {duration(work)} of that ({parts}), so it is not waiting for data"
    return ""
