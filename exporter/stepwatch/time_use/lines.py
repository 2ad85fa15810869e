"""Turns the lines that a log has printed between its reports into signs."""

import re

from stepwatch.runs.log_state import LogState
from stepwatch.text.quoting import mask
from stepwatch.text.timestamps import Timestamps, find_timestamp
from stepwatch.time_use.moments import Moment, layout_of
from stepwatch.time_use.signs import Sign, add_sign, shape_of, signs_of

STAMP_WITHIN = 80  # characters from the start of a line; a date further on is more likely part of the message
STAMP_IN_ERROR = 300  # the same in an error, since a scheduler gives the time in mid-sentence
MAX_LINES = 192  # that are read at once; of more, a third from each end and an even spread of the rest
OPENING_LINES = 3  # of a run, by which its next attempt is recognised

Line = tuple[str, float | None]  # its text, and when a container runtime received it

_MAY_MATTER = re.compile(r":\d\d:|(?i:sav|val|resum)")
_BEFORE_BAR = re.compile("Total optimization steps|Number of trainable parameters")  # Hugging Face's Trainer
_RECURS = re.compile(r"(?i)epoch|step|iter")
_WORD = re.compile(r"[^\W\d]{3}")


class LineReader:
    def __init__(self) -> None:
        self.opening: list[str] = []  # the shapes of the run's first lines
        self.before_bar: Moment | None = None  # of the latest line that a trainer prints as it draws its bar

    def read(self, log: LogState, signs: list[Sign], is_opening: bool, report_text: str = "") -> None:
        """Takes the log's waiting lines, other than a report's own. `is_opening`: the run has yet to take a step."""
        if not log.other_lines:
            return
        timestamps = log.copy_timestamps()
        for text, received in self._thinned(log.other_lines):
            if text and text is not report_text:
                moment, message = _dated((text, received), log, timestamps, STAMP_WITHIN)
                for sign in signs_of(message, moment):
                    add_sign(signs, self._by_shape(sign, message, is_opening))
                if moment.stamped_at and _BEFORE_BAR.search(message):
                    self.before_bar = moment._replace(arrived_at=None)
        log.other_lines.clear()

    def _by_shape(self, sign: Sign, message: str, is_opening: bool) -> Sign:
        if sign.use or not sign.moment.is_timed:
            return sign
        if (shape := shape_of(message)) in self.opening:
            return sign._replace(kind="launch" if shape == self.opening[0] else "start")
        is_wanted = is_opening and len(self.opening) < OPENING_LINES and _WORD.search(shape)
        if is_wanted and not _RECURS.search(shape) and mask(message) == message:  # these lines are stored
            self.opening.append(shape)
        return sign

    def _thinned(self, lines: list[Line]) -> list[Line]:
        if len(lines) <= MAX_LINES:
            return lines
        edge = MAX_LINES // 3
        middle = [line for line in lines[edge:-edge] if line[1] or _MAY_MATTER.search(line[0], 0, STAMP_WITHIN)]
        every, first_line = len(middle) // edge + 1, max(self.opening[0].split("0"), key=len) if self.opening else "\n"
        # The line above a launch is the last of the attempt before.
        launches = {i + above for i, (text, _) in enumerate(middle) if first_line in text for above in (-1, 0)}
        launches = launches if len(launches) <= edge else set()
        return [*lines[:edge], *(one for i, one in enumerate(middle) if not i % every or i in launches), *lines[-edge:]]


def layout_in(text: str) -> str:
    stamp = find_timestamp(text[:STAMP_WITHIN])
    return layout_of(stamp[0]) if stamp else ""


def moment_of_error(log: LogState) -> Moment:
    """Of the line that has just been read."""
    line = log.other_lines[-1] if log.other_lines else ("", None)
    return _dated(line, log, log.copy_timestamps(), STAMP_IN_ERROR)[0]


def _dated(line: Line, log: LogState, timestamps: Timestamps, within: int) -> tuple[Moment, str]:
    """When the line was written, and its text without the timestamp."""
    text, received = line
    arrived_at = received or (log.seen if log.live else None)
    if not (stamp := find_timestamp(text[:within])):
        return Moment(None, arrived_at), text
    wall = timestamps.read(stamp[0])
    moment = Moment(wall and wall - log.wall_offset, arrived_at, None, layout_of(stamp[0]))
    return moment, text[: stamp.start()] + text[stamp.end() :]
