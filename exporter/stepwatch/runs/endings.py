"""Tells that a run has reached its end where it does not say so outright."""

from stepwatch.formats.marks import RESULTS
from stepwatch.runs.position import Position

LAST_REPORT_SHARE = 0.95  # of the plan; with reports further apart, too much can go wrong after the last
# A closing line counts only after this much training, by when a line that comes with every epoch has shown itself.
LEAST_REPORTS, LEAST_EPOCHS = 3, 2
# A bar that shows nothing of training, and that filled in fewer seconds than this, more likely prepared the data.
LEAST_BARE_SECONDS = 120
# For this many seconds after a bar that may be only one epoch's has filled, a live run may still begin the next.
NEXT_BAR_SECONDS = 600.0


class ClosingLines:
    """Remembers one attempt's lines that may close a run, such as a test's result or the total time.

    Many runs print such a line after every epoch. So it is a sign of the end only if no report has ever followed it.
    """

    __slots__ = ("_first_seen",)

    def __init__(self) -> None:
        self._first_seen: dict[str, int] = {}  # the attempt's reports by then, for each phrase of formats/marks.py

    def add(self, phrase: str, reports: int) -> None:
        self._first_seen.setdefault(phrase, reports)

    def follow_last_report(self, reports: int, position: Position) -> bool:
        """Whether a line of a new kind has come since the last report."""
        counts_epochs = isinstance(position.epoch, int)
        has_trained = reports >= LEAST_REPORTS and (not counts_epochs or position.earlier.count >= LEAST_EPOCHS)
        phrases = {phrase for phrase, first in self._first_seen.items() if first == reports}
        if not position.is_in_last_epoch and (position.share_done or 1) < LAST_REPORT_SHARE:
            phrases.intersection_update(RESULTS)  # a job that is cut short may still save its model and print its time
        return bool(phrases) and (has_trained or position.is_in_last_epoch)


def is_at_last_report(position: Position) -> bool:
    """Whether the next report would lie beyond the run's end, so that no other is to come."""
    last, step, earlier = position.last, position.step, position.earlier
    if not last or last.step is None or step is None:
        done, epochs = position.share_done or 0, position.total_epochs or 0
        return earlier.stride > 1 and done >= LAST_REPORT_SHARE and (1 - done) * epochs < earlier.stride
    if total := position.total_steps:
        return position.is_last_before(step, total) and step >= LAST_REPORT_SHARE * total
    return position.is_in_last_epoch and position.is_at_end_of_epoch


def has_sure_length(position: Position) -> bool:
    """Whether the counter's limit is known to be the run's, and not that of a first epoch that no line has named."""
    last = position.last
    if not last or last.is_frame:
        return False
    return position.epoch is not None or last.step_limit in (None, position.planned_steps)


def may_be_inner_bar(position: Position) -> bool:
    """Whether the last report is a frame of a bar of which nothing says that it covers the whole run."""
    last = position.last
    if not (last and last.is_frame and last.step) or position.epoch is not None or position.spans_run:
        return False
    return last.total_steps != position.planned_steps


def is_bar_the_run(position: Position, is_bare: bool) -> bool:
    """Whether the last report, if it is a frame of a full bar, may be taken for the end of the run."""
    last, epochs = position.last, position.planned_epochs
    if not (last and may_be_inner_bar(position)):
        return True
    if epochs and (last.step or 0) % epochs:
        return False  # the planned epochs cannot all be in it
    return not is_bare or last.bar_seconds >= LEAST_BARE_SECONDS
