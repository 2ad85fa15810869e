"""Collects a file's records, each once no later line can add to it."""

from stepwatch.formats.marks import Mark
from stepwatch.formats.record import DetailLevel, Record
from stepwatch.formats.tracebacks import ErrorLine
from stepwatch.runs.counters import StepCounter
from stepwatch.runs.stream import LogStream
from stepwatch.runs.timing import Sample
from stepwatch.text.framing import Line

HELD = 2048  # records; more than there are ranks to come between a line and its sequel


class Transcript:
    def __init__(self) -> None:
        self.records = 0
        self._held: list[tuple[StepCounter, Record]] = []

    def take_complete(self) -> list[Record]:
        complete, self._held = self._held[:-HELD], self._held[-HELD:]
        return [record for _, record in complete]

    def take_all(self) -> list[Record]:
        held, self._held = self._held, []
        return [record for _, record in held]

    def report(self, stream: LogStream, counter: StepCounter, record: Record, sample: Sample | None) -> None:
        before = counter.replaces if counter.records == 1 else None
        # A paste of the Trainer's output may hold many of its figures and only the last frame of its bar.
        is_pasted = before and before.format == "huggingface" and before.records > 1
        if before and before.detail < DetailLevel.FULL and not (counter.position.restarted or is_pasted):
            # What looked like progress was a summary, or the bar that prepared the data.
            self._held = [held for held in self._held if held[0] is not before]
        self.records += 1
        self._held.append((counter, record))

    def figures(self, stream: LogStream, record: Record) -> None:
        """The record that they add to is changed in place."""

    def mark(self, stream: LogStream, mark: Mark, line: Line) -> None:
        """No part of a record."""

    def error(self, stream: LogStream, error: ErrorLine, line: int, rank: int | None) -> None:
        """No part of a record."""
