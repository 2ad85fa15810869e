"""Defines the record that holds one report of training progress."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class DetailLevel(IntEnum):
    """Ranks kinds of line by how much they say about training. Of several kinds in a log, the best is followed."""

    EPOCH = 1  # counts epochs only
    SUMMARY = 2  # printed beside validation figures
    COUNTER = 3  # counts steps
    FULL = 4  # counts steps and gives the loss or the step's own time


# `stepwatch parse` prints these fields, in this order.
PUBLIC = (
    *("timestamp", "rank", "epoch", "step", "total_steps", "steps_per_epoch", "total_epochs"),
    *("step_seconds", "data_seconds", "phases", "memory_bytes", "loss", "learning_rate", "gradient_norm"),
    *("samples_per_second", "tokens_per_second", "mfu_ratio", "eta_seconds", "epoch_eta_seconds"),
)


@dataclass(slots=True, eq=False)
class Record:
    """Holds what one progress report says. A figure that the report does not give is None."""

    line: int = 0
    text: str = ""
    format: str = "generic"
    counter_key: str = ""  # tells apart the counters of one log: a bar beside printed lines, or two bars
    detail: DetailLevel = DetailLevel.FULL

    timestamp: float | None = None
    rank: int | None = None
    epoch: float | None = None
    step: int | None = None
    total_steps: int | None = None
    steps_per_epoch: int | None = None
    total_epochs: int | None = None
    step_seconds: float | None = None
    data_seconds: float | None = None
    phases: dict[str, float] | None = None
    memory_bytes: float | None = None
    loss: float | None = None
    learning_rate: float | None = None
    gradient_norm: float | None = None
    samples_per_second: float | None = None
    tokens_per_second: float | None = None
    mfu_ratio: float | None = None
    eta_seconds: float | None = None
    epoch_eta_seconds: float | None = None

    # The fields below are not printed. runs/ uses them to work out the ones above.
    step_limit: int | None = None  # the b of a/b, where the line does not say whether it ends the epoch or the run
    samples: int | None = None  # a counter of samples, not steps
    loss_term: float | None = None  # one part of a loss whose total is not printed
    has_one_term: bool = False  # `loss_term` is the only loss on the line
    mean_seconds: float | None = None  # the mean step time since the epoch began
    mean_error: float = 0.0  # seconds by which rounding may have changed `mean_seconds`
    span_seconds: float | None = None  # the time since the previous report
    epoch_seconds: float | None = None  # how long an epoch took, as the line says; it may turn out to be cumulative
    evaluation_seconds: float | None = None  # printed beside `epoch_seconds`, which leaves it out
    clock_seconds: float | None = None  # the time since the run or the epoch began
    received: float | None = None  # when a container runtime or the journal received the line
    first_epoch: int = 1  # the number that this trainer gives its first epoch
    vague_time: bool = False  # `step_seconds` is only called "time", and may cover all steps since the last report
    excludes_data: bool = False  # `step_seconds` leaves out the wait for data
    smoothed: bool = False  # `step_seconds` is tqdm's moving average
    is_frame: bool = False  # the report is one drawing of a progress bar
    per_epoch: bool = False  # the counter starts again each epoch, even if no epoch is printed
    opens_bar: bool = False  # this is the bar's first frame after the one at zero
    bar_seconds: float = 0.0  # how long the whole bar will have taken
    bar_elapsed: float | None = None  # how long it has taken so far
    bar_share: float | None = None  # how full it is
    beside_bar: bool = False  # its figures belong to the progress bar, if there is one
    loss_text: str = ""  # the line that gave the loss, in a report of several lines
    loss_scale: float | None = None
    held_out_loss: float | None = None  # of a validation or a test
    host_memory_bytes: float | None = None
    skipped_steps: int | None = None  # steps skipped for overflow since the previous report

    def absorb(self, other: "Record") -> None:
        """Merges in another report of the same step.

        Missing figures are filled in. Those that a redrawn frame updates are overwritten, unless the other report has
        less detail.
        """
        corrects = _UPDATED_BY_REDRAW if other.detail >= self.detail else ()
        for name in _FIGURES:
            if (value := getattr(other, name)) is not None and (name in corrects or getattr(self, name) is None):
                setattr(self, name, value)
        if other.bar_share == 1:  # a full bar is often drawn again once the epoch's evaluation is over
            self.bar_share, self.bar_seconds = 1.0, max(self.bar_seconds, other.bar_seconds)

    def fill_from(self, other: "Record") -> None:
        """Fills in missing figures from a line nearby."""
        for name in _UPDATED_BY_REDRAW if other.vague_time else _UPDATED_BY_REDRAW + _TIMES:
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))

    @property
    def plain_seconds(self) -> float | None:
        """The figure that is only called a time, without saying of what."""
        return self.step_seconds if self.vague_time else self.clock_seconds

    @property
    def has_side_figures(self) -> bool:
        return not (self.epoch_seconds is None and self.held_out_loss is None and self.host_memory_bytes is None)

    def side_figures(self) -> "Record":
        """Returns a record with only the SIDE_FIGURES of this one, and what says where they stand."""
        side = Record(self.line, self.text)
        side.timestamp, side.rank, side.epoch = self.timestamp, self.rank, self.epoch
        side.epoch_seconds, side.held_out_loss = self.epoch_seconds, self.held_out_loss
        side.host_memory_bytes = self.host_memory_bytes
        return side

    def public(self) -> dict[str, Any]:
        """Returns the known figures that `stepwatch parse` prints."""
        fields = {"timestamp": self.received} | {
            name: value for name in PUBLIC if (value := getattr(self, name)) is not None
        }
        # A trainer prints zero for a figure that it lacks or has rounded away.
        return {
            name: value for name, value in fields.items() if value is not None and (value or name not in _NEVER_ZERO)
        }


# A redrawn frame updates these. It does not update the times, since its timing includes whatever happened between the
# two drawings.
_UPDATED_BY_REDRAW = ("loss", "loss_term", "learning_rate", "gradient_norm", "memory_bytes")
_TIMES = ("step_seconds", "data_seconds", "samples_per_second", "tokens_per_second")
# These matter on whatever line they stand, be it a report, an epoch's summary or an evaluation's result.
SIDE_FIGURES = ("epoch_seconds", "held_out_loss", "host_memory_bytes")
_FIGURES = (*PUBLIC, *SIDE_FIGURES, "loss_term", "loss_scale", "skipped_steps")
_NEVER_ZERO = frozenset(("memory_bytes", "learning_rate"))
