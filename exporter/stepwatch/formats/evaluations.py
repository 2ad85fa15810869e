"""Tells an evaluation's lines from the training's where they are worded alike, by what came before them."""

import re

from stepwatch.formats.generic import Reading
from stepwatch.formats.plans import Role
from stepwatch.formats.record import DetailLevel, Record

MAX_HEADING = 120  # characters of a line that may be an evaluation's heading
BELOW_HEADING = 2  # lines; a loss this close below the heading is the evaluation's
HEADING_PHRASES = ("evaluat", "validat")  # every heading holds one, in lower case

_REPORT = Role.REPORT  # looking up an enum's member is slow
_LAST_WORDS = re.compile(r"(?:evaluation|evaluating|validation|validating)(?: results?| phase| set)?\W*+\Z")
_HEADING = re.compile(rf"(?i)(?:\A|[\]:|>*=#-]|INFO) *+(?:start(?:ing)? |running |begin )?{_LAST_WORDS.pattern}")


class EvaluationFilter:
    """Watches one process's readings."""

    __slots__ = ("_heading_line", "last_report")

    def __init__(self) -> None:
        self.last_report: Record | None = None  # that counts steps; the caller keeps this up to date
        self._heading_line = -BELOW_HEADING

    def note_pause(self, line: str, number: int) -> bool:
        """Notes a line that holds one of HEADING_PHRASES, and returns whether it heads an evaluation."""
        if len(line) > MAX_HEADING or not _LAST_WORDS.search(line.lower()):  # much quicker than the whole pattern
            return False
        if is_heading := _HEADING.search(line) is not None:
            self._heading_line = number
        return is_heading

    def filter(self, role: Role, record: Record, line: str, number: int) -> Reading:
        """Returns a pause in place of an evaluation's line, and any other reading as it is."""
        last = self.last_report if role is _REPORT else None
        is_same_step = last and record.step == last.step and record.epoch in (None, last.epoch)
        if number - self._heading_line <= BELOW_HEADING and (is_same_step or role is Role.FIGURES):
            if record.loss is not None and "train" not in line.lower():
                return Role.PAUSE, Record(held_out_loss=record.loss, timestamp=record.timestamp)
        elif last and _is_pass_without_loss(last, record):
            return Role.PAUSE, Record()
        return role, record


def _is_pass_without_loss(last: Record, record: Record) -> bool:
    """Whether the record is of a loop that reads data and learns nothing, after a training that printed its loss."""
    if last.loss is None or last.is_frame or last.detail is not DetailLevel.FULL:
        return False
    if not (record.loss is None and record.loss_term is None and record.learning_rate is None):
        return False
    # The training's timings may have a line of their own, but then the line with its loss does not have them too.
    is_same_step = (record.epoch, record.step) == (last.epoch, last.step)
    return record.data_seconds is not None and last.data_seconds is not None and not is_same_step
