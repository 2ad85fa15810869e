"""Keeps a run's past in a fixed amount of memory, for charts and medians."""

from array import array
from math import isnan, nan
from struct import Struct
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
_POINT = Struct(f"{_WIDTH}d")


class History(NamedTuple):
    """Holds every n-th report, and doubles n whenever it is full. It is immutable, so a view can share it."""

    packed: bytes = b""  # the points' figures, as doubles
    every: int = 1
    due: int = 0  # the next report to keep

    def with_point(self, report: int, *figures: float | None) -> "History":
        packed, every = self.packed + _POINT.pack(report, *[nan if f is None else f for f in figures]), self.every
        if len(packed) >= POINTS * _POINT.size:
            every_other = range(_POINT.size, len(packed), 2 * _POINT.size)
            packed, every = b"".join(packed[start : start + _POINT.size] for start in every_other), 2 * every
        return History(packed, every, report + every)

    def without(self, *names: str) -> "History":
        values = array("d", self.packed)
        for name in names:
            for index in range(Point._fields.index(name), len(values), _WIDTH):
                values[index] = nan
        return self._replace(packed=values.tobytes())

    def points(self) -> list[Point]:
        return [Point(*figures) for figures in _POINT.iter_unpack(self.packed)]

    def column(self, name: str) -> list[float]:
        """The known values of one figure."""
        return [value for value in array("d", self.packed)[Point._fields.index(name) :: _WIDTH] if not isnan(value)]
