"""Collects a file's records for `parse`, and hands each out once no later line can add to it."""

from stepwatch.formats.record import DetailLevel, Record
from stepwatch.runs.counter import StepCounter
from stepwatch.runs.events import LogEvent, Report

HELD = 2048  # records; more than there are ranks to come between a line and its sequel


class Transcript:
    def __init__(self) -> None:
        self.records = 0
        self._held: list[tuple[StepCounter, Record]] = []

    def add(self, event: LogEvent) -> None:
        """Only reports matter: figures that add to one change its record in place."""
        if not isinstance(event, Report):
            return
        counter = event.counter
        before = counter.replaces if counter.records == 1 else None
        # A paste of the Trainer's output may hold many of its figures and only the last frame of its bar.
        is_pasted = before and before.format == "huggingface" and before.records > 1
        if before and before.detail < DetailLevel.FULL and not (counter.position.restarted or is_pasted):
            # What looked like progress was a summary, or the bar that prepared the data.
            self._held = [held for held in self._held if held[0] is not before]
        self.records += 1
        self._held.append((counter, event.record))

    def take_complete(self) -> list[Record]:
        complete, self._held = self._held[:-HELD], self._held[-HELD:]
        return [record for _, record in complete]

    def take_all(self) -> list[Record]:
        held, self._held = self._held, []
        return [record for _, record in held]
