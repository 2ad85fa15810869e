"""What is known about one run. Detectors read these facts, and only `Run.apply` changes them."""

from collections import deque
from typing import Literal

from stepwatch.formats.record import DetailLevel, Record
from stepwatch.gpus.gpu import Gpu
from stepwatch.runs.counter import StepCounter
from stepwatch.runs.errors import ErrorLog
from stepwatch.runs.history import History
from stepwatch.runs.log_state import LogState
from stepwatch.runs.readings import GpuUse, ProcessReading, SlowGpu
from stepwatch.runs.timing import Sample
from stepwatch.settings import Settings
from stepwatch.stats import middle

State = Literal["starting", "running", "finished", "failed", "stopped", "unknown"]
STATES: tuple[State, ...] = ("starting", "running", "finished", "failed", "stopped", "unknown")
ENDINGS: tuple[State, ...] = ("finished", "failed", "stopped")

RECENT_SAMPLES = 12  # behind the current step time
# Healthy runs pause for up to 34 of their usual gaps, and nothing announces the first evaluation's length.
SILENT_GAPS = 30
SILENT_PAUSES = 2  # times the longest pause so far, since evaluations and checkpoints vary in length


class RunFacts:
    """Times are on the core's monotonic clock."""

    def __init__(self, name: str, settings: Settings, history_complete: bool) -> None:
        self.name, self.settings, self.rule = name, settings, settings.rule_for(name)
        self.history_complete = history_complete

        self.logs: dict[str, LogState] = {}  # by path
        self.copies: list[str] = []  # paths of JSON or CSV logs of the same steps
        self.generation = 0  # of the newest files, where each attempt has its own
        self.log_tail = b""  # the end of what was last written
        self.is_old_copy = False  # its file is far newer than its reports, so it was copied here and is no news

        self.counter: StepCounter | None = None  # the reports that the figures follow
        self.log: LogState | None = None  # and their file
        self.earlier_records = 0  # of the counters of earlier attempts
        self.history = History()
        self.first_losses: dict[float, float] = {}  # by step; a JSON or CSV copy of the log is recognised by them
        self.reported_at: float | None = None
        self.arrived_at: float | None = None  # when reports were last seen arriving
        self.alive_at = 0.0  # the last report, evaluation or checkpoint

        self.processes: ProcessReading | None = None  # None while none has been seen
        self.known_pids: frozenset[int] = frozenset()  # the last that were seen alive
        self.gpus: tuple[GpuUse, ...] = ()
        self.slow_gpu: SlowGpu | None = None
        self.gpu_idle_share: float | None = None  # of the latest steps; known only if the run has its GPUs to itself

        self.state: State = "starting"
        self.awaits_reports = False  # at the last review it had shown no ending, and silence could be judged
        self.attempt = 1
        self.errors = ErrorLog()
        self.restored_baseline_seconds: float | None = None  # from an earlier daemon, and not yet used
        self.earlier_baseline_seconds: float | None = None  # the previous attempt's
        self._reset_attempt()

    def _reset_attempt(self) -> None:
        self.last: Record | None = None
        self.figures: Record | None = None  # the latest line with a loss, which a bar's frames may lack
        self.samples: deque[Sample] = deque(maxlen=RECENT_SAMPLES)
        self.baseline_seconds: float | None = None
        self.has_cumulative_timer = False
        self.longest_pause = 0.0  # between two signs of life, stalls aside
        self.said_finished = self.has_died = self.has_vanished = self.is_stalled = self.is_buffered = False
        self.root_cause: str | None = None
        self.attempt_pids: dict[int, None] = {}  # all that it has had, oldest first
        self.attempt_gpus: dict[str, Gpu] = {}  # all that it has been on, by key

    @property
    def main_log(self) -> LogState:
        return min(self.logs.values(), key=lambda log: log.file.precedence)

    @property
    def files(self) -> list[str]:
        files = sorted((log.file for log in self.logs.values()), key=lambda file: file.precedence)
        return [file.path for file in files] + self.copies

    @property
    def labels(self) -> dict[str, str]:
        """Its pod or Slurm job, where known. File names come first, because every daemon sees the same ones."""
        named = {key: value for log in self.logs.values() for key, value in log.file.labels}
        return dict(self.processes.labels if self.processes else ()) | named

    @property
    def written_at(self) -> float:
        return max(log.seen for log in self.logs.values())

    @property
    def is_training(self) -> bool:
        """Whether its files show a training job. A lone summary line or JSON object is as likely a result."""
        if self.counter and self.log:
            is_clear_report = self.counter.detail > DetailLevel.EPOCH and not self.log.file.path.endswith(".json")
            if self.records > 1 or is_clear_report:
                return True
        return any(log.is_training and not log.file.is_table for log in self.logs.values())

    @property
    def is_over(self) -> bool:
        return self.state not in ("starting", "running")

    @property
    def has_finished(self) -> bool:
        return self.said_finished or self.share_done == 1

    @property
    def has_processes(self) -> bool:
        """Whether some of its processes were alive at the last reading."""
        return bool(self.processes and self.processes.pids)

    @property
    def is_gone(self) -> bool:
        """Whether its processes were seen, and have all ended."""
        return self.processes is not None and not self.processes.pids

    @property
    def records(self) -> int:
        return self.earlier_records + (self.counter.records if self.counter else 0)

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
    def position(self) -> str:
        return describe_position(self.step, self.last.epoch if self.last else None, self.records)

    @property
    def loss(self) -> float | None:
        return self.figures.loss if self.figures else None

    def figure(self, name: str) -> float | None:
        """A record's field, from the last report or the line beside it. A printed zero was only rounded away."""
        return getattr(self.last, name, None) or getattr(self.figures, name, None) or None

    @property
    def step_seconds(self) -> float | None:
        return middle([sample.seconds for sample in self.samples]) if self.samples else None

    @property
    def data_seconds(self) -> float | None:
        waits = [sample.data_seconds for sample in self.samples if sample.data_seconds is not None]
        return middle(waits) if waits else self.last.data_seconds if self.last else None

    @property
    def basis(self) -> str | None:
        """Where the step time comes from: `printed`, `timestamps` or `arrival`."""
        return self.samples[-1].basis if self.samples else None

    @property
    def report_gap(self) -> float | None:
        """The usual time from one report to the next."""
        if not self.counter or not (step_seconds := self.step_seconds):
            return None
        return step_seconds * (self.counter.position.stride or self.counter.position.advance or 1)

    @property
    def silence_limit(self) -> float:
        """The longest silence that this run may be expected to come back from."""
        usual = SILENT_GAPS * (self.report_gap or 0)
        return max(self.settings.thresholds.silent_after, usual, SILENT_PAUSES * self.longest_pause)

    @property
    def steps_left(self) -> float | None:
        planned, step, usual = self.planned_steps, self.step, self.baseline_seconds or self.step_seconds
        if planned and step is not None:
            return planned - step
        return self.last.eta_seconds / usual if self.last and self.last.eta_seconds is not None and usual else None

    @property
    def seconds_left(self) -> float | None:
        """At the current pace. A printed estimate usually rests on the whole run's mean, so it comes second."""
        planned, step = self.planned_steps, self.step
        if planned and step is not None and (step_seconds := self.step_seconds):
            return (planned - step) * step_seconds
        if not (self.counter and self.last):
            return None
        by_epochs = self.counter.epochs.seconds_left(self.counter.position)
        return self.last.eta_seconds if by_epochs is None else by_epochs


def describe_position(step: int | None, epoch: float | None, records: int) -> str:
    """Where a run stands, in words that can follow `at` or `since`."""
    if step is not None:
        return f"step {step:,}"
    return f"report {records:,}" if epoch is None else f"epoch {epoch:g}"
