"""Defines what is known about one error in a log."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stepwatch.formats.signatures import Signature


class Clue(NamedTuple):
    """Another program's own complaint, near an error that says only that the program failed."""

    text: str
    line: int
    is_build: bool  # it is a compiler's or a linker's


@dataclass(slots=True)
class ErrorLine:
    """Describes one log line that reports an error."""

    signature: Signature
    text: str
    is_training: bool = False  # a training framework or a GPU is involved
    is_hint: bool = False  # it ends nothing, but may explain a death that follows
    raised: bool = False  # it is a traceback's exception
    uncaught: bool = False  # its traceback began at the top of the main program
    is_probe: bool = False  # it was caught by code that only tests whether something can be imported
    name: str | None = None  # the exception's class
    continues: bool = False  # it is a later line of an exception's message
    frame: str | None = None  # the innermost line of the user's own code, as Python prints one
    message: list[str] = field(default_factory=list)  # the exception from its name on, to which later lines are added
    chained: "ErrorLine | None" = None  # the other end of its chain of exceptions
    functions: frozenset[str] = frozenset()  # the functions that the traceback passed through
    script: str = ""  # the path in its traceback's first frame
    traceback_lines: int = 0  # that came above it
    clue: Clue | None = None

    @property
    def message_length(self) -> int:
        """In lines, with its chain and its clue. It may grow after the error has been handed out."""
        return len(self.message) + (len(self.chained.message) if self.chained else 0) + bool(self.clue)

    @property
    def is_sure(self) -> bool:
        """True if a process certainly died of this error."""
        return not self.is_hint and (self.signature.final or self.uncaught)
