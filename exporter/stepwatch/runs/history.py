"""Keeps a run's past in a fixed amount of memory, for charts and medians."""

from array import array
from base64 import b64decode, b64encode
from bisect import bisect_right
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
_SAVED_POINT = Struct("<Iff")  # its report, step time and baseline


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

    def save_step_times(self) -> str:
        points = _POINT.iter_unpack(self.packed)
        return b64encode(b"".join(_SAVED_POINT.pack(int(point[0]), *point[2:4]) for point in points)).decode()

    def with_step_times(self, saved: str) -> "History":
        """Each point takes the figures of the saved one at its report or, if they are spaced otherwise, before it."""
        known = list(_SAVED_POINT.iter_unpack(b64decode(saved)))
        reports, points = [report for report, _, _ in known], []
        for point in self.points():
            _, seconds, baseline = known[index - 1] if (index := bisect_right(reports, point.report)) else (0, nan, nan)
            points.append(point._replace(step_seconds=seconds, baseline_seconds=baseline))
        return self._replace(packed=b"".join(_POINT.pack(*point) for point in points))

    def renumbered(self, earlier_reports: int) -> "History":
        """For a run that had this many more reports before its first point."""
        packed = b"".join(_POINT.pack(report + earlier_reports, *figures) for report, *figures in self.points())
        return History(packed, self.every, self.due + earlier_reports)

    def points(self) -> list[Point]:
        return [Point(*figures) for figures in _POINT.iter_unpack(self.packed)]

    def column(self, name: str) -> list[float]:
        """The known values of one figure."""
        return [value for value in array("d", self.packed)[Point._fields.index(name) :: _WIDTH] if not isnan(value)]
