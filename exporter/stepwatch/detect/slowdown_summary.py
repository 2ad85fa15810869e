"""Words a slowdown: how much slower, since when, and which part of the step grew."""

from typing import NamedTuple

from stepwatch.detect.baseline import Level
from stepwatch.findings.finding import Finding
from stepwatch.runs.facts import RunFacts
from stepwatch.runs.readings import SlowGpu
from stepwatch.units import duration

DATA_SHARE = 0.5  # of the growth; if the wait for data accounts for more, it is the cause
PHASE_SHARE = 0.15  # of the growth, from which a phase is worth naming

ADVICE = {
    "data": "Look at the input first: slower storage, a cold cache, or loader workers that now share their CPUs.",
    "compute": (
        "The input is not the cause. Check the GPU's temperature and clocks, other processes on the card, "
        "and anything that the loop adds to at every step."
    ),
    "unknown": (
        "Compare GPU utilisation with earlier: if it fell, look at the input or the network; "
        "if it stayed high, at the GPU's clocks and at other processes on the card."
    ),
}
_RAMP_ADVICE = (
    "Many models do more work per step as they learn (more proposals, longer sequences) and then level off. "
    "Nothing needs doing unless it keeps rising, which will be reported."
)
_WOBBLE_ADVICE = (
    "This run's speed has wandered by about as much before. Nothing needs doing unless it grows or lasts, "
    "which will be reported."
)
_SLOWER_ATTEMPT_ADVICE = (
    "If the settings are the same, the job may have been given a slower node or colder storage: compare the two."
)


class Explanation(NamedTuple):
    cause: str
    clause: str  # follows a semicolon in the summary
    advice: str
    uuid: str | None = None  # of the GPU that is to blame


def describe(finding: Finding, run: RunFacts, unit: str, before: Level, now: Level, is_gradual: bool = False) -> None:
    """`unit` is what was timed: `step` or `epoch`. `is_gradual`: it has been slowing since its first steps."""
    is_ramp = is_gradual and finding.severity == "info"
    cause, clause, advice, uuid = _explain(before, now, None if is_ramp else run.slow_gpu)
    ratio = now.seconds / before.seconds
    finding.details |= {"cause": cause, "ratio": ratio, f"{unit}_seconds": now.seconds}
    finding.details["baseline_seconds"] = before.seconds
    if uuid:
        finding.details["uuid"] = uuid
    step = finding.details.get("since_step")
    since = "gradually since the first steps" if is_gradual else "lately" if step is None else f"since step {step:,}"
    summary = (
        f"{unit.title()}s have slowed by {ratio - 1:.0%} {since}, "
        f"from {duration(before.seconds)} to {duration(now.seconds)}"
    )
    if run.steps_left and unit == "step":
        finding.details["added_seconds"] = added = run.steps_left * (now.seconds - before.seconds)
        summary += f", which adds {duration(added)} to the time left"
    finding.summary = f"{summary}; {clause}." if clause else f"{summary}."
    finding.advice = _RAMP_ADVICE if is_ramp and cause != "data" else advice
    if finding.severity == "info" and not is_ramp:
        finding.advice = _WOBBLE_ADVICE


def describe_slower_attempt(finding: Finding, before: float, seconds: float) -> None:
    finding.details.update(cause="unknown", ratio=seconds / before, step_seconds=seconds, baseline_seconds=before)
    finding.summary = (
        f"This attempt is {seconds / before - 1:.0%} slower than the last: "
        f"{duration(seconds)} a step against {duration(before)}."
    )
    finding.advice = _SLOWER_ATTEMPT_ADVICE


def _explain(before: Level, now: Level, gpu: SlowGpu | None) -> Explanation:
    growth = now.seconds - before.seconds
    waits = None if before.data_seconds is None or now.data_seconds is None else (before.data_seconds, now.data_seconds)
    if waits and waits[1] - waits[0] > DATA_SHARE * growth:
        clause = f"the wait for data grew from {duration(waits[0])} to {duration(waits[1])}"
        return Explanation("data", clause, ADVICE["data"])
    if gpu:
        return Explanation(gpu.cause, gpu.clause, gpu.advice, gpu.uuid)
    earlier = before.phases or {}
    grown = [
        f"{name} by {duration(seconds - earlier[name])}"
        for name, seconds in (now.phases or {}).items()
        if name in earlier and seconds - earlier[name] > PHASE_SHARE * growth
    ]
    if grown:
        clause = f"it is the work that grew ({', '.join(grown)}){', not the wait for data' if waits else ''}"
        return Explanation("compute", clause, ADVICE["compute"])
    if waits:
        return Explanation("compute", f"the wait for data is still {duration(waits[1])}", ADVICE["compute"])
    return Explanation("unknown", "", ADVICE["unknown"])
