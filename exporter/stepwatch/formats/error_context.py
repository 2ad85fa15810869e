"""Decides whether a line that holds an error's phrase reports that error, warns of it, or only mentions it."""

from stepwatch.text.lazy_pattern import LazyPattern

_CONTEXT_LENGTH = 400  # characters that are searched before an error's phrase, and as many after its start

_QUOTED = LazyPattern(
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
_WARNING = LazyPattern(
    r"""(?x)
      Warning:|\b(?:WARN|WARNING|INFO|DEBUG)\b|^[Ww]arning\b|\[warning\]
    | (?:^|[\[\s])[WI]\d{3,8}\ \d|\d:\ [WI]\ |\[[WI]\ |\[NeMo\ [WI]     # glog, TensorFlow, c10, NeMo
    | ^wandb:|failed\ call\ to\ cuInit                                # each goes on without what it could not have
    """
)
_HANDLED = LazyPattern(
    r"(?i)\b(?:retrying|will retry|trying again|skipping|skipped|falling back|fall(?:s|ing)? ?back to|ignoring"
    r"|(?<!try )(?<!consider )(?<!by )reducing (?:the )?batch|will be decreased)\b"
)
# What a handler says just above or below the traceback that it prints.
_GOES_ON = (
    r"(?:retrying|will retry|trying again|skipping|skipped|falling back|ignoring|continuing"
    r"|(?:will be|is|was) (?:skipped|ignored))\b"
)
_PLAYS_DOWN = LazyPattern(rf"\bWARN(?:ING)?\b|\[W |(?i:\b{_GOES_ON})")
_NAMES_FAILURE = LazyPattern(r"(?i)\b(?:error|exception|fail\w*|unable|could ?n[o']t|cannot|not available)\b")
# The word begins a sentence or a clause, since an exception's own message may advise skipping something.
_SAYS_IT_GOES_ON = LazyPattern(rf"(?i)(?:^|[\]:|,;.-] +){_GOES_ON}")


def announces_handling(line: str) -> bool:
    """Returns whether a traceback directly below this line is logged as a warning, or as something that is handled."""
    line = line[:_CONTEXT_LENGTH]
    return bool(_PLAYS_DOWN.search(line) and _NAMES_FAILURE.search(line)) and "Warning:" not in line


def says_it_goes_on(line: str) -> bool:
    """Returns whether a line directly below a traceback says that the job handles the exception."""
    return bool(_SAYS_IT_GOES_ON.search(line[:_CONTEXT_LENGTH])) and not line.startswith("wandb:")


def is_quoted(line: str, column: int) -> bool:
    """Returns whether the phrase that begins at `column` is part of sample text, advice or echoed settings."""
    return bool(_QUOTED.search(line[: min(column, _CONTEXT_LENGTH)]))


def is_warning(line: str, column: int) -> bool:
    """Returns whether the line is logged below the error level, or says how the job handles the error."""
    return bool(
        _WARNING.search(line[: min(column, _CONTEXT_LENGTH)]) or _HANDLED.search(line[: column + _CONTEXT_LENGTH])
    )
