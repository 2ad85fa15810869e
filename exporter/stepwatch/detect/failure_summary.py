"""Words a failure: one sentence, the first thing to try, and the lines that show it."""

from collections.abc import Sequence

from stepwatch.detect.out_of_memory import has_figures, reason_for
from stepwatch.findings.finding import Finding
from stepwatch.findings.kinds import KINDS
from stepwatch.findings.log import FindingLog
from stepwatch.formats.signatures import Weight
from stepwatch.formats.signatures.crashes import CUT_SHORT, EXCEPTION, LONE_EXCEPTION
from stepwatch.formats.tracebacks import ErrorLine
from stepwatch.runs.cascade import Death, Error, rank_of, silent_rank
from stepwatch.runs.facts import RunFacts
from stepwatch.text.quoting import MASK, quote
from stepwatch.units import duration

MAX_EVIDENCE = 9  # lines

ADVICE = {
    "host_out_of_memory": "Ask for more memory or use fewer loader workers. This is the host's memory, not the GPU's.",
    "disk_full": (
        "Free space or quota on the output volume, and keep fewer checkpoints. The one being written is "
        "probably cut short."
    ),
    "cuda_fault": (
        "Run it again with `CUDA_LAUNCH_BLOCKING=1` to get the true line. A fault that follows the job to other cards "
        "is in the software; one that stays with a card or a driver version is the machine's."
    ),
    "gpu_hardware_fault": "Move the job to another node, and tell the operator which GPU it was on.",
    "loss_nonfinite": "Resume from before the loss began to climb, with a lower learning rate or gradient clipping.",
    "collective_failure": (
        "Find the rank that did not report this error: it died, hung or did other work. "
        "A longer timeout usually only delays the same failure."
    ),
    "preempted": (
        "Nothing is wrong with the code. Resume from the last checkpoint, and save when the scheduler's "
        "warning signal comes."
    ),
    "crash": "Start with the error and the line that raised it. If earlier steps passed it, look at the batch.",
}
_CRASH_AT_START = (
    "Start with the error and the line that raised it. At the start the reason is most often a path, a setting, or "
    "versions of the framework and the code that do not match."
)
_CRASH_IN_LOADER = (
    "The error came from loading a sample. Log the path or index of each, and scan the data for the damaged one."
)
_LOADING = frozenset(("__getitem__", "_worker_loop", "_next_data"))


def describe(finding: Finding, run: RunFacts, findings: FindingLog, death: Death) -> None:
    root, errors = death.root, death.errors
    signature, has_stepped = root.signature, run.last is not None
    finding.kind, finding.severity = signature.kind, KINDS[signature.kind].severity
    finding.path, finding.line, finding.started_at = root.log.file.path, root.line, root.timestamp or root.seen
    rank = rank_of(root, errors)
    finding.details = {key: value for key, value in (("rank", rank), ("cause", signature.cause)) if value is not None}
    finding.advice, clause = signature.advice or _advice(root, has_stepped), ""
    if signature.kind == "gpu_out_of_memory":
        # The figures and the traceback are not always on the line that came first.
        same = [root.what, *(e.what for e in errors if e.signature.kind == signature.kind and e.rank == root.rank)]
        message = next((what.text for what in same if has_figures(what.text)), root.what.text)
        functions = next((what.functions for what in same if what.functions), frozenset())
        details, clause, finding.advice = reason_for(message, functions, has_stepped, signature.advice)
        finding.details.update(details)
    elif root.weight is Weight.TIMEOUT:
        if waited := signature.number("milliseconds", root.what.text):
            clause = f", having waited {duration(waited / 1000)}"
        if (silent := silent_rank(errors)) is not None:
            clause += f"; rank {silent} reported no timeout, so it is probably the one that never came"
    if (growth := _growth_before(run, findings, signature.kind)) and finding.details.get("reason") != "other_process":
        clause, finding.advice = f"{clause}; its memory had been growing", growth.advice
    who = "The run" if rank is None else f"Rank {rank}"
    when = f"after {run.position}" if has_stepped else "before its first step"
    finding.summary = f"{who} {_what_happened(root)} {when}{clause}."
    finding.evidence = _evidence(root, errors)


def _growth_before(run: RunFacts, findings: FindingLog, kind: str) -> Finding | None:
    """The finding of a leak in the memory that ran out, unless that leak had stopped."""
    now = (None, run.records)  # the death itself ends it
    leaks = (leak for leak in findings if leak.kind == "memory_growth" and leak.ended_report in now)
    return next((leak for leak in leaks if kind == f"{leak.details.get('cause')}_out_of_memory"), None)


def _what_happened(root: Error) -> str:
    is_named = root.signature in (EXCEPTION, LONE_EXCEPTION) and root.what.name not in (None, "Exception", "error")
    return f"raised {root.what.name}" if is_named else root.signature.summary


def _advice(root: Error, has_stepped: bool) -> str:
    if root.signature.kind == "crash" and root.what.functions & _LOADING:
        return _CRASH_IN_LOADER
    return (
        _CRASH_AT_START if root.signature.kind == "crash" and not has_stepped else ADVICE.get(root.signature.kind, "")
    )


def _evidence(root: Error, errors: Sequence[Error]) -> list[str]:
    """The user's last frame and the cause, which messages look for in this order. Then each other thing, once."""
    others: dict[str, str] = {}
    for error in errors:
        if error.signature is not CUT_SHORT and error.signature.summary != root.signature.summary:
            others.setdefault(error.signature.summary, quote(error.what.text))
    chained = _exception_lines(root.what.chained) if root.what.chained else []
    return list(dict.fromkeys([*_exception_lines(root.what), *chained, *others.values()]))[:MAX_EVIDENCE]


def _exception_lines(error: ErrorLine) -> list[str]:
    """The frame, if there is one, and the message."""
    lines: list[str] = []
    for text in error.message or [error.text]:
        if lines and MASK in quote(f"{lines[-1]} {text.strip()}") and not lines[-1].endswith(":"):
            break  # the secret may go on, and would not be known without its beginning
        if lines and lines[-1].endswith(":"):
            lines[-1] += f" {text.strip()}"  # by itself, the line only announces the reason
        else:
            lines.append(text.strip())
    return [quote(line) for line in (error.frame, *lines) if line]
