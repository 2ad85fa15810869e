"""Tells that a run has reached its end where it does not say so outright."""

from stepwatch.runs.position import Position

# A closing line counts only after this much training, by when a line that comes with every epoch has shown itself.
LEAST_REPORTS, LEAST_EPOCHS = 3, 2
# A bar that shows nothing of training, and that filled in fewer seconds than this, more likely prepared the data.
LEAST_BARE_SECONDS = 120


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
        has_trained = reports >= LEAST_REPORTS and (position.epoch is None or position.epochs_done >= LEAST_EPOCHS)
        return (has_trained or position.is_in_last_epoch) and reports in self._first_seen.values()


def is_bar_the_run(position: Position, is_bare: bool) -> bool:
    """Whether the last report, if it is a frame of a full bar, is the end of the run and not only of a part of it."""
    last, epochs = position.last, position.planned_epochs
    if not (last and last.is_frame and last.step and position.epoch is None) or position.spans_run:
        return True
    if epochs and last.step % epochs and last.step != position.planned_steps:
        return False  # the planned epochs cannot all be in it
    return not is_bare or last.bar_seconds >= LEAST_BARE_SECONDS
