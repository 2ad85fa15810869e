"""The time, as the core is told it."""

from typing import NamedTuple


class Instant(NamedTuple):
    """One moment on two clocks: a monotonic one for durations, and the wall clock for people and for storage.

    The monotonic clock is set to the wall clock when the daemon starts, so the two agree until the wall clock is
    stepped or the machine sleeps. Every time inside the core is monotonic. Wall times are converted on their way in
    (files' and lines' timestamps) and on their way out (views and saved state).
    """

    monotonic: float
    wall_offset: float = 0.0  # how far the wall clock is ahead

    @property
    def wall(self) -> float:
        return self.monotonic + self.wall_offset

    def from_wall(self, wall: float) -> float:
        return wall - self.wall_offset

    def to_wall(self, monotonic: float | None) -> float | None:
        """A time that is not known, None or 0, stays so."""
        return monotonic and monotonic + self.wall_offset
