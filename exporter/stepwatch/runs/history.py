"""Keeps a run's past in a fixed amount of memory, for charts and medians."""

from array import array
from math import isnan, nan
from typing import NamedTuple

POINTS = 240  # about one for every few pixels of a chart


class Point(NamedTuple):
    """NaN stands for a figure that is not known."""

    report: float  # counts the run's reports from 1
    step: float
    step_seconds: float
    baseline_seconds: float
    data_seconds: float
    loss: float
    memory_bytes: float


_WIDTH = len(Point._fields)


class History(NamedTuple):
    """Holds every n-th report, and doubles n whenever it is full. It is immutable, so a view can share it."""

    packed: bytes = b""  # the points' figures, as doubles
    every: int = 1
    due: int = 0  # the next report to keep

    def with_point(self, *figures: float | None) -> "History":
        values, every = array("d", self.packed), self.every
        values.extend(nan if figure is None else figure for figure in figures)
        if len(values) >= POINTS * _WIDTH:
            kept = History(values.tobytes()).points()[1::2]
            values, every = array("d", (value for point in kept for value in point)), 2 * every
        return History(values.tobytes(), every, int(values[-_WIDTH]) + every)

    def without(self, *names: str) -> "History":
        values = array("d", self.packed)
        for name in names:
            for index in range(Point._fields.index(name), len(values), _WIDTH):
                values[index] = nan
        return self._replace(packed=values.tobytes())

    def points(self) -> list[Point]:
        values = array("d", self.packed)
        return [Point(*values[start : start + _WIDTH]) for start in range(0, len(values), _WIDTH)]

    def column(self, name: str) -> list[float]:
        """The known values of one figure."""
        return [value for value in array("d", self.packed)[Point._fields.index(name) :: _WIDTH] if not isnan(value)]
