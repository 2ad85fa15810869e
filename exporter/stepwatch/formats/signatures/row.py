"""What a row of the table says."""

import re
from dataclasses import dataclass
from enum import IntEnum, auto

MAX_MATCHED = 4000  # characters at each end of a line that a pattern is searched in, which bounds its time


class Weight(IntEnum):
    """How much a message explains. detect/cascade.py picks the cause by it."""

    ECHO = auto()  # says only that something died
    PEER = auto()  # a lost peer or a bare signal: usually the result of something else
    ORDER = auto()  # a person or the clock ended the job, which may have been stuck already
    TIMEOUT = auto()  # a peer never came
    SUSPICION = auto()  # a process died of a signal that gives no reason
    VAGUE = auto()  # the job's own error, but one with many reasons
    OWN = auto()  # the job's own error, or the scheduler's decision
    SPECIFIC = auto()  # names what ran out or broke


# Kinds of row that are no kind of finding.
HARMLESS = "harmless"  # looks like another row's message, and is not
RECOVERED = "recovered"  # the job says that it dealt with the errors so far
PREFACE = "preface"  # what stands above was written last, about the output below
STOPPED = "stopped"  # by a person

Message = str | tuple[str, str]  # a phrase in lower case, and perhaps a pattern that must be found too


@dataclass(frozen=True, eq=False, slots=True)
class Signature:
    phrase: str
    pattern: re.Pattern[str] | None  # its groups `rank`, `local_rank` and `milliseconds` are read
    kind: str
    weight: Weight
    summary: str  # completes "The run ..."
    advice: str  # where the kind's own does not fit
    cause: str | None
    final: bool  # no process goes on after printing it
    general: bool  # any program may print it, so it does not show that a file is a training log
    hint: bool  # it ends nothing, but may explain a death that follows

    def fits(self, line: str) -> bool:
        """For a line that has the phrase."""
        return not self.pattern or bool(self.pattern.search(_head_and_tail(line)))

    def number(self, group: str, line: str) -> int | None:
        match = self.pattern and self.pattern.search(_head_and_tail(line))
        digits = match.groupdict().get(group) if match else None
        return int(digits) if digits else None


def _head_and_tail(line: str) -> str:
    """Launchers put a whole command line before the exit code."""
    return line if len(line) <= 2 * MAX_MATCHED else line[:MAX_MATCHED] + line[-MAX_MATCHED:]


def rows(
    kind: str,
    summary: str,
    *messages: Message,
    weight: Weight = Weight.SPECIFIC,
    advice: str = "",
    cause: str | None = None,
    final: bool = False,
    general: bool = False,
    hint: bool = False,
) -> list[Signature]:
    """Messages that mean the same."""
    pairs = ((message, "") if isinstance(message, str) else message for message in messages)
    return [
        Signature(
            phrase, re.compile(pattern) if pattern else None, kind, weight, summary, advice, cause, final, general, hint
        )
        for phrase, pattern in pairs
    ]
