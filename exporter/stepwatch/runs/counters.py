"""Picks the one counter of a process to follow, and tells a new report from a repeated one."""

from stepwatch.formats.record import DetailLevel, Record
from stepwatch.runs.epochs import EpochClock
from stepwatch.runs.position import Position
from stepwatch.runs.timing import StepClock

TAKEOVER = 3  # reports in a row before another counter of the same worth is followed instead
_BAR_FIGURES = ("loss", "learning_rate", "gradient_norm", "tokens_per_second")


class StepCounter:
    """The reports of one counter of one process."""

    __slots__ = (
        "clock",
        "counter_key",
        "detail",
        "epochs",
        "format",
        "pauses",
        "position",
        "rank",
        "records",
        "replaces",
    )

    def __init__(self, first: Record, replaces: "StepCounter | None") -> None:
        self.counter_key, self.detail, self.format, self.rank = (
            first.counter_key,
            first.detail,
            first.format,
            first.rank,
        )
        self.replaces = replaces
        self.position = Position()
        self.clock = StepClock()
        self.epochs = EpochClock()
        self.records = 0
        self.pauses = -1  # the file's count of pauses at the last report

    def name_after(self, figures: Record) -> None:
        """It is the bar of the trainer that prints these figures, and covers the whole run."""
        self.format, self.detail, self.position.spans_run = figures.format, DetailLevel.FULL, True


class CounterSelector:
    __slots__ = ("_challenger", "_streak", "_summary", "_trainer_epoch", "beside", "counter", "interrupted", "started")

    def __init__(self) -> None:
        self.counter: StepCounter | None = None
        self.beside: Record | None = None  # figures that wait for the next frame of the bar
        self.interrupted = False  # by an ending or a start-up, since the last report
        self.started = False
        self._challenger: tuple[str, float | None, int | None] | None = None
        self._streak = 0
        self._trainer_epoch = 0.0
        self._summary: tuple[Record, int] | None = None  # the last epoch's, and the counter's records by then

    def is_next(self, counter: StepCounter, record: Record) -> bool:
        """The common case, which needs no closer look: the followed counter has gone up."""
        last = counter.position.last
        if not last or record.step is None or last.step is None or record.step <= last.step:
            return False
        return record.counter_key == counter.counter_key and record.detail is counter.detail and not self._challenger

    def counter_for(self, record: Record) -> StepCounter | None:
        """None for a counter that is not followed: an evaluation's bar, or a summary between reports."""
        counter = self.counter
        if counter and record.counter_key == counter.counter_key:
            if record.epoch is not None and not self.interrupted and _is_shorter_pass(counter, record):
                return None
            self._challenger = None
        elif counter and _continues(counter, record):
            counter.counter_key = record.counter_key
        elif not counter or self._takes_over(counter, record):
            if counter:
                counter.replaces = None
            counter = self.counter = StepCounter(record, counter)
        else:
            return None
        if record.detail > counter.detail:
            counter.detail = record.detail
        return counter

    def pass_over(self, counter: StepCounter, summary: Record) -> Record | None:
        """An epoch's line beside a finer counter. If that counter is given up, returns the line before this one.

        A full bar with no loss, of which nothing is drawn from one epoch to the next, only prepared the data.
        """
        before, self._summary = self._summary, (summary, counter.records)
        last = counter.position.last
        is_idle_bar = last and last.is_frame and last.epoch is None and last.step == last.step_limit
        is_second = (
            before and before[1] == counter.records and (before[0].epoch or 0) <= min(1, (summary.epoch or 0) - 1)
        )
        if before and is_second and is_idle_bar and counter.detail is DetailLevel.COUNTER:
            self.counter, self._summary = StepCounter(summary, counter), None
            return before[0]
        counter.position.note_summary(summary)
        return None

    def hold(self, figures: Record) -> None:
        """Figures for the next frame. The Trainer's bars look alike, so only these tell a new training's bar."""
        epoch = figures.epoch or 0
        self.started |= self.interrupted and epoch < self._trainer_epoch
        self.beside, self._trainer_epoch = figures, epoch
        if self.counter and self.counter.position.last and self.counter.position.last.is_frame:
            self.counter.name_after(figures)

    def attach_figures(self, frame: Record) -> None:
        """Hugging Face Trainer prints its figures, then draws the frame that they belong to."""
        for name in _BAR_FIGURES:
            if (value := getattr(self.beside, name)) is not None:
                setattr(frame, name, value)
        self.beside = None

    def _takes_over(self, counter: StepCounter, record: Record) -> bool:
        if self.started and record.detail >= DetailLevel.COUNTER:
            return True
        last = counter.position.last
        if record.detail > counter.detail:
            # Epochs went by without this bar, so it is not theirs.
            had_none = (
                last
                and counter.records > 2
                and counter.detail is DetailLevel.EPOCH
                and not (last.is_frame or last.beside_bar)
            )
            return not (had_none and record.is_frame and record.detail is DetailLevel.COUNTER)
        if last and record.detail is counter.detail and (_outranks(last, record) or _outranks(record, last)):
            return last.epoch is None
        # Training takes longer than the bar that prepares its data and the bar that evaluates it.
        is_lesser_bar = last and last.is_frame and record.is_frame and record.bar_seconds <= last.bar_seconds
        if record.detail < counter.detail or is_lesser_bar:
            return False
        challenger, before = (record.counter_key, record.epoch, record.step), self._challenger
        if challenger != before:
            self._streak = self._streak + 1 if before and before[0] == record.counter_key else 1
            self._challenger = challenger
        return self._streak >= TAKEOVER or (record.is_frame and record.step == record.step_limit)


def _outranks(record: Record, other: Record) -> bool:
    """Beside `Epoch 3 [20/100]`, a bare `[20/30]` is an evaluation's."""
    if record.is_frame or other.is_frame or record.epoch is None or other.epoch is not None:
        return False
    return bool(record.steps_per_epoch and other.step_limit)


def _continues(counter: StepCounter, record: Record) -> bool:
    """The next epoch's bar, where epochs differ in length."""
    last = counter.position.last
    if not (last and last.is_frame and record.is_frame and last.epoch is not None and record.epoch is not None):
        return False
    return record.per_epoch and record.epoch > last.epoch


def _is_shorter_pass(counter: StepCounter, record: Record) -> bool:
    """An evaluation that is printed just as the training of its epoch was, over fewer batches."""
    last, limit = counter.position.last, record.steps_per_epoch or record.step_limit
    if not (last and limit and last.steps_per_epoch and limit < last.steps_per_epoch and record.epoch == last.epoch):
        return False
    return (record.step or 0) <= (last.step or 0)


def is_repeat(last: Record, record: Record) -> bool:
    """Whether both lines tell of the same step."""
    if record.samples != last.samples or (record.epoch != last.epoch and None not in (record.epoch, last.epoch)):
        return False
    if last.detail is DetailLevel.SUMMARY and record.detail is DetailLevel.FULL:
        return False
    if record.step is None and record.samples is None:
        return record.loss == last.loss or None in (record.loss, last.loss)
    return record.counter_key == last.counter_key or not (record.is_frame and last.is_frame)
