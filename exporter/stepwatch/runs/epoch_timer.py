"""Reads the times that a log prints for its epochs, which may each be one epoch's or count from the start."""

from collections import deque

from stepwatch.formats.record import Record
from stepwatch.stats import middle

RECENT = 6  # epochs behind the current pace
TOLERANCE = 0.25  # relative; a running timer rises by about its own mean epoch
STEEP_RISE = 0.3  # of the reading before; a slighter rise may fit by chance
FITS_NEEDED, LATE_FITS_NEEDED = 2, 5  # fitting rises in a row, if they are steep and if they are not
MAX_MISFITS = 2  # readings without a rise that show the timer to be reset after all
MAX_PARTS = 3  # times printed in one epoch, as for training, validation and test; more are the times of batches
SAME_TIME = 0.98  # a further time of at least this share of the epoch so far covers it, and does not add to it
LONGEST_COVER = 2  # times the epoch so far; a longer one is the time of the whole run


class EpochTimer:
    """Takes the printed times of one attempt's epochs."""

    __slots__ = ("_epoch", "_fits", "_misfits", "_parts", "_readings", "_recent", "line", "printed", "runs_on")

    def __init__(self) -> None:
        self.runs_on = False
        self.line: Record | None = None  # that showed it to run on
        self.printed = 0.0  # the first time of the latest epoch
        self._epoch: float | None = None
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._readings = self._fits = self._misfits = self._parts = 0

    @property
    def seconds(self) -> float | None:
        return middle(self._recent) if self._recent and self._parts <= MAX_PARTS else None

    @property
    def latest(self) -> float | None:
        return self._recent[-1] if self._recent and self._parts <= MAX_PARTS else None

    def add(self, printed: float, epoch: float, line: Record) -> float | None:
        """Returns the time of an epoch, if this is the first that is printed for it."""
        if epoch == self._epoch:
            self._add_part(printed)
            return None
        before, rise = self.printed, printed - self.printed
        epochs = epoch - self._epoch if self._epoch is not None and epoch > self._epoch else 1
        times_batches = self._parts > MAX_PARTS
        if self._readings:
            self._judge(before, rise, epochs)
            self.line = (self.line or line) if self.runs_on else None
        self._epoch, self.printed, self._readings, self._parts = epoch, printed, self._readings + 1, 1
        if times_batches:
            self._recent.clear()
            return None
        is_running = self.runs_on or (self._fits == self._readings - 1 and rise > STEEP_RISE * before > 0)
        seconds = rise / epochs if is_running and rise > 0 else printed
        self._recent.append(seconds)
        return seconds

    def _judge(self, before: float, rise: float, epochs: float) -> None:
        """Decides whether the timer runs on from one epoch to the next."""
        assert self._epoch is not None
        # It has run since this attempt began, or since the first epoch, which is numbered 0 or 1.
        means = (before / self._readings, *(before / max(self._epoch + first, 1) * epochs for first in (0, 1)))
        self._fits = self._fits + 1 if any(abs(rise - mean) <= TOLERANCE * mean for mean in means) else 0
        if self.runs_on:
            self._misfits = 0 if self._fits else self._misfits + (rise <= 0)
            self.runs_on = self._misfits < MAX_MISFITS
        elif self._fits >= (FITS_NEEDED if rise > STEEP_RISE * before else LATE_FITS_NEEDED):
            self.runs_on, self._misfits = True, 0
            self._recent.clear()

    def _add_part(self, printed: float) -> None:
        """Takes a further time of the same epoch, such as its evaluation's."""
        self._parts += 1
        if self._recent and not self.runs_on:
            so_far = self._recent[-1]
            if printed < SAME_TIME * so_far:
                self._recent[-1] += printed
            elif printed <= LONGEST_COVER * so_far:
                self._recent[-1] = printed
