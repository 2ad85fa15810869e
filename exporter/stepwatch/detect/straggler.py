"""Does one rank hold the others back? Ranks share a step time, so only their waits for data tell them apart."""

from collections import deque
from statistics import median

from stepwatch.detect.casebook import Casebook
from stepwatch.findings import Finding
from stepwatch.formats.record import Record
from stepwatch.runs.stream import LogStream
from stepwatch.text.quoting import quote
from stepwatch.units import duration

WINDOW = 12  # reports of each rank
LEAST = 8
MAX_RANKS = 1024


class Straggler:
    def __init__(self, case: Casebook) -> None:
        self._case = case
        self._waits: dict[int, deque[float]] = {}
        self._latest: dict[int, tuple[LogStream, Record]] = {}
        self._is_new = False
        self._finding: Finding | None = None

    def add(self, stream: LogStream, record: Record, rank: int, data_seconds: float) -> None:
        if rank in self._waits or len(self._waits) < MAX_RANKS:
            self._waits.setdefault(rank, deque(maxlen=WINDOW)).append(data_seconds)
            self._latest[rank], self._is_new = (stream, record), True

    def review(self) -> None:
        if not self._is_new or len(self._waits) < 2 or not (step := self._case.run.step_seconds):
            return
        self._is_new = False
        waits = {rank: sorted(recent) for rank, recent in self._waits.items() if len(recent) >= LEAST}
        if len(waits) < 2:
            return
        # Its lower quartile against the others' medians: the same rank must be late nearly every time.
        slowest = max(waits, key=lambda rank: waits[rank][len(waits[rank]) // 4])
        mine = waits.pop(slowest)
        others = median(median(recent) for recent in waits.values())
        stream, record = self._latest[slowest]
        threshold = self._case.thresholds.straggler * (0.5 if self._finding else 1)
        if mine[len(mine) // 4] - others > threshold * step and median(mine) > 2 * others:
            finding = self._finding = self._finding or self._case.open_at("straggler", record, stream=stream)
            finding.details.update(rank=slowest, data_seconds=median(mine), others_data_seconds=others)
            finding.evidence = [quote(record.text), quote(self._latest[min(waits)][1].text)]
            finding.summary = (
                f"Rank {slowest} holds the others back: it waits {duration(median(mine))} for data in each "
                f"{duration(step)} step, and they wait {duration(others)}."
            )
            finding.advice = (
                f"Check the node of rank {slowest}: its storage, the CPUs of its loader, and its share of the data."
            )
        elif self._finding:
            self._case.end_at(self._finding, record)
            self._finding = None
