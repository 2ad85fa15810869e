"""Finds the timer that is started once and never reset, and recovers the true figures from it."""

from stepwatch.formats.record import Record
from stepwatch.runs.position import Position

TOLERANCE = 0.35
PROOF = 12  # fitting rises in a row that prove it even when the time has not doubled; a close fit counts for more


class CumulativeTimer:
    __slots__ = ("_began_at", "_evidence", "_misfits", "_suspects", "covers_interval", "is_cumulative", "printed")

    def __init__(self) -> None:
        self.is_cumulative = False
        self.covers_interval = False  # the printed time is reset at each report, not at each step
        self.printed = 0.0
        self._evidence = self._misfits = 0
        self._began_at = 0.0
        self._suspects: list[tuple[Record, float, float | None]] = []  # their printed time, and the true one if so

    def correct(self, record: Record, last: Record | None, printed: float, position: Position) -> float | None:
        """The step's true time, which is also left in the record. None where it cannot be known."""
        before, self.printed = self.printed, printed
        rise, steps = printed - before, position.advance
        # Nearly every report ends here: a clock rises by its own mean step, and a step time by more or not at all.
        if not self.is_cumulative and (
            rise <= 0 or (rise * (record.step or 0) > 2 * printed * steps and not record.timestamp)
        ):
            self._evidence = 0
            return printed
        if last is None or not steps or (position.new_epoch and rise < 0):
            self._evidence = 0
            return _leave(record, printed, None) if self.is_cumulative else printed
        if 0 < rise < printed and (evidence := _evidence(record, last, printed, rise, position)):
            if not self._evidence:
                self._began_at, self._suspects = before, [(last, before, None)]
            self._evidence, self._misfits = self._evidence + evidence, 0
            if not self.is_cumulative:
                return self._suspect(record, printed, rise / steps, steps)
        else:
            self._evidence = 0
            if not self.is_cumulative:
                return printed
            self._misfits += rise <= 0
            self.is_cumulative = self._misfits < 2
        return _leave(record, printed, rise / steps if rise > 0 else None) if self.is_cumulative else printed

    def _suspect(self, record: Record, printed: float, seconds: float, steps: int) -> float | None:
        self._suspects.append((record, printed, seconds))
        rises, growth = len(self._suspects) - 1, printed / self._began_at
        if self._evidence >= PROOF or (rises >= 3 and growth > 2.5) or (rises >= 2 and growth > 10):
            self.is_cumulative = True
            for suspect in self._suspects:
                _leave(*suspect)
            return seconds
        # Within its first reports, a time that has doubled is more likely a clock than a slow step.
        doubled = growth > 1.9 and (record.step or 0) <= 3 * steps and steps > 1
        return _leave(record, printed, seconds) if doubled else printed


def _evidence(record: Record, last: Record, printed: float, rise: float, position: Position) -> int:
    """A clock rises by the time that has passed, which without timestamps is about its own mean step for each step."""
    if record.timestamp and last.timestamp and (gap := record.timestamp - last.timestamp) > (0 if gap % 1 else 3):
        error = abs(rise - gap) / gap
        return 0 if error > TOLERANCE else PROOF if error < 0.1 and position.advance >= 10 and record.vague_time else 1
    share = rise / position.advance / printed
    error = abs(share * ((record.step or 0) + 1) - 1)
    if error > TOLERANCE and record.epoch is not None:
        error = abs(share * ((position.step or 0) + 1) - 1)
    return 0 if error > TOLERANCE else PROOF // 2 if error < 0.03 and record.vague_time else 1


def _leave(record: Record, printed: float, seconds: float | None) -> float | None:
    data = record.data_seconds
    record.step_seconds, record.samples_per_second = seconds, None
    if data is not None and data > (seconds or 0):
        # The wait is counted from the same start, so what lies between the two figures is this step's work.
        record.data_seconds = max(0.0, seconds - (printed - data)) if seconds else None
    return seconds
