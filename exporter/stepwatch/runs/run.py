"""What is known about one job."""

import statistics
from collections import deque
from dataclasses import dataclass
from math import isfinite
from typing import Literal

from stepwatch.formats.record import DetailLevel, Record
from stepwatch.runs.counters import StepCounter
from stepwatch.runs.history import History
from stepwatch.runs.stream import LogStream
from stepwatch.runs.timing import Sample
from stepwatch.stats import middle

State = Literal["starting", "running", "finished", "failed", "stopped", "unknown"]
STATES: tuple[State, ...] = ("starting", "running", "finished", "failed", "stopped", "unknown")
ENDINGS: tuple[State, ...] = ("finished", "failed", "stopped")

RECENT = 12  # samples behind the current step time
OPENING = 200  # losses kept, by which a JSON or CSV copy of the log is recognised


@dataclass(frozen=True, slots=True)
class ProcessReading:
    """The job's processes on this machine, at one moment. No pids means that all have gone."""

    at: float
    pids: frozenset[int]
    cpu_seconds: float  # never falls, so it includes processes that have ended
    io_bytes: int
    resident_bytes: int
    room_bytes: int | None = None  # until the machine or their cgroup has no memory left
    cores: float = 0.0  # in use since the previous reading
    worker_cores: float = 0.0  # of those, by forked copies of their parent, as data loaders are
    is_stopped: bool = False  # by SIGSTOP or a debugger
    is_buffered: bool = False  # Python writes the log as its standard output, with buffering on
    labels: tuple[tuple[str, str], ...] = ()
    is_opaque: bool = False  # their I/O cannot be seen, so `io_bytes` means nothing


@dataclass(frozen=True, slots=True)
class GpuUse:
    """A GPU that the run is on."""

    uuid: str
    index: int
    memory_bytes: int | None = None  # what NVML charges the run's processes
    total_bytes: int | None = None
    utilization: float | None = None  # of the whole card, lately
    is_spinning: bool = False  # fully busy and moving no memory, as a kernel that waits for a peer is


class Run:
    def __init__(self, name: str) -> None:
        self.name = name
        self.streams: dict[str, LogStream] = {}
        self.copies: list[str] = []  # paths of JSON or CSV logs of the same steps
        self.state: State = "starting"
        self.root_cause: str | None = None
        self.attempt = 1
        self.history_complete = True
        self.counter: StepCounter | None = None  # the reports that the metrics follow
        self.stream: LogStream | None = None  # and their file
        self.last: Record | None = None  # of this attempt
        self.said_finished = False
        self.figures: Record | None = None  # the latest line with a loss, which a bar's frames may lack
        self.samples: deque[Sample] = deque(maxlen=RECENT)
        self.baseline_seconds: float | None = None
        self.history = History()
        self.opening: dict[float, float] = {}
        self.reported_at: float | None = None  # by the daemon's clock
        self.alive_at = 0.0  # likewise: the last report, evaluation or checkpoint
        self.processes: ProcessReading | None = None  # None while none has been seen
        self.known_pids: frozenset[int] = frozenset()  # the last that were seen alive
        self.log_tail = b""  # the end of what was last written
        self.is_unlinked = False  # its log was deleted or moved, so it may be writing where we cannot see
        self.gpus: tuple[GpuUse, ...] = ()
        self._earlier_records = 0

    def is_led_by(self, stream: LogStream, counter: StepCounter) -> bool:
        """Whether the metrics should follow this counter from now on."""
        if self.counter is None or self.stream is None or counter.replaces is self.counter:
            return True
        return _standing(stream, counter) < _standing(self.stream, self.counter)

    def follow(self, stream: LogStream, counter: StepCounter, goes_on: bool) -> None:
        """`goes_on`: the counter is the next attempt's. Otherwise it is a better account of the same one."""
        if goes_on and self.counter:
            self._earlier_records += self.counter.records
        elif not goes_on:
            self.history, self.opening, self.last = History(), {}, None
        self.stream, self.counter = stream, counter
        self.samples.clear()

    def restart(self) -> None:
        self.attempt += 1
        self.last = self.figures = self.baseline_seconds = self.root_cause = None
        self.said_finished = False
        self.samples.clear()

    def come_after(self, earlier: "Run") -> None:
        self.attempt += earlier.attempt
        self._earlier_records += earlier.records

    def add(self, counter: StepCounter, record: Record, sample: Sample | None) -> None:
        self.last, self.said_finished = record, False
        if sample:
            self.samples.append(sample)
        if record.loss is not None:
            self.figures = record
            if len(self.opening) < OPENING:
                self.note_loss(record, record.loss)
        if counter.records + self._earlier_records >= self.history.due:
            latest = sample or counter.clock.latest
            self.history.add(
                self.records,
                self.step if record.step is not None else record.epoch,
                latest.seconds if latest else None,
                self.baseline_seconds,
                latest.data_seconds if latest else record.data_seconds,
                self.loss,
                record.memory_bytes or None,
            )

    def note_loss(self, record: Record, loss: float) -> None:
        self.figures = record
        if len(self.opening) < OPENING and record is self.last and isfinite(loss):
            self.opening[self.step or record.epoch or 0] = loss

    @property
    def main(self) -> LogStream:
        return min(self.streams.values(), key=lambda stream: stream.file.precedence)

    @property
    def files(self) -> list[str]:
        files = sorted((stream.file for stream in self.streams.values()), key=lambda file: file.precedence)
        return [file.path for file in files] + self.copies

    @property
    def labels(self) -> dict[str, str]:
        """Its pod or Slurm job, where known."""
        named = {key: value for stream in self.streams.values() for key, value in stream.file.labels}
        return dict(self.processes.labels if self.processes else ()) | named  # which every daemon can see

    @property
    def written_at(self) -> float:
        return max(stream.seen for stream in self.streams.values())

    @property
    def is_training(self) -> bool:
        """A lone summary line or JSON object is as likely a result as a report."""
        counter, stream = self.counter, self.stream
        if (
            counter
            and stream
            and (self.records > 1 or (counter.detail > DetailLevel.EPOCH and not stream.file.path.endswith(".json")))
        ):
            return True
        return any(stream.is_training and not stream.file.is_table for stream in self.streams.values())

    @property
    def is_over(self) -> bool:
        return self.state not in ("starting", "running")

    @property
    def has_finished(self) -> bool:
        return self.said_finished or self.share_done == 1

    @property
    def has_processes(self) -> bool:
        """Some of its processes were alive at the last reading."""
        return bool(self.processes and self.processes.pids)

    @property
    def is_gone(self) -> bool:
        """Its processes were seen, and have all ended."""
        return self.processes is not None and not self.processes.pids

    @property
    def records(self) -> int:
        return self._earlier_records + (self.counter.records if self.counter else 0)

    @property
    def format(self) -> str | None:
        return self.counter.format if self.counter else None

    @property
    def phases(self) -> dict[str, float]:
        return (self.last and self.last.phases) or {}

    @property
    def step(self) -> int | None:
        return self.counter.position.step if self.counter else None

    @property
    def planned_steps(self) -> int | None:
        return self.counter.position.total_steps if self.counter else None

    @property
    def share_done(self) -> float | None:
        return self.counter.position.share_done if self.counter and self.last else None

    @property
    def loss(self) -> float | None:
        return self.figures.loss if self.figures else None

    def figure(self, name: str) -> float | None:
        """From the last report, or from the line beside it. Zero means that it was rounded away."""
        return getattr(self.last, name, None) or getattr(self.figures, name, None) or None

    @property
    def step_seconds(self) -> float | None:
        return middle([sample.seconds for sample in self.samples]) if self.samples else None

    @property
    def data_seconds(self) -> float | None:
        waits = [sample.data_seconds for sample in self.samples if sample.data_seconds is not None]
        return middle(waits) if waits else self.last.data_seconds if self.last else None

    @property
    def median_step_seconds(self) -> float | None:
        if not (times := self.history.column("step_seconds")):
            return self.step_seconds
        return statistics.median(times) if self.basis == "printed" else middle(times)

    @property
    def basis(self) -> str | None:
        """Where the step time comes from: `printed`, `timestamps` or `arrival`."""
        return self.samples[-1].basis if self.samples else None

    @property
    def report_gap(self) -> float | None:
        """The usual time from one report to the next."""
        step_seconds = self.step_seconds
        return (
            step_seconds * (self.counter.position.stride or self.counter.position.advance or 1)
            if step_seconds and self.counter
            else None
        )

    @property
    def steps_left(self) -> float | None:
        planned, step, usual = self.planned_steps, self.step, self.baseline_seconds or self.step_seconds
        if planned and step is not None:
            return planned - step
        return self.last.eta_seconds / usual if self.last and self.last.eta_seconds is not None and usual else None

    @property
    def seconds_left(self) -> float | None:
        """At the current pace. A printed estimate usually rests on the whole run's mean, so it comes second."""
        planned, step, step_seconds = self.planned_steps, self.step, self.step_seconds
        if planned and step is not None and step_seconds:
            return (planned - step) * step_seconds
        if not (self.counter and self.last):
            return None
        by_epochs = self.counter.epochs.seconds_left(self.counter.position)
        return self.last.eta_seconds if by_epochs is None else by_epochs

    @property
    def expected_end(self) -> float | None:
        left = self.seconds_left
        return self.reported_at + left if self.reported_at and left is not None and not self.is_over else None


def _standing(stream: LogStream, counter: StepCounter) -> tuple[int, bool, int, bool, int]:
    file = stream.file
    return -file.generation, counter.detail == DetailLevel.EPOCH, counter.rank or 0, file.is_table, -counter.detail
