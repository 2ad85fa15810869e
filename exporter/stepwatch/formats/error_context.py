"""Decides whether a line that holds an error's phrase reports that error, warns of it, or only mentions it."""

import re

_CONTEXT_LENGTH = 400  # characters that are searched before an error's phrase, and as many after its start

_QUOTED = re.compile(
    r"""(?ix)
      \b(?:prompts?|completions?|response|generated|generation|samples?|question|answer|user|assistant|human|text
        |content|instruction|inputs?|outputs?|example|prediction|reference|target|hypothesis|caption|query|decoded)
      (?:[ _]text)?(?:\ \#?\d++)?(?:["']\ ?:\ ?["'\[]|\ ?[:=>]\ *+(?![\d.-]))
    | \b(?:if\ you|in\ case\ of|to\ (?:avoid|prevent)|(?:may|might|can|could)\ (?:cause|lead|result|see|get|run))\b
    | ^\W{0,3}(?:tip|hint|note|help|usage):
    | ^\s*+(?:[#│]|[STHD]-\d++\t)                  # a comment in an echoed script, a table's cell, fairseq's samples
    | ^\++\                                        # a command that `set -x` echoes
    """
)
_WARNING = re.compile(
    r"""(?x)
      Warning:|\b(?:WARN|WARNING|INFO|DEBUG)\b|^[Ww]arning\b|\[warning\]
    | (?:^|[\[\s])[WI]\d{3,8}\ \d|\d:\ [WI]\ |\[[WI]\ |\[NeMo\ [WI]     # glog, TensorFlow, c10, NeMo
    | ^wandb:|failed\ call\ to\ cuInit                                # each goes on without what it could not have
    """
)
_HANDLED = re.compile(
    r"(?i)\b(?:retrying|will retry|trying again|skipping|skipped|falling back|fall(?:s|ing)? ?back to|ignoring"
    r"|(?<!try )(?<!consider )(?<!by )reducing (?:the )?batch|will be decreased)\b"
)


def is_quoted(line: str, column: int) -> bool:
    """Returns whether the phrase that begins at `column` is part of sample text, advice or echoed settings."""
    return bool(_QUOTED.search(line[: min(column, _CONTEXT_LENGTH)]))


def is_warning(line: str, column: int) -> bool:
    """Returns whether the line is logged below the error level, or says how the job handles the error."""
    return bool(
        _WARNING.search(line[: min(column, _CONTEXT_LENGTH)]) or _HANDLED.search(line[: column + _CONTEXT_LENGTH])
    )
